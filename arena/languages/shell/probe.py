"""This probe sees bash and sh run. The file that BASH_ENV names sends bash's own `set -x` to a log.

Other shells cannot name the line that they run. Their scripts get a further run, with bash in their place.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from arena.regex import Regex
from arena.run.tracing.lines import (
    Env,
    Lines,
    Probe,
    ProbeRequest,
    StandIn,
    Unobservable,
    interpreter,
    quoted,
)
from arena.run.tracing.outline import Grammar, Role, Statement, outline, text
from arena.run.tracing.statements import lines_of

if TYPE_CHECKING:
    from tree_sitter import Node

_POSIX_SHELLS = ("sh", "dash", "ash")

# PS4 is set here because bash ignores an inherited one when it runs as root.
_HOOK = r"""
{ [[ $- != *x* || ${ARENA_FURTHER_RUN-} ]] || return 0; } 2>/dev/null
if [[ ${ARENA_AS_SH-} ]]; then
    unset ARENA_AS_SH BASH_VERSION
    set -o posix
    shopt -s xpg_echo
fi
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 401)); then
    exec {BASH_XTRACEFD}>>"${BASH_SOURCE%/*}/bash-$$"
    printf '+\037%s\037%s\037\0370\037\n' "$0" "$PWD" >&"$BASH_XTRACEFD"
    PS4=$'+\037${BASH_SOURCE-}\037${PWD-}\037${BASH_LINENO[@]-}\037${LINENO}\037'
    set -x
fi
"""
_RECORD = Regex(r"(\++)\x1f(.*?)\x1f(.*?)\x1f(.*?)\x1f(\d+)\x1f(.*)")
_ENDS_TRACE = Regex(r"set .*\+(\w*x|o xtrace)|set -$|((export|unset) )?(PS4|BASH_XTRACEFD)\b")
_TRACES_ITSELF = re.compile(rb"\bset +-\w*x|\bxtrace\b")
_COMMANDS = Regex(r"(declaration_|unset_|test_)?command|variable_assignments?")


def _role(node: "Node", parent: "Node", in_function: bool) -> Role | None:
    if node.type == "function_definition":
        return Role.FUNCTION
    if node.type in ("command_substitution", "process_substitution"):
        return Role.INERT  # bash misnumbers the lines in one.
    if parent.type == "c_style_for_statement" and node.type != "do_group":
        return None
    body = node.child_by_field_name("body") if node.type == "redirected_statement" else node
    is_command = body and _COMMANDS.fullmatch(body.type)
    is_arithmetic = node.child_count and text(node.child(0)) == "(("
    if is_command or is_arithmetic:
        return Role.LEAF
    if node.type in ("for_statement", "c_style_for_statement", "case_statement"):
        return Role.STATEMENT
    if node.type in ("do_group", "case_item"):
        return Role.BLOCK
    return None


_GRAMMAR = Grammar(language="bash", role=_role)


def _arm(request: ProbeRequest) -> Env:
    if not request.is_further_run and any(_TRACES_ITSELF.search(file.read_bytes()) for file in request.files):
        return {}  # The hook would take its own trace from it.
    script = _HOOK
    user_hook = request.env.get("BASH_ENV")
    if user_hook:
        script = f"[[ -r {quoted(user_hook)} ]] && . {quoted(user_hook)}{_HOOK}"
    hook = request.folder / "hook.bash"
    hook.write_text(script)
    if not request.is_further_run:
        return {"BASH_ENV": str(hook)}
    bash = request.which("bash")
    if not bash:
        raise Unobservable("sh cannot be traced by line, and bash is not installed", ["bash"])
    stand_ins = request.stand_ins(dict.fromkeys(_POSIX_SHELLS, f'ARENA_AS_SH=1 exec {quoted(bash)} "$@"'))
    return {"BASH_ENV": str(hook), "PATH": str(stand_ins), "ARENA_FURTHER_RUN": "1"}


def _redirect_to_path(argv: Sequence[str], program: str) -> tuple[str, ...]:
    """Rewrite `argv` so that a POSIX shell is looked for on PATH. `program` is its first word's path."""
    if os.path.basename(program) in _POSIX_SHELLS:
        return ("sh", *argv[1:])
    if interpreter(program) in _POSIX_SHELLS:
        with open(program, "rb") as script:
            shebang = os.fsdecode(script.readline())
        options = [word for word in shebang.split() if re.fullmatch(r"-\w+", word) and word != "-S"]
        return ("sh", *options, program, *argv[1:])
    return tuple(argv)


