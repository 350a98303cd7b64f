"""The lines that ran, from the counters that programs left below one folder (their GCOV_PREFIX)."""

import os
import re
from pathlib import Path

from arena.races.job import Job
from arena.races.model import LaneError, Step
from arena.races.names import find_program

_LINE = re.compile(r"^ *(?:-: +0:Source:(?P<source>.+)|[1-9]\d*\*?: *(?P<line>\d+):)", re.M)
# clang writes the files of these versions of GCC, in a way that only its own reader takes.
_CLANG_VERSIONS = (b"402*", b"408*", b"B11*")


def executed_lines(job: Job, counters: Path) -> dict[Path, set[int]]:
    executed: dict[Path, set[int]] = {}
    for data in sorted(counters.rglob("*.gcda")):
        # The compiler left the notes where the counters would have gone without the prefix.
        notes = Path("/", data.relative_to(counters)).with_suffix(".gcno")
        if not notes.is_file():
            continue
        data.with_suffix(".gcno").symlink_to(notes)
        listing = job.check(Step("gcov", (*_reader(job, notes), "--stdout", str(data)), job.root))
        for source, lines in _by_source(listing).items():
            if file := _find(source, (job.root, *notes.parents)):
                executed.setdefault(file, set()).update(lines)
    return executed


def _reader(job: Job, notes: Path) -> tuple[str, ...]:
    """gcov reads only the files of its own version, which the notes state after their magic number."""
    with notes.open("rb") as file:
        header = file.read(8)
    version = header[4:] if header.startswith(b"gcno") else header[:3:-1]
    if version in _CLANG_VERSIONS and (llvm := find_program(job.env, "llvm-cov")):
        return llvm, "gcov"
    major = (version[0] - ord("A")) * 10 + version[1] - ord("0") if len(version) == 4 else 0
    if version not in _CLANG_VERSIONS[:2] and (gcov := find_program(job.env, f"gcov-{major}", "gcov")):
        return (gcov,)
    raise LaneError(f"not found on PATH: {'llvm-cov' if version in _CLANG_VERSIONS else 'gcov'}")


def _by_source(listing: str) -> dict[str, list[int]]:
    by_source: dict[str, list[int]] = {}
    lines: list[int] = []
    for found in _LINE.finditer(listing):
        if found["source"]:
            lines = by_source.setdefault(found["source"], [])
        else:
            lines.append(int(found["line"]))
    return by_source


def _find(source: str, folders: tuple[Path, ...]) -> Path | None:
    """clang names a source as its command line did, from a folder that it does not record."""
    paths = (os.path.join(folder, source) for folder in folders)
    return next((Path(path).resolve() for path in paths if os.path.isfile(path)), None)
