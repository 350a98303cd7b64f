"""This module turns the matches of a `[[page]]` into artifacts that know their blocks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import cast

import attrs

from arena.config.model import Paths, ServiceSpec
from arena.config.placeholders import unknown
from arena.config.waivers import Spelling, Waiver, exemption_for
from arena.engine.files import SITE
from arena.errors import did_you_mean
from arena.judge.observations import Observation, from_json, to_json
from arena.judge.waivers import find_stale
from arena.pages.code import file_name_of, find_language, fingerprint, language_of
from arena.pages.model import Block, Scan
from arena.pages.scan import scan_pages
from arena.run.page.planning import blocks_to_run, observe_if_idle
from arena.run.page.protocol import Settings
from arena.targets.artifacts import Artifact
from arena.targets.page.languages import check_language_names, find_manifests, is_taken
from arena.targets.page.spec import PageSpec
from arena.targets.plan import Plan
from arena.text import digest


@attrs.frozen(eq=False, kw_only=True)
class PageArtifact(Artifact):
    """A page artifact is one page of a `[[page]]` table, with the blocks that its run takes."""

    spec: PageSpec
    table: object
    """The pages of one `[[page]]` table share this token. Two tables may have the same label."""
    page: Path | None = None
    """The page is None if its worktree is not checked out."""
    blocks: Sequence[Block] = ()
    """These blocks run or become files. One that a waiver leaves out has the reason as its `skip`."""
    manifests: Mapping[str, Path | None] = attrs.field(factory=dict)
    """This is passed on as `Settings.manifests`."""
    headings: frozenset[str] = frozenset()
    """These are the headings of the sections that hold the page's blocks."""
    refused: str = ""
    """If the page cannot be read, this says why."""
    idle_observations: Sequence[Observation] = ()
    """If no block can run, these observations give the reason for each block."""

    @cached_property
    def fingerprints(self) -> list[str]:
        return [fingerprint(block) for block in self.blocks]

    @property
    def section_waivers(self) -> dict[str, Waiver]:
        """Return the entries of `skip`, by heading."""
        where = f"{self.tree.build.label}: {self.spec.label}"
        return {skip.heading: Waiver(Spelling.SKIP, skip.heading, skip.why, where) for skip in self.spec.skip}


def resolve(plan: Plan, matches: Sequence[Artifact]) -> Iterator[Artifact]:
    """Yield a `PageArtifact` for each match of one `[[page]]` table."""
    tree = matches[0].tree
    files = [match.values["file"] for match in matches if not match.generator]
    for file in files:
        relative_path = tree.path_of(Path(tree.locate(file))) if file.startswith(SITE) else file
        if relative_path:
            tree.run_pages.add(relative_path)
    scan = scan_of(plan, top_of(plan, matches[0]), [tree.locate(file) for file in files])
    manifests_for = cache(find_manifests)
    refused = {unread.pages: unread.reason for unread in scan.unread}
    table = object()
    for match in matches:
        spec = cast(PageSpec, match.spec)
        artifact = PageArtifact(
            spec=spec, table=table, tree=match.tree, values=match.values, generator=match.generator
        )
        if match.generator:
            yield artifact
            continue
        page = Path(match.tree.locate(match.values["file"]))
        all_blocks = scan.documents.get(page, ())
        taken = [block for block in all_blocks if is_taken(block, spec.only)]
        _note_skipped_sections(plan, artifact, taken)
        blocks = []
        for block in blocks_to_run(taken):
            if _is_served(artifact, block):
                blocks.append(_apply_waiver(artifact, block))
        quoted_files = _find_quoted_files_run(artifact, blocks)
        if quoted_files:
            runs = dict.fromkeys([*spec.runs, *quoted_files])
            spec = attrs.evolve(spec, runs=Paths(tuple(runs)))
        headings: set[str] = set()
        for block in all_blocks:
            headings.update(block.headings)
        artifact = attrs.evolve(
            artifact,
            spec=spec,
            page=page,
            blocks=blocks,
            manifests=manifests_for(tree, page.parent, frozenset(map(language_of, blocks)), spec.only),
            headings=frozenset(headings),
            refused=refused.get(plan.project.show(page), ""),
        )
        idle = None if artifact.refused else _observe_if_idle(plan, artifact)
        yield artifact if idle is None else attrs.evolve(artifact, is_idle=True, idle_observations=idle)


def _observe_if_idle(plan: Plan, artifact: PageArtifact) -> Sequence[Observation] | None:
    """Call `observe_if_idle` and remember its answer, so that a run with nothing to do starts no parser."""
    settings = settings_of(artifact)
    signed = digest(f"{' '.join(artifact.fingerprints)} {settings!a}")
    memo = plan.memo("idle-pages")
    entry = memo.get(artifact.name)
    if not entry or entry[0] != signed:
        try:
            entry = [signed, to_json(observe_if_idle(artifact.blocks, settings))]
        except FileNotFoundError:
            return None  # The page will be not-run.
        memo.put(artifact.name, entry, {})
    observations: Sequence[Observation] | None = from_json(entry[1])
    return observations


