"""These helpers split a block at its prompts, and give the text of a tree-sitter node."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from arena.judge.observations import Step
from arena.regex import Regex

if TYPE_CHECKING:
    from tree_sitter import Node

# Such a function gets a block's lines, the index of a line with a prompt, and the code after that prompt. It
# returns all the lines of the input that starts there.
ReadInput = Callable[[Sequence[str], int, str], list[str]]


def split_at_prompts(text: str, prompt: Regex, read_input: ReadInput) -> list[Step]:
    """Return a step for each prompt. `prompt` matches such a line, with the groups `margin` and `code`."""
    lines = text.split("\n")
    steps = []
    start = 0
    while start < len(lines):
        found = prompt.fullmatch(lines[start])
        if not found:
            start += 1
            continue
        code = read_input(lines, start, found["code"] or "")
        margin = found["margin"]
        first = start + len(code)
        end = first
        # A prompt that is indented further is output, such as an example in a program's help.
        while end < len(lines) and not _is_prompt(prompt, lines[end], margin):
            end += 1
        below = [line.removeprefix(margin) for line in lines[first:end]]
        shown = _without_remarks(below, end < len(lines))
        remarks = "\n".join(below[len(shown) :]).rstrip()
        steps.append(
            Step(
                code="\n".join(code),
                line=start,
                shown=shown,
                shown_line=first,
                remarks=tuple(remarks.split("\n")) if remarks else (),
                margin=margin,
                echo=True,
            )
        )
        start = end
    return steps


def _is_prompt(prompt: Regex, line: str, margin: str) -> bool:
    found = prompt.fullmatch(line)
    return bool(found and len(found["margin"]) <= len(margin))


def _without_remarks(lines: list[str], before_prompt: bool) -> tuple[str, ...]:
    """Return the lines below an input, without the author's comments at their end.

    Comments count as the author's if there is nothing else below the input, or if a blank line sets them
    apart and the next prompt follows them.
    """
    end = kept = len(lines)
    while end and (not lines[end - 1].strip() or re.match(r"\s*#( |$)", lines[end - 1])):
        end -= 1
        if not lines[end].strip() and (before_prompt or kept == end + 1):
            kept = end
    return tuple(lines[:kept]) if end else ()


def text_of(node: "Node") -> str:
    return (node.text or b"").decode()
