"""The nodes of pages: their inputs, their run, and the rewriting of what a run found stale."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.blocks.model import Outcome, languages
from arena.blocks.places import Placed, located, restored, stored
from arena.blocks.update import update
from arena.config.placeholders import fill
from arena.engine.files import FileSet
from arena.engine.node import Context, Inputs, Node, NodeId, Results, Work
from arena.engine.tools import PYTHON, Tool, tools_of
from arena.errors import describe
from arena.pages.model import Broken
from arena.result import BlockStatus, Code, Result, failed, passed
from arena.targets.lend import Lend, example_of, lend_node, make_ready
from arena.targets.page.artifacts import PageArtifact, pages_among, scan_of, settings_of
from arena.targets.plan import Plan
from arena.targets.recipes import merged
from arena.targets.session import Session
from arena.targets.watching import Watching
from arena.text import digest, plural


def nodes(plan: Plan) -> Iterator[Node]:
    for artifact in pages_among([*plan.artifacts.values()]):
        node = lend_node(plan, artifact)
        watching = Watching(node.id, plan.project.state, artifact.spec.trace, artifact)
        yield node._replace(
            doc=f"run the blocks of {artifact.values.get('file', artifact.spec.each)}",
            work=RunPage(artifact, plan, watching),
            inputs=merged(node.inputs, _inputs(artifact)),
        )
    for tree in plan.trees.values():
        if idle := [page for page in pages_among(plan.idle_artifacts) if page.tree is tree and page.placed]:
            yield Node(
                id=NodeId("page", tree.name),
                doc="say why some pages have no block that can run",
                work=ExplainIdlePages(plan, idle),
                inputs=Inputs(pages=tuple(page.page for page in idle if page.page)),
                worktree=tree.name,
            )


def _inputs(artifact: PageArtifact) -> Inputs:
    spec, snippets = artifact.spec, [each.snippet for each in artifact.placed]
    code = [snippet for snippet in snippets if not (snippet.file or snippet.skip)]
    names = {snippet.language for snippet in code}
    # Only the programs that it names: a page must not be not-run for lack of another page's tool.
    shell = "\n".join(snippet.text for snippet in code if snippet.language == "shell")
    named = set(re.findall(r"[\w.+-]+", settings_of(artifact).replaced(shell)))
    words = [word for entry in spec.programs for word in entry.split()[:1] if word in named]
    words += [tool for name in sorted(names) for tool in languages()[name].tools]
    env = spec.env | {"PATH": _search_path(spec.path, spec.env)}
    tools = tools_of((), [(word,) for word in words], env)
    if "python" in names:
        tools.append(Tool(PYTHON))
    texts = {f"block {number}": f"sha256:{digest(ascii(it))}" for number, it in enumerate(snippets, 1)}
    pages = [artifact.page, *(each.block.page for each in artifact.placed)]
    return Inputs(
        texts=texts | {"refused": artifact.refused},
        files=(FileSet(artifact.tree, globs=spec.files),),
        tools=tuple(tools),
        pages=tuple(dict.fromkeys(filter(None, pages))),
    )


def _search_path(folders: Sequence[str], env: Mapping[str, str]) -> str:
    """Last come the commands that are installed beside the arena, whose environment may not be activated."""
    usual = env.get("PATH") or os.environ.get("PATH", os.defpath)
    return os.pathsep.join([*folders, usual, os.path.dirname(sys.executable)])


@attrs.frozen(eq=False)
class RunPage(Lend):
    """Runs the blocks of one page."""

    artifact: PageArtifact
    plan: Plan
    watching: Watching

    def present(self, result: Result) -> Result:
        return _locate(self.plan, self.artifact.placed, result)

    def run(self, context: Context, results: Results) -> Result:
        from arena.run.page.runner import Page, run_page
        from arena.run.tracing.scope import watched_lend

        plan = self.plan
        artifact = self.artifact
        spec = artifact.spec
        tree = artifact.tree
        if artifact.refused:
            return failed(Code.ERROR, f"{artifact.values['file']}: {artifact.refused}")
        if refused := make_ready(plan, artifact):
            return refused
        values, example = plan.placeholders(artifact), example_of(plan, artifact)
        folders = [str(tree.root / fill(folder, values)) for folder in spec.path]
        python = shutil.which("python3", path=os.pathsep.join(folders)) or values["python"]
        page = Page(
            snippets=[each.snippet for each in artifact.placed],
            settings=settings_of(artifact, python),
            example=attrs.evolve(
                example,
                env={**example.env, "PATH": _search_path(folders, example.env)},
                isolate=example.isolate is not False,
            ),
            files={file: Path(tree.locate(file)) for file in tree.declared(spec.files)},
            afresh=spec.session == "block",
        )
        # What it runs of `runs` are copies, which the page wrote.
        scope, keep = attrs.evolve(self.watching.scope(context), files={}), context.options.keep
        result, outcomes = run_page(
            page, lambda it, runner: watched_lend(it, scope, keep=keep, runner=lambda: runner)
        )
        if result.passed and (unread := _never_read(artifact, outcomes)):
            result = attrs.evolve(result, status=unread.status, code=unread.code, reason=unread.reason)
        lines = {
            file: {"reason": "a page's blocks use it, and its lines are not watched"} for file in spec.runs
        }
        return attrs.evolve(result, observed={**result.observed, "blocks": stored(outcomes), "lines": lines})


def _never_read(artifact: PageArtifact, outcomes: Sequence[Outcome]) -> Result | None:
    """Coverage counts a quoted file as run by the page, so that must be so. A failing block says more."""
    if any(outcome.status is BlockStatus.FAILED for outcome in outcomes):
        return None
    for each, outcome in zip(artifact.placed, outcomes, strict=True):
        quote = each.block.origin
        if quote and quote.file in artifact.spec.runs and outcome.status is BlockStatus.UNCHECKED:
            return failed(Code.NEVER_RAN, f"it quotes {quote.file}, which no passing block read")
    return None


def _locate(plan: Plan, placed: Sequence[Placed], result: Result) -> Result:
    if "blocks" in result.observed:
        outcomes = restored(result.observed["blocks"])
    else:
        status = BlockStatus.UNCHECKED if result.status == "failed" else BlockStatus.NOT_RUN
        outcomes = [Outcome(status, result.reason)] * len(placed)
    return located(result, placed, outcomes, plan.project.show)


@attrs.frozen(eq=False)
class ExplainIdlePages(Work):
    """Says of each block on some pages why it cannot run."""

    plan: Plan
    idle: Sequence[PageArtifact]

    def run(self, context: Context, results: Results) -> Result:
        placed = [each for page in self.idle for each in page.placed]
        outcomes = [outcome for page in self.idle for outcome in page.idle_outcomes]
        result = passed(f"nothing can run on {plural(len(self.idle), 'page')}", cached=True)
        return located(result, placed, outcomes, self.plan.project.show)


def update_pages(session: Session) -> Iterator[str]:
    """Rewrite the stale output that this run found. Gives a line about each page that has some."""
    plan = session.plan
    for artifact in pages_among([*plan.artifacts.values()]):
        result = session.results.get(NodeId("lend", artifact.name))
        if not (result and artifact.page and "blocks" in result.observed):
            continue
        pairs = list(zip(artifact.placed, restored(result.observed["blocks"]), strict=True))
        if not (stale := [(each, outcome.edits) for each, outcome in pairs if outcome.edits]):
            continue
        known = {(block.page, block.line) for block in result.blocks if block.status is BlockStatus.KNOWN}
        raised = [each.block for each, outcome in pairs if outcome.raised]
        name, top = plan.project.show(artifact.page), artifact.tree.root
        try:
            if result.code is not Code.BLOCK_FAILED:
                raise Broken(result.reason)
            if new := [it for it in raised if (plan.project.show(it.page), it.line) not in known]:
                raise Broken(f"the block on line {new[0].line} failed, so later output may be wrong")
            if artifact.page.resolve().is_relative_to(plan.project.state.resolve()):
                raise Broken("it is in a pinned checkout, where an edit would be lost")
            update(stale, lambda path: scan_of(plan, top, [str(path)], remembered=False).blocks)  # noqa: B023
        except (Broken, OSError) as error:
            yield f"{name}: left alone: {describe(error) if isinstance(error, OSError) else error}"
        else:
            yield f"{name}: updated the output of {plural(len(stale), 'block')}"
