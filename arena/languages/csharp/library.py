"""This module finds the .NET SDK's compiler, and builds the project's own assemblies with MSBuild."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from arena.languages.common.library import is_in_library, locked_build, project_files, read_source
from arena.regex import Regex
from arena.removal import remove_tree
from arena.run.compiling.model import ToolchainFailed, ToolchainMissing, Workshop

QUIET = {"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1"}
_BUILD_FILES = (".cs", ".csproj", ".props", ".targets", ".resx", "global.json")
_OTHER_INPUT = Regex(r"<(?:EmbeddedResource|AdditionalFiles|Protobuf)\b")
_OFFLINE = ("--disable-build-servers", "-p:NuGetAudit=false", "-p:CopyLocalLockFileAssemblies=true")


class Sdk(NamedTuple):
    compiler: Path
    references: list[Path]
    runtime: str
    """This is the version of the runtime that the reference assemblies describe."""


class BuiltAssemblies(NamedTuple):
    assemblies: list[Path]
    namespaces: dict[str, set[str]]
    """This maps the name of each public type and extension method to the namespaces that have it."""


def find_sdk(workshop: Workshop) -> Sdk:
    """Return the newest SDK that is installed."""
    listed = workshop.run("dotnet", "--list-sdks", env=QUIET)
    sdks = re.findall(r"(?m)^(\d+)(\S+) \[(.*)\]", listed.output)
    if not sdks:
        raise ToolchainMissing("dotnet has no SDK; install one")
    major, rest, directory = sdks[-1]
    packs = sorted(Path(directory).parent.glob(f"packs/Microsoft.NETCore.App.Ref/{major}.*/ref/*"))
    if not packs:
        raise ToolchainMissing(
            f"the .NET SDK {major}{rest} has no reference assemblies; install its targeting pack"
        )
    compiler = Path(directory, major + rest, "Roslyn/bincore/csc.dll")
    return Sdk(compiler, sorted(packs[-1].glob("*.dll")), f"{major}.0.0")


def build_library(workshop: Workshop, destination: Path) -> BuiltAssemblies:
    """Build the projects that the page documents, and copy their assemblies to `destination`."""
    library = BuiltAssemblies([], defaultdict(set))
    if not workshop.manifest:
        return library
    files = project_files(workshop.worktree, _BUILD_FILES)
    sources = [*files, *_list_other_inputs(files)]
    for project in _documented_projects(workshop.manifest, files):
        directory = workshop.cache / f"dotnet-for-pages-{project.stem}"
        with locked_build(directory, sources, str(project)) as is_stale:
            if is_stale:
                remove_tree(directory)
                _build(workshop, project, directory)
            for assembly in (directory / "out").glob("*.dll"):
                library.assemblies.append(Path(shutil.copy(assembly, destination)))
        for path in files:
            if (
                path.suffix == ".cs"
                and path.is_relative_to(project.parent)
                and is_in_library(project.parent, path)
            ):
                _index_namespaces(read_source(path), library.namespaces)
    return library._replace(assemblies=sorted(set(library.assemblies)))


def _list_other_inputs(files: list[Path]) -> list[Path]:
    """Return every file of each project that builds from more than code, such as an embedded resource."""
    inputs = []
    for path in files:
        if path.suffix == ".csproj" and _OTHER_INPUT.search(read_source(path)):
            inputs += project_files(path.parent, ("",))
    return inputs


def _documented_projects(manifest: Path, files: list[Path]) -> list[Path]:
    """Return the project beside the page, or else the libraries of its solution."""
    if manifest.suffix == ".csproj":
        return [manifest]
    projects = []
    for path in files:
        if path.suffix != ".csproj" or not path.is_relative_to(manifest.parent):
            continue
        is_library = not re.search(
            r"<OutputType>\s*(?:Win)?Exe|<IsPackable>\s*false", read_source(path), re.I
        )
        if is_library and is_in_library(manifest.parent, path):
            projects.append(path)
    return projects


def _build(workshop: Workshop, project: Path, directory: Path) -> None:
    options = ["--artifacts-path", str(directory / "artifacts"), "-o", str(directory / "out"), *_OFFLINE]
    query = ("msbuild", project, "-getProperty:TargetFrameworks,TargetFramework")
    asked = workshop.run("dotnet", *query, cwd=project.parent, env=QUIET)
    frameworks = json.loads(asked.stdout)["Properties"]["TargetFrameworks"] if asked.ok else ""
    if frameworks:
        newest = max(frameworks.split(";"), key=_version_of)
        options += ["--framework", newest]
    built = workshop.run(
        "dotnet", "build", project, "--nologo", "-v:q", *options, cwd=project.parent, env=QUIET
    )
    if not built.ok:
        hint = ". Run `dotnet restore`, by hand or in a prepare step" if "error NU" in built.output else ""
        raise ToolchainFailed(f"dotnet cannot build {project.name}{hint}", built.output or built.problem)


def _version_of(framework: str) -> int:
    """Return a rank for a target framework. Those of .NET 5 and later rank higher than any other."""
    modern = re.fullmatch(r"net(\d+)\.\d", framework.strip())
    return int(modern[1]) if modern else int("standard" in framework)


def _index_namespaces(code: str, namespaces: dict[str, set[str]]) -> None:
    namespace = re.search(r"(?m)^\s*namespace\s+([\w.]+)", code)
    if not namespace or not re.search(
        r"(?m)^ {0,4}public\b[\w ]*\b(?:class|struct|interface|enum|record)\b", code
    ):
        return
    types = re.findall(
        r"\bpublic\b[\w ]*?\b(?:class|struct|interface|enum|record(?: struct| class)?)\s+(\w+)", code
    )
    extensions = re.findall(r"(\w+)(?:<[^()]*>)?\(\s*this\s", code)
    for name in (*types, *extensions):
        namespaces[name].add(namespace[1])
