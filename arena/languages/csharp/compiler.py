"""This module builds C# blocks with one call of the SDK's compiler, each as a namespace of one program."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from arena.judge.observations import Diagnostic
from arena.languages.common.fragment import names_declared_later, why_not_run
from arena.languages.csharp.fragment import CSharpFragment
from arena.languages.csharp.library import QUIET, build_library, find_sdk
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

# A new .NET project imports these namespaces implicitly.
_IMPLICIT_USINGS = (
    "System",
    "System.Collections.Generic",
    "System.IO",
    "System.Linq",
    "System.Net.Http",
    "System.Threading",
    "System.Threading.Tasks",
)
# This calls the Main of the namespace that the argument names, whatever its signature.
_DISPATCHER = """
using System.Reflection;

static class ArenaProgram
{
    static int Main(string[] args)
    {
        var flags = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;
        var main = typeof(ArenaProgram).Assembly.GetTypes()
            .Where(type => (type.Namespace + ".").StartsWith(args[0] + "."))
            .Select(type => type.GetMethod("Main", flags))
            .First(method => method != null);
        var arguments = main.GetParameters().Select(_ => (object)new string[0]).ToArray();
        try
        {
            var result = main.Invoke(null, BindingFlags.DoNotWrapExceptions, null, arguments, null);
            (result as Task)?.GetAwaiter().GetResult();
            result = (result as Task<object>)?.Result ?? (result as Task<int>)?.Result ?? result;
            return result as int? ?? Environment.ExitCode;
        }
        catch (Exception error)
        {
            Console.Error.WriteLine("Unhandled exception. " + error);
            return 1;
        }
    }
}
"""
_UNCAUGHT = r"^Unhandled exception\. (.*)"
_MESSAGE = Regex(r"^(?P<file>.*\.cs)\((?P<line>\d+),\d+\): error CS(?P<code>\d+): (?P<text>.*)", re.MULTILINE)
# These are the compiler's own codes.
_SYNTAX = {*range(1001, 1057), 1513, 1514, 1519, 1525, 1526, 1529, 1733, 8124, 8635}
_UNKNOWN_NAME = {103, 246}
_UNKNOWN_IN_NAMESPACE = 234
_UNASSIGNED = 165
_NOISE = {26, 128, 136, 139, 161, 201}


class CSharpCompiler:
    """This compiler wraps the C# blocks of one page, and builds them against the project's library."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._sdk = find_sdk(workshop)
        self._library = build_library(workshop, workshop.directory)
        self._preamble = CSharpFragment(workshop.preamble)
        if self._preamble.has_error:
            raise ToolchainFailed("the preamble does not parse as C#")
        self._fragments = {block: CSharpFragment(block.text) for block in workshop.blocks}
        self._own_namespaces: set[str] = set()
        for namespaces in self._library.namespaces.values():
            self._own_namespaces.update(namespaces)
        self._own_roots = {namespace.partition(".")[0] for namespace in self._own_namespaces}
        self._programs = 0

    def declared_names(self, block: BlockCode) -> Collection[str]:
        return self._fragments[block].top_level_names

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit] | Diagnostic:
        fragment = self._fragments[block]
        refusal = fragment.why_unusable()
        if refusal:
            return refusal
        outer = [(self._fragments[earlier], Origin.CONTEXT) for earlier in context]
        if not fragment.has_main:
            outer.insert(0, (self._preamble, Origin.PREAMBLE))
        listing = Listing()
        # The project's names hide those of the implicit usings, and the block's own hide both.
        listing.add(f"namespace ArenaBlock{block.index} {{")
        if not fragment.has_main or context:
            listing.add("\n".join(self._find_obvious_usings([*(part for part, _ in outer), fragment])))
        listing.add("namespace Page {")
        if fragment.has_error:
            _add_unparsed(listing, fragment)
        else:
            listing.add_block(fragment.header())
            _add_code(listing, fragment, outer)
        listing.add("} }")
        acts = fragment.has_main or fragment.has_statements
        unit = Unit(
            block=block,
            listing=listing,
            path=self._workshop.directory / f"ArenaBlock{block.index}.cs",
            is_whole=fragment.has_main and not fragment.is_elided,
            why_not_run=why_not_run(fragment, has_context=bool(context), acts=acts),
            uncaught_error=_UNCAUGHT,
        )
        return [unit]

    def _find_obvious_usings(self, parts: Sequence[CSharpFragment]) -> list[str]:
        """Return the page's `using` directives that resolve, and one for each project namespace in use."""
        usings: list[str] = []
        for part in parts[:-1]:
            usings += part.usings
        sdk_assemblies = {path.name for path in self._sdk.references}
        for fragment in self._fragments.values():
            for directive in fragment.usings:
                found = re.fullmatch(r"using (\w+)([\w.]*);", directive)
                if not found:
                    continue
                namespace = found[1] + found[2]
                if namespace in self._own_namespaces or f"{namespace}.dll" in sdk_assemblies:
                    usings.append(directive)
        identifiers: set[str] = set()
        for part in parts:
            identifiers.update(part.identifiers)
        for name in sorted(identifiers):
            if name in self._library.namespaces:
                shortest = min(self._library.namespaces[name], key=lambda path: (len(path), path))
                usings.append(f"using {shortest};")
        return list(dict.fromkeys([*usings, "using System.Text;"]))

    def compile(self, units: Sequence[Unit]) -> Compilation:
        directory = self._workshop.directory
        self._programs += 1
        program = directory / f"ArenaBlocks{self._programs}.dll"
        dispatcher = directory / "ArenaProgram.cs"
        dispatcher.write_text("".join(f"global using {name};\n" for name in _IMPLICIT_USINGS) + _DISPATCHER)
        framework = {"name": "Microsoft.NETCore.App", "version": self._sdk.runtime}
        settings = {"framework": framework, "configProperties": {"System.Globalization.Invariant": True}}
        program.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": settings}))

        options = ["-nologo", "-noconfig", "-nostdlib", "-warn:0", "-unsafe", "-debug:embedded", "-d:DEBUG"]
        options += ["-preferreduilang:en", "-main:ArenaProgram", f"-out:{program}"]
        options += [f"-r:{path}" for path in (*self._sdk.references, *self._library.assemblies)]
        sources = [dispatcher, *(unit.path for unit in units)]
        variables = {**QUIET, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
        compiled = self._workshop.run("dotnet", self._sdk.compiler, *options, *sources, env=variables)
        return Compilation(
            problems=list(self._parse_problems(compiled.output, units)),
            is_complete=compiled.ok,
            output=compiled.output or compiled.problem,
            commands={unit: ["dotnet", str(program), unit.path.stem] for unit in units},
        )

    def _parse_problems(self, output: str, units: Sequence[Unit]) -> Iterator[Problem]:
        for found in _MESSAGE.finditer(output):
            unit = unit_named(found["file"], units)
            if unit:
                message = re.sub(r" \(are you missing .*|ArenaBlock\d+\.Page\.", "", found["text"])
                line = int(found["line"])
                kind, name = self._classify(int(found["code"]), message, unit, line)
                yield Problem(unit, line, kind, message, name)

    def _classify(self, code: int, message: str, unit: Unit, line: int) -> tuple[ProblemKind, str]:
        names = re.findall(r"'([\w.]+)", message) or [""]
        if code in _SYNTAX:
            return ProblemKind.SYNTAX, ""
        if code in _UNKNOWN_NAME:
            source_line = unit.listing.text.split("\n")[line - 1]
            if re.fullmatch(r"\s*using (?:static )?[\w.]+;.*", source_line):
                return ProblemKind.MISSING_PACKAGE, names[0]
            return ProblemKind.FREE_NAME, names[0]
        if code == _UNKNOWN_IN_NAMESPACE and names[-1].partition(".")[0] not in self._own_roots:
            return ProblemKind.MISSING_PACKAGE, f"{names[-1]}.{names[0]}"
        if (code in _NOISE or code == _UNASSIGNED) and not unit.is_whole:
            return ProblemKind.NOISE, ""
        return ProblemKind.ERROR, ""


def _add_unparsed(listing: Listing, fragment: CSharpFragment) -> None:
    """Add a block whose syntax only the compiler can judge."""
    is_file = re.search(r"(?m)^(?:\w+ )*(?:class|namespace|record|interface) ", fragment.code)
    usings = re.match(r"(?:\s*using [\w. =]+;\n)*", fragment.code)
    header = usings[0] if usings else ""
    listing.add_block(header)
    listing.add("" if is_file else "class Block { static async Task Main(string[] args) {")
    listing.add_block(fragment.code.removeprefix(header), header.count("\n"))
    listing.add("" if is_file else "} }")


def _add_code(
    listing: Listing, fragment: CSharpFragment, outer: Sequence[tuple[CSharpFragment, Origin]]
) -> None:
    """Add the types, and then a class with the members and the statements."""
    redeclared = names_declared_later([part for part, _ in outer], fragment)
    for part, origin in outer:
        listing.add(part.types(redeclared[part]), origin)
    listing.add_block(fragment.types(set()))
    listing.add("class Block {")
    for part, origin in outer:
        listing.add(part.members(redeclared[part] | {"Main"}), origin)
    listing.add_block(fragment.members(set()))
    if not fragment.has_main:
        listing.add("static Task<object> Main(string[] args) => new Block().ArenaRun(args);")

    # Only a local function may declare a variable again.
    listing.add("async Task<object> ArenaRun(string[] args) {")
    for depth, (part, origin) in enumerate(outer):
        listing.add(part.statements(), origin)
        if part is outer[-1][0] and not fragment.returned_values:
            listing.add(f"await Arena{depth}(); return null; async Task Arena{depth}() {{")
        else:
            listing.add(f"return await Arena{depth}(); async Task<object> Arena{depth}() {{")
    listing.add_block(fragment.statements())
    listing.add("return null;" if fragment.returned_values or not outer else "")
    listing.add("}" * len(outer) + "} }")
