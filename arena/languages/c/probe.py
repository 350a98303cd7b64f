"""This probe sees C and C++ run. Stand-ins for the compilers add gcc's coverage, or marks for clang."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from arena.languages.c.marks import is_doubtful, mark_statements
from arena.regex import Regex
from arena.run.tracing.lcov import Counts
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest, Unobservable, quoted
from arena.run.tracing.marks import LOADED, list_marks, mark_prefix, read_marks
from arena.run.tracing.outline import Grammar, Outline, Role, has_modifier, name, outline
from arena.run.tracing.statements import Ran, after_jumps, by_counts, calls, lines_of

if TYPE_CHECKING:
    from tree_sitter import Node

COMPILERS = ("g++", "gcc", "clang++", "clang", "c++", "cc")

# An object file with coverage code links only with the coverage runtime, which the user's own builds lack. So
# only objects inside the arena's directory are instrumented. Every link step gets the runtime, since an
# earlier build may have left such an object there.
_STAND_IN = """output=$PWD/ links=1
for word; do
    [ "$previous" != -o ] || case $word in /*) output=$word ;; *) output=$PWD/$word ;; esac
    case $word in
        -E | -M | -MM | -S | -fsyntax-only | --version | -dump* | -print-*) exec {compiler} "$@" ;;
        -c) links= ;;
    esac
    previous=$word
done
[ "$*" != -v ] || exec {compiler} -v
if [ -d "$GCOV_PREFIX" ]; then
    case $output in
        {products}/*) exec {compiler} "$@" {flags} ;;
        *) [ -z "$links" ] || exec {compiler} "$@" {flags} {elsewhere} ;;
    esac
fi
exec {compiler} "$@" ${{links:+{runtime}}}"""
_GCC = {
    # The optimisation level stays, since a fault may depend on it. Without inlining each function has lines.
    # ThreadSanitizer would report a race on counters that are not atomic.
    "flags": "--coverage -fprofile-abs-path -fno-inline -fprofile-update=prefer-atomic",
    "elsewhere": '-dumpdir "$GCOV_PREFIX/$$-"',
    "runtime": "--coverage",
}
_CLANG = {"flags": '-Qunused-arguments "@$GCOV_PREFIX/marked-files"', "elsewhere": "", "runtime": ""}
_LISTED = Regex(r"^ *(?:-: +0:Source:(?P<source>.+)|(?:(?P<count>\d+)\*?|#+|=+): *(?P<line>\d+):)", re.M)
# clang labels its coverage files with these versions of GCC, but only its own reader can read them.
_CLANG_VERSIONS = (b"402*", b"408*", b"B11*")
_JUMPS = r"(std::)?(exit|_exit|_Exit|quick_exit|abort)\s*\(|(return|throw|break|continue|goto)\b"


def _role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    if node.type in ("function_definition", "lambda_expression"):
        return Role.FUNCTION
    if node.type in ("compound_statement", "case_statement", "labeled_statement"):
        return Role.BLOCK
    if not in_function or node.type in ("try_statement", "do_statement") or node.child_count < 2:
        return None
    is_in_header = parent.type in ("for_statement", "init_statement", "condition_clause")
    if node.type == "declaration" and not is_in_header:
        return Role.STATEMENT
    if node.type.endswith("_statement") or node.type == "for_range_loop":
        return Role.STATEMENT
    return None


def _outline(file: Path) -> Outline:
    return outline(Grammar(language="c" if file.suffix == ".c" else "cpp", role=_role), file.read_bytes())


def is_clang(compiler: list[str]) -> bool:
    return any("clang" in os.path.basename(word) for word in (*compiler, os.path.realpath(compiler[0])))


def _arm(request: ProbeRequest) -> Env:
    compilers = {}
    for program in COMPILERS:
        path = request.which(program)
        if path:
            compilers[program] = [path]
    chosen = {}
    for variable in ("CC", "CXX"):
        program, *options = shlex.split(request.env.get(variable, "")) or [""]
        path = request.which(program) if program else None
        if path:
            chosen[variable] = f"{variable.lower()}-of-the-environment"
            compilers[chosen[variable]] = [path, *options]
    if any(map(is_clang, compilers.values())):
        _write_marked_files(request)
    products = quoted(request.products)
    scripts = {}
    for program, argv in compilers.items():
        flags = _CLANG if is_clang(argv) else _GCC
        scripts[program] = _STAND_IN.format(compiler=quoted(*argv), products=products, **flags)
    folder = request.stand_ins(scripts)
    return {
        **chosen,
        "PATH": str(folder),
        # ccache looks along PATH for the real compiler, and would find a stand-in again.
        "CCACHE_PATH": request.env.get("PATH", os.defpath),
        "GCOV_PREFIX": str(request.folder),
        "ARENA_C_MARKS": str(request.folder),
    }


def _write_marked_files(request: ProbeRequest) -> None:
    """Write the marked copies, and the options with which clang reads them in place of the files."""
    options = []
    for number, file in enumerate(request.files):
        copy = request.folder / f"marked-{number}{file.suffix}"
        copy.write_bytes(mark_statements(file, _outline(file)))
        request.marked_copies[str(copy)] = str(file)
        options += ["-Xclang", "-remap-file", "-Xclang", f"{file};{copy}"]
    (request.folder / "marked-files").write_text(quoted(*options))


def gcov_counts(
    counters: Path, cwd: Path, call: Callable[..., str], which: Callable[..., str | None]
) -> Counts:
    """Return the counts that programs left below `counters`, their GCOV_PREFIX.

    `call` and `which` work as the methods of `ProbeRequest` with those names do.
    """
    counts: Counts = defaultdict(Counter)
    for data in sorted(counters.rglob("*.gcda")):
        # The compiler left the notes where the counters would have gone without the prefix.
        notes = Path("/", data.relative_to(counters)).with_suffix(".gcno")
        if not notes.is_file():
            continue
        data.with_suffix(".gcno").symlink_to(notes)
        file = None
        for found in _LISTED.finditer(call(*_choose_reader(notes, which), "--stdout", str(data))):
            if found["source"]:
                file = _find_source(found["source"], (cwd, *notes.parents))
            elif file:
                counts[file][int(found["line"])] += int(found["count"] or 0)
    return dict(counts)


def _choose_reader(notes: Path, which: Callable[..., str | None]) -> tuple[str, ...]:
    """Return the command that reads the coverage data which belongs to `notes`.

    gcov reads only the files of its own version, which the notes state after their magic number.
    """
    with notes.open("rb") as file:
        header = file.read(8)
    # On a little-endian machine both words are stored backwards.
    version = header[4:] if header.startswith(b"gcno") else header[:3:-1]
    if version in _CLANG_VERSIONS:
        llvm = which("llvm-cov")
        if llvm:
            return llvm, "gcov"
    major = 0
    if len(version) == 4:
        major = (version[0] - ord("A")) * 10 + version[1] - ord("0")
    if version not in _CLANG_VERSIONS[:2]:
        gcov = which(f"gcov-{major}", "gcov")
        if gcov:
            return (gcov,)
    wanted = "llvm-cov" if version in _CLANG_VERSIONS else "gcov"
    raise Unobservable(f"not found on PATH: {wanted}", [wanted])


def _find_source(source: str, folders: Iterable[Path]) -> Path | None:
    """Return the real path of `source` in the first of `folders` that has it.

    A source may be named as on the compiler's command line, from a directory that is not recorded.
    """
    for folder in folders:
        path = os.path.join(folder, source)
        if os.path.isfile(path):
            return Path(path).resolve()
    return None


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    counts = gcov_counts(request.folder, request.cwd, request.call, request.which)
    lines = {
        file: _interpret_gcc_counts(_outline(file), counts[file]) for file in counts.keys() & request.files
    }
    marks = list_marks(request.folder)
    for file in request.files:
        source = file.read_bytes()
        prefix = mark_prefix(file, source)
        if prefix + LOADED in marks:
            found = _outline(file)
            ran = read_marks(found, prefix, marks, is_doubtful)
            lines[file] = lines_of(found, ran, "the compiler may have run these lines, or left them out")
    return lines


def _interpret_gcc_counts(found: Outline, counts: Counter[int]) -> Lines:
    """Return a file's lines from gcc's counts.

    gcc lists nothing of a function that is never used, nor of one whose calls it optimised away. So such a
    function counts as missed only if no statement that may have run calls it.
    """
    ran = by_counts(found, counts)
    functions = {statement.function for statement in found.statements if statement.function}
    uncounted = set()
    for function in functions:
        if not any(counts[line] for line in _line_range(function)):
            uncounted.add(function)
    called: set[str] = set()
    for statement, state in ran.items():
        if statement.function not in uncounted and state is not False:
            called |= calls(statement)
    for statement in found.statements:
        function_is_unused = statement.function in uncounted and name(statement.function) not in called
        if ran[statement] is None and function_is_unused:
            ran[statement] = False
    return _convert_to_lines(found, ran)


def _line_range(function: "Node") -> range:
    return range(function.start_point[0] + 1, function.end_point[0] + 2)


def _convert_to_lines(found: Outline, ran: Ran) -> Lines:
    """Turn statements into lines, allowing for the statements that the counters cannot see."""
    for statement in reversed(found.statements):
        previous = statement.previous
        # Many declarations compile to nothing.
        if previous and previous.node.type == "declaration" and ran[previous] is None:
            ran[previous] = ran[statement]
        # The compiler may run a `constexpr` or `consteval` function, where no counter sees that.
        if not ran[statement] and has_modifier(statement.function, "type_qualifier", "conste"):
            ran[statement] = None
    executable = {}
    for statement, state in after_jumps(ran, _JUMPS).items():
        # A jump to the next instruction compiles to nothing.
        if state is not None or statement.node.type not in ("break_statement", "continue_statement"):
            executable[statement] = state
    return lines_of(found, executable, "the compiler's counters cannot tell whether these lines ran")


PROBE = Probe(
    suffixes=(".c", ".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx"),
    arm=_arm,
    read=_read,
    silence="no coverage of it was left: compile it into {{build}}, or with --coverage in a prepare step",
    compiled=True,
    idle={"GCOV_PREFIX": "/dev/null"},
)
