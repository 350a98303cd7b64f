"""What a lane is asked to do, and the one way in which it runs commands."""

import time
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena import process
from arena.races.model import Budget, LaneError, Step, Touched


@attrs.frozen(kw_only=True)
class Request:
    """The touched files of one lane, and how to exercise them.

    Commands start in `root`, and a lane may look for its project as far up as `top`. `programs` allows it to
    run what is no test. `lend` names the artifact to which each run is lent a server.
    """

    root: Path
    top: Path
    touched: tuple[Touched, ...]
    budget: Budget
    env: Mapping[str, str]
    commands: tuple[tuple[str, ...], ...] = ()
    programs: bool = False
    lend: str | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(touched.path for touched in self.touched)

    @property
    def program_files(self) -> frozenset[Path]:
        """The files whose program may run, though it is no test."""
        return frozenset(touched.path for touched in self.touched if self.programs and touched.is_changed)


@attrs.frozen(kw_only=True)
class Job(Request):
    """A request under way: it has a private folder, and its clock is running."""

    scratch: Path
    started: float = attrs.field(factory=time.monotonic)

    @property
    def given_steps(self) -> tuple[Step, ...]:
        return tuple(Step(f"`{' '.join(argv)}`", argv, self.root) for argv in self.commands)

    def nearest(self, file: Path, *markers: str) -> list[Path]:
        """The folders from `file` up to `top` that hold one of `markers`, innermost first."""
        folders = (folder for folder in file.parents if folder.is_relative_to(self.top))
        return [folder for folder in folders if any((folder / marker).is_file() for marker in markers)]

    def run(
        self, step: Step, env: Mapping[str, str], keeper: process.Keeper | None = None
    ) -> process.Finished:
        """Run `step` in the time that is left. Raises LaneError unless it exits, with any status."""
        allowed = process.scaled(self.budget.deadline)
        left = max(allowed - (time.monotonic() - self.started), 0)
        # Go believes a PWD that leads here through a link, and would then find none of its files overlaid.
        env = {**env, "PWD": str(step.cwd)}
        finished = process.run(step.argv, cwd=step.cwd, deadline=left, env=env, keeper=keeper, keep_tail=True)
        if finished.ending is process.Ending.DEADLINE:
            missed = process.missed_deadline(time.monotonic() - self.started, allowed)
            raise LaneError(f"timed out in {step.label}: {missed}", finished.output)
        if finished.returncode is None or finished.returncode < 0:
            raise LaneError(f"{step.label} {finished.problem}", finished.output)
        return finished

    def check(self, step: Step, env: Mapping[str, str] | None = None) -> str:
        """The stdout of a step that must succeed, run with `env` added."""
        finished = self.run(step, {**self.env, **(env or {})})
        if not finished.ok:
            raise LaneError(f"{step.label} {finished.problem}", finished.output)
        return finished.stdout.decode(errors="surrogateescape")
