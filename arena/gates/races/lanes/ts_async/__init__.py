"""ts-async: leaked handles, unhandled rejections and unlucky orders of I/O in code that runs under Node."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from arena.gates.races import find_program
from arena.gates.races.job import Job
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.ts_async.coverage import arm_coverage, read_lines
from arena.gates.races.lanes.ts_async.lint import FUNCTIONS, lint
from arena.gates.races.model import Access, Budget, Execution, LaneError, Plan, Source, Step
from arena.gates.races.stress import frame_at, read_journals, stress
from arena.gates.races.syntax import Syntax
from arena.gates.races.touched import files_below
from arena.process import scaled

_COMPILED = {".ts": ".js", ".tsx": ".js", ".mts": ".mjs", ".cts": ".cjs"}
_JAVASCRIPT = (".js", ".mjs", ".cjs")
_SPAWNERS = r"setInterval|setTimeout|createServer|new Worker|Promise\.(all|allSettled|any|race)"
_TYPESCRIPT = Syntax(grammar="typescript/typescript", functions=FUNCTIONS, spawners=_SPAWNERS, lint=lint)
# JavaScript may hold JSX too, and has none of the casts that the two grammars read differently.
_WITH_JSX = attrs.evolve(_TYPESCRIPT, grammar="typescript/tsx")
_TEST = re.compile(r"(^|/)(tests?|__tests__)/|(^|[/._-])(test|spec)\.\w+$")
# Whatever the project's own build emits, this one emits JavaScript and maps, and only into its own folder.
_TSC_OPTIONS = (
    "--sourceMap --inlineSourceMap false --noEmit false --emitDeclarationOnly false --incremental false"
    " --composite false --declaration false --declarationMap false --declarationDir null"
)
_PRINTED_FRAME = re.compile(
    r"^ +(?:at )?(?:(?P<function>[^(\n]+) \()?(?P<file>(?:/|file:|node:).*?):(?P<line>\d+):\d+\)?(?: \{)?$",
    re.M,
)


def parse(job: Job) -> Mapping[Path, Source]:
    sources = {}
    for file in job.files:
        syntax = _TYPESCRIPT if file.suffix.endswith("ts") else _WITH_JSX
        sources[file] = syntax.read(file)
    return sources


def plan(job: Job, sources: Mapping[Path, Source]) -> Plan:
    probe = json.dumps(str(Path(__file__).with_name("probe.cjs")), ensure_ascii=False)
    env = {
        "NODE_OPTIONS": f"{job.env.get('NODE_OPTIONS', '')} --enable-source-maps --require {probe}",
        "ARENA_RACE_SETTINGS": json.dumps({"top": str(job.top), "scale": scaled(1), "test": _TEST.pattern}),
        "npm_config_update_notifier": "false",
    }
    unreached = dict.fromkeys(job.files, "none of its functions ran, or it was compiled with no source map")
    if job.commands:
        return Plan(runs=job.given_steps, env=env, unreached=unreached)
    projects: dict[Path, list[Path]] = {}
    for file in job.files:
        folders = job.nearest(file, "package.json", "tsconfig.json")
        projects.setdefault(next(filter(_has_test_script, folders), (*folders, job.root)[0]), []).append(file)
    runs = []
    for number, (project, files) in enumerate(projects.items()):
        if _has_test_script(project):
            runs.append(Step("npm test", ("npm", "test"), project))
            continue
        steps = [*_compiled(job, project, job.scratch / f"out-{number}"), *_uncompiled(job, project)]
        runs += steps
        if not steps:
            unreached |= dict.fromkeys(files, "no test script and no test file reaches it")
    return Plan(runs=tuple(runs), env=env, unreached=unreached)


def _has_test_script(folder: Path) -> bool:
    if not (manifest := folder / "package.json").is_file():
        return False
    try:
        script = json.loads(manifest.read_bytes()).get("scripts", {}).get("test", "")
    except (ValueError, AttributeError) as error:
        raise LaneError(f"does not parse: {manifest}: {error}") from None
    # `npm init` writes a script that only fails.
    return bool(script) and "no test specified" not in str(script)


def _uncompiled(job: Job, project: Path) -> Iterator[Step]:
    """Yield the JavaScript tests and touched programs of a project that has no test script."""
    files = files_below(project, _JAVASCRIPT)
    tests = [file for file in files if _is_test(file.relative_to(project))]
    if tests:
        yield Step("node --test", ("node", "--test", *map(str, tests)), project)
    for file in files:
        if file in job.program_files and file not in tests:
            yield Step(f"the program {file.name}", ("node", str(file)), project)


def _compiled(job: Job, project: Path, out: Path) -> Iterator[Step]:
    """Build a project that has no test script, and give its tests and touched programs."""
    files = files_below(project, tuple(_COMPILED))
    tests = [file for file in files if _is_test(file.relative_to(project))]
    programs = [file for file in files if file in job.program_files and file not in tests]
    if not (project / "tsconfig.json").is_file() or not (tests or programs):
        return
    local = [folder / "node_modules" / ".bin" / "tsc" for folder in (project, *project.parents)]
    if not (tsc := find_program(job.env, *map(str, local), "tsc")):
        raise LaneError("not found on PATH: tsc")
    argv = (tsc, "--outDir", str(out), "--rootDir", str(project), *_TSC_OPTIONS.split())
    job.build(Step("tsc", argv, project), {})
    out.mkdir(exist_ok=True)
    # Node finds packages, and tells ES modules from CommonJS, by what lies above a script.
    for name in ("package.json", "node_modules"):
        if above := next(
            filter(os.path.exists, (folder / name for folder in (project, *project.parents))), None
        ):
            (out / name).symlink_to(above)

    def emitted(files: list[Path]) -> list[str]:
        scripts = ((out / file.relative_to(project)).with_suffix(_COMPILED[file.suffix]) for file in files)
        return [str(script) for script in scripts if script.is_file()]

    if scripts := emitted(tests):
        yield Step("node --test", ("node", "--test", *scripts), project)
    yield from (
        Step(f"the program {Path(script).name}", ("node", script), project) for script in emitted(programs)
    )


def detect(job: Job, sources: Mapping[Path, Source], plan: Plan) -> Execution:
    def read(folder: Path, output: str) -> Execution:
        coverage = _read_coverage(job, sources, folder)
        seen = read_journals(job, sources, folder, output) + coverage
        # npm and tsc load the probe too, so only touched code shows that this was a run of tests.
        ran = bool(seen.entered) or not any(source.functions for source in sources.values())
        return attrs.evolve(seen, runs=seen.runs if ran else 0, failures=tuple(_failures(job, output)))

    return stress(job, plan, read, lambda folder, cpus: arm_coverage(folder))


def _read_coverage(job: Job, sources: Mapping[Path, Source], folder: Path) -> Execution:
    """Return the functions and spawns that ran, by the coverage that one run left in `folder`."""
    entered = set()
    spawned = set()
    for file, lines in read_lines(folder, job.files).items():
        statements = lines.executed | lines.missed | lines.unknown
        for function in sources[file].functions:
            # The first line also runs where the function is only passed on, as to `test.skip`. So it is
            # evidence only for a function that has no other.
            inside = statements.intersection(range(function.first + 1, function.last + 1))
            if lines.executed & (inside or {function.first}):
                entered.add((file, function.first))
        for spawn in sources[file].spawns:
            if spawn.first not in lines.missed | lines.unknown:
                spawned.add((file, spawn.first))
    shutil.rmtree(folder / "coverage", ignore_errors=True)
    return Execution(entered=frozenset(entered), lines_run=frozenset(spawned))


def _failures(job: Job, output: str) -> Iterator[Access]:
    """Each stack that a test runner printed."""
    stacks: list[list[re.Match[str]]] = []
    for frame in _PRINTED_FRAME.finditer(output):
        if not stacks or output.count("\n", stacks[-1][-1].end(), frame.start()) > 2:
            stacks.append([])
        stacks[-1].append(frame)
    for stack in stacks:
        frames = [frame_at(frame["file"], frame["line"], frame["function"] or "") for frame in stack]
        if place := Access.within("fails", frames, job.is_own):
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
