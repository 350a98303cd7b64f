"""This module parses and runs Python programs and `>>>` sessions.

Explained as `python`: The rules for Python blocks.

- Claims. In a program, `#>` comments hold all that a statement printed, as pytest-examples writes them, and
  so does a triple-quoted string right below a `print`. `# =>` claims a value or an output, and so does a bare
  literal after `print`. In a loop, those two may speak of any one run. A function's claims speak of the first
  block that calls it. An annotation marker such as `# (1)!` is no claim.
- Lines. Each statement leaves a mark, also when a later block calls it. A block is `partly-ran` if some never
  ran. Marks in a child process are not seen, nor those in functions once the page mentions something that
  reads bytecode, such as `dis` or numba.
- Code that did not run fails if an import, or an attribute that it takes from a module, is missing from the
  real library. So does a call of a missing method, where a constructor or an annotation in the same function
  gives the class. Otherwise a block that only defines things is `compiled`. Code under `try`, `TYPE_CHECKING`
  or a platform test owes nothing. A function that imports an absent package is `unchecked`.
- As a script. A program has a real `__file__` and a true main guard, and `multiprocessing` works with every
  start method. A session may show a `SystemExit` as doctest does. Top-level `await` works, on one event loop
  for the page.
- No error is lost. One in a thread, a timer, a process, an exit handler, or a future or task that nothing
  asks, fails the block that began that work. So does a coroutine that is never awaited, and a failing run of
  unittest, doctest or `pytest.main`. The page's end waits up to 5 s for such work, and then stops whatever is
  left, which is no failure.
- Forks. Pages with no server and only Python code run in forks of an isolated interpreter, which has made the
  first imports that they have in common. Their time counts against the first block's `deadline`. A page that
  fails in a fork runs again in an interpreter of its own, and that run counts. No fork is made if the imports
  print, write, change directory, or leave a thread, a process, a timer, shared memory or an open file; nor
  with `files`, a `build` or `session = "block"`; nor without a sandbox.
- Titled programs. A `.py` file that no later block names or reads also runs, unless it has a relative import
  or configures a tool, as setup.py, conf.py and conftest.py do.
"""

import ast
import json
import re
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.judge.observations import Diagnostic, Missing, Parsed, Reply, Step, Unchecked
from arena.judge.status import FRAGMENT
from arena.languages.common.reading import split_at_prompts
from arena.languages.python.namespaces import enter_namespace, print_condition
from arena.languages.python.preloading import preload
from arena.languages.python.undefined import find_undefined_name
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings, syntax_error

_PROMPT = Regex(r"(?P<margin>\s*)>>>(?: (?P<code>.*))?")
_CONTINUATION = Regex(r"\s*(\.\.\.|>>>)(?: |$)(.*)")
_ASSIGNMENT = Regex(r"[\w., ]+=(?!=)")
_COMMENT_SET_APART = Regex(r"[ \t]*\n\s*# ")
# The worker looks for claims only in code with a sign of one.
_MAY_CLAIM = Regex(r"#|\"{3}|'{3}")
_CONFIGURES_TOOL = Regex(r"(setup|conftest|noxfile|dodo|manage|(.*[._])?conf|.+_config)\.py")
# These patterns match syntax that a later Python added, on the line where an earlier Python gives up.
_NEWER = {
    (3, 12): r"""^\s*(type \w+(\[.*\])? *=|(async +)?def \w+\[|class \w+\[)|\b[rR]?[fF][rR]?["'].*\{""",
    (3, 14): r"""\b[rR]?[tT][rR]?["']|^\s*except\*? [\w.]+, *[\w.]*[A-Z][\w., ]*:""",
    (3, 15): r"^\s*lazy +(import|from) |[\[({] *\*\*?\w.* for ",
}
# This maps each clause to the code that must come before a fragment which starts with that clause.
_OPENINGS = {"elif": "if _: _\n", "else": "if _: _\n", "except": "try: _\n", "finally": "try: _\n"}
# This lock is needed because `warnings.catch_warnings` changes the whole process.
_QUIET = threading.Lock()


