"""The race gate runs detector lanes, which prove themselves on every run, and gives one verdict over them.

Every run checks the lane names in BUILD.toml, so importing this package loads no lane.
"""

import importlib
import os
import pkgutil
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arena.gates.races.lanes import AnyLane
    from arena.gates.races.table import Race
    from arena.result import Result

COMMANDS = {"races": "run the race detector lanes over touched files"}

Programs = tuple[tuple[str, ...], ...]
"""A lane needs these programs on PATH. Any one program of each inner tuple will do."""

C_COMPILERS = ("gcc", "clang", "cc")


class _Lanes(Mapping[str, Programs]):
    """This mapping gives the programs that each lane needs.

    The keys come from the directory names in lanes/, so listing them imports no lane.
    """

    def __iter__(self) -> Iterator[str]:
        folders = pkgutil.iter_modules([str(Path(__file__).with_name("lanes"))])
        return (folder.name.replace("_", "-") for folder in folders)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(name == lane for lane in self)

    def __getitem__(self, name: str) -> Programs:
        return self.load(name).programs

    def load(self, name: str) -> "AnyLane":
        if name not in self:
            raise KeyError(name)
        lane: AnyLane = importlib.import_module(f"{__name__}.lanes.{name.replace('-', '_')}").LANE
        return lane


LANES = _Lanes()


def find_program(env: Mapping[str, str], *choices: str) -> str | None:
    """Return the path of the first of `choices` on `env`'s PATH."""
    found = (shutil.which(name, path=env.get("PATH", os.defpath)) for name in choices if name)
    return next(filter(None, found), None)


def missing_programs(lane: str, env: Mapping[str, str] = os.environ) -> list[str]:
    """Return what `lane` needs and PATH lacks, such as `["g++ or clang++"]`."""
    return absent_programs(LANES[lane], env)


def absent_programs(programs: Programs, env: Mapping[str, str]) -> list[str]:
    return [" or ".join(choices) for choices in programs if not find_program(env, *choices)]


def run_target(race: "Race", *, root: Path, files: Sequence[str]) -> "Result":
    """Run `race` in the worktree `root`. `files` are relative to `root`, and all count as wholly touched."""
    from arena.gates.races import gate

    return gate.run_target(race, root, files)
