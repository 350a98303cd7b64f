"""The two Swift lanes share this module, which parses, builds, adds the probe and reads coverage."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena.gates.races import find_program
from arena.gates.races.job import LaneJob
from arena.gates.races.model import Execution, LaneError, LanePlan, LaneStep, ParsedFile, entered_at
from arena.gates.races.syntax import Syntax
from arena.process import clock
from arena.run.tracing import lcov

SUFFIXES = (".swift",)
PROGRAMS = (("swift",), ("swiftc",))
SYNTAX = Syntax(
    grammar="swift",
    functions=r"(function|init|deinit)_declaration|computed_property|(willset|didset)_clause",
    spawners=r"Task|Task\.detached|Thread|(?<=\.)(async|asyncAfter|addTask|concurrentPerform|detachNewThread)",
)

_COVERAGE_FLAGS = ("-profile-generate", "-profile-coverage-mapping")
_SWIFTC_STAND_IN = '#!/bin/sh\nexec {program} "$@" {flags}\n'
# The flags go before the other arguments, since those of `swift run` end with the program's own.
_SWIFT_STAND_IN = """#!/bin/sh
case $1 in
    build | run | test) subcommand=$1; shift; exec {program} "$subcommand" {flags} "$@" ;;
esac
exec {program} "$@"
"""


def parse(job: LaneJob) -> Mapping[Path, ParsedFile]:
    return {file: SYNTAX.read(file) for file in job.files}


def is_test(file: Path) -> bool:
    return re.search(r"Tests?(/|\.swift$)", file.as_posix()) is not None


def plan(job: LaneJob, *, sanitize: bool) -> LanePlan:
    env = _environment(job, sanitize=sanitize)
    if job.commands:
        return LanePlan(runs=job.given_steps, env=env)

    builds: list[LaneStep] = []
    runs = []
    unreached = {}
    packages = set()
    for file in job.files:
        manifests = job.nearest(file, "Package.swift")
        if manifests:
            packages.add(manifests[0])
        elif is_test(job.relative(file)) or file in job.program_files:
            program = str(job.scratch / f"program-{len(builds)}")
            builds.append(
                LaneStep(f"the build of {file.name}", ("swiftc", str(file), "-o", program), job.root)
            )
            runs.append(LaneStep(f"the program {file.name}", (program,), job.root))
        else:
            unreached[file] = "it is in no package, and is no test (--programs runs it)"
    for package in sorted(packages):
        scratch = ("--scratch-path", str(job.scratch / f"package-{len(builds)}"))
        builds.append(LaneStep("swift build", ("swift", "build", "--build-tests", *scratch), package))
        runs.append(LaneStep("swift test", ("swift", "test", "--skip-build", *scratch), package))
    return LanePlan(tuple(builds), tuple(runs), env, unreached)


def _environment(job: LaneJob, *, sanitize: bool) -> dict[str, str]:
    """Return the environment in which `swift` and `swiftc` add coverage to whatever they build."""
    swiftc_flags = ["-g", *_COVERAGE_FLAGS]
    swift_flags = [word for flag in _COVERAGE_FLAGS for word in ("-Xswiftc", flag)]
    if sanitize:
        swiftc_flags.append("-sanitize=thread")
        swift_flags.append("--sanitize=thread")

    stand_ins = job.scratch / "bin"
    stand_ins.mkdir()
    for name, template, flags in [
        ("swiftc", _SWIFTC_STAND_IN, swiftc_flags),
        ("swift", _SWIFT_STAND_IN, swift_flags),
    ]:
        program = shlex.quote(find_program(job.env, name) or name)
        (stand_ins / name).write_text(template.format(program=program, flags=shlex.join(flags)))
        (stand_ins / name).chmod(0o700)
    return {
        "PATH": f"{stand_ins}{os.pathsep}{job.env.get('PATH', os.defpath)}",
        # SwiftPM would otherwise compile its manifest, and the project's plugins, with the stand-in.
        "SWIFT_EXEC": find_program(job.env, job.env.get("SWIFT_EXEC", ""), "swiftc") or "swiftc",
        "LD_PRELOAD": f"{_build_probe(job)} {job.env.get('LD_PRELOAD', '')}".strip(),
        "LLVM_PROFILE_FILE": os.devnull,
    }


def _build_probe(job: LaneJob) -> Path:
    probe = job.shared / "swift-probe.so"
    if not probe.exists():
        source = str(Path(__file__).with_name("probe.c"))
        argv = (_toolchain_program(job, "clang"), "-shared", "-fPIC", source, "-o", str(probe), "-ldl")
        job.check(LaneStep("the build of the probe", argv, job.scratch))
    return probe


def _toolchain_program(job: LaneJob, name: str) -> str:
    """Find one of LLVM's programs. The one beside the real `swiftc` is of the right version."""
    swiftc = Path(os.path.realpath(find_program(job.env, "swiftc") or "swiftc"))
    program = find_program(job.env, str(swiftc.with_name(name)), name)
    if not program:
        raise LaneError(f"not found beside swiftc, or on PATH: {name}")
    return program


def arm_coverage(folder: Path) -> dict[str, str]:
    return {"LLVM_PROFILE_FILE": str(folder / "profile.%p")}


def list_watched_pids(folder: Path) -> list[str]:
    """Return the ids of a run's processes that have coverage and the probe, which SwiftPM's own do not."""
    pids = [profile.suffix.removeprefix(".") for profile in sorted(folder.glob("profile.*"))]
    return [pid for pid in pids if (folder / f"programs.{pid}").exists()]


def read_coverage(
    job: LaneJob, sources: Mapping[Path, ParsedFile], folder: Path, pids: list[str]
) -> Execution:
    """Return the functions and lines that ran in these processes."""
    # Restart the clock, because coverage is also read after a run that has used up the deadline.
    job = attrs.evolve(job, started=clock.now())
    lines_run = set()
    for pid in pids:
        profile = folder / f"profile.{pid}"
        if not profile.stat().st_size:
            continue  # The process did not get to its exit.
        # A wrapper that calls `exec` keeps its process id.
        program = os.fsdecode((folder / f"programs.{pid}").read_bytes().splitlines()[-1])
        merged = str(folder / f"merged.{pid}")
        merge = (_toolchain_program(job, "llvm-profdata"), "merge", str(profile), "-o", merged)
        job.check(LaneStep("llvm-profdata", merge, folder))
        export = (_toolchain_program(job, "llvm-cov"), "export", "-format=lcov", f"-instr-profile={merged}")
        report = job.check(LaneStep("llvm-cov", (*export, program, *map(str, job.files)), folder))
        for file, counts in lcov.parse(report, job.root).counts.items():
            lines_run |= {(file, line) for line, count in counts.items() if count}
    return Execution(
        entered=entered_at(sources, lines_run), lines_run=frozenset(lines_run), runs=1 if lines_run else 0
    )
