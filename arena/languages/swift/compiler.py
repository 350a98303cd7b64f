"""This module checks and builds Swift blocks against the project's package.

Only one file of a program may have top-level code, so each block is a program of its own. The blocks share
the built package and the compiler's cache of modules.
"""

import json
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from arena.judge.observations import Diagnostic, Unchecked
from arena.languages.common.library import locked_build, project_files
from arena.languages.common.syntax import without_elisions
from arena.process import Finished
from arena.regex import Regex
from arena.removal import remove_tree
from arena.run.compiling.model import (
    BlockCode,
    Compilation,
    Listing,
    Origin,
    Problem,
    ProblemKind,
    ToolchainFailed,
    Unit,
    Workshop,
    unit_named,
)

_IMPORT = Regex(r"^(?:@\w+ )*import .*", re.MULTILINE)
_MODIFIERS = r"^(?:@\w+\s+|(?:public|private|internal|fileprivate|final|open) )*"
_DECLARED = Regex(
    _MODIFIERS + r"(?:guard )?(?:let|var|func|struct|class|enum|actor|protocol|typealias) (\w+)", re.M
)
_NEEDS_FILE_SCOPE = Regex(_MODIFIERS + r"(?:extension|protocol) |^(?:public|private|internal|@main)\b", re.M)
_ONLY_DECLARES = Regex(
    _MODIFIERS + r"(?:func|struct|class|enum|actor|protocol|extension|typealias) |[\s})/@]|import |$"
)
_IS_MANIFEST = Regex(r"\.(?:package|product|target)\(|\bPackageDescription\b")
_PLACEHOLDER = Regex(r"[(,=:]\s*(?:\.\.\.|…)\s*(?:[,)]|$)|<#", re.MULTILINE)
_MESSAGE = Regex(r"^(?P<file>/.*\.swift):(?P<line>\d+):\d+: error: (?P<text>.*)", re.MULTILINE)
_FREE_NAME = Regex(r"cannot find (?:type )?'(\w+)' in scope|no macro named '(\w+)'|unknown attribute '(\w+)'")
_FOLLOWS_FREE_NAME = Regex(
    r"cannot infer|could not be inferred|cannot be resolved|requires a contextual|ambiguous"
)
_NOISE = Regex(
    r"(?:before being|not) initialized|return invalid outside|only allowed inside|invalid redeclaration"
)
_UNCAUGHT = r"^.*Fatal error: (?:Error raised at top level: )?(.*)"


