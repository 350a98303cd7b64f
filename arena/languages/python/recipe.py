"""This module tells `init` how to run a Python file, and how to install a Python project for its pages."""

import ast
import importlib.util
import posixpath
import re
import sys
import warnings
from collections.abc import Iterator, Sequence

import attrs

from arena.languages.common.recipe import (
    HazardRule,
    Installation,
    LanguageRecipes,
    NoRecipe,
    Recipe,
    as_operand,
    companions,
)
from arena.languages.common.source import SourceFile
from arena.languages.python import installed
from arena.languages.python.project import PythonProject, documented_projects
from arena.regex import Regex

_LAUNCHERS = ("python", "python3")
_NEEDS_ARGUMENTS = Regex(
    r"\btyper\.(?:run|Typer)\(|@click\.(?:argument|group)\b|\.add_argument\((?:[\"']\w|.*required=True)"
)
_SERVES = r"\b(?:serve_forever|run_forever|(?:uvicorn|app)\.run|web\.run_app|(?:app|server)\.listen)(?=\()"
_TOP_LEVEL_IMPORT = Regex(r"(?m)^\s*(?:>>> )?(?:from\s+(\w+)[\w.]*\s+import\b|import\s+([\w., ]+))")
_ANY_IMPORT = Regex(r"(?m)^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]*(\([^)]*|.*)")
# libtmux's pytest plugin gives these names to doctests. Each is made from the one before.
_LIBTMUX_FIXTURES = {
    "server": "libtmux.Server()",
    "session": "server.new_session()",
    "window": "session.active_window",
    "pane": "window.active_pane",
}


def imports_of(code: str) -> set[str]:
    """Return the top-level modules that `code` imports from outside the standard library."""
    names = set()
    for package, listed in _TOP_LEVEL_IMPORT.findall(code):
        names.add(package)
        names.update(re.findall(r"(?:^|,)\s*(\w+)", listed))
    return names - {""} - sys.stdlib_module_names


def _make_recipe(source: SourceFile) -> Recipe:
    if all(map(_only_defines, _parse(source).body)):
        raise NoRecipe("it defines things and runs none of them")
    project = PythonProject.around(source)
    imported = _imports_from_elsewhere(source)
    homes = {}
    for name in imported:
        home = project.home_of(name)
        if home is not None:
            homes[name] = home

    # Even a package that the arena has itself, such as libtmux, must be of the version that the project pins.
    step = None
    if imported and (project.has_dependencies or project.extras(imported)):
        step = project.step(imported)
    env = {}
    if homes and not (step and project.is_package):
        directories = [posixpath.normpath(f"{{{{worktree}}}}/{home}") for home in sorted(set(homes.values()))]
        env["PYTHONPATH"] = ":".join(directories)

    argv = [f"{step.output}/bin/python" if step else "{{python}}", as_operand(source.file)]
    comment = ""
    if _NEEDS_ARGUMENTS.search(source.code):
        argv.append("--help")
        comment = "It takes arguments: put the page's own in place of --help."
    missing = sorted(name for name in imported - homes.keys() if not _is_installed(name))
    if missing and not step:
        comment = f"It imports {', '.join(missing)}: install that beside the arena."
    return Recipe(
        prefix="python",
        run=(tuple(argv),),
        steps=(step,) if step else (),
        env=env,
        comment=comment,
        library=project.manifest if homes else "",
    )


def _imports_from_elsewhere(source: SourceFile) -> set[str]:
    """Return what `source` and the modules beside it import, apart from one another."""
    modules = [companion for companion in companions(source) if companion.kind == source.kind]
    imported = imports_of("\n".join(module.code for module in (source, *modules)))
    for module in modules:
        path = posixpath.relpath(module.file, source.folder or ".")
        imported.discard(path.partition("/")[0].removesuffix(".py"))
    return imported


def _parse(source: SourceFile) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.text)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise NoRecipe(f"this Python cannot parse it: {error}") from None


