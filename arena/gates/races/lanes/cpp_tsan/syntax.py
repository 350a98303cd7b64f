"""This module finds the function bodies and comments of a C or C++ file, and applies one lint rule.

A real tree would need the project's flags and headers. So this reads tokens, after comments, literals and
directives are set aside, and asks only what tokens can answer.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from arena.gates.races.model import Defect, DefectSide, Function, ParsedFile, Spawn
from arena.regex import Regex

_NOT_CODE = Regex(
    r"""(?P<comment>//(?:\\\r?\n|[^\n])*|/\*.*?\*/)
    | \b(?:u8|[uUL])?R"(?P<fence>[^(\s]*)\(.*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*"
    | \b\d[\w.]*'[\w.']*
    | '(?:\\.|[^'\\\n])*'
    | (?P<directive>^[ \t]*\#(?:\\\r?\n|"[^"\n]*"|(?!/[/*])[^\n])*)""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_NOT_NAMES = r"(?!(?:alignas|decltype|noexcept|requires|throw|__attribute__|__declspec)\b)"
_NAME = Regex(rf"(operator\s*(?:\(\)|[^\s(]+)|~?\b{_NOT_NAMES}[A-Za-z_]\w*)\s*\(")
# `struct point *origin(void)` is a function, and `struct EXPORT(api) point` is not.
_TYPE_OR_SCOPE = Regex(
    r"\bnamespace\b|\b(?:class|struct|union|enum)\b(?![^(]*\w[\s*&]+[\w:]+\s*\(.*\)\s*$)", re.S
)
_TEMPLATE = Regex(r"\btemplate\s*<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>")
_SPAWNS = Regex(
    r"\bstd::(?:j?thread\b(?!::)|async\b)|\b(?:pthread|thrd)_create\b"
    r"|(?<![\w.>])(?:j?thread(?:\s+\w+)?|async)\s*[({]"
    # A pool names its threads' type only where it is declared, often in another file.
    r"|(?i:thread|worker)\w*(?:\.|->)emplace_back\b"
)
# This pattern matches only the calls among `_SPAWNS`. A mere mention of a type may be on a line with no code.
_SPAWN_CALL = Regex(
    r"(?:\bstd::|(?<![\w.>:]))(?:j?thread(?:\s+\w+)?|async)\s*[({]"
    r"|\b(?:pthread|thrd)_create\s*\(|(?i:thread|worker)\w*(?:\.|->)emplace_back\s*\("
)
# `shared_lock(fd)`, with no namespace or template argument, calls a function of the project's.
_UNNAMED_LOCK = Regex(
    r"(?<=[;{}])\s*(?!\w+\s*\()((?:std::)?(?:lock_guard|unique_lock|scoped_lock|shared_lock))\s*(?:<[\w\s:,<>]*>)?"
    r"\s*(?:\{\s*[\w*][\w\s.,*>-]*\}|\(\s*\w+\s*\))\s*;"
)


def read(file: Path) -> ParsedFile:
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    comments: dict[int, str] = {}

    def set_aside(found: re.Match[str]) -> str:
        if found["comment"]:
            for number, line in enumerate(found[0].split("\n"), _line_at(text, found.start())):
                comments[number] = f"{comments.get(number, '')}{line}\n"
        return re.sub(r"[^\n]", " ", found[0])

    code = _NOT_CODE.sub(set_aside, text)
    functions = []
    findings = []
    spawns = []
    for name, start, brace, end in _find_bodies(code):
        has_spawn = bool(_SPAWNS.search(code, brace, end))
        functions.append(Function(name, _line_at(code, start), _line_at(code, end), has_spawn))
        for lock in _UNNAMED_LOCK.finditer(code, brace, end):
            message = f"this {lock[1]} has no name, so it guards nothing"
            access = DefectSide("lock", file, _line_at(code, lock.start(1)))
            findings.append(Defect("unnamed-lock", message, (access,), lint=True))
        for call in _SPAWN_CALL.finditer(code, brace, end):
            closing = _skip_brackets(code, call.end() - 1) - 1
            spawns.append(Spawn(_line_at(code, call.start()), _line_at(code, closing)))
    return ParsedFile(tuple(functions), tuple(findings), comments, tuple(spawns))


def _find_bodies(code: str) -> Iterator[tuple[str, int, int, int]]:
    """Yield each outermost function that has statements.

    Each item is the function's name, and the offsets of its name, its opening brace and its closing brace.
    """
    declaration_start = 0
    position = 0
    while found := re.compile(r"[;{}]").search(code, position):
        at = found.start()
        position = at + 1
        declaration = _TEMPLATE.sub(lambda template: " " * len(template[0]), code[declaration_start:at])
        name = _NAME.search(declaration)
        if found[0] == "{" and name and not _TYPE_OR_SCOPE.search(declaration):
            position = _skip_brackets(code, at)
            # After the braces of a default argument or an initialiser (`count{0}`), the body is yet to come.
            in_arguments = declaration.count("(") > declaration.count(")")
            if in_arguments or re.search(r"\)[^:]*:(?!:).*[\w>]\s*$", declaration.replace("::", "__"), re.S):
                continue
            if ";" in code[at:position] and not re.search(r"\bconste(?:xpr|val)\b", declaration):
                yield name[1], declaration_start + name.start(), at, position - 1
        declaration_start = position


def _skip_brackets(code: str, opening: int) -> int:
    depth = 0
    brackets = r"[{}]" if code[opening] == "{" else r"[()]"
    for bracket in re.compile(brackets).finditer(code, opening):
        depth += 1 if bracket[0] == code[opening] else -1
        if not depth:
            return bracket.end()
    return len(code)


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
