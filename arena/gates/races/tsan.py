"""This module reads ThreadSanitizer's reports. Go's race detector is the same runtime with its own layout."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from arena.gates.races.model import Defect, DefectSide, Execution, Frame, LaneError
from arena.gates.races.stress import frame_at
from arena.regex import Regex

LOG_NAME = "report"

_HEADING = Regex(r"^WARNING: (?:DATA RACE|ThreadSanitizer: (?P<title>.+?) \(pid=\d+\))$", re.M)
_GO_FRAME = Regex(r"^  (?P<function>\S.*)\(\)\n {6}(?P<file>.+):(?P<line>\d+) \+0x\w+$", re.M)
# Names and paths may both hold spaces, so the options ask for a frame with tabs between its fields.
FRAME_FORMAT = "    #%n\t%f\t%s\t%l"
_C_FRAME = Regex(r"^ +#\d+\t(?P<function>.*)\t(?P<file>.+)\t(?P<line>[1-9]\d*)$", re.M)
_MEMORY_ACCESS = Regex(
    r"\s*((?:previous )?(?:atomic )?(?:read|write|modifying access)) "
    r"(?:of size \d+ |of Swift variable )?at 0x",
    re.I,
)
_SECOND_LOCK = Regex(r"\s*Mutex \w+ acquired here while holding")
_ACTOR = Regex(r" by (goroutine|thread) (T?\d+)")
_BIRTH = Regex(r"\s*(?:Goroutine|Thread) (T?\d+) .*created")
_CYCLE = "lock-order-inversion"


def options(folder: Path) -> str:
    """Return options that send reports to files in `folder`, where no test runner can swallow them."""
    return f'atexit_sleep_ms=0 halt_on_error=0 strip_path_prefix="" log_path="{folder / LOG_NAME}"'


def read_logs(folder: Path, project: Path) -> Execution:
    """Read the reports of every process that logged to `folder`."""
    try:
        logs = sorted(folder.glob(f"{LOG_NAME}.*"))
        defects = [defect for log in logs for defect in parse(os.fsdecode(log.read_bytes()), project)]
    except LaneError as error:
        return Execution(error=error)
    return Execution(defects=tuple(defects))


def parse(log: str, project: Path) -> Iterator[Defect]:
    """Yield one defect for each report. An access is placed at its innermost frame inside `project`."""
    for heading in _HEADING.finditer(log):
        body, closed, _ = log[heading.end() :].partition("\n==================")
        title = heading["title"] or "data race"
        kind = re.sub(r"\W+", "-", title.partition(" (")[0].lower())
        kind = "data-race" if kind.startswith(("data-race", "swift-access-race")) else kind
        accesses = tuple(_accesses(kind, body.strip("\n").split("\n\n"), project))
        if not closed or len(accesses) < (2 if kind in ("data-race", _CYCLE) else 1):
            raise LaneError("a report of the detector could not be parsed", heading[0] + body)
        yield Defect(kind, _message(kind, title), accesses)


def _message(kind: str, title: str) -> str:
    if kind == _CYCLE:
        return "locks are taken in opposite orders, which can deadlock"
    return "nothing orders these accesses" if title in ("data race", "Swift access race") else title


def _accesses(kind: str, stacks: Sequence[str], project: Path) -> Iterator[DefectSide]:
    births = {born[1]: stack for stack in stacks if (born := _BIRTH.match(stack))}
    for number, stack in enumerate(stacks):
        if memory := _MEMORY_ACCESS.match(stack):
            what = memory[1].lower()
        elif _SECOND_LOCK.match(stack):
            what = "locks while holding another"
        elif kind not in ("data-race", _CYCLE) and number == 0:
            what = "reported"
        else:
            continue
        frames = _frames(stack)
        access = DefectSide.within(what, frames, lambda file: file.is_relative_to(project))
        # Go drops the caller of an atomic or a WaitGroup; where its goroutine began is the next best place.
        if actor := _ACTOR.search(stack):
            frames += _frames(births.get(actor[2], ""))
            started = f"{what} by the {actor[1]} started"
            access = access or DefectSide.within(started, frames, lambda file: file.is_relative_to(project))
        access = access or DefectSide.within(what, frames, lambda _: True) or DefectSide(what, None, 0)
        yield attrs.evolve(access, stack=tuple(frames))


def _frames(stack: str) -> list[Frame]:
    return [
        frame_at(frame["file"], frame["line"], frame["function"])
        for frame in (*_GO_FRAME.finditer(stack), *_C_FRAME.finditer(stack))
        if os.path.isabs(frame["file"])
    ]
