"""This module provides the wording that messages share, and makes other programs' text safe to show."""

import hashlib
import os
import re
from collections.abc import Sequence


def digest(text: str) -> str:
    """Return the SHA-256 of `text` in hex."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def one_line(text: str) -> str:
    """Escape line breaks and control characters, so that a terminal shows them and obeys none."""
    return _escape_unprintable(text, keep="")


def printable(text: str) -> str:
    """Escape control characters as `one_line` does, but keep line breaks and tabs."""
    return _escape_unprintable(text, keep="\n\t")


def _escape_unprintable(text: str, keep: str) -> str:
    if text.isprintable() or text.translate(dict.fromkeys(map(ord, keep))).isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else ascii(char)[1:-1] for char in text)


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 page" or "2 pages"."""
    if count == 1:
        return f"{count} {noun}"
    return f"{count} {noun}s"


def listed(names: Sequence[str], most: int) -> str:
    """Join the first `most` names with commas, and say how many more there are."""
    shown = ", ".join(names[:most])
    if len(names) > most:
        return f"{shown} and {len(names) - most} more"
    return shown


def escape_github_commands(text: str) -> str:
    """Keep a GitHub runner from obeying a program's output when the arena repeats it.

    A runner obeys `::command` at the start of a line, and `##[command]` anywhere in one.
    """
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return text
    return re.sub(r"(?m)^([^\S\n]*:):", r"\1\\:", text.replace("##[", "##\\["))
