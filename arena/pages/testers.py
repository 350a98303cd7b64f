"""This module finds the doc tester that a project already uses, and applies its conventions to blocks.

The tester is found by reading the project's configuration. None of the project's code is run.
"""

import ast
import contextlib
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from arena.pages import generators
from arena.pages.code import language_of
from arena.pages.model import Block, BlockKind
from arena.pages.sources import Sources
from arena.regex import Regex

T = TypeVar("T")
PLAIN_BLOCK_TESTERS = ("sybil", "pytest-examples", "pytest-markdown-docs")
"""These testers also run the Python programs that no directive marks as tests."""
_SETTINGS_FILES = (
    *("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py", "conftest.py"),
    *("requirements-dev.txt", "requirements-test.txt", "tests/test_docs.py", "tests/test_examples.py"),
)
_USUAL_SPHINX_FOLDERS = ("docs", "doc", "docs/source", "doc/source")
_FLAG = Regex(
    r"\b(?:ELLIPSIS|NORMALIZE_WHITESPACE|IGNORE_EXCEPTION_DETAIL|DONT_ACCEPT_(?:TRUE_FOR_1|BLANKLINE)"
    r"|NUMBER|FLOAT_CMP)\b"
)
_PYTEST_FLAGS = Regex(r"""^\s*doctest_optionflags\s*=((?:[\s"',\[\]]|[A-Z_0-9]+\b)*+)""", re.MULTILINE)
_FIND_EXAMPLES = Regex(r"\bfind_examples\(((?:[^()]|\([^()]*+\))*+)\)")
# If a project names several testers, the first one in this table wins.
_SIGNS = {
    "sybil": Regex(r"\bSybil\("),
    "pytest-examples": Regex(r"\bpytest[-_]examples\b"),
    "pytest-markdown-docs": Regex(r"(?:pytest-|--)markdown-docs\b"),
    "pytest": Regex(r"--doctest-(?:glob|docutils|rst)|\bdoctest_(?:rst|docutils)\b"),
}


class Tester(NamedTuple):
    """A tester is the tool that already runs a project's examples, with its settings."""

    name: str = ""
    """The name is a key of `_SIGNS`, "sphinx", or empty. "pytest" runs whole pages as doctests."""
    flags: tuple[str, ...] = ()
    """The tester sets these doctest flags for pages."""
    docstring_flags: tuple[str, ...] = ()
    reads_docstrings: bool = False
    """True means that the tester runs the code blocks of docstrings too, and not only their sessions."""
    global_setup: str = ""
    global_cleanup: str = ""
    lints: bool = False
    """True means that the tester lints each block, as pytest-examples can."""


class _TesterSettings(NamedTuple):
    """These settings are what one of the project's configuration files says about doc tests."""

    testers: frozenset[str]
    flags: tuple[str, ...]
    names_modules: bool
    lints: bool


def find_tester(sources: Sources, folders: Sequence[Path], *, is_module: bool) -> Tester:
    """Return the tester for a page. `folders` are the page's own and those above it, nearest first."""
    found = list(_read_all(sources, folders, _SETTINGS_FILES, _read_settings))
    pytest_flags = next((file.flags for file in found if file.flags and "sybil" not in file.testers), ())
    for name in _SIGNS:
        own_files = [file for file in found if name in file.testers]
        if own_files and name == "sybil":
            nearest = own_files[0]
            docstring_flags = nearest.flags if nearest.names_modules else pytest_flags
            return Tester(name, nearest.flags, docstring_flags, nearest.names_modules)
        if own_files:
            reads_docstrings = name == "pytest-markdown-docs" or any(file.names_modules for file in own_files)
            lints = any(file.lints for file in own_files)
            return Tester(name, pytest_flags, pytest_flags, reads_docstrings, lints=lints)

    if is_module:
        folders = [folders[-1] / name for name in _USUAL_SPHINX_FOLDERS]
    sphinx = next(filter(None, _read_all(sources, folders, ["conf.py"], _read_sphinx)), None)
    if sphinx:
        return sphinx._replace(docstring_flags=pytest_flags + sphinx.flags)
    return Tester("", pytest_flags, pytest_flags)


def _read_all(
    sources: Sources, folders: Sequence[Path], names: Sequence[str], parser: Callable[[Sequence[str]], T]
) -> Iterator[T]:
    for folder in folders:
        for name in names:
            if sources.exists(f"{folder}/{name}"):
                # An unreadable file is skipped, since the tool that owns it reports the error.
                with contextlib.suppress(generators.Unreadable):
                    yield generators.parsed(sources, folder / name, parser)


