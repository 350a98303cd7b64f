"""This module checks the imports and module attributes of code that did not run against the real library."""

from __future__ import annotations

import ast
import importlib
import re
import types

from .instances import Instance
from .marks import FUNCTIONS, bodies_of, is_type_checking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

    # This maps each name that stands for a module, a class or an `Instance` to that object.
    Known = dict[str, object]

# These names show that the code tests its platform, or tests what is available there.
_PLATFORM_TEST = re.compile(
    r"platform|version_info|__version__|hasattr|getattr|find_spec|which|importorskip|skipif|skipUnless"
    r"|(?i:(is_|on_)?(win(32|dows)?|mac(os)?|darwin|linux|posix|pypy)|py\d+\w*)"
)
_CATCHING_CONTEXTS = ("suppress", "raises", "assertRaises")


def known_in(namespace: Mapping[str, object]) -> Known:
    """Return the names that stand for a module, or for a class that is not the page's own."""
    known = {}
    for name, value in list(namespace.items()):
        is_class = issubclass(type(value), type)
        if issubclass(type(value), types.ModuleType) or (is_class and value.__module__ != "__main__"):
            known[name] = value
    return known


def assigned_attributes(statements: Iterable[ast.stmt]) -> set[str]:
    """Return the attributes that some code sets, and that a module may therefore gain."""
    names = set()
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names.add(node.attr)
    return names


def rebound_names(statements: Iterable[ast.stmt]) -> set[str]:
    """Return the names that a block first binds to something else, and then imports as a module."""
    others: set[str] = set()
    rebound: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Import):
            rebound |= others & _bound_names(statement)
        elif not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
            others |= _bound_names(statement)
    return rebound


class LibraryCheck:
    """A library check looks at the code of one block that did not run."""

    def __init__(self, was_missed: Callable[[ast.stmt], bool]) -> None:
        self._was_missed = was_missed
        self.errors: list[tuple[int, Exception]] = []
        """Each entry is a line, and the error for an import or attribute on it that does not resolve."""
        self.doubt = ""
        """The doubt says why some import could not be tried. It is empty if all were."""
        self._fixed_names: set[str] | None = None
        """The function being checked binds these names only once. The value is None outside functions."""

    def check(self, body: Sequence[ast.stmt], known: Known, is_missed: bool = False) -> None:
        """Check the statements of `body` that did not run. `known` gains the names that they bind."""
        for statement in body:
            if _owes_nothing(statement):
                for name in _bound_names(statement):
                    known.pop(name, None)
                if _is_guard(statement):
                    return
                continue
            missed = is_missed or self._was_missed(statement)
            # A definition has no mark, so one inside a function is always checked.
            is_nested = self._fixed_names is not None and isinstance(statement, (*FUNCTIONS, ast.ClassDef))
            self._check_header(statement, known, missed or is_nested)
            if isinstance(statement, FUNCTIONS):
                self._check_function(statement, known, missed)
                continue
            for inner in bodies_of(statement):
                # An import outside a function has no mark either. It was missed if its neighbours were.
                marked = [other for other in inner if self._was_missed(other)]
                starts_missed = bool(marked) and all(map(_is_import, inner[: inner.index(marked[0])]))
                self.check(inner, known, missed or starts_missed)

    def _check_function(
        self, function: ast.FunctionDef | ast.AsyncFunctionDef, outer: Known, is_missed: bool
    ) -> None:
        bindings = _list_bindings(function)
        known = {name: value for name, value in outer.items() if name not in bindings}
        outer_fixed_names = self._fixed_names
        # Code that asks for an object's type may use the methods of a subclass.
        narrows = any(getattr(node, "id", "") in ("isinstance", "cast") for node in ast.walk(function))
        self._fixed_names = {name for name in bindings if bindings.count(name) == 1 and not narrows}
        for argument in (*function.args.args, *function.args.kwonlyargs):
            annotation = argument.annotation and _look_up(argument.annotation, outer)
            if argument.arg in self._fixed_names and isinstance(annotation, type):
                known[argument.arg] = Instance(annotation)
        self.check(function.body, known, is_missed)
        self._fixed_names = outer_fixed_names

    def _check_header(self, statement: ast.stmt, known: Known, is_missed: bool) -> None:
        if is_missed and isinstance(statement, ast.Import):
            self._check_import(statement, known)
        elif is_missed and isinstance(statement, ast.ImportFrom):
            self._check_import_from(statement, known)
        value = None
        for expression in _expressions_of(statement):
            # A lambda's body has no mark.
            if is_missed or any(isinstance(node, ast.Lambda) for node in ast.walk(expression)):
                value = self._evaluate(expression, known)
            if is_missed:
                for name in _bound_names(expression):
                    known.pop(name, None)
        if isinstance(statement, ast.Assign) and isinstance(value, Instance):
            for target in statement.targets:
                if isinstance(target, ast.Name) and target.id in (self._fixed_names or ()):
                    known[target.id] = value

    def _check_import(self, statement: ast.Import, known: Known) -> None:
        for alias in statement.names:
            bound = alias.asname or alias.name.partition(".")[0]
            known.pop(bound, None)
            module = self._import(alias.name, statement.lineno)
            if module:
                known[bound] = module if alias.asname else importlib.import_module(bound)

    def _check_import_from(self, statement: ast.ImportFrom, known: Known) -> None:
        for alias in statement.names:
            known.pop(alias.asname or alias.name, None)
        if statement.level or not statement.module:
            self.doubt = "it has a relative import"
            return
        module = self._import(statement.module, statement.lineno)
        for alias in statement.names:
            if not module or alias.name == "*":
                continue
            try:
                member = self._member_of(module, alias.name)
            except AttributeError:
                error = ImportError(f"cannot import name {alias.name!r} from {statement.module!r}")
                self.errors.append((statement.lineno, error))
                continue
            known.update(known_in({alias.asname or alias.name: member}))

    def _import(self, name: str, line: int) -> types.ModuleType | None:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            absent = error.name or ""
            if "." in absent and f"{name}.".startswith(f"{absent}."):
                self.errors.append((line, error))
            else:
                self.doubt = f"it imports {absent or name}, which is not installed"
        except (Exception, SystemExit) as error:
            self.doubt = f"it imports {name}, which raised {type(error).__name__}"
        return None

    def _evaluate(self, expression: ast.AST, known: Known) -> object:
        """Check that each attribute which an expression uses exists in the library.

        Return what is known of the expression's value without running it, or None.
        """
        shadowed = _bound_names(expression)
        values: dict[int, object] = {}
        # `ast.walk` gives a node before its parts.
        for node in reversed(list(ast.walk(expression))):
            if isinstance(node, ast.Name) and node.id not in shadowed:
                values[id(node)] = known.get(node.id)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                values[id(node)] = self._check_attribute(node, values.get(id(node.value)))
            elif isinstance(node, ast.Call):
                called = values.get(id(node.func))
                if issubclass(type(called), type):
                    values[id(node)] = Instance(called)  # type: ignore[arg-type]
                elif isinstance(node.func, ast.Attribute):
                    self._check_method(node.func, values.get(id(node.func.value)))
        return values.get(id(expression))

    def _check_attribute(self, node: ast.Attribute, owner: object) -> object:
        if not issubclass(type(owner), types.ModuleType):
            return None
        try:
            return self._member_of(owner, node.attr)  # type: ignore[arg-type]
        except AttributeError as error:
            self._note_missing(node, error)
            return None

    def _check_method(self, node: ast.Attribute, owner: object) -> None:
        if type(owner) is Instance and owner.surely_lacks(node.attr):
            message = f"{owner.cls.__name__!r} object has no attribute {node.attr!r}"
            self._note_missing(node, AttributeError(message))

    def _note_missing(self, node: ast.Attribute, error: AttributeError) -> None:
        error.name = node.attr
        self.errors.append((node.lineno, error))

    def _member_of(self, module: types.ModuleType, name: str) -> object:
        """Return a module's attribute or submodule, or None if loading it raises.

        Raise AttributeError if the module has no such member.
        """
        submodule = f"{module.__name__}.{name}"
        try:
            try:
                return getattr(module, name)
            except AttributeError:
                if not hasattr(module, "__path__") or not _exists(submodule):
                    raise
            return importlib.import_module(submodule)
        except AttributeError:
            raise
        except (Exception, SystemExit) as error:
            self.doubt = f"it uses {submodule}, which raised {type(error).__name__}"
            return None


