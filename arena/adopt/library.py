"""This module finds the services that a piece of code, or a project's own package, uses."""

import posixpath
import re
from collections import Counter
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from arena.language import all_languages
from arena.languages.common.source import NOT_THE_LIBRARY, SourceFile
from arena.regex import Regex
from arena.workspace.files import list_files

# Each service has two patterns. The first finds its name in a package's description. The second finds code
# that uses it.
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
# Code that uses a service contains one of these strings, in upper or lower case. Searching for them is far
# quicker than matching the patterns above.
_FRAGMENTS = {
    "tmux": ("tmux",),
    "postgres": ("pg", "postgres", "psql", "createdb", "lib/pq"),
    "redis": ("redis", "valkey"),
}
_ADDRESS = r"postgres(?:ql)?(?:\+\w+)?://"
_ADDRESSES = {"postgres": _ADDRESS, "redis": r"\b(?:redis|valkey)s?://"}
# An address alone may be just a setting that nothing connects to, so the code must also have a call like
# these.
_CONNECTS = Regex(r"(?i)(?:connect|engine|pool|client|from_url|\.open|dial)\w*\(")
# These match the text before the name of a database or a role, in an address, a call, a connection string or
# a psql command.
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
    lower_case = code.lower()
    for name, (_, sign) in _SERVICES.items():
        if not any(fragment in lower_case for fragment in _FRAGMENTS[name]):
            continue
        has_address = name in _ADDRESSES and re.search(_ADDRESSES[name], code)
        if re.search(sign, code) or (has_address and _CONNECTS.search(code)):
            used.append(name)
    return used


def postgres_names(code: str) -> dict[str, list[str]]:
    """Return the `databases` and `roles` that `code` connects with but does not create.

    Those that PostgreSQL always has are left out.
    """
    created = re.findall(r'(?i)\bcreate(?:db|user|\s+(?:database|role|user))\s+"?([\w-]+)', code)
    existing = {"postgres", "template0", "template1", *created}
    needed = {}
    for key, before_name in _BEFORE_NAME.items():
        names = set(re.findall(rf"(?:{before_name})([\w-]+)", code)) - existing
        if names:
            needed[key] = sorted(names)
    return needed


@cache
def library_services(root: Path, manifest: str) -> list[str]:
    """Return the services that a package's manifest names, or that a quarter of its files use.

    One backend among many does not count, since most examples would never reach it.
    """
    manifest_file = SourceFile(root, manifest)
    sources = _library_sources(manifest_file)[:_MOST_FILES_READ]
    users: Counter[str] = Counter()
    for source in sources:
        users.update(services_in(source.code))
    summary = _summary(manifest_file).lower()
    services = []
    for name, (word, _) in _SERVICES.items():
        is_widely_used = users[name] > 0 and 4 * users[name] >= len(sources)
        if is_widely_used or re.search(word, summary):
            services.append(name)
    return services


def _library_sources(manifest: SourceFile) -> list[SourceFile]:
    """Return the source files of the package that `manifest` describes, without its tests and examples."""
    suffixes = _source_suffixes(manifest.name)
    files, _ = list_files(manifest.root / manifest.folder, manifest.root)
    sources = []
    for file in files:
        if file.endswith(suffixes) and not NOT_THE_LIBRARY.search(file):
            sources.append(SourceFile(manifest.root, posixpath.join(manifest.folder, file)))
    return sources


def _source_suffixes(manifest_name: str) -> tuple[str, ...]:
    suffixes: list[str] = []
    for language in all_languages().values():
        if any(fnmatch(manifest_name, pattern) for pattern in language.manifests):
            suffixes += language.suffixes
    return tuple(suffixes)


def _summary(manifest: SourceFile) -> str:
    """Return the lines of a manifest that hold the package's name and description."""
    fields = re.findall(r"""(?m)^\s*"?(?:name|description)"?\s*[=:].*|^module\s.*""", manifest.text)
    return " ".join(fields[:3])
