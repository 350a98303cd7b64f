"""This module finds the headers and sources of a C or C++ project from its layout."""

import re
from functools import cached_property
from pathlib import Path

from arena.languages.common.library import library_files, read_source
from arena.regex import Regex

HEADERS = (".h", ".hh", ".hpp", ".hxx")
SOURCES = (".c", ".cc", ".cpp", ".cxx")
MAIN = Regex(r"^\s*(?:int|auto)\s+main\s*\(", re.MULTILINE)


class NativeLibrary:
    """A native library is the C and C++ files below a directory, except for tests and examples."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = library_files(root, (*HEADERS, *SOURCES))
        self.headers = [path for path in self.files if path.suffix in HEADERS]

    @cached_property
    def include_directories(self) -> list[Path]:
        """Headers are sought in each `include` directory, src and lib (shallowest first), then the root."""
        directories = []
        for header in self.headers:
            parents = [self.root / parent for parent in header.relative_to(self.root).parents]
            directories += [parent for parent in parents if parent.name == "include"][-1:]
        directories += [self.root / name for name in ("src", "lib") if (self.root / name).is_dir()]
        return list(dict.fromkeys([*sorted(directories, key=lambda path: len(path.parts)), self.root]))

    @cached_property
    def sources(self) -> list[Path]:
        """These are the source files that neither have a `main` nor are a C++ module."""
        sources = []
        for path in self.files:
            code = read_source(path) if path.suffix in SOURCES else ""
            if code and not MAIN.search(code) and not re.search(r"(?m)^(?:export )?module\b", code):
                sources.append(path)
        return sources

    @cached_property
    def words(self) -> set[str]:
        """This set holds every word in the project's headers."""
        return {word for header in self.headers for word in re.findall(r"\w+", read_source(header))}

    def has_header(self, name: str) -> bool:
        return any((directory / name).is_file() for directory in self.include_directories)

    def would_hold(self, name: str) -> bool:
        """Return whether a header of this name would be in one of the project's directories of headers."""
        top, slash, _ = name.partition("/")
        return bool(slash) and any((directory / top).is_dir() for directory in self.include_directories[:-1])

    def would_name(self, name: str) -> bool:
        """Return whether a name that no header has starts with the project's prefix, as `tmux_run` would."""
        prefix, underscore, _ = name.partition("_")
        is_prefix = any(word.startswith(f"{prefix}_") for word in self.words) and self.header_named(prefix)
        return bool(underscore and is_prefix) and name not in self.words

    def header_named(self, name: str) -> Path | None:
        """Return the header that is named like a namespace or a prefix, such as tmux.hpp for `tmux::`."""
        named = [
            path
            for path in self.headers
            if path.stem.lower().removeprefix("lib") == name.lower().removeprefix("lib")
        ]
        return min(named, key=lambda path: len(path.parts), default=None)
