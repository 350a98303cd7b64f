"""The go-race lane finds data races, leaks and deadlocks in the code that reaches the touched files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import attrs

from arena.gates.races import C_COMPILERS, find_program, tsan
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.go_race import probe
from arena.gates.races.lanes.go_race.packages import (
    Module,
    list_module,
)
from arena.gates.races.lanes.go_race.probe import GoSource
from arena.gates.races.model import Budget, Execution, LaneError, LanePlan, LaneStep
from arena.gates.races.stress import stress
from arena.process import clock
from arena.regex import Regex

_LEAK_EXPERIMENT = "goroutineleakprofile"
_FIRST_WITH_LEAKS = (1, 26)
_GO_COVERAGE = Regex(r"--?cover(=true|(mode|pkg|profile)=.*)?")
_BUILD_FAILED = Regex(r"^FAIL\t(\S+) \[(?:build|setup) failed\]$", re.M)


def plan(job: LaneJob, sources: Mapping[Path, GoSource]) -> LanePlan:
    overlay = probe.Overlay(sources, job.scratch)
    env = _make_environment(job, overlay.path)
    by_module: dict[Path, set[Path]] = {}
    for file in job.files:
        module_root = next(filter(_is_module, file.parents), file.parent)
        by_module.setdefault(module_root, set()).add(file)
    builds: list[LaneStep] = []
    runs: list[LaneStep] = []
    unreached: dict[Path, str] = {}
    for root, files in by_module.items():
        # Go can build a directory that is outside any module, if it is told not to look for a module.
        go = ("go",) if _is_module(root) else ("env", "GO111MODULE=off", "go")
        try:
            module = list_module(job, go, root, {file.parent for file in files}, env)
        except LaneError:
            # A command may have flags without which the module cannot be listed.
            if job.commands:
                continue
            raise
        unreached |= _find_unreached(job, module, files)
        tested = [package for package in module.packages.values() if files & module.in_test(package)]
        overlay.watch_tests({package.folder: package.name for package in tested})
        for package in module.packages.values():
            binary = str(job.scratch / f"binary-{len(builds)}")
            build = f"the build of {package.path}"
            if package in tested:
                builds.append(
                    LaneStep(build, (*go, "test", "-c", "-race", "-o", f"{binary}.test"), package.folder)
                )
                argv = (f"{binary}.test", "-test.paniconexit0", "-test.fullpath")
                runs.append(LaneStep(f"the test binary of {package.path}", argv, package.folder))
            is_program = package.is_main and bool(job.program_files & package.files)
            # A touched package that nothing runs must still compile.
            if is_program or (files & package.files and not package.test_files):
                builds.append(LaneStep(build, (*go, "build", "-race", "-o", binary), package.folder))
            if is_program:
                runs.append(LaneStep(f"the program {package.path}", (binary,), job.root))
    if job.commands:
        return LanePlan(runs=tuple(map(_without_coverage, job.given_steps)), env=env)
    return LanePlan(tuple(builds), tuple(runs), env, unreached)


def detect(job: LaneJob, sources: Mapping[Path, GoSource], plan: LanePlan) -> Execution:
    ended = False

    def arm(folder: Path, cpus: int) -> dict[str, str]:
        options = f"{job.env.get('GORACE', '')} {tsan.options(folder)} verbosity=1"
        # The stacks that started a goroutine lead back to its test.
        debug = ",".join(filter(None, ("tracebackancestors=4", job.env.get("GODEBUG"))))
        return {"GORACE": options, "GOMAXPROCS": str(cpus), "GODEBUG": debug}

    def read(folder: Path, output: str) -> Execution:
        nonlocal ended
        ended = ended or any(folder.glob("end.*"))
        seen = probe.read_marks(sources, folder) + tsan.read_logs(folder, job.top)
        seen += probe.read_stacks(job, folder) + probe.read_output(job, sources, output)
        # `go test ./...` exits 1 for a race and for a failed build, so one could hide the other.
        broken = _BUILD_FAILED.search(output)
        if job.commands and broken:
            return seen + Execution(error=LaneError(f"{broken[1]} does not build", output))
        return seen

    execution = stress(job, plan, read, arm, serial=True)
    if _read_go_version(job) < _FIRST_WITH_LEAKS:
        note = "leaked goroutines were not looked for: that needs Go 1.26"
        return execution + Execution(blind_to=frozenset(["goroutine-leak"]), notes=frozenset([note]))
    if execution.runs and not (ended or execution.defects or execution.error):
        note = "leaked goroutines were not looked for: -run or os.Exit kept every run from its end"
        return execution + Execution(notes=frozenset([note]))
    return execution


def _read_go_version(job: LaneJob) -> tuple[int, ...]:
    """Return the version of the toolchain that the project's go.mod selects."""
    unhurried = attrs.evolve(job, started=clock.now())
    version = unhurried.check(LaneStep("go env", ("go", "env", "GOVERSION"), job.root))
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _make_environment(job: LaneJob, overlay: Path) -> dict[str, str]:
    """Return an environment in which whatever `go` builds has the detector and the probe in it."""
    settings = job.check(LaneStep("go env", ("go", "env", "CC", "GOFLAGS", "GOEXPERIMENT"), job.scratch))
    compiler, flags, experiments, *_ = (*settings.split("\n"), "", "")
    if not find_program(job.env, *compiler.split()[:1]):
        compiler = find_program(job.env, *C_COMPILERS) or compiler
    kept = [flag for flag in flags.split() if not _GO_COVERAGE.fullmatch(flag)]
    ours = ["-race", f"'-overlay={overlay}'", "-count=1", "-trimpath=false", "-vet=off", "-buildvcs=false"]
    env = {"CC": compiler, "CGO_ENABLED": "1", "GOFLAGS": " ".join([*kept, *ours, "-fullpath"])}
    # Go refuses an experiment that it does not know: one that is too new for it, or has become the default.
    leaks = {"GOEXPERIMENT": ",".join(filter(None, (experiments, _LEAK_EXPERIMENT)))}
    known = job.run(LaneStep("go env", ("go", "env", "GOEXPERIMENT"), job.root), {**job.env, **leaks}).ok
    if known:
        env |= leaks
    return env


def _without_coverage(step: LaneStep) -> LaneStep:
    """Drop Go's coverage flags from a step. They would replace the probe, and counters can hide a race."""
    if os.path.basename(step.argv[0]) != "go":
        return step
    return attrs.evolve(step, argv=tuple(word for word in step.argv if not _GO_COVERAGE.fullmatch(word)))


def _is_module(folder: Path) -> bool:
    return (folder / "go.mod").is_file()


def _find_unreached(job: LaneJob, module: Module, files: set[Path]) -> dict[Path, str]:
    why = dict.fromkeys(files, "its build constraints leave it out here")
    reached: set[Path] = set()
    for package in module.packages.values():
        hint = " (--programs runs a main package)" if package.is_main else ""
        why |= dict.fromkeys(package.files, f"no test reaches it{hint}")
        reached |= module.in_test(package)
        if package.is_main and job.program_files & package.files:
            reached |= module.in_program(package)
    return {file: why[file] for file in files - reached}


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=(".go",),
    programs=(("go",), C_COMPILERS),
    budget=Budget(repetitions=20, cpus=(2, 8)),
    parse=probe.inspect,
    plan=plan,
    detect=detect,
    is_test=lambda file: file.name.endswith("_test.go"),
    has_lint_rules=True,
    needs_parallelism=True,
)
