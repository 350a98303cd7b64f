"""The dotnet-conc lane finds task exceptions that nothing observes, and pool threads that block on a task."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.dotnet_conc.lint import lint
from arena.gates.races.model import Budget, Execution, LanePlan, LaneStep, ParsedFile
from arena.gates.races.stress import read_journals, stress
from arena.gates.races.syntax import Syntax, callee, walk
from arena.gates.races.touched import files_below
from arena.regex import Regex

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = (
    r"(method|constructor|destructor|accessor|(conversion_)?operator)_declaration"
    r"|local_function_statement|lambda_expression|arrow_expression_clause|global_statement"
)
_SPAWNERS = r"Task\.Run|StartNew|ContinueWith|QueueUserWorkItem|new Thread|Parallel\.\w+"
_SCHEDULES_A_TASK = Regex(r"\b(Task\.Run|StartNew)(<.*>)?$")
_QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1"}
# Line numbers need portable symbols with real paths. Without optimisation no method is inlined, so each
# method that runs is compiled.
_BUILD = (
    "dotnet build --disable-build-servers --configuration Debug"
    " -p:DebugType=portable -p:Optimize=false -p:PathMap= -p:DeterministicSourcePaths=false"
)


def _is_observable(spawn: "Node") -> bool:
    """Return whether the probe can see a spawn: by the task it schedules, or by its lambda being compiled."""
    if _SCHEDULES_A_TASK.search(callee(spawn)):
        return True
    arguments = spawn.child_by_field_name("arguments")
    return arguments is not None and any(node.type == "lambda_expression" for node in walk(arguments))


_SYNTAX = Syntax(
    grammar="c_sharp", functions=_FUNCTIONS, spawners=_SPAWNERS, is_observable=_is_observable, lint=lint
)


def parse(job: LaneJob) -> Mapping[Path, ParsedFile]:
    return {file: _SYNTAX.read(file) for file in job.files}


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    runs = list(job.given_steps)
    if not runs:
        for project in _find_projects(job):
            runs += _build_project(job, project)
    if not runs:
        why = "no test program reaches it (--programs runs other programs, and --command a test library)"
        return LanePlan(unreached=dict.fromkeys(job.files, why))
    hooks = os.pathsep.join(filter(None, (str(_build_probe(job)), job.env.get("DOTNET_STARTUP_HOOKS"))))
    env = {**_QUIET, "DOTNET_STARTUP_HOOKS": hooks, "ARENA_RACE_TOP": str(job.top)}
    # Capturing a stack for each task is slow, so the probe does that only if there are spawns to find.
    env["ARENA_RACE_TASK_STACKS"] = "1" if any(source.spawns for source in sources.values()) else ""
    return LanePlan(runs=tuple(runs), env=env)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
    return stress(job, plan, lambda folder, output: read_journals(job, sources, folder, output))


def _find_projects(job: LaneJob) -> list[Path]:
    """Return the .csproj files to build: test projects, and the projects of programs that may run."""
    projects = files_below(job.top, (".csproj",))
    # A source belongs to the nearest project above it.
    program_dirs = set()
    for file in job.program_files:
        for folder in file.parents:
            if any(folder.glob("*.csproj")):
                program_dirs.add(folder)
                break
    return [
        project for project in projects if _is_test(job.relative(project)) or project.parent in program_dirs
    ]


def _build_project(job: LaneJob, project: Path) -> list[LaneStep]:
    """Build a project, and return the step that runs its program, if it has one.

    A library has none, and a test library's own program does nothing without `dotnet test`.
    """
    text = project.read_bytes()
    if b"Microsoft.NET.Test.Sdk" in text and b">Exe<" not in text:
        return []
    out = job.scratch / "artifacts"
    argv = (*_BUILD.split(), str(project), "--artifacts-path", str(out))
    job.build(LaneStep(f"the build of {project.name}", argv, project.parent), _QUIET)
    # Every program has a runtimeconfig.json. The directory also holds those of the programs it refers to.
    names = sorted(
        file.name.removesuffix(".runtimeconfig.json") for file in _find_runtime_configs(out, project, "*")
    )
    name = project.stem if project.stem in names else next(iter(names), "")
    configs = _find_runtime_configs(out, project, name)
    if not configs:
        return []
    assembly = configs[-1].with_name(f"{name}.dll")
    return [LaneStep(f"the program {name}", ("dotnet", str(assembly)), project.parent)]


def _find_runtime_configs(out: Path, project: Path, name: str) -> list[Path]:
    return sorted((out / "bin" / project.stem).glob(f"*/{name}.runtimeconfig.json"))


def _build_probe(job: LaneJob) -> Path:
    """Return the probe's assembly, which is built once for the fixtures and the project."""
    folder = job.shared / "dotnet-probe"
    hook = folder / "out" / "ArenaProbe.dll"
    if not hook.exists():
        folder.mkdir(exist_ok=True)
        for file in Path(__file__).with_name("probe").glob("*.in"):
            shutil.copyfile(file, folder / file.stem)
        job.check(LaneStep("the build of the probe", (*_BUILD.split(), "--output", "out"), folder), _QUIET)
    return hook


def _is_test(file: Path) -> bool:
    return re.search(r"(\btest|Test)s?\b", file.as_posix()) is not None


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=(".cs",),
    programs=(("dotnet",),),
    budget=Budget(repetitions=5, cpus=(2,)),
    parse=parse,
    plan=plan,
    detect=detect,
    is_test=_is_test,
    has_lint_rules=True,
)