class SwiftCompiler:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._modules: list[str] = []
        self._options = ["-suppress-warnings", "-module-cache-path", str(workshop.cache / "swift-modules")]
        self._objects: list[Path] = []
        if workshop.manifest:
            self._build_package(workshop.manifest.parent)

    def _build_package(self, package: Path) -> None:
        directory = self._workshop.cache / "swift-for-pages"
        sources = project_files(package, (".swift", ".c", ".h", "Package.resolved"))
        # A target may have resources, and code in other languages.
        sources += [
            path for path in project_files(package, ("",)) if path.is_relative_to(package / "Sources")
        ]
        description = directory / "description.json"
        with locked_build(directory, sources, str(package)) as is_stale:
            if is_stale:
                remove_tree(directory)
                directory.mkdir()
                described = self._swift(
                    package, "package", "--scratch-path", directory, "describe", "--type", "json"
                )
                description.write_bytes(described.stdout)
            targets = json.loads(description.read_bytes())["targets"]
            libraries = [target for target in targets if target["type"] == "library"]
            for target in libraries if is_stale else ():
                self._swift(package, "build", "--scratch-path", directory, "--target", target["name"])
            products = self._workshop.directory / "package"
            if libraries:
                shutil.copytree(
                    directory / "debug", products, ignore=shutil.ignore_patterns("ModuleCache", "index")
                )
        self._modules = [target["c99name"] for target in libraries if target["module_type"] == "SwiftTarget"]
        self._options += ["-I", str(products), "-I", str(products / "Modules")]
        self._objects = sorted(products.glob("*.build/**/*.o"))

    def _swift(self, package: Path, *arguments: str | Path) -> Finished:
        finished = self._workshop.run("swift", *arguments, cwd=package)
        if not finished.ok:
            raise ToolchainFailed(
                "swift cannot build the project's package", finished.output or finished.problem
            )
        return finished

    def declared_names(self, block: BlockCode) -> Collection[str]:
        return _DECLARED.findall(block.text)

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic:
        if _IS_MANIFEST.search(block.text):
            return Unchecked("it is a part of a Package.swift")
        code = without_elisions(block.text)
        if _PLACEHOLDER.search(code):
            return Unchecked("it leaves parts out")
        is_whole = "@main" in code
        outer = [] if is_whole else [(self._workshop.preamble, Origin.PREAMBLE)]
        outer += [(without_elisions(earlier.text), Origin.CONTEXT) for earlier in context]
        listing = Listing()
        if not is_whole:
            listing.add("\n".join(f"import {module}" for module in ("Foundation", *self._modules)))
        listing.add_block("\n".join(line if _IMPORT.match(line) else "" for line in code.split("\n")))
        for text, origin in outer:
            listing.add("\n".join(_IMPORT.findall(text)), origin)
        # A scope lets a block declare a name again, but some declarations cannot stand in one.
        is_nested = not any(
            _NEEDS_FILE_SCOPE.search(text) for text in (code, *(text for text, _ in outer[1:]))
        )
        for text, origin in outer:
            listing.add(_IMPORT.sub("", text), origin)
            listing.add("do {" if is_nested else "")
        listing.add_block(_IMPORT.sub("", code))
        listing.add("}" * len(outer) if is_nested else "")
        unit = Unit(
            block=block,
            listing=listing,
            path=self._workshop.directory / f"arenablock{block.index}.swift",
            is_whole=is_whole and code == block.text,
            why_not_run=self._why_not_run(block, code, bool(context)),
            uncaught_error=_UNCAUGHT,
        )
        return [unit]

    def _why_not_run(self, block: BlockCode, code: str, has_context: bool) -> str:
        if has_context:
            return "it uses names from an earlier block"
        if code != block.text:
            return "it leaves parts out"
        if "@main" not in code and all(_ONLY_DECLARES.match(line) for line in code.split("\n")):
            return "it only declares things"
        for name in re.findall(r"(?m)^(?:let|var) (\w+): [^=\n{]+$", self._workshop.preamble):
            if re.search(rf"\b{name}\b", code) and name not in _DECLARED.findall(code):
                return f"it uses {name}, declared with no value"
        return ""

    def compile(self, units: Sequence[Unit]) -> Compilation:
        problems: list[Problem] = []
        commands = {}
        for unit in units:
            program = unit.path.with_suffix("")
            options: list[str | Path] = (
                ["-typecheck"] if unit.why_not_run else ["-o", program, *self._objects]
            )
            if "@main" in unit.block.text:
                options.append("-parse-as-library")
            compiled = self._workshop.run(
                "swiftc", *self._options, "-module-name", "main_", unit.path, *options
            )
            found = list(self._problems(unit, compiled.output))
            if not compiled.ok and not found:
                raise ToolchainFailed(
                    "swiftc failed, and named no block", compiled.output or compiled.problem
                )
            problems += found
            # A backtrace takes seconds to print.
            commands[unit] = ["env", "SWIFT_BACKTRACE=enable=no", str(program)]
        return Compilation(problems=problems, is_complete=True, commands=commands)

    def _problems(self, unit: Unit, output: str) -> Iterator[Problem]:
        messages = [found for found in _MESSAGE.finditer(output) if unit_named(found["file"], [unit])]
        has_free_name = any(_FREE_NAME.search(found["text"]) for found in messages)
        for found in messages:
            message = found["text"]
            free = _FREE_NAME.search(message)
            module = re.match(r"no such module '(\w+)'", message)
            kind, name = ProblemKind.ERROR, ""
            if free:
                kind, name = ProblemKind.FREE_NAME, free[free.lastindex or 0]
            elif module:
                kind, name = ProblemKind.MISSING_PACKAGE, module[1]
            elif not unit.is_whole and (
                _NOISE.search(message) or (has_free_name and _FOLLOWS_FREE_NAME.search(message))
            ):
                kind = ProblemKind.NOISE
            yield Problem(unit, int(found["line"]), kind, message, name)
