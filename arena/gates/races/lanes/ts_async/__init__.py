"""The ts-async lane finds leaked handles, unhandled rejections and unlucky orders of I/O under Node."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from arena.gates.races import find_program
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.ts_async.coverage import arm_coverage, read_lines
from arena.gates.races.lanes.ts_async.lint import FUNCTIONS, lint
from arena.gates.races.model import Budget, DefectSide, Execution, LaneError, LanePlan, LaneStep, ParsedFile
from arena.gates.races.stress import frame_at, read_journals, stress
from arena.gates.races.syntax import Syntax
from arena.gates.races.touched import files_below
from arena.process import scaled
from arena.regex import Regex

_COMPILED = {".ts": ".js", ".tsx": ".js", ".mts": ".mjs", ".cts": ".cjs"}
_JAVASCRIPT = (".js", ".mjs", ".cjs")
_SPAWNERS = r"setInterval|setTimeout|createServer|new Worker|Promise\.(all|allSettled|any|race)"
_TYPESCRIPT = Syntax(grammar="typescript/typescript", functions=FUNCTIONS, spawners=_SPAWNERS, lint=lint)
# JavaScript may hold JSX too, and has none of the casts that the two grammars read differently.
_WITH_JSX = attrs.evolve(_TYPESCRIPT, grammar="typescript/tsx")
_TEST = Regex(r"(^|/)(tests?|__tests__)/|(^|[/._-])(test|spec)\.\w+$")
# Whatever the project's own build emits, this one emits JavaScript and maps, only into its own directory.
_TSC_OPTIONS = (
    "--sourceMap --inlineSourceMap false --noEmit false --emitDeclarationOnly false --incremental false"
    " --composite false --declaration false --declarationMap false --declarationDir null"
)
_PRINTED_FRAME = Regex(
    r"^ +(?:at )?(?:(?P<function>[^(\n]+) \()?(?P<file>(?:/|file:|node:).*?):(?P<line>\d+):\d+\)?(?: \{)?$",
    re.M,
)


def parse(job: LaneJob) -> Mapping[Path, ParsedFile]:
    sources = {}
    for file in job.files:
        syntax = _TYPESCRIPT if file.suffix.endswith("ts") else _WITH_JSX
        sources[file] = syntax.read(file)
    return sources


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    probe = json.dumps(str(Path(__file__).with_name("probe.cjs")), ensure_ascii=False)
    env = {
        "NODE_OPTIONS": f"{job.env.get('NODE_OPTIONS', '')} --enable-source-maps --require {probe}",
        "ARENA_RACE_SETTINGS": json.dumps({"top": str(job.top), "scale": scaled(1), "test": _TEST.pattern}),
        "npm_config_update_notifier": "false",
    }
    unreached = dict.fromkeys(job.files, "none of its functions ran, or it was compiled with no source map")
    if job.commands:
        return LanePlan(runs=job.given_steps, env=env, unreached=unreached)
    projects: dict[Path, list[Path]] = {}
    for file in job.files:
        projects.setdefault(_find_project(job, file), []).append(file)
    runs = []
    for number, (project, files) in enumerate(projects.items()):
        if _has_test_script(project):
            runs.append(LaneStep("npm test", ("npm", "test"), project))
            continue
        steps = [
            *_plan_typescript(job, project, job.scratch / f"out-{number}"),
            *_plan_javascript(job, project),
        ]
        runs += steps
        if not steps:
            unreached |= dict.fromkeys(files, "no test script and no test file reaches it")
    return LanePlan(runs=tuple(runs), env=env, unreached=unreached)


def _find_project(job: LaneJob, file: Path) -> Path:
    """Return the nearest project with a test script, or else the nearest project, or else the root."""
    folders = job.nearest(file, "package.json", "tsconfig.json")
    for folder in folders:
        if _has_test_script(folder):
            return folder
    if folders:
        return folders[0]
    return job.root


def _has_test_script(folder: Path) -> bool:
    manifest = folder / "package.json"
    if not manifest.is_file():
        return False
    try:
        script = json.loads(manifest.read_bytes()).get("scripts", {}).get("test", "")
    except (ValueError, AttributeError) as error:
        raise LaneError(f"does not parse: {manifest}: {error}") from None
    # `npm init` writes a script that only fails.
    return bool(script) and "no test specified" not in str(script)


def _plan_javascript(job: LaneJob, project: Path) -> Iterator[LaneStep]:
    """Yield the JavaScript tests and touched programs of a project that has no test script."""
    files = files_below(project, _JAVASCRIPT)
    tests = [file for file in files if _is_test(file.relative_to(project))]
    if tests:
        yield LaneStep("node --test", ("node", "--test", *map(str, tests)), project)
    for file in files:
        if file in job.program_files and file not in tests:
            yield LaneStep(f"the program {file.name}", ("node", str(file)), project)


def _plan_typescript(job: LaneJob, project: Path, out: Path) -> Iterator[LaneStep]:
    """Build a project that has no test script, and yield its tests and touched programs."""
    files = files_below(project, tuple(_COMPILED))
    tests = [file for file in files if _is_test(file.relative_to(project))]
    programs = [file for file in files if file in job.program_files and file not in tests]
    if not (project / "tsconfig.json").is_file() or not (tests or programs):
        return
    local = [folder / "node_modules" / ".bin" / "tsc" for folder in (project, *project.parents)]
    tsc = find_program(job.env, *map(str, local), "tsc")
    if not tsc:
        raise LaneError("not found on PATH: tsc")
    argv = (tsc, "--outDir", str(out), "--rootDir", str(project), *_TSC_OPTIONS.split())
    job.build(LaneStep("tsc", argv, project), {})
    out.mkdir(exist_ok=True)
    # Node finds packages, and tells ES modules from CommonJS, by what lies above a script.
    for name in ("package.json", "node_modules"):
        for folder in (project, *project.parents):
            if os.path.exists(folder / name):
                (out / name).symlink_to(folder / name)
                break

    def find_emitted(files: list[Path]) -> list[str]:
        scripts = []
        for file in files:
            script = (out / file.relative_to(project)).with_suffix(_COMPILED[file.suffix])
            if script.is_file():
                scripts.append(str(script))
        return scripts

    test_scripts = find_emitted(tests)
    if test_scripts:
        yield LaneStep("node --test", ("node", "--test", *test_scripts), project)
    for script in find_emitted(programs):
        yield LaneStep(f"the program {Path(script).name}", ("node", script), project)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
    def read(folder: Path, output: str) -> Execution:
        coverage = _read_coverage(job, sources, folder)
        seen = read_journals(job, sources, folder, output) + coverage
        # npm and tsc load the probe too, so only touched code shows that this was a run of tests.
        ran = bool(seen.entered) or not any(source.functions for source in sources.values())
        return attrs.evolve(seen, runs=seen.runs if ran else 0, failures=tuple(_find_failures(job, output)))

    return stress(job, plan, read, lambda folder, cpus: arm_coverage(folder))


def _read_coverage(job: LaneJob, sources: Mapping[Path, ParsedFile], folder: Path) -> Execution:
    """Return the functions and spawns that ran, by the coverage that one run left in `folder`."""
    entered = set()
    spawned = set()
    for file, lines in read_lines(folder, job.files).items():
        statements = lines.executed | lines.missed | lines.unknown
        for function in sources[file].functions:
            # The first line also runs where the function is only passed on, as to `test.skip`. So it is
            # evidence only for a function that has no statement on another line.
            inside = statements.intersection(range(function.first + 1, function.last + 1))
            if lines.executed & (inside or {function.first}):
                entered.add((file, function.first))
        for spawn in sources[file].spawns:
            if spawn.first not in lines.missed | lines.unknown:
                spawned.add((file, spawn.first))
    shutil.rmtree(folder / "coverage", ignore_errors=True)
    return Execution(entered=frozenset(entered), lines_run=frozenset(spawned))


def _find_failures(job: LaneJob, output: str) -> Iterator[DefectSide]:
    """Yield the place in the project's own code of each stack that a test runner printed."""
    stacks: list[list[re.Match[str]]] = []
    for frame in _PRINTED_FRAME.finditer(output):
        if not stacks or output.count("\n", stacks[-1][-1].end(), frame.start()) > 2:
            stacks.append([])
        stacks[-1].append(frame)
    for stack in stacks:
        frames = [frame_at(frame["file"], frame["line"], frame["function"] or "") for frame in stack]
        place = DefectSide.within("fails", frames, job.is_own)
        if place:
            yield place


def _is_test(file: Path) -> bool:
    return _TEST.search(file.as_posix()) is not None


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=(*_COMPILED, *_JAVASCRIPT, ".jsx"),
    programs=(("node",), ("npm",)),
    budget=Budget(repetitions=5, cpus=(2,)),
    parse=parse,
    plan=plan,
    detect=detect,
    is_test=_is_test,
    has_lint_rules=True,
)
