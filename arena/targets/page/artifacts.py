"""From the matches of a `[[page]]` to artifacts that know their blocks."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import attrs

from arena.blocks.model import Outcome, Settings
from arena.blocks.places import Placed, restored, stored, to_run
from arena.config.model import Paths
from arena.config.placeholders import unknown
from arena.errors import did_you_mean
from arena.pages.exemptions import exemption_for
from arena.pages.model import Block, Scan
from arena.pages.scan import scan_pages
from arena.run.page.planning import outcomes_if_idle
from arena.targets.artifacts import Artifact
from arena.targets.page.spec import PageSpec
from arena.targets.plan import Plan
from arena.text import digest


@attrs.frozen(eq=False, kw_only=True)
class PageArtifact(Artifact):
    spec: PageSpec
    page: Path | None = None
    """None for the stand-in of an absent worktree."""
    placed: Sequence[Placed] = ()
    headings: frozenset[str] = frozenset()
    """Those of the sections that hold its blocks."""
    refused: str = ""
    """Why the page cannot be read."""
    idle_outcomes: Sequence[Outcome] = ()
    """If no block can run, the reason of each."""


def resolve(plan: Plan, matches: Sequence[Artifact]) -> Iterator[Artifact]:
    pages = [match.tree.locate(match.values["file"]) for match in matches if not match.generator]
    if pages:
        matches[0].tree.run_pages.update(match.values["file"] for match in matches)
    scan = scan_of(plan, matches[0].tree.root, pages)
    refused = {unread.pages: unread.reason for unread in scan.unread}
    for match in matches:
        # A page has no adapter, so the server proves contact.
        spec = attrs.evolve(cast(PageSpec, match.spec), options=match.spec.options | {"proof": "witness"})
        artifact = PageArtifact(spec=spec, tree=match.tree, values=match.values, generator=match.generator)
        if match.generator:
            yield artifact
            continue
        page = Path(match.tree.locate(match.values["file"]))
        blocks = scan.documents.get(page, ())
        placed, runs = _placed(artifact, blocks)
        artifact = attrs.evolve(
            artifact,
            spec=attrs.evolve(spec, runs=Paths(tuple(dict.fromkeys([*spec.runs, *runs])))) if runs else spec,
            page=page,
            placed=placed,
            headings=frozenset(heading for block in blocks for heading in block.headings),
            refused=refused.get(plan.project.show(page), ""),
        )
        idle = None if artifact.refused else _outcomes_if_idle(plan, artifact)
        yield attrs.evolve(artifact, is_idle=idle is not None, idle_outcomes=idle or ())


def _outcomes_if_idle(plan: Plan, artifact: PageArtifact) -> list[Outcome] | None:
    """Remembered, so that a run with nothing to do starts no parser."""
    snippets, settings = [each.snippet for each in artifact.placed], settings_of(artifact)
    memo, signed = plan.memo("idle-pages"), digest(ascii((snippets, settings)))
    entry = memo.get(artifact.name)
    if not entry or entry[0] != signed:
        try:
            outcomes = outcomes_if_idle(snippets, settings)
        except FileNotFoundError:
            return None  # The page will be not-run.
        memo.put(artifact.name, entry := [signed, outcomes and stored(outcomes)], {})
    return None if entry[1] is None else restored(entry[1])


def scan_of(plan: Plan, top: Path, pages: Sequence[str], *, remembered: bool = True) -> Scan:
    memo = plan.memo("pages") if remembered else None
    return scan_pages(plan.project, plan.checkouts, memo, dict.fromkeys(pages, top))


def _placed(artifact: PageArtifact, blocks: Sequence[Block]) -> tuple[list[Placed], list[str]]:
    """The blocks to run, and the quoted files that a later block names, which the page therefore runs."""
    reasons = {skip.heading: skip.why for skip in artifact.spec.skip}

    def why_skipped(block: Block) -> str:
        if block.origin and (exemption := exemption_for(artifact.tree.build, block.origin.file)):
            return exemption.why
        return next((reasons[heading] for heading in block.headings if heading in reasons), "")

    placed, runs, later = to_run(blocks, why_skipped), [], set[str]()
    for each in reversed(placed) if any(each.block.origin for each in placed) else ():
        quote, snippet = each.block.origin, each.snippet
        if not (snippet.file or snippet.skip):
            later.update(re.findall(r"[\w.+@-]+", snippet.text))
        elif quote and quote.worktree == artifact.tree.name and quote.selector.by == "file":
            runs += [quote.file] if Path(snippet.file).name in later and not snippet.skip else []
    return placed, runs


def settings_of(artifact: PageArtifact, python: str = "") -> Settings:
    spec = artifact.spec
    return Settings(
        worktree=artifact.tree.root,
        python=python,
        programs=spec.programs,
        preamble=attrs.asdict(spec.preamble),
        replace=tuple((pair[0], pair[1]) for pair in spec.replace if len(pair) == 2),
        deadline=spec.deadline,
    )


def pages_among(artifacts: Sequence[Artifact]) -> list[PageArtifact]:
    return [artifact for artifact in artifacts if isinstance(artifact, PageArtifact)]


def check(plan: Plan) -> Iterator[str]:
    pages = pages_among([*plan.artifacts.values(), *plan.idle_artifacts])
    headings: dict[tuple[str, str], set[str]] = {}
    for page in pages:
        where, spec = f"{page.tree.build.label}: {page.spec.label}", page.spec
        mistakes = [f"path: {it}" for it in unknown(spec.path, [*plan.placeholders(page)])]
        if any(len(pair) != 2 or not pair[0] for pair in spec.replace):
            mistakes.append('replace: expected pairs of an old and a new text, as [["uv run ", ""]].')
        if any(not skip.why.strip() for skip in spec.skip):
            mistakes.append('skip: why: expected some text, found "".')
        if spec.expect and spec.session == "block":
            mistakes.append('expect: it needs session = "page", since each block has a server of its own.')
        if not page.generator:
            mistakes += [
                f'files: "{it}" matches no file.' for it in spec.files if not page.tree.declared([it])
            ]
            for skip in spec.skip:
                headings.setdefault((where, skip.heading), set()).update(page.headings)
        yield from (f"{where}: {mistake}" for mistake in mistakes)
    for (where, heading), known in headings.items():
        if heading not in known:
            yield f'{where}: skip: no block is under the heading "{heading}".{did_you_mean(heading, known)}'
