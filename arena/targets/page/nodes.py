"""This module makes the tasks that run each page's code blocks, and declares their inputs."""

import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.config.placeholders import fill
from arena.engine.files import FileSet
from arena.engine.node import Context, Inputs, Node, NodeId, Options, Results, Work
from arena.engine.tools import PYTHON, tools_of
from arena.judge.findings import with_verdicts
from arena.judge.observations import Observation, Unavailable, Unchecked, from_json, to_json
from arena.judge.status import judge
from arena.language import Language, all_languages
from arena.pages.code import file_name_of, holds_commands, language_of
from arena.pages.model import Block
from arena.result import BlockStatus, Code, Finding, Result, Severity, Status, failed, passed
from arena.run.page.openings import Openings
from arena.run.page.pool import Pool
from arena.run.page.protocol import support_of
from arena.run.services import Example
from arena.targets.lend import Lend, lend_node
from arena.targets.page.artifacts import PageArtifact, pages_among, settings_of
from arena.targets.plan import Plan
from arena.targets.recipes import merged
from arena.targets.trace_options import TraceOptions
from arena.text import plural

if TYPE_CHECKING:
    from arena.run.page.parents import Parent
    from arena.run.page.runner import PageRun

_SHOWN_REASONS = 10
_WATCHED_PARENTS: "Pool[Parent]" = Pool()
"""`--watch` keeps these interpreters from one run to the next. They end with this process."""


def nodes(plan: Plan) -> Iterator[Node]:
    parents: Pool[Parent] = Pool()
    openings = Openings()
    working = pages_among([*plan.artifacts.values()])
    for artifact in working:
        trace_options = TraceOptions(
            NodeId("lend", artifact.name), plan.project.state, artifact.spec.trace, artifact
        )
        doc = f"run the blocks of {artifact.values.get('file', artifact.spec.each)}"
        yield lend_node(RunPage(artifact, plan, trace_options, parents, openings), doc)
    for tree in plan.trees.values():
        idle = [page for page in pages_among(plan.idle_artifacts) if page.tree is tree]
        working_tables = {page.table for page in working if page.tree is tree}
        working_tables |= _find_tables_with_run_quotes(plan, idle)
        idle_tables = {page.table: page.spec.label for page in idle if page.table not in working_tables}
        with_blocks = [page for page in idle if page.blocks]
        if with_blocks or idle_tables:
            yield Node(
                id=NodeId("page", tree.name),
                doc="say why some pages have no block that can run",
                work=ExplainIdlePages(plan, with_blocks, tree.build.label, list(idle_tables.values())),
                inputs=Inputs(pages=tuple(page.page for page in idle if page.page)),
                worktree=tree.name,
            )


def _find_tables_with_run_quotes(plan: Plan, pages: Sequence[PageArtifact]) -> set[object]:
    """Return the tables with a page among `pages` that quotes a file which an artifact runs."""
    tables_by_place = defaultdict(set)
    for page in pages:
        for block in page.blocks:
            if block.origin and not block.skip:
                tables_by_place[block.page, block.line].add(page.table)
    tables: set[object] = set()
    for artifact in plan.artifacts.values() if tables_by_place else ():
        for block in plan.quoted.blocks_of(artifact):
            tables.update(tables_by_place.get((block.page, block.line), ()))
    return tables


def _collect_page_inputs(artifact: PageArtifact) -> Inputs:
    spec = artifact.spec
    code = [block for block in artifact.blocks if not (file_name_of(block) or block.skip)]
    languages = _languages_in_use(artifact)
    # Require only the programs that this page names, so that it is never not-run for lack of another page's
    # tool.
    shell = "\n".join(block.text for block in code if holds_commands(block))
    named = set(re.findall(r"[\w.+-]+", settings_of(artifact).replaced(shell))) if shell else set()
    commands = []
    for entry in spec.programs:
        words = entry.split()
        if words and words[0] in named:
            commands.append((words[0],))
    env = spec.env | {"PATH": _make_search_path(spec.path, spec.env)}
    tools = tools_of((), commands, env)
    for language in languages:
        commands = [(word,) for word in (*language.tools, *support_of(language.name).parser_tools)]
        # If one is missing, only the blocks of its language are not run.
        for tool in tools_of((), commands, env):
            tools.append(tool._replace(optional=True))
    libraries = []
    for language in languages:
        if language.library_files and language.name in artifact.manifests:
            libraries.append(language.library_files)
    texts = {"refused": artifact.refused}
    for name, manifest in artifact.manifests.items():
        texts[f"{name} manifest"] = (manifest and artifact.tree.path_of(manifest)) or ""
    for number, fingerprint in enumerate(artifact.fingerprints, 1):
        texts[f"block {number}"] = f"sha256:{fingerprint}"
    pages = [artifact.page, *(block.page for block in artifact.blocks)]
    return Inputs(
        texts=texts,
        files=(FileSet(artifact.tree, globs=(*spec.files, *libraries)),),
        tools=tuple(tools),
        pages=tuple(dict.fromkeys(filter(None, pages))),
    )


