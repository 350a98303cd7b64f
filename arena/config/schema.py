"""This module makes the JSON Schemas of the configuration files from their attrs classes.

The schemas use draft 7, for the sake of TOML editors.
"""

import types
import typing
from typing import Any

import attrs

from arena.config.model import (
    NAME_RULE,
    ArtifactSpec,
    Commands,
    Duration,
    Name,
    Names,
    Overrides,
    Paths,
    Pattern,
    Prepare,
    Seconds,
    Setting,
    Size,
    Table,
    WorktreeSpec,
    declared_keys,
)
from arena.config.parse import all_tables
from arena.config.site import Site
from arena.config.values import DURATION
from arena.decoding import Schema, Schemas, required_keys

DEFAULTS_HELP = (
    "`[defaults]`: any key of `[[artifact]]`, for each artifact of this file that does not set it."
)
_DRAFT = "http://json-schema.org/draft-07/schema#"
_GENERATOR_KEYS = ("each", "exclude", "overrides")
_QUOTED = r"""'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\[\s\S]"""
_STRING: Schema = {"type": "string"}
_PATH: Schema = {"type": "string", "minLength": 1}
# `\w` is ASCII in an editor's regular expressions, and Unicode in the loader's.
_NAME: Schema = {"type": "string", "pattern": r"^(?:\w|[^\x00-\x7f])(?:[\w.+@-]|[^\x00-\x7f])*$"}
_ARGV: Schema = {"type": "array", "minItems": 1, "items": [_PATH], "additionalItems": _STRING}
_COMMAND_LINE: Schema = {
    "type": "string",
    "pattern": rf"""^\s*(?:{_QUOTED}|[^'"\\|&<>;`\s])(?:{_QUOTED}|[^'"\\|&<>;`\n])*\s*$""",
    "not": {"pattern": rf"""^\s*[A-Za-z_]\w*=|^(?:{_QUOTED}|[^'"\\])*\$[\w{{(@?]"""},
}
_SIZE_NUMBER = "0*(?:[1-9][0-9]{0,3}|10000)"

# This gives the forms of each type that arena.config.values tells apart, in words and as a schema.
FORMS: dict[Any, tuple[str, Schema]] = {
    str: ("string", _STRING),
    int: ("positive integer", {"type": "integer", "minimum": 1}),
    bool: ("boolean", {"type": "boolean"}),
    Commands: ("command", {"anyOf": [_COMMAND_LINE, _ARGV, {"type": "array", "items": _ARGV}]}),
    Name: ("name", {**_NAME, "$comment": NAME_RULE}),
    Names: ("name or names", {"anyOf": [_NAME, {"type": "array", "minItems": 1, "items": _NAME}]}),
    Paths: ("paths", {"anyOf": [_PATH, {"type": "array", "items": _PATH}]}),
    Pattern: ("regular expression", _STRING),
    Duration: (
        "seconds, or a time with a unit",
        {"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": f"^{DURATION}$"}]},
    ),
    Seconds: ("positive number", {"type": "number", "exclusiveMinimum": 0}),
    Setting: ("value", {"type": ["string", "number", "boolean", "array"], "items": _STRING}),
    Size: (
        "size",
        {
            "anyOf": [
                {"type": "string", "pattern": f"^{_SIZE_NUMBER}x{_SIZE_NUMBER}$"},
                {
                    "type": "array",
                    "items": {"type": "integer", "minimum": 1, "maximum": 10_000},
                    "minItems": 2,
                    "maxItems": 2,
                },
            ]
        },
    ),
    Overrides: ("table of tables", {"type": "object"}),
}
# A [[page]] may leave out `each` where its worktree lists pages, or is the whole project.
_PAGES_ARE_NAMED = {
    "if": {
        "required": ["worktree"],
        "properties": {
            "worktree": {
                "anyOf": [
                    {"required": ["pages"]},
                    {"required": ["path"], "properties": {"path": {"const": "//"}}},
                ]
            }
        },
    },
    "else": {"properties": {"page": {"items": {"required": ["each"]}}}},
}


def site_schema() -> Schema:
    """Return the schema of site.toml."""
    return {"$schema": _DRAFT, "title": "targets/site.toml", **_make_table_schema(Site)}


