"""The reference page, from the fields' own help: `python -m arena.adopt.reference > docs/reference.md`."""

import json
import typing
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from arena.config.model import NAME_RULE, ArtifactSpec, LendSpec, Prepare, WorktreeSpec, declared_keys
from arena.config.parse import all_tables
from arena.config.schema import DEFAULTS_HELP, FORMS, default_of, without_none
from arena.config.site import Site
from arena.explanations import read_explanations, read_topics

_OPENING = f"""\
<!-- Generated from the fields' help and from docstrings.
     To update: python -m arena.adopt.reference > docs/reference.md -->

# Reference

Every key of [BUILD.toml](#buildtoml) and [site.toml](#sitetoml), every [code](#codes), and the edge cases of
each [topic](#topics). arena.toml takes the keys of both files. `arena schema project`, `build` and `site`
print them as JSON Schema, for [editors](tutorial.md#editors-and-pre-commit).

| type | accepted forms |
|---|---|
| command | A string, split as a POSIX shell would; a list of words; or a list of such lists, run in turn. \
No shell runs. |
| paths | One path or a list. In a BUILD file they are relative to the worktree's root. |
| name | {NAME_RULE.capitalize()} |
| size | Columns and lines: `"120x40"` or `[120, 40]`. |
"""


def reference() -> str:
    build = [WorktreeSpec, Prepare, *(table.spec for table in all_tables())]
    return "\n".join(
        [
            _OPENING,
            "## BUILD.toml\n",
            "`targets/<worktree>/BUILD.toml` declares one worktree, named after its folder.\n",
            *(section for cls in build for section in _sections(cls, "###")),
            *_sections(Site, "##"),
            *_code_sections(),
            *_topic_sections(),
        ]
    )


def _code_sections() -> Iterator[str]:
    yield "## Codes\n"
    yield "`arena explain CODE` prints the same. If several of a lend's codes apply, the first is reported.\n"
    yield from _explanation_sections(read_explanations().items())


def _topic_sections() -> Iterator[str]:
    topics = read_topics()
    yield "## Topics\n"
    yield "`arena explain TOPIC` prints the same.\n"
    yield ", ".join(f"[{name}](#{name})" for name in topics) + "\n"
    yield from _explanation_sections(topics.items())


def _explanation_sections(explanations: Iterable[tuple[str, list[str]]]) -> Iterator[str]:
    for name, paragraphs in explanations:
        yield f"### `{name}`\n"
        for paragraph in paragraphs:
            yield f"{paragraph}\n"


def _sections(cls: type, marks: str) -> Iterator[str]:
    """The table of `cls`, then those of the tables that nest in it."""
    inherited = declared_keys(ArtifactSpec) if issubclass(cls, LendSpec) and cls is not ArtifactSpec else {}
    fields = [field for name, field in declared_keys(cls).items() if field != inherited.get(name)]
    yield _heading(cls.__doc__ or "", marks)
    yield "\n".join(["| key | type | default | meaning |", "|---|---|---|---|", *map(_row, fields), ""])
    for field in fields:
        for kind in filter(attrs.has, (field.type, *typing.get_args(field.type))):
            yield from _sections(kind, f"{marks}#")
    if cls is ArtifactSpec:
        yield _heading(DEFAULTS_HELP, marks)


def _heading(doc: str, marks: str) -> str:
    title, _, summary = " ".join(doc.split()).partition(": ")
    return f"{marks} {title}\n\n{summary[:1].upper()}{summary[1:]}\n"


def _row(field: "attrs.Attribute[Any]") -> str:
    value = default_of(field)
    default = (
        "required" if field.default is attrs.NOTHING else "" if value is None else f"`{json.dumps(value)}`"
    )
    cells = (f"`{field.name}`", _words(field.type), default, field.metadata["help"])
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _words(kind: Any) -> str:
    kind = without_none(kind)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in arguments)
    if origin in (tuple, dict):
        inner = _words(arguments[origin is dict])
        many = inner.replace(" of ", "s of ", 1) if " of " in inner else inner + "s" * (inner[-1] != "`")
        return f"{'list' if origin is tuple else 'table'} of {many}"
    return "table" if attrs.has(kind) else FORMS[kind][0]


if __name__ == "__main__":
    print(reference(), end="")
