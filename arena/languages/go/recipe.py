"""This module tells `init` how to build a Go program, and the commands of a Go module."""

import posixpath
import re

from arena.languages.common.recipe import (
    COMMANDS_DIRECTORY,
    PROGRAM,
    HazardRule,
    Installation,
    LanguageRecipes,
    NoRecipe,
    PrepareStep,
    Recipe,
    step_name,
)
from arena.languages.common.source import SourceFile

_MAIN_PACKAGE = r"^package main\b"
_MAIN_FUNCTION = r"^func main\("


def _rest_of_package(source: SourceFile) -> list[SourceFile]:
    """Return the other Go files in the directory of `source`, except for tests."""
    names = sorted(path.name for path in (source.root / source.folder).glob("*.go"))
    return [source.sibling(name) for name in names if name != source.name and not name.endswith("_test.go")]


def _imported_files(source: SourceFile, entry_point: SourceFile) -> list[str]:
    others = _rest_of_package(source)
    # Another `main` is another program, unless it is the one that runs this file.
    if entry_point.has(_MAIN_FUNCTION):
        others = [other for other in others if not other.has(_MAIN_FUNCTION)]
    return [other.file for other in others]


def _recipe(source: SourceFile) -> Recipe:
    files = [source, *(other for other in _rest_of_package(source) if other.has(_MAIN_PACKAGE))]
    mains = [file for file in files if file.has(_MAIN_FUNCTION)]
    if not source.has(_MAIN_PACKAGE) or (source not in mains and len(mains) != 1):
        raise NoRecipe("it is no main program")
    module = source.nearest("go.mod")
    if module and len(mains) == 1 and not source.has(r"^//go:build ignore"):
        paths = [source.folder or "."]
    else:
        paths = [file.file for file in files if file not in mains[1:]]
    top = "."
    library = ""
    if module:
        top = module.folder or "."
        name = _module_path(module)
        if name and f'"{name}' in source.code:
            library = module.file
    operands = [f"./{posixpath.relpath(path, top)}".removesuffix("/.") for path in paths]
    build = ("go", "build", "-o", PROGRAM, *operands)
    return Recipe(prefix="go", build=(build,), build_cwd=top, run=((PROGRAM,),), library=library)


def _module_path(manifest: SourceFile) -> str:
    found = re.search(r"^module\s+(\S+)", manifest.text, re.MULTILINE)
    return found[1] if found else ""


def _install(installation: Installation) -> None:
    root = installation.root
    module = re.sub(r"/v\d+$", "", _module_path(SourceFile(root, "go.mod")))
    if not module:
        return
    if installation.code.get("go"):
        installation.manifest = installation.manifest or "go.mod"
        if any(SourceFile(root, name).has(r"^(?:require|use)\b") for name in ("go.mod", "go.work")):
            download = (("go", "mod", "download"),)
            installation.add_step(PrepareStep("go-modules", download, ("**/go.mod",), "", installs=True))
    for main in (*root.glob("main.go"), *sorted(root.glob("cmd/*/main.go"))):
        name = posixpath.basename(module) if main.parent == root else main.parent.name
        if installation.starts(name):
            program = f"{COMMANDS_DIRECTORY}/{name}"
            build = ("go", "build", "-o", program, f"./{main.parent.relative_to(root)}")
            step = PrepareStep(step_name("go", name), (build,), ("**/*.go", "go.*"), program)
            installation.add_command("go.mod", name, step)


RECIPES = LanguageRecipes(
    for_file=_recipe,
    imported_files=_imported_files,
    install=_install,
    offline_env={"GOPROXY": "off"},
    test_files=r".*_test\.go",
    obstacles=(HazardRule("unbounded-stream", "serves until it is stopped with", r"\bListenAndServe(?=\()"),),
)
