"""rust-loom: a crate's own loom models, and a check that touched code is made of what loom can see."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from arena.gates.races.job import Job
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.rust_loom.coverage import find_llvm, read_executed_lines
from arena.gates.races.model import (
    Access,
    Budget,
    Defect,
    Execution,
    Gap,
    LaneError,
    Plan,
    Source,
    Step,
    entered_at,
)
from arena.gates.races.stress import frame_at, stress
from arena.gates.races.syntax import Syntax
from arena.gates.races.touched import files_below
from arena.run.tracing.lines import ProbeRequest, Unobservable

# Cargo runs this for the workspace's own crates. Unoptimised, their IR shows each call with its real type.
_WRAPPER = """#!/bin/sh
case "$*" in *--emit=*) ;; *) exec "$@" ;; esac
exec "$@" -Cinstrument-coverage -Copt-level=0 -Cdebuginfo=2 --emit=llvm-ir={folder}/$$.ll
"""
_SYNTAX = Syntax(grammar="rust", functions="function_item", spawners="spawn")
_HAS_MODEL = re.compile(rb"\bmodel\s*(\(|::)")

_PANIC = re.compile(
    r"^thread '(?P<test>.+)'(?: \(\d+\))? panicked at (?P<file>.+):(?P<line>\d+):\d+:\n"
    r"(?P<message>(?:(?!thread '|note: run with|error: ).*\n)*)",
    re.M,
)
_PASSED = re.compile(r"^test (\S+) (?:- should panic )?\.\.\. ok$", re.M)
_ACCESSED_AT = re.compile(
    r"^ *(?P<what>[\w ]+): +(?:thread #\d+ @ )?(?P<file>.+\.rs):(?P<line>\d+):\d+$", re.M
)
_BLOCKED_AT = re.compile(r'(?P<what>)file: "(?P<file>[^"]+)", line: (?P<line>\d+)')

_DEFINITION = re.compile(
    r"^; (?P<name>.+)\n(?:; .*\n)*define .* !dbg (?P<id>!\d+) \{\n(?P<body>(?:.*\n)*?)\}$", re.M
)
_CALL = re.compile(r"^; (?:call|invoke) (.+)$", re.M)
_METADATA = re.compile(r"^(!\d+) = (?:distinct )?!DI(?:File|Subprogram|Location)\((.*)\)$", re.M)
_LOOMS = re.compile(r"<?loom::(sync|cell|thread|future|alloc|lazy_static)::")
_STANDARD = re.compile(
    r"<?(core::sync::atomic::(Atomic\w*|fence)|std::thread::(\w+::)?(spawn|scope|Builder|park)\b"
    r"|std::sync::(\w+::)*(Mutex|RwLock|Condvar|Barrier|Sender|SyncSender|Receiver)\b|core::cell::UnsafeCell)"
)


def parse(job: Job) -> Mapping[Path, Source]:
    return {file: _SYNTAX.read(file) for file in job.files}


def plan(job: Job, sources: Mapping[Path, Source]) -> Plan:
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
        "CARGO_TARGET_DIR": str(_target(job)),
        "CARGO_INCREMENTAL": "0",
        "CARGO_TERM_COLOR": "never",
        "LOOM_LOCATION": "1",
        # A failed model often aborts, which would lose captured output.
        "RUST_TEST_NOCAPTURE": "1",
        "RUST_BACKTRACE": "0",
    }
    if job.commands:
        return Plan(runs=job.given_steps, env=env)
    crates = sorted({folder for file in job.files for folder in job.nearest(file, "Cargo.toml")[:1]})
    runs = [step for crate in crates for step in _models(job, crate)]
    return Plan(
        builds=tuple(Step(f"the build for {run.label}", (*run.argv, "--no-run"), run.cwd) for run in runs),
        runs=tuple(runs),
        env=env,
        unreached=dict.fromkeys(job.files, "no loom model reaches it"),
    )


def _models(job: Job, crate: Path) -> Iterator[Step]:
    """Only the targets with a model: outside one, loom's types panic."""
    listing = job.check(
        Step("cargo metadata", ("cargo", "metadata", "--no-deps", "--format-version=1"), crate)
    )
    workspace = json.loads(listing)
    for package in workspace["packages"]:
        for target in package["targets"] if Path(package["manifest_path"]).parent == crate else ():
            source, is_test = Path(target["src_path"]), target["kind"] == ["test"]
            files = [source] if is_test and source.name != "main.rs" else files_below(source.parent, (".rs",))
            if target["test"] and any(_HAS_MODEL.search(file.read_bytes()) for file in files):
                kind = target["kind"][0]
                which = (
                    f"--{kind}={target['name']}" if kind in ("test", "bin", "example", "bench") else "--lib"
                )
                argv = ("cargo", "test", f"--manifest-path={package['manifest_path']}", which)
                # Panics name their files from the workspace's root.
                yield Step(f"cargo test {which}", argv, Path(workspace["workspace_root"]))