def _languages_in_use(artifact: PageArtifact) -> list[Language]:
    """Return the languages whose tools the page's run starts."""
    names = set()
    for block in artifact.blocks:
        name = language_of(block)
        is_compiled = name in artifact.manifests and all_languages()[name].compiler and not block.origin
        support = support_of(name)
        is_code = not file_name_of(block) or support.is_program(file_name_of(block), block.text)
        if not block.skip and (is_compiled or (support.runner and is_code)):
            names.add(name)
    return [all_languages()[name] for name in sorted(names)]


def _find_unavailable(languages: Sequence[Language], search_path: str) -> dict[str, str]:
    """Return a sentence for each language that lacks a tool."""
    unavailable = {}
    for language in languages:
        missing = [
            tool for tool in language.tools if tool != PYTHON and not shutil.which(tool, path=search_path)
        ]
        if missing:
            unavailable[language.name] = f"not on PATH: {', '.join(missing)}; install {language.title}"
    return unavailable


def _make_search_path(folders: Sequence[str], env: Mapping[str, str]) -> str:
    """Return a page's PATH. The commands beside the arena come last, since its venv may not be activated."""
    usual = env.get("PATH") or os.environ.get("PATH", os.defpath)
    return os.pathsep.join([*folders, usual, os.path.dirname(sys.executable)])


@attrs.frozen(eq=False)
class RunPage(Lend):
    """This lend runs the blocks of one page."""

    artifact: PageArtifact
    plan: Plan
    trace_options: TraceOptions
    parents: "Pool[Parent]"
    """The plan's pages share these interpreters."""
    openings: Openings

    def warm_up(self, options: Options) -> None:
        super().warm_up(options)
        spec = self.artifact.spec
        if spec.service == ("none",) and not (spec.build or spec.files):
            self.openings.expect(self.artifact.blocks, settings_of(self.artifact))

    def release(self) -> None:
        super().release()
        self.openings.clear()
        self.parents.close_idle()
        _WATCHED_PARENTS.end_run()

    def inputs(self) -> Inputs:
        return merged(super().inputs(), _collect_page_inputs(self.artifact))

    def lend(self, example: Example, context: Context) -> Result:
        from arena.run.page.parents import lend_forked
        from arena.run.page.runner import PageRunner, run_page
        from arena.run.tracing.scope import watched_lend

        artifact = self.artifact
        if artifact.refused:
            return failed(Code.ERROR, f"{artifact.values['file']}: {artifact.refused}")
        # A page runs copies of its quoted files, so there are no original files to collect line hits for.
        scope = attrs.evolve(self.trace_options.scope(context), files={})
        parents = self.parents
        setup: Hashable = artifact.spec.prepare
        if context.options.watch:
            parents = _WATCHED_PARENTS
            setup = (setup, ascii(artifact.tree.build))

        has_fork_failed = False

        def lend_alone(example: Example, runner: PageRunner) -> Result:
            return watched_lend(example, scope, keep=context.options.keep, runner=lambda: runner)

        def lend_page(example: Example, runner: PageRunner) -> Result:
            nonlocal has_fork_failed
            forked = None
            # A page with a build has products of its own, so it can share no interpreter.
            if not artifact.spec.build:
                forked = lend_forked(parents, self.openings, runner, scope, setup)
            if forked is None:
                return lend_alone(example, runner)
            if not forked.passed or any(verdict.failures for verdict in runner.verdicts.values()):
                has_fork_failed = True
            return forked

        def is_accepted(result: Result, observations: Sequence[Sequence[Observation]]) -> bool:
            judged = with_verdicts(result, artifact.blocks, observations, self.plan.project.show)
            return context.acceptance.accept(context.node, judged).good

        page = attrs.evolve(self._describe_run(example), is_accepted=is_accepted)
        result, observations = run_page(page, lend_page)
        if has_fork_failed and not is_accepted(result, observations):
            # Being a fork may be the cause, as with a library that remembers its process id.
            result, observations = run_page(page, lend_alone)
        unread = _find_unread_quote(artifact, observations) if result.passed else ""
        if unread:
            reason = f"it quotes {unread}, which no passing block read"
            result = attrs.evolve(result, status=Status.FAILED, code=Code.NEVER_RAN, reason=reason)
        unwatched = {"reason": "a page's blocks use it, and its lines are not watched"}
        observed = {"blocks": to_json(observations), "lines": dict.fromkeys(artifact.spec.runs, unwatched)}
        return attrs.evolve(result, observed={**result.observed, **observed})

    def present(self, result: Result) -> Result:
        blocks = self.artifact.blocks
        if "blocks" in result.observed:
            observations = from_json(result.observed["blocks"])
        elif result.status is Status.FAILED:
            observations = [[Unchecked(result.reason)]] * len(blocks)
        else:
            observations = [[Unavailable(result.reason)]] * len(blocks)
        result = with_verdicts(result, blocks, observations, self.plan.project.show)
        lacking = []
        for block_observations in observations:
            for observation in block_observations:
                if isinstance(observation, Unavailable):
                    lacking.append(observation.reason)
        if result.passed and lacking:
            reason = "; ".join(dict.fromkeys([*lacking, result.reason]))
            return attrs.evolve(result, status=Status.NOT_RUN, code=Code.MISSING_TOOL, reason=reason)
        return result

    def _describe_run(self, example: Example) -> "PageRun":
        from arena.run.page.runner import PageRun

        spec = self.artifact.spec
        tree = self.artifact.tree
        values = self.plan.placeholders(self.artifact)
        folders = [str(tree.root / fill(folder, values)) for folder in spec.path]
        python = shutil.which("python3", path=os.pathsep.join(folders)) or values["python"]
        search_path = _make_search_path(folders, example.env)
        unavailable = _find_unavailable(_languages_in_use(self.artifact), search_path)
        return PageRun(
            blocks=self.artifact.blocks,
            settings=attrs.evolve(settings_of(self.artifact, python), unavailable=unavailable),
            example=attrs.evolve(
                example,
                env={**example.env, "PATH": search_path},
            ),
            files={file: Path(tree.locate(file)) for file in tree.declared(spec.files)},
            afresh=spec.session == "block",
        )