def project_schema() -> Schema:
    """Return the schema of arena.toml."""
    schema = build_schema()
    schema["title"] = "arena.toml"
    schema["properties"] |= site_schema()["properties"]
    schema["allOf"].remove(_PAGES_ARE_NAMED)
    return schema


def build_schema() -> Schema:
    """Return the schema of BUILD.toml."""
    artifact = _make_table_schema(ArtifactSpec)
    del artifact["required"]  # [defaults] may give them.
    sections = {table.section: _make_section_schema(table) for table in all_tables()}
    sections["page"]["items"]["required"].remove("each")
    rules = [_apply_unless_default(key, {"required": [key]}) for key in required_keys(ArtifactSpec)]
    needs_each = {"dependencies": {"exclude": ["each"], "overrides": ["each"]}}
    rules.append(_apply_unless_default("each", needs_each))
    rules.append(_PAGES_ARE_NAMED)
    return {
        "$schema": _DRAFT,
        "title": "targets/<worktree>/BUILD.toml",
        "type": "object",
        "properties": {
            "worktree": _make_table_schema(WorktreeSpec) | _make_worktree_rules(),
            "prepare": _make_section_schema(Table("prepare", Prepare, by_name=True)),
            "defaults": {"description": DEFAULTS_HELP, "allOf": [{"$ref": "#/definitions/artifact"}]},
            **sections,
        },
        "additionalProperties": False,
        "allOf": rules,
        "definitions": {"artifact": artifact},
    }


def default_of(field: "attrs.Attribute[Any]") -> object:
    """Return a key's default as TOML would write it, or None if there is none worth showing."""
    if isinstance(field.default, float) and field.default.is_integer():
        return int(field.default)
    if field.type is Names and field.default:
        return field.default[0]
    if isinstance(field.default, str | int | float):
        return field.default
    return None


def without_none(kind: Any) -> Any:
    """Return `X` for the type `X | None`. TOML has no null, so an optional key is simply left out."""
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return typing.get_args(kind)[0]
    return kind


def _make_section_schema(table: Table) -> Schema:
    item: Schema
    if table.spec is ArtifactSpec:
        item = {"$ref": "#/definitions/artifact"}
    else:
        item = _make_table_schema(table.spec)
    if not table.by_name:
        return {"description": table.spec.__doc__, "type": "array", "items": item}
    item["required"] = [key for key in item.get("required", ()) if key != "name"]
    return {
        "description": table.spec.__doc__,
        "type": "object",
        "propertyNames": _NAME,
        "additionalProperties": item,
    }


def _make_table_schema(cls: type) -> Schema:
    table: Schema = _SCHEMAS.object(cls) | {"additionalProperties": False}
    for name, field in declared_keys(cls).items():
        default = default_of(field)
        if default is not None:
            table["properties"][name]["default"] = default
        if name in table["required"] and field.type in (Commands, Paths):
            table["properties"][name]["minItems"] = 1
    overrides = table["properties"].get("overrides")
    if overrides:
        keys = {key: value for key, value in table["properties"].items() if key not in _GENERATOR_KEYS}
        overrides["additionalProperties"] = {
            "type": "object",
            "properties": keys,
            "additionalProperties": False,
        }
    return {key: value for key, value in table.items() if value != []}


_SCHEMAS = Schemas({kind: schema for kind, (_, schema) in FORMS.items()}, _make_table_schema, declared_keys)


def _apply_unless_default(key: str, rule: Schema) -> Schema:
    """Return a schema by which every artifact obeys `rule`, unless `[defaults]` has `key`."""
    return {
        "if": {"required": ["defaults"], "properties": {"defaults": {"required": [key]}}},
        "else": {"properties": {"artifact": {"items": rule}}},
    }


def _make_worktree_rules() -> Schema:
    clashes = [("path", "git"), ("path", "archive"), ("git", "archive"), ("quoted_ref", "quoted_path")]
    out = {"type": "string", "pattern": r"\{\{out\}\}"}
    in_argv = {"type": "array", "contains": out}
    archive = {"anyOf": [out, in_argv, {"type": "array", "contains": in_argv}, {"const": []}]}
    return {
        "allOf": [{"properties": {"archive": archive}}],
        "dependencies": {"ref": ["git"], "quoted_ref": ["git"]},
        "not": {"type": "object", "anyOf": [{"required": list(pair)} for pair in clashes]},
    }
