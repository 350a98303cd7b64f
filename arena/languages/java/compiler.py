"""This module checks and builds Java blocks with one call of javac. Each block is a package of its own.

The library is compiled from its sources, as far as the blocks use it, unless CLASSPATH has its classes.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence

from arena.judge.observations import Diagnostic
from arena.languages.common.fragment import names_declared_later, why_not_run
from arena.languages.java.fragment import JavaFragment
from arena.languages.java.library import JavaLibrary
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

# These make a JVM start sooner, and leave no file behind.
_JVM_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8")
_JAVAC_OPTIONS = (
    *(f"-J{option}" for option in (*_JVM_OPTIONS, "-Duser.language=en")),
    *("-encoding", "UTF-8", "-nowarn", "-proc:none", "-Xprefer:source", "-Xmaxerrs", "10000"),
    # Without this, one unknown import would hide the errors of every other block.
    "-XDshould-stop.ifError=FLOW",
)
_USUAL_PACKAGES = (
    *("java.io", "java.math", "java.nio.charset", "java.nio.file", "java.time", "java.util"),
    *("java.util.concurrent", "java.util.concurrent.atomic", "java.util.function", "java.util.stream"),
)
_UNCAUGHT = r'^Exception in thread "[^"]*" (.*)'
_MESSAGE = Regex(
    r"^(?P<file>/.*\.java):(?P<line>\d+): error: (?P<text>.*)(?P<rest>(?:\n(?!/|\d+ errors?$).*)*)", re.M
)
_SYNTAX = Regex(
    r" expected$|^illegal (?:start|character)|^not a statement|^unclosed|reached end of file|without '"
)
_NOISE = Regex(
    r"does not override or implement|missing return|outside (?:of )?(?:switch|loop)"
    r"|must be final or effectively"
    r"|is already defined|unreachable statement|is never thrown in body"
)


class JavaCompiler:
    """This compiler wraps the Java blocks of one page, and builds them against the project's library."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._library = JavaLibrary(workshop.worktree)
        self._classes = workshop.directory / "classes"
        self._classes.mkdir()
        given = workshop.environment.get("CLASSPATH", "")
        sources = [] if self._library.is_built_in(given) else self._library.source_roots
        resources = [root.with_name("resources") for root in sources]
        self._class_path = os.pathsep.join(
            filter(None, map(str, [self._classes, given, *sources, *resources]))
        )
        self._preamble = JavaFragment(workshop.preamble)
        if self._preamble.has_error:
            raise ToolchainFailed("the preamble does not parse as Java")
        self._fragments = {block: JavaFragment(block.text) for block in workshop.blocks}
        self._entry_points: dict[Unit, str] = {}
        self._own_types: dict[Unit, set[str]] = {}

    def declared_names(self, block: BlockCode) -> Collection[str]:
        return self._fragments[block].top_level_names

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic:
        fragment = self._fragments[block]
        refusal = fragment.why_unusable()
        if refusal:
            return refusal
        outer = [(self._fragments[earlier], Origin.CONTEXT) for earlier in context]
        if not fragment.main_class:
            outer.insert(0, (self._preamble, Origin.PREAMBLE))
        name = f"ArenaBlock{block.index}"
        listing = Listing()
        listing.add(f"package {name.lower()};")
        if fragment.has_error:
            _add_unparsed(listing, fragment, name)
        else:
            listing.add_block(fragment.header())
            if not fragment.main_class or context:
                listing.add("\n".join(self._find_obvious_imports([*(part for part, _ in outer), fragment])))
            _add_code(listing, fragment, outer, name)

        acts = bool(fragment.main_class) or fragment.has_loose_main or fragment.has_statements
        reason = why_not_run(fragment, has_context=bool(context), acts=acts)
        unset = (self._preamble.names_without_value - fragment.top_level_names) | fragment.names_without_value
        if not (reason or fragment.main_class) and unset & fragment.identifiers:
            reason = f"it uses {', '.join(sorted(unset & fragment.identifiers))}, declared with no value"
        unit = Unit(
            block=block,
            listing=listing,
            path=self._workshop.directory / f"{name}.java",
            is_whole=bool(fragment.main_class) and not fragment.is_elided,
            why_not_run=reason,
            uncaught_error=_UNCAUGHT,
            survives_uncaught_error=True,
        )
        self._entry_points[unit] = f"{name.lower()}.{fragment.main_class or name + '$Start'}"
        self._own_types[unit] = {name, *fragment.type_names}
        return [unit]

    def _find_obvious_imports(self, parts: Sequence[JavaFragment]) -> list[str]:
        """Return imports for the names that `parts` use: the page's, the project's or the JDK's."""
        used: set[str] = set()
        settled: set[str] = set()
        for part in parts:
            used.update(part.identifiers)
            settled.update(part.type_names)
        settled.update(_imported_name(statement) for statement in parts[-1].imports)
        imports = [f"import {package}.*;" for package in _USUAL_PACKAGES]
        for fragment in (self._preamble, *self._fragments.values()):
            for statement in fragment.imports:
                name = _imported_name(statement)
                is_available = fragment is self._preamble or self._is_available(statement)
                if (name == "*" and is_available) or name in used - settled:
                    imports.append(statement)
                    settled.add(name)
        for name in sorted(used - settled):
            if self._library.class_named(name):
                imports.append(f"import {self._library.class_named(name)};")
        return imports

    def _is_available(self, statement: str) -> bool:
        path = statement.removesuffix(";").split()[-1]
        return path.startswith("java.") or self._library.would_hold(path)

    def compile(self, units: Sequence[Unit]) -> Compilation:
        paths = [unit.path for unit in units]
        compiled = self._workshop.run(
            "javac", *_JAVAC_OPTIONS, "-cp", self._class_path, "-d", self._classes, *paths
        )
        output = compiled.output or compiled.problem
        in_library = [found for found in _MESSAGE.finditer(output) if not unit_named(found["file"], units)]
        if in_library:
            reason = (
                "the library does not compile. If it lacks dependencies, set CLASSPATH in the page's `env`"
            )
            raise ToolchainFailed(reason, "\n".join(found[0] for found in in_library[:5]))
        commands = {
            unit: ["java", *_JVM_OPTIONS, "-ea", "-cp", self._class_path, self._entry_points[unit]]
            for unit in units
        }
        problems = list(self._parse_problems(output, units))
        return Compilation(problems=problems, is_complete=compiled.ok, output=output, commands=commands)

    def _parse_problems(self, output: str, units: Sequence[Unit]) -> Iterator[Problem]:
        for found in _MESSAGE.finditer(output):
            unit = unit_named(found["file"], units)
            assert unit
            line = int(found["line"])
            # The source line and a caret come first, and then the details.
            details = re.split(r"\n\s*\^(?:\n|$)", found["rest"])[-1]
            message = found["text"]
            symbol = re.search(r"symbol: +(.*)(?:\n\s*location: (.*))?", details)
            if symbol:
                message += f": {symbol[1]}"
                if symbol[2]:
                    message += f" in {symbol[2]}"
            elif details.strip():
                message += "\n" + details
            is_import = unit.listing.text.split("\n")[line - 1].lstrip().startswith("import ")
            kind, name = self._classify(message, unit, is_import)
            message = re.sub(r" in class ArenaBlock\d+|arenablock\d+\.", "", message)
            yield Problem(unit, line, kind, message, name)

    def _classify(self, message: str, unit: Unit, is_import: bool) -> tuple[ProblemKind, str]:
        headline = message.partition("\n")[0]
        if _SYNTAX.search(headline):
            return ProblemKind.SYNTAX, ""
        package = re.match(r"package ([\w.]+) does not exist", headline)
        if package and self._library.would_hold(package[1]):
            return ProblemKind.ERROR, ""
        if package and is_import:
            return ProblemKind.MISSING_PACKAGE, package[1]
        if package:
            return ProblemKind.FREE_NAME, package[1].partition(".")[0]
        if headline.startswith("static import only from"):
            return ProblemKind.NOISE, ""
        symbol = re.match(
            r"cannot find symbol: \w+ (?:<.*?>)?([\w$]+).*?(?: in (\w+) ([\w$]+).*)?$", headline
        )
        if symbol and not is_import and (not symbol[2] or symbol[3] in self._own_types[unit]):
            return ProblemKind.FREE_NAME, symbol[1]
        if _NOISE.search(headline) and not unit.is_whole:
            return ProblemKind.NOISE, ""
        return ProblemKind.ERROR, ""


