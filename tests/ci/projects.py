"""Projects in git repositories, with pinned worktrees, whose commands are counted from any copy."""

import contextlib
import json
import shutil

from arena.engine.node import Options
from arena.targets.plan import load_plan
from arena.targets.session import Session
from tests.project import Site
from tests.toolchains import need
from tests.workspace.pinned import commit, git

# The control's tmux call fails, so only the lend itself goes further.
EXAMPLE = "set -e\ntmux new-session -d cat\n"


def generator(prefix, more=""):
    return f"""
[[artifact]]
each = "examples/*.sh"
name = "{prefix}-{{{{stem}}}}"
proof = "witness"
run = "sh {{{{file}}}}"
{more}
"""


def counting(log, word):
    """A command, as TOML, that leaves `word` in `log`."""
    return json.dumps(["sh", "-c", f"echo {word} >> {log}"])


def local(site, name, examples, *, head="", more=""):
    need("tmux")
    site.write(f"targets/{name}/BUILD.toml", head + generator(name, more))
    for example in examples:
        site.write(f"targets/{name}/examples/{example}.sh", EXAMPLE)


def pinned(site, name, examples, *, head="", more="", files=None):
    """Locked, and not synced. Returns its upstream repository, which lies beside the project."""
    need("tmux")
    upstream = site.root.parent / f"{name}-upstream"
    commit(upstream, {f"examples/{example}.sh": EXAMPLE for example in examples} | (files or {}))
    worktree = f'[worktree]\ngit = "../../../{upstream.name}"\n'
    site.write(f"targets/{name}/BUILD.toml", worktree + head + generator(name, more))
    succeeds(site, "lock")
    shutil.rmtree(site.root / ".arena")
    return upstream


def quote(file, language="text"):
    return f'```{language} file="{file}"\n```\n'


def commit_all(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message=change")
    return git(folder, "rev-parse", "HEAD")


def clone(site, name, *options):
    """Beside the project, so that its relative URLs hold."""
    git(site.root.parent, "clone", "--quiet", *options, f"file://{site.root}", name)
    return Site(site.root.parent / name)


def succeeds(site, *args):
    done = site.arena(*args)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def fails(site, *args, status=1):
    done = site.arena(*args)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def planned(site):
    with contextlib.chdir(site.root):
        return Session(load_plan(), Options())
