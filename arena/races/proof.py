"""The three checks by which a lane earns its verdicts.

A lane's fixtures are small projects: `twin`, and one or more whose names begin with `planted`. Their files
end in `.in`, so that no tool takes them for the project's own code. A comment `planted: KIND` marks each line
at which the detector must report a defect.
"""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.process import Keeper
from arena.races.examine import examine
from arena.races.job import Request
from arena.races.lanes import AnyLane
from arena.races.model import Budget, LaneError, Outcome, Touched, Verdict
from arena.races.report import excerpt, plain, reason
from arena.races.verdict import decide

_MARK = re.compile(r"planted: ([a-z-]+)")


@attrs.frozen
class Check:
    """`problem` is empty if it held. With an `error`, it could not be made."""

    name: str
    problem: str = ""
    error: LaneError | None = None


def planted_is_caught(lane: AnyLane, env: Mapping[str, str], budget: Budget) -> Check:
    name = "planted defect caught"
    fixtures = sorted(lane.FIXTURES.glob("planted*"))
    if not fixtures or not all(any(_marks(fixture)) for fixture in fixtures):
        return Check(name, "it ships no planted defect")
    for fixture in fixtures:
        outcome, _ = _try(lane, fixture, env, budget)
        if error := outcome.execution.error:
            cause = LaneError(f"its planted defect could not be run: {error.reason}", error.output)
            return Check(name, cause.reason, cause)
        caught = {
            (defect.kind, access.file.name, access.line)
            for defect in outcome.execution.defects
            for access in defect.accesses
            if access.file and not defect.lint
        }
        if missed := sorted({mark[0] for mark in _marks(fixture) if mark not in caught}):
            return Check(name, f"the detector did not report its planted {', '.join(missed)}")
    return Check(name)


def twin_is_clean(lane: AnyLane, env: Mapping[str, str], budget: Budget) -> Check:
    name = "twin clean"
    if not (lane.FIXTURES / "twin").is_dir():
        return Check(name, "it ships no correctly synchronised twin")
    outcome, folder = _try(lane, lane.FIXTURES / "twin", env, budget)
    if (verdict := decide(outcome)) is Verdict.CLEAN:
        return Check(name)
    return Check(name, f"its twin is {verdict}: {reason(outcome, folder)}", outcome.execution.error)


def absence_is_noticed(lane: AnyLane, env: Mapping[str, str], budget: Budget) -> Check:
    name = "no verdict without the toolchain"
    for fixture in sorted(lane.FIXTURES.glob("*/")):
        outcome, _ = _try(lane, fixture, {**env, "PATH": str(fixture)}, budget)
        if (verdict := decide(outcome)) in (Verdict.CLEAN, Verdict.DEFECT):
            return Check(name, f"with nothing on PATH it calls its fixture {fixture.name} {verdict}")
    return Check(name)


def validate(lane: AnyLane, env: Mapping[str, str], budget: Budget) -> list[Check]:
    return [check(lane, env, budget) for check in (planted_is_caught, twin_is_clean, absence_is_noticed)]


def text(lane: str, checks: Sequence[Check]) -> str:
    lines = [f"{lane}: {'quarantined' if any(check.problem for check in checks) else 'valid'}"]
    for check in checks:
        lines.append(f"  FAIL {check.name}: {check.problem}" if check.problem else f"  ok   {check.name}")
        lines += [f"  | {line}" for line in excerpt(check.error.output if check.error else "")]
    return "".join(plain(line) + "\n" for line in lines)


def as_json(lane: str, checks: Sequence[Check]) -> dict[str, Any]:
    entries = [{"name": check.name, "ok": not check.problem, "reason": check.problem} for check in checks]
    return {"lane": lane, "ok": all(entry["ok"] for entry in entries), "checks": entries}


def _marks(fixture: Path) -> Iterator[tuple[str, str, int]]:
    for file in fixture.glob("*.in"):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if mark := _MARK.search(line):
                yield mark[1], file.stem, number


def _try(lane: AnyLane, fixture: Path, env: Mapping[str, str], budget: Budget) -> tuple[Outcome, Path]:
    with Keeper() as keeper:
        folder = keeper.make_folder(Path(tempfile.gettempdir()).resolve(), "arena-fixture-")
        for file in fixture.glob("*.in"):
            (folder / file.stem).write_bytes(file.read_bytes())
        touched = tuple(Touched(file) for file in sorted(folder.iterdir()) if file.suffix in lane.SUFFIXES)
        return examine(
            lane, Request(root=folder, top=folder, touched=touched, budget=budget, env=env)
        ), folder
