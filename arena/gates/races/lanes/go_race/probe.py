"""This module parses Go files, compiles the lane's probe into them, and reads what the probe leaves behind.

Go's own coverage counters are atomic under `-race`, so they order the goroutines that pass through them, and
it does not count test files. Instead an overlay gives each function a first statement that the detector
cannot see. That statement leaves a mark only in a binary whose detector is on and reports to the run's
directory.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from arena.gates.races.job import LaneJob
from arena.gates.races.model import (
    Defect,
    DefectSide,
    Execution,
    Frame,
    Function,
    LaneError,
    LaneStep,
    ParsedFile,
    Spawn,
)
from arena.gates.races.stress import frame_at
from arena.gates.races.tsan import LOG_NAME
from arena.process import scaled
from arena.regex import Regex

_HERE = Path(__file__).parent
# The inspector is built for this machine, whatever the project asks of its own builds.
_PLAIN_BUILD = {"GOFLAGS": "-race=false", "GO111MODULE": "off", "GOOS": "", "GOARCH": "", "CGO_ENABLED": "0"}
_RECORDER_IMPORTS = ("runtime", "strconv", "strings", "syscall")
_WATCHER_IMPORTS = ("bytes", "os", "runtime/pprof", "strconv", "strings", "time")
# Examples run after every test, parallel ones too, and those of the last external test file run last.
_LAST_FILE = "zzzz_arena_test.go"
_LAST_EXAMPLE = "var _@finish = _@watch()\n\nfunc Example_arenaLeaks() {\n\t_@finish()\n\t// Output:\n}\n"

_GOROUTINE = Regex(r"^goroutine \d+ [^[\n]*\[(?P<state>.*)\]:\n(?P<frames>(?:.+\n?)*)", re.M)
_FRAME = Regex(
    r"^(?:created by (?P<starter>\S+).*|(?P<function>.+)\(.*\))\n\t(?P<file>.+):(?P<line>\d+)(?: .*)?$", re.M
)
_PANIC = Regex(r"^(?:panic|fatal error): (?P<message>.*?)(?: \[recovered.*\])?$", re.M)
_CONCURRENT_PANIC = Regex(
    r"(send on|close of) closed channel|concurrent map .*"
    r"|sync: (negative )?WaitGroup .*|sync: R?[Uu]nlock of .*"
)
_FAILED_TEST = Regex(r"^--- FAIL: (?P<name>\S+) .*\n(?P<log>(?:    .*\n)*)", re.M)
_LOGGED_AT = Regex(r"^ +(/.+?\.go):(\d+): ", re.M)


@attrs.frozen
class GoSource(ParsedFile):
    clause: int = 0
    """The package clause ends at this byte offset."""
    bodies: tuple[int, ...] = ()
    """Each of these offsets is just inside the body of a function."""
    sites: tuple[int, ...] = ()
    """A perturbed run may pause at these offsets, where another goroutine might matter."""
    spawn_offsets: tuple[int, ...] = ()
    """Each of these offsets is the start of the statement that holds a spawn."""
    main: int = 0
    """This offset is just inside a program's main function. It is 0 if the file has none."""


def inspect(job: LaneJob) -> dict[Path, GoSource]:
    """Parse the touched files, and also the well-formed files that share a directory with one."""
    exchange = job.scratch / "inspect.json"
    exchange.write_text(json.dumps([str(file) for file in job.files]))
    argv = ("go", "run", "main.go", "lint.go", "tickers.go", str(exchange))
    job.check(LaneStep("the Go inspector", argv, _HERE / "inspect"), _PLAIN_BUILD)
    try:
        reports = {Path(name): report for name, report in json.loads(exchange.read_bytes()).items()}
    except (ValueError, AttributeError):
        raise LaneError("the Go inspector gave no answer") from None
    for file in job.files:
        error = reports[file]["error"] if file in reports else f"{file}: could not be read"
        if error:
            raise LaneError(f"does not parse: {error.removeprefix(f'{job.root}/')}")
    return {file: _make_source(file, report) for file, report in reports.items() if not report["error"]}


