"""Run the race gate's lint rules over code that others wrote, and list every hit for a person to judge.

python benchmarks/race_lint.py              the standard libraries of Go, Python and C++ on this machine
python benchmarks/race_lint.py FOLDER…      any other code
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from arena.gates.races import LANES, lanes
from arena.gates.races.job import LaneJob
from arena.gates.races.model import Defect, LaneError, Touched

_NOT_THE_LIBRARY = {"site-packages", "testdata"}


def main(folders: list[str]) -> None:
    for name in (name for name in LANES if lanes.load(name).has_lint_rules):
        lane = lanes.load(name)
        for root in [Path(folder).resolve() for folder in folders] or [_standard_library(name)]:
            files = sorted(_sources(root, lane, headers=name == "cpp-tsan" and not folders))
            hits, unread = _lint(lane, root, files)
            print(f"{name}: {root}: {len(files) - unread} files read, {unread} do not parse")
            for kind, count in sorted(Counter(hit.kind for hit in hits).items()):
                print(f"  {kind}: {count}")
                for place in (hit.accesses[0] for hit in hits if hit.kind == kind):
                    assert place.file is not None  # A lint hit is always in a file that was read.
                    text = place.file.read_text(errors="replace").split("\n")[place.line - 1].strip()
                    print(f"    {place.file.relative_to(root)}:{place.line}: {text}")


def _standard_library(lane: str) -> Path:
    if lane == "go-race":
        return Path(_output("go", "env", "GOROOT"), "src").resolve()
    if lane == "cpp-tsan":
        return Path("/usr/include/c++", _output("g++", "-dumpversion"))
    return Path(sysconfig.get_path("stdlib")).resolve()


def _output(*argv: str) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def _sources(root: Path, lane: lanes.AnyLane, *, headers: bool) -> Iterator[Path]:
    """With `headers` every file counts, since C++'s have no suffix."""
    for file in root.rglob("*"):
        own = _NOT_THE_LIBRARY.isdisjoint(file.relative_to(root).parts)
        if own and file.is_file() and (headers or file.suffix in lane.suffixes):
            yield file


def _lint(lane: lanes.AnyLane, root: Path, files: list[Path]) -> tuple[list[Defect], int]:
    """The findings, and the number of files that do not parse."""
    with tempfile.TemporaryDirectory() as scratch:
        touched = tuple(map(Touched, files))
        job = LaneJob(
            root=root,
            top=root,
            touched=touched,
            budget=lane.budget,
            env=os.environ,
            scratch=Path(scratch),
            shared=Path(scratch),
        )
        try:
            sources = lane.parse(job) if files else {}
            return [finding for file in files for finding in sources[file].findings], 0
        except LaneError as error:
            if not error.reason.startswith("does not parse"):
                raise
    if len(files) == 1:
        return [], 1
    parts = [_lint(lane, root, [file]) for file in files]
    return [hit for hits, _ in parts for hit in hits], sum(unread for _, unread in parts)


if __name__ == "__main__":
    main(sys.argv[1:])
