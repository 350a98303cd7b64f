import contextlib
import io
import json
import os
import subprocess
import sys
import textwrap
from unittest import mock

import attrs
import pytest

from arena.cli import main
from arena.gates.races import lanes, report, runner
from arena.gates.races.job import LaneRequest
from arena.gates.races.model import Budget, Touched


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    # The plugins of our own environment would take most of each inner pytest's time.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("PYTEST_ADDOPTS", "GORACE", "TSAN_OPTIONS", "GOFLAGS", "ARENA_RACE_SEED"):
        monkeypatch.delenv(name, raising=False)


@attrs.frozen
class Project:
    root: object
    shared: object

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def examine(self, name, files, *, touched=None, env=None, budget=None, **request):
        """A lane's report on `files`, without the proof that a real run adds."""
        self.write(files)
        lane = lanes.load(name)
        paths = [self.root / file for file in touched or files if file.endswith(lane.suffixes)]
        request = LaneRequest(
            root=self.root,
            top=self.root,
            touched=tuple(map(Touched, paths)),
            budget=budget or Budget(repetitions=1, cpus=(2,)),
            env={**os.environ, **(env or {})},
            **request,
        )
        return report.as_json(runner.examine(lane, request, self.shared), self.root, "again")

    def validation(self, name):
        """The problems of a lane's three checks."""
        budget = Budget(repetitions=1, cpus=(2,))
        checks = runner.Validation(lanes.load(name), dict(os.environ), budget, self.shared).all()
        return [check.problem for check in checks]

    def arena(self, *arguments, env=None, prove=False):
        """`arena races`. Each lane is validated once, so others take it on trust unless they `prove` it."""
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root),
            mock.patch.dict(os.environ, env or {}),
            contextlib.nullcontext() if prove else trusted(),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                status = main(["races", *arguments])
            except SystemExit as stop:
                status = stop.code
        return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())

    def gate(self, *arguments, **options):
        """The answer of the whole command, whose exit status must agree with it."""
        finished = self.arena("--json", "--repetitions=1", *arguments, **options)
        assert finished.stderr == ""
        answer = json.loads(finished.stdout)
        assert finished.returncode == (0 if answer["verdict"] in ("clean", "unread", "linted") else 1)
        return answer

    def git(self, *arguments):
        identity = ("user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false")
        options = [word for setting in identity for word in ("-c", setting)]
        subprocess.run(["git", *options, *arguments], cwd=self.root, check=True, capture_output=True)

    def commit(self, files):
        self.write(files)
        if not (self.root / ".git").exists():
            self.git("init", "--initial-branch=main")
        self.git("add", ".")
        self.git("commit", "--message=step")

    def wrap(self, program, script):
        """An environment in which `program` is this script, with the real one in $REAL."""
        folder = self.root.parent / "wrappers"
        folder.mkdir(exist_ok=True)
        (folder / os.path.basename(program)).write_text(f"#!/bin/sh\nREAL='{program}'\n{script}\n")
        (folder / os.path.basename(program)).chmod(0o755)
        return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def trusted():
    checks = ("planted_is_caught", "twin_is_clean", "absence_is_noticed")
    return mock.patch.multiple(runner.Validation, **dict.fromkeys(checks, lambda _: report.Check("trusted")))


@pytest.fixture
def project(tmp_path, tmp_path_factory):
    # The space and the accent must survive every option string and report on the way.
    root = tmp_path.resolve() / "my café"
    root.mkdir()
    (shared := tmp_path_factory.getbasetemp() / "shared-by-lanes").mkdir(exist_ok=True)
    return Project(root, shared)


def found(answer):
    """Each defect's kind, with its places in order."""
    return sorted(
        (defect["kind"], *sorted({f"{access['file']}:{access['line']}" for access in defect["accesses"]}))
        for defect in answer["defects"]
    )


def marked(name, text, kind):
    """What `found` gives for a defect at the lines of `text` that end in `HERE`."""
    lines = enumerate(textwrap.dedent(text).lstrip("\n").split("\n"), 1)
    return (kind, *sorted(f"{name}:{number}" for number, line in lines if line.endswith("HERE")))
