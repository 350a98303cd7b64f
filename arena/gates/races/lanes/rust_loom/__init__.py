"""The rust-loom lane runs a crate's own loom models, and checks that loom can see the touched code."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.rust_loom.coverage import find_llvm, read_executed_lines
from arena.gates.races.lanes.rust_loom.gaps import (
    find_gaps,
)
from arena.gates.races.model import (
    Budget,
    Defect,
    DefectSide,
    Execution,
    LaneError,
    LanePlan,
    LaneStep,
    ParsedFile,
    entered_at,
)
from arena.gates.races.stress import frame_at, stress
from arena.gates.races.syntax import Syntax
from arena.gates.races.touched import files_below
from arena.regex import Regex
from arena.run.tracing.lines import ProbeRequest, Unobservable

# Cargo runs this script for the workspace's own crates. Their unoptimised IR shows each call's real type.
_WRAPPER = """#!/bin/sh
case "$*" in *--emit=*) ;; *) exec "$@" ;; esac
exec "$@" -Cinstrument-coverage -Copt-level=0 -Cdebuginfo=2 --emit=llvm-ir={folder}/$$.ll
"""
_SYNTAX = Syntax(grammar="rust", functions="function_item", spawners="spawn")
_HAS_MODEL = re.compile(rb"\bmodel\s*(\(|::)")

_PANIC = Regex(
    r"^thread '(?P<test>.+)'(?: \(\d+\))? panicked at (?P<file>.+):(?P<line>\d+):\d+:\n"
    r"(?P<message>(?:(?!thread '|note: run with|error: ).*\n)*)",
    re.M,
)
_PASSED = Regex(r"^test (\S+) (?:- should panic )?\.\.\. ok$", re.M)
_ACCESSED_AT = Regex(r"^ *(?P<what>[\w ]+): +(?:thread #\d+ @ )?(?P<file>.+\.rs):(?P<line>\d+):\d+$", re.M)
_BLOCKED_AT = Regex(r'(?P<what>)file: "(?P<file>[^"]+)", line: (?P<line>\d+)')


def parse(job: LaneJob) -> Mapping[Path, ParsedFile]:
    return {file: _SYNTAX.read(file) for file in job.files}


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    wrapper = job.scratch / "rustc-wrapper"
    wrapper.write_text(_WRAPPER.format(folder=shlex.quote(str(job.scratch))))
    wrapper.chmod(0o700)
    try:
        find_llvm(_make_request(job))
    except Unobservable as trouble:
        raise LaneError(f"coverage cannot be read: {trouble}") from None
    env = {
        "LLVM_PROFILE_FILE": str(_make_request(job).folder / "%p-%m.profraw"),
        "RUSTC_WORKSPACE_WRAPPER": str(wrapper),
        "RUSTFLAGS": f"{job.env.get('RUSTFLAGS', '')} --cfg loom".strip(),
        "CARGO_TARGET_DIR": str(_choose_target_dir(job)),
        "CARGO_INCREMENTAL": "0",
        "CARGO_TERM_COLOR": "never",
        "LOOM_LOCATION": "1",
        # A failed model often aborts, which would lose captured output.
        "RUST_TEST_NOCAPTURE": "1",
        "RUST_BACKTRACE": "0",
    }
    if job.commands:
        return LanePlan(runs=job.given_steps, env=env)
    crates: set[Path] = set()
    for file in job.files:
        crates.update(job.nearest(file, "Cargo.toml")[:1])
    runs: list[LaneStep] = []
    for crate in sorted(crates):
        runs += _plan_models(job, crate)
    return LanePlan(
        builds=tuple(
            LaneStep(f"the build for {run.label}", (*run.argv, "--no-run"), run.cwd) for run in runs
        ),
        runs=tuple(runs),
        env=env,
        unreached=dict.fromkeys(job.files, "no loom model reaches it"),
    )


def _plan_models(job: LaneJob, crate: Path) -> Iterator[LaneStep]:
    """Yield a test run for each target of a crate that has a model. Loom's types panic outside a model."""
    metadata = LaneStep("cargo metadata", ("cargo", "metadata", "--no-deps", "--format-version=1"), crate)
    workspace = json.loads(job.check(metadata))
    for package in workspace["packages"]:
        if Path(package["manifest_path"]).parent != crate:
            continue
        for target in filter(_has_model, package["targets"]):
            kind = target["kind"][0]
            which = f"--{kind}={target['name']}" if kind in ("test", "bin", "example", "bench") else "--lib"
            argv = ("cargo", "test", f"--manifest-path={package['manifest_path']}", which)
            # The paths in a panic are relative to the workspace's root.
            yield LaneStep(f"cargo test {which}", argv, Path(workspace["workspace_root"]))


