"""This program waits until background jobs listen on a socket, end or stay idle.

Usage: await_server.py SECONDS PID...

The shell's worker may run it with the page's own Python, so it uses only the standard library.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time

_IDLE_SECONDS = 3
_POLL_SECONDS = 0.025
_TCP_LISTEN = "0A"
_UNIX_LISTEN = "00010000"


def _read_lines(path: str) -> list[str]:
    try:
        with open(path, errors="replace") as file:
            return file.readlines()
    except OSError:
        return []


def _find_processes(pid: str) -> dict[str, str]:
    """Return the CPU time so far of a process and of each of its descendants. Zombies are left out."""
    fields = "".join(_read_lines(f"/proc/{pid}/stat")).rpartition(")")[2].split()
    if not fields or fields[0] == "Z":
        return {}
    processes = {pid: " ".join(fields[11:13])}
    for child in "".join(_read_lines(f"/proc/{pid}/task/{pid}/children")).split():
        processes.update(_find_processes(child))
    return processes


def _find_listening_sockets() -> set[str]:
    """Return each listening socket in the form of a link below /proc/PID/fd."""
    inodes = []
    for line in _read_lines("/proc/net/tcp") + _read_lines("/proc/net/tcp6"):
        fields = line.split()
        if fields[3] == _TCP_LISTEN:
            inodes.append(fields[9])
    for line in _read_lines("/proc/net/unix"):
        fields = line.split()
        if fields[3:4] == [_UNIX_LISTEN]:
            inodes.append(fields[6])
    return {f"socket:[{inode}]" for inode in inodes}


def _list_open_files(pid: str) -> set[str]:
    files = set()
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                files.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return files


def _await_job(pid: str, start: float, until: float) -> None:
    before: dict[str, str] = {}
    last_active = start
    while time.monotonic() < min(until, last_active + _IDLE_SECONDS):
        processes = _find_processes(pid)
        if not processes:
            return
        if before and processes != before:
            last_active = time.monotonic()
        before = processes
        listening = _find_listening_sockets()
        is_ready = any(listening & _list_open_files(process) for process in processes)
        # Even a server that is ready gets a moment, in which it may print that it is.
        time.sleep(_POLL_SECONDS)
        if is_ready:
            return


if __name__ == "__main__":
    started = time.monotonic()
    for job in sys.argv[2:]:
        _await_job(job, started, started + float(sys.argv[1]))