class _XtraceRecord(NamedTuple):
    """An xtrace record is one command in bash's log."""

    file: Path | None
    line: int
    """Line 0 says only that the file was loaded."""
    command: str
    callers: str = ""
    depth: int = 0
    """The depth grows in a trap, an `eval` or a `$(…)`, where bash misnumbers the lines."""


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    # This maps a file, a line and a command's first word to whether that command is surely on that line.
    hits: dict[Path, dict[int, dict[str, bool]]] = defaultdict(lambda: defaultdict(dict))
    doubt = ""
    for log in request.folder.glob("bash-*"):
        records = set()
        for record in _parse_log(log):
            if _ENDS_TRACE.match(record.command):
                doubt = f"the script ends bash's trace with `{record.command}`"
            if record.file in request.files:
                records.add(record._replace(command=record.command.partition(" ")[0]))
        shallowest: dict[tuple[Path, str], int] = {}
        for file, line, word, callers, depth in sorted(records, key=lambda record: record.depth):
            assert file
            words = hits[file][line]
            if line:
                is_shallowest = shallowest.setdefault((file, callers), depth) == depth
                words[word] = is_shallowest or words.get(word, False)
    lines = {}
    for file, words_by_line in hits.items():
        found = outline(_GRAMMAR, file.read_bytes())
        rows = found.source.split(b"\n")
        has_aliases = b"alias " in found.source
        ran = {
            statement: _has_run(statement, rows, words_by_line, has_aliases) for statement in found.statements
        }
        lines[file] = lines_of(found, ran, "bash misnumbers the lines that run inside $(…), eval and traps")
        if doubt:
            lines[file] = lines[file].doubted(doubt)
    return lines


def _parse_log(log: Path) -> Iterator[_XtraceRecord]:
    files: dict[str, Path | None] = {}
    with log.open(errors="surrogateescape", newline="\n") as records:
        for record in filter(None, map(_RECORD.match, records)):
            pluses, source, cwd, callers, line, command = record.groups()
            # A relative name means what it meant when the file was loaded, wherever the script is now.
            if line == "0" or source not in files:
                files[source] = Path(os.path.realpath(Path(cwd, source))) if source else None
            yield _XtraceRecord(files[source], int(line), command, callers, len(pluses))
            sourced = re.match(r"(?:\.|source) '?((?<=')[^']+|[^\s']+)", command)
            if sourced:
                files[sourced[1]] = Path(os.path.realpath(Path(cwd, sourced[1])))
                yield _XtraceRecord(files[sourced[1]], 0, "")


def _has_run(
    statement: Statement, rows: list[bytes], hits: dict[int, dict[str, bool]], has_aliases: bool
) -> bool | None:
    """Return whether `statement` ran, or None if the log cannot tell.

    bash gives a command of several lines the number of any one of them, or that of the word after it.
    """
    last = statement.header_end
    while last < len(rows) and rows[last - 1].endswith(b"\\"):
        last += 1
    start = text(statement.node)
    name = re.match(r"(?!time |coproc |for )[\w./:-]+(?=\s|$)", start) if not has_aliases else None
    variable = re.match(r"\w+", start) if statement.node.type == "variable_assignment" else None
    has_uncertain_hit = False
    for line in range(statement.first, last + 1):
        for word, is_certain in hits[line].items():
            if variable and not word.startswith(variable[0]):
                continue
            if not variable and name and word != name[0]:
                continue
            if is_certain:
                return True
            has_uncertain_hit = True
    return None if has_uncertain_hit else False


PROBE = Probe(
    suffixes=(".sh", ".bash"),
    interpreters="|".join(("bash", *_POSIX_SHELLS)),
    arm=_arm,
    read=_read,
    silence="only bash can be traced by line, and it stands in for sh only where PATH is asked for sh",
    stand_in=StandIn(name="bash", replaces=("bash", "busybox", *_POSIX_SHELLS), redirect=_redirect_to_path),
)
