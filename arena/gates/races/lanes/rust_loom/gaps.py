"""This module reads LLVM IR to find the touched code that loom cannot see, because of the types it uses."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.gates.races.job import LaneJob
from arena.gates.races.model import (
    Gap,
    ParsedFile,
    entered_at,
)
from arena.gates.races.stress import frame_at
from arena.regex import Regex

_DEFINITION = Regex(
    r"^; (?P<name>.+)\n(?:; .*\n)*define .* !dbg (?P<id>!\d+) \{\n(?P<body>(?:.*\n)*?)\}$", re.M
)
_CALL = Regex(r"^; (?:call|invoke) (.+)$", re.M)
_METADATA = Regex(r"^(!\d+) = (?:distinct )?!DI(?:File|Subprogram|Location)\((.*)\)$", re.M)
_LOOMS = Regex(r"<?loom::(sync|cell|thread|future|alloc|lazy_static)::")
_STANDARD = Regex(
    r"<?(core::sync::atomic::(Atomic\w*|fence)|std::thread::(\w+::)?(spawn|scope|Builder|park)\b"
    r"|std::sync::(\w+::)*(Mutex|RwLock|Condvar|Barrier|Sender|SyncSender|Receiver)\b|core::cell::UnsafeCell)"
)


def find_gaps(
    job: LaneJob, sources: Mapping[Path, ParsedFile], entered: frozenset[tuple[Path, int]]
) -> Iterator[Gap]:
    """Yield the touched code that loom cannot check.

    Loom passes any bug that is written with the standard types, so their use is no evidence.
    """
    calls: dict[str, set[str]] = {}
    names: dict[tuple[Path, int], set[str]] = {}
    for ir in job.scratch.glob("*.ll"):
        for name, file, line, called in _parse_definitions(os.fsdecode(ir.read_bytes())):
            if job.is_own(file):
                calls.setdefault(name, set()).update(called)
                for place in entered_at(sources, [(file, line)]):
                    names.setdefault(place, set()).add(name)
    for file, source in sources.items():
        ran = [function for function in source.functions if (file, function.first) in entered]
        uses_standard_types = False
        uses_loom = False
        for function in ran:
            reached = _follow_calls(calls, names.get((file, function.first), set()))
            standard_type = min(filter(None, map(_match_standard_type, reached)), default="")
            if standard_type:
                uses_standard_types = True
                yield Gap(file=file, function=function, why=f"uses {standard_type}, which loom cannot see")
            if any(map(_LOOMS.match, reached)):
                uses_loom = True
        if ran and not uses_standard_types and not uses_loom:
            yield Gap(file=file, why="it uses none of loom's types, so loom checks nothing in it")


def _match_standard_type(name: str) -> str:
    found = _STANDARD.match(name)
    if found:
        return found[1]
    return ""


def _follow_calls(calls: Mapping[str, set[str]], names: set[str]) -> set[str]:
    """Return these functions and all that they call, directly or through other functions of the project."""
    reached: set[str] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending += calls.get(name, ())
    return reached


def _parse_definitions(ir: str) -> Iterator[tuple[str, Path, int, set[str]]]:
    """Yield each function's name, file, line and callees, from the comments and debug data of LLVM IR."""
    metadata = dict(_METADATA.findall(ir))

    def field(node: str, name: str) -> str:
        found = re.search(rf'\b{name}: (?:"(.*?)"|([!\d]+))', metadata.get(node, ""))
        if not found:
            return ""
        return found[1] or found[2] or ""

    # `UnsafeCell::get` is always inlined, so only the locations show it.
    cells = {node for node, text in metadata.items() if re.search(r"4core4cell.*10UnsafeCell.*3get", text)}
    in_cell = {
        node for node, text in metadata.items() if "inlinedAt" in text and field(node, "scope") in cells
    }
    for definition in _DEFINITION.finditer(ir):
        file = field(definition["id"], "file")
        escaped = os.path.join(field(file, "directory"), field(file, "filename")).encode()
        path = os.fsdecode(re.sub(rb"\\([0-9A-F]{2})", lambda byte: bytes.fromhex(byte[1].decode()), escaped))
        called = set(_CALL.findall(definition["body"]))
        if not in_cell.isdisjoint(re.findall(r"!\d+", definition["body"])):
            called.add("core::cell::UnsafeCell")
        yield definition["name"], frame_at(path, 0).file, int(field(definition["id"], "line") or 0), called
