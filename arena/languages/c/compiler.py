"""This module checks and builds blocks of C and C++, with gcc or clang.

Each block is a file of its own, because an error in one would spill into the next. The blocks share a
precompiled header. A page's `env` can set CPPFLAGS, CFLAGS, CXXFLAGS and LDFLAGS. Without LDFLAGS, a block
that needs more than headers is linked to the project's sources.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from arena.judge.observations import Diagnostic
from arena.languages.c.fragment import NativeFragment
from arena.languages.c.library import NativeLibrary
from arena.languages.common.fragment import names_declared_later, why_not_run
from arena.languages.common.library import locked_build
from arena.process import Finished
from arena.regex import Regex
from arena.removal import remove_tree
from arena.run.compiling.model import (
    BlockCode,
    Command,
    Compilation,
    Listing,
    Origin,
    Problem,
    ProblemKind,
    ToolchainFailed,
    Unit,
    Workshop,
)

_MESSAGE = Regex(r"^(?P<file>.+?):(?P<line>\d+)(?::\d+)?[:,] *(?P<text>.*)", re.MULTILINE)
_ERROR = Regex(r"(?:fatal )?error: (.*)")
# gcc and clang word these errors differently, so the patterns cover both.
_FREE_NAME = Regex(
    r"'(\w+)' (?:was not declared|has not been declared|undeclared|does not name a type"
    r"|is not a namespace-name)"
    r"|(?:undeclared identifier|unknown type name|no template named|implicit declaration of function"
    r"|undeclared (?:library )?function|invalid use of) '(\w+)'(?! in namespace)"
)
_NOT_IN_NAMESPACE = Regex(r"'(\w+)' (?:is not a member of|in namespace) '([\w:]+)'")
_UNKNOWN_MEMBER = Regex(r"no member named|is not a member of")
_MISSING_HEADER = Regex(r"(\S+): No such file or directory|'(.+)' file not found")
_NOISE = Regex(
    r"statement not (?:with)?in (?:a )?loop|redeclaration of|redefinition of|conflicting declaration"
    # A block may repeat a header's typedef. A function that it declares with another type is still an error.
    r"|conflicting types for '\w+'; have '(?:struct|union|enum) [\w<>]+'|typedef redefinition with different"
)
_FEWEST_TO_PRECOMPILE = 3


class CCompiler:
    """This compiler wraps the C blocks of one page and builds them. The one for C++ is a subclass."""

    PROGRAM: ClassVar[str] = "cc"
    FLAGS_VARIABLE: ClassVar[str] = "CFLAGS"
    SUFFIX: ClassVar[str] = ".c"
    OPTIONS: ClassVar[tuple[str, ...]] = tuple(
        f"-Werror={warning}"
        for warning in ("implicit-function-declaration", "int-conversion", "incompatible-pointer-types")
    )
    USUAL_HEADERS: ClassVar[str] = "assert.h errno.h stdbool.h stdint.h stdio.h stdlib.h string.h"
    RESULT_TYPE: ClassVar[str] = "#define ArenaResult int"
    """This code defines `ArenaResult`, the type of the value that a fragment may return."""
    UNCAUGHT: ClassVar[str] = "(?!)"

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._library = NativeLibrary(workshop.manifest.parent if workshop.manifest else workshop.worktree)
        self._preamble = NativeFragment(workshop.preamble)
        self._fragments = {block: NativeFragment(block.text) for block in workshop.blocks}
        self._prelude = workshop.directory / "prelude.h"
        self._write_prelude()

    def _flags(self, variable: str) -> list[str]:
        try:
            return shlex.split(self._workshop.environment.get(variable, ""))
        except ValueError as error:
            raise ToolchainFailed(f"{variable} cannot be split into words: {error}") from None

    def _compile(self, *arguments: str | Path) -> Finished:
        return self._compile_all([arguments])[0]

    def _compile_all(self, argument_lists: Iterable[Command]) -> list[Finished]:
        """Run the compiler once for each list of arguments, several at a time."""
        includes = [f"-I{directory}" for directory in self._library.include_directories]
        flags = [*self.OPTIONS, *self._flags("CPPFLAGS"), *self._flags(self.FLAGS_VARIABLE), *includes]
        commands = [[self.PROGRAM, *flags, *arguments] for arguments in argument_lists]
        return self._workshop.run_all(commands, env={"LC_ALL": "C"})

    def _write_prelude(self) -> None:
        """Write the includes that a fragment takes for granted: the usual ones, and those of the project."""
        own = []
        for fragment in self._fragments.values():
            own += [name for name in fragment.includes if self._library.has_header(name[1:-1])]
        if not (own or self._preamble.includes):
            code = "\n".join([self._preamble.code, *(block.text for block in self._fragments)])
            prefixes = re.findall(r"\b(\w+?)(?:::|_)", code)
            for prefix in dict.fromkeys(prefixes):
                header = self._library.header_named(prefix)
                if header:
                    own.append(f'"{header}"')
        names = [*(f"<{name}>" for name in self.USUAL_HEADERS.split()), *self._preamble.includes, *own]
        self._prelude.write_text("".join(f"#include {name}\n" for name in dict.fromkeys(names)))
        if sum(not fragment.has_main for fragment in self._fragments.values()) >= _FEWEST_TO_PRECOMPILE:
            compiled = self._precompile_prelude()
            if not compiled.ok:
                raise ToolchainFailed(
                    "the project's headers do not compile", compiled.output or compiled.problem
                )

    def _precompile_prelude(self) -> Finished:
        return self._compile("-x", "c-header", self._prelude, "-o", f"{self._prelude}.gch")

    def declared_names(self, block: BlockCode) -> Collection[str]:
        return self._fragments[block].top_level_names

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic:
        fragment = self._fragments[block]
        refusal = fragment.why_unusable()
        if refusal:
            return refusal
        outer = [(self._fragments[earlier], Origin.CONTEXT) for earlier in context]
        listings = [self._make_listing(fragment, outer)]
        if fragment.has_error and not fragment.has_main:
            # Macros confuse tree-sitter, so the block may be all statements or all declarations.
            listings += [_as_statements(fragment), _as_file(fragment)]
        acts = fragment.has_main or (fragment.has_statements and not fragment.has_error)
        units = []
        for listing in listings:
            unit = Unit(
                block=block,
                listing=listing,
                path=self._workshop.directory / f"arenablock{block.index}{self.SUFFIX}",
                is_whole=fragment.has_main and bool(fragment.includes) and not fragment.is_elided,
                why_not_run=why_not_run(fragment, has_context=bool(context), acts=acts),
                uncaught_error=self.UNCAUGHT,
            )
            units.append(unit)
        return units

    def _make_listing(
        self, fragment: NativeFragment, context: Sequence[tuple[NativeFragment, Origin]]
    ) -> Listing:
        outer = list(context) if fragment.has_main else [(self._preamble, Origin.PREAMBLE), *context]
        redeclared = names_declared_later([part for part, _ in outer], fragment)
        listing = Listing()
        for part, origin in outer:
            listing.add(part.declarations(redeclared[part] | {"main"}), origin)
        if fragment.has_main:
            listing.add_block(fragment.code)
            return listing
        listing.add_block(fragment.declarations(set()))
        if fragment.returned_values or any(part.returned_values for part, _ in outer):
            result_type = "ArenaResult"
            ending = "return 0; }"
            call = "return arena_block();"
        else:
            result_type = "void"
            ending = "}"
            call = "arena_block();"
        listing.add(f"{self.RESULT_TYPE}\nstatic {result_type} arena_block(void) {{")
        for part, origin in outer:
            listing.add(part.statements(), origin)
            listing.add("{")
        listing.add_block(fragment.statements())
        listing.add("}" * len(outer) + ending)
        listing.add(f"int main(void) {{ {call} }}")
        return listing

    def compile(self, units: Sequence[Unit]) -> Compilation:
        problems: list[Problem] = []
        to_run = []
        for unit, compiled in zip(units, self._compile_all(map(self._compile_arguments, units)), strict=True):
            if not compiled.ok:
                problems += self._parse_problems(unit, compiled)
            elif not unit.why_not_run:
                to_run.append(unit)
        problems += self._link(to_run)
        commands = {unit: [str(unit.path.with_suffix(""))] for unit in to_run}
        return Compilation(problems=problems, is_complete=True, commands=commands)

    def _compile_arguments(self, unit: Unit) -> Command:
        prelude = [] if unit.is_whole else ["-include", str(self._prelude)]
        product = ["-fsyntax-only"] if unit.why_not_run else ["-c", "-o", str(unit.path.with_suffix(".o"))]
        return [*prelude, *product, unit.path]

    def _link(self, units: Sequence[Unit]) -> Iterator[Problem]:
        """Link the units, and yield a problem for each one that has an undefined symbol.

        A symbol that is only declared, as in a preamble, keeps the block from running.
        """
        failures = self._try_linking(units, self._flags("LDFLAGS"))
        if failures and not self._flags("LDFLAGS"):
            failures = self._try_linking(list(failures), [self._archive])
        for unit, linked in failures.items():
            undefined = re.search(r"undefined (?:reference to|symbol:) .*", linked.output)
            if not undefined:
                raise ToolchainFailed("the linker failed", linked.output or linked.problem)
            yield Problem(unit, 0, ProblemKind.NOISE, undefined[0])

    def _try_linking(self, units: Sequence[Unit], libraries: Command) -> dict[Unit, Finished]:
        """Link each unit to `libraries`, and return the links that failed."""
        argument_lists: list[Command] = []
        for unit in units:
            program = unit.path.with_suffix("")
            argument_lists.append([f"{program}.o", "-o", program, "-pthread", *libraries, "-lm"])
        links = zip(units, self._compile_all(argument_lists), strict=True)
        return {unit: linked for unit, linked in links if not linked.ok}

    @cached_property
    def _archive(self) -> Path:
        """This static library holds the project's sources, except for any that do not compile."""
        directory = self._workshop.cache / f"{self.PROGRAM}-for-pages"
        settings = [
            *self._flags("CPPFLAGS"),
            *self._flags(self.FLAGS_VARIABLE),
            self._compile("--version").output,
        ]
        list_included = partial(_list_included_files, directory)
        with locked_build(directory, self._library.files, *settings, list_included=list_included) as is_stale:
            if is_stale:
                remove_tree(directory)
                directory.mkdir()
                argument_lists: list[Command] = []
                for number, source in enumerate(self._library.sources):
                    language = ["-x", "c", "-std=gnu17"] if source.suffix == ".c" else []
                    argument_lists.append([*language, "-MMD", "-c", source, "-o", directory / f"{number}.o"])
                self._compile_all(argument_lists)
                archived = self._workshop.run(
                    "ar", "rcs", directory / "own.a", *sorted(directory.glob("*.o"))
                )
                if not archived.ok:
                    raise ToolchainFailed("ar cannot make a library", archived.output or archived.problem)
            return Path(shutil.copy(directory / "own.a", self._workshop.directory))

    def _parse_problems(self, unit: Unit, compiled: Finished) -> list[Problem]:
        problems = []
        for line, message in _parse_errors(unit, compiled.output):
            kind, name = self._classify(message, unit)
            problems.append(Problem(unit, line, kind, message, name))
        if not problems:
            raise ToolchainFailed(
                "the compiler failed, and named no block", compiled.output or compiled.problem
            )
        kept = [problem for problem in problems if problem.kind is ProblemKind.FREE_NAME]
        if not kept:
            return problems
        # An unknown name causes further errors of nearly any kind, but no unknown member.
        for problem in problems:
            if problem.kind is not ProblemKind.FREE_NAME and _UNKNOWN_MEMBER.search(problem.message):
                kept.append(problem)
        return kept

    def _classify(self, message: str, unit: Unit) -> tuple[ProblemKind, str]:
        header = _MISSING_HEADER.match(message)
        if header:
            name = header[1] or header[2]
            if self._library.would_hold(name):
                return ProblemKind.ERROR, ""
            return ProblemKind.MISSING_PACKAGE, name
        member = _NOT_IN_NAMESPACE.search(message)
        if member and not unit.is_whole and (member[2].startswith("std") or member[1] in self._library.words):
            # It may be in a header that the page does not include.
            return ProblemKind.FREE_NAME, f"{member[2]}::{member[1]}"
        free = _FREE_NAME.search(message)
        if free and self._library.would_name(free[1] or free[2]):
            return ProblemKind.ERROR, ""
        if free:
            return ProblemKind.FREE_NAME, free[1] or free[2]
        if message.startswith(("expected ", "stray ", "missing terminating")):
            return ProblemKind.SYNTAX, ""
        if _NOISE.search(message) and not unit.is_whole:
            return ProblemKind.NOISE, ""
        return ProblemKind.ERROR, ""


