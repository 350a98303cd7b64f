"""This module finds a Python package's objects and docstrings by parsing its files. It imports nothing."""

import ast
import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from arena.pages import generators
from arena.pages.model import Broken
from arena.pages.regions import Lines, dedent
from arena.pages.sources import Absent, Sources, read_bytes
from arena.regex import Regex

_QUOTE = Regex(
    r"""[ \t]*+(?:#: *+|r?["']{3})?"""
    r"(?:\.\. +(?:literal)?include:: *+[^<]|[`:]{3,}\{(?:literal)?include\}|-+8<-+(?: [\"']|$))"
)
# At most this many imports, aliases and base classes in a row are followed, since they may form a cycle.
_HOPS = 8
_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class Object(NamedTuple):
    """An object is a module, a class, a function or a variable."""

    path: Path
    node: ast.AST
    docstring: ast.Constant | None

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def lines(self) -> Lines:
        if self.docstring:
            return docstring_lines(self.docstring)
        return []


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
    """These options say which members a page shows with an object."""

    names: Sequence[str] = ()
    """The page shows the members with these names. If none is named, it shows all the public ones."""
    private: bool = False
    inherited: bool = False
    imported: bool = False
    submodules: bool = False


class PythonPackage:
    """A package finds objects as an import would. A bad file raises `generators.Unreadable`."""

    def __init__(self, sources: Sources, path: Path) -> None:
        """Take the `path` of the package's directory, or of a lone module's file."""
        self.path = path
        self._sources = sources
        self._import_root = path.parent
        self._name = path.name.removesuffix(".py")
        self._module = functools.cache(self._read_module)
        self._starred = functools.cache(self._find_starred)

    def find(self, name: str, *, is_module: bool = False) -> Object | None:
        """Return the object with this dotted name.

        `a.b` can be both a module and a function that `a` imports from it. `is_module` says which is meant.
        """
        parts = name.split(".")
        longest = len(parts) if is_module else max(1, len(parts) - 1)
        for count in range(longest, 0, -1):
            module = self._module(self._import_root.joinpath(*parts[:count]))
            if module:
                return self._nested_member(module, parts[count:], _HOPS)
        return None

    def with_members(self, shown: Object, members: Members | None, depth: int = _HOPS) -> Iterator[Object]:
        """Yield `shown`, and then the members that a page shows with it."""
        yield shown
        if members is None or not depth:
            return
        all_members = members._replace(names=())
        # A class's classes are listed, but not their members: one may be its own subclass.
        members_of_member = all_members if isinstance(shown.node, ast.Module) else None
        for name in dict.fromkeys(members.names or self._member_names(shown, members)):
            member = self._member(shown, name, _HOPS)
            if member and member != shown and not isinstance(member.node, ast.Module):
                yield from self.with_members(member, members_of_member, depth - 1)
        if members.submodules and shown.path.name == "__init__.py":
            for module in self._public_submodules(shown.path.parent):
                yield from self.with_members(module, all_members, depth - 1)

    def _public_submodules(self, directory: Path) -> Iterator[Object]:
        for file in sorted(self._sources.names(directory)):
            if file.startswith(("_", ".")):
                continue
            module = self._module(directory / file.removesuffix(".py"))
            if module:
                yield module

    def _member_names(self, outer: Object, members: Members) -> Iterator[str]:
        """Yield the names in a module's `__all__`, or else the names that `members` asks for."""
        exported = None
        if isinstance(outer.node, ast.Module):
            exported = generators.assigned(outer.node).get("__all__")
        if isinstance(exported, list | tuple) and not isinstance(exported, generators.Computed):
            yield from map(str, exported)
            return
        takes_imports = members.imported or exported is not None
        owners = self._with_bases(outer, _HOPS) if members.inherited else [outer]
        if takes_imports:
            owners += self._starred(outer)
        for owner in owners:
            for name, (node, _) in _find_bindings(owner.node).items():
                if name.startswith("_") and not members.private:
                    continue
                if takes_imports or not isinstance(node, ast.ImportFrom):
                    yield name

    def _read_module(self, stem: Path) -> Object | None:
        for path in (stem / "__init__.py", Path(f"{stem}.py")):
            if self._sources.exists(path):
                return self._parse_module(path)
        # A directory of modules with no __init__.py is a namespace package.
        if any(name.endswith(".py") for name in self._sources.names(stem)):
            return Object(stem / "__init__.py", ast.Module([], []), None)
        return None

    def _parse_module(self, path: Path) -> Object:
        tree = generators.parsed(self._sources, path, generators.python_tree)
        return Object(path, tree, _as_docstring(tree.body[:1]))

    def _nested_member(self, outer: Object | None, names: Sequence[str], hops: int) -> Object | None:
        for name in names:
            if outer:
                outer = self._member(outer, name, hops)
        return outer

    def _member(self, outer: Object, name: str, hops: int) -> Object | None:
        if isinstance(outer.node, ast.ClassDef):
            return self._class_member(outer, name, hops)
        member = self._own_member(outer, name, hops)
        if member:
            return member
        for module in self._starred(outer):
            member = self._own_member(module, name, hops - 1)
            if member:
                return member
        if outer.path.name == "__init__.py":
            return self._module(outer.path.parent / name)
        return None

    def _class_member(self, cls: Object, name: str, hops: int) -> Object | None:
        """Return a member's nearest definition with a docstring, or else its nearest definition.

        A method without a docstring inherits the one of a base class.
        """
        undocumented = None
        for owner in self._with_bases(cls, hops):
            member = self._own_member(owner, name, hops)
            if member and member.docstring:
                return member
            undocumented = undocumented or member
        return undocumented

    def _own_member(self, outer: Object, name: str, hops: int) -> Object | None:
        """Return what `outer` itself binds to `name`, following an import or an alias."""
        node, docstring = _find_bindings(outer.node).get(name, (None, None))
        if node is None or hops <= 0:
            return None
        if isinstance(node, ast.ImportFrom):
            original = next(alias.name for alias in node.names if (alias.asname or alias.name) == name)
            module = self._imported_module(outer.path, node)
            if module is None or module == outer:
                return None
            return self._member(module, original, hops - 1)
        if isinstance(node, ast.Assign) and docstring is None:
            return self._resolve(outer, node.value, hops - 1) or Object(outer.path, node, None)
        return Object(outer.path, node, docstring)

    def _resolve(self, near: Object, expression: ast.expr, hops: int) -> Object | None:
        """Return what a name such as `a.B` or `B[T]` means at the top of the module that holds `near`."""
        match expression:
            case ast.Name(name):
                return self._member(self._parse_module(near.path), name, hops)
            case ast.Attribute(value, name):
                return self._nested_member(self._resolve(near, value, hops), [name], hops)
            case ast.Subscript(value):
                return self._resolve(near, value, hops)
        return None

    def _with_bases(self, shown: Object, hops: int) -> list[Object]:
        """Return a class and its bases in this package, nearest first."""
        classes = [shown]
        for cls in classes:
            if not isinstance(cls.node, ast.ClassDef):
                continue
            for expression in cls.node.bases:
                base = self._resolve(cls, expression, hops - 1)
                if base and base not in classes:
                    classes.append(base)
        return classes

    def _find_starred(self, module: Object) -> list[Object]:
        """Return the modules that `module` imports with `*`, directly or not, latest first."""
        modules = [module]
        seen = {module}
        for importer in modules:
            for node in reversed(list(_walk_statements(importer.node))):
                if not isinstance(node, ast.ImportFrom) or node.names[0].name != "*":
                    continue
                imported = self._imported_module(importer.path, node)
                if imported and imported not in seen:
                    seen.add(imported)
                    modules.append(imported)
        return modules[1:]

    def _imported_module(self, path: Path, node: ast.ImportFrom) -> Object | None:
        """Return the module that the file at `path` imports from, if it is in this package."""
        names = node.module.split(".") if node.module else []
        if 0 < node.level <= len(path.parents):
            return self._module(path.parents[node.level - 1].joinpath(*names))
        if not node.level and names[0] == self._name:
            return self._module(self._import_root.joinpath(*names))
        return None


