"""This module runs JavaScript in node. Each block is a module whose top-level names later blocks see.

Explained as `javascript`: The rules for JavaScript blocks and their claims.

Each block is a module in one node. Later blocks see its top-level names, and may declare them again. One with
no import or export may assign undeclared names.

A block runs as node runs a script: its main guard is true, `__filename` exists, and standard input is empty.
It can import the worktree's own packages by name, and those in `node_modules`. The next block starts once its
top-level promises have settled and its callbacks have had up to a second. `process.exit` ends only the block.

An error in a timer, a promise, an exit listener or a test of `node:test` fails the block that began that
work, whenever it comes. Each statement leaves a mark: a block is `partly-ran` if some never ran, and `parsed`
if it only defines things.

A comment after an expression is a claim about its value, if the comment is a literal. After `console.log`, it
is a claim about what is printed. The `=>` is needed only on the next line, or after a declaration. An array
or an object may go on over further comment lines. A block with a claim that is never reached is `partly-ran`.

`// throws`, with or without a type and a message, claims an error, and the block goes on. So does `// ❌`
where the same call also has a `// ✅`, and there a result of `false` will do. Any other `❌`, or a "throws
if…", allows an error and promises none. A `// ❌` among the arguments of a call allows that call to throw.
"""

import functools
import json
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.errors import ArenaError
from arena.judge.observations import Diagnostic, Missing, Parsed, Rejected, Reply, Step, Unchecked
from arena.judge.status import FRAGMENT
from arena.languages.common.syntax import descendants
from arena.languages.javascript.claims import count_promises, find_claims
from arena.languages.javascript.instrument import make_request
from arena.languages.javascript.names import declared_names
from arena.languages.javascript.packages import link_packages
from arena.languages.javascript.statements import FUNCTIONS, javascript_tree
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings, syntax_error

if TYPE_CHECKING:
    from tree_sitter import Node

_HERE = Path(__file__).parent
_PARSER = ("node", "--no-warnings", "--experimental-vm-modules", str(_HERE / "parser.mjs"))
_IS_FOR_A_TOOL = Regex(r"(?i)(conf(ig)?|rc|setup|(gulp|grunt)file|\.d|\.test|\.spec)\.\w+$")
_RELATIVE_IMPORT = Regex(r"""\b(from|import|require)[ (]*["']\.""")
_ELISION = Regex(r"(?:\.\.\.|…)(?=[ \t]*(?:[,;)}\]]|//|$))[,;]?", re.MULTILINE)
# A fragment may be part of an object, a class, a function, a switch or a chain of calls.
_SURROUNDINGS = (
    ("", ""),
    ("_ = {", "}"),
    ("_ = ", ""),
    ("class _ extends Object {", "}"),
    ("async function* _() {", "}"),
    ("switch (_) {", "}"),
    ("_", ""),
    ("", "{}"),
    ("interface _ {", "}"),
)


def diagnose(
    texts: Sequence[str], errors_of: Callable[[Sequence[str]], list[Rejected | None]]
) -> list[Diagnostic]:
    """Return a diagnostic for each text, with at most two calls of the parser `errors_of`.

    The first call parses the texts. The second tries each faulty text as a fragment of something larger.
    """
    errors = errors_of(texts)
    faulty = [text for text, error in zip(texts, errors, strict=True) if error]
    wholes = [f"{a}\n{_ELISION.sub('', text)}\n{b}" for text in faulty for a, b in _SURROUNDINGS]
    retried = iter(errors_of(wholes) if wholes else ())
    diagnostics: list[Diagnostic] = []
    for text, error in zip(texts, errors, strict=True):
        if not error:
            diagnostics.append(Parsed())
        elif not all([next(retried) for _ in _SURROUNDINGS]):  # noqa: C419 (it takes all of its answers)
            diagnostics.append(Parsed(is_fragment=True))
        elif not javascript_tree(text).has_error and not _is_typing_error(text, error):
            diagnostics.append(
                Unchecked(f"its syntax is newer than the parser's, or an extension: {error.message}")
            )
        else:
            diagnostics.append(attrs.evolve(error, line=min(error.line, text.count("\n"))))
    return diagnostics


