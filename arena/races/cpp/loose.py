"""Sources with no CMakeLists.txt: each that has a `main` is a program, linked with those that have none."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from arena.races.cpp import syntax
from arena.races.job import Job
from arena.races.model import Plan, Step
from arena.races.touched import files_below

UNITS = (".c", ".cc", ".cpp", ".cxx")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tcc", ".tpp")


def plan(job: Job, touched: set[Path]) -> Plan:
    if not touched:
        return Plan()
    files = sorted({*files_below(job.root, UNITS + HEADERS), *touched})
    units = [file for file in files if file.suffix in UNITS]
    mains = [unit for unit in units if any(each.name == "main" for each in syntax.read(unit).functions)]
    programs = _programs(job, mains, touched)
    shared = [unit for unit in units if unit not in mains]
    objects = {unit: job.scratch / f"unit-{number}.o" for number, unit in enumerate([*shared, *programs])}
    folders = [job.root, job.root / "include", *(file.parent for file in files if file.suffix in HEADERS)]
    includes = [f"-idirafter{folder}" for folder in dict.fromkeys(folders)]
    builds = [_compile(job, unit, includes, output) for unit, output in objects.items()]
    builds += [step for program in programs for step in _link(job, program, shared, objects)]
    runs = [
        Step(f"the program {each.name}", (str(objects[each].with_suffix("")),), job.root) for each in programs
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
