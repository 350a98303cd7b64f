"""This module tells `init` how to build a C# program, and how to restore a project's packages."""

import re
from pathlib import Path

from arena.language import nearest_manifest
from arena.languages.common.library import project_files, read_source
from arena.languages.common.recipe import (
    Installation,
    LanguageRecipes,
    NoRecipe,
    PrepareStep,
    Recipe,
    as_operand,
)
from arena.languages.common.source import SourceFile
from arena.languages.csharp import LANGUAGE

_BUILD = ("dotnet", "build", "--nologo", "-v:q", "--disable-build-servers")


def _recipe(source: SourceFile) -> Recipe:
    from arena.languages.csharp.fragment import CSharpFragment

    fragment = CSharpFragment(source.text)
    if not (fragment.has_main or fragment.has_statements):
        raise NoRecipe("it has neither a Main method nor top-level statements")
    manifest = nearest_manifest(
        LANGUAGE._replace(manifests=("*.csproj",)), source.root, source.root / source.file
    )
    if not manifest:
        raise NoRecipe("it is in no C# project")
    project = SourceFile(source.root, manifest.relative_to(source.root).as_posix())
    if not project.has(r"(?i)<OutputType>\s*Exe"):
        raise NoRecipe(f"{project.name} builds no program")
    assembly = re.search(r"<AssemblyName>([\w.-]+)<", project.text)
    # Everything is built below {{build}}, which starts empty, so no mtime is trusted.
    places = ("--artifacts-path", "{{build}}/artifacts", "-o", "{{build}}/out")
    return Recipe(
        prefix="dotnet",
        build=((*_BUILD, as_operand(project.file), *places),),
        run=(("dotnet", f"{{{{build}}}}/out/{assembly[1] if assembly else project.stem}.dll"),),
        library=project.file,
    )


def _install(installation: Installation) -> None:
    root = installation.root
    manifest = nearest_manifest(LANGUAGE, root, root)
    if not (manifest and installation.code.get("csharp")):
        return
    installation.manifest = installation.manifest or manifest.name
    if _has_packages(root):
        restore = ("dotnet", "restore", as_operand(manifest.name), "--artifacts-path", "{{shared}}/restored")
        installation.add_step(PrepareStep("nuget", (restore,), ("**/*.{csproj,props}",), "", installs=True))


def _has_packages(root: Path) -> bool:
    return any(
        "<PackageReference" in read_source(path) for path in project_files(root, (".csproj", ".props"))
    )


RECIPES = LanguageRecipes(for_file=_recipe, install=_install, test_files=r".*Tests?\.cs")
