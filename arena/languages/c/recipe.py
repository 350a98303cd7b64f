"""This module tells `init` how to build a program in C or C++."""

import os
import posixpath
import re
from collections.abc import Iterator

from arena.languages.c.library import MAIN, NativeLibrary
from arena.languages.common.recipe import PROGRAM, LanguageRecipes, NoRecipe, Recipe, as_operand
from arena.languages.common.source import SourceFile

_TREE = "{{build}}/tree"


def _imported_files(source: SourceFile, entry_point: SourceFile) -> Iterator[str]:
    for name in re.findall(r'(?m)^\s*#\s*include\s*"([^"]+)"', source.text):
        yield source.sibling(name).file


def _recipe(source: SourceFile) -> Recipe:
    if not MAIN.search(source.code):
        raise NoRecipe("it has no main function")
    prefix = "c" if source.suffix == ".c" else "cxx"
    lists = source.nearest("CMakeLists.txt")
    target = _cmake_target(source, lists) if lists else ""
    if lists and target:
        top = "." if SourceFile(source.root, "CMakeLists.txt").exists else lists.folder
        configure = ("cmake", "-S", top, "-B", _TREE, "-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={{build}}/bin")
        build = (configure, ("cmake", "--build", _TREE, "--target", target))
        return Recipe(prefix=prefix, build=build, run=((f"{{{{build}}}}/bin/{target}",),))

    library = NativeLibrary(source.root)
    command = ["cc"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    command += [f"-I{os.path.relpath(path, source.root)}" for path in library.include_directories]
    command += ["-o", PROGRAM, as_operand(source.file)]
    if any(map(library.has_header, re.findall(r'(?m)^\s*#\s*include\s*[<"](.*?)[>"]', source.text))):
        sources = [path for path in library.sources if source.suffix != ".c" or path.suffix == ".c"]
        command += [as_operand(os.path.relpath(path, source.root)) for path in sources]
    return Recipe(prefix=prefix, build=((*command, "-pthread", "-lm"),), run=((PROGRAM,),))


def _cmake_target(source: SourceFile, lists: SourceFile) -> str:
    """Return the executable that a CMakeLists.txt builds from `source`, if it names both literally."""
    path = posixpath.relpath(source.file, lists.folder or ".")
    for target, files in re.findall(r"(?i)\badd_executable\s*\(\s*([\w.+-]+)\s([^)]*)", lists.code):
        if path in files.replace('"', " ").split():
            return str(target)
    return ""


RECIPES = LanguageRecipes(
    for_file=_recipe, imported_files=_imported_files, test_files=r"test_.*|.*[_-]tests?\.\w+"
)
