"""A lane finds the races of one language. Each directory here has a `LANE`, its probe, and `fixtures/`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from arena.errors import ArenaError, did_you_mean
from arena.gates.races import LANES, Programs
from arena.gates.races.job import LaneJob
from arena.gates.races.model import Budget, Execution, LanePlan, ParsedFile

# A lane may keep more of its parse than the runner reads.
S = TypeVar("S", bound=ParsedFile)


@attrs.frozen(kw_only=True)
class Lane(Generic[S]):
    """A lane reports what it finds, and raises LaneError if it cannot run. Only the runner gives verdicts."""

    folder: Path
    """The lane's own directory gives it its name: `go_race` is the lane `go-race`."""
    suffixes: tuple[str, ...]
    programs: Programs
    budget: Budget
    parse: Callable[[LaneJob], Mapping[Path, S]]
    """This returns the functions, comments and lint findings of each touched file."""
    plan: Callable[[LaneJob, Mapping[Path, S]], LanePlan]
    """This returns the steps that exercise the touched files, and the files that nothing reaches."""
    detect: Callable[[LaneJob, Mapping[Path, S], LanePlan], Execution]
    """This runs the plan under the detector and the budget."""
    is_test: Callable[[Path], bool]
    """This returns whether a path, relative to the project, is a test.

    Only a test can excuse a defect that the detector found.
    """
    has_lint_rules: bool = False
    needs_parallelism: bool = False
    """This is true if the lane can find nothing unless two things run at once."""
    is_default: bool = True
    """A default lane runs, and must pass, even when neither `--lane` nor a `[[race]]` table names it."""

    @property
    def name(self) -> str:
        return self.folder.name.replace("_", "-")


AnyLane = Lane[Any]


def load(name: str) -> AnyLane:
    if name not in LANES:
        raise ArenaError(f'unknown lane "{name}".{did_you_mean(name, LANES)}')
    return LANES.load(name)
