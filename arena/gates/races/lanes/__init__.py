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
    """A lane reports, and raises LaneError where it cannot. The runner alone gives verdicts."""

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
    """Whether a file, given relative to the project, is a test. Only a test can excuse what was detected."""
    has_lint_rules: bool = False
    needs_parallelism: bool = False
    """Whether it can find nothing unless two things run at once."""
    is_default: bool = True
    """Whether it runs, and must pass, when neither `--lane` nor a `[[race]]` table names it."""

    @property
    def name(self) -> str:
        return self.folder.name.replace("_", "-")


AnyLane = Lane[Any]


def load(name: str) -> AnyLane:
    if name not in LANES:
        raise ArenaError(f'unknown lane "{name}".{did_you_mean(name, LANES)}')
    return LANES.load(name)
