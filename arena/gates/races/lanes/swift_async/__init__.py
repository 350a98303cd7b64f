"""The swift-async lane finds checked continuations that nothing resumes, after which Swift still exits 0."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.gates.races import swift
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.model import Budget, Defect, DefectSide, Execution, Frame, LanePlan, ParsedFile
from arena.gates.races.stress import stress
from arena.gates.races.touched import files_below
from arena.regex import Regex

_LEAK = Regex(r"CONTINUATION MISUSE: (?P<function>(?P<name>[^(\s]+)\S*) leaked its continuation")
_MAKES_A_CONTINUATION = Regex(r"\bwithChecked(Throwing)?Continuation\b")


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    return swift.plan(job, sanitize=False)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
    def read(folder: Path, output: str) -> Execution:
        pids = swift.list_watched_pids(folder)
        defects: list[Defect] = []
        for pid in pids:
            errors = folder / f"errors.{pid}"
            if errors.exists():
                defects += _read_leaks(job, errors.read_text(errors="replace"))
        return swift.read_coverage(job, sources, folder, pids) + Execution(defects=tuple(defects))

    return stress(job, plan, read, lambda folder, cpus: swift.arm_coverage(folder))


def _read_leaks(job: LaneJob, errors: str) -> Iterator[Defect]:
    leaked_functions = {leak["function"]: leak["name"] for leak in _LEAK.finditer(errors)}
    for function, name in leaked_functions.items():
        places = tuple(_find_continuations(job, name)) or (DefectSide("created", None, 0, function),)
        message = f"{function} dropped its continuation without resuming it, so its task waits for ever"
        yield Defect("leaked-continuation", message, places, silent=True)


def _find_continuations(job: LaneJob, function_name: str) -> Iterator[DefectSide]:
    """Yield the lines that create a continuation in functions of this name. The runtime gives no line."""
    for file in files_below(job.top, swift.SUFFIXES):
        text = file.read_text(errors="replace")
        if function_name not in text:
            continue
        functions = [
            function for function in swift.SYNTAX.read(file).functions if function.name == function_name
        ]
        for number, line in enumerate(text.split("\n"), 1):
            if _MAKES_A_CONTINUATION.search(line) and any(function.holds(number) for function in functions):
                yield DefectSide(
                    "created", file, number, function_name, (Frame(file, number, function_name),)
                )


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=swift.SUFFIXES,
    programs=swift.PROGRAMS,
    budget=Budget(repetitions=3, cpus=(2,)),
    parse=swift.parse,
    plan=plan,
    detect=detect,
    is_test=swift.is_test,
)
