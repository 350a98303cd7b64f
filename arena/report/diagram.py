"""The graph as Mermaid or DOT, with what a run would execute marked."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum

import attrs

from arena.text import one_line


class Mark(StrEnum):
    FRESH = "fresh"
    STALE = "stale"
    NOT_RUN = "not-run"
    UNNEEDED = "unneeded"


# Fill and outline. The label says it in words too.
_COLOURS = {
    Mark.FRESH: ("#e6f4ea", "#2d7a46"),
    Mark.STALE: ("#ffe2b8", "#b45309"),
    Mark.NOT_RUN: ("#e8e4f7", "#6b5bb5"),
    Mark.UNNEEDED: ("#f3f4f6", "#9ca3af"),
}


@attrs.frozen
class Box:
    name: str
    worktree: str
    mark: Mark
    why: str
    needs: tuple[str, ...]
    setup: tuple[str, ...]


def to_mermaid(drawn: Sequence[Box]) -> Iterator[str]:
    ids = {box.name: f"n{number}" for number, box in enumerate(drawn)}
    yield "flowchart LR"
    for number, (worktree, members) in enumerate(_by_worktree(drawn).items()):
        lines = [
            f'{ids[box.name]}["{_mermaid_text(box.name)}<br>{box.mark}"]:::{box.mark.name.lower()}'
            for box in members
        ]
        if worktree:
            lines = [
                f'subgraph w{number}["{_mermaid_text(worktree)}"]',
                *(f"  {line}" for line in lines),
                "end",
            ]
        yield from (f"  {line}" for line in lines)
    for box in drawn:
        yield from (f"  {ids[need]} --> {ids[box.name]}" for need in box.needs)
        yield from (f"  {ids[step]} -.-> {ids[box.name]}" for step in box.setup)
    for mark, (fill, outline) in _COLOURS.items():
        if any(box.mark is mark for box in drawn):
            yield f"  classDef {mark.name.lower()} fill:{fill},stroke:{outline},color:#111"


def to_dot(drawn: Sequence[Box]) -> Iterator[str]:
    yield "digraph arena {"
    yield "  rankdir=LR; fontname=Helvetica;"
    yield '  node [shape=box, style="rounded,filled", fontname=Helvetica, margin="0.2,0.08"];'
    for number, (worktree, members) in enumerate(_by_worktree(drawn).items()):
        lines = list(map(_dot_node, members))
        if worktree:
            lines = [f'label="{_dot_text(worktree)}";', *lines]
            lines = [f"subgraph cluster_{number} {{", *(f"  {line}" for line in lines), "}"]
        yield from (f"  {line}" for line in lines)
    for box in drawn:
        head = _dot_text(box.name)
        yield from (f'  "{_dot_text(need)}" -> "{head}";' for need in box.needs)
        yield from (f'  "{_dot_text(step)}" -> "{head}" [style=dashed];' for step in box.setup)
    yield "}"


def _dot_node(box: Box) -> str:
    name, (fill, outline) = _dot_text(box.name), _COLOURS[box.mark]
    tooltip = f', tooltip="{_dot_text(box.why)}"' if box.why else ""
    return f'"{name}" [label="{name}\\n{box.mark}", fillcolor="{fill}", color="{outline}"{tooltip}];'


def _by_worktree(drawn: Sequence[Box]) -> dict[str, list[Box]]:
    groups: dict[str, list[Box]] = {}
    for box in drawn:
        groups.setdefault(box.worktree, []).append(box)
    return groups


def _mermaid_text(text: str) -> str:
    """A label is read as HTML and as Markdown, so all but plain characters become entities."""
    return re.sub(r"[^\w :/.+-]|(?<![^\W_])_|_(?![^\W_])", lambda mark: f"#{ord(mark[0])};", one_line(text))


def _dot_text(text: str) -> str:
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