def top_of(plan: Plan, artifact: Artifact) -> Path:
    """Return the directory from which the page's generator and its absolute includes are looked for."""
    is_site_page = artifact.values.get("file", "").startswith(SITE)
    return plan.project.root if is_site_page else artifact.tree.root


def scan_of(plan: Plan, top: Path, pages: Sequence[str]) -> Scan:
    return scan_pages(plan.project, plan.checkouts, plan.memo("pages"), dict.fromkeys(pages, top))


def _is_served(artifact: PageArtifact, block: Block) -> bool:
    """Return whether the page is lent the server that the block is sent to, if it needs one."""
    language = find_language(block)
    if not (language and language.services) or file_name_of(block):
        return True
    declared = {str(spec.name): spec.kind for spec in artifact.tree.build.of(ServiceSpec)}
    return any((declared.get(name) or name) in language.services for name in artifact.spec.service)


def _find_section_waiver(artifact: PageArtifact, block: Block) -> Waiver | None:
    if not artifact.spec.skip:
        return None
    waivers = artifact.section_waivers
    for heading in block.headings:
        if heading in waivers:
            return waivers[heading]
    return None


def _note_skipped_sections(plan: Plan, artifact: PageArtifact, blocks: Sequence[Block]) -> None:
    for block in blocks:
        waiver = _find_section_waiver(artifact, block)
        if waiver:
            plan.skipped_sections[block.page, block.line] = waiver


def _apply_waiver(artifact: PageArtifact, block: Block) -> Block:
    """Mark `block` as skipped if its section is, or if it quotes an exempt file."""
    exemption = exemption_for(artifact.tree.build, block.origin.file) if block.origin else None
    waiver = exemption or _find_section_waiver(artifact, block)
    if waiver and not block.skip:
        return block._replace(skip=waiver.why)
    return block


def _find_quoted_files_run(artifact: PageArtifact, blocks: Sequence[Block]) -> list[str]:
    """Return the quoted files that a later block names, which the page therefore runs."""
    files: list[str] = []
    if not any(block.origin for block in blocks):
        return files
    later_words: set[str] = set()
    for block in reversed(blocks):
        quote = block.origin
        name = file_name_of(block)
        if block.skip:
            continue
        if not name:
            later_words.update(re.findall(r"[\w.+@-]+", block.text))
            continue
        is_whole_file = quote and quote.worktree == artifact.tree.name and quote.selector.by == "file"
        if quote and is_whole_file and Path(name).name in later_words:
            files.append(quote.file)
    return files


def settings_of(artifact: PageArtifact, python: str = "") -> Settings:
    spec = artifact.spec
    return Settings(
        worktree=artifact.tree.root,
        python=python,
        programs=spec.programs,
        preamble=spec.preamble,
        manifests=artifact.manifests,
        replace=tuple((pair[0], pair[1]) for pair in spec.replace if len(pair) == 2),
        deadline=spec.deadline,
    )


def pages_among(artifacts: Sequence[Artifact]) -> list[PageArtifact]:
    return [artifact for artifact in artifacts if isinstance(artifact, PageArtifact)]


def check(plan: Plan) -> Iterator[str]:
    """Yield the mistakes in the project's `[[page]]` tables."""
    pages = pages_among([*plan.artifacts.values(), *plan.idle_artifacts])
    headings: dict[Waiver, set[str]] = {}
    for page in pages:
        spec = page.spec
        placeholders = list(plan.placeholders(page))
        mistakes = [f"path: {mistake}" for mistake in unknown(spec.path, placeholders)]
        mistakes += check_language_names(spec)
        if any(len(pair) != 2 or not pair[0] for pair in spec.replace):
            mistakes.append('replace: expected pairs of an old and a new text, as [["uv run ", ""]].')
        if any(not skip.why.strip() for skip in spec.skip):
            mistakes.append('skip: why: expected some text, found "".')
        if spec.expect and spec.session == "block":
            mistakes.append('expect: it needs session = "page", since each block has a server of its own.')
        if not page.generator:
            for pattern in spec.files:
                if not page.tree.declared([pattern]):
                    mistakes.append(f'files: "{pattern}" matches no file.')
            for waiver in page.section_waivers.values():
                headings.setdefault(waiver, set()).update(page.headings)
        for mistake in mistakes:
            yield f"{page.tree.build.label}: {spec.label}: {mistake}"
    for waiver, known in headings.items():
        needed = [waiver] if waiver.matches in known else []
        for finding in find_stale([waiver], needed):
            yield f"{finding}.{did_you_mean(waiver.matches, known)}"