def _find_syntax_error(source: str) -> SyntaxError | None:
    """Return the syntax error in `source`. Only the grammar counts, so a stray `return` is no error."""
    with _QUIET, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            ast.parse(source)
        except SyntaxError as error:
            return error
        except (ValueError, RecursionError, MemoryError) as error:
            return SyntaxError(str(error) or "it is nested too deeply")
    return None


def _parse(text: str) -> Diagnostic:
    text = textwrap.dedent(text)
    error = _find_syntax_error(text)
    if not error:
        return Parsed()
    if not all(map(_find_syntax_error, _guess_completions(text))):
        return Parsed(is_fragment=True)
    line = error.lineno or 1
    shown = "".join(text.split("\n")[line - 1 : line])
    for version, pattern in _NEWER.items():
        if sys.version_info < version and re.search(pattern, shown) and "Indent" not in type(error).__name__:
            return Unchecked(f"its syntax may need Python {version[0]}.{version[1]}")
    if re.search(r"(?<![\w)\]'\"])<[A-Za-z][\w .-]*>", shown):
        return Unchecked("it has a placeholder")
    # The message's own line numbers count within the block.
    message = re.sub(r" (on line |.detected at).*", "", error.msg)
    return syntax_error(f"{type(error).__name__}: {message}", line)


def _guess_completions(text: str) -> Iterator[str]:
    """Yield whole programs that `text` may be a part of."""
    text = re.sub(r",\s*(\.\.\.|…)(?=\s*[,)}])|(?<=[({])\s*(\.\.\.|…)\s*,?", "", text)
    text = re.sub(r"^(\s*)(\.\.\.|…),?[ \t]*$", r"\1...", text, flags=re.MULTILINE)
    code = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("#")] or [""]
    first = code[0]
    last = code[-1]
    margin = last[: len(last) - len(last.lstrip())]
    opening = "if _:\n" if first[:1].isspace() else _OPENINGS.get(re.split(r"\W", first)[0], "")
    for body in (text, re.sub(r"^[ \t]*\.\.\.$", "", text, flags=re.MULTILINE)):
        for ending in ("", f"\n{margin}def _(): _", f"\n{margin} _", ": _"):
            yield opening + body + ending
    yield f"_(\n{text}\n)" if last.rstrip().endswith(",") else text
    yield f"{{\n{text}\n}}" if first.lstrip()[:1] in "'\"" else text
    yield "match _:\n" + textwrap.indent(text, " ")


def _read_input(lines: Sequence[str], start: int, first: str) -> list[str]:
    """Return the lines of the input that starts at line `start`, without their prompts.

    This also accepts what doctest refuses but readers understand: `>>>`, or no prompt, on a continuation
    line.
    """
    code = [first]
    for number in range(start + 1, len(lines)):
        found = _CONTINUATION.fullmatch(lines[number])
        if not (found and (found[1] == "..." or found[2][:1].isspace())):
            error = _find_syntax_error("\n".join(code)) if re.search(r"[(\[{]", "".join(code)) else None
            if not (error and "was never closed" in error.msg):
                break
        code.append(found[2] if found else lines[number])
    return code


def _split(text: str) -> list[Step]:
    steps = []
    for step in split_at_prompts(text, _PROMPT, _read_input):
        step = attrs.evolve(step, is_doctest=True, flags=_read_flags(step.code))
        if not step.shown and re.fullmatch(r"[^\n:]*\n", step.code):
            # After a statement that is complete, a bare `...` stands for output and continues nothing.
            step = attrs.evolve(step, code=step.code.rstrip(), shown=("...",), shown_line=step.shown_line - 1)
        if _ASSIGNMENT.match(step.code) and _COMMENT_SET_APART.match("\n".join(step.shown)):
            # An assignment prints no value, so this comment and the lines below it are the author's remarks.
            step = attrs.evolve(step, shown=(), remarks=step.shown + step.remarks)
        if not step.has_flag("DONT_ACCEPT_BLANKLINE"):
            shown = tuple("" if line.strip() == "<BLANKLINE>" else line for line in step.shown)
            step = attrs.evolve(step, shown=shown)
        steps.append(step)
    return steps


