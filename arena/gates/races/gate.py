"""The gate has two entry points: `Gate` for `arena races`, and `run_target` for one `[[race]]` target.

`Gate` runs every lane over a path.
"""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.config import globs
from arena.errors import ArenaError
from arena.gates.races import LANES, lanes, report, touched
from arena.gates.races.job import LaneRequest
from arena.gates.races.lanes import AnyLane
from arena.gates.races.model import Budget, LaneOutcome, RaceVerdict, Touched, decide, worst
from arena.gates.races.runner import run_lane
from arena.gates.races.table import Race
from arena.result import Code, Result, failed, passed
from arena.text import plural
from arena.workspace.checkout import repository_of

# These languages have threads or tasks, but no lane. A touched file in one of them is reported as unread.
_OTHER_SOURCES = (
    *(".m", ".mm", ".java", ".kt", ".scala", ".groovy", ".clj", ".fs", ".vb", ".dart", ".rb"),
    *(".vue", ".svelte", ".pyx", ".zig", ".nim", ".cu", ".cppm", ".ixx"),
    *(".ex", ".exs", ".erl", ".hs", ".ml", ".jl", ".lua", ".php", ".pl", ".sh", ".bash"),
)


@attrs.frozen(kw_only=True)
class RaceOptions:
    """These are the options of `arena races`. Where a part of the budget is None, each lane uses its own."""

    path: Path
    since: str | None = None
    lane_names: Sequence[str] = ()
    exclude: Sequence[str] = ()
    command: tuple[str, ...] = ()
    programs: bool = False
    lend: bool = False
    lint_only: bool = False
    require: bool = False
    """If this is true, a touched source file that no lane examined fails the run."""
    repetitions: int | None = None
    cpus: tuple[int, ...] | None = None
    deadline: float | None = None

    @property
    def folder(self) -> Path:
        path = self.path.resolve()
        return path if path.is_dir() else path.parent

    @property
    def base(self) -> Path:
        """Paths are shown relative to this directory, and the user's command starts in it."""
        return Path.cwd() if self.folder.is_relative_to(Path.cwd()) else self.folder

    def budget(self, lane: AnyLane) -> Budget:
        given = {name: getattr(self, name) for name in attrs.fields_dict(Budget)}
        return attrs.evolve(
            lane.budget, **{name: value for name, value in given.items() if value is not None}
        )

    def again(self, lane: str) -> str:
        """Return the command line that repeats this run for `lane` alone."""
        words = ["arena", "races", *([] if self.path == Path() else [str(self.path)]), f"--lane={lane}"]
        words += [f"--since={self.since}"] if self.since else []
        words += [f"--exclude={pattern}" for pattern in self.exclude]
        words += [f"--command={shlex.join(self.command)}"] if self.command else []
        words += [f"--cpus={','.join(map(str, self.cpus))}"] if self.cpus else []
        words += [f"--deadline={self.deadline:g}"] if self.deadline else []
        words += ["--programs"] if self.programs else []
        words += ["--lend"] if self.lend else []
        return shlex.join(words)


class Gate:
    """A gate is one run of `arena races`."""

    def __init__(self, options: RaceOptions) -> None:
        self.options = options
        self.outcomes: list[LaneOutcome] = []
        self.unread: dict[Path, str] = {}
        """This maps each touched source file that was not examined to the reason."""
        self._seed = _seed()
        self._shares: list[tuple[AnyLane, tuple[Touched, ...]]] = []
        all_lanes = [lanes.load(name) for name in dict.fromkeys([*options.lane_names, *LANES])]
        files = _find_touched(options, all_lanes)
        for lane in all_lanes:
            share = tuple(file for file in files if file.path.suffix in lane.suffixes)
            why_skipped = self._why_skipped(lane)
            if why_skipped:
                for file in share:
                    if file.is_changed:
                        self.unread.setdefault(file.path, why_skipped)
            elif share:
                self._shares.append((lane, share))
        # Two lanes may read one language.
        for _, share in self._shares:
            for file in share:
                self.unread.pop(file.path, None)
        self.unread |= {file.path: "no lane reads it" for file in files if file.path.suffix in _OTHER_SOURCES}
        if options.command and len(self._shares) > 1:
            names = ", ".join(lane.name for lane, _ in self._shares)
            raise ArenaError(
                f"--command: the touched files belong to several lanes ({names}). Choose one with --lane."
            )

    def _why_skipped(self, lane: AnyLane) -> str:
        """Return why `lane` is skipped, or "" if it should run."""
        options = self.options
        if options.lint_only and not lane.has_lint_rules:
            return f"{lane.name} has no lint rules"
        if options.lane_names:
            return "" if lane.name in options.lane_names else f"--lane leaves out {lane.name}"
        return "" if lane.is_default else f"{lane.name} runs only with --lane"

    def run(self) -> Iterator[LaneOutcome]:
        options = self.options
        for lane, share in self._shares:
            request = LaneRequest(
                root=options.base if options.command else options.folder,
                top=repository_of(options.folder) or options.base,
                touched=share,
                budget=options.budget(lane),
                env=dict(os.environ),
                commands=(options.command,) if options.command else (),
                programs=options.programs,
                lend=lane.name if options.lend else None,
                seed=self._seed,
                lint_only=options.lint_only,
            )
            outcome = run_lane(lane, request)
            self.outcomes.append(outcome)
            yield outcome

    def conclude(self) -> tuple[RaceVerdict, str]:
        """Return the verdict of the whole run, and its reason."""
        options = self.options
        unread = f"{plural(len(self.unread), 'touched file')} went unread"
        if self.outcomes:
            verdict = worst(map(decide, self.outcomes))
            if options.require and self.unread and not verdict.fails:
                return RaceVerdict.INSUFFICIENT, unread
            outcome = next(outcome for outcome in self.outcomes if decide(outcome) is verdict)
            return verdict, f"{outcome.lane}: {report.reason(outcome, options.base)}"
        if self.unread:
            fails = options.require or options.since is None
            return (
                RaceVerdict.INSUFFICIENT if fails else RaceVerdict.UNREAD,
                f"nothing was examined, and {unread}",
            )
        if options.since is None:
            return RaceVerdict.INSUFFICIENT, f"{options.path} holds no file that a lane reads"
        verdict = RaceVerdict.LINTED if options.lint_only else RaceVerdict.CLEAN
        return verdict, f"no file that a lane reads has changed since {options.since}"

    def summary(self) -> dict[str, Any]:
        """Return the report that `--json` prints."""
        options = self.options
        base = options.base
        entries = [report.as_json(outcome, base, options.again(outcome.lane)) for outcome in self.outcomes]
        verdict, reason = self.conclude()
        return {
            "schema": 1,
            "verdict": verdict.value,
            "reason": reason,
            "defects": [defect for entry in entries for defect in entry["defects"]],
            "unread": [
                {"file": report.shown(file, base), "reason": why} for file, why in self.unread.items()
            ],
            "lanes": entries,
        }


