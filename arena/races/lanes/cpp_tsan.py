"""cpp-tsan: ThreadSanitizer under g++ or clang, for data races and lock-order inversions."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena.races import tsan
from arena.races.cpp import compilers, coverage, syntax
from arena.races.job import Job
from arena.races.model import Budget, Execution, Plan, Source, Step
from arena.races.stress import stress
from arena.races.touched import files_below

NAME = "cpp-tsan"
_UNITS = (".c", ".cc", ".cpp", ".cxx")
SUFFIXES = (*_UNITS, ".h", ".hh", ".hpp", ".hxx")
BUDGET = Budget(repetitions=10, cpus=(2, 8))
FIXTURES = Path(__file__).parent.with_name("fixtures") / NAME


def lint(job: Job) -> Mapping[Path, Source]:
    return {file: syntax.read(file) for file in job.files}


def plan(job: Job, sources: Mapping[Path, Source]) -> Plan:
    env = compilers.stand_in(job)
    if job.commands:
        return Plan(runs=job.given_steps, env=env)
    projects = {file: job.nearest(file, "CMakeLists.txt")[-1:] for file in job.files}
    loose = _loose(job, {file for file, project in projects.items() if not project})
    builds, runs = list(loose.builds), list(loose.runs)
    for number, project in enumerate(sorted({project[0] for project in projects.values() if project})):
        folder = job.scratch / f"cmake-{number}"
        configure = ("cmake", "-S", str(project), "-B", str(folder), "-DCMAKE_BUILD_TYPE=Debug")
        build = ("cmake", "--build", str(folder), "--parallel", str(os.cpu_count() or 1))
        builds += [Step("cmake", configure, project), Step("the build", build, project)]
        runs.append(Step("ctest", ("ctest", "--output-on-failure"), folder))
    return Plan(tuple(builds), tuple(runs), env, loose.unreached)


def detect(job: Job, sources: Mapping[Path, Source], plan: Plan) -> Execution:
    counters = job.scratch / "counters"

    def arm(folder: Path, cpus: int) -> dict[str, str]:
        ours = f'{tsan.options(folder)} stack_trace_format="{tsan.FRAME_FORMAT}"'
        return {
            "TSAN_OPTIONS": f"{job.env.get('TSAN_OPTIONS', '')} {ours}",
            "GCOV_PREFIX": str(counters),
            "GCOV_PREFIX_STRIP": "0",
            "ARENA_RACE_CPUS": str(cpus),
        }

    def read(folder: Path, output: str) -> Execution:
        marks = [int(mark.name.partition("-")[2]) for mark in folder.glob("parallelism-*")]
        watched = Execution(parallelism=max(marks, default=0), runs=1 if marks else 0)
        return watched + tsan.read_logs(folder, job.top)

    execution = stress(job, plan, arm, read)
    if execution.error:
        return execution
    executed = coverage.executed_lines(job, counters)
    entered = frozenset(
        (file, function.first)
        for file, source in sources.items()
        for function in source.functions
        if any(function.first <= line <= function.last for line in executed.get(file, ()))
    )
    return attrs.evolve(execution, entered=entered)


def _loose(job: Job, touched: set[Path]) -> Plan:
    """With no build system: each source with a `main` is a program, linked with the sources that have none."""
    if not touched:
        return Plan()
    files = sorted({*files_below(job.root, SUFFIXES), *touched})
    units = [file for file in files if file.suffix in _UNITS]
    mains = [unit for unit in units if any(each.name == "main" for each in syntax.read(unit).functions)]
    programs = [main for main in mains if main in touched or not touched.issubset(mains)]
    shared = [unit for unit in units if unit not in mains]
    folders = (job.root, job.root / "include", *(file.parent for file in files if file.suffix not in _UNITS))
    includes = [f"-idirafter{folder}" for folder in dict.fromkeys(folders)]
    objects = {
        unit: str(job.scratch / f"unit-{number}.o") for number, unit in enumerate([*shared, *programs])
    }
    builds = [
        Step(
            f"the build of {unit.name}",
            (*_compiler(job, unit), *includes, "-c", str(unit), "-o", to),
            job.root,
        )
        for unit, to in objects.items()
    ]
    runs = []
    for program in programs:
        binary = objects[program].removesuffix(".o")
        link = ["c++", objects[program], "-o", binary]
        if shared:
            # An archive gives only what is asked for, and the nearest source that defines it.
            nearest = sorted(shared, key=lambda unit: -len(os.path.commonpath((unit, program))))
            builds.append(
                Step("ar", ("ar", "rcs", f"{binary}.a", *map(objects.__getitem__, nearest)), job.root)
            )
            link.append(f"{binary}.a")
        builds.append(
            Step(f"the link of {program.name}", (*link, *job.env.get("LDFLAGS", "").split()), job.root)
        )
        runs.append(Step(f"the program {program.name}", (binary,), job.root))
    unreached = (
        {} if programs else dict.fromkeys(touched, "no CMakeLists.txt and no source with a main reaches it")
    )
    return Plan(tuple(builds), tuple(runs), unreached=unreached)


def _compiler(job: Job, unit: Path) -> list[str]:
    if unit.suffix == ".c":
        return ["cc", *job.env.get("CFLAGS", "").split()]
    return ["c++", "-std=gnu++20", *job.env.get("CXXFLAGS", "").split()]