def detect(job: Job, sources: Mapping[Path, Source], plan: Plan) -> Execution:
    roots = [*(step.cwd for step in plan.runs), *job.root.parents]

    def read(folder: Path, output: str) -> Execution:
        ran = re.search(r"^running [1-9]", output, re.M) is not None
        return Execution(defects=tuple(_failures(job, roots, output)), runs=int(ran))

    execution = stress(job, plan, read)
    if execution.error or execution.defects:
        # A model that aborted left no coverage, so nothing can be said of what ran.
        everything = frozenset(
            (file, function.first) for file in sources for function in sources[file].functions
        )
        spawns = frozenset((file, spawn.first) for file in sources for spawn in sources[file].spawns)
        return attrs.evolve(execution, entered=everything, lines_run=spawns)
    request = _make_request(job)
    built = job.scratch.joinpath("rustc-wrapper").stat().st_mtime
    programs = (file for file in _target(job).glob("**/deps/*") if not file.suffix)
    request.programs = {str(program) for program in programs if program.stat().st_mtime >= built}
    try:
        lines_run = read_executed_lines(request)
    except Unobservable as trouble:
        return execution + Execution(error=LaneError(f"coverage cannot be read: {trouble}"))
    entered = entered_at(sources, lines_run)
    return execution + Execution(
        entered=entered, lines_run=lines_run, gaps=tuple(_unseen(job, sources, entered))
    )


def _target(job: Job) -> Path:
    """Building loom takes half a minute, so the fixtures and the project share it, as may later runs."""
    own = job.env.get("CARGO_TARGET_DIR")
    return (job.root / own if own else job.shared) / "arena-loom"


def _make_request(job: Job) -> ProbeRequest:
    (folder := job.scratch / "profiles").mkdir(exist_ok=True)
    return ProbeRequest(files=job.files, folder=folder, products=job.scratch, cwd=job.root, env=job.env)


def _failures(job: Job, roots: list[Path], output: str) -> Iterator[Defect]:
    """One for each failed test, from its first panic. Loom's own panics name the lines in their message."""
    settled = set(_PASSED.findall(output))
    for panic in _PANIC.finditer(output) if "error: test failed" in output else ():
        if (test := panic["test"]) in settled:
            continue
        settled.add(test)
        message = panic["message"].strip().partition("\n")[0]
        if message.startswith("deadlock"):
            kind, message, places = "deadlock", "every thread waits", _BLOCKED_AT.finditer(panic["message"])
        elif message.startswith("Causality violation") or message.endswith("leaked."):
            kind = "leak" if message.endswith("leaked.") else "data-race"
            places = _ACCESSED_AT.finditer(panic["message"])
        else:
            kind, places = "failed-model", iter([panic])
        accesses = []
        for place in places:
            file = next(filter(os.path.exists, (root / place["file"] for root in roots)), place["file"])
            what = place.groupdict().get("what", "fails") or "waits"
            if access := Access.within(what, [frame_at(str(file), place["line"], test)], job.is_own):
                accesses.append(access)
        # Any other panic inside loom, such as for a model that is too large, is no finding.
        if accesses or kind != "failed-model":
            yield Defect(kind, message, tuple(accesses or [Access("fails", None, 0, test)]))


def _unseen(job: Job, sources: Mapping[Path, Source], entered: frozenset[tuple[Path, int]]) -> Iterator[Gap]:
    """Loom passes any bug that is written with the standard types, so their use is no evidence."""
    calls: dict[str, set[str]] = {}
    names: dict[tuple[Path, int], set[str]] = {}
    for ir in job.scratch.glob("*.ll"):
        for name, file, line, called in _definitions(os.fsdecode(ir.read_bytes())):
            if job.is_own(file):
                calls.setdefault(name, set()).update(called)
                for place in entered_at(sources, [(file, line)]):
                    names.setdefault(place, set()).add(name)
    for file, source in sources.items():
        ran = [function for function in source.functions if (file, function.first) in entered]
        reached = {function: _reached(calls, names.get((file, function.first), set())) for function in ran}
        standard = {
            function: min(filter(None, map(_standard, reached[function])), default="") for function in ran
        }
        for function in filter(standard.get, ran):
            yield Gap(file=file, function=function, why=f"uses {standard[function]}, which loom cannot see")
        if ran and not any(standard.values()) and not any(map(_LOOMS.match, set().union(*reached.values()))):
            yield Gap(file=file, why="it uses none of loom's types, so loom checks nothing in it")


def _standard(name: str) -> str:
    return found[1] if (found := _STANDARD.match(name)) else ""


def _reached(calls: Mapping[str, set[str]], names: set[str]) -> set[str]:
    """What these functions call, themselves or through other functions of the project."""
    reached: set[str] = set()
    while names := names - reached:
        reached |= names
        names = {called for name in names for called in calls.get(name, ())}
    return reached


def _definitions(ir: str) -> Iterator[tuple[str, Path, int, set[str]]]:
    """Each function's name, file and line, and what it calls, from the comments and debug data of LLVM IR."""
    metadata = dict(_METADATA.findall(ir))

    def field(node: str, name: str) -> str:
        found = re.search(rf'\b{name}: (?:"(.*?)"|([!\d]+))', metadata.get(node, ""))
        return (found[1] or found[2] or "") if found else ""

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
