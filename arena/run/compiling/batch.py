"""This module compiles a page's blocks together, and turns the errors into one diagnostic for each block.

Explained as `compiled`: How each compiled language finds your library.

A fragment is wrapped and given its obvious imports, and a page's blocks are compiled together. A compiler
that fails and names no block fails the page. If it is not installed, only its own blocks are `not-run`. Each
language has a manifest, and a way for a preamble to declare a name with no value:

- Go (`go.mod`): the blocks are built as packages of the module. Declare `var s tmux.Server`.
- TypeScript (`package.json`, `tsconfig.json`): the package and its workspace are imported by name, as built.
  Declare `declare const s: Server`.
- Rust (`Cargo.toml`, `book.toml`): cargo builds what a doctest could use, with default features. Declare `let
  s: Server;`.
- Java (`pom.xml`, Gradle's): the library is compiled from its sources, unless `CLASSPATH` in `env` has it.
  Put dependencies there. Declare `Server s;`.
- C# (`*.csproj`, `*.sln`, `*.slnx`): `dotnet build` builds the project, or the libraries of the solution.
  ASP.NET's shared framework is not supported. Declare `Server s;`.
- C and C++ (`CMakeLists.txt`, `meson.build`): headers come from `include/`, `src/` and `lib/`, and the
  sources are linked. For any other build, set `CPPFLAGS`, `CFLAGS`, `CXXFLAGS` and `LDFLAGS` in `env`.
  Declare `extern Server& s;`.
- Swift (`Package.swift`): `swift build` builds its library targets. Declare `let s: Server`.

A Go fragment may `return`, and fails if it returns an error. A whole program must build as it stands, with no
unused variable.

TypeScript runs as JavaScript does, claims included, in one session and with no manifest needed. Its types are
erased, which works on any Node. A block with JSX, a decorator or a namespace is only checked. The type check
uses the project's `typescript`, or else that of the `tsc` on PATH. It leaves out errors of strictness, such
as a value that may be `undefined`, and any on a line whose comment says that it is wrong, as `// ❌` or `//
type error` do.

Rust follows rustdoc: hidden lines, `ignore`, `no_run`, `should_panic`, `compile_fail` and `edition2018`. In
an mdBook the rules are exactly those, and a fence with no label is Rust. Elsewhere a fragment may also use
`?` and `.await`, and lack a `use`.

C, C++ and Swift start the compiler once for each block, so their cost grows with the page. C and C++ compile
several blocks at a time.
"""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from arena.judge.observations import (
    Compiled,
    Diagnostic,
    Rejected,
    RunFailed,
    Skipped,
    Unavailable,
    Unchecked,
)
from arena.run.compiling.model import (
    BlockCode,
    Compiler,
    Origin,
    Problem,
    ProblemKind,
    ToolchainFailed,
    ToolchainMissing,
    Unit,
    Workshop,
)
from arena.text import listed

_LONGEST_OUTPUT = 4000
_FAULTS = (ProblemKind.SYNTAX, ProblemKind.ERROR)


@attrs.frozen
class CheckedBlock:
    """A checked block holds what compiling found out about one block."""

    diagnostic: Diagnostic | Skipped | RunFailed | Unavailable
    unit: Unit | None = None
    command: Sequence[str] = ()
    """This command runs the block. It is empty if the block cannot run."""
    free_names: tuple[str, ...] = ()
    settled_lines: tuple[int, ...] = ()
    """On these lines of the block, a comment announces an error that the compiler did report."""


def check_blocks(compiler_type: type[Compiler], workshop: Workshop) -> dict[int, CheckedBlock]:
    """Compile the blocks, and return the result for each one by the block's index."""
    checked: dict[int, CheckedBlock] = {}
    try:
        compiler = compiler_type(workshop)
        _check(compiler, dict.fromkeys(workshop.blocks, ()), checked)
        _check_in_context(compiler, workshop.blocks, checked)
    except ToolchainMissing as missing:
        return {block.index: CheckedBlock(Unavailable(str(missing))) for block in workshop.blocks}
    except ToolchainFailed as failure:
        diagnostic = RunFailed(str(failure), failure.output[-_LONGEST_OUTPUT:].strip())
        for block in workshop.blocks:
            checked.setdefault(block.index, CheckedBlock(diagnostic))
    return _with_each_failure_once(checked)


def _with_each_failure_once(checked: Mapping[int, CheckedBlock]) -> dict[int, CheckedBlock]:
    """Report each fault of the toolchain or preamble on its first block only. The rest become unchecked."""
    reported: set[RunFailed] = set()
    results = dict(sorted(checked.items()))
    for index, result in results.items():
        if not isinstance(result.diagnostic, RunFailed):
            continue
        if result.diagnostic in reported:
            results[index] = CheckedBlock(Unchecked(result.diagnostic.reason))
        reported.add(result.diagnostic)
    return results


