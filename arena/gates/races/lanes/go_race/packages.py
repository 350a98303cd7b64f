"""This module asks `go list` for a module's packages, and which files each program or test compiles."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import attrs

from arena.gates.races.job import LaneJob
from arena.gates.races.model import LaneError, LaneStep

_FIELDS = (
    "{{.Dir}}",
    "{{.ImportPath}}",
    "{{.Name}}",
    '{{join .GoFiles "/"}}/{{join .CgoFiles "/"}}',
    '{{join .TestGoFiles "/"}}/{{join .XTestGoFiles "/"}}',
    '{{join .Imports " "}}',
    '{{join .TestImports " "}} {{join .XTestImports " "}}',
)


@attrs.frozen
class ListedPackage:
    folder: Path
    path: str
    name: str
    files: frozenset[Path]
    test_files: frozenset[Path]
    imports: tuple[str, ...]
    test_imports: tuple[str, ...]

    @property
    def is_main(self) -> bool:
        return self.name == "main"


@attrs.frozen
class Module:
    packages: Mapping[str, ListedPackage]

    def in_program(self, package: ListedPackage) -> set[Path]:
        """Return the files that are compiled into `package` and what it imports."""
        return self._collect_files([package.path])

    def in_test(self, package: ListedPackage) -> set[Path]:
        """Return the files that are compiled into a package's test binary: none, if it has no tests."""
        if not package.test_files:
            return set()
        return self._collect_files([package.path, *package.test_imports]) | package.test_files

    def _collect_files(self, paths: Collection[str]) -> set[Path]:
        files: set[Path] = set()
        reached = set()
        pending = list(paths)
        while pending:
            path = pending.pop()
            if path in self.packages and path not in reached:
                reached.add(path)
                files |= self.packages[path].files
                pending += self.packages[path].imports
        return files


def list_module(
    job: LaneJob, go: tuple[str, ...], root: Path, folders: Collection[Path], env: Mapping[str, str]
) -> Module:
    """List every package below `root`. `folders` are passed too, since `./...` skips some directories."""
    patterns = ["./...", *sorted(f"./{folder.relative_to(root)}" for folder in folders)]
    argv = (*go, "list", "-e", "-race", "-f", "\t".join(_FIELDS), *patterns)
    listing = job.check(LaneStep("go list", argv, root), env)
    return Module({package.path: package for package in _parse_listing(listing)})


def _parse_listing(listing: str) -> Iterator[ListedPackage]:
    for line in listing.splitlines():
        fields = line.split("\t")
        if len(fields) != len(_FIELDS):
            raise LaneError("the answer of go list could not be parsed", listing)
        where, path, name, files, test_files, imports, test_imports = fields
        folder = Path(where).resolve()
        yield ListedPackage(
            folder,
            path,
            name,
            frozenset(folder / file for file in files.split("/") if file),
            frozenset(folder / file for file in test_files.split("/") if file),
            tuple(imports.split()),
            tuple(test_imports.split()),
        )
