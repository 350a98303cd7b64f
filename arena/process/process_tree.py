"""This module inspects the living processes below a given one, through /proc."""

import collections
import contextlib
import os
from collections.abc import Callable, Collection

# These are positions among the fields that follow the process's name in /proc/PID/stat.
_STATE = 0
_PARENT_PID = 1
_OWN_TICKS = slice(11, 13)
_CHILDRENS_TICKS = slice(13, 15)


def descendants(pid: int, spare: Collection[int] = ()) -> list[int]:
    """Return the processes below `pid`, parents before children. Without /proc there are none.

    This leaves out `spare`, what is below them, and their tracers, without which they could open no file.
    """
    left_out = {*spare, *map(_find_tracer, spare)}
    children_of: Callable[[int], list[int]] = _read_children
    if not os.path.exists(f"/proc/{pid}/task/{pid}/children"):
        children_of = _scan_children()
    found = [pid]
    for parent in found:
        for child in children_of(parent):
            if child not in left_out:
                found.append(child)
    return found[1:]


def name(pid: int) -> str:
    """Return the name that a process has given itself, cut to 15 bytes, or "" if it has gone."""
    return _read(f"/proc/{pid}/comm").decode(errors="replace").removesuffix("\n")


def socket_inodes(pid: int) -> set[str]:
    """Return the inode numbers of the sockets that the process has open."""
    inodes = set()
    for fd in _list_directory(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            target = os.readlink(f"/proc/{pid}/fd/{fd}")
            if target.startswith("socket:["):
                inodes.add(target.removeprefix("socket:[").removesuffix("]"))
    return inodes


class Activity(collections.namedtuple("Activity", ["busy", "cpu_seconds"])):
    """An activity says whether a process has work to do, and how much CPU time it has used."""


def activity(pid: int) -> dict[int, Activity]:
    """Return the activity of `pid`, of each process below it and of its tracer."""
    found = {member: _measure_activity(member) for member in (pid, *descendants(pid))}
    # A parent learns of an exit only after the tracer has.
    tracer = _find_tracer(pid)
    if tracer:
        found[tracer] = Activity(_measure_activity(tracer).busy, 0.0)
    return found


def _measure_activity(pid: int) -> Activity:
    threads = []
    for thread in _list_directory(f"/proc/{pid}/task"):
        fields = _read_stat(f"/proc/{pid}/task/{thread}/stat")
        if fields:
            threads.append(fields)
    # A busy thread is running, waiting for a disk, or waiting for its tracer in the middle of a system call.
    busy = any(fields[_STATE] in b"RDt" for fields in threads)
    ticks = 0
    for fields in threads:
        ticks += sum(map(int, fields[_OWN_TICKS]))
    if threads:
        # Every thread repeats the time of the process's reaped children.
        ticks += sum(map(int, threads[0][_CHILDRENS_TICKS]))
    return Activity(busy, ticks / os.sysconf("SC_CLK_TCK"))


def _find_tracer(pid: int) -> int:
    """Return the pid of the process that traces `pid`, or 0 if none does."""
    after = _read(f"/proc/{pid}/status").partition(b"\nTracerPid:")[2]
    return int(after.split()[0]) if after else 0


def _read_children(pid: int) -> list[int]:
    children: list[int] = []
    for thread in _list_directory(f"/proc/{pid}/task"):
        children += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return children


def _scan_children() -> Callable[[int], list[int]]:
    """Read every process's parent, and return a function that gives a process's children.

    This is for kernels that do not list children in /proc.
    """
    children: dict[int, list[int]] = {}
    for entry in _list_directory("/proc"):
        if not entry.isdigit():
            continue
        fields = _read_stat(f"/proc/{entry}/stat")
        if fields:
            children.setdefault(int(fields[_PARENT_PID]), []).append(int(entry))
    return lambda pid: children.get(pid, [])


def _read_stat(path: str) -> list[bytes]:
    """Return the fields of a `stat` file that follow the name, or none if the process has gone."""
    return _read(path).rpartition(b")")[2].split()


def _list_directory(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
