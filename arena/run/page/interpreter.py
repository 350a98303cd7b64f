"""This module drives a worker process that runs one step at a time and keeps its state between steps."""

import errno
import json
import os
import select
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from arena.judge.observations import Claim, Compiled, Error, Late, LineHits, Reply, Unchecked
from arena.judge.status import ONLY_DEFINES
from arena.process import OUTPUT_LIMIT, Child, clock, missed_deadline
from arena.regex import Regex
from arena.run.page.terminal import as_displayed, open_terminal, type_end_of_input

# Such a function starts a command with the given file descriptors as its stdin, stdout and stderr.
Spawn = Callable[[Sequence[str], int, int, int], Child]
_GRACE = 2.0
"""An interrupted step has this many seconds to end before its interpreter is killed."""
_TAIL_OF_A_FLOOD = 2**12
_COLOUR = Regex(r"\x1b\[[0-9;]*[mK]")


class Interpreter:
    def __init__(self, spawn: Spawn, command: Sequence[str], token: str, *, terminal: bool = False) -> None:
        """Start the worker. With `terminal`, its stdout and stderr each get a terminal. Raises OSError."""
        self._on_terminal = terminal
        self._marker = f"\n{token} ".encode()
        open_stream = open_terminal if terminal else os.pipe
        their_in, self._in = os.pipe()
        self._out, their_out = open_stream()
        self._err, their_err = open_stream()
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
        """Close the worker's streams. The process itself ends with its keeper."""
        if self.alive:
            self.alive = False
            for fd in (self._in, *self._streams):
                os.close(fd)

    def ask(self, request: bytes, until: float, allowed: float) -> Reply:
        """Send a request, and return the worker's reply. The worker may exit meanwhile.

        `until` is the deadline on the scale of `clock.now()`, and `allowed` is the whole timeout in seconds.
        """
        if self._on_terminal:
            type_end_of_input(self._out)
        self._wait(request, until)
        stopped = ""
        if self._size() > OUTPUT_LIMIT:
            stopped = f"printed more than {OUTPUT_LIMIT // 2**20} MiB"
        elif not (self._has_answered() or self._child.wait(0) is not None):
            stopped = missed_deadline(clock.now() - until + allowed, allowed)
            # Unlike a kill, an interrupt keeps the page's state and gives a traceback of where it hung.
            self._child.kill(signal.SIGINT)
            self._wait(b"", clock.now() + _GRACE)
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
            stdout=self._decode(stdout),
            stderr=self._decode(stderr),
            error=_read_error(fields, stopped),
            claims=tuple(Claim(**claim) for claim in fields.get("claims", ())),
            unanswered=fields.get("unanswered", ""),
            ended_early=fields.get("ended_early", False),
            late=tuple(_read_late(report) for report in fields.get("late", ())),
        )

    def _decode(self, output: bytes | bytearray) -> str:
        if not output:
            return ""
        text = _COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
        return as_displayed(text) if self._on_terminal else text

    def _wait(self, request: bytes, until: float) -> None:
        """Send `request`, then read until the worker answers, exits, prints too much or runs out of time."""
        # Unlike epoll, poll makes a terminal hand over what it has yet to deliver.
        poller = select.poll()
        exit_pipe = self._child.fileno()
        for fd in (*self._streams, exit_pipe):
            poller.register(fd, select.POLLIN)
        request = self._send(request)
        if request:
            poller.register(self._in, select.POLLOUT)
        done = False
        while (remaining := until - clock.now()) > 0:
            ready = poller.poll(0 if done else min(remaining, 3600) * 1000)
            for fd, _ in ready:
                if fd == self._in:
                    request = self._send(request)
                    more = bool(request)
                else:
                    more = fd != exit_pipe and self._read(fd)
                if not more:
                    poller.unregister(fd)
                    done = done or fd == exit_pipe
            if (done and not ready) or self._size() > OUTPUT_LIMIT:
                break
            done = done or self._has_answered()

    def _send(self, request: bytes) -> bytes:
        """Send as much as the pipe takes, and return what is left."""
        try:
            return request[os.write(self._in, request) :]
        except BlockingIOError:
            return request
        except BrokenPipeError:
            return b""

    def _read(self, fd: int) -> bool:
        stream = self._streams[fd]
        try:
            chunk = os.read(fd, 2**16)
        except OSError as error:
            # A terminal has no end of file: it fails once its other side is closed.
            return error.errno != errno.EIO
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
    """Parse a late report on one block. Its error and claims are in the same fields as in a reply."""
    lines = None
    if "executed" in fields:
        lines = LineHits(executed=tuple(fields["executed"]), missed=tuple(fields["missed"]))
    diagnostic: Compiled | Unchecked | None = None
    if fields.get("unchecked"):
        diagnostic = Unchecked(fields["unchecked"])
    elif fields.get("compiled"):
        diagnostic = Compiled(ONLY_DEFINES)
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
