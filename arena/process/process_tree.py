"""The living processes below a given one."""

import contextlib
import os
from collections.abc import Callable, Collection
from typing import NamedTuple


def descendants(pid: int, spare: Collection[int] = ()) -> list[int]:
    """Parents before children. Empty where there is no /proc.

    Left out are `spare`, what is below them, and their tracers, without which they could open no file.
    """
    spare = {*spare, *map(_tracer, spare)}
    children_of = (
        _listed_children if os.path.exists(f"/proc/{pid}/task/{pid}/children") else _scanned_children()
    )
    found = [pid]
    for parent in found:
        found.extend(child for child in children_of(parent) if child not in spare)
    return found[1:]


def name(pid: int) -> str:
    """What the process calls itself, cut to 15 bytes. Empty if it has gone."""
    return _read(f"/proc/{pid}/comm").decode(errors="replace").removesuffix("\n")


def socket_inodes(pid: int) -> set[str]:
    """Return the inode numbers of the sockets that the process has open."""
    inodes = set()
    for fd in _entries(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            target = os.readlink(f"/proc/{pid}/fd/{fd}")
            if target.startswith("socket:["):
                inodes.add(target.removeprefix("socket:[").removesuffix("]"))
    return inodes


class Activity(NamedTuple):
    busy: bool
    cpu_seconds: float


def activity(pid: int) -> dict[int, Activity]:
    """For `pid`, each process below it and its tracer: whether it has work to do, and the CPU time used."""
    found = {member: _activity(member) for member in (pid, *descendants(pid))}
    # A parent learns of an exit only after the tracer has.
    if tracer := _tracer(pid):
        found[tracer] = Activity(_activity(tracer).busy, 0.0)
    return found


def _activity(pid: int) -> Activity:
    stats = (_read(f"/proc/{pid}/task/{thread}/stat") for thread in _entries(f"/proc/{pid}/task"))
    threads = [stat.rpartition(b")")[2].split() for stat in stats if stat]
    # Running, waiting for a disk, or waiting for its tracer in the middle of a system call.
    busy = any(fields[0] in b"RDt" for fields in threads)
    own = [count for fields in threads for count in fields[11:13]]
    # Every thread repeats the time of the process's reaped children.
    ticks = sum(map(int, own + (threads[0][13:15] if threads else [])))
    return Activity(busy, ticks / os.sysconf("SC_CLK_TCK"))


def _tracer(pid: int) -> int:
    """0 if it has none."""
    after = _read(f"/proc/{pid}/status").partition(b"\nTracerPid:")[2]
    return int(after.split()[0]) if after else 0


def _listed_children(pid: int) -> list[int]:
    return [
        int(child)
        for thread in _entries(f"/proc/{pid}/task")
        for child in _read(f"/proc/{pid}/task/{thread}/children").split()
    ]


def _scanned_children() -> Callable[[int], list[int]]:
    children: dict[int, list[int]] = {}
    for name in _entries("/proc"):
        if name.isdigit() and (stat := _read(f"/proc/{name}/stat")):
            children.setdefault(int(stat.rpartition(b")")[2].split()[1]), []).append(int(name))
    return lambda pid: children.get(pid, [])


def _entries(folder: str) -> list[str]:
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
