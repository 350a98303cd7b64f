"""A Python package's objects and their docstrings, read from its files. No module is imported."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from arena.pages import generators
from arena.pages.model import Broken
from arena.pages.regions import Lines, dedent
from arena.pages.sources import Absent, Sources, read_bytes

_QUOTE = re.compile(
    r"""[ \t]*+(?:#: *+|r?["']{3})?"""
    r"(?:\.\. +(?:literal)?include:: *+[^<]|[`:]{3,}\{(?:literal)?include\}|-+8<-+(?: [\"']|$))"
)
# How many imports, aliases and base classes in a row are followed. They may form a cycle.
_HOPS = 8
_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class Object(NamedTuple):
    """A module, a class, a function or a variable."""

    path: Path
    node: ast.AST
    docstring: ast.Constant | None

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def lines(self) -> Lines:
        return docstring_lines(self.docstring) if self.docstring else []


def docstring_lines(docstring: ast.Constant) -> Lines:
    """Return the lines of a docstring without their common indentation, numbered as in the file."""
    first, *rest = str(docstring.value).expandtabs().split("\n")
    return list(enumerate([first.strip(), *dedent(rest)], docstring.lineno))


def module_name(sources: Sources, path: Path) -> str:
    """Return the dotted name by which the module at `path` is imported."""
    names = [] if path.stem == "__init__" else [path.stem]
    in_src = next((folder for folder in path.parents[:4] if folder.name == "src"), None)
    for folder in path.parents:
        # Below src, a folder with no __init__.py is a namespace package.
        is_package = sources.exists(folder / "__init__.py") or (in_src and in_src in folder.parents)
        if not is_package or not folder.name.isidentifier():
            break
        names.insert(0, folder.name)
    return ".".join(names)


class Members(NamedTuple):
    """Which members are shown with an object."""

    names: Sequence[str] = ()
    """These, or else all the public ones."""
    private: bool = False
    inherited: bool = False
    imported: bool = False
    submodules: bool = False


class Package:
    """Its methods raise `generators.Unreadable` if a file cannot be parsed."""

    def __init__(self, sources: Sources, path: Path) -> None:
        """`path` is the package's folder, or a lone module's file."""
        self.path = path
        self._sources, self._start, self._name = sources, path.parent, path.name.removesuffix(".py")
        self._module, self._starred = functools.cache(self._read_module), functools.cache(self._find_starred)

    def find(self, name: str, *, is_module: bool = False) -> Object | None:
        """By its full dotted name. `a.b` can be both a module and a function that `a` imports from it."""
        parts = name.split(".")
        for count in range(len(parts) if is_module else max(1, len(parts) - 1), 0, -1):
            if module := self._module(self._start.joinpath(*parts[:count])):
                return self._inner(module, parts[count:], _HOPS)
        return None

    def with_members(self, shown: Object, members: Members | None, depth: int = _HOPS) -> Iterator[Object]:
        yield shown
        if members is None or not depth:
            return
        for name in dict.fromkeys(members.names or self._names(shown, members)):
            member = self._member(shown, name, _HOPS)
            if member and member != shown and not isinstance(member.node, ast.Module):
                # A class's classes are listed, but not their members: one may be its own subclass.
                inner = members._replace(names=()) if isinstance(shown.node, ast.Module) else None
                yield from self.with_members(member, inner, depth - 1)
        if members.submodules and shown.path.name == "__init__.py":
            for file in sorted(self._sources.names(shown.path.parent)):
                stem = shown.path.parent / file.removesuffix(".py")
                if file[0] not in "_." and (module := self._module(stem)):
                    yield from self.with_members(module, members._replace(names=()), depth - 1)

    def _names(self, outer: Object, members: Members) -> Iterable[str]:
        exported = None
        if isinstance(outer.node, ast.Module):
            exported = generators.assigned(outer.node).get("__all__")
            if isinstance(exported, list | tuple) and not isinstance(exported, generators.Computed):
                return map(str, exported)
        takes_imports = members.imported or exported is not None
        owners = self._lineage(outer, _HOPS) if members.inherited else [outer]
        return (
            name
            for owner in [*owners, *(self._starred(outer) if takes_imports else ())]
            for name, (node, _) in _scope(owner.node).items()
            if (members.private or name[0] != "_") and (takes_imports or not isinstance(node, ast.ImportFrom))
        )

    def _read_module(self, stem: Path) -> Object | None:
        if path := next(filter(self._sources.exists, (stem / "__init__.py", Path(f"{stem}.py"))), None):
            tree = generators.parsed(self._sources, path, generators.python_tree)
            return Object(path, tree, _string(tree.body[:1]))
        # A folder of modules with no __init__.py is a namespace package.
        is_namespace = any(name.endswith(".py") for name in self._sources.names(stem))
        return Object(stem / "__init__.py", ast.Module([], []), None) if is_namespace else None

    def _inner(self, outer: Object | None, names: Sequence[str], hops: int) -> Object | None:
        for name in names:
            outer = outer and self._member(outer, name, hops)
        return outer

    def _member(self, outer: Object, name: str, hops: int) -> Object | None:
        if isinstance(outer.node, ast.ClassDef):
            # A method with no docstring shows the one that it inherits.
            versions = [it for owner in self._lineage(outer, hops) if (it := self._own(owner, name, hops))]
            return min(versions, key=lambda it: it.docstring is None, default=None)
        if own := self._own(outer, name, hops):
            return own
        for module in self._starred(outer):
            if found := self._own(module, name, hops - 1):
                return found
        return self._module(outer.path.parent / name) if outer.path.name == "__init__.py" else None

    def _own(self, outer: Object, name: str, hops: int) -> Object | None:
        node, docstring = _scope(outer.node).get(name, (None, None))
        if node is None or hops <= 0:
            return None
        if isinstance(node, ast.ImportFrom):
            original = next(it.name for it in node.names if (it.asname or it.name) == name)
            module = self._imported(outer.path, node)
            return None if module is None or module == outer else self._member(module, original, hops - 1)
        if isinstance(node, ast.Assign) and docstring is None:
            return self._named(outer, node.value, hops - 1) or Object(outer.path, node, None)
        return Object(outer.path, node, docstring)

    def _named(self, near: Object, expression: ast.expr, hops: int) -> Object | None:
        """What a name such as `a.B` or `B[T]` means at the top of the module of `near`."""
        match expression:
            case ast.Name(name):
                tree = generators.parsed(self._sources, near.path, generators.python_tree)
                return self._member(Object(near.path, tree, _string(tree.body[:1])), name, hops)
            case ast.Attribute(value, name):
                return self._inner(self._named(near, value, hops), [name], hops)
            case ast.Subscript(value):
                return self._named(near, value, hops)
        return None

    def _lineage(self, shown: Object, hops: int) -> list[Object]:
        """A class and its bases in this package, nearest first."""
        lineage = [shown]
        for each in lineage:
            for base in each.node.bases if isinstance(each.node, ast.ClassDef) else ():
                if (found := self._named(each, base, hops - 1)) and found not in lineage:
                    lineage.append(found)
        return lineage

    def _find_starred(self, module: Object) -> list[Object]:
        """The modules that it takes all names from, directly or not. Later imports win, so come first."""
        modules, seen = [module], {module}
        for each in modules:
            for node in reversed([*_statements(each.node)]):
                if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                    found = self._imported(each.path, node)
                    if found and found not in seen:
                        seen.add(found)
                        modules.append(found)
        return modules[1:]

    def _imported(self, path: Path, node: ast.ImportFrom) -> Object | None:
        """The module that `path` imports from, if it is in this package."""
        names = node.module.split(".") if node.module else []
        if node.level:
            starts = [*path.parents][node.level - 1 :]
            return self._module(starts[0].joinpath(*names)) if starts else None
        return self._module(self._start.joinpath(*names)) if names[0] == self._name else None


