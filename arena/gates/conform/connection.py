"""This module talks to one harness process through its pipes. No call waits past the time it is given."""

import contextlib
import math
import os
import select
from collections.abc import Iterator

from arena.errors import describe
from arena.gates.conform import rpc
from arena.gates.conform.kit import Trial, Violated, Violation
from arena.process import Child, Keeper, clock

_TIME_TO_SHUT_DOWN = 1.0
_LONGEST_WAIT = 3600


class Connection:
    """A connection exchanges messages with a harness. Every `until` is a reading of clock.now()."""

    def __init__(self, trial: Trial, child: Child, stdin: int, stdout: int) -> None:
        self.limits = trial.limits
        self._transcript = trial.transcript
        self._child = child
        self._stdin: int | None = stdin
        self._stdout = stdout
        self._lines = rpc.LineBuffer()
        self._exited_at = math.inf
        self._last_look = -math.inf
        self._stopped_reading = False

    @property
    def at_eof(self) -> bool:
        return self._lines.ended

    def send(self, message: rpc.Message, until: float) -> None:
        """Send a message. A harness that does not read it fails later, when its answer is missing."""
        line = message.line()
        self._transcript.add("kit", line)
        data = f"{line}\n".encode()
        with contextlib.suppress(BrokenPipeError):
            while data and self._stdin is not None and not self._stopped_reading:
                if _wait_until_ready({self._stdin: select.POLLOUT}, until):
                    data = data[os.write(self._stdin, data) :]
                else:
                    self._stopped_reading = clock.now() >= until

    def receive(self, until: float) -> rpc.Message | None:
        """Return the next message.

        Return None at EOF, at `until`, or one grace period after the process has exited.
        """
        while (line := self._lines.take()) is None:
            until = min(until, self._exited_at + self.limits.grace)
            # Read once more after the deadline, so that a delay in the kit is not blamed on the harness.
            if self.at_eof or self._last_look >= until:
                return None
            self._last_look = clock.now()
            self._read(until)
        self._transcript.add("program", line.decode(errors="backslashreplace").strip())
        return rpc.parse(line)

    def _read(self, until: float) -> None:
        watched = [self._stdout]
        if self._exited_at == math.inf:
            watched.append(self._child.fileno())
        for fd in _wait_until_ready(dict.fromkeys(watched, select.POLLIN), until):
            if fd == self._stdout:
                self._lines.feed(os.read(fd, 2**16))
            else:
                self._transcript.add("note", f"the harness {self.wait_for_exit(until)}")
                self._exited_at = clock.now()

    def wait_for_exit(self, until: float) -> str:
        """Wait for the process, and return how it ended, or "" if it still runs at `until`."""
        status = self._child.wait(min(until - clock.now(), _LONGEST_WAIT))
        if status is None:
            return ""
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}"

    def explain_silence(self) -> str:
        """Return why `receive` gave None, or "" if the harness merely ran out of time."""
        if self.at_eof:
            return (
                self.wait_for_exit(clock.now() + min(self.limits.grace, _TIME_TO_SHUT_DOWN))
                or "closed stdout"
            )
        how = self.wait_for_exit(clock.now())
        if how:
            return f"{how}, leaving a process that holds its stdout,"
        return ""

    def close_stdin(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None


@contextlib.contextmanager
def connect(trial: Trial) -> Iterator[Connection]:
    """Start the harness, and yield a connection. On exit, end the harness and everything that it started."""
    program = trial.program
    with contextlib.ExitStack() as cleanup:
        keeper = cleanup.enter_context(Keeper())
        their_stdin, stdin = os.pipe()
        stdout, their_stdout = os.pipe()
        cleanup.callback(os.close, stdout)
        try:
            child = keeper.spawn(
                program.argv,
                cwd=program.cwd,
                env={**os.environ, **program.env},
                stdin=their_stdin,
                stdout=their_stdout,
                stderr=program.stderr,
            )
        except OSError as error:
            os.close(stdin)
            raise Violated(Violation.SPAWN_FAILED, f"could not start: {describe(error)}") from None
        finally:
            os.close(their_stdin)
            os.close(their_stdout)
        os.set_blocking(stdin, False)
        connection = Connection(trial, child, stdin, stdout)
        # Closing stdin asks the harness to shut down. It then gets a moment to finish its log and tidy up.
        cleanup.callback(child.wait, min(trial.limits.grace, _TIME_TO_SHUT_DOWN))
        cleanup.callback(connection.close_stdin)
        yield connection


def _wait_until_ready(events: dict[int, int], until: float) -> list[int]:
    poller = select.poll()
    for fd, event in events.items():
        poller.register(fd, event)
    seconds = min(max(until - clock.now(), 0), _LONGEST_WAIT)
    return [fd for fd, _ in poller.poll(seconds * 1000)]