def _exists(module: str) -> bool:
    from importlib.util import find_spec

    return find_spec(module) is not None


def _look_up(node: ast.expr, known: Known) -> object:
    """Return what a dotted name stands for, or None. An annotation may name what only a type checker has."""
    if isinstance(node, ast.Attribute):
        return getattr(_look_up(node.value, known), "__dict__", {}).get(node.attr)
    return known.get(getattr(node, "id", ""))


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Import, ast.ImportFrom))


def _expressions_of(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield what a statement evaluates itself, without annotations and the statements in it."""
    for field, value in ast.iter_fields(statement):
        if field in ("body", "orelse", "finalbody", "handlers", "cases", "annotation", "returns"):
            continue
        if isinstance(value, ast.arguments):
            value = [*value.defaults, *value.kw_defaults]
        for node in value if isinstance(value, list) else [value]:
            if isinstance(node, (ast.expr, ast.withitem, ast.keyword)):
                yield node


def _words_in(statement: ast.stmt) -> set[str]:
    words = set()
    for expression in _expressions_of(statement):
        for node in ast.walk(expression):
            if isinstance(node, ast.Name):
                words.add(node.id)
            elif isinstance(node, ast.Attribute):
                is_os_name = (getattr(node.value, "id", ""), node.attr) == ("os", "name")
                words.add("platform" if is_os_name else node.attr)
    return words


def _owes_nothing(statement: ast.stmt) -> bool:
    """Return whether a statement goes unchecked, because it allows for a library that lacks what it uses."""
    if type(statement).__name__ in ("Try", "TryStar") or is_type_checking(statement):
        return True
    if isinstance(statement, (ast.With, ast.AsyncWith)):
        return not _words_in(statement).isdisjoint(_CATCHING_CONTEXTS)
    is_choice = isinstance(statement, (ast.If, ast.Assert, *FUNCTIONS)) or type(statement).__name__ == "Match"
    for expression in _expressions_of(statement):
        is_choice = is_choice or any(
            isinstance(node, (ast.IfExp, ast.BoolOp)) for node in ast.walk(expression)
        )
    return is_choice and any(_PLATFORM_TEST.fullmatch(word) for word in _words_in(statement))


def _is_guard(statement: ast.stmt) -> bool:
    """Return whether a platform test decides if the statements after it run."""
    if isinstance(statement, ast.If):
        return isinstance(statement.body[-1], (ast.Return, ast.Raise, ast.Continue))
    return isinstance(statement, ast.Assert)


def _bound_names(root: ast.AST) -> set[str]:
    return set(_list_bindings(root))


def _list_bindings(root: ast.AST) -> list[str]:
    """Return the names that anything below `root` binds, once for each binding."""
    names = []
    for node in ast.walk(root):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.arg):
            names.append(node.arg)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif node is not root and isinstance(getattr(node, "name", None), str):
            names.append(node.name)  # type: ignore[attr-defined]
    return names
