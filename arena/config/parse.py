"""This module turns TOML tables into values. It reports a wrong key, and still checks the others."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from arena.config import globs
from arena.config.model import (
    ARENA_FILE,
    NAME,
    NAME_RULE,
    ROOT_WORKTREE,
    ArtifactSpec,
    BuildFile,
    Exemption,
    KnownDrift,
    LendSpec,
    Library,
    Prepare,
    Table,
    WorktreeSpec,
    declared_keys,
    kinds_tables,
)
from arena.config.site import Site
from arena.config.values import expected, structure_keys
from arena.decoding import required_keys
from arena.errors import did_you_mean

T = TypeVar("T")

# The engine itself reads these sections. Each key is the field of BuildFile that holds the section.
_OWN_TABLES = {
    "libraries": Table("library", Library),
    "artifacts": Table("artifact", ArtifactSpec),
    "exemptions": Table("exempt", Exemption),
    "known_drift": Table("known_drift", KnownDrift),
}
# Only artifacts inherit these keys of [defaults]. Other tables would get the artifacts' names and files.
_ONLY_FOR_ARTIFACTS = {"name", "each", "exclude", "overrides", "runs"}
_LIST_KEYS = ("run", "command", "files", "path")


def all_tables() -> list[Table]:
    return [*_OWN_TABLES.values(), *kinds_tables()]


def parse_site(document: dict[str, Any], mistakes: list[str]) -> Site:
    return Site(**structure_keys(document, Site, mistakes))


def parse_arena_file(path: Path, document: dict[str, Any], mistakes: list[str]) -> tuple[Site, BuildFile]:
    """Parse an arena.toml, which has the keys of site.toml and of one BUILD.toml."""
    site_keys = {}
    build_keys = {}
    for key, value in document.items():
        if key in declared_keys(Site):
            site_keys[key] = value
        elif key in _sections():
            build_keys[key] = value
        else:
            mistakes.append(f'unknown key "{key}".{did_you_mean(key, [*declared_keys(Site), *_sections()])}')
    site = parse_site(site_keys, mistakes)
    return site, parse_build(path, build_keys, mistakes, site)


def _sections() -> tuple[str, ...]:
    return ("worktree", "prepare", "defaults", *(table.section for table in all_tables()))


def parse_build(path: Path, document: Mapping[str, Any], mistakes: list[str], site: Site) -> BuildFile:
    """Parse the tables of a BUILD.toml. `site` gives the pages for a `[[page]]` that names none."""
    name = ROOT_WORKTREE if path.name == ARENA_FILE else path.parent.name
    if not NAME.fullmatch(name):
        mistakes.append(f"its folder names the worktree: {_expected(NAME_RULE, name)}")
    for key in document:
        if key not in _sections():
            mistakes.append(f'unknown key "{key}".{did_you_mean(key, _sections())}')

    worktree_keys = _parse_keys("[worktree]", document.get("worktree", {}), WorktreeSpec, mistakes)
    mistakes += [f"[worktree]: {conflict}" for conflict in _find_conflicts(worktree_keys)]
    worktree = WorktreeSpec(**worktree_keys)
    listed_pages = worktree.pages
    if not listed_pages and (path.name == ARENA_FILE or worktree.path == "//"):
        listed_pages = site.pages
    if listed_pages and "page" in document:
        document = {**document, "page": _with_listed_pages(document["page"], listed_pages)}

    parser = _SectionParser(document, mistakes)
    fields: dict[str, Any] = {field: parser.parse(table) for field, table in _OWN_TABLES.items()}
    tables = {}
    for table in kinds_tables():
        values = parser.parse(table)
        if issubclass(table.spec, LendSpec):
            fields["artifacts"] += values
        elif values:
            tables[table.spec] = values
    steps = parser.parse_named("prepare", "prepare step", Prepare)
    return BuildFile(name=name, path=path, worktree=worktree, prepare=steps, tables=tables, **fields)


def _with_listed_pages(tables: object, patterns: Sequence[str]) -> object:
    """Return the `[[page]]` tables. One that has no `each` is given the pages that `patterns` list."""
    wanted, unwanted = globs.split_negated(patterns)
    if not wanted or not isinstance(tables, list):
        return tables
    completed = []
    for table in tables:
        if isinstance(table, dict) and "each" not in table:
            exclude = table.get("exclude", [])
            if not isinstance(exclude, list):
                exclude = [exclude]
            table = table | {"each": globs.any_of(wanted), "exclude": [*exclude, *unwanted]}
        completed.append(table)
    return completed


class _SectionParser:
    """A section parser parses one file's sections that hold several tables, and collects their mistakes."""

    def __init__(self, document: Mapping[str, Any], mistakes: list[str]) -> None:
        self._document = document
        self._mistakes = mistakes
        written = document.get("defaults", {})
        self._defaults = _parse_keys("[defaults]", written, ArtifactSpec, mistakes)
        """A default that is wrong has the value None here, so that it is not reported as missing too."""
        if isinstance(written, dict):
            self._defaults = dict.fromkeys(written) | self._defaults

    def parse(self, table: Table) -> tuple[Any, ...]:
        if table.by_name:
            return tuple(self.parse_named(table.section, table.section, table.spec).values())
        return tuple(self._parse_array(table.section, table.spec))

    def parse_named(self, section: str, label: str, cls: type[T]) -> dict[str, T]:
        """Parse the tables headed `[section.NAME]`. `label` is the noun for such a table in messages."""
        tables = self._document.get(section, {})
        if not isinstance(tables, dict):
            placeholder = label.partition(" ")[2] or "name"
            self._mistakes.append(
                f"{section}: {_expected(f'tables headed [{section}.<{placeholder}>]', tables)}"
            )
            return {}
        values = {}
        for name, table in tables.items():
            where = f'{label} "{name}"'
            if not NAME.fullmatch(name):
                self._mistakes.append(f"{where}: {_expected(NAME_RULE, name)}")
            defaults = {"name": name} if "name" in required_keys(cls) else {}
            value = self._parse_table(where, table, cls, defaults)
            if value:
                values[name] = value
        return values

    def _parse_array(self, section: str, cls: type) -> Iterator[Any]:
        """Parse the tables headed `[[section]]`."""
        tables = self._document.get(section, [])
        if not isinstance(tables, list):
            self._mistakes.append(f"{section}: {_expected(f'tables headed [[{section}]]', tables)}")
            return
        defaults = self._defaults_for(cls)
        for number, table in enumerate(tables, 1):
            where = _describe_table(section, number, table)
            if cls is ArtifactSpec and isinstance(table, dict) and "each" not in {*table, *defaults}:
                for key in ("exclude", "overrides"):
                    if key in table:
                        self._mistakes.append(f'{where}: {key}: it needs "each".')
            value = self._parse_table(where, table, cls, defaults)
            if value:
                yield value

    def _defaults_for(self, cls: type) -> dict[str, Any]:
        """Return the keys of `[defaults]` that a table of `cls` inherits."""
        if not issubclass(cls, LendSpec):
            return {}
        inherited = set(declared_keys(cls))
        if cls is not ArtifactSpec:
            inherited -= _ONLY_FOR_ARTIFACTS
        return {key: value for key, value in self._defaults.items() if key in inherited}

    def _parse_table(self, where: str, table: object, cls: type[T], defaults: Mapping[str, Any]) -> T | None:
        """Parse one table into a `cls`, with stand-in values for the keys that are wrong or missing.

        Return None if it is not a table, or lacks a key that identifies it.
        """
        values = {key: value for key, value in defaults.items() if value is not None}
        values |= _parse_keys(where, table, cls, self._mistakes)
        if not isinstance(table, dict):
            return None
        for key in required_keys(cls):
            if key not in table and key not in defaults:
                self._mistakes.append(f'{where}: missing key "{key}".')
            elif values.get(key) == ():
                self._mistakes.append(f"{where}: {key}: expected at least one entry, found [].")
            if key in values:
                continue
            if key in ("name", "each") or cls in (Exemption, KnownDrift):
                return None
            values[key] = () if key in _LIST_KEYS else ""
        return cls(**values)


