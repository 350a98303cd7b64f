"""A worker process that takes one step at a time, and keeps its state between them."""

import contextlib
import json
import os
import re
import selectors
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from arena.judge.observations import Claim, Compiled, Error, Late, LineHits, Reply, Unchecked
from arena.process import OUTPUT_LIMIT, Child, missed_deadline

# Starts a command with these descriptors as its standard input, output and error.
Spawn = Callable[[Sequence[str], int, int, int], Child]
_GRACE = 2.0
"""Seconds in which an interrupted step may end before its interpreter is killed."""
_TAIL_OF_A_FLOOD = 2**12


class Interpreter:
    def __init__(self, spawn: Spawn, command: Sequence[str], token: str) -> None:
        """Raises OSError."""
        self._marker = f"\n{token} ".encode()
        (their_in, self._in), (self._out, their_out), (self._err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self._streams = {self._out: bytearray(), self._err: bytearray()}
        self._reply_at = -1
        self.alive = True
        try:
            self._child = spawn(command, their_in, their_out, their_err)
        except BaseException:
            self.close()
            raise
        finally:
            for fd in (their_in, their_out, their_err):
                os.close(fd)
        for fd in (self._in, *self._streams):
            os.set_blocking(fd, False)

    def close(self) -> None:
        """The process itself ends with its keeper."""
        if self.alive:
            self.alive = False
            for fd in (self._in, *self._streams):
                os.close(fd)

    def ask(self, request: bytes, until: float, allowed: float) -> Reply:
        """`until` is the monotonic time when `allowed` seconds are up. Afterwards it may not be `alive`."""
        self._wait(request, until)
        stopped = ""
        if self._size() > OUTPUT_LIMIT:
            stopped = f"printed more than {OUTPUT_LIMIT // 2**20} MiB"
        elif not (self._has_answered() or self._child.wait(0) is not None):
            stopped = missed_deadline(time.monotonic() - until + allowed, allowed)
            # An interrupt leaves the state of the page, and a traceback of where it hung.
            self._child.kill(signal.SIGINT)
            self._wait(b"", time.monotonic() + _GRACE)
        stdout, _, rest = self._streams[self._out].partition(self._marker)
        line, answered, later = rest.partition(b"\n")
        stderr = bytes(self._streams[self._err])
        self._streams, self._reply_at = {self._out: later, self._err: bytearray()}, -1
        if answered:
            fields = json.loads(line)
        else:
            self._child.kill()
            fields = {"status": self._child.wait()}
            self.close()
        if stopped:
            stdout, stderr = stdout[-_TAIL_OF_A_FLOOD:], stderr[-_TAIL_OF_A_FLOOD:]
        return Reply(
            stdout=_as_at_a_prompt(stdout.decode(errors="replace")),
            stderr=_as_at_a_prompt(stderr.decode(errors="replace")),
            error=_read_error(fields, stopped),
            inner_error=_pipe_error(fields.get("pipe", ()), stderr),
            claims=tuple(Claim(**claim) for claim in fields.get("claims", ())),
            ended_early=fields.get("ended_early", False),
            late=tuple(_read_late(report) for report in fields.get("late", ())),
        )

    def _wait(self, request: bytes, until: float) -> None:
        """Send and read until it has answered, exited, printed too much or run out of time."""
        done = False
        with selectors.DefaultSelector() as selector:
            for fd in (*self._streams, self._child.fileno()):
                selector.register(fd, selectors.EVENT_READ)
            selector.register(self._in, selectors.EVENT_WRITE)
            while (remaining := until - time.monotonic()) > 0:
                ready = selector.select(0 if done else min(remaining, 3600))
                for key, _ in ready:
                    if key.fd == self._in:
                        request = self._send(request)
                        more = bool(request)
                    else:
                        more = key.fd in self._streams and self._read(key.fd)
                    if not more:
                        selector.unregister(key.fd)
                        done = done or key.fd == self._child.fileno()
                if (done and not ready) or self._size() > OUTPUT_LIMIT:
                    break
                done = done or self._has_answered()

    def _send(self, request: bytes) -> bytes:
        """What is left to send."""
        with contextlib.suppress(BrokenPipeError):
            return request[os.write(self._in, request) :]
        return b""

    def _read(self, fd: int) -> bool:
        stream, chunk = self._streams[fd], os.read(fd, 2**16)
        searched = max(len(stream) - len(self._marker), 0)
        stream += chunk
        if fd == self._out and self._reply_at < 0:
            self._reply_at = stream.find(self._marker, searched)
        return bool(chunk)

    def _has_answered(self) -> bool:
        return self._reply_at >= 0 and self._streams[self._out].find(b"\n", self._reply_at + 1) >= 0

    def _size(self) -> int:
        return sum(map(len, self._streams.values()))


def _read_error(fields: Mapping[str, Any], stopped: str) -> Error | None:
    """Return the error in a worker's reply. `stopped` says why the arena ended the step, if it did."""
    trace = fields.get("trace", "")
    if stopped:
        return Error("stopped", stopped, trace=trace)
    if fields.get("error"):
        return Error("exception", fields["error"], fields.get("exception", ""), trace=trace)
    if fields.get("status"):
        return Error("exit", _ending(fields["status"]), trace=trace)
    return None


def _read_late(fields: Mapping[str, Any]) -> Late:
    """Parse a report on one block. It gives an error and claims in the same fields as a reply does."""
    lines = None
    if "executed" in fields:
        lines = LineHits(executed=tuple(fields["executed"]), missed=tuple(fields["missed"]))
    diagnostic: Compiled | Unchecked | None = None
    if fields.get("unchecked"):
        diagnostic = Unchecked(fields["unchecked"])
    elif fields.get("compiled"):
        diagnostic = Compiled()
    return Late(
        block=fields["block"],
        error=_read_error(fields, stopped=""),
        claims=tuple(Claim(**claim) for claim in fields.get("claims", ())),
        lines=lines,
        diagnostic=diagnostic,
    )


def _ending(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else ""


def _pipe_error(statuses: Sequence[int], output: bytes) -> Error | None:
    """A writer whose reader has stopped early, as `head` does, has not failed."""
    failed = [status for status in statuses[:-1] if status not in (0, 128 + signal.SIGPIPE)]
    if not failed or statuses[-1] or re.search(rb"(?i)broken ?pipe|EPIPE", output):
        return None
    return Error("exit", f"a command of its pipeline {_ending(failed[0])}")


def _as_at_a_prompt(output: str) -> str:
    """Without colours, and without the line numbers that bash gives only when it is not interactive."""
    output = re.sub(r"\x1b\[[0-9;]*[mK]", "", output).replace("\r\n", "\n")
    return re.sub(r"^bash: (?:eval: )?line \d+: ", "bash: ", output, flags=re.MULTILINE)