def _make_source(file: Path, report: dict[str, Any]) -> GoSource:
    functions = []
    for function in report["functions"]:
        functions.append(Function(function["name"], function["first"], function["last"], function["spawns"]))
    findings = []
    for finding in report["findings"]:
        accesses = tuple(DefectSide(site["what"], file, site["line"]) for site in finding["sites"])
        findings.append(Defect(finding["kind"], finding["message"], accesses, lint=True))
    return GoSource(
        functions=tuple(functions),
        findings=tuple(findings),
        comments={int(line): text for line, text in report["comments"].items()},
        spawns=tuple(Spawn(spawn["first"], spawn["last"]) for spawn in report["spawns"]),
        spawn_offsets=tuple(spawn["statement"] for spawn in report["spawns"]),
        clause=report["clause"],
        bodies=tuple(function["body"] for function in report["functions"]),
        sites=tuple(report["sites"]),
        main=report["main"],
    )


class Overlay:
    """An overlay is the file to give to `-overlay`. Every line of the project keeps its number in it."""

    def __init__(self, sources: Mapping[Path, GoSource], folder: Path) -> None:
        self.path = folder / "overlay.json"
        self._copies: dict[str, str] = {}
        for number, (file, source) in enumerate(sources.items()):
            if source.functions:
                self._add(file, _instrument(file.read_bytes(), source, number))
        self.watch_tests({})

    def watch_tests(self, packages: Mapping[Path, str]) -> None:
        """Add the watcher to the tests of these packages. `packages` maps a directory to a package name."""
        for folder, name in packages.items():
            header = f"package {name}_test{_format_imports(_WATCHER_IMPORTS)}"
            code = f"{header}\n{_fill_template('watcher')}\n{_LAST_EXAMPLE}"
            self._add(folder / _LAST_FILE, code.replace("@", "arena_").encode())
        self.path.write_text(json.dumps({"Replace": self._copies}))

    def _add(self, file: Path, code: bytes) -> None:
        copy = self.path.with_name(f"overlay-{len(self._copies)}.go")
        copy.write_bytes(code)
        self._copies[str(file)] = str(copy)


def _instrument(code: bytes, source: GoSource, number: int) -> bytes:
    ending = _fill_template(
        "recorder",
        FILE=number,
        FUNCTIONS=len(source.bodies),
        SITES=len(source.sites) + 1,
        SPAWNS=len(source.spawns) + 1,
    )
    imports = set(_RECORDER_IMPORTS)
    if source.main:
        imports.update(_WATCHER_IMPORTS)
        ending += _fill_template("watcher")
    # Insertions at one offset keep this order.
    insertions = [(source.clause, _format_imports(imports))]
    for index, (offset, function) in enumerate(zip(source.bodies, source.functions, strict=True)):
        call = f"_@mark({index}, 1);" if function.name == "init" else f"_@enter({index});"
        insertions.append((offset, call))
    if source.main:
        insertions.append((source.main, "defer _@watch()();"))
    for index, offset in enumerate(source.sites):
        insertions.append((offset, f"_@yield({index});"))
    for index, offset in enumerate(source.spawn_offsets):
        insertions.append((offset, f"_@spawn({index});"))
    insertions.append((len(code), f"\n{ending}"))
    pieces = []
    start = 0
    for offset, text in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [code[start:offset], text.replace("@", f"arena{number}_").encode()]
        start = offset
    return b"".join(pieces)


def _format_imports(paths: set[str] | tuple[str, ...]) -> str:
    return "".join(f'; import _@{os.path.basename(path)} "{path}"' for path in sorted(paths))


def _fill_template(name: str, **values: int) -> str:
    text = (_HERE / f"{name}.go.in").read_text()
    for key, value in {"LOG": LOG_NAME, "SCALE": math.ceil(scaled(1)), **values}.items():
        text = text.replace(f"${key}", str(value))
    return text


def read_marks(sources: Mapping[Path, GoSource], folder: Path) -> Execution:
    files = list(sources)
    entered = set()
    parallelism = 0
    for mark in folder.glob("entered-*"):
        file_number, function_number, cpus = map(int, mark.name.split("-")[1:])
        file = files[file_number]
        entered.add((file, sources[file].functions[function_number].first))
        parallelism = max(parallelism, cpus)

    lines_run = set()
    for mark in folder.glob("spawned-*"):
        file_number, spawn_number = map(int, mark.name.split("-")[1:])
        file = files[file_number]
        lines_run.add((file, sources[file].spawns[spawn_number].first))
    return Execution(
        entered=frozenset(entered),
        lines_run=frozenset(lines_run),
        parallelism=parallelism,
        runs=1 if entered else 0,
        can_perturb=bool(entered),
    )