def _describe_table(section: str, number: int, table: object) -> str:
    """Return how a message names one table of an array: by what identifies it, or else by its position."""
    if isinstance(table, dict):
        label = table.get("name") or table.get("each") or table.get("path")
        if label and isinstance(label, str):
            return f'{section} "{label}"'
    return f"{section} number {number}"


def _parse_keys(where: str, table: object, cls: type, mistakes: list[str]) -> dict[str, Any]:
    """Return the keys of `table` that are right for `cls`, and add a mistake for each of the others."""
    found: list[str] = []
    values = structure_keys(table, cls, found)
    mistakes += [f"{where}: {mistake}" for mistake in found]
    return values


def _expected(what: str, found: object) -> str:
    return expected(what, found).mistakes[0]


def _find_conflicts(keys: Mapping[str, Any]) -> Iterator[str]:
    """Yield a mistake for each rule between the keys of `[worktree]` that is broken."""
    origins = [key for key in ("path", "git", "archive") if key in keys]
    if len(origins) > 1:
        yield f'expected one of "path", "git" and "archive", found {" and ".join(origins)}.'
    for key in ("ref", "quoted_ref"):
        if key in keys and "git" not in keys:
            yield f'{key}: it needs "git".'
    if "quoted_ref" in keys and "quoted_path" in keys:
        yield 'expected one of "quoted_ref" and "quoted_path", found both.'
    archive_words = " ".join(map(" ".join, keys.get("archive", ())))
    if archive_words and "{{out}}" not in archive_words:
        yield "archive: the command must leave its archive in {{out}}."