def _find_unread_quote(artifact: PageArtifact, observations: Sequence[Sequence[Observation]]) -> str:
    """Return a quoted file that coverage counts as run by the page, although no passing block read it."""
    unread = ""
    if not artifact.spec.runs:
        return unread
    for block, observed in zip(artifact.blocks, observations, strict=True):
        status = judge(block, observed).status
        if status is BlockStatus.FAILED:
            return ""  # The failing block says more.
        if block.origin and block.origin.file in artifact.spec.runs and status is BlockStatus.UNCHECKED:
            unread = unread or block.origin.file
    return unread


@attrs.frozen(eq=False)
class ExplainIdlePages(Work):
    """This work explains why each block cannot run, on the pages where none can."""

    plan: Plan
    idle: Sequence[PageArtifact]
    build_file: str
    idle_tables: Sequence[str]
    """Nothing at all can run in these `[[page]]` tables. Each fails, since it would prove nothing."""

    def run(self, context: Context, results: Results) -> Result:
        blocks: list[Block] = []
        observations = []
        for page in self.idle:
            blocks += page.blocks
            for observation in page.idle_observations:
                observations.append([observation])
        result = passed(f"nothing can run on {plural(len(self.idle), 'page')}", cached=True)
        result = with_verdicts(result, blocks, observations, self.plan.project.show)
        if not self.idle_tables:
            return result
        reasons = [f"{block.page}:{block.line}: {block.reason}" for block in result.blocks]
        findings = []
        for table in self.idle_tables:
            message = f"{table}: no block can be run or compiled, so nothing was proved"
            findings.append(
                Finding(
                    severity=Severity.ERROR,
                    code=Code.NEVER_RAN,
                    message=message,
                    page=self.build_file,
                    diff="\n".join(reasons[:_SHOWN_REASONS]),
                )
            )
        return attrs.evolve(
            result,
            status=Status.FAILED,
            code=Code.NEVER_RAN,
            reason=str(findings[0]),
            findings=tuple(findings),
        )
