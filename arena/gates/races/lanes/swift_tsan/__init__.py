"""The swift-tsan lane runs ThreadSanitizer, for data races in Swift."""

import os
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena.gates.races import swift, tsan
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.model import Budget, Execution, LanePlan, ParsedFile
from arena.gates.races.stress import stress


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    return swift.plan(job, sanitize=True)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
    def arm(folder: Path, cpus: int) -> dict[str, str]:
        ours = f'{tsan.options(folder)} stack_trace_format="{tsan.FRAME_FORMAT}"'
        return {"TSAN_OPTIONS": f"{job.env.get('TSAN_OPTIONS', '')} {ours}", **swift.arm_coverage(folder)}

    def read(folder: Path, output: str) -> Execution:
        pids = [pid for pid in swift.list_watched_pids(folder) if (folder / f"sanitized.{pid}").exists()]
        coverage = swift.read_coverage(job, sources, folder, pids)
        coverage = attrs.evolve(coverage, parallelism=len(os.sched_getaffinity(0)))
        return coverage + tsan.read_logs(folder, job.top)

    return stress(job, plan, read, arm)


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=swift.SUFFIXES,
    programs=swift.PROGRAMS,
    budget=Budget(repetitions=5, cpus=(2,)),
    parse=swift.parse,
    plan=plan,
    detect=detect,
    is_test=swift.is_test,
    needs_parallelism=True,
    # This lane needs a second build, and the sanitizer cannot see into the standard libraries.
    is_default=False,
)
