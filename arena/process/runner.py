"""This module runs one command to its end, within a deadline and a limit on its output."""

import contextlib
import math
import os
import selectors
import signal
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

import attrs

from arena.errors import ArenaError, describe
from arena.process import clock
from arena.process.keeper import Child, Keeper

OUTPUT_LIMIT = 8 * 2**20
_LONGEST_SELECT_SECONDS = 3600


def scaled(seconds: float) -> float:
    """Return `seconds` times ARENA_DEADLINE_SCALE. Nothing else, not even load, stretches a deadline."""
    text = os.environ.get("ARENA_DEADLINE_SCALE") or "1"
    try:
        scale = float(text)
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise ArenaError(f'ARENA_DEADLINE_SCALE: expected a positive number, found "{text}".')
    return seconds * scale


def scrubbed(private: Path, env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return `env` without what leads to a tmux server, and without the record store's settings and secrets.

    A plain tmux client then looks in the directory `private`. If that is missing, it falls back to /tmp.
    """
    kept = {}
    for name, value in env.items():
        if name not in ("TMUX", "TMUX_PANE") and not name.startswith(("LIBTMUX_", "ARENA_CACHE")):
            kept[name] = value
    kept["TMUX_TMPDIR"] = str(private)
    return kept


def missed_deadline(elapsed: float, allowed: float) -> str:
    """Return the words for a missed deadline. They give the machine's load, which is a common cause."""
    load = f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    return f"ran {elapsed:.1f} s of {allowed:g} s allowed ({load})"


class Ending(Enum):
    EXITED = auto()
    DEADLINE = auto()
    OUTPUT_LIMIT = auto()
    NOT_STARTED = auto()


@attrs.frozen
class Finished:
    """This records how a command ended. `problem` is empty for exit code 0, or else says what happened."""

    ending: Ending
    returncode: int | None
    stdout: bytes
    stderr: bytes
    seconds: float
    problem: str

    @property
    def ok(self) -> bool:
        return not self.problem

    @property
    def output(self) -> str:
        """The output is stdout followed by stderr, as text for a person to read."""
        text = ""
        for stream in (self.stdout, self.stderr):
            text += stream.decode(errors="replace")
            if stream and not text.endswith("\n"):
                text += "\n"
        return text


def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    deadline: float,
    env: Mapping[str, str] | None = None,
    keeper: Keeper | None = None,
    limit: int = OUTPUT_LIMIT,
    keep_tail: bool = False,
    not_root: bool = False,
) -> Finished:
    """Run `argv` with no stdin. `deadline` is in seconds, already scaled.

    What the command leaves running ends with `keeper`, or at once if none is given. Past `limit` bytes of
    output the command is killed, unless `keep_tail` asks to drop the older output instead.
    """
    with contextlib.ExitStack() as cleanup:
        keeper = keeper or cleanup.enter_context(Keeper())
        out, child_out = os.pipe()
        err, child_err = os.pipe()
        cleanup.callback(os.close, out)
        cleanup.callback(os.close, err)
        try:
            environment = os.environ if env is None else env
            child = keeper.spawn(
                argv, cwd=cwd, env=environment, stdout=child_out, stderr=child_err, not_root=not_root
            )
        except OSError as error:
            return Finished(Ending.NOT_STARTED, None, b"", b"", 0.0, f"could not start: {describe(error)}")
        finally:
            os.close(child_out)
            os.close(child_err)
        started = clock.now()
        streams = {out: bytearray(), err: bytearray()}
        ending = _collect_output(child, streams, started + deadline, limit, keep_tail)
        seconds = clock.now() - started
        if ending is not Ending.EXITED:
            child.kill()
        returncode = child.wait()
    if ending is Ending.DEADLINE:
        problem = missed_deadline(seconds, deadline)
    elif ending is Ending.OUTPUT_LIMIT:
        problem = f"printed more than {limit / 2**20:g} MiB"
    else:
        problem = _describe_exit(returncode or 0)
    return Finished(ending, returncode, bytes(streams[out]), bytes(streams[err]), seconds, problem)


def _collect_output(
    child: Child, streams: dict[int, bytearray], until: float, limit: int, keep_tail: bool
) -> Ending:
    """Read until the child exits, not until EOF: something that it started may hold the pipes for ever."""
    exited = False
    with selectors.DefaultSelector() as selector:
        for fd in (*streams, child.fileno()):
            selector.register(fd, selectors.EVENT_READ)
        while True:
            remaining = until - clock.now()
            if remaining <= 0:
                break
            ready = selector.select(0 if exited else min(remaining, _LONGEST_SELECT_SECONDS))
            if exited and not ready:
                break
            for key, _ in ready:
                if key.fd == child.fileno():
                    selector.unregister(key.fd)
                    exited = True
                    continue
                chunk = os.read(key.fd, 2**16)
                if not chunk:
                    selector.unregister(key.fd)
                    continue
                streams[key.fd] += chunk
                if keep_tail:
                    del streams[key.fd][:-limit]
                elif sum(map(len, streams.values())) > limit:
                    return Ending.OUTPUT_LIMIT
    return Ending.EXITED if exited else Ending.DEADLINE


def _describe_exit(returncode: int) -> str:
    if returncode < 0:
        return f"was killed by signal {-returncode} ({signal.strsignal(-returncode)})"
    if returncode > 0:
        return f"exited with status {returncode}"
    return ""