def _read_flags(code: str) -> tuple[str, ...]:
    """Return the flags of the code's `# doctest:` comments, each with its sign."""
    directives = re.findall(r"#\s*doctest:([^\n'\"]*)$", code, re.MULTILINE)
    return tuple(re.findall(r"[+-][A-Z_0-9]+", " ".join(directives)))


def _find_missing(reply: Reply) -> Missing | None:
    """Return the name or the module that a failed step lacks, if that is why it failed.

    A missing module with a dot in its name is left out: its package is there, and lacks that member.
    """
    message = reply.error.message if reply.error else ""
    found = re.match(r"NameError: name '(\w+)' is not defined", message)
    if found:
        return Missing("name", found[1])
    found = re.match(r"ModuleNotFoundError: No module named '(\w+)'", message)
    return Missing("module", found[1]) if found else None


def _defined_names(code: str) -> set[str]:
    """Return the names that `code` binds at its top level, or all of its words if it does not parse."""
    code = textwrap.dedent(code)
    if _find_syntax_error(code):
        return set(re.findall(r"\w+", code))
    with _QUIET, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pending: list[ast.AST] = [ast.parse(code)]
    names = set()
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
            continue
        if isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        pending.extend(ast.iter_child_nodes(node))
    return names


def _is_program(name: str, code: str) -> bool:
    has_relative_import = re.search(r"^\s*from +\.", code, re.MULTILINE)
    return (
        name.endswith(".py") and not has_relative_import and not _CONFIGURES_TOOL.fullmatch(Path(name).name)
    )


@attrs.frozen
class _PythonRunner:
    settings: Settings

    def command(self, token: str) -> Sequence[str]:
        return [self.settings.python, "-u", "-B", str(Path(__file__).with_name("worker") / "start.py"), token]

    def steps(self, block: Block) -> list[Step]:
        steps = _split(block.text) if block.has_prompts else [Step(code=block.text)]
        steps = [
            attrs.evolve(step, code=textwrap.dedent(self.settings.replaced(step.code))) for step in steps
        ]
        for step in steps:
            if not step.has_flag("SKIP") and _is_fragment(step.code):
                raise NotRunnable(FRAGMENT)
        if block.testing.is_linted and not (block.has_prompts or block.fails):
            provided = _defined_names(self.settings.preamble.get("python", ""))
            with _QUIET:
                undefined = find_undefined_name(steps[0].code, provided)
            if undefined:
                raise NotRunnable(undefined)
        return steps

    def request(self, step: Step, name: str) -> bytes:
        request = {"name": name, "code": "\n" * step.line + step.code, "echo": step.echo}
        shows_exit = any(line.startswith("SystemExit") for line in step.shown)
        has_claims = not (step.echo or step.has_flag("IGNORE_OUTPUT")) and bool(_MAY_CLAIM.search(step.code))
        return _encode({**request, "file": step.file, "shows_exit": shows_exit, "has_claims": has_claims})


def _encode(request: Mapping[str, object]) -> bytes:
    return json.dumps(request).encode() + b"\n"


def _is_fragment(code: str) -> bool:
    """Return whether `code` is valid only as a part of a larger program, as a bare `return` is."""
    with _QUIET, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(code, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            return False
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            lacks_context = re.search("outside|not properly in loop|nonlocal", getattr(error, "msg", ""))
    parsed = _parse(code)
    return bool(lacks_context) if parsed == Parsed() else parsed == Parsed(is_fragment=True)


BLOCKS = BlockSupport(
    parse=lambda texts: [_parse(text) for text in texts],
    split=_split,
    runner=_PythonRunner,
    preload=preload,
    finish=lambda name, seconds: _encode({"finish": name, "seconds": seconds}),
    enter_namespace=enter_namespace,
    print_condition=print_condition,
    is_program=_is_program,
    claim_sign=r"# ?=?>|\bprint\(.*(\n\s*)?(#|'{3}|\"{3})",
    find_missing=_find_missing,
    defined_names=_defined_names,
)
