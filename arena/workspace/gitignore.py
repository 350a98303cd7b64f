"""This module parses .gitignore files, and matches paths against them exactly as git does."""

import codecs
import os
import re
from pathlib import Path
from typing import NamedTuple

from arena.memo import signature

# This matches one token of a .gitignore pattern. A token that no named group matches is a literal byte.
_TOKEN = (
    rb"(?s)(?<![^/])\*\*+(?:(?P<folders>/)|(?P<rest>\Z))|(?P<star>\*+)|(?P<one>\?)"
    rb"|\[(?P<negated>[!^])?+(?P<members>(?:\]?+(?:\[:[^\]]*:\]|\\.|[^\]])*+))\]|\\.|(?P<malformed>[\[\\])|."
)
_WILDCARDS = {"folders": b"(?:.*/)?", "rest": b".*", "star": b"[^/]*", "one": b"[^/]", "malformed": b"(?!)"}
_BRACKET_MEMBER = rb"(?s)\[:([^\]]*):\]|(\\.|.)(?:-(\\.|.))?"
_CHARACTER_CLASSES = {
    b"alnum": b"0-9A-Za-z",
    b"alpha": b"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": b"0-9",
    b"graph": b"!-~",
    b"lower": b"a-z",
    b"print": b" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": b"A-Z",
    b"xdigit": b"0-9A-Fa-f",
}


class _IgnoreRule(NamedTuple):
    """An ignore rule is one line of a .gitignore."""

    start: int
    """In an absolute path, the part below the .gitignore's directory starts at this offset."""
    expression: re.Pattern[bytes]
    ignores: bool
    folders_only: bool


Rules = tuple[_IgnoreRule, ...]
# These are the rules inside an ignored directory, which is entered only for the files that git tracks.
IGNORE_ALL: Rules = (_IgnoreRule(0, re.compile(b".*", re.DOTALL), ignores=True, folders_only=False),)


def read_inherited_rules(root: Path, top: Path, signatures: dict[str, str]) -> Rules:
    """Return the rules of the directories above `root`, up to `top`."""
    chain = [root, *root.parents]
    if top not in chain:
        return ()
    rules: Rules = ()
    for depth in range(chain.index(top), 0, -1):
        rules += read_rules(str(chain[depth]), signatures)
        if is_ignored(rules, str(chain[depth - 1]), is_folder=True):
            # The repository above ignores this directory, so its rules say nothing about what is in it.
            rules = ()
    return rules


def is_ignored(rules: Rules, path: str, is_folder: bool) -> bool:
    """Return whether `rules` ignore the absolute `path`. As in git, the last rule that matches decides."""
    encoded = os.fsencode(path)
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.expression.fullmatch(encoded, rule.start):
            return rule.ignores
    return False


def read_rules(folder: str, signatures: dict[str, str]) -> Rules:
    """Return the rules of the .gitignore in `folder`, and add that file's signature to `signatures`."""
    path = Path(folder, ".gitignore")
    signatures[str(path)] = signature(path)
    if os.path.islink(path) or not os.path.isfile(path):
        return ()
    start = len(os.fsencode(os.path.join(folder, "")))
    rules = []
    for raw_line in path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n"):
        line = raw_line.removesuffix(b"\r")
        if line and not line.startswith(b"#"):
            rules.append(_parse_rule(line, start))
    return tuple(rules)


def _parse_rule(line: bytes, start: int) -> _IgnoreRule:
    """Parse one line as gitignore(5) describes, byte by byte.

    pathspec is not used, because it differs from git on blanks, brackets and `folder/**`.
    """
    # Drop trailing spaces that are not escaped.
    line = re.sub(rb"(\\.)| +\Z", rb"\1", line, flags=re.DOTALL)
    pattern = line.removeprefix(b"!").removesuffix(b"/")
    anywhere = b"" if b"/" in pattern else b"(?:.*/)?"
    expression = re.compile(
        anywhere + re.sub(_TOKEN, _translate_token, pattern.removeprefix(b"/")), re.DOTALL
    )
    return _IgnoreRule(start, expression, ignores=not line.startswith(b"!"), folders_only=line.endswith(b"/"))


def _translate_token(token: re.Match[bytes]) -> bytes:
    """Return the regular expression for one token of a pattern."""
    if not token.lastgroup:
        return re.escape(token[0][-1:])
    if token.lastgroup != "members":
        return _WILDCARDS[token.lastgroup]
    members = b""
    for class_name, first, last in re.findall(_BRACKET_MEMBER, token["members"]):
        if first:
            # The first byte of a range matches even if the range is backwards.
            lowest = first[-1]
            highest = max(first[-1:], last[-1:])[0]
            members += b"\\x%02x-\\x%02x" % (lowest, highest)
        elif class_name in _CHARACTER_CLASSES:
            members += _CHARACTER_CLASSES[class_name]
        else:
            return _WILDCARDS["malformed"]
    negation = b"^" if token["negated"] else b""
    return b"(?!/)[%s%s]" % (negation, members)
