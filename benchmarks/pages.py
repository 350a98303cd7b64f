"""Click's pages, run by the arena and by Sybil."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from arena.process import Keeper, run
from arena.run.sandbox import Policy
from arena.run.sandbox.choice import confine
from benchmarks.measure import ARENA, Row, call, command, compared, duration, medians, write

REAL_INPUT = Path(__file__).parents[1] / "real-input"
CONFTEST = """\
from sybil import Sybil
from sybil.parsers.myst import PythonCodeBlockParser

def setup(namespace):
    exec("import click, io, os, sys, time; time.sleep = lambda _: None", namespace)

pytest_collect_file = Sybil([PythonCodeBlockParser()], patterns=["*.md"], setup=setup).pytest()
"""
EXECUTED = ("matched", "ran", "partly-ran", "failed", "blocked", "known")


def beside_sybil(scratch: Path) -> Iterator[Row]:
    project, pages = _editable_click(scratch)
    venv = scratch / "sybil"
    call(scratch, sys.executable, "-m", "venv", venv)
    call(scratch, venv / "bin/pip", "install", "click==8.5.1", "sybil==10.2.0", "pytest==9.1.1")
    theirs = Path(shutil.copytree(pages, scratch / "docs"))
    write(theirs / "conftest.py", CONFTEST)
    counts: dict[str, int] = {}

    def sybil() -> float:
        # The pages open editors and browsers. Setting the isolation up is not timed.
        with Keeper() as keeper:
            confine(keeper, Policy(writable=[scratch]), scratch)
            env = {**os.environ, "EDITOR": "false", "VISUAL": "false"}
            env.pop("PYTHONDONTWRITEBYTECODE", None)
            argv = [str(venv / "bin/pytest"), "-q", "--tb=no", "-p", "no:cacheprovider"]
            done = run(argv, cwd=theirs, env=env, keeper=keeper, deadline=600)
        counts["sybil"] = sum(map(int, re.findall(r"(\d+) (?:passed|failed)", done.output.splitlines()[-1])))
        return done.seconds

    def cold() -> float:
        for folder in ("cache", "memo"):
            shutil.rmtree(project / ".arena" / folder, ignore_errors=True)
        return command(project, *ARENA, "run")()

    page, edits = pages / "options.md", count()
    text = page.read_text()

    def edited() -> float:
        page.write_text(text.replace("@click.command()", f"@click.command()  # {next(edits)}", 1))
        return command(project, *ARENA, "run")()

    sybil()
    times = medians(7, sybil=sybil, cold=cold, edited=edited)
    page.write_text(f"A new sentence.\n\n{page.read_text()}")
    report = json.loads(subprocess.run([*ARENA, "run", "--json"], cwd=project, capture_output=True).stdout)
    ours = sum(block["status"] in EXECUTED for block in report["blocks"])
    rerun = sum(node["name"].startswith("lend:") and not node["cached"] for node in report["nodes"])
    measured = f"{ours} in {duration(times['cold'])}; Sybil {counts['sybil']} in {duration(times['sybil'])}"
    ratio = (times["cold"] / ours) / (times["sybil"] / counts["sybil"])
    yield Row("Click's pages, cold, for each block run", measured, ratio, 1)
    yield compared("the same, one block edited", times["edited"], times["sybil"], "Sybil", 0.5)
    yield Row("the same, prose edited", f"{rerun} pages ran", rerun, 0)


def _editable_click(scratch: Path) -> tuple[Path, Path]:
    """A project around a copy of the pinned Click, with today's failures accepted, and its docs folder."""
    pinned, project = scratch / "pinned", scratch / "project"
    shutil.copytree(REAL_INPUT / "targets/click", pinned / "targets/click")
    shutil.copy(REAL_INPUT / "worktrees.lock", pinned)
    call(pinned, *ARENA, "sync", "click")
    shutil.copytree(pinned / ".arena/worktrees/click", project / "click")
    build = (pinned / "targets/click/BUILD.toml").read_text()
    write(project / "targets/click/BUILD.toml", re.sub(r"(?m)^archive = .*", 'path = "//click"', build))
    write(project / "targets/site.toml", 'not_code = ["**/LICENSE.txt"]\n')
    call(project, *ARENA, "accept")
    return project, project / "click/docs"
