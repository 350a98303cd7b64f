"""The protocol of a lane. Each module here is one, named after it: `go-race` is go_race.py."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from arena.errors import ArenaError, did_you_mean
from arena.races.job import Job
from arena.races.model import Budget, Execution, Plan, Source
from arena.races.names import LANES

# A lane may keep more of its parse than the runner reads.
S = TypeVar("S", bound=Source)


class Lane(Protocol[S]):
    """A lane reports, and raises LaneError where it cannot. The runner alone gives verdicts."""

    NAME: str
    SUFFIXES: tuple[str, ...]
    BUDGET: Budget
    # Liveness: the folder that holds the planted defects and their twin.
    FIXTURES: Path

    def lint(self, job: Job) -> Mapping[Path, S]:
        """Parse each touched file. The runner keeps the findings that are on touched lines."""

    def plan(self, job: Job, sources: Mapping[Path, S]) -> Plan:
        """Say what exercises the touched files, and which of them nothing reaches."""

    def detect(self, job: Job, sources: Mapping[Path, S], plan: Plan) -> Execution:
        """Run the plan under the detector and the budget."""


AnyLane = Lane[Any]


def load(name: str) -> AnyLane:
    if name not in LANES:
        raise ArenaError(f'unknown lane "{name}".{did_you_mean(name, LANES)}')
    return cast(AnyLane, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
