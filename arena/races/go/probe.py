"""Coverage that hides no race.

Go's own counters are atomic under `-race`, so they order the goroutines that pass through them, and it does
not count test files. Instead an overlay gives each function a first statement that the detector cannot see.
It leaves a mark only in a binary whose detector is on and reports to the run's folder.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from arena.races.go.syntax import GoSource
from arena.races.model import Execution
from arena.races.tsan import LOG_NAME

_IMPORTS = '; import (_@runtime "runtime"; _@strconv "strconv"; _@strings "strings"; _@syscall "syscall")'
_RECORDER = Path(__file__).with_name("recorder.go.in")


def write_overlay(sources: Mapping[Path, GoSource], folder: Path) -> Path:
    """The file to give to `-overlay`. Every line keeps its number."""
    recorder = _RECORDER.read_text().replace("$LOG", LOG_NAME)
    replaced = {}
    for number, (file, source) in enumerate(sources.items()):
        if source.functions:
            copy = folder / f"overlay-{number}.go"
            copy.write_bytes(_instrumented(file.read_bytes(), source, number, recorder))
            replaced[str(file)] = str(copy)
    overlay = folder / "overlay.json"
    overlay.write_text(json.dumps({"Replace": replaced}))
    return overlay


def read_marks(sources: Mapping[Path, GoSource], folder: Path) -> Execution:
    files = list(sources)
    marks = [[int(field) for field in mark.name.split("-")[1:]] for mark in folder.glob("entered-*")]
    return Execution(
        entered=frozenset((files[file], sources[files[file]].functions[at].first) for file, at, _ in marks),
        parallelism=max((cpus for _, _, cpus in marks), default=0),
        runs=1 if marks else 0,
    )


def _instrumented(code: bytes, source: GoSource, number: int, recorder: str) -> bytes:
    ending = recorder.replace("$FILE", str(number)).replace("$FUNCTIONS", str(len(source.bodies)))
    insertions = [
        (source.clause, _IMPORTS),
        *(
            (offset, f"_@mark({index}, 1);" if function.name == "init" else f"_@enter({index});")
            for index, (offset, function) in enumerate(zip(source.bodies, source.functions, strict=True))
        ),
        (len(code), "\n" + ending),
    ]
    pieces = []
    start = 0
    for offset, text in insertions:
        pieces += [code[start:offset], text.replace("@", f"arena{number}_").encode()]
        start = offset
    return b"".join(pieces)