def _string(statements: Sequence[ast.stmt]) -> ast.Constant | None:
    match statements:
        case [ast.Expr(ast.Constant(str()) as string)]:
            return string
    return None


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Those of a module or a class, with those in its `if` and `try` statements."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler):
            yield from _statements(child)
        elif isinstance(child, ast.stmt):
            yield child


@functools.lru_cache(maxsize=256)
def _scope(outer: ast.AST) -> dict[str, tuple[ast.stmt, ast.Constant | None]]:
    """The statement that binds each name in a module or a class, and its docstring."""
    scope: dict[str, tuple[ast.stmt, ast.Constant | None]] = {}
    statements = list(_statements(outer)) if isinstance(outer, ast.Module | ast.ClassDef) else []
    for index, node in enumerate(statements):
        match node:
            case ast.ImportFrom(names=names):
                bound, docstring = [it.asname or it.name for it in names if it.name != "*"], None
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)):
                bound, docstring = [name], _string(statements[index + 1 : index + 2])
            case _ if isinstance(node, _Definition):
                bound, docstring = [node.name], _string(node.body[:1])
            case _:
                continue
        # An overload, a property's setter or a fallback for a failed import does not replace the first.
        scope |= {name: (node, docstring) for name in bound if docstring or name not in scope}
    return scope


@functools.lru_cache(maxsize=8)
def quoting_lines(sources: Sources, package: Path) -> list[tuple[str, int, str]]:
    """Each line of a package that looks like a docstring's quote: its file, its number and its text."""
    found = []
    for path in _modules(sources, package):
        with contextlib.suppress(Absent, Broken):
            data = read_bytes(path) if sources.exists(path) else b""
            if b"include::" in data or b"include}" in data or b"8<-" in data:
                lines = sources.read(sources.locate(Path(path))).whole()
                found += [(path, line, text.strip()) for line, text in lines if _QUOTE.match(text)]
    return found


def _modules(sources: Sources, package: Path) -> Iterator[str]:
    if package.suffix == ".py":
        yield str(package)
    for folder, folders, files in os.walk(package):
        sources.exists(folder)
        folders[:] = sorted(it for it in folders if it.isidentifier() and it not in ("__pycache__", "tests"))
        yield from (f"{folder}/{file}" for file in sorted(files) if file.endswith(".py"))
