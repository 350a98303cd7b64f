"""The task `lend:<artifact>` runs an example against a lent server, and then runs the control without it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import ArtifactSpec, Expectation, keys_of
from arena.config.placeholders import fill
from arena.config.waivers import exemption_for
from arena.engine.node import CachePolicy, Context, Inputs, Node, NodeId, Options, Results
from arena.pages.code import fingerprint
from arena.pages.model import Block
from arena.result import Code, Result, failed
from arena.run.secrets import find_credentials
from arena.run.services import Example
from arena.targets.artifacts import Artifact
from arena.targets.build import empty_build_folder, setup_ids
from arena.targets.commands import fill_commands, fill_env, fill_folder
from arena.targets.hermetic import make_hermetic
from arena.targets.plan import Kind, Plan
from arena.targets.service import lend_inputs, service_ids, services_of
from arena.targets.trace_options import TraceOptions
from arena.targets.work import ArtifactWork
from arena.text import digest


def _nodes(plan: Plan) -> Iterator[Node]:
    """Yield the lend of each artifact that has commands. A page gets its lend from its own kind."""
    for artifact in plan.artifacts.values():
        if isinstance(artifact.spec, ArtifactSpec):
            work = RunCommands(artifact, plan, TraceOptions.of(plan, NodeId("lend", artifact.name), artifact))
            yield lend_node(work, f"run {artifact.address} against a private server")


def lend_node(work: "Lend", doc: str) -> Node:
    artifact = work.artifact
    return Node(
        id=NodeId("lend", artifact.name),
        doc=doc,
        work=work,
        inputs=work.inputs(),
        cache=CachePolicy.SHARED,
        setup=tuple(dict.fromkeys([*setup_ids(artifact), *service_ids(artifact)])),
        worktree=artifact.tree.name,
        default=False,
        runs_code=True,
    )


def check_not_exempt(plan: Plan, artifact: Artifact) -> Result | None:
    """Return a failure if `artifact` runs an exempt file, and otherwise None.

    An exemption may be all that keeps a destructive file from running, so it wins over a target.
    """
    files = []
    if artifact.tree.build.exemptions:
        for file in dict.fromkeys(artifact.resolved_runs() + artifact.spec.runs):
            files.append((artifact.tree.build, file))
    if plan.has_pages:
        files += plan.quoted.owned_elsewhere(artifact)
    for build, file in files:
        exemption = exemption_for(build, file)
        if exemption:
            reason = f"not started: it runs {file}, which {build.label} exempts as {exemption.code}"
            return failed(Code.STALE_EXEMPTION, f"{reason}; remove the exemption, or exclude the file")
    return None


def secrets_of(plan: Plan, artifact: Artifact | None) -> tuple[str, ...]:
    """Return the environment variables whose values are masked in what an example prints.

    A set-up may have written any of the caller's credentials to a file.
    """
    if artifact and not (artifact.spec.prepare or artifact.spec.build or artifact.spec.env_inputs):
        return plan.secrets
    # Masking happens before output is compared, so a short value such as "postgres" must stay unmasked.
    return (*plan.secrets, *find_credentials(shortest=16))


def example_of(plan: Plan, artifact: Artifact) -> Example:
    """Return the recipe of `artifact`, with its placeholders filled in."""
    spec = artifact.spec
    values = plan.placeholders(artifact)
    if isinstance(spec, ArtifactSpec):
        commands = fill_commands(spec.run, values)
        cwd = spec.cwd
        options = spec.options
    else:
        commands = ()
        cwd = "."
        # An artifact without a program of its own has no adapter, so the server proves contact.
        options = spec.options | {"proof": "witness"}
    example = Example(
        name=artifact.name,
        commands=commands,
        cwd=fill_folder(cwd, values),
        env=fill_env(spec.env, values),
        service=services_of(plan, artifact),
        isolate=spec.isolate,
        keep_home=spec.keep_home,
        secrets=secrets_of(plan, artifact),
        expect=tuple(_fill_expectation(entry, values) for entry in spec.expect),
        tolerates=spec.tolerates,
        deadline=spec.deadline,
        options=options,
    )
    return make_hermetic(plan, artifact.tree, example, plan.build_folder(artifact), spec)


@attrs.frozen(eq=False)
class Lend(ArtifactWork):
    """A lend runs something against an artifact's services, and then the control. A subclass says what."""

    plan: Plan
    trace_options: TraceOptions

    def inputs(self) -> Inputs:
        return lend_inputs(self.plan, self.artifact)

    def lend(self, example: Example, context: Context) -> Result:
        raise NotImplementedError

    def run(self, context: Context, results: Results) -> Result:
        from arena.run.isolation import REFUSED_WRITES

        # Ask again, since a prepare step or a build may have made a link to an exempt file.
        refused = self.refuse()
        if refused:
            return refused
        if not self.artifact.spec.build:
            empty_build_folder(self.plan, self.artifact)
        example = example_of(self.plan, self.artifact)
        if context.options.no_isolate:
            # A service that has a port still gets a sandbox.
            example = attrs.evolve(example, isolate=None)
        result = self.lend(example, context)
        refused_paths = tuple(map(Path, result.observed.get(REFUSED_WRITES, ())))
        if refused_paths:
            return self.lend(attrs.evolve(example, must_change=refused_paths), context)
        return result

    def warm_up(self, options: Options) -> None:
        from arena.run import preflight

        spec = self.artifact.spec
        preflight.start(isolates=spec.isolate and not options.no_isolate, traces=spec.trace)

    def release(self) -> None:
        from arena.run import preflight

        preflight.finish()

    def refuse(self) -> Result | None:
        return check_not_exempt(self.plan, self.artifact)

    def why_outdated(self, result: Result) -> str:
        return self.trace_options.outdated(result)


