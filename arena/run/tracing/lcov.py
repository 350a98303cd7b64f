"""This probe serves any other language: the run writes an LCOV report to the file that ARENA_LCOV names."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from arena.regex import Regex
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest

# This maps each source file to how often each of its executable lines ran.
Counts = dict[Path, Counter[int]]

_RECORD = Regex(r"^(?:SF:(?P<file>.*?)\r?$|(?P<kind>DA|FN):(?P<line>\d+),(?P<count>\d*))", re.M)


class LcovReport(NamedTuple):
    counts: Counts
    functions: dict[Path, set[int]]
    """This maps each source file to the lines on which its functions start."""


def parse(text: str, cwd: Path) -> LcovReport:
    counts: Counts = defaultdict(Counter)
    functions: dict[Path, set[int]] = defaultdict(set)
    file = None
    for record in _RECORD.finditer(text.removeprefix("\ufeff")):
        if record["file"] is not None:
            file = (cwd / record["file"]).resolve()
        elif file and record["kind"] == "DA":
            counts[file][int(record["line"])] += int(record["count"] or 0)
        elif file:
            functions[file].add(int(record["line"]))
    return LcovReport(dict(counts), functions)


def _arm(request: ProbeRequest) -> Env:
    return {"ARENA_LCOV": str(request.folder / "lcov.info")}


def _read(request: ProbeRequest) -> dict[Path, Lines]:
    written = request.folder / "lcov.info"
    if not written.is_file():
        return {}
    counts, functions = parse(written.read_text(errors="surrogateescape"), request.cwd)
    lines = {}
    for file in counts.keys() & request.files:
        hit = frozenset(line for line, count in counts[file].items() if count > 0)
        # Some tools count a function's first line when it is defined.
        lines[file] = Lines(executed=hit - functions[file], missed=frozenset(counts[file]) - hit)
    return lines


PROBE = Probe(
    suffixes=(),
    arm=_arm,
    read=_read,
    silence="no probe knows its language; the run may write an LCOV report to $ARENA_LCOV",
    idle={"ARENA_LCOV": "/dev/null"},
)
