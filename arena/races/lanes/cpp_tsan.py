"""cpp-tsan: ThreadSanitizer under g++ or clang, for data races and lock-order inversions."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena.races import tsan
from arena.races.cpp import compilers, coverage, loose, syntax
from arena.races.job import Job
from arena.races.model import Budget, Execution, Plan, Source, Step
from arena.races.stress import stress

NAME = "cpp-tsan"
SUFFIXES = (*loose.UNITS, *loose.HEADERS)
BUDGET = Budget(repetitions=10, cpus=(2, 8))
FIXTURES = Path(__file__).parent.with_name("fixtures") / NAME


def lint(job: Job) -> Mapping[Path, Source]:
    return {file: syntax.read(file) for file in job.files}


def plan(job: Job, sources: Mapping[Path, Source]) -> Plan:
    env = compilers.stand_in(job)
    if job.commands:
        return Plan(runs=job.given_steps, env=env)
    projects = {file: job.nearest(file, "CMakeLists.txt")[-1:] for file in job.files}
    unmanaged = loose.plan(job, {file for file, project in projects.items() if not project})
    builds, runs = list(unmanaged.builds), list(unmanaged.runs)
    for number, project in enumerate(sorted({project[0] for project in projects.values() if project})):
        folder = job.scratch / f"cmake-{number}"
        configure = ("cmake", "-S", str(project), "-B", str(folder), "-DCMAKE_BUILD_TYPE=Debug")
        build = ("cmake", "--build", str(folder), "--parallel", str(os.cpu_count() or 1))
        builds += [Step("cmake", configure, project), Step("the build", build, project)]
        runs.append(Step("ctest", ("ctest", "--output-on-failure"), folder))
    return Plan(tuple(builds), tuple(runs), env, unmanaged.unreached)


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
