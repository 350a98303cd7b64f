"""Lets an isolated example append to a test's file, which its sandbox would otherwise refuse or discard.

The example writes to a named pipe, and this process does the appending. The pipe lies in /dev/shm, which
Landlock leaves writable, and in a folder on PATH, which namespaces keep visible.
"""

import atexit
import contextlib
import os
import select
import shutil
import tempfile
import threading

_FOLDER = tempfile.mkdtemp(prefix="outbox-", dir="/dev/shm" if os.path.isdir("/dev/shm") else None)
_PIPE = os.path.join(_FOLDER, "pipe")
_DELIVERING = threading.Lock()


def append_command(path, text):
    """Return a shell command that appends a line to `path`. The shell expands both as in double quotes."""
    return f'echo "{path}|{text}" >>{_PIPE}'


def deliver():
    """Append all that has been sent so far. A thread does so too, for tests that wait for a file."""
    with _DELIVERING, contextlib.suppress(BlockingIOError):
        for message in os.read(_reader, 2**20).splitlines():
            path, _, text = message.partition(b"|")
            with contextlib.suppress(FileNotFoundError), open(path, "ab") as file:
                file.write(text + b"\n")


def _deliver_forever():
    while select.select([_reader], [], []):
        deliver()


atexit.register(shutil.rmtree, _FOLDER)
os.mkfifo(_PIPE)
_reader = os.open(_PIPE, os.O_RDWR | os.O_NONBLOCK)
os.environ["PATH"] += os.pathsep + _FOLDER
threading.Thread(target=_deliver_forever, daemon=True).start()
