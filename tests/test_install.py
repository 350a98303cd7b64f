"""The wheel and a git URL each install outside the checkout, and run an arena there."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.graph.counted import NAMES, declare, ran
from tests.project import REPOSITORY
from tests.toolchains import need


def call(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    call(sys.executable, "-m", "build", "--wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "-A"], [*identity, "commit", "-m", "all"]):
        call(need("git"), *arguments, cwd=source)
    return f"git+file://{source}"


@pytest.mark.parametrize(("package", "other_python"), [(wheel, ""), (git_url, ""), (wheel, "conda-python")])
def test_an_installed_arena_runs_a_project(site, tmp_path, monkeypatch, package, other_python):
    python = os.path.realpath(need(other_python)) if other_python else sys.executable
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY / "arena", source / "arena", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    call(python, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    call(
        sys.executable, "-m", "pip", "--python", programs / "python", "install", package(source), cwd=tmp_path
    )

    (installed,) = tmp_path.glob("venv/lib/*/site-packages/arena")
    shipped, written = (
        {path.relative_to(top) for path in top.rglob("*") if path.is_file() and path.suffix != ".pyc"}
        for top in (installed, source / "arena")
    )
    assert shipped == written
    declare(site)
    call(programs / "doit", "arena:sh-*", cwd=site.root)
    assert site.executed() == ran(*NAMES, prepare=True)
    call(programs / "arena", "run", cwd=site.root / "targets")
    assert site.executed() == []
