"""This module type-checks TypeScript blocks against the project's package. JavaScript's runner runs them.

Each block is a module that imports what it uses from the latest block that declared it, as it would find it
when the page runs.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from arena.languages.common.syntax import descendants
from arena.languages.javascript.names import declared_names
from arena.languages.javascript.packages import link_packages, own_packages
from arena.regex import Regex
from arena.run.compiling.model import (
    BlockCode,
    Compilation,
    Listing,
    Problem,
    ProblemKind,
    ToolchainFailed,
    ToolchainMissing,
    Unit,
    Workshop,
)
from arena.run.tracing.outline import parse, text

if TYPE_CHECKING:
    from tree_sitter import Node

_JSX = Regex(r"</\w*>|/>")
_NAMES = ("identifier", "type_identifier", "shorthand_property_identifier")
_STAND_IN_VALUE = Regex(r"(?:const|let|var) \w+ = (?:(?:\{\}|null|undefined) as |\{\s*/\*[^*]*\*/\s*\})")
_PREAMBLE = "preamble.ts"
# A browser has globals of these names, but a page that uses one most often means a variable of the reader's.
_DOUBTFUL_GLOBALS = {"event", "history", "length", "name", "origin", "parent", "screen", "status", "top"}
_NODE_GLOBALS = {"Buffer", "__dirname", "__filename", "exports", "global", "module", "process", "require"}
_NODE_MODULES = Regex(
    r"node:.*|(?:assert|buffer|child_process|crypto|events|fs|https?|net|os|path|process|readline|stream|timers"
    r"|url|util|worker_threads|zlib)(?:/\w+)?"
)
# This matches a comment which says that its line is wrong on purpose.
_DELIBERATE = Regex(r"❌|🚫|✗|\b(?:errors?|throws?|fails?|invalid|wrong)\b|[a-z]Error\b", re.I)

# These are TypeScript's own codes. It has many more, which enforce a project's standards and not its API.
_UNKNOWN_MEMBER = {2305, 2339, 2353, 2551, 2561, 2614, 2694, 2724, 1192}
_WRONG_TYPE = {2322, 2344, 2345, 2348, 2349, 2351, 2559, 2739, 2740, 2741, 2769, 2820}
_WRONG_COUNT = {2314, 2554, 2555, 2558, 2575, 2707}
_UNKNOWN_NAME = {2304, 2503, 2552, 2580, 2581, 2582, 2591, 2592, 2593, 2867, 2868, 18004}
_DECLARED_TWICE = {2300, 2451}
"""These errors do not fail a block, since a block often shows two ways to write one thing."""
_UNKNOWN_MODULE = 2307
_UNUSED = 6133
_NOT_INSTALLED = 69
"""check.mjs ends with this exit code if it finds no TypeScript."""
_INHERITED = (ProblemKind.FREE_NAME, ProblemKind.NOISE)


class _Provider(NamedTuple):
    """A provider is the file that declares a name for later blocks."""

    path: Path
    kind: str
    """The kind is "import", "declare" (which gives no value at run time), or else empty."""


class TypeScriptCompiler:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop = workshop
        self._project = workshop.manifest.parent if workshop.manifest else workshop.worktree
        link_packages(workshop.worktree, workshop.directory, self._project)
        self._providers: dict[str, _Provider] = {}
        self._borrowed: dict[Unit, dict[int, tuple[str, _Provider | None]]] = {}
        """For each unit, this maps each generated import line to its name and that name's provider."""
        self._placeholders: dict[Unit, list[str]] = {}
        """This maps each unit to the names that it declares with no value."""
        self._preamble = workshop.directory / _PREAMBLE
        self._preamble.write_text(f"{workshop.preamble}\n{self._export(workshop.preamble, self._preamble)}\n")
        (workshop.directory / "unknown.ts").write_text("export declare const unknown: any\n")

    def declared_names(self, block: BlockCode) -> Collection[str]:
        """Return nothing, since `wrap` has given each block its context already."""
        return ()

    def wrap(self, block: BlockCode, context: Sequence[BlockCode]) -> Sequence[Unit]:
        suffix = "tsx" if _JSX.search(block.text) and _parse(block.text, "typescript").has_error else "ts"
        root = _parse(block.text, "tsx" if suffix == "tsx" else "typescript")
        used = {text(node) for node in descendants(root) if node.type in _NAMES} - _declarations(root).keys()
        listing = Listing()
        borrowed = {}
        for line, name in enumerate(sorted(used & {*self._providers, *_DOUBTFUL_GLOBALS}), 1):
            provider = self._providers.get(name)
            if provider:
                listing.add(f'import {{ __shared_{name} as {name} }} from "./{provider.path.name}";')
            else:
                listing.add(f'import {{ unknown as {name} }} from "./unknown.ts";')
            borrowed[line] = (name, provider)
        listing.add_block(re.sub(r"\A#!", "//", block.text))
        placeholders = [name for name, kind in _declarations(root).items() if kind == "declare"]
        unit = Unit(
            block=block, listing=listing, path=self._workshop.directory / f"block{block.index}.{suffix}"
        )
        listing.add(self._export(block.text, unit.path))
        self._borrowed[unit] = borrowed
        self._placeholders[unit] = placeholders
        return [unit]

    def _export(self, code: str, path: Path) -> str:
        """Note the names that `code` declares, and return the statement that offers them to later blocks."""
        declared = _declarations(_parse(code, "tsx" if path.suffix == ".tsx" else "typescript"))
        self._providers |= {name: _Provider(path, kind) for name, kind in declared.items()}
        return f";export {{ {', '.join(f'{name} as __shared_{name}' for name in declared)} }};"

    def compile(self, units: Sequence[Unit]) -> Compilation:
        errors = self._check([self._preamble, *(unit.path for unit in units)])
        for error in errors[self._preamble]:
            if self._classify(error):
                raise ToolchainFailed(f"the preamble does not compile: {error['message']}")
        problems: dict[Path, list[Problem]] = defaultdict(list)
        for unit in units:
            unused = {error["line"] for error in errors[unit.path] if error["code"] == _UNUSED}
            problems[unit.path] += self._own_problems(unit, errors[unit.path])
            problems[unit.path] += self._inherited_problems(unit, unused, problems)
        return Compilation(
            problems=[problem for unit in units for problem in problems[unit.path]], is_complete=True
        )

    def _check(self, files: Sequence[Path]) -> Mapping[Path, list[dict[str, Any]]]:
        request = self._workshop.directory / "request.json"
        request.write_text(json.dumps({"files": list(map(str, files)), "project": str(self._project)}))
        checked = self._workshop.run("node", Path(__file__).with_name("check.mjs"), request)
        if checked.returncode == _NOT_INSTALLED:
            raise ToolchainMissing("neither the project nor PATH has TypeScript 5 or 6; install it")
        if not checked.ok:
            raise ToolchainFailed("TypeScript failed, and named no block", checked.output or checked.problem)
        errors = defaultdict(list)
        for error in json.loads(checked.stdout):
            error["message"] = re.sub(r'import\("/[^"]*/node_modules/', 'import("', error["message"])
            error["message"] = error["message"].replace(f"{self._workshop.worktree}/", "")
            errors[Path(error["file"])].append(error)
        return errors

    def _own_problems(self, unit: Unit, errors: Sequence[Mapping[str, Any]]) -> Iterator[Problem]:
        for name in self._placeholders[unit]:
            yield Problem(unit, 0, ProblemKind.NOISE, f"it uses {name}, declared with no value")
        admissions = _find_admissions(unit) if errors else {}
        for error in errors:
            classified = self._classify(error)
            if not classified or not isinstance(unit.listing.origin(error["line"]), int):
                continue
            kind, name = classified
            comment_line = _choose_admission(admissions, error["line"], error["last_line"])
            if kind is ProblemKind.ERROR and comment_line:
                yield Problem(unit, comment_line, ProblemKind.INTENDED, error["message"])
            else:
                yield Problem(unit, error["line"], kind, error["message"], name)

    def _classify(self, error: Mapping[str, Any]) -> tuple[ProblemKind, str] | None:
        """Return the kind of an error and the name that it lacks, or None if it does not count."""
        code = error["code"]
        quoted = "".join(re.findall(r"'([^']+)'", error["message"])[:1])
        if error["is_syntax"]:
            return ProblemKind.SYNTAX, ""
        if code in _DECLARED_TWICE:
            return ProblemKind.NOISE, ""
        if code in _UNKNOWN_NAME:
            # Node's own types need not be installed.
            is_in_node = quoted in _NODE_GLOBALS or (_NODE_MODULES.fullmatch(quoted) and code == 2591)
            return None if is_in_node else (ProblemKind.FREE_NAME, quoted)
        if code == _UNKNOWN_MODULE and not _NODE_MODULES.fullmatch(quoted):
            own = own_packages(self._workshop.worktree, self._project)
            is_own = any(f"{quoted}/".startswith(f"{name}/") for name in own)
            return (ProblemKind.ERROR, "") if is_own else (ProblemKind.MISSING_PACKAGE, quoted)
        if code in (*_UNKNOWN_MEMBER, *_WRONG_TYPE, *_WRONG_COUNT) and not _is_about_strictness(
            error["message"]
        ):
            return ProblemKind.ERROR, ""
        return None

    def _inherited_problems(
        self, unit: Unit, unused_lines: Collection[int], earlier: Mapping[Path, Sequence[Problem]]
    ) -> Iterator[Problem]:
        """Yield a problem for each name whose type is unknown, or that will have no value in the run."""
        for line, (name, provider) in self._borrowed[unit].items():
            if line in unused_lines:
                continue
            if not provider:
                yield Problem(unit, line, ProblemKind.FREE_NAME, "", name)
            elif provider.kind == "declare":
                yield Problem(unit, line, ProblemKind.NOISE, f"it uses {name}, declared with no value")
            else:
                for cause in earlier[provider.path]:
                    stops_imports = cause.kind is ProblemKind.MISSING_PACKAGE
                    if stops_imports or (provider.kind != "import" and cause.kind in _INHERITED):
                        yield Problem(unit, line, cause.kind, cause.message, cause.name)