def _imported_name(statement: str) -> str:
    return statement.removesuffix(";").rpartition(".")[2].strip()


def _add_unparsed(listing: Listing, fragment: JavaFragment, name: str) -> None:
    """Add a block whose syntax only the compiler can judge."""
    is_file = re.search(r"(?m)^(?:import|(?:public |final )*class) ", fragment.code)
    listing.add("" if is_file else f"class {name} {{ void run() throws Throwable {{")
    listing.add_block(re.sub(r"(?m)^package .*|^public (?=(?:final )?class)", "", fragment.code))
    start = "static class Start { public static void main(String[] args) throws Throwable {"
    listing.add("" if is_file else f"}} {start} new {name}().run(); }} }} }}")


def _add_code(
    listing: Listing, fragment: JavaFragment, outer: Sequence[tuple[JavaFragment, Origin]], name: str
) -> None:
    """Add the types, and then a class with the members and the statements."""
    redeclared = names_declared_later([part for part, _ in outer], fragment)
    for part, origin in outer:
        listing.add(part.types(redeclared[part]), origin)
    listing.add_block(fragment.types(set()))

    listing.add(f"class {name} {{")
    for part, origin in outer:
        listing.add(part.members(redeclared[part]), origin)
    listing.add_block(fragment.members(set()))
    call = f"{name}.main(args)" if fragment.has_loose_main else f"new {name}().arenaRun()"
    listing.add(
        f"static class Start {{ public static void main(String[] args) throws Throwable {{ {call}; }} }}"
    )

    # Only a method of an inner class may declare a variable again. `if` keeps the last `return` reachable.
    for part, origin in outer:
        listing.add(f"{_result_type(part)} arenaRun() throws Throwable {{ if (true) {{")
        listing.add(part.statements(), origin)
        listing.add("new Object() {")
    listing.add(f"{_result_type(fragment)} arenaRun() throws Throwable {{ if (true) {{")
    listing.add_block(fragment.statements())
    listing.add(_ending(fragment))
    for part, _ in reversed(outer):
        listing.add(f"}}.arenaRun(); {_ending(part)}")
    listing.add("}")


def _result_type(fragment: JavaFragment) -> str:
    return "Object" if fragment.returned_values else "void"


def _ending(fragment: JavaFragment) -> str:
    return "} return null; }" if fragment.returned_values else "} }"
