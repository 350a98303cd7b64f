"""This dialect reads a Python module as a page: the `>>>` sessions and tested code in its docstrings."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from arena.pages import generators
from arena.pages.docstrings import docstring_lines, module_name
from arena.pages.model import MODULE_SUFFIX, Broken, Condition, Testing
from arena.pages.page import Dialect, Page
from arena.pages.regions import texts_of
from arena.regex import Regex

_SPHINX_DIRECTIVE = Regex(r"^\s*\.\. (?:doctest|test(?:setup|code|cleanup))::", re.MULTILINE)
_SIGN = Regex(r">>>|```|\.\. (?:code|test)")
_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class _Docstring(NamedTuple):
    name: str
    """The docstring's object has this dotted name within the module."""
    node: ast.Constant
    conditional_name: str
    """This top-level name must exist, if the object is defined under an `if`, a `try` or a `with`."""


def _read(page: Page) -> None:
    # Importing __main__.py would start the program.
    if not _SIGN.search(page.text) or page.path.name == "__main__.py":
        return
    try:
        tree = generators.python_tree(texts_of(page.lines))
    except (SyntaxError, ValueError) as error:
        raise Broken(f"cannot be parsed as Python: {error}") from None
    module = module_name(page.sources, page.path)
    # Under Sphinx, the set-up in one docstring serves the others that the page shows.
    is_one_namespace = ".. testsetup::" in page.text
    for docstring in _find_docstrings(tree, "", ""):
        lines = docstring_lines(docstring.node)
        namespace = module if is_one_namespace else f"{module}:{docstring.name}"
        testing = page.testing._replace(namespace=namespace, module=module)
        name = docstring.conditional_name
        if name:
            condition = Condition(f"{name!r} not in globals()", f"{name} is not defined here")
            testing = testing._replace(skip_if=(condition,))
        # An escape, or quote marks on the last line, make the docstring differ from the file.
        is_as_written = all(page.written.get(line, "").strip() == text.strip() for line, text in lines[1:-1])
        is_as_written = is_as_written and not lines[-1][1].strip()
        written = page.written if is_as_written else dict(lines)
        _read_docstring(
            attrs.evolve(page, lines=lines, written=written, editable=is_as_written, testing=testing)
        )


def _read_docstring(page: Page) -> None:
    tester = page.document.tester
    if tester.reads_docstrings and "```" in page.text:
        # Testers such as pytest-examples run a fence without its module's globals. The docstring is read as
        # MDX, because its fences may be indented.
        testing = page.testing if tester.name == "sybil" else Testing(skip_if=page.testing.skip_if)
        attrs.evolve(page, testing=testing).nested(page.lines, ".mdx").read()
    elif (tester.reads_docstrings and tester.name == "sybil") or _SPHINX_DIRECTIVE.search(page.text):
        page.nested(page.lines, ".rst").read()
        return
    in_fences = page.document.verbatim[page.path]
    page.sessions([line for line in page.lines if line[0] not in in_fences])


def _find_docstrings(node: ast.AST, name: str, conditional_name: str) -> Iterator[_Docstring]:
    """Yield the docstrings of a module or a definition. Like doctest, this does not look inside functions."""
    match getattr(node, "body", None):
        case [ast.Expr(ast.Constant(str()) as docstring), *_]:
            yield _Docstring(name, docstring, conditional_name)
    if isinstance(node, ast.Module | ast.ClassDef):
        for definition, is_conditional in _find_definitions(node, is_conditional=False):
            needed = definition.name if is_conditional and not name else conditional_name
            yield from _find_docstrings(definition, f"{name}.{definition.name}".lstrip("."), needed)


def _find_definitions(node: ast.AST, *, is_conditional: bool) -> Iterator[tuple[_Definition, bool]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Definition):
            yield child, is_conditional
        elif isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _find_definitions(child, is_conditional=True)


DIALECT = Dialect(suffixes=(MODULE_SUFFIX,), signs=(), inline=True, read=_read, quotes=False, is_source=True)
