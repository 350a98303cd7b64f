"""This program runs a page's SQL in one psql. See `arena.run.page.protocol` for the protocol.

psql prints its results straight to the arena. Its stderr comes here, to be searched for errors.
"""

import json
import re
import signal
import subprocess
import sys

_SERVER_ERROR = re.compile(r"^(ERROR|FATAL|PANIC):.*", re.MULTILINE)
_REMARK = re.compile(r"(NOTICE|WARNING|INFO|LOG|DEBUG):")


class Psql:
    """This class drives one psql process, which is connected to the lent server."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._process = subprocess.Popen(
            ["psql", "--no-psqlrc", "--no-password", "--pset=pager=off"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def send(self, text: str, echo: bool = True) -> str:
        """Run one statement, and return what psql wrote to stderr. Exit if psql has exited."""
        assert self._process.stdin
        assert self._process.stderr
        if not echo:
            text = f"\\set arena_quiet :QUIET\n\\set QUIET on\n{text}\n\\set QUIET :arena_quiet"
        said = ""
        try:
            self._process.stdin.write(f"{text}\n\\warn {self._token}\n")
            self._process.stdin.flush()
        except BrokenPipeError:
            said = self._process.stderr.read()
        for line in self._process.stderr:
            if line.rstrip() == self._token:
                return said
            said += line
        sys.stderr.write(said)
        sys.exit(self._process.wait())

    def cancel(self, *_: object) -> None:
        self._process.send_signal(signal.SIGINT)


def find_error(statement: str, said: str) -> dict[str, object]:
    """Return the reply's fields for the error in what psql wrote to stderr, if there is one."""
    error = _SERVER_ERROR.search(said)
    if error:
        return {"error": error[0], "exception": error[1]}
    # psql reports the failure of a backslash command only in words.
    is_complaint = said.strip() and not _REMARK.match(said) and not statement.startswith("\\warn")
    return {"status": 1} if is_complaint else {}


def main() -> None:
    token = sys.argv[1]
    psql = Psql(token)
    signal.signal(signal.SIGINT, psql.cancel)
    psql.send("")
    failed_block = None
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if failed_block not in (None, request["name"]):
            # An error aborts its transaction, and the server would refuse all that follows.
            psql.send("ROLLBACK;", echo=False)
        reply: dict[str, object] = {}
        for statement in request["statements"]:
            said = psql.send(statement, request["echo"])
            sys.stderr.write(said)
            reply = reply or find_error(statement, said)
        failed_block = request["name"] if reply else None
        sys.stderr.flush()
        print(f"\n{token} {json.dumps(reply)}", flush=True)


if __name__ == "__main__":
    main()
