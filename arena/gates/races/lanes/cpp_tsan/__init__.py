"""The cpp-tsan lane runs ThreadSanitizer under g++ or clang, for data races and lock-order inversions."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena.gates.races import find_program, tsan
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.cpp_tsan import build, syntax
from arena.gates.races.model import Budget, Execution, LaneError, LanePlan, LaneStep, ParsedFile, entered_at
from arena.gates.races.stress import stress
from arena.languages.c import probe as c
from arena.regex import Regex
from arena.run.tracing.lines import Unobservable

_TEST_PATH = Regex(r"(?<![a-z])(unit)?test|Test|TEST")


def parse(job: LaneJob) -> Mapping[Path, ParsedFile]:
    return {file: syntax.read(file) for file in job.files}


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    env = build.stand_in(job)
    if job.commands:
        return LanePlan(runs=job.given_steps, env=env)
    projects = set()
    files_without_cmake = set()
    for file in job.files:
        cmake_dirs = job.nearest(file, "CMakeLists.txt")
        if cmake_dirs:
            projects.add(cmake_dirs[-1])
        else:
            files_without_cmake.add(file)
    unmanaged = build.plan_without_cmake(job, files_without_cmake)
    builds = list(unmanaged.builds)
    runs = list(unmanaged.runs)
    for number, project in enumerate(sorted(projects)):
        folder = job.scratch / f"cmake-{number}"
        configure = ("cmake", "-S", str(project), "-B", str(folder), "-DCMAKE_BUILD_TYPE=Debug")
        make = ("cmake", "--build", str(folder), "--parallel", str(os.cpu_count() or 1))
        builds += [LaneStep("cmake", configure, project), LaneStep("the build", make, project)]
        runs.append(LaneStep("ctest", ("ctest", "--output-on-failure"), folder))
    return LanePlan(tuple(builds), tuple(runs), env, unmanaged.unreached)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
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

    execution = stress(job, plan, read, arm)
    if execution.error:
        return execution
    try:
        counts = c.gcov_counts(
            counters,
            job.root,
            lambda *argv: job.check(LaneStep("gcov", argv, job.root)),
            lambda *names: find_program(job.env, *names),
        )
    except Unobservable as trouble:
        raise LaneError(str(trouble)) from None
    executed = set()
    for file, by_line in counts.items():
        for line, count in by_line.items():
            if count > 0:
                executed.add((file, line))
    lines = frozenset(executed)
    return attrs.evolve(execution, entered=entered_at(sources, lines), lines_run=lines)


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=(*build.UNITS, *build.HEADERS),
    programs=(("g++", "clang++"), ("gcov", "llvm-cov")),
    budget=Budget(repetitions=10, cpus=(2, 8)),
    parse=parse,
    plan=plan,
    detect=detect,
    is_test=lambda file: _TEST_PATH.search(file.as_posix()) is not None,
    has_lint_rules=True,
    needs_parallelism=True,
)
