"""This module reads shell code. bash judges its syntax, and tree-sitter finds its parts."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence
from typing import TYPE_CHECKING

from arena.judge.observations import Diagnostic, Parsed, Step, Unchecked
from arena.languages.common.syntax import descendants
from arena.regex import Regex
from arena.run.page.protocol import syntax_error
from arena.run.tracing import outline

if TYPE_CHECKING:
    from tree_sitter import Node

_PLACEHOLDER = Regex(
    r"<[A-Za-z](?:[\w .:/|@-]*[\w.])?>"
    r"|(?<!\S)\[-{0,2}[A-Za-z][\w .|=-]+(?:\[[^\n\]]*\])?\](?:\.\.\.)?(?!\S)"
    r"|(?<!\S)(?:\.\.\.|…)(?!\S)"
)
_QUOTED = ("string", "raw_string", "ansi_c_string", "heredoc_body", "comment")
# A fragment may fit inside one of these pairs.
_SURROUNDINGS = (("case _ in", "esac"), ("if :; then :", "fi"))
# After `set -n` a shell executes nothing more, so each text gets a subshell. A NUL ends each answer.
# The loop is on one line, because `eval` counts lines from the one that it stands on.
_PARSER = (
    r"while IFS= read -r -d '' text; do"
    r""" (eval $'set -n\n'"$text") 2>&1 </dev/null && printf parsed; printf '\0';"""
    " done"
)


@functools.lru_cache(maxsize=1024)
def shell_tree(code: str) -> "Node":
    return outline.parse("bash", (code + "\n").encode()).root_node


def find_placeholder(code: str) -> str | None:
    """Return the first `<name>`, `[flags]` or `...` outside quotes."""
    if not _PLACEHOLDER.search(code):
        return None
    unquoted = bytearray(code.encode() + b"\n")
    for node in descendants(shell_tree(code)):
        if node.type in _QUOTED:
            unquoted[node.start_byte : node.end_byte] = b"\0" * (node.end_byte - node.start_byte)
    found = _PLACEHOLDER.search(unquoted.decode())
    return found[0] if found else None


def parse(texts: Sequence[str]) -> list[Diagnostic]:
    """Return what bash says of each text. None of them is run."""
    diagnostics: list[Diagnostic] = []
    for text, error in zip(texts, _find_errors(texts), strict=True):
        placeholder = find_placeholder(text)
        if placeholder:
            diagnostics.append(Unchecked(f"it has the placeholder {placeholder}"))
        elif not error:
            diagnostics.append(Parsed())
        elif None in _find_errors([f"{opening}\n{text}\n{ending}" for opening, ending in _SURROUNDINGS]):
            diagnostics.append(Parsed(is_fragment=True))
        else:
            diagnostics.append(error)
    return diagnostics


def _find_errors(texts: Sequence[str]) -> list[Diagnostic | None]:
    # This environment gives messages in English, and has no BASH_ENV.
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    request = "".join(text.replace("\0", "") + "\n\0" for text in texts)
    command = ["bash", "--norc", "-O", "extglob", "-c", _PARSER]
    done = subprocess.run(command, input=request.encode(), capture_output=True, env=env)
    answers = done.stdout.decode(errors="replace").split("\0")[:-1]
    return [_read_answer(text, answer) for text, answer in zip(texts, answers, strict=True)]


def _read_answer(text: str, answer: str) -> Diagnostic | None:
    if answer.endswith("parsed"):
        return None
    found = re.search(r"line (\d+): (?!warning)(.*)", answer)
    if not found:
        return Unchecked(f"bash could not read it: {answer.strip()}")
    line = int(found[1]) - 1  # The first line was `set -n`.
    return syntax_error(re.sub(r" on line \d+", "", found[2]), min(line, text.count("\n") + 1))


def split_script(script: str) -> list[Step]:
    """Return a script's top-level commands, so that the first to fail is the one that is blamed."""
    root = shell_tree(script)
    if root.has_error:
        return [Step(code=script)]
    lines = script.split("\n")
    starts = []
    last_row = -1
    for node in root.named_children:
        if node.type != "comment" and node.start_point.row > last_row:
            starts.append(node.start_point.row)
        last_row = node.end_point.row - (node.end_point.column == 0)
    steps = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        steps.append(Step(code="\n".join(lines[start:end]), line=start))
    return steps