def _as_docstring(statements: Sequence[ast.stmt]) -> ast.Constant | None:
    """Return the string literal if `statements` consist of just one, and otherwise None."""
    match statements:
        case [ast.Expr(ast.Constant(str()) as string)]:
            return string
    return None


def _walk_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Yield the statements of a module or a class, with those in its `if` and `try` statements."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler):
            yield from _walk_statements(child)
        elif isinstance(child, ast.stmt):
            yield child


@functools.lru_cache(maxsize=256)
def _find_bindings(outer: ast.AST) -> dict[str, tuple[ast.stmt, ast.Constant | None]]:
    """Return the statement that binds each name in a module or a class, with its docstring."""
    scope: dict[str, tuple[ast.stmt, ast.Constant | None]] = {}
    if not isinstance(outer, ast.Module | ast.ClassDef):
        return scope
    statements = list(_walk_statements(outer))
    for index, node in enumerate(statements):
        match node:
            case ast.ImportFrom(names=aliases):
                names = [alias.asname or alias.name for alias in aliases if alias.name != "*"]
                docstring = None
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)):
                names = [name]
                docstring = _as_docstring(statements[index + 1 : index + 2])
            case _ if isinstance(node, _Definition):
                names = [node.name]
                docstring = _as_docstring(node.body[:1])
            case _:
                continue
        for name in names:
            # An overload, a property's setter or a fallback for a failed import does not replace the first.
            if docstring or name not in scope:
                scope[name] = (node, docstring)
    return scope


@functools.lru_cache(maxsize=8)
def quoting_lines(sources: Sources, package: Path) -> list[tuple[str, int, str]]:
    """Return the file, number and text of each line of a package that looks like a docstring's quote."""
    found = []
    for path in _list_modules(sources, package):
        with contextlib.suppress(Absent, Broken):
            data = read_bytes(path) if sources.exists(path) else b""
            if b"include::" in data or b"include}" in data or b"8<-" in data:
                lines = sources.read(sources.locate(Path(path))).whole()
                found += [(path, line, text.strip()) for line, text in lines if _QUOTE.match(text)]
    return found


def _list_modules(sources: Sources, package: Path) -> Iterator[str]:
    if package.suffix == ".py":
        yield str(package)
    for folder, folders, files in os.walk(package):
        sources.exists(folder)  # This records the directory's signature, so that a new module is noticed.
        folders[:] = sorted(filter(str.isidentifier, set(folders) - {"__pycache__", "tests"}))
        for file in sorted(files):
            if file.endswith(".py"):
                yield f"{folder}/{file}"