def _read_settings(lines: Sequence[str]) -> _TesterSettings:
    text = "\n".join(line.partition("#")[0] for line in lines)
    testers = frozenset(name for name, sign in _SIGNS.items() if sign.search(text))
    flags_text = text if "sybil" in testers else " ".join(_PYTEST_FLAGS.findall(text))
    return _TesterSettings(
        testers, _find_flags(flags_text), _names_modules(text, testers), "eval_example.lint(" in text
    )


def _names_modules(text: str, testers: Collection[str]) -> bool:
    """Return whether Sybil is given `*.py`, or pytest-examples a path that is not the docs."""
    if "sybil" in testers:
        return bool(re.search(r"""\*\.py["']""", text))
    for arguments in _FIND_EXAMPLES.findall(text):
        paths = [argument for argument in arguments.split(",") if argument.strip() and "=" not in argument]
        if not all(re.search(r"(?i)doc|readme|\.md", path) for path in paths):
            return True
    return False


def _find_flags(text: str) -> tuple[str, ...]:
    return tuple(f"+{flag}" for flag in dict.fromkeys(_FLAG.findall(text)))


def _read_sphinx(lines: Sequence[str]) -> Tester | None:
    """Return the settings of Sphinx's doctest extension in a conf.py, or None if it is not enabled."""
    if not any("sphinx.ext.doctest" in line.partition("#")[0] for line in lines):
        return None
    values = {}
    for node in ast.walk(generators.python_tree(lines)):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                values[name] = value
    flags = values.get("doctest_default_flags")
    return Tester(
        "sphinx",
        flags=_find_flags(ast.unparse(flags)) if flags else (),
        global_setup=_extract_code(values.get("doctest_global_setup")),
        global_cleanup=_extract_code(values.get("doctest_global_cleanup")),
    )


def _extract_code(value: ast.expr | None) -> str:
    """Return the code in a string, which may be wrapped in a call such as `dedent`."""
    match value:
        case ast.Constant(str() as code) | ast.Call(args=[ast.Constant(str() as code)]):
            return textwrap.dedent(code)
    return ""


def apply_conventions(blocks: Sequence[Block], tester: Tester) -> list[Block]:
    """Return a page's blocks, each Python block with the namespace and the flags that `tester` gives it."""
    result = []
    namespace = ""
    for number, block in enumerate(blocks):
        if language_of(block) == "python":
            if not block.testing.continues:
                namespace = _choose_namespace(block, tester, number)
            block = _with_conventions(block, tester, namespace)
        result.append(block)
    if any(map(_needs_namespace, result)):
        return [_with_module_name(block) for block in result]
    return result


def _needs_namespace(block: Block) -> bool:
    testing = block.testing
    return bool(testing.namespace or testing.module_name or testing.global_setup or any(testing.groups))


def _with_module_name(block: Block) -> Block:
    if block.testing.module_name or language_of(block) != "python":
        return block
    return block._replace(testing=block.testing._replace(module_name="__main__"))


def _choose_namespace(block: Block, tester: Tester, number: int) -> str:
    testing = block.testing
    if testing.module:
        # Sybil gives all the docstrings of a module one namespace.
        shares = tester.name == "sybil" and tester.reads_docstrings
        if shares:
            return re.sub(r":\S*", "", testing.namespace)
        return testing.namespace
    isolates = tester.name in ("pytest-examples", "pytest-markdown-docs")
    if isolates and not block.has_prompts and not testing.namespace and not testing.by_doctest:
        return f"block {number}"
    return testing.namespace


def _with_conventions(block: Block, tester: Tester, namespace: str) -> Block:
    testing = block.testing
    is_session = block.kind is BlockKind.SESSION
    # Sphinx leaves a session alone if it is in a code block.
    by_doctest = testing.by_doctest or (is_session and tester.name != "sphinx")
    flags = tester.docstring_flags if testing.module else tester.flags
    if by_doctest or is_session:
        testing = testing._replace(flags=flags + testing.flags)

    module_name = testing.module
    if not module_name and tester.name == "sybil":
        module_name = "__test__" if is_session else "builtins"
    elif not module_name and tester.name == "sphinx" and by_doctest:
        module_name = "builtins"
    global_setup = tester.global_setup
    if testing.module and tester.name == "sphinx":
        # Sphinx runs a docstring after the page that shows it has imported the package.
        global_setup += f"\nimport {testing.module.partition('.')[0]}"
    testing = testing._replace(
        tester=tester.name,
        by_doctest=by_doctest,
        namespace=namespace,
        module_name=module_name,
        global_setup=global_setup,
        global_cleanup=tester.global_cleanup,
    )
    return block._replace(testing=testing)
