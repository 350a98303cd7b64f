"""This module masks the values of `secrets` in whatever a run stores or shows."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, TypeVar, cast
from urllib.parse import quote

import attrs

from arena.regex import Regex
from arena.result import Result

T = TypeVar("T")

MASK = "***"
# A shorter piece of a secret gives little away, and would often match ordinary text.
_SHORTEST_PIECE = 8
_CREDENTIAL_NAME = Regex(
    r"(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY)S?(_|$)|_(KEY|PASS|AUTH|PAT)$"
)
# Such a variable may name the file that holds a credential. A key in base64 may start with a slash too.
_PATH = Regex(r"/(?:[a-z._-]{3,}\d?|[A-Z][a-z]{2,})/")
_USER_IN_URL = Regex(r"://([^/\s@]+)@")


def find_credentials(shortest: int = _SHORTEST_PIECE) -> list[str]:
    """Return the names of the caller's environment variables that look like credentials.

    A variable is recognised by its name, or by a URL with a password in its value.
    """
    names = []
    for name, value in os.environ.items():
        is_named_so = _CREDENTIAL_NAME.search(name) and len(value) >= shortest and not _PATH.match(value)
        if is_named_so or any(len(password) >= shortest for password in _passwords_in(value)):
            names.append(name)
    return names


def _passwords_in(value: str) -> Iterator[str]:
    """Yield the password of each URL in `value`, or else its user name, which may be a token."""
    for user in _USER_IN_URL.findall(value):
        password = user.partition(":")[2]
        if len(password or user) >= (_SHORTEST_PIECE if password else 2 * _SHORTEST_PIECE):
            yield password or user


class Masker:
    """A masker replaces each secret with `***`.

    It also finds a secret that is quoted, or cut off at the end of a line or a text.
    """

    def __init__(self, names: Iterable[str]) -> None:
        """Read the secrets from the caller's environment variables that `names` lists."""
        values = [os.environ.get(name, "").strip() for name in names]
        spellings = {spelling for value in values if value for spelling in _spellings(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def mask_result(self, result: Result) -> Result:
        """Mask the texts that come from a program. Paths and digests stay, since later runs compare them."""
        if not self:
            return result
        findings = []
        for finding in result.findings:
            texts = {"message": finding.message, "diff": finding.diff, "content": finding.content}
            findings.append(attrs.evolve(finding, **self._mask(texts)))
        texts = {name: getattr(result, name) for name in ("reason", "output", "commands", "panes", "facts")}
        return attrs.evolve(result, findings=tuple(findings), **self._mask(texts))

    def mask_logs(self, result: Result) -> Result:
        """Mask only the texts that are for people to read, and on which no verdict depends."""
        if not self:
            return result
        texts = {name: getattr(result, name) for name in ("reason", "output", "commands", "panes")}
        return attrs.evolve(result, **self._mask(texts))

    def mask(self, value: T) -> T:
        """Return `value` with all its strings masked. `value` may be JSON, a tuple or an attrs instance."""
        return cast(T, self._mask(value)) if self else value

    def _mask(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value
        if isinstance(value, str):
            return self._mask_text(value)
        if isinstance(value, dict):
            return {key: self._mask(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._mask, value))
        if attrs.has(type(value)):
            return attrs.evolve(value, **self._mask(attrs.asdict(value, recurse=False)))
        return value

    def _mask_text(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        for spelling in self._spellings:
            if len(spelling) > _SHORTEST_PIECE:
                text = _mask_cut_copies(text, spelling)
        return text


def _spellings(value: str) -> Iterator[str]:
    yield value
    yield from _passwords_in(value)
    yield repr(value)[1:-1]
    yield json.dumps(value)[1:-1]
    yield quote(os.fsencode(value), safe="")
    yield shlex.quote(value).removeprefix("'").removesuffix("'")
    for line in value.splitlines():
        if len(line.strip()) >= _SHORTEST_PIECE:
            yield line.strip()


def _mask_cut_copies(text: str, secret: str) -> str:
    """Mask the pieces of a cut `secret`: its start before a line end or "…", and its end at a line start."""
    for piece in re.findall(f"(?=({re.escape(secret[:_SHORTEST_PIECE])}[^\n…]{{0,{len(secret)}}}))", text):
        if secret.startswith(piece):
            text = re.sub(f"{re.escape(piece)}(?=…|$)", MASK, text, flags=re.MULTILINE)
    for piece in re.findall(f"(?m)^.{{0,{len(secret)}}}?{re.escape(secret[-_SHORTEST_PIECE:])}", text):
        if secret.endswith(piece):
            text = re.sub(f"^{re.escape(piece)}", MASK, text, flags=re.MULTILINE)
    return text
