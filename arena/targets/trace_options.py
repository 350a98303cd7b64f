"""This module says what to trace in a node's commands, and whether a stored result was traced enough."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from arena.config.model import Argv
from arena.disk import file_name
from arena.engine.files import WorktreeFiles
from arena.engine.node import Context, NodeId
from arena.recorder import stop_recording
from arena.result import Code, Result
from arena.targets.artifacts import Artifact
from arena.targets.commands import fill_env, fill_folder, run_in_turn
from arena.targets.plan import Plan
from arena.text import listed

if TYPE_CHECKING:
    from arena.run.tracing.observer import RunObserver
    from arena.run.tracing.scope import Scope
    from arena.run.tracing.trace import Trace


def is_source(tree: WorktreeFiles, path: str) -> bool:
    """Return whether an absolute path is one of the files that a worktree lists."""
    file = path.removeprefix(f"{tree.root}/")
    return file != path and tree.is_listed(file) and not tree.is_output(file)


class TraceOptions(NamedTuple):
    """Trace options say what to observe while a node's commands run.

    They become a `Scope` only then, so that a fully cached run never imports the line probes.
    """

    node: NodeId
    state: Path
    """This is the project's `.arena/` directory."""
    trace: bool
    artifact: Artifact | None = None
    """The artifact is None for a prepare step, and then only writes are traced."""
    lines: bool = False

    @classmethod
    def of(cls, plan: Plan, node: NodeId, artifact: Artifact) -> Self:
        """Return the options for an artifact's build or lend.

        Executed lines serve only to judge quotes. They are kept for every file in `runs`, so a new quote
        needs no rerun.
        """
        return cls(
            node,
            plan.project.state,
            artifact.spec.trace,
            artifact,
            plan.has_pages and artifact.spec.line_rule != "off",
        )

    def outdated(self, result: Result) -> str:
        """Say why a stored result no longer counts: this run must observe more, or this machine can."""
        asked = result.observed.get("asked", {})
        if self.trace and not asked.get("trace"):
            return "its reads were not checked"
        files = self.artifact.spec.runs if self.artifact and self.lines else ()
        unasked = [file for file in files if file not in asked.get("lines", ())]
        if unasked:
            return f"the lines of {listed(unasked, 3)} were not watched"
        for program in filter(shutil.which, result.observed.get("lacking", ())):
            from arena.run.tracing.strace import why_untraceable

            stop_recording()  # No file says whether the tracer works.
            if program != "strace" or not why_untraceable():
                return f"it was watched without {os.path.basename(program)}, which this machine has"
        return ""

    def scope(self, context: Context) -> "Scope":
        from arena.run.tracing.scope import Scope

        artifact = self.artifact
        runs = {file: artifact.tree.locate(file) for file in artifact.spec.runs} if artifact else {}
        return Scope(
            products=self.state,
            trace=self.trace,
            files={file: Path(os.path.realpath(path)) for file, path in runs.items()},
            lines=self.lines,
            earlier=context.earlier,
            concerns=context.is_project_path,
            is_other_example=self.is_other_example,
            is_source=lambda path: artifact is not None and is_source(artifact.tree, path),
        )

    def is_other_example(self, path: str) -> bool:
        if not self.artifact:
            return False
        file = path.removeprefix(f"{self.artifact.tree.root}/")
        return file in self.artifact.tree.run_files and file not in self.artifact.spec.runs

    def set_up(
        self,
        context: Context,
        commands: Sequence[Argv],
        values: Mapping[str, str],
        *,
        cwd: str,
        env: Mapping[str, str],
        deadline: float,
        failure: Code,
        base_env: Mapping[str, str],
        before: Callable[[], None] = lambda: None,
        on_trace: Callable[["Trace"], None] = lambda trace: None,
    ) -> Result:
        """Run the commands of a prepare step or a build as `run_in_turn` does, but observed.

        They are repeated if observing broke them. `before` is called before each attempt.
        """
        from arena.run.tracing.scope import set_up

        def run(observer: "RunObserver") -> Result:
            before()
            return run_in_turn(
                commands,
                values,
                cwd=cwd,
                env=env,
                deadline=deadline,
                failure=failure,
                base_env=base_env,
                edit=observer.edit,
                before_cleanup=observer.end_trace,
            )

        scope = self.scope(context)
        observer = scope.make_observer(
            fill_folder(cwd, values), fill_env(env, values), building=True, writes_only=not self.artifact
        )
        observer.base_env = base_env
        return set_up(run, scope, observer, scope.products / "observe" / file_name(self.node), on_trace)
