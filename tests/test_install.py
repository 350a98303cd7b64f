"""The wheel and a git URL each install outside the checkout, and run an arena there."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.graph.counted import NAMES, declare, ran
from tests.project import REPOSITORY
from tests.toolchains import need

pytestmark = pytest.mark.slow

# What the project below does not reach: the other libraries import, and each grammar suits tree-sitter.
LOAD_ALL = """
import importlib, pkgutil, markdown_it, tomli_w, tomlkit, tree_sitter
for module in pkgutil.iter_modules():
    if module.name.startswith("tree_sitter_"):
        for name, load in vars(importlib.import_module(module.name)).items():
            if name.startswith("language"):
                tree_sitter.Parser(tree_sitter.Language(load()))
"""


def lowest_bounds():
    """Only on the oldest Python, which CI uses: old releases have no wheels for a newer one."""
    if sys.version_info >= (3, 12):
        return []
    required = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    return [re.sub(r">=([^,]+).*", r"==\1", each) for each in required]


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


@pytest.mark.parametrize(
    ("package", "other_python", "pins"),
    [(wheel, "", lowest_bounds()), (git_url, "conda-python", [])],
    ids=["wheel-with-the-lowest-bounds", "git-url-with-the-newest-python-and-libraries"],
)
def test_an_installed_arena_runs_a_project(site, tmp_path, monkeypatch, package, other_python, pins):
    python = os.path.realpath(need(other_python)) if other_python else sys.executable
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY / "arena", source / "arena", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    call(python, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    install = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-compile"]
    call(*install, package(source), *pins, cwd=tmp_path)
    call(programs / "python", "-c", LOAD_ALL, cwd=tmp_path)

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
