"""This module finds the project's Java sources, and the class that a simple name means."""

import os
import re
import zipfile
from collections import defaultdict
from pathlib import Path

from arena.languages.common.library import library_files, read_source
from arena.regex import Regex

_PACKAGE = Regex(r"^\s*package\s+([\w.]+)\s*;", re.MULTILINE)


def package_of(code: str) -> str:
    found = _PACKAGE.search(code)
    return found[1] if found else ""


class JavaLibrary:
    """A Java library is the classes below a directory, except for tests and examples."""

    def __init__(self, root: Path) -> None:
        self.source_roots: list[Path] = []
        self.packages: set[str] = set()
        self.classes: dict[str, list[str]] = defaultdict(list)
        """This maps the simple name of each public class to its qualified names."""
        for path in library_files(root, (".java",)):
            code = read_source(path)
            package = package_of(code)
            if not package or not path.parent.as_posix().endswith("/" + package.replace(".", "/")):
                continue
            self.packages.add(package)
            source_root = path.parents[package.count(".") + 1]
            if source_root not in self.source_roots:
                self.source_roots.append(source_root)
            if re.search(rf"\bpublic\b[\w\s@-]*\b{re.escape(path.stem)}\b", code):
                self.classes[path.stem].append(f"{package}.{path.stem}")

    def class_named(self, name: str) -> str:
        """Return the class that a simple name most likely means, which is the one in the shortest package."""
        return min(self.classes.get(name, ()), key=lambda path: (path.count("."), path), default="")

    def would_hold(self, package: str) -> bool:
        """Return whether a package of this name would be the project's own."""
        return any(f"{package}.".startswith(f"{own}.") for own in self.packages)

    def is_built_in(self, class_path: str) -> bool:
        """Return whether a class path has the project's classes, so that its sources are not needed."""
        files = {names[0].replace(".", "/") + ".class" for names in self.classes.values()}
        for entry in map(Path, filter(None, class_path.split(os.pathsep))):
            if any((entry / file).is_file() for file in files):
                return True
            for jar in entry.parent.glob("*.jar") if entry.name == "*" else [entry]:
                if zipfile.is_zipfile(jar):
                    with zipfile.ZipFile(jar) as archive:
                        if files.intersection(archive.namelist()):
                            return True
        return False