def _has_model(target: Mapping[str, Any]) -> bool:
    if not target["test"]:
        return False
    source = Path(target["src_path"])
    is_single_file = target["kind"] == ["test"] and source.name != "main.rs"
    files = [source] if is_single_file else files_below(source.parent, (".rs",))
    return any(_HAS_MODEL.search(file.read_bytes()) for file in files)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
    roots = [*(step.cwd for step in plan.runs), *job.root.parents]

    def read(folder: Path, output: str) -> Execution:
        ran = re.search(r"^running [1-9]", output, re.M) is not None
        return Execution(defects=tuple(_find_failures(job, roots, output)), runs=int(ran))

    execution = stress(job, plan, read)
    if execution.error or execution.defects:
        # A model that aborted left no coverage, so nothing can be said of what ran.
        functions: set[tuple[Path, int]] = set()
        spawns: set[tuple[Path, int]] = set()
        for file, source in sources.items():
            functions.update((file, function.first) for function in source.functions)
            spawns.update((file, spawn.first) for spawn in source.spawns)
        return attrs.evolve(execution, entered=frozenset(functions), lines_run=frozenset(spawns))
    request = _make_request(job)
    built = job.scratch.joinpath("rustc-wrapper").stat().st_mtime
    programs = (file for file in _choose_target_dir(job).glob("**/deps/*") if not file.suffix)
    request.programs = {str(program) for program in programs if program.stat().st_mtime >= built}
    try:
        lines_run = read_executed_lines(request)
    except Unobservable as trouble:
        return execution + Execution(error=LaneError(f"coverage cannot be read: {trouble}"))
    entered = entered_at(sources, lines_run)
    return execution + Execution(
        entered=entered, lines_run=lines_run, gaps=tuple(find_gaps(job, sources, entered))
    )


def _choose_target_dir(job: LaneJob) -> Path:
    """Return Cargo's target directory.

    Building loom takes half a minute, so the fixtures and the project share it, as may later runs.
    """
    own = job.env.get("CARGO_TARGET_DIR")
    return (job.root / own if own else job.shared) / "arena-loom"


def _make_request(job: LaneJob) -> ProbeRequest:
    folder = job.scratch / "profiles"
    folder.mkdir(exist_ok=True)
    return ProbeRequest(files=job.files, folder=folder, products=job.scratch, cwd=job.root, env=job.env)


def _find_failures(job: LaneJob, roots: list[Path], output: str) -> Iterator[Defect]:
    """Yield a defect for each failed test, from its first panic.

    Loom's own panics name the lines at fault in their message.
    """
    if "error: test failed" not in output:
        return
    settled = set(_PASSED.findall(output))
    for panic in _PANIC.finditer(output):
        test = panic["test"]
        if test in settled:
            continue
        settled.add(test)
        message = panic["message"].strip().partition("\n")[0]
        if message.startswith("deadlock"):
            kind = "deadlock"
            message = "every thread waits"
            places = _BLOCKED_AT.finditer(panic["message"])
        elif message.startswith("Causality violation") or message.endswith("leaked."):
            kind = "leak" if message.endswith("leaked.") else "data-race"
            places = _ACCESSED_AT.finditer(panic["message"])
        else:
            kind = "failed-model"
            places = iter([panic])
        accesses = []
        for place in places:
            file = next(filter(os.path.exists, (root / place["file"] for root in roots)), place["file"])
            what = place.groupdict().get("what", "fails") or "waits"
            access = DefectSide.within(what, [frame_at(str(file), place["line"], test)], job.is_own)
            if access:
                accesses.append(access)
        # Any other panic inside loom, such as for a model that is too large, is no finding.
        if accesses or kind != "failed-model":
            yield Defect(kind, message, tuple(accesses or [DefectSide("fails", None, 0, test)]))


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=(".rs",),
    programs=(("cargo",), ("rustc",)),
    # Loom tries every schedule itself.
    budget=Budget(repetitions=1, cpus=(2,)),
    parse=parse,
    plan=plan,
    detect=detect,
    # A model that fails on purpose says so with `#[should_panic]`.
    is_test=lambda _: False,
    is_default=False,
)
