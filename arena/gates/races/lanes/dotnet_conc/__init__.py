"""dotnet-conc: task exceptions that nothing observes, and pool threads that block on a task."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from arena.gates.races.job import Job
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.dotnet_conc.lint import lint
from arena.gates.races.model import Budget, Execution, Plan, Source, Step
from arena.gates.races.stress import read_journals, stress
from arena.gates.races.syntax import Syntax, callee, walk
from arena.gates.races.touched import files_below

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = (
    r"(method|constructor|destructor|accessor|(conversion_)?operator)_declaration"
    r"|local_function_statement|lambda_expression|arrow_expression_clause|global_statement"
)
_SPAWNERS = r"Task\.Run|StartNew|ContinueWith|QueueUserWorkItem|new Thread|Parallel\.\w+"
_SCHEDULES_A_TASK = re.compile(r"\b(Task\.Run|StartNew)(<.*>)?$")
_QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1"}
# Lines need portable symbols with real paths. Without optimisation no method is inlined, so each is compiled.
_BUILD = (
    "dotnet build --disable-build-servers --configuration Debug"
    " -p:DebugType=portable -p:Optimize=false -p:PathMap= -p:DeterministicSourcePaths=false"
)


def _is_observable(spawn: "Node") -> bool:
    """The probe sees a spawn by the task that it schedules, or by its lambda being compiled."""
    if _SCHEDULES_A_TASK.search(callee(spawn)):
        return True
    arguments = spawn.child_by_field_name("arguments")
    return arguments is not None and any(node.type == "lambda_expression" for node in walk(arguments))


_SYNTAX = Syntax(
    grammar="c_sharp", functions=_FUNCTIONS, spawners=_SPAWNERS, is_observable=_is_observable, lint=lint
)


def parse(job: Job) -> Mapping[Path, Source]:
    return {file: _SYNTAX.read(file) for file in job.files}


def plan(job: Job, sources: Mapping[Path, Source]) -> Plan:
    runs = job.given_steps or tuple(run for project in _projects(job) for run in _built(job, project))
    if not runs:
        why = "no test program reaches it (--programs runs other programs, and --command a test library)"
        return Plan(unreached=dict.fromkeys(job.files, why))
    hooks = os.pathsep.join(filter(None, (str(_hook(job)), job.env.get("DOTNET_STARTUP_HOOKS"))))
    env = {**_QUIET, "DOTNET_STARTUP_HOOKS": hooks, "ARENA_RACE_TOP": str(job.top)}
    # A stack for each task is slow, so the probe takes them only if there are spawns to find.
    env["ARENA_RACE_TASK_STACKS"] = "1" if any(source.spawns for source in sources.values()) else ""
    return Plan(runs=runs, env=env)


def detect(job: Job, sources: Mapping[Path, Source], plan: Plan) -> Execution:
    return stress(job, plan, lambda folder, output: read_journals(job, sources, folder, output))


def _projects(job: Job) -> list[Path]:
    """The projects that are named as tests, and those of the programs that may run."""
    projects = files_below(job.top, (".csproj",))
    # A source belongs to the nearest project above it.
    holders = {
        next((folder for folder in file.parents if any(folder.glob("*.csproj"))), None)
        for file in job.program_files
    }
    return [project for project in projects if _is_test(job.relative(project)) or project.parent in holders]


def _built(job: Job, project: Path) -> list[Step]:
    """Its program. A library has none, and a test library's own does nothing without `dotnet test`."""
    if b"Microsoft.NET.Test.Sdk" in (text := project.read_bytes()) and b">Exe<" not in text:
        return []
    out = job.scratch / "artifacts"
    argv = (*_BUILD.split(), str(project), "--artifacts-path", str(out))
    job.build(Step(f"the build of {project.name}", argv, project.parent), _QUIET)
    # Every program has such a file. The folder also holds those of the programs that this one refers to.
    names = sorted(file.name.removesuffix(".runtimeconfig.json") for file in _configs(out, project, "*"))
    name = project.stem if project.stem in names else next(iter(names), "")
    return [
        Step(f"the program {name}", ("dotnet", str(config.with_name(f"{name}.dll"))), project.parent)
        for config in _configs(out, project, name)[-1:]
    ]


def _configs(out: Path, project: Path, name: str) -> list[Path]:
    return sorted((out / "bin" / project.stem).glob(f"*/{name}.runtimeconfig.json"))


def _hook(job: Job) -> Path:
    """The probe's assembly, built once for the fixtures and the project."""
    folder = job.shared / "dotnet-probe"
    if not (hook := folder / "out" / "ArenaProbe.dll").exists():
        folder.mkdir(exist_ok=True)
        for file in Path(__file__).with_name("probe").glob("*.in"):
            shutil.copyfile(file, folder / file.stem)
        job.check(Step("the build of the probe", (*_BUILD.split(), "--output", "out"), folder), _QUIET)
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
