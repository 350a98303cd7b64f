"""This module finds errors that an example ignored, whatever its service, and scripts with CRLF line ends."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from arena.result import Code, Finding, Severity
from arena.run.services import Example
from arena.text import one_line

# This matches "not found" as dash, bash, busybox and ksh word it, and then as zsh does. One of the groups is
# the program's name.
NOT_FOUND = r"(?m)(?:sh|: \d+|line \d+): (\S+): (?:command )?not found *$|command not found: (\S+) *$"
# This matches uncaught errors of Python, Java, Node, Go and Rust. One of the groups is the line that names
# the error.
_TRACEBACK = (
    r"(?m)^Traceback \(most recent call last\):\n(?: .*\n)+(\S.*)"
    r'|^Exception in thread "[^"\n]*" (.*)(?:\n\tat .*)+'
    r"|^(\w*(?:Error|error|Exception)\b.*)(?:\n    at .*)+"
    r"|^(panic: .*)\n\ngoroutine "
    r"|^thread '[^'\n]*' (?:\(\d+\) )?(panicked at .*)"
)
# This matches what changes between runs or edits: directories, addresses, process ids and line numbers.
_UNSTABLE = r"(?<![\w.])/[^\s'\"]*/|0x[0-9a-f]+|\d{3,}|(?<=:)\d+"
_MOST_WARNINGS = 20
_SHELL = r"(ba|da|z|k)?sh"


def warning(code: Code, message: str, shown: str = "") -> Finding:
    message = one_line(message[:400])
    content = re.sub(_UNSTABLE, "", message)
    return Finding(severity=Severity.WARNING, code=code, message=message, diff=shown, content=content)


def is_tolerated(tolerates: Sequence[str], *texts: str) -> bool:
    return any(re.search(pattern, text) for pattern in tolerates for text in texts)


def untolerated(findings: Iterable[Finding], tolerates: Sequence[str]) -> list[Finding]:
    """Return the first few distinct findings whose message matches no pattern in `tolerates`."""
    kept = (each for each in findings if not is_tolerated(tolerates, each.message))
    return list({each.content: each for each in kept}.values())[:_MOST_WARNINGS]


def swallowed_errors(stderr: bytes) -> Iterator[Finding]:
    """Yield a warning for each missing command and each traceback in the stderr of a run that exited 0."""
    text = stderr.decode(errors="replace")
    for found in re.finditer(NOT_FOUND, text):
        yield warning(Code.SWALLOWED_ERROR, f"it went on after an error: {found[1] or found[2]}: not found")
    for found in re.finditer(_TRACEBACK, text):
        error = next(filter(None, found.groups()), "")
        yield warning(Code.SWALLOWED_ERROR, f"it went on after a traceback: {error}", found[0][-4000:])


def crlf_script(example: Example) -> str | None:
    """Return a script of the example that a shell or the kernel would misread for its CRLF line ends."""
    for program, *arguments in filter(None, example.commands):
        scripts = arguments[:2] if re.fullmatch(_SHELL, os.path.basename(program)) else []
        # `sh -c` names its scripts inside an argument.
        words = (word.strip("'\";") for each in arguments for word in each.split())
        scripts += [name for name in (program, *arguments, *words) if name.endswith((".sh", ".bash", ".zsh"))]
        for name in (program, *scripts):
            first = _first_line(example.cwd / name)
            if first.endswith(b"\r\n") and (name in scripts or first.startswith(b"#!")):
                return name
    return None


def _first_line(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.readline(4096)
    return b""
