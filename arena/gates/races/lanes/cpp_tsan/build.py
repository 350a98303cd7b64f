"""This module builds C and C++ with the detector and coverage in, with any build system or with none.

It does so through scripts that stand in for the compilers.
"""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.gates.races import find_program
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes.cpp_tsan import syntax
from arena.gates.races.model import LaneError, LanePlan, LaneStep
from arena.gates.races.touched import files_below
from arena.languages.c.probe import COMPILERS, is_clang

_PROBE = Path(__file__).with_name("probe.c")
# These flags go last on the command line, so they override the project's. The atomic coverage counters are
# relaxed: they neither race nor order anything. Without optimisation no racy access is hoisted or dropped,
# and every function keeps its lines.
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


def stand_in(job: LaneJob) -> dict[str, str]:
    """Write the stand-in compilers, and return the environment that selects them by `CC`, `CXX` and PATH."""
    folder = job.scratch / "bin"
    folder.mkdir()
    cxx = _choose_compiler(job, "CXX", "g++", "clang++")
    if is_clang(cxx):
        cc = _choose_compiler(job, "CC", "clang", "gcc", "clang", "cc")
    else:
        cc = _choose_compiler(job, "CC", "gcc", "clang", "cc")
    # A program has one sanitizer runtime, so C and C++ must use the same family of compiler.
    if is_clang(cc) != is_clang(cxx):
        cc = _choose_compiler(job, "", "clang" if is_clang(cxx) else "gcc", "cc")
    probe = str(job.scratch / "probe.o")
    job.check(LaneStep("the build of the probe", (*cc, "-c", "-fPIC", "-o", probe, str(_PROBE)), job.scratch))
    compilers = {}
    for name in COMPILERS:
        program = find_program(job.env, name)
        if program:
            compilers[name] = [program]
    for name, compiler in {**compilers, "c++": cxx, "cc": cc}.items():
        flags = _FLAGS if is_clang(compiler) else f"{_FLAGS} -fprofile-abs-path"
        script = _STAND_IN.format(compiler=shlex.join(compiler), flags=flags, probe=shlex.quote(probe))
        (folder / name).write_text(script)
        (folder / name).chmod(0o700)
    path = f"{folder}{os.pathsep}{job.env.get('PATH', os.defpath)}"
    # ccache looks along PATH for the real compiler, and would find a stand-in again.
    original = {"CCACHE_PATH": job.env.get("PATH", os.defpath)}
    return {"PATH": path, "CXX": str(folder / "c++"), "CC": str(folder / "cc"), **original}


def _choose_compiler(job: LaneJob, variable: str, *usual: str) -> list[str]:
    """Return the compiler command that an environment variable names, or else the first of `usual`."""
    words = job.env.get(variable, "").split()
    if words:
        path = find_program(job.env, words[0])
        wanted = f"{words[0]}, which {variable} names"
    else:
        path = find_program(job.env, *usual)
        wanted = " or ".join(usual)
    if not path:
        raise LaneError(f"not found on PATH: {wanted}")
    return [path, *words[1:]]


UNITS = (".c", ".cc", ".cpp", ".cxx")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tcc", ".tpp")


def plan_without_cmake(job: LaneJob, touched: set[Path]) -> LanePlan:
    """Plan to build each source that has a `main` as a program, linked with those that have none."""
    if not touched:
        return LanePlan()
    files = sorted({*files_below(job.root, UNITS + HEADERS), *touched})
    units = [file for file in files if file.suffix in UNITS]
    mains = list(filter(_defines_main, units))
    programs = _choose_programs(job, mains, touched)
    shared = [unit for unit in units if unit not in mains]
    objects = {unit: job.scratch / f"unit-{number}.o" for number, unit in enumerate([*shared, *programs])}
    folders = [job.root, job.root / "include", *(file.parent for file in files if file.suffix in HEADERS)]
    includes = [f"-idirafter{folder}" for folder in dict.fromkeys(folders)]
    builds = [_compile(job, unit, includes, output) for unit, output in objects.items()]
    runs = []
    for program in programs:
        builds += _link(job, program, shared, objects)
        executable = str(objects[program].with_suffix(""))
        runs.append(LaneStep(f"the program {program.name}", (executable,), job.root))
    unreached = {main: "it is no test (--programs runs it)" for main in mains if main not in programs}
    if not mains:
        unreached = dict.fromkeys(touched, "no CMakeLists.txt and no source with a main reaches it")
    return LanePlan(tuple(builds), tuple(runs), unreached=unreached)


def _defines_main(unit: Path) -> bool:
    return any(function.name == "main" for function in syntax.read(unit).functions)


def _choose_programs(job: LaneJob, mains: list[Path], touched: set[Path]) -> list[Path]:
    """Return the programs to run. If some are named as tests, the others run only when asked for."""
    tests = [main for main in mains if "test" in os.path.relpath(main, job.root).lower()] or mains
    chosen = [main for main in mains if main in tests or main in job.program_files]
    return [main for main in chosen if main in touched or not touched.issubset(mains)]


def _compile(job: LaneJob, unit: Path, includes: list[str], output: Path) -> LaneStep:
    if unit.suffix == ".c":
        compiler = ["cc", *job.env.get("CFLAGS", "").split()]
    else:
        compiler = ["c++", "-std=gnu++20", *job.env.get("CXXFLAGS", "").split()]
    argv = (*compiler, *includes, "-c", str(unit), "-o", str(output))
    return LaneStep(f"the build of {unit.name}", argv, job.root)


def _link(
    job: LaneJob, program: Path, shared: list[Path], objects: Mapping[Path, Path]
) -> Iterator[LaneStep]:
    label = f"the link of {program.name}"
    argv = ["c++", str(objects[program]), "-o", str(objects[program].with_suffix(""))]
    if shared:
        # The linker takes only the symbols that it needs from an archive, each from the nearest source.
        nearest = sorted(shared, key=lambda unit: -len(os.path.commonpath((unit, program))))
        archive = str(objects[program].with_suffix(".a"))
        yield LaneStep(label, ("ar", "rcs", archive, *(str(objects[unit]) for unit in nearest)), job.root)
        argv.append(archive)
    yield LaneStep(label, (*argv, *job.env.get("LDFLAGS", "").split()), job.root)
