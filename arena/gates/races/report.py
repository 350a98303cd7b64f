"""This module formats an outcome as one line, text, JSON or findings. Paths are shown relative to `base`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.gates.races.model import (
    Defect,
    DefectSide,
    Frame,
    Gap,
    LaneError,
    LaneOutcome,
    RaceVerdict,
    decide,
    is_own,
)
from arena.result import Code, Finding, Severity
from arena.text import listed, one_line, plural

SEED_VARIABLE = "ARENA_RACE_SEED"

_OUTPUT_LINES = 40
_NAMES_SHOWN = 20
_STALE = "this excuse lifted nothing; delete it"


@attrs.frozen
class Check:
    """A check is one part of a lane's validation."""

    name: str
    problem: str = ""
    """The problem is empty if the check passed."""
    error: LaneError | None = None
    """The error says why the check could not be made."""


def reason(outcome: LaneOutcome, base: Path) -> str:
    execution = outcome.execution
    if decide(outcome) is RaceVerdict.DEFECT:
        first = execution.defects[0]
        places = " and ".join(dict.fromkeys(_place(access, base) for access in first.accesses))
        return plain(f"{first.kind} at {places}{_more(len(execution.defects), 'defect')}")
    if execution.error:
        return plain(execution.error.reason)
    if outcome.dead:
        return plain(outcome.dead)
    files = plural(len(outcome.files), "file")
    excused = f"; {plural(outcome.excused, 'finding')} excused" if outcome.excused else ""
    if outcome.lint_only:
        return f"{files}; nothing was run{excused}"
    if outcome.gaps:
        return plain(_gap(outcome.gaps[0], base) + _more(len(outcome.gaps), "gap"))
    if not execution.runs:
        return "nothing ran under the detector"
    if outcome.lent and not execution.contact:
        return "no run sent a command to the lent server"
    runs = plural(execution.runs, "run")
    runs += f" at {execution.parallelism}-way parallelism" if outcome.needs_parallelism else ""
    if decide(outcome) is not RaceVerdict.CLEAN:
        return f"{runs}, where 2-way is the least that can show a race"
    perturbed = f", and {execution.perturbed} perturbed" if execution.perturbed else ""
    return f"{files}, {runs}{perturbed}; the planted defect was caught{excused}"


def text(outcome: LaneOutcome, base: Path, again: str = "") -> str:
    """Format an outcome for the terminal. `again` is the command that repeats this run."""
    head = f"{outcome.lane}: {decide(outcome)}: {reason(outcome, base)}"
    return _lines([head, *_details(outcome, base, again)])


def as_json(outcome: LaneOutcome, base: Path, again: str = "") -> dict[str, Any]:
    execution = outcome.execution
    return {
        "lane": outcome.lane,
        "verdict": decide(outcome).value,
        "reason": reason(outcome, base),
        "defects": [_defect_json(defect, outcome.lane, base, again) for defect in execution.defects],
        "advice": [_defect_json(finding, outcome.lane, base, again) for finding in outcome.advice],
        "files": [shown(file, base) for file in outcome.files],
        "unexercised": [
            {
                "file": shown(gap.file, base),
                "function": gap.function and gap.function.name,
                "line": gap.line,
            }
            for gap in outcome.gaps
        ],
        "runs": execution.runs,
        "perturbed": execution.perturbed,
        "parallelism": execution.parallelism,
        "excused": outcome.excused,
        "excuses": [
            {
                "file": shown(excuse.file, base),
                "line": excuse.line,
                "reason": excuse.reason,
                "covers": [*excuse.covers],
            }
            for excuse in outcome.excuses
        ],
        "notes": sorted(execution.notes),
        "output": "\n".join(_excerpt(execution.error.output)) if execution.error else "",
        "seconds": round(outcome.seconds, 2),
    }


def findings(outcome: LaneOutcome, unread: Mapping[Path, str], base: Path) -> Iterator[Finding]:
    """Yield the warnings and notes of a `[[race]]` target."""
    for excuse in outcome.excuses:
        if excuse.covers:
            continue
        yield Finding(
            severity=Severity.WARNING,
            code=Code.STALE_EXCUSE,
            message=_STALE,
            page=shown(excuse.file, base),
            line=excuse.line,
            content=excuse.reason,
        )
    for file, why in unread.items():
        page = shown(file, base)
        yield Finding(
            severity=Severity.WARNING, code=Code.UNREAD_SOURCE, message=why, page=page, content=outcome.lane
        )
    for finding in outcome.advice:
        place = finding.accesses[0]
        yield Finding(
            severity=Severity.NOTE,
            message=f"{finding.kind}: {finding.message}",
            page=shown(place.file or base, base),
            line=place.line,
        )
    yield from (Finding(severity=Severity.NOTE, message=note) for note in sorted(outcome.execution.notes))


