"""Python programs and `>>>` sessions."""

import ast
import json
import re
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from arena.blocks.model import (
    FRAGMENT,
    PARSED,
    Language,
    NotRunnable,
    Outcome,
    Settings,
    Snippet,
    Step,
    syntax_error,
    unchecked,
)
from arena.languages._reading import split_at_prompts

_PROMPT = re.compile(r"(?P<margin>\s*)>>>(?: (?P<code>.*))?")
_CONTINUATION = re.compile(r"\s*(\.\.\.|>>>)(?: |$)(.*)")
# Syntax that a later Python added, as it looks on the line where an earlier one gives up.
_NEWER = {
    (3, 12): r"""^\s*(type \w+(\[.*\])? *=|(async +)?def \w+\[|class \w+\[)|\b[rR]?[fF][rR]?["'].*\{""",
    (3, 14): r"""\b[rR]?[tT][rR]?["']|^\s*except\*? [\w.]+, *[\w.]*[A-Z][\w., ]*:""",
    (3, 15): r"^\s*lazy +(import|from) |[\[({] *\*\*?\w.* for ",
}
# What must come before a fragment that starts with each clause.
_OPENINGS = {"elif": "if _: _\n", "else": "if _: _\n", "except": "try: _\n", "finally": "try: _\n"}
# `warnings.catch_warnings` changes the whole process.
_QUIET = threading.Lock()


def _error(source: str) -> SyntaxError | None:
    """Only the grammar: a `return` outside a function is no error here."""
    with _QUIET, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse(source)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error) or "it is nested too deeply")
    return None


def _parse(text: str) -> Outcome:
    text = textwrap.dedent(text)
    if not (error := _error(text)):
        return PARSED
    if not all(map(_error, _completions(text))):
        return FRAGMENT
    line = error.lineno or 1
    shown = "".join(text.split("\n")[line - 1 : line])
    for version, pattern in _NEWER.items():
        if sys.version_info < version and re.search(pattern, shown) and "Indent" not in type(error).__name__:
            return unchecked(f"its syntax may need Python {version[0]}.{version[1]}")
    if re.search(r"(?<![\w)\]'\"])<[A-Za-z][\w .-]*>", shown):
        return unchecked("it has a placeholder")
    # The message's own line numbers count within the block.
    return syntax_error(
        f"{type(error).__name__}: {re.sub(r' (on line |.detected at).*', '', error.msg)}", line
    )


def _completions(text: str) -> Iterator[str]:
    """Whole programs that `text` may be a part of."""
    text = re.sub(r",\s*(\.\.\.|…)(?=\s*[,)}])|(?<=[({])\s*(\.\.\.|…)\s*,?", "", text)
    text = re.sub(r"^(\s*)(\.\.\.|…),?[ \t]*$", r"\1...", text, flags=re.MULTILINE)
    code = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")] or [""]
    first, last = code[0], code[-1]
    margin = last[: len(last) - len(last.lstrip())]
    opening = "if _:\n" if first[:1].isspace() else _OPENINGS.get(re.split(r"\W", first)[0], "")
    for body in (text, re.sub(r"^[ \t]*\.\.\.$", "", text, flags=re.MULTILINE)):
        for ending in ("", f"\n{margin}def _(): _", f"\n{margin} _", ": _"):
            yield opening + body + ending
    yield f"_(\n{text}\n)" if last.rstrip().endswith(",") else text
    yield f"{{\n{text}\n}}" if first.lstrip()[:1] in "'\"" else text
    yield "match _:\n" + textwrap.indent(text, " ")


def _read_input(lines: Sequence[str], start: int, first: str) -> list[str]:
    """Also what doctest refuses but readers understand: `>>>`, or no prompt, on a continuation line."""
    code = [first]
    for number in range(start + 1, len(lines)):
        found = _CONTINUATION.fullmatch(lines[number])
        if not (found and (found[1] == "..." or found[2][:1].isspace())):
            error = _error("\n".join(code)) if re.search(r"[(\[{]", "".join(code)) else None
            if not (error and "was never closed" in error.msg):
                break
        code.append(found[2] if found else lines[number])
    return code


def _split(text: str) -> list[Step]:
    return [
        attrs.evolve(
            step,
            shown=tuple("" if line.strip() == "<BLANKLINE>" else line for line in step.shown),
            skip=_has_flag(step, "SKIP"),
            any_message=_has_flag(step, "IGNORE_EXCEPTION_DETAIL"),
        )
        for step in split_at_prompts(text, _PROMPT, _read_input)
    ]


def _has_flag(step: Step, flag: str) -> bool:
    return bool(re.search(rf"#\s*doctest:.*\+{flag}\b", step.code))


@attrs.frozen
class _Runner:
    settings: Settings

    def command(self, token: str) -> Sequence[str]:
        return [self.settings.python, "-u", "-B", str(Path(__file__).with_name("worker.py")), token]

    def steps(self, snippet: Snippet) -> list[Step]:
        steps = _split(snippet.text) if snippet.prompts else [Step(code=snippet.text)]
        steps = [
            attrs.evolve(step, code=textwrap.dedent(self.settings.replaced(step.code))) for step in steps
        ]
        for step in steps:
            if not step.skip and _is_fragment(step.code):
                raise NotRunnable(FRAGMENT.reason)
        return steps

    def request(self, step: Step, name: str) -> bytes:
        request = {"name": name, "code": "\n" * step.line + step.code, "echo": step.echo}
        return json.dumps(request).encode() + b"\n"


def _is_fragment(code: str) -> bool:
    """Whether it is sound, yet cannot run by itself."""
    if (parsed := _parse(code)) is not PARSED:
        return parsed is FRAGMENT
    with _QUIET, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(code, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except SyntaxError as error:
            return bool(re.search("outside|not properly in loop|nonlocal", error.msg))
    return False


LANGUAGE = Language(parse=lambda texts: [_parse(text) for text in texts], split=_split, runner=_Runner)
