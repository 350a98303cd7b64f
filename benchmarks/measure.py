"""Time rivals in turn, so that whatever else the machine does falls on all of them alike."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import attrs

DOIT = (sys.executable, "-m", "doit")
ARENA = (str(Path(sys.executable).with_name("arena")),)


@attrs.frozen
class Row:
    """One line of the table. `limit` is None for a figure that is only shown."""

    work: str
    measured: str
    ratio: float
    limit: float | None = None

    @property
    def holds(self) -> bool:
        return self.limit is None or self.ratio <= self.limit

    def __str__(self) -> str:
        target = "" if self.limit is None else f"{self.limit:g}{'' if self.holds else ', **missed**'}"
        return f"| {self.work} | {self.measured} | {self.ratio:.{2 if self.ratio > 0.1 else 3}f} | {target} |"


def compared(work: str, ours: float, theirs: float, against: str, limit: float | None = None) -> Row:
    return Row(work, f"{duration(ours)}; {against} {duration(theirs)}", ours / theirs, limit)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 2 else f"{seconds:.1f} s"


def call(cwd: Path, *argv: str | Path, env: Mapping[str, str] | None = None) -> int:
    """Run a command that must succeed. Returns its peak memory in bytes."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=_environment(env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(map(str, argv))} failed:\n{output.read().decode()[-3000:]}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _environment(added: Mapping[str, str] | None) -> dict[str, str]:
    # Without cached bytecode, every Python start would be timed with its compiler.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | dict(added or {})


@contextlib.contextmanager
def watching(
    root: Path, env: Mapping[str, str] | None = None
) -> Iterator[Callable[[Callable[[], None], str], float]]:
    """Keep `arena run --watch` running. Yield a function that times an edit until a given text is printed."""
    argv = [*ARENA, "run", "--watch"]
    with subprocess.Popen(
        argv, cwd=root, env=_environment(env), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as watch:

        def read_until(text: str) -> None:
            assert watch.stdout
            if not any(text in line for line in watch.stdout):
                raise SystemExit(f"--watch ended before it printed {text!r}")

        def time_save(edit: Callable[[], None], verdict: str) -> float:
            time.sleep(0.5)
            edit()
            seconds = timed(lambda: read_until(verdict))
            read_until("watching for saves")
            return seconds

        try:
            read_until("watching for saves")
            yield time_save
        finally:
            watch.terminate()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(rounds: int, **rivals: Callable[[], float]) -> dict[str, float]:
    """Each rival returns its own time, so that it can leave its set-up out."""
    times = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in rivals}


def command(cwd: Path, *argv: str | Path) -> Callable[[], float]:
    return lambda: timed(lambda: call(cwd, *argv))


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
