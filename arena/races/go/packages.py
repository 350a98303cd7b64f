"""Which test binaries and programs of a module reach the touched packages, by `go list`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import attrs

from arena.races.job import Job
from arena.races.model import LaneError, Step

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
class Package:
    folder: Path
    path: str
    is_main: bool
    files: frozenset[Path]
    test_files: frozenset[Path]
    imports: tuple[str, ...]
    test_imports: tuple[str, ...]


@attrs.frozen
class Module:
    packages: Mapping[str, Package]

    def in_program(self, package: Package) -> set[Path]:
        """The files that are compiled into `package` and what it imports."""
        return self._files([package.path])

    def in_test(self, package: Package) -> set[Path]:
        """The files that are compiled into its test binary: none, if it has no tests."""
        if not package.test_files:
            return set()
        return self._files([package.path, *package.test_imports]) | package.test_files

    def _files(self, paths: Collection[str]) -> set[Path]:
        reached: set[str] = set()
        while paths := (set(paths) & self.packages.keys()) - reached:
            reached |= paths
            paths = [imported for path in paths for imported in self.packages[path].imports]
        return {file for path in reached for file in self.packages[path].files}


def list_module(
    job: Job, go: tuple[str, ...], root: Path, folders: Collection[Path], env: Mapping[str, str]
) -> Module:
    """Every package below `root`. `folders` are named as well, since `./...` passes over some."""
    patterns = ["./...", *sorted(f"./{folder.relative_to(root)}" for folder in folders)]
    argv = (*go, "list", "-e", "-race", "-f", "\t".join(_FIELDS), *patterns)
    return Module({package.path: package for package in _parse(job.check(Step("go list", argv, root), env))})


def _parse(listing: str) -> Iterator[Package]:
    for line in listing.splitlines():
        if len(fields := line.split("\t")) != len(_FIELDS):
            raise LaneError("the answer of go list could not be parsed", listing)
        where, path, name, files, test_files, imports, test_imports = fields
        folder = Path(where).resolve()
        yield Package(
            folder,
            path,
            name == "main",
            frozenset(folder / file for file in files.split("/") if file),
            frozenset(folder / file for file in test_files.split("/") if file),
            tuple(imports.split()),
            tuple(test_imports.split()),
        )
