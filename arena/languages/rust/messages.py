"""This module reads the errors that rustc prints as JSON, and says what kind of problem each is."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from arena.regex import Regex
from arena.run.compiling.model import ProblemKind

_FREE_NAME = Regex(
    r"cannot find [\w ,/]+ `(\w+)` in this scope|use of (?:undeclared|unresolved) [\w ]+ `(\w+)`"
    r"|expected value, found (?:module|macro|crate|built-in attribute) `(\w+)`"
    r"|file not found for module `(\w+)`"
    r"|cannot find [\w ,/]+ `(\w+)` in the crate root|^expected value, found module `(self)`"
)
_UNRESOLVED_IMPORT = Regex(r"(?:unresolved imports?|can't find crate for) `(?:::)?(\w+)")


class RustcError(NamedTuple):
    """A rustc error is one diagnostic whose level is `error`."""

    places: list[tuple[str, int]]
    """The error points to these files and lines, the main one first. A macro's call site follows its text."""
    code: str
    headline: str
    subject: str
    """The subject is the code that the error points to first."""
    notes: str
    suggested_imports: list[str]


def read_errors(stderr: str) -> Iterator[RustcError]:
    for line in stderr.split("\n"):
        if not line.startswith('{"$message_type":"diagnostic"') and not line.startswith('{"message"'):
            continue
        entry = json.loads(line)
        if not entry["level"].startswith("error") or entry["message"].startswith("aborting due to"):
            continue
        spans = sorted(entry["spans"], key=lambda span: not span["is_primary"])
        notes = [span["label"] for span in spans if span["label"]]
        notes += [f"{child['level']}: {child['message']}" for child in entry["children"]]
        yield RustcError(
            places=[place for span in spans for place in _places(span)],
            code=(entry["code"] or {}).get("code", ""),
            headline=entry["message"],
            subject=_highlighted(spans[0]) if spans else "",
            notes="\n".join(notes),
            suggested_imports=_suggested_imports(entry),
        )


def _highlighted(span: dict[str, Any]) -> str:
    return "".join(
        line["text"][line["highlight_start"] - 1 : line["highlight_end"] - 1] for line in span["text"]
    )


def _places(span: dict[str, Any]) -> Iterator[tuple[str, int]]:
    yield span["file_name"], span["line_start"]
    if span["expansion"]:
        yield from _places(span["expansion"]["span"])


def _suggested_imports(entry: dict[str, Any]) -> list[str]:
    paths = []
    for child in entry["children"]:
        for span in child["spans"]:
            paths += re.findall(r"^\s*use ([\w:]+);", span["suggested_replacement"] or "")
    return paths


def classify(message: RustcError, crates: Collection[str]) -> tuple[ProblemKind, str]:
    """Return the kind of an error, and the name that it lacks. `crates` are those that a block can name."""
    feature = re.search(r"gated behind the `([\w-]+)` feature", message.notes)
    if feature:
        return ProblemKind.MISSING_PACKAGE, f"an item of the feature {feature[1]}"
    imported = _UNRESOLVED_IMPORT.match(message.headline)
    if imported and imported[1] in ("crate", "super", "self"):
        return ProblemKind.FREE_NAME, message.headline.split("`")[1].rpartition("::")[2]
    if imported and imported[1] not in ("std", "core", "alloc", *crates):
        return ProblemKind.MISSING_PACKAGE, imported[1]
    if message.headline.startswith("enum takes 2 generic arguments but 1") and message.subject == "Result":
        # Many crates have a `Result` of their own, which a fragment does not import.
        return ProblemKind.FREE_NAME, "Result"
    free = _FREE_NAME.search(message.headline)
    if free:
        name = next(group for group in free.groups() if group)
        is_crate = re.search(
            "unlinked crate|module or crate|crate or module", message.headline + message.notes
        )
        return ProblemKind.MISSING_PACKAGE if is_crate else ProblemKind.FREE_NAME, name
    return ProblemKind.ERROR, ""
