"""Stand-ins for the compilers, so that any build system makes programs with the detector and coverage in."""

import os
import shlex
from pathlib import Path

from arena.races.job import Job
from arena.races.model import LaneError, Step
from arena.races.names import find_program

_PROBE = Path(__file__).with_name("probe.c")
_NAMES = ("g++", "gcc", "clang++", "clang", "c++", "cc")
# Last on the line, so they win. Atomic counters are relaxed: they neither race nor order anything. Without
# optimisation no racy access is hoisted or dropped, and every function keeps its lines.
_FLAGS = "-fsanitize=thread -g -O0 -fno-lto -pthread --coverage -fprofile-update=atomic"
_STAND_IN = """#!/bin/sh
for word; do
    case $word in
        -E | -M | -MM | --version | -dump* | -print-*) exec {compiler} "$@" ;;
        -c | -S | -fsyntax-only | -shared | -r) exec {compiler} "$@" {flags} ;;
    esac
done
[ "$*" != -v ] || exec {compiler} -v
exec {compiler} "$@" {flags} -Xlinker {probe}
"""


def stand_in(job: Job) -> dict[str, str]:
    """The variables that put the stand-ins in place, for `CC`, `CXX` and each usual name on PATH."""
    folder = job.scratch / "bin"
    folder.mkdir()
    cxx = _chosen(job, "CXX", "g++", "clang++")
    cc = _chosen(job, "CC", *(("clang",) if _is_clang(cxx) else ()), "gcc", "clang", "cc")
    # A program has one runtime, so C is compiled by the family that compiles C++.
    if _is_clang(cc) != _is_clang(cxx):
        cc = _chosen(job, "", "clang" if _is_clang(cxx) else "gcc", "cc")
    probe = str(job.scratch / "probe.o")
    job.check(Step("the build of the probe", (*cc, "-c", "-fPIC", "-o", probe, str(_PROBE)), job.scratch))
    compilers = {name: [path] for name in _NAMES if (path := find_program(job.env, name))}
    for name, compiler in {**compilers, "c++": cxx, "cc": cc}.items():
        flags = _FLAGS if _is_clang(compiler) else f"{_FLAGS} -fprofile-abs-path"
        script = _STAND_IN.format(compiler=shlex.join(compiler), flags=flags, probe=shlex.quote(probe))
        (folder / name).write_text(script)
        (folder / name).chmod(0o700)
    path = f"{folder}{os.pathsep}{job.env.get('PATH', os.defpath)}"
    # ccache looks along PATH for the real compiler, and would find a stand-in again.
    original = {"CCACHE_PATH": job.env.get("PATH", os.defpath)}
    return {"PATH": path, "CXX": str(folder / "c++"), "CC": str(folder / "cc"), **original}


def _chosen(job: Job, variable: str, *usual: str) -> list[str]:
    name, *arguments = job.env.get(variable, "").split() or [""]
    if path := find_program(job.env, *([name] if name else usual)):
        return [path, *arguments]
    raise LaneError(f"not found on PATH: {f'{name}, which {variable} names' if name else ' or '.join(usual)}")


def _is_clang(compiler: list[str]) -> bool:
    return any("clang" in os.path.basename(word) for word in (*compiler, os.path.realpath(compiler[0])))
