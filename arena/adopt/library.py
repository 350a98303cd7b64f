"""Which servers some code, or the package that a project documents, talks to."""

import posixpath
import re
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from arena.language import all_languages
from arena.languages.common.source import NOT_THE_LIBRARY, SourceFile
from arena.workspace.files import list_files

# By service: how a description names it, and what shows that code uses it.
_SERVICES = {
    "tmux": ("tmux", r"(?i:tmux)"),
    "postgres": (
        "postgres|psycopg|asyncpg|pg8000|pgx",
        r"\b(?:psycopg\w*|asyncpg|pg8000|(?:tokio_)?postgres::|jackc/pgx|lib/pq)"
        r"""|\b(?:psql|pg_dump|createdb)(?:[ \t]+[-<"'$\w]|(?m:$))|[\[(]["']psql["']"""
        r"""|\b(?:from|require)\W+(?:pg|pg-promise|postgres)["']""",
    ),
    "redis": (
        "redis|valkey",
        r"\b(?:import|from|require)\W+(?:a?io)?(?:redis|valkey)\b"
        r"|\b(?:redis|valkey)(?:-cli\b|::)|\bgo-redis\b",
    ),
}
_ADDRESS = r"postgres(?:ql)?(?:\+\w+)?://"
_ADDRESSES = {"postgres": _ADDRESS, "redis": r"\b(?:redis|valkey)s?://"}
# An address alone may be the value of a setting, which nothing connects to.
_CONNECTS = re.compile(r"(?i)(?:connect|engine|pool|client|from_url|\.open|dial)\w*\(")
# What comes before the name of a database or a role: in an address, a call, a connection string or psql.
_BEFORE_NAME = {
    "databases": rf"{_ADDRESS}[\w.:@-]*/|"
    r"""\b(?:dbname|database)\s*[=:]\s*["']|\bdbname=|\bpsql\b[^|;\n]*\s-d\s*""",
    "roles": rf"{_ADDRESS}(?=[\w.:-]*@)|"
    r"""\buser\s*[=:]\s*["']|(?<=\w )user=|["']user=|\bpsql\b[^|;\n]*\s-U\s*""",
}
_MOST_FILES_READ = 300


def services_in(code: str) -> list[str]:
    """Return the services that `code` uses."""
    used = []
    for name, (_, sign) in _SERVICES.items():
        has_address = name in _ADDRESSES and re.search(_ADDRESSES[name], code)
        if re.search(sign, code) or (has_address and _CONNECTS.search(code)):
            used.append(name)
    return used


def postgres_names(code: str) -> dict[str, list[str]]:
    """The `databases` and `roles` that `code` connects with, and that neither it nor a new server makes."""
    made = re.findall(r'(?i)\bcreate(?:db|user|\s+(?:database|role|user))\s+"?([\w-]+)', code)
    there = {"postgres", "template0", "template1", *made}
    found = {
        key: {*re.findall(f"(?:{before})([\\w-]+)", code)} - there for key, before in _BEFORE_NAME.items()
    }
    return {key: sorted(names) for key, names in found.items() if names}


@cache
def library_services(root: Path, manifest: str) -> list[str]:
    """Those that the package is about: its manifest names them, or a quarter of its files use them.

    One backend among many does not count, since most examples would never reach it.
    """
    file = SourceFile(root, manifest)
    about = _summary(file).lower()
    paths = (posixpath.join(file.folder, path) for path in list_files(root / file.folder, root)[0])
    own = [
        path
        for path in paths
        if path.endswith(_source_suffixes(file.name))
        and not NOT_THE_LIBRARY.search(path.removeprefix(file.folder))
    ][:_MOST_FILES_READ]
    used = [services_in(SourceFile(root, path).code) for path in own]
    return [
        name
        for name, (word, _) in _SERVICES.items()
        if re.search(word, about) or 4 * sum(name in each for each in used) >= max(1, len(used))
    ]


def _source_suffixes(manifest_name: str) -> tuple[str, ...]:
    suffixes: list[str] = []
    for language in all_languages().values():
        if any(fnmatch(manifest_name, pattern) for pattern in language.manifests):
            suffixes += language.suffixes
    return tuple(suffixes)


def _summary(manifest: SourceFile) -> str:
    """Its name and description."""
    fields = re.findall(r"""(?m)^\s*"?(?:name|description)"?\s*[=:].*|^module\s.*""", manifest.text)
    return " ".join(fields[:3])
