"""Cut a byte stream into the lines that carry messages."""

from collections import deque

from arena.conform.protocol.rpc import LINE_LIMIT
from arena.conform.violations import Violated, Violation


class Lines:
    """Feed it only when `take` has nothing, and it never holds more than the limit and one chunk."""

    def __init__(self) -> None:
        self.ended = False
        self._whole: deque[bytes] = deque()
        self._partial = b""

    def feed(self, chunk: bytes) -> None:
        """An empty chunk is the end of the stream, which ends a line too."""
        self.ended = not chunk
        *whole, self._partial = (self._partial + (chunk or b"\n")).split(b"\n")
        self._whole.extend(line for line in whole if line.strip() or len(line) > LINE_LIMIT)

    def take(self) -> bytes | None:
        """The next line that is not blank, if one is complete."""
        line = self._whole.popleft() if self._whole else None
        if len(line or self._partial) > LINE_LIMIT:
            raise Violated(Violation.MALFORMED, f"wrote a line of more than {LINE_LIMIT // 2**20} MiB")
        return line
