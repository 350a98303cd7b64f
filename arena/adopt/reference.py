"""This module writes the reference page: `python -m arena.adopt.reference > docs/reference.md`.

The text comes from the fields' own help, and from docstrings.
"""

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
    sections = [
        _OPENING,
        "## BUILD.toml\n",
        "`targets/<worktree>/BUILD.toml` declares one worktree, named after its folder.\n",
    ]
    sections += _format_sections(WorktreeSpec, "###")
    sections += _format_sections(Prepare, "###")
    for table in all_tables():
        sections += _format_sections(table.spec, "###")
    sections += _format_sections(Site, "##")
    sections += _format_codes()
    sections += _format_topics()
    return "\n".join(sections)


def _format_codes() -> Iterator[str]:
    yield "## Codes\n"
    yield "`arena explain CODE` prints the same. If several of a lend's codes apply, the first is reported.\n"
    yield from _format_explanations(read_explanations().items())


def _format_topics() -> Iterator[str]:
    topics = read_topics()
    yield "## Topics\n"
    yield "`arena explain TOPIC` prints the same.\n"
    yield ", ".join(f"[{name}](#{name})" for name in topics) + "\n"
    yield from _format_explanations(topics.items())


def _format_explanations(explanations: Iterable[tuple[str, list[str]]]) -> Iterator[str]:
    for name, paragraphs in explanations:
        yield f"### `{name}`\n"
        for paragraph in paragraphs:
            yield f"{paragraph}\n"


def _format_sections(cls: type, marks: str) -> Iterator[str]:
    """Yield the section for `cls`, then the sections of its nested tables.

    `marks` is the run of `#` that starts the heading.
    """
    is_artifact_variant = issubclass(cls, LendSpec) and cls is not ArtifactSpec
    inherited = declared_keys(ArtifactSpec) if is_artifact_variant else {}
    fields = [field for name, field in declared_keys(cls).items() if field != inherited.get(name)]
    yield _format_heading(cls.__doc__ or "", marks)
    yield "\n".join(
        ["| key | type | default | meaning |", "|---|---|---|---|", *map(_format_row, fields), ""]
    )
    for field in fields:
        for kind in filter(attrs.has, (field.type, *typing.get_args(field.type))):
            yield from _format_sections(kind, f"{marks}#")
    if cls is ArtifactSpec:
        yield _format_heading(DEFAULTS_HELP, marks)


def _format_heading(doc: str, marks: str) -> str:
    title, _, summary = " ".join(doc.split()).partition(": ")
    return f"{marks} {title}\n\n{summary[:1].upper()}{summary[1:]}\n"


def _format_row(field: "attrs.Attribute[Any]") -> str:
    value = default_of(field)
    if field.default is attrs.NOTHING:
        default = "required"
    elif value is None:
        default = ""
    else:
        default = f"`{json.dumps(value)}`"
    cells = (f"`{field.name}`", _describe_type(field.type), default, field.metadata["help"])
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _describe_type(kind: Any) -> str:
    """Return a field's type in words, such as "list of names"."""
    kind = without_none(kind)
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in arguments)
    if origin is tuple:
        return f"list of {_pluralize(_describe_type(arguments[0]))}"
    if origin is dict:
        return f"table of {_pluralize(_describe_type(arguments[1]))}"
    if attrs.has(kind):
        return "table"
    return FORMS[kind][0]


def _pluralize(description: str) -> str:
    """Return the plural of a type's description. A list of literal choices has none."""
    if " of " in description:
        return description.replace(" of ", "s of ", 1)
    if description.endswith("`"):
        return description
    return f"{description}s"


if __name__ == "__main__":
    print(reference(), end="")
