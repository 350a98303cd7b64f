"""The py-async lane finds what asyncio and threads get wrong under pytest, while Python still exits 0."""

import json
import os
import shutil
import sys
import tokenize
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import attrs

from arena.gates.races import find_program
from arena.gates.races.job import LaneJob
from arena.gates.races.lanes import Lane
from arena.gates.races.lanes.py_async import syntax
from arena.gates.races.model import Budget, Defect, Execution, LaneError, LanePlan, LaneStep, ParsedFile
from arena.gates.races.stress import read_journals, stress
from arena.gates.races.touched import files_below
from arena.process import scaled

_SUFFIXES = (".py",)
_PROBE = Path(__file__).with_name("probe")
_PROJECT_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_NO_TESTS = 5
# Each run has an empty cache, so that `--last-failed` leaves no test out. pytest expands the variable.
_PRIVATE_CACHE = "-o cache_dir=$ARENA_RACE_RUN/pytest-cache"
_HAS_PYTEST = "import importlib.util as u; print(u.find_spec('pytest') is not None)"


def parse(job: LaneJob) -> Mapping[Path, ParsedFile]:
    return {file: _read(job, file) for file in job.files}


def plan(job: LaneJob, sources: Mapping[Path, ParsedFile]) -> LanePlan:
    if job.commands:
        return LanePlan(runs=job.given_steps, env=_make_environment(job, sources, set()))
    has_tests = any(map(syntax.is_test, files_below(job.root, _SUFFIXES)))
    unmarked = job.root if has_tests or not (job.top / ".git").exists() else job.top
    projects = {file: (*job.nearest(file, *_PROJECT_FILES), unmarked)[0] for file in job.files}
    argv = (_choose_python(job), "-m", "pytest", "-q")
    bystanders: set[Path] = set()
    unreached: dict[Path, str] = {}
    runs = []
    for project in sorted(set(projects.values())):
        touched = [file for file in job.files if projects[file] == project]
        files = {*files_below(project, _SUFFIXES), *touched}
        bystanders |= syntax.bystanders(files, touched)
        if not any(map(syntax.is_test, files)):
            unreached |= dict.fromkeys(touched, "no test reaches it")
        runs.append(LaneStep("pytest", argv, project, passes=(0, _NO_TESTS)))
    return LanePlan((), tuple(runs), _make_environment(job, sources, bystanders - set(job.files)), unreached)


def detect(job: LaneJob, sources: Mapping[Path, ParsedFile], plan: LanePlan) -> Execution:
    stalls: dict[object, dict[Path, Defect]] = {}

    def confirm(defect: Defect, run: Path) -> Defect | None:
        """Return the defect to report, if any. A blocked loop counts only once two runs have seen it.

        A busy machine can stall any line once. Sampling finds a loop at any of its lines, so sightings are
        compared by function.
        """
        if defect.kind != "blocked-loop":
            return defect
        functions = tuple((access.file, access.function, access.stack[-1:]) for access in defect.accesses)
        sightings = stalls.setdefault(functions, {})
        sightings[run] = defect
        if len(sightings) < min(2, job.budget.repetitions):
            return None
        return next(iter(sightings.values()))

    def read(folder: Path, output: str) -> Execution:
        seen = read_journals(job, sources, folder, output)
        defects = [confirm(defect, folder) for defect in seen.defects]
        return attrs.evolve(seen, defects=tuple(filter(None, defects)))

    return stress(job, plan, read)


def _read(job: LaneJob, file: Path) -> ParsedFile:
    try:
        return syntax.read(file)
    except (SyntaxError, ValueError, RecursionError, tokenize.TokenError) as error:
        place = f"{os.path.relpath(file, job.root)}:{getattr(error, 'lineno', None) or 1}"
        raise LaneError(f"does not parse: {place}: {getattr(error, 'msg', error)}") from None


def _choose_python(job: LaneJob) -> str:
    """Return the project's Python, which is the one on PATH, or the arena's own if that has no pytest."""
    python = find_program(job.env, "python3", "python") or "python3"
    if job.check(LaneStep("python", (python, "-c", _HAS_PYTEST), job.scratch)).strip() == "True":
        return python
    if find_spec("pytest"):
        return sys.executable
    raise LaneError(f"{python} has no pytest: install it, or activate the project's environment")


def _list_spawn_lines(source: ParsedFile) -> list[int]:
    lines: set[int] = set()
    for spawn in source.spawns:
        lines.update(spawn.lines)
    return sorted(lines)


def _make_environment(
    job: LaneJob, sources: Mapping[Path, ParsedFile], bystanders: set[Path]
) -> dict[str, str]:
    """Return an environment in which every Python that starts loads the probe."""
    site = job.scratch / "site"
    shutil.copytree(_PROBE, site / "sitecustomize", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "sitecustomize").chmod(0o700)
    touched = {}
    for file in job.files:
        touched[str(file)] = [(function.first, function.name) for function in sources[file].functions]
    settings = {
        "top": str(job.top),
        "touched": touched,
        "spawns": {str(file): _list_spawn_lines(sources[file]) for file in job.files},
        "bystanders": list(map(str, bystanders)),
        "scale": scaled(1),
    }
    (site / "sitecustomize" / "settings.json").write_text(json.dumps(settings))
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(site), job.env.get("PYTHONPATH")))),
        "PYTEST_ADDOPTS": f"{job.env.get('PYTEST_ADDOPTS', '')} -p sitecustomize.plugin {_PRIVATE_CACHE}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }


LANE = Lane(
    folder=Path(__file__).parent,
    suffixes=_SUFFIXES,
    programs=(("python3", "python"),),
    budget=Budget(repetitions=3, cpus=(2,)),
    parse=parse,
    plan=plan,
    detect=detect,
    is_test=lambda file: syntax.is_test(file) or file.name == "conftest.py" or "tests" in file.parts,
    has_lint_rules=True,
    needs_parallelism=True,
)
