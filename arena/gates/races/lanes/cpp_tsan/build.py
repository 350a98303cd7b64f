"""Build C and C++ with the detector and coverage in: through stand-ins for the compilers, with any build
system or with none.
"""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.gates.races import find_program
from arena.gates.races.job import Job
from arena.gates.races.lanes.cpp_tsan import syntax
from arena.gates.races.model import LaneError, Plan, Step
from arena.gates.races.touched import files_below
from arena.languages.c.probe import COMPILERS, is_clang

_PROBE = Path(__file__).with_name("probe.c")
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
    cc = _chosen(job, "CC", *(("clang",) if is_clang(cxx) else ()), "gcc", "clang", "cc")
    # A program has one runtime, so C is compiled by the family that compiles C++.
    if is_clang(cc) != is_clang(cxx):
        cc = _chosen(job, "", "clang" if is_clang(cxx) else "gcc", "cc")
    probe = str(job.scratch / "probe.o")
    job.check(Step("the build of the probe", (*cc, "-c", "-fPIC", "-o", probe, str(_PROBE)), job.scratch))
    compilers = {name: [path] for name in COMPILERS if (path := find_program(job.env, name))}
    for name, compiler in {**compilers, "c++": cxx, "cc": cc}.items():
        flags = _FLAGS if is_clang(compiler) else f"{_FLAGS} -fprofile-abs-path"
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


UNITS = (".c", ".cc", ".cpp", ".cxx")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tcc", ".tpp")


def plan_without_cmake(job: Job, touched: set[Path]) -> Plan:
    """Each source that has a `main` is a program, linked with those that have none."""
    if not touched:
        return Plan()
    files = sorted({*files_below(job.root, UNITS + HEADERS), *touched})
    units = [file for file in files if file.suffix in UNITS]
    mains = [
        unit for unit in units if any(function.name == "main" for function in syntax.read(unit).functions)
    ]
    programs = _programs(job, mains, touched)
    shared = [unit for unit in units if unit not in mains]
    objects = {unit: job.scratch / f"unit-{number}.o" for number, unit in enumerate([*shared, *programs])}
    folders = [job.root, job.root / "include", *(file.parent for file in files if file.suffix in HEADERS)]
    includes = [f"-idirafter{folder}" for folder in dict.fromkeys(folders)]
    builds = [_compile(job, unit, includes, output) for unit, output in objects.items()]
    builds += [step for program in programs for step in _link(job, program, shared, objects)]
    runs = [
        Step(f"the program {program.name}", (str(objects[program].with_suffix("")),), job.root)
        for program in programs
    ]
    unreached = {main: "it is no test (--programs runs it)" for main in mains if main not in programs}
    if not mains:
        unreached = dict.fromkeys(touched, "no CMakeLists.txt and no source with a main reaches it")
    return Plan(tuple(builds), tuple(runs), unreached=unreached)


def _programs(job: Job, mains: list[Path], touched: set[Path]) -> list[Path]:
    """Where some programs are named as tests, the others are the product, and run only if asked."""
    tests = [main for main in mains if "test" in os.path.relpath(main, job.root).lower()] or mains
    chosen = [main for main in mains if main in tests or main in job.program_files]
    return [main for main in chosen if main in touched or not touched.issubset(mains)]


def _compile(job: Job, unit: Path, includes: list[str], output: Path) -> Step:
    compiler, flags = (["cc"], "CFLAGS") if unit.suffix == ".c" else (["c++", "-std=gnu++20"], "CXXFLAGS")
    argv = (*compiler, *job.env.get(flags, "").split(), *includes, "-c", str(unit), "-o", str(output))
    return Step(f"the build of {unit.name}", argv, job.root)


def _link(job: Job, program: Path, shared: list[Path], objects: Mapping[Path, Path]) -> Iterator[Step]:
    label = f"the link of {program.name}"
    argv = ["c++", str(objects[program]), "-o", str(objects[program].with_suffix(""))]
    if shared:
        # An archive gives only what is asked for, from the nearest source that defines it.
        nearest = sorted(shared, key=lambda unit: -len(os.path.commonpath((unit, program))))
        archive = str(objects[program].with_suffix(".a"))
        yield Step(label, ("ar", "rcs", archive, *(str(objects[unit]) for unit in nearest)), job.root)
        argv.append(archive)
    yield Step(label, (*argv, *job.env.get("LDFLAGS", "").split()), job.root)
