"""TOML tables to values. A wrong key is reported and left out, so that the rest is still checked."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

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

# The sections that the engine itself reads, by their field of BuildFile.
_OWN_TABLES = {
    "libraries": Table("library", Library),
    "artifacts": Table("artifact", ArtifactSpec),
    "exemptions": Table("exempt", Exemption),
    "known_drift": Table("known_drift", KnownDrift),
}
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


def _with_listed_pages(tables: object, patterns: Sequence[str]) -> object:
    """Return the `[[page]]` tables, in which one with no `each` takes the pages that `patterns` list."""
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    if not wanted or not isinstance(tables, list):
        return tables
    each = wanted[0] if len(wanted) == 1 else "{" + ",".join(wanted) + "}"
    completed = []
    for table in tables:
        if isinstance(table, dict) and "each" not in table:
            exclude = table.get("exclude", [])
            if not isinstance(exclude, list):
                exclude = [exclude]
            table = table | {"each": each, "exclude": [*exclude, *unwanted]}
        completed.append(table)
    return completed


def parse_build(path: Path, document: dict[str, Any], mistakes: list[str], site: Site) -> BuildFile:
    name = ROOT_WORKTREE if path.name == ARENA_FILE else path.parent.name
    if not NAME.fullmatch(name):
        mistakes.append(f"its folder names the worktree: {expected(NAME_RULE, name).mistakes[0]}")
    sections = _sections()
    mistakes += [
        f'unknown key "{key}".{did_you_mean(key, sections)}' for key in document if key not in sections
    ]
    worktree_keys = _keys("[worktree]", document.get("worktree", {}), WorktreeSpec, mistakes)
    mistakes += [f"[worktree]: {mistake}" for mistake in _conflicts(worktree_keys)]
    if "page" in document:
        is_whole_project = path.name == ARENA_FILE or worktree_keys.get("path") == "//"
        patterns = worktree_keys.get("pages") or (site.pages if is_whole_project else ())
        document = document | {"page": _with_listed_pages(document["page"], patterns)}
    defaults = _keys("[defaults]", document.get("defaults", {}), ArtifactSpec, mistakes)
    # A default that is wrong has been reported; it is not missing as well.
    declared = dict.fromkeys(document["defaults"]) if isinstance(document.get("defaults"), dict) else {}

    def parsed(table: Table) -> tuple[Any, ...]:
        if table.by_name:
            found: Iterator[tuple[str, Any]] = _by_name(
                table.section, table.section, document.get(table.section, {}), table.spec, mistakes
            )
            return tuple(value for _, value in found)
        return tuple(
            _array(table.section, document.get(table.section, []), table.spec, mistakes, declared | defaults)
        )

    own: dict[str, Any] = {field: parsed(table) for field, table in _OWN_TABLES.items()}
    tables = {table.spec: found for table in kinds_tables() if (found := parsed(table))}
    # A kind's table may be a sort of artifact.
    for spec in [spec for spec in tables if issubclass(spec, LendSpec)]:
        own["artifacts"] += tables.pop(spec)
    steps = dict(_by_name("prepare", "prepare step", document.get("prepare", {}), Prepare, mistakes))
    return BuildFile(
        name=name, path=path, worktree=WorktreeSpec(**worktree_keys), prepare=steps, tables=tables, **own
    )


def _keys(where: str, table: object, cls: type, mistakes: list[str]) -> dict[str, Any]:
    found: list[str] = []
    values = structure_keys(table, cls, found)
    mistakes += [f"{where}: {mistake}" for mistake in found]
    return values


def _value(
    where: str, table: object, cls: type[T], mistakes: list[str], defaults: Mapping[str, Any]
) -> T | None:
    values = {key: value for key, value in defaults.items() if value is not None}
    values |= _keys(where, table, cls, mistakes)
    if not isinstance(table, dict):
        return None
    for key in required_keys(cls):
        if key not in table and key not in defaults:
            mistakes.append(f'{where}: missing key "{key}".')
        elif values.get(key) == ():
            mistakes.append(f"{where}: {key}: expected at least one entry, found [].")
        if key not in values and (key in ("name", "each") or cls in (Exemption, KnownDrift)):
            return None
        values.setdefault(key, () if key in _LIST_KEYS else "")
    return cls(**values)


def _array(
    section: str, tables: object, cls: type, mistakes: list[str], defaults: dict[str, Any]
) -> Iterator[Any]:
    if not isinstance(tables, list):
        mistakes.append(f"{section}: {expected(f'tables headed [[{section}]]', tables).mistakes[0]}")
        return
    known = declared_keys(cls) if issubclass(cls, LendSpec) else {}
    # `name` and `each` would give a kind's table the names and the files of the artifacts.
    unshared = () if cls is ArtifactSpec else ("name", "each", "exclude", "overrides", "runs")
    inherited = {key: value for key, value in defaults.items() if key in known and key not in unshared}
    for number, table in enumerate(tables, 1):
        labels = (table.get(key) for key in ("name", "each", "path")) if isinstance(table, dict) else ()
        label = next(filter(None, labels), None)
        where = f'{section} "{label}"' if isinstance(label, str) else f"{section} number {number}"
        if cls is ArtifactSpec and isinstance(table, dict) and "each" not in table and "each" not in defaults:
            mistakes += [
                f'{where}: {key}: it needs "each".' for key in ("exclude", "overrides") if key in table
            ]
        if value := _value(where, table, cls, mistakes, inherited):
            yield value


def _by_name(
    section: str, label: str, tables: object, cls: type[T], mistakes: list[str]
) -> Iterator[tuple[str, T]]:
    if not isinstance(tables, dict):
        form = f"[{section}.<{label.split()[-1] if ' ' in label else 'name'}>]"
        mistakes.append(f"{section}: {expected(f'tables headed {form}', tables).mistakes[0]}")
        return
    for name, table in tables.items():
        where = f'{label} "{name}"'
        if not NAME.fullmatch(name):
            mistakes.append(f"{where}: {expected(NAME_RULE, name).mistakes[0]}")
        if value := _value(
            where, table, cls, mistakes, {"name": name} if "name" in required_keys(cls) else {}
        ):
            yield name, value


def _conflicts(keys: dict[str, Any]) -> Iterator[str]:
    origins = [key for key in ("path", "git", "archive") if key in keys]
    if len(origins) > 1:
        yield f'expected one of "path", "git" and "archive", found {" and ".join(origins)}.'
    for key in ("ref", "quoted_ref"):
        if key in keys and "git" not in keys:
            yield f'{key}: it needs "git".'
    if "quoted_ref" in keys and "quoted_path" in keys:
        yield 'expected one of "quoted_ref" and "quoted_path", found both.'
    if len(keys.get("archive", ())) > 0 and not any(
        "{{out}}" in word for argv in keys["archive"] for word in argv
    ):
        yield "archive: the command must leave its archive in {{out}}."