def _list_included_files(directory: Path) -> set[Path]:
    """Return the files that the objects in `directory` were made of, from the make rules beside them."""
    included = set()
    for rules in directory.glob("*.d"):
        for word in re.findall(r"(?:\\.|[^\s\\])+", os.fsdecode(rules.read_bytes())):
            if not word.endswith(":"):
                included.add(Path(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)))
    return included


def _parse_errors(unit: Unit, output: str) -> Iterator[tuple[int, str]]:
    """Yield each error with its line in the unit.

    An error in a template gets the line where the unit uses that template.
    """
    messages = list(_MESSAGE.finditer(output))
    places = [found for found in messages if found["file"].endswith(unit.path.name)]
    for found in messages:
        error = _ERROR.match(found["text"])
        if error and places:
            nearest = min(places, key=lambda place: abs(place.start() - found.start()))
            yield int(nearest["line"]), error[1]


def _as_statements(fragment: NativeFragment) -> Listing:
    listing = Listing()
    listing.add("void arena_block(void) {")
    listing.add_block(re.sub(r"(?m)^[ \t]*#[ \t]*include.*", "", fragment.code))
    listing.add("}")
    return listing


def _as_file(fragment: NativeFragment) -> Listing:
    listing = Listing()
    listing.add_block(fragment.code)
    return listing
