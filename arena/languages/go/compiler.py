"""This module checks and builds Go blocks with `go`, as packages that an overlay adds to the module.

Fragments that hold only statements share one package, so that a page costs one compilation and one link.
A block with functions of its own gets a package of its own.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from arena.judge.observations import Diagnostic, Rejected, Unchecked
from arena.languages.common.fragment import names_declared_later, why_not_run
from arena.languages.go.fragment import GoFragment
from arena.languages.go.packages import Packages
from arena.process import Finished
from arena.regex import Regex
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

_OVERLAID = "arenablocks"
"""The overlay puts the blocks' packages in this directory of the project's module."""
_SHARED = "fragments"
_DISPATCHER = """package main

import arenaos "os"

var arenaBlocks = map[string]func(){}

func main() {
	block := arenaBlocks[arenaos.Args[1]]
	arenaos.Args = arenaos.Args[:1]
	block()
}

// arenaEnd fails a fragment that has returned an error.
func arenaEnd(results ...interface{}) {
	if err, failed := results[len(results)-1].(error); failed {
		arenaos.Stderr.WriteString(err.Error() + "\\n")
		arenaos.Exit(1)
	}
}
"""
_MESSAGE = Regex(r"^(?P<file>\S.*?\.go):(?P<line>\d+)(?::\d+)?: (?P<text>.*(?:\n\t.*)*)", re.MULTILINE)
_NOISE = Regex(
    r"(?:and|is) not used|is not an expression|missing return|missing function body|is not in a loop"
    r"|^(?:too many|not enough) return values|^(?:invalid (?:break|continue) )?label \w+"
    r"|no new variables on left side|^too many errors"
    r"|redeclared in this block|already declared at|^cannot define new methods on non-local|must have a body"
)
_PANIC = r"^((?:panic|fatal error): .*)"
_SYNTAX = Regex(r"^syntax error|^(?:invalid|illegal) character|^expected |not terminated|^newline in ")
# No page uses these words as variable names, so a member after one must be in the standard package.
_UNMISTAKABLE = {
    *("atomic", "bufio", "bytes", "context", "exec", "filepath", "fmt", "http", "httptest", "io", "ioutil"),
    *("json", "maps", "math", "os", "reflect", "regexp", "slices", "slog", "sort", "strconv", "strings"),
    *("sync", "testing", "time"),
}


class GoCompiler:
    """This compiler wraps the Go blocks of one page, and builds them inside the project's module."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._module = workshop.manifest.parent if workshop.manifest else self._make_module()
        self._preamble = GoFragment(workshop.preamble)
        if self._preamble.has_error:
            raise ToolchainFailed("the preamble does not parse as Go")
        self._fragments = {block: GoFragment(block.text) for block in workshop.blocks}
        everything = [self._preamble, *self._fragments.values()]
        imports = []
        self._page_variables: set[str] = set()
        for fragment in everything:
            imports += fragment.imports
            self._page_variables |= fragment.top_level_names
        self._packages = Packages(self._run_go, [entry.path for entry in imports], workshop.cache)
        self._page_imports: dict[str, str] = {}
        """This maps the name of each package that the page imports anywhere to its import path."""
        for entry in imports:
            self._page_imports.setdefault(entry.alias or self._packages.name_of(entry.path), entry.path)
        self._page_selectors: dict[str, set[str]] = defaultdict(set)
        for fragment in everything:
            for name, members in fragment.selectors.items():
                self._page_selectors[name] |= members
        self._unknown_members: dict[str, set[str]] = defaultdict(set)
        self._has_main: set[Unit] = set()

    def _make_module(self) -> Path:
        module = self._workshop.directory / "module"
        module.mkdir()
        made = self._workshop.run("go", "mod", "init", "page", cwd=module)
        if not made.ok:
            raise ToolchainFailed("go cannot make a module for the blocks", made.output or made.problem)
        return module

    def _run_go(self, *arguments: str | Path) -> Finished:
        return self._workshop.run("go", *arguments, cwd=self._module, env={"GOPROXY": "off"})

    def declared_names(self, block: BlockCode) -> Collection[str]:
        return self._fragments[block].top_level_names

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic:
        fragment = self._fragments[block]
        if re.match(r"\s*(?:(?:module|require|replace) [\w(]|go 1\.)", block.text):
            return Unchecked("it is a part of a go.mod")
        is_whole = (
            fragment.package == "main" and "main" in fragment.top_level_names and not fragment.is_elided
        )
        refusal = fragment.why_unusable() or self._check_imports(fragment)
        if refusal:
            return refusal
        if fragment.has_error or (is_whole and not context):
            return [self._make_unit_as_written(block, is_whole)]
        return [self._make_wrapped_unit(block, [self._fragments[earlier] for earlier in context], is_whole)]

    def _check_imports(self, fragment: GoFragment) -> Diagnostic | None:
        """Return a diagnostic if an import cannot be loaded, since that would stop the whole batch."""
        for entry in fragment.imports:
            if entry.path in self._packages.by_path:
                continue
            if self._packages.is_in_project(entry.path):
                return Rejected(f"the project has no package {entry.path}", entry.line)
            if "module lookup disabled" in self._packages.errors.get(entry.path, ""):
                return Unchecked(f"it imports {entry.path}, which no prepare step has downloaded")
            return Unchecked(f"it imports {entry.path}, which the project lacks")
        return None

    def _make_unit_as_written(self, block: BlockCode, is_whole: bool) -> Unit:
        """Return the unit for a whole program, or for a block whose syntax only the compiler can judge."""
        fragment = self._fragments[block]
        listing = Listing()
        is_statements = not fragment.package and not re.search(r"(?m)^(?:func|import) ", block.text)
        if not fragment.package:
            listing.add("package main\nfunc _() {" if is_statements else "package main")
        # A constraint such as `ignore` would leave the file out of the build.
        listing.add_block(re.sub(r"(?m)^//(?:go:build| \+build) .*", "", block.text))
        if is_statements:
            listing.add("}")
        unit = Unit(
            block=block,
            listing=listing,
            path=self._path(block, f"block{block.index}"),
            is_whole=is_whole,
            uncaught_error=_PANIC,
            why_not_run="" if is_whole else "it is a fragment",
        )
        self._has_main.add(unit)
        return unit

    def _make_wrapped_unit(self, block: BlockCode, context: Sequence[GoFragment], is_whole: bool) -> Unit:
        fragment = self._fragments[block]
        outer = [(self._preamble, Origin.PREAMBLE)]
        for earlier in context:
            outer.append((earlier, Origin.CONTEXT))
        parts = [self._preamble, *context, fragment]
        has_own_package = any(part.has_functions for part in parts)
        has_main = "main" in fragment.top_level_names and fragment.has_functions
        listing = Listing()
        listing.add("package main")
        for name, path in self._choose_imports(parts).items():
            listing.add(f"import {name.partition(' ')[0]} {json.dumps(path)}")

        if has_own_package:
            redeclared = names_declared_later(parts[:-1], fragment)
            for part, origin in outer:
                listing.add(part.declarations(redeclared[part] | {"main"}), origin)
            listing.add_block(fragment.declarations(()))

        function = f"arenaBlock{block.index}"
        results = ", ".join(["_ interface{}"] * max(fragment.result_count, 1))
        if not has_main:
            listing.add(
                f'func init() {{ arenaBlocks["{block.index}"] = func() {{ arenaEnd({function}()) }} }}'
            )
        listing.add(f"func {function}() ({results}) {{")
        if _uses_free_err(parts):
            listing.add("var err error; _ = err")
        for part, origin in outer:
            listing.add(part.statements(with_declarations=not has_own_package), origin)
            listing.add("{")
        listing.add_block(fragment.statements(with_declarations=not has_own_package))
        example = fragment.example
        if example:
            listing.add(f"{example.name}()")
        listing.add("}" * len(outer) + "\nreturn\n}")

        # The shared package was first built without contexts, and that program must not be overwritten.
        shared = f"{_SHARED}-in-context" if context else _SHARED
        unit = Unit(
            block=block,
            listing=listing,
            path=self._path(block, f"block{block.index}" if has_own_package else shared),
            is_whole=is_whole,
            uncaught_error=_PANIC,
            why_not_run=self._why_not_run(parts, has_main or example is not None),
            claimed_output=(example.line, example.output) if example else None,
        )
        if has_main:
            self._has_main.add(unit)
        return unit

    def _path(self, block: BlockCode, package: str) -> Path:
        return self._workshop.directory / package / f"arenablock{block.index}.go"

    def _choose_imports(self, parts: Sequence[GoFragment]) -> dict[str, str]:
        """Return the import path for each name that the parts use as a package."""
        written = {}
        declared: set[str] = set()
        for part in parts:
            declared |= part.top_level_names
            for entry in part.imports:
                name = entry.alias or self._packages.name_of(entry.path)
                # There may be several blank or dot imports, so the path keeps their keys apart.
                if name in ("_", "."):
                    name = f"{name} {entry.path}"
                written[name] = entry.path
        imports = {name: path for name, path in written.items() if " " in name}
        for part in parts:
            for name in part.selectors:
                path = written.get(name) or self._page_imports.get(name)
                if not path and name not in declared:
                    path = self._guess_import(name, part)
                if path:
                    imports[name] = path
        # An import that a variable shadows wherever it is used would be an error.
        used = self._used_as_packages(parts)
        needed = {}
        for name, path in imports.items():
            is_blank_or_dot = " " in name
            if path in self._packages.by_path and (is_blank_or_dot or name in used):
                needed[name] = path
        return needed

    def _used_as_packages(self, parts: Sequence[GoFragment]) -> set[str]:
        used = set()
        declared: set[str] = set()
        for part in parts:
            for name in part.selectors.keys() - declared:
                # In `url := url.Parse(…)` the name is a package first, and a variable afterwards.
                if name not in part.local_names or re.search(
                    rf"\b{name}\b.*[=*\]]\s*&?{name}\.[A-Z]", part.code
                ):
                    used.add(name)
            declared |= part.top_level_names
        return used

    def _guess_import(self, name: str, fragment: GoFragment) -> str:
        package = self._packages.named(name)
        is_variable_elsewhere = name in self._page_variables - fragment.local_names - _UNMISTAKABLE
        return package.path if package and not is_variable_elsewhere else ""

    def _why_not_run(self, parts: Sequence[GoFragment], has_main: bool) -> str:
        fragment = parts[-1]
        reason = why_not_run(fragment, has_context=len(parts) > 2, acts=has_main or fragment.has_statements)
        if reason:
            return reason
        if has_main and fragment.has_statements:
            return "it has statements beside its main"
        unset = self._preamble.names_without_value.keys() - fragment.top_level_names
        unset |= {name for name, kind in fragment.names_without_value.items() if kind.startswith("*")}
        if _uses_free_err(parts) and not re.search(r"\berr *=(?!=)", fragment.code):
            unset.add("err")
        if unset & fragment.variables_used:
            return f"it uses {', '.join(sorted(unset & fragment.variables_used))}, declared with no value"
        return ""

    def compile(self, units: Sequence[Unit]) -> Compilation:
        options = ["-gcflags=-e", "-buildvcs=false", f"-overlay={self._write_overlay(units)}"]
        to_run = [unit for unit in units if not unit.why_not_run]
        programs = self._workshop.directory / "bin"
        steps = []
        if _package_paths(to_run) != _package_paths(units):
            # This compiles the packages and links nothing.
            steps.append(["list", "-export", "-f={{/* nothing */}}", *options, *_package_paths(units)])
        if to_run:
            steps.append(["build", "-o", f"{programs}/", *options, *_package_paths(to_run)])
        for arguments in steps:
            finished = self._run_go(*arguments)
            if not finished.ok:
                return self._describe_failure(finished.output or finished.problem, units)
        commands = {}
        for unit in to_run:
            arguments = [] if unit in self._has_main else [str(unit.block.index)]
            commands[unit] = [str(programs / unit.path.parent.name), *arguments]
        return Compilation(is_complete=True, commands=commands)

    def _describe_failure(self, output: str, units: Sequence[Unit]) -> Compilation:
        if "module lookup disabled" in output:
            raise ToolchainFailed(
                "a dependency is missing. Run `go mod download`, by hand or in a prepare step", output
            )
        return Compilation(
            problems=list(self._parse_problems(output, units)), is_complete=False, output=output
        )

    def _write_overlay(self, units: Sequence[Unit]) -> Path:
        dispatcher = self._workshop.directory / "dispatcher.go"
        dispatcher.write_text(_DISPATCHER)
        files = {}
        for unit in units:
            package = self._module / _OVERLAID / unit.path.parent.name
            files[str(package / unit.path.name)] = str(unit.path)
            if unit not in self._has_main:
                files[str(package / dispatcher.name)] = str(dispatcher)
        overlay = self._workshop.directory / "overlay.json"
        overlay.write_text(json.dumps({"Replace": files}))
        return overlay

    def _parse_problems(self, output: str, units: Sequence[Unit]) -> Iterator[Problem]:
        for name, member in re.findall(r": undefined: (\w+)\.(\w+)", output):
            self._unknown_members[name].add(member)
        for found in _MESSAGE.finditer(output):
            unit = unit_named(found["file"], units)
            if unit:
                message = re.sub(r"\S*arenablock\d+\.go:[\d:]+", "another line", found["text"])
                kind, name = self._classify(message, unit)
                yield Problem(unit, int(found["line"]), kind, message, name)

    def _classify(self, message: str, unit: Unit) -> tuple[ProblemKind, str]:
        if _SYNTAX.search(message):
            return ProblemKind.SYNTAX, ""
        undefined = re.match(r"undefined(?: array length|:) (\w+)(\.\w+)?", message)
        if undefined and not (undefined[2] and self._is_surely_package(undefined[1])):
            return ProblemKind.FREE_NAME, undefined[1]
        if _NOISE.search(message.partition("\n")[0]) and not unit.is_whole:
            return ProblemKind.NOISE, ""
        return ProblemKind.ERROR, ""

    def _is_surely_package(self, name: str) -> bool:
        """Return whether `name` is a package, and not a variable of the reader's that shares its name."""
        if name in self._page_imports or name in _UNMISTAKABLE:
            return True
        package = self._packages.named(name)
        if package and package.is_own and package.is_module_root:
            return True
        has_known_member = bool(self._page_selectors[name] - self._unknown_members[name])
        return has_known_member and not (package and package.is_standard)


def _uses_free_err(parts: Sequence[GoFragment]) -> bool:
    """Return whether the block uses an `err` that nothing declares. The wrapper declares it as an `error`."""
    return "err" in parts[-1].variables_used and not any("err" in part.local_names for part in parts)


def _package_paths(units: Sequence[Unit]) -> list[str]:
    return sorted({f"./{_OVERLAID}/{unit.path.parent.name}" for unit in units})
