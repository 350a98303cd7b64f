"""This module lists the packages that Go blocks can import, and guesses which one a bare name means."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from arena.disk import write_atomically
from arena.process import Finished
from arena.run.compiling.model import ToolchainFailed
from arena.text import digest

# Where the standard library has several packages of one name, readers assume this one.
_USUAL = ("math/rand", "text/template", "text/scanner", "runtime/pprof", "encoding/json")
_FIELDS = "ImportPath,Name,Standard,Module,Error"


class Package(NamedTuple):
    path: str
    name: str
    is_standard: bool
    is_own: bool
    """This is true for a package in one of the project's own modules."""
    is_module_root: bool


class Packages:
    """This class holds what `go list` says about the packages that a page's blocks can import.

    It covers the standard library, the project, its dependencies and the page's imports.
    """

    def __init__(self, run_go: Callable[..., Finished], imported: Iterable[str], cache: Path) -> None:
        # A path from a page must not be taken for an option or a pattern.
        paths = sorted({path for path in imported if re.fullmatch(r"\w[\w~+-]*([./][\w~+-]+)*", path)})
        listing = _list_standard(run_go, cache) + _list(run_go, "-deps", "./...", *paths)
        self.by_path: dict[str, Package] = {}
        self.errors: dict[str, str] = {}
        """This maps each import path that cannot be loaded to the reason."""
        self._own_modules: set[str] = set()
        for entry in re.findall(r"(?ms)^\{.*?^\}", listing):
            self._add(json.loads(entry))

    def _add(self, entry: dict[str, Any]) -> None:
        path = entry["ImportPath"]
        module = entry.get("Module", {})
        if module.get("Main"):
            self._own_modules.add(module["Path"])
        if entry.get("Name"):
            is_own = bool(module.get("Main"))
            is_root = path == module.get("Path")
            self.by_path[path] = Package(path, entry["Name"], bool(entry.get("Standard")), is_own, is_root)
        else:
            self.errors[path] = entry.get("Error", {}).get("Err", "")

    def is_in_project(self, path: str) -> bool:
        """Return whether a package of this path would be in one of the project's own modules."""
        return any(f"{path}/".startswith(f"{module}/") for module in self._own_modules)

    def name_of(self, path: str) -> str:
        """Return the name under which an import of `path` is used. If it cannot be loaded, guess."""
        if path in self.by_path:
            return self.by_path[path].name
        last = posixpath.basename(re.sub(r"[/.]v\d+$", "", path))
        return re.sub(r"^go-|[.-]go$", "", last)

    def named(self, name: str) -> Package | None:
        """Return the package that `name` most likely means: the project's, the standard one, or another."""
        candidates = []
        for package in self.by_path.values():
            is_hidden = {"internal", "vendor"} & set(package.path.split("/"))
            if package.name == name != "main" and not is_hidden:
                candidates.append(package)
        return min(candidates, key=_rank, default=None)


def _list(run_go: Callable[..., Finished], *arguments: str) -> str:
    listed = run_go("list", "-e", f"-json={_FIELDS}", *arguments)
    if not listed.ok:
        raise ToolchainFailed("go cannot list the project's packages", listed.output or listed.problem)
    return listed.stdout.decode(errors="replace")


def _list_standard(run_go: Callable[..., Finished], cache: Path) -> str:
    """List the standard library once for each version of Go, since that opens thousands of files."""
    version = run_go("env", "GOVERSION", "GOOS", "GOARCH", "GOEXPERIMENT").output
    remembered = cache / f"go-standard-{digest(version)[:16]}.json"
    if not remembered.exists():
        write_atomically(remembered, _list(run_go, "-find", "std").encode())
    return remembered.read_text()


def _rank(package: Package) -> tuple[bool, bool, bool, int, str]:
    return (
        not package.is_own,
        not package.is_standard,
        package.path not in _USUAL,
        len(package.path),
        package.path,
    )