@attrs.frozen(eq=False)
class RunCommands(Lend):
    """This lend runs the commands of an `[[artifact]]`."""

    def inputs(self) -> Inputs:
        inputs = super().inputs()
        expectations = set()
        for block in self._expecting_blocks():
            shown = fingerprint(block.shown_output) if block.shown_output else None
            expectations.add(ascii((block.fails, shown)))
        if not expectations:
            return inputs
        expected = f"sha256:{digest(ascii(sorted(expectations)))}"
        return inputs._replace(texts={**inputs.texts, "what its quotes expect": expected})

    def lend(self, example: Example, context: Context) -> Result:
        from arena.run.tracing.scope import watched_lend

        scope = self.trace_options.scope(context)
        if not self._expecting_blocks():
            return watched_lend(example, scope, keep=context.options.keep)

        from arena.judge.observations import to_json
        from arena.run.quoted_program import QuotedProgram

        program = QuotedProgram(self._expecting_blocks())
        result = watched_lend(
            example,
            scope,
            keep=context.options.keep,
            runner=lambda: program,
            has_mismatch=program.has_mismatch,
        )
        if not result.passed:
            return result
        return attrs.evolve(result, observed={**result.observed, "run": to_json(program.observation)})

    def present(self, result: Result) -> Result:
        if result.code is not Code.NONZERO_EXIT or not self.plan.has_pages:
            return result

        from arena.targets.quote_runs import blame_quotes

        return blame_quotes(self.plan, self.artifact, result)

    def _expecting_blocks(self) -> list[Block]:
        if not self.plan.has_pages:
            return []
        return self.plan.quoted.expecting_blocks_of(self.artifact)


def _fill_expectation(entry: Expectation, values: Mapping[str, str]) -> Expectation:
    keys: dict[str, Any] = {key: text and fill(text, values) for key, text in keys_of(entry).items()}
    return Expectation(**keys)


KIND = Kind("lend", "run each artifact against a private server, with proof", _nodes)
