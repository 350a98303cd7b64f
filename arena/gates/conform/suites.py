"""This module runs a suite against a harness (JSON-RPC over stdio) or an adapter, and returns a `Result`."""

import contextlib
import importlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from arena.errors import ArenaError
from arena.gates.conform.kit import Case, CaseLimits, ProgramUnderTest, SuiteReport, run_cases
from arena.process import clock, scaled
from arena.result import Result

Suite = Literal["harness", "adapter"]

WALL_CLOCK: dict[Suite, float] = {"harness": 30, "adapter": 180}
GRACE = 5.0
_STDERR_KEPT = 64 * 2**10


def cases_of(suite: Suite) -> Sequence[Case]:
    # The import is late, so that neither suite loads the other's libraries.
    cases: Sequence[Case] = importlib.import_module(f"arena.gates.conform.{suite}").CASES
    return cases


def run_suite(
    suite: Suite,
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    artifact: str | None = None,
    sources: Sequence[str] = (),
    require: bool = False,
) -> Result:
    """Run every case of a suite against `argv`, with `env` added to this process's environment.

    An adapter is given `artifact` as its name, and must print a record for each of `sources`.
    With `require`, the suite fails if the harness failed before it reached some case.
    Nothing is printed: the end of the program's stderr is in the result's output. Without tmux, the
    adapter suite is not run. Any thread may call this; KeeperGone means that the run was interrupted.
    """
    # The import is late, because the fake harness loads this module, and starts once for each case.
    from arena.run.services import CannotLend

    if not argv:
        raise ArenaError(f"The {suite} suite needs a command to check.")
    started = clock.now()
    limits = CaseLimits(scaled(WALL_CLOCK[suite]), scaled(GRACE))
    log = bytearray()
    with _tail_into(log) as stderr:
        program = ProgramUnderTest(
            argv=tuple(argv),
            cwd=cwd,
            env=env,
            stderr=stderr,
            artifact=artifact,
            sources=tuple(sources),
        )
        try:
            report = SuiteReport(tuple(run_cases(cases_of(suite), program, limits)), require)
        except CannotLend as trouble:
            return trouble.result
    return report.as_result(started=started, stderr=log.decode(errors="replace"))


@contextlib.contextmanager
def _tail_into(log: bytearray) -> Iterator[int]:
    """Provide a file descriptor to write to. Afterwards `log` holds the end of what was written."""
    read_end, write_end = os.pipe()

    def drain() -> None:
        with open(read_end, "rb", buffering=0) as pipe:
            while chunk := pipe.read(2**16):
                log.extend(chunk)
                del log[:-_STDERR_KEPT]

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    try:
        yield write_end
    finally:
        os.close(write_end)
        # Every writer is dead by now, unless one escaped a keeper that is no subreaper (macOS).
        reader.join(GRACE)