def _only_defines(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return True
    return not any(isinstance(inner, ast.Call) for inner in ast.walk(node))


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ValueError:
        return False


def _imported_files(source: SourceFile, entry_point: SourceFile) -> Iterator[str]:
    """Yield the files beside `entry_point` that an import may name, except for the project's own library."""
    is_beside_library = any(entry_point.sibling(name).exists for name in ("pyproject.toml", "setup.py"))
    for dots, package, names in _ANY_IMPORT.findall(source.code):
        directory = entry_point.folder or "."
        if dots:
            directory = (source.folder or ".") + "/.." * (len(dots) - 1)
        for name in re.findall(r"[\w.]+|\*", names):
            parts = f"{package}.{name}".strip(".").split(".")
            yield f"{directory}/{parts[0]}.py"
            if is_beside_library:
                continue
            path = directory
            for part in parts:
                path += f"/{part}"
                yield f"{path}.py"
                yield f"{path}/__init__.py"


def _use_installed(source: SourceFile, recipe: Recipe) -> Recipe:
    (argv,) = recipe.run
    python = installed.program(source.root, "python3")
    env = _make_import_env([PythonProject.around(source)]) | dict(recipe.env)
    return attrs.evolve(recipe, run=((python, *argv[1:]),), env=env)


def _make_import_env(projects: Sequence[PythonProject]) -> dict[str, str]:
    """Return the environment in which the modules of `projects` can be imported without an install."""
    homes = []
    for project in projects:
        for module in project.modules:
            homes.append(project.home_of(module))
    directories = [posixpath.normpath(f"{{{{worktree}}}}/{home}") for home in dict.fromkeys(homes)]
    return {"PYTHONPATH": ":".join(directories)} if directories else {}


def _install(installation: Installation) -> None:
    code = installation.code.get("python", "")
    projects = documented_projects(installation.root, code + installation.commands_text)
    commands = []
    for project in projects:
        candidates = list(project.scripts)
        for module in project.modules:
            candidates += [f"{launcher} -m {module}" for launcher in _LAUNCHERS]
        commands += [command for command in candidates if installation.starts(command)]
    if not commands and not code:
        return

    project, *others = projects
    installation.manifest = project.manifest
    installation.commands += commands
    if installation.may_install and project.is_installable:
        step = project.step(imports_of(code), with_groups=True, others=others)
        installation.add_step(step)
        installation.path.append(f"{step.output}/bin")
    if not installation.may_install:
        installation.path += installed.search_path(installation.root)
    if not (installation.may_install and project.is_package):
        installation.env |= _make_import_env(projects)
    if installation.has_tester and SourceFile(installation.root, "conftest.py").exists:
        # pytest puts the directory of a conftest.py on the path, so pages may import the project's tests.
        directories = [*installation.env.get("PYTHONPATH", "").split(":"), "{{worktree}}"]
        installation.env["PYTHONPATH"] = ":".join(dict.fromkeys(filter(None, directories)))
    if project.is_package:
        installation.preamble["python"], installation.undefined = _propose_preamble(
            project, code, installation.has_tester
        )


def _propose_preamble(project: PythonProject, code: str, has_tester: bool) -> tuple[str, list[str]]:
    """Return the code for what pages take for granted, and the names that are still left to define.

    Pages take for granted the package itself, and what conftest.py puts in pytest's `doctest_namespace`.
    """
    conftests = "".join(SourceFile(project.root, file).code for file in ("conftest.py", "docs/conftest.py"))
    namespace = dict.fromkeys(re.findall(r"doctest_namespace\[\W(\w+)", conftests))
    used = set(re.findall(r"\w+", code)) if namespace else set()
    undefined = [name for name in namespace if name in used]
    lines = []
    for module in project.modules:
        init = SourceFile(project.root, posixpath.join(project.home_of(module) or "", module, "__init__.py"))
        public = init.code.partition("__all__")[2]
        exported = [name for name in undefined if re.search(rf"""["']{name}["']""", public)]
        is_used = f"{module}." in code and re.search(rf"(?<!from )(?<!import )(?<![\w./-]){module}\.\w", code)
        if module in undefined or (is_used and not has_tester):
            lines.append(f"import {module}")
        if exported:
            lines.append(f"from {module} import {', '.join(exported)}")
        undefined = [name for name in undefined if name not in (module, *exported)]
    if "libtmux" in used and _LIBTMUX_FIXTURES.keys() & undefined:
        lines.append("import libtmux")
        lines += [f"{name} = {value}" for name, value in _LIBTMUX_FIXTURES.items()]
        undefined = [name for name in undefined if name not in _LIBTMUX_FIXTURES]
    return "; ".join(dict.fromkeys(lines)), undefined


RECIPES = LanguageRecipes(
    for_file=_make_recipe,
    imported_files=_imported_files,
    install=_install,
    use_installed=_use_installed,
    launchers=_LAUNCHERS,
    test_files=r"test_.*\.py|.*_test\.py|conftest\.py",
    obstacles=(
        HazardRule("needs-terminal", "asks a person with", r"(?<![\w.])input(?=\()"),
        HazardRule("unbounded-stream", "serves until it is stopped with", _SERVES),
    ),
)
