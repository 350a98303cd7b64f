"""This module draws the task graph as Mermaid or DOT, and marks what a run would execute.

Explained as `graph`: The marks of `arena graph`.

`arena graph [SELECTOR…]` prints Mermaid, or DOT with `--format dot`. It takes `--tag` and `--exclude` too,
runs no node and writes nothing.

- `stale`: The next run executes it. In DOT, its tooltip says why.
- `fresh`: It has a stored pass or a stamp.
- `unneeded`: Set-up that is not up to date, but that no stale node needs.
- `not-run`: It cannot run here.

A dashed arrow is set-up, which runs only if the node that it points at must. Mermaid's default limit is 500
arrows: beyond that, select less or use DOT.
"""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum

import attrs

from arena.text import one_line


class Mark(StrEnum):
    """A mark says what the next run would do with a node. `arena explain graph` gives the meanings."""

    FRESH = "fresh"
    STALE = "stale"
    NOT_RUN = "not-run"
    UNNEEDED = "unneeded"


# Each mark has a fill and an outline colour. The label names the mark too, so it is readable without colour.
_COLOURS = {
    Mark.FRESH: ("#e6f4ea", "#2d7a46"),
    Mark.STALE: ("#ffe2b8", "#b45309"),
    Mark.NOT_RUN: ("#e8e4f7", "#6b5bb5"),
    Mark.UNNEEDED: ("#f3f4f6", "#9ca3af"),
}


@attrs.frozen
class Box:
    """A box is one node of the graph, as it is drawn."""

    name: str
    worktree: str
    mark: Mark
    why: str
    """If the node is stale, this text says why."""
    needs: tuple[str, ...]
    setup: tuple[str, ...]


def to_mermaid(boxes: Sequence[Box]) -> Iterator[str]:
    ids = {box.name: f"n{number}" for number, box in enumerate(boxes)}
    yield "flowchart LR"
    for number, (worktree, members) in enumerate(_group_by_worktree(boxes).items()):
        indent = "    " if worktree else "  "
        if worktree:
            yield f'  subgraph w{number}["{_mermaid_text(worktree)}"]'
        for box in members:
            label = f"{_mermaid_text(box.name)}<br>{box.mark}"
            yield f'{indent}{ids[box.name]}["{label}"]:::{box.mark.name.lower()}'
        if worktree:
            yield "  end"
    for box in boxes:
        for need in box.needs:
            yield f"  {ids[need]} --> {ids[box.name]}"
        for step in box.setup:
            yield f"  {ids[step]} -.-> {ids[box.name]}"
    for mark, (fill, outline) in _COLOURS.items():
        if any(box.mark is mark for box in boxes):
            yield f"  classDef {mark.name.lower()} fill:{fill},stroke:{outline},color:#111"


def to_dot(boxes: Sequence[Box]) -> Iterator[str]:
    yield "digraph arena {"
    yield "  rankdir=LR; fontname=Helvetica;"
    yield '  node [shape=box, style="rounded,filled", fontname=Helvetica, margin="0.2,0.08"];'
    for number, (worktree, members) in enumerate(_group_by_worktree(boxes).items()):
        indent = "    " if worktree else "  "
        if worktree:
            yield f"  subgraph cluster_{number} {{"
            yield f'    label="{_dot_text(worktree)}";'
        for box in members:
            yield indent + _dot_node(box)
        if worktree:
            yield "  }"
    for box in boxes:
        for need in box.needs:
            yield f'  "{_dot_text(need)}" -> "{_dot_text(box.name)}";'
        for step in box.setup:
            yield f'  "{_dot_text(step)}" -> "{_dot_text(box.name)}" [style=dashed];'
    yield "}"


def _dot_node(box: Box) -> str:
    name = _dot_text(box.name)
    fill, outline = _COLOURS[box.mark]
    tooltip = f', tooltip="{_dot_text(box.why)}"' if box.why else ""
    return f'"{name}" [label="{name}\\n{box.mark}", fillcolor="{fill}", color="{outline}"{tooltip}];'


def _group_by_worktree(boxes: Sequence[Box]) -> dict[str, list[Box]]:
    groups: dict[str, list[Box]] = {}
    for box in boxes:
        groups.setdefault(box.worktree, []).append(box)
    return groups


def _mermaid_text(text: str) -> str:
    """Turn all but plain characters into entities, since Mermaid reads a label as HTML and as Markdown."""
    return re.sub(r"[^\w :/.+-]|(?<![^\W_])_|_(?![^\W_])", lambda mark: f"#{ord(mark[0])};", one_line(text))


def _dot_text(text: str) -> str:
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