def _find_touched(options: RaceOptions, all_lanes: Sequence[AnyLane]) -> list[Touched]:
    path = options.path.resolve()
    if not path.exists():
        raise ArenaError(f"{options.path}: no such file or folder.")
    is_excluded = globs.matcher(tuple(options.exclude))

    def included(files: Iterable[Path]) -> list[Path]:
        return [file for file in files if not is_excluded(file.relative_to(options.base).as_posix())]

    files = included(touched.files_below(path, _source_suffixes(all_lanes)) if path.is_dir() else [path])
    if options.since is None:
        return [Touched(file) for file in files]
    found = {change.path: change for change in touched.changed_since(options.since, options.folder, files)}
    # A deleted file cannot be run, but what it leaves behind may now race, or not build.
    deleted = included(touched.deleted_since(options.since, path)) if path.is_dir() else []
    for lane in all_lanes:
        gone = [file for file in deleted if file.suffix in lane.suffixes]
        remaining = [file for file in files if file.suffix in lane.suffixes]
        for file in touched.neighbours(gone, remaining):
            found.setdefault(file, Touched(file, ranges=()))
    return [found[file] for file in files if file in found]


def _source_suffixes(all_lanes: Iterable[AnyLane]) -> tuple[str, ...]:
    return (*(suffix for lane in all_lanes for suffix in lane.suffixes), *_OTHER_SOURCES)


def _seed() -> int:
    text = os.environ.get(report.SEED_VARIABLE, "").strip()
    if text and not (text.isdecimal() and len(text) < 10):
        raise ArenaError(
            f"{report.SEED_VARIABLE}: expected a whole number of at most 9 digits, found {text!r}."
        )
    return int(text or 0)


def run_target(race: Race, root: Path, files: Sequence[str]) -> Result:
    lane = lanes.load(race.lane)
    root = root.resolve()
    paths = sorted({(root / file).resolve() for file in files if file.endswith(lane.suffixes)})
    if not paths:
        reason = f"its `files` match nothing that {lane.name} reads ({', '.join(lane.suffixes)})"
        facts = {"lane": lane.name, "verdict": RaceVerdict.INSUFFICIENT.value, "defects": []}
        return failed(Code.INSUFFICIENT, reason, facts=facts)
    others = tuple(set(_source_suffixes(map(lanes.load, LANES))) - set(lane.suffixes))
    unread = {root / file: f"{lane.name} does not read this file" for file in files if file.endswith(others)}
    repetitions = lane.budget.repetitions if race.repetitions is None else race.repetitions
    request = LaneRequest(
        root=root,
        top=root,
        touched=tuple(map(Touched, paths)),
        budget=attrs.evolve(lane.budget, repetitions=repetitions, deadline=race.deadline),
        env={**os.environ, **race.env},
        commands=race.command,
        programs=True,
        lend=race.name if race.lend else None,
        seed=_seed(),
    )
    outcome = run_lane(lane, request)
    again = shlex.join(["arena", "run", f"race:*/{race.name}"])
    facts = report.as_json(outcome, root, again)
    for shown_elsewhere in ("reason", "output", "seconds", "notes"):
        del facts[shown_elsewhere]
    evidence = {
        "seconds": outcome.seconds,
        "output": report.text(outcome, root, again),
        "facts": facts,
        "findings": tuple(report.findings(outcome, unread, root)),
    }
    verdict = decide(outcome)
    if verdict is RaceVerdict.CLEAN:
        return passed(report.reason(outcome, root), **evidence)
    return failed(Code(verdict.value), report.reason(outcome, root), **evidence)