def _parse(code: str, dialect: str) -> "Node":
    return parse(f"typescript/{dialect}", code.encode()).root_node


def _declarations(root: "Node") -> dict[str, str]:
    """Return the `_Provider.kind` of each name that a module declares at its top level."""
    declared: dict[str, str] = {}
    for statement in root.named_children:
        kind = ""
        if statement.type == "import_statement":
            kind = "import"
        elif statement.type == "ambient_declaration" or _is_placeholder(text(statement), text(root)):
            kind = "declare"
        declared |= dict.fromkeys(declared_names(statement), kind)
    return declared


def _is_placeholder(statement: str, code: str) -> bool:
    """Return whether a statement gives a variable no real value: `let a: A`, `{} as A` or `{ /* … */ }`."""
    bare = re.fullmatch(r"(?:let|var) (\w+)!?: [^=]+", statement)
    if bare:
        return not re.search(rf"\b{bare[1]} *=(?!=)", code)
    return _STAND_IN_VALUE.match(statement) is not None


def _find_admissions(unit: Unit) -> dict[int, bool]:
    """Map the line of each comment that calls some code wrong to whether that line has no code."""
    code = unit.listing.text
    lines = code.split("\n")
    admissions = {}
    for node in descendants(_parse(code, "tsx" if unit.path.suffix == ".tsx" else "typescript")):
        if node.type == "comment" and text(node).startswith("//"):
            words = re.sub(r"\w+://\S+", "", text(node))
            row = node.start_point.row
            if _DELIBERATE.search(words):
                admissions[row + 1] = lines[row].lstrip().startswith("//")
    return admissions


def _choose_admission(admissions: Mapping[int, bool], first: int, last: int) -> int | None:
    """Return the line of a comment that calls the code from `first` to `last` wrong. Lines count from 1.

    The comment is on one of those lines, or on a line of its own just above or below.
    """
    for number in (*range(first, last + 1), last + 1, first - 1):
        if number in admissions and (first <= number <= last or admissions[number]):
            return number
    return None


def _is_about_strictness(message: str) -> bool:
    """Return whether the only fault is a value that may be absent or is not narrowed."""
    cause = message.rpartition("\n")[2].strip()
    is_absent = "\n" in message and re.match(r"Type '(?:undefined|null)' is not assignable", cause)
    return bool(
        is_absent or re.search(r"on type '(?:unknown|never|\{\}|object)'|(?:Type|of type) 'unknown'", cause)
    )