def read_stacks(job: LaneJob, folder: Path) -> Execution:
    """Return the deadlocks, leaks and hangs in the stacks that the watcher wrote."""
    defects = []
    for waits in _read_waits(job, folder, "deadlock"):
        # Where the runtime proved a deadlock, goroutines that may yet wake have no part in it.
        proven = [access for access, is_leaked in waits if is_leaked]
        accesses = dict.fromkeys(proven or [access for access, _ in waits])
        defects.append(Defect("deadlock", "nothing is left that could end these waits", tuple(accesses)))
    for waits in _read_waits(job, folder, "end"):
        for access, is_leaked in waits:
            if is_leaked:
                message = "a goroutine is blocked for good"
                defects.append(Defect("goroutine-leak", message, (access,), silent=True))
    stuck = []
    for waits in _read_waits(job, folder, "stuck"):
        accesses = dict.fromkeys(access for access, _ in waits)
        stuck.append(Defect("hang", "these were still waiting at the deadline", tuple(accesses)))
    return Execution(defects=tuple(defects), stuck=tuple(stuck))


def _read_waits(job: LaneJob, folder: Path, name: str) -> Iterator[list[tuple[DefectSide, bool]]]:
    """Yield the blocked goroutines of each process that wrote a file `<name>.<pid>`, if it had any."""
    for file in folder.glob(f"{name}.*"):
        waits = list(_parse_waits(job, os.fsdecode(file.read_bytes())))
        if waits:
            yield waits


def read_output(job: LaneJob, sources: Mapping[Path, GoSource], output: str) -> Execution:
    """Return the panics, or else the failed tests. A panic that only concurrency explains is a defect."""
    defects = []
    failures = []
    for panic in _PANIC.finditer(output):
        goroutine = _GOROUTINE.search(output, panic.end())
        if not goroutine:
            continue
        place = DefectSide.within("panics", _parse_frames(goroutine["frames"]), job.is_own)
        if place:
            failures.append(place)
            if _CONCURRENT_PANIC.fullmatch(panic["message"]):
                defects.append(Defect("panic", panic["message"], (place,)))
    if not failures:
        for test in _FAILED_TEST.finditer(output):
            failures.append(_locate_failure(job, sources, test["name"], test["log"]))
    return Execution(defects=tuple(defects), failures=tuple(failures))


def _locate_failure(job: LaneJob, sources: Mapping[Path, GoSource], test: str, log: str) -> DefectSide:
    stack = [frame_at(file, line, test) for file, line in _LOGGED_AT.findall(log)]
    for file, source in sources.items():
        for function in source.functions:
            if function.name == test:
                stack.append(Frame(file, function.first, function.name))
    return DefectSide.within("fails", stack, job.is_own) or DefectSide("fails", None, 0, test)


def _parse_waits(job: LaneJob, stacks: str) -> Iterator[tuple[DefectSide, bool]]:
    """Yield each blocked goroutine of the project, and whether the runtime proved it blocked for good."""
    for goroutine in _GOROUTINE.finditer(stacks):
        state = re.split(r",| \(leaked\)", goroutine["state"])[0]
        is_blocked = state.startswith(("chan ", "select", "sync.", "semacquire"))
        if not is_blocked or goroutine["frames"].startswith("testing."):
            continue
        access = DefectSide.within(f"blocks on {state}", _parse_frames(goroutine["frames"]), job.is_own)
        if access:
            yield access, "(leaked)" in goroutine["state"]


def _parse_frames(stack: str) -> list[Frame]:
    frames = []
    for found in _FRAME.finditer(stack):
        frame = frame_at(found["file"], found["line"], found["function"] or found["starter"])
        is_probe = frame.file.name == _LAST_FILE or "._arena" in frame.function
        if not is_probe:
            frames.append(frame)
    return frames