def _check(
    compiler: Compiler, contexts: Mapping[BlockCode, Sequence[BlockCode]], checked: dict[int, CheckedBlock]
) -> None:
    """Compile until every block is in `checked`.

    One block's error may hide those of the others, so the rest are compiled again without it.
    """
    wrappings: dict[int, list[Unit]] = {}
    for block, context in contexts.items():
        wrapped = compiler.wrap(block, context)
        if isinstance(wrapped, Sequence):
            wrappings[block.index] = list(wrapped)
        else:
            checked[block.index] = CheckedBlock(wrapped)
    first_tries: dict[int, CheckedBlock] = {}
    while wrappings:
        units = [remaining[0] for remaining in wrappings.values()]
        for unit in units:
            unit.write()
        compilation = compiler.compile(units)
        if not compilation.is_complete and not compilation.problems:
            raise ToolchainFailed("the compiler failed, and named no block", compilation.output)
        for unit in units:
            index = unit.block.index
            reported = [problem for problem in compilation.problems if problem.unit is unit]
            intended = [problem for problem in reported if problem.kind is ProblemKind.INTENDED]
            problems = [problem for problem in reported if problem not in intended]
            if not reported and not compilation.is_complete:
                continue
            result = _diagnose(unit, problems, compilation.commands.get(unit, ()))
            settled = tuple(unit.listing.nearest_block_line(problem.line) for problem in intended)
            result = attrs.evolve(result, settled_lines=settled)
            others = wrappings.pop(index)[1:]
            if not any(problem.kind is ProblemKind.SYNTAX for problem in problems):
                checked[index] = result
            elif others:
                first_tries.setdefault(index, result)
                wrappings[index] = others
            else:
                checked[index] = first_tries.get(index, result)


def _check_in_context(
    compiler: Compiler, blocks: Sequence[BlockCode], checked: dict[int, CheckedBlock]
) -> None:
    """Recompile each block with the earlier blocks that declare its free names. Such a block is not run."""
    providers: dict[str, BlockCode] = {}
    contexts: dict[BlockCode, list[BlockCode]] = {}
    for block in blocks:
        result = checked[block.index]
        context: set[BlockCode] = set()
        for name in providers.keys() & result.free_names:
            context.update([providers[name], *contexts.get(providers[name], ())])
        if context:
            contexts[block] = sorted(context, key=lambda earlier: earlier.index)
        if result.unit and not result.unit.must_not_compile:
            providers |= dict.fromkeys(compiler.declared_names(block), block)
    for block in contexts:
        del checked[block.index]
    _check(compiler, contexts, checked)


def _diagnose(unit: Unit, problems: Sequence[Problem], command: Sequence[str]) -> CheckedBlock:
    """Return the result for one unit, given the problems that the compiler reported in it."""
    by_origin: dict[Origin | None, list[Problem]] = {origin: [] for origin in (None, *Origin)}
    for problem in problems:
        origin = unit.listing.origin(problem.line)
        by_origin[origin if origin in (Origin.PREAMBLE, Origin.CONTEXT) else None].append(problem)
    own = by_origin[None]
    in_preamble = [problem for problem in by_origin[Origin.PREAMBLE] if problem.kind is not ProblemKind.NOISE]
    if in_preamble:
        return CheckedBlock(RunFailed(f"the preamble does not compile: {_headline(in_preamble[0])}"))
    if unit.must_not_compile:
        return CheckedBlock(_diagnose_expected_failure(own), unit)

    free_names = _names(own, ProblemKind.FREE_NAME)
    packages = _names(own, ProblemKind.MISSING_PACKAGE)
    faults = [problem for problem in own if problem.kind in _FAULTS]
    if unit.is_whole and not (packages or unit.block.is_file):
        faults = [problem for problem in own if problem.kind is not ProblemKind.NOISE]
    if faults:
        return CheckedBlock(_rejection(unit, faults), unit, free_names=free_names)
    if packages:
        return CheckedBlock(Unchecked(f"it imports {listed(packages, 5)}, which the project lacks"), unit)
    if free_names:
        reason = f"it uses {listed(free_names, 5)}, which the page leaves to its reader"
        return CheckedBlock(Unchecked(reason), unit, free_names=free_names)
    if any(problem.kind is not ProblemKind.NOISE for problem in by_origin[Origin.CONTEXT]):
        return CheckedBlock(Unchecked("it uses names from an earlier block that does not compile"), unit)
    if problems:
        return CheckedBlock(Compiled(f"it cannot run by itself: {_headline(problems[0])}"), unit)
    if unit.why_not_run:
        return CheckedBlock(Compiled(unit.why_not_run), unit)
    return CheckedBlock(Compiled(), unit, command)


def _diagnose_expected_failure(problems: Sequence[Problem]) -> Diagnostic:
    if not problems:
        return Rejected("the page says that it does not compile, and it does")
    return Compiled(f"it does not compile, as the page says: {_headline(problems[0])}")


def _rejection(unit: Unit, faults: Sequence[Problem]) -> Rejected:
    first, *others = faults
    details = [first.message.partition("\n")[2]]
    details += [f"also: {problem.message}" for problem in others]
    detail = "\n".join(details).strip("\n")[:_LONGEST_OUTPUT]
    return Rejected(_headline(first), unit.listing.nearest_block_line(first.line), detail)


def _headline(problem: Problem) -> str:
    return problem.message.partition("\n")[0]


def _names(problems: Iterable[Problem], kind: ProblemKind) -> tuple[str, ...]:
    return tuple(dict.fromkeys(problem.name for problem in problems if problem.kind is kind))
