"""This module tells `init` how to build a Java program, and how to fetch a project's dependencies."""

import os

from arena.languages.common.recipe import (
    Installation,
    LanguageRecipes,
    NoRecipe,
    PrepareStep,
    Recipe,
    as_operand,
)
from arena.languages.common.source import SourceFile
from arena.languages.java.library import JavaLibrary, package_of

_JARS = "{{shared}}/jars"


def _dependencies(pom: SourceFile) -> tuple[PrepareStep, ...]:
    if not pom.has(r"<dependency>"):
        return ()
    command = ("mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", f"-DoutputDirectory={_JARS}")
    return (PrepareStep("jars", (command,), ("**/pom.xml",), _JARS, pom.folder or ".", installs=True),)


def _recipe(source: SourceFile) -> Recipe:
    if not source.has(r"\bstatic\s+void\s+main\s*\("):
        raise NoRecipe("it has no main method")
    package = package_of(source.code)
    roots = [os.path.relpath(root, source.root) for root in JavaLibrary(source.root).source_roots]
    own_root = f"/{source.folder}".removesuffix("/" + package.replace(".", "/")).strip("/")
    pom = source.nearest("pom.xml")
    steps = _dependencies(pom) if pom else ()
    jars = [f"{_JARS}/*"] if steps else []
    # javac also finds sources on the class path, where a module-info.java does not matter.
    class_path = ":".join(dict.fromkeys([own_root or ".", *roots, *jars]))
    build = ("javac", "-encoding", "UTF-8", "-Xprefer:source", "-cp", class_path, "-d", "{{build}}")
    uses_gradle = source.nearest("build.gradle") or source.nearest("build.gradle.kts")
    return Recipe(
        prefix="java",
        build=((*build, as_operand(source.file)),),
        run=(("java", "-ea", "-cp", ":".join(["{{build}}", *jars]), f"{package}.{source.stem}".lstrip(".")),),
        steps=steps,
        comment="If it needs Gradle's dependencies, add them to both class paths." if uses_gradle else "",
        library=pom.file if pom else "",
    )


def _install(installation: Installation) -> None:
    pom = SourceFile(installation.root, "pom.xml")
    if not (installation.code.get("java") and pom.exists):
        return
    installation.manifest = installation.manifest or pom.file
    for step in _dependencies(pom) if installation.may_install else ():
        installation.add_step(step)
        installation.env["CLASSPATH"] = f"{_JARS}/*"


RECIPES = LanguageRecipes(for_file=_recipe, install=_install, test_files=r".*Tests?\.java")
