"""This module gives the selector `PAGE:LINE` its meaning: run that page, up to the block at that line."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from arena.config.model import Paths
from arena.engine.node import NodeId
from arena.errors import ArenaError
from arena.pages.code import file_name_of
from arena.pages.model import Block
from arena.regex import Regex
from arena.targets.page.artifacts import PageArtifact, pages_among
from arena.targets.plan import Plan

_PAGE_AND_LINE = Regex(r"(.+?):([0-9]{1,9})(?::[0-9]+)?:?")


def cut_pages_short(plan: Plan, selectors: Sequence[str]) -> list[str]:
    """Shorten each page that a `PAGE:LINE` selects, and return the selectors with its task in their place."""
    resolved = []
    counts: dict[PageArtifact, set[int]] = {}
    for selector in selectors:
        place = _parse(plan, selector)
        if place is None:
            resolved.append(selector)
            continue
        path, line = place
        if not _is_on_the_page(path, line):
            raise ArenaError(f'"{selector}": the page has no line {line}.')
        found = _count_blocks_of_each_page(plan, path, line)
        for artifact, count in found.items():
            counts.setdefault(artifact, set()).add(count)
        if not found:
            # No page runs that block, so it is checked in another way: it is a quote, or is only parsed.
            resolved.append(str(path))

    whole = {_find_file(plan, selector) for selector in resolved}
    for artifact, numbers in counts.items():
        task = NodeId("lend", artifact.name)
        if artifact.name in resolved or artifact.page in whole:
            continue
        blocks = _blocks_needed(artifact, numbers)
        if len(blocks) < len(artifact.blocks):
            # What the page's table expects at the end need not hold before it.
            spec = attrs.evolve(artifact.spec, expect=(), runs=Paths(()))
            plan.replace_artifact(attrs.evolve(artifact, blocks=blocks, spec=spec))
            plan.partial.add(task)
        resolved.append(task)
    return resolved


def _blocks_needed(artifact: PageArtifact, numbers: set[int]) -> list[Block]:
    """Return the selected blocks and those that they may depend on. `numbers` count from 1."""
    needed = []
    for number, block in enumerate(artifact.blocks[: max(numbers)], 1):
        serves_later_blocks = file_name_of(block) or block.testing.phase == "setup"
        if number in numbers or serves_later_blocks or artifact.spec.session != "block":
            needed.append(block)
    return needed


def _parse(plan: Plan, selector: str) -> tuple[Path, int] | None:
    found = _PAGE_AND_LINE.fullmatch(selector)
    if found is None or _find_file(plan, selector):
        return None
    path = _find_file(plan, found[1])
    return (path, int(found[2])) if path else None


def _find_file(plan: Plan, name: str) -> Path | None:
    for start in (Path.cwd(), plan.project.root):
        if os.path.isfile(start / name):
            return Path(os.path.realpath(start / name))
    return None


def _is_on_the_page(path: Path, line: int) -> bool:
    return 1 <= line <= len(path.read_bytes().splitlines())


def _count_blocks_of_each_page(plan: Plan, path: Path, line: int) -> dict[PageArtifact, int]:
    """Return how many blocks each page must run to reach a line. In prose, it stops at the block above."""
    shown = (
        [block for block in plan.quoted.scan.blocks if _starts_by(block, path, line)]
        if plan.has_pages
        else []
    )
    if not shown:
        return {}
    last = max(shown, key=lambda block: block.line)
    counts = {}
    for artifact in pages_among(list(plan.artifacts.values())):
        for number, block in enumerate(artifact.blocks, 1):
            starts = (block.line, block.shown_output.line if block.shown_output else None)
            if last.line in starts and not block.origin and _starts_by(block, path, line):
                counts[artifact] = number
    return counts


def _starts_by(block: Block, path: Path, line: int) -> bool:
    return block.line <= line and block.page.resolve() == path
