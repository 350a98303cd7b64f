"""This module defines what a lane is asked to do, and the one way in which a lane runs commands."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import attrs

from arena import process
from arena.gates.races.model import Budget, Defect, LaneError, LaneStep, TimedOut, Touched, is_own
from arena.lend import CannotLend, Loan, lent_server
from arena.process import Keeper, clock, scrubbed
from arena.run.services.tmux.client import NoServer, TmuxError
from arena.run.services.tmux.server import default_socket
from arena.run.services.tmux.witness import read_log


@attrs.frozen(kw_only=True)
class LaneRequest:
    """A request gives one lane its touched files, and says how to exercise them."""

    root: Path
    """Commands start in this directory."""
    top: Path
    """A lane may look for its project as far up as this directory."""
    touched: tuple[Touched, ...]
    budget: Budget
    env: Mapping[str, str]
    commands: tuple[tuple[str, ...], ...] = ()
    """The user's own commands replace the lane's builds and runs."""
    programs: bool = False
    """If this is true, touched programs that are not tests run too."""
    lend: str | None = None
    """Each run is lent a server under this artifact name. None means that no server is lent."""
    seed: int = 0
    """A seed other than 0 is the only one that is tried. With 0, the usual series of seeds is tried."""
    lint_only: bool = False

    def relative(self, file: Path) -> Path:
        return Path(os.path.relpath(file, self.top))

    def is_own(self, file: Path) -> bool:
        return is_own(file, self.top)

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(touched.path for touched in self.touched)

    @property
    def program_files(self) -> frozenset[Path]:
        """The program of each of these files may run, though it is not a test."""
        return frozenset(touched.path for touched in self.touched if self.programs and touched.is_changed)


@attrs.frozen(kw_only=True)
class LaneJob(LaneRequest):
    """A job is a request that has started: it has a private directory, and its clock is running."""

    scratch: Path
    shared: Path
    """The lane's fixtures use this directory too, so it holds what is slow to build."""
    is_excused: Callable[[Defect], bool] = lambda _: False
    started: float = attrs.field(factory=clock.now)

    @property
    def seconds_allowed(self) -> float:
        return process.scaled(self.budget.deadline)

    @property
    def seconds_left(self) -> float:
        return max(self.seconds_allowed - (clock.now() - self.started), 0)

    @property
    def given_steps(self) -> tuple[LaneStep, ...]:
        return tuple(LaneStep(f"`{' '.join(argv)}`", argv, self.root) for argv in self.commands)

    def nearest(self, file: Path, *markers: str) -> list[Path]:
        """Return the directories from `file` up to `top` that hold one of `markers`, innermost first."""
        folders = (folder for folder in file.parents if folder.is_relative_to(self.top))
        return [folder for folder in folders if any((folder / marker).is_file() for marker in markers)]

    def run(
        self, step: LaneStep, env: Mapping[str, str], keeper: process.Keeper | None = None
    ) -> process.Finished:
        """Run `step` in the time that is left. Raise LaneError unless it exits, with any exit code."""
        left = self.seconds_left
        # Go trusts a PWD that leads here through a symlink, and then no path would match its overlay.
        env = {**env, "PWD": str(step.cwd)}
        finished = process.run(step.argv, cwd=step.cwd, deadline=left, env=env, keeper=keeper, keep_tail=True)
        if finished.ending is process.Ending.DEADLINE:
            missed = process.missed_deadline(clock.now() - self.started, self.seconds_allowed)
            raise TimedOut(f"timed out in {step.label}: {missed}", finished.output)
        if finished.returncode is None or finished.returncode < 0:
            raise LaneError(f"{step.label} {finished.problem}", finished.output)
        return finished

    def check(self, step: LaneStep, env: Mapping[str, str] | None = None) -> str:
        """Run a step that must succeed, with `env` added, and return its stdout."""
        finished = self.run(step, {**self.env, **(env or {})})
        if not finished.ok:
            raise LaneError(f"{step.label} {finished.problem}", finished.output)
        return finished.stdout.decode(errors="surrogateescape")

    def build(self, step: LaneStep, env: Mapping[str, str]) -> str:
        """Run a step as `check` does, but away from the user's tmux, since a build may run tests."""
        with stage(None, self.root, {**self.env, **env}) as place:
            return attrs.evolve(self, env=place.env).check(step)


@attrs.frozen
class Stage:
    """A stage isolates one run.

    The processes that the run starts end with the stage, and plain `tmux` does not reach the user's server.
    """

    env: Mapping[str, str]
    keeper: Keeper
    loan: Loan | None = None

    def was_contacted(self) -> bool:
        """Return whether the lent server saw a command, or was stopped by one."""
        try:
            return self.loan is not None and bool(read_log(self.loan.server, None).commands)
        except NoServer:
            return True
        except TmuxError as error:
            raise LaneError(f"the lent server could not be read: {error}") from None


@contextlib.contextmanager
def stage(lend: str | None, cwd: Path, env: Mapping[str, str]) -> Iterator[Stage]:
    """Set up one run. With `lend`, the run gets a fresh tmux server under that artifact name."""
    if lend is None:
        with Keeper() as keeper:
            private = keeper.make_folder(Path(tempfile.gettempdir()))
            yield Stage(scrubbed(private, env), keeper)
        return
    added = {name: value for name, value in env.items() if os.environ.get(name) != value}
    try:
        with lent_server(lend, cwd=cwd, env=added) as loan:
            # An example with no adapter looks for the default socket.
            default_socket(Path(loan.env["TMUX_TMPDIR"])).symlink_to(loan.socket)
            yield Stage(loan.env, loan.keeper, loan)
    except CannotLend as trouble:
        raise LaneError(f"no server could be lent: {trouble}") from None