def _is_typing_error(text: str, error: Rejected) -> bool:
    """Return whether a syntax error is a typo, and not syntax that the parser does not know.

    tree-sitter accepts curly quotes and a string that is left open, which no language extension allows.
    """
    may_be_decorator_or_elision = re.search(r"(?m)(?:^|[\s(])@\w|…", text)
    return "Invalid or unexpected token" in error.message and not may_be_decorator_or_elision


def _errors(texts: Sequence[str]) -> list[Rejected | None]:
    env = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
    done = subprocess.run(_PARSER, input=json.dumps(texts).encode(), capture_output=True, env=env)
    if done.returncode:
        raise ArenaError(f"node could not parse the JavaScript blocks: {done.stderr.decode().strip()[:200]}")
    return [
        error and syntax_error(error[0], error[1] or _first_fault(text))
        for text, error in zip(texts, json.loads(done.stdout), strict=True)
    ]


def _first_fault(text: str) -> int:
    """Return the line of the first thing that the grammar cannot read, counted from 1."""
    for node in descendants(javascript_tree(text)):
        if node.is_error or node.is_missing:
            return node.start_point.row + 1
    return 1


def make_step(code: str) -> Step:
    """Return the step that runs a whole block."""
    return Step(code=code, claims=count_promises(find_claims(javascript_tree(code))))


@attrs.frozen
class NodeRunner:
    settings: Settings

    def command(self, token: str) -> Sequence[str]:
        reporter = f"--test-reporter={(_HERE / 'worker/reporter.mjs').as_uri()}"
        node = ["node", "--no-warnings", reporter, str(_HERE / "worker/main.mjs"), token]
        return ["/bin/sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *node]

    def steps(self, block: Block) -> list[Step]:
        code = self.settings.replaced(block.text)
        # Starting node only to parse is slow, so it is asked only about code that tree-sitter doubts.
        root = javascript_tree(code)
        if root.has_error or any(_is_doubtful(node) for node in descendants(root)):
            [diagnostic] = diagnose([code], _errors)
            if diagnostic != Parsed():
                raise NotRunnable(diagnostic if isinstance(diagnostic, Rejected | Unchecked) else FRAGMENT)
        return [make_step(code)]

    def request(self, step: Step, name: str) -> bytes:
        return json.dumps(make_request(step.code, name)).encode() + b"\n"


def _is_doubtful(node: "Node") -> bool:
    """Return whether `node` is syntax that Node.js may refuse: JSX, a type or a stray `return`."""
    if node.type != "return_statement":
        return node.type.startswith("jsx_") or node.type == "type_annotation"
    while node.parent and not FUNCTIONS.fullmatch(node.type):
        node = node.parent
    return not node.parent


def _is_program(name: str, code: str) -> bool:
    is_script = re.search(r"\.[cm]?[jt]s$", name) and not _IS_FOR_A_TOOL.search(name)
    return bool(is_script) and not _RELATIVE_IMPORT.search(code)


def _finish(name: str, seconds: float) -> bytes:
    return json.dumps({"finish": name, "seconds": seconds}).encode() + b"\n"


def _find_missing(reply: Reply) -> Missing | None:
    message = reply.error.message if reply.error else ""
    found = re.match(r"ReferenceError: ([\w$]+) is not defined", message)
    # A name stays uninitialized if its block threw before the declaration.
    found = found or re.match(r"ReferenceError: Cannot access '([\w$]+)' before initialization", message)
    if found:
        return Missing("name", found[1])
    found = re.search(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)'", message)
    return Missing("module", found[1]) if found else None


def _defined_names(code: str) -> set[str]:
    return {name for node in javascript_tree(code).named_children for name in declared_names(node)}


def _set_up(settings: Settings, folder: Path) -> None:
    manifest = settings.manifests.get("javascript") or settings.manifests.get("typescript")
    link_packages(settings.worktree, folder, manifest.parent if manifest else settings.worktree)


BLOCKS = BlockSupport(
    parse=functools.partial(diagnose, errors_of=_errors),
    runner=NodeRunner,
    finish=_finish,
    is_program=_is_program,
    claim_sign=r"//\s*(=>|->|→|throws)|[);] *//",
    find_missing=_find_missing,
    defined_names=_defined_names,
    set_up=_set_up,
)