def unread_text(unread: Mapping[Path, str], base: Path) -> str:
    by_reason: dict[str, list[str]] = {}
    for file, why in unread.items():
        by_reason.setdefault(why, []).append(shown(file, base))
    return _lines([f"unread ({why}): {listed(names, _NAMES_SHOWN)}" for why, names in by_reason.items()])


def validation_text(lane: str, checks: Sequence[Check]) -> str:
    lines = [f"{lane}: {'quarantined' if any(check.problem for check in checks) else 'valid'}"]
    for check in checks:
        lines.append(f"  FAIL {check.name}: {check.problem}" if check.problem else f"  ok   {check.name}")
        lines += [f"  | {line}" for line in _excerpt(check.error.output if check.error else "")]
    return _lines(lines)


def validation_json(lane: str, checks: Sequence[Check]) -> dict[str, Any]:
    entries = [{"name": check.name, "ok": not check.problem, "reason": check.problem} for check in checks]
    return {"lane": lane, "ok": all(entry["ok"] for entry in entries), "checks": entries}


def plain(line: str) -> str:
    """Return `line` with nothing in it that a terminal would obey."""
    return one_line(line.expandtabs(4))


def shown(file: Path, base: Path) -> str:
    return os.fspath(file.relative_to(base) if file.is_relative_to(base) else file)


def _details(outcome: LaneOutcome, base: Path, again: str) -> Iterator[str]:
    for defect in outcome.execution.defects:
        origin = "lint" if defect.lint else f"seen {plural(defect.seen, 'time')}"
        yield f"  {defect.kind} ({origin}): {defect.message}"
        for access in defect.accesses:
            yield f"    {_place(access, base)}: {access.what}{access.function and ' in '}{access.function}"
            # The frames outside the project are in the JSON report.
            callers = (_place(frame, base) for frame in access.stack if is_own(frame.file, base))
            yield from (
                f"      from {place}" for place in dict.fromkeys(callers) if place != _place(access, base)
            )
        replay = _replay(defect, again)
        if replay:
            yield f"    seed {defect.seed}; try it again with: {replay}"
    if len(outcome.gaps) > 1 or outcome.execution.defects or outcome.dead:
        yield from (f"  {_gap(gap, base)}" for gap in outcome.gaps)
    for finding in outcome.advice:
        yield f"  advice: {_place(finding.accesses[0], base)}: {finding.kind}: {finding.message}"
    for excuse in outcome.excuses:
        place = f"{shown(excuse.file, base)}:{excuse.line}"
        if excuse.covers:
            yield f"  excused: {place}: {', '.join(excuse.covers)}: {excuse.reason}"
        else:
            yield f"  warning: {place}: {_STALE}"
    yield from (f"  note: {note}" for note in sorted(outcome.execution.notes))
    if error := outcome.execution.error:
        yield from (f"  | {line}" for line in _excerpt(error.output))


def _defect_json(defect: Defect, lane: str, base: Path, again: str) -> dict[str, Any]:
    def place(at: DefectSide | Frame) -> dict[str, Any]:
        return {"file": at.file and shown(at.file, base), "line": at.line, "function": at.function}

    return {
        "lane": lane,
        "kind": defect.kind,
        "source": "lint" if defect.lint else "detector",
        "message": defect.message,
        "accesses": [
            {"what": access.what, **place(access), "stack": list(map(place, access.stack))}
            for access in defect.accesses
        ],
        "seen": defect.seen,
        "seed": defect.seed or None,
        "replay": _replay(defect, again),
    }


def _replay(defect: Defect, again: str) -> str | None:
    return f"{SEED_VARIABLE}={defect.seed} {again}" if defect.seed and again else None


def _gap(gap: Gap, base: Path) -> str:
    if gap.spawn:
        return f"{shown(gap.file, base)}:{gap.line}: this starts a thread or a task, and never ran"
    if gap.function:
        return f"{shown(gap.file, base)}:{gap.function.first}: {gap.function.name} {gap.why or 'never ran'}"
    return f"{shown(gap.file, base)}: {gap.why or 'none of its functions ran'}"


def _place(at: DefectSide | Frame, base: Path) -> str:
    return f"{shown(at.file, base)}:{at.line}" if at.file else "an unknown line"


def _lines(lines: Sequence[str]) -> str:
    return "".join(plain(line).rstrip() + "\n" for line in lines)


def _excerpt(output: str) -> list[str]:
    lines = output.splitlines()
    left_out = len(lines) - _OUTPUT_LINES
    half = _OUTPUT_LINES // 2
    return [*lines[:half], f"… {plural(left_out, 'line')} …", *lines[-half:]] if left_out > 0 else lines


def _more(number: int, noun: str) -> str:
    return f" (and {plural(number - 1, f'more {noun}')})" if number > 1 else ""
