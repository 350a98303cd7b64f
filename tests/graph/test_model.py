"""After any sequence of edits, the cached verdicts are those of a fresh copy, and only what changed ran.

The model knows nothing of keys. It holds each artifact's world as plain values, and the worlds that passed.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess

import pytest

from tests.project import wait_until
from tests.toolchains import need

TARGETS = """
[worktree]
tools = ["compiler"]
[prepare.setup]
command = "cp deps.txt {{shared}}/deps.txt"
watches = ["deps.txt"]
outputs = ["{{shared}}/deps.txt"]
[prepare.compile]
command = ["sh", "-c", "! grep -q error src/* && cat src/* | grep -v '^#' > $0/program", "{{shared}}"]
[[library]]
name = "extra"
files = ["extra/**"]
[[artifact]]
each = "examples/*.sh"
name = "sh-{{stem}}"
prepare = ["setup"]
service = "none"
build = ["sh", "-c", "cat $0 > $1 && grep -v '^#' src/header.sh >> $1", "{{file}}", "{{build}}/example"]
run = "sh check.sh {{build}}/example {{stem}} {{shared}}"
env_inputs = ["KEYED"]
env = { RECIPE = "%s" }
overrides."examples/a.sh" = { dependencies = [":extra", "targets/pinned:all"] }
[[artifact]]
name = "compiled"
prepare = ["compile"]
service = "none"
run = "sh -e {{shared}}/program"
"""
# Every input can turn the verdict, so that a stale pass would differ from the fresh copy's failure.
CHECK = """
set -e
. "$1"
[ "$2" != a ] || [ "$(cat extra/data.txt ../../.arena/worktrees/pinned/data.txt)" = "ok ok " ]
files=$(cat "$3/deps.txt" link loose/* 2>/dev/null || true)
case "$files $KEYED $UNKEYED $RECIPE $(compiler) $(helper)" in *bad*) exit 1; esac
[ ! -x deps.txt ]
[ "$2" != b ] || . ../../outside.sh
[ "$2" != c ] || [ ! -e ignored.env ] || . ./ignored.env
"""


class Model:
    def __init__(self, site, upstream, chance):
        self.site, self.upstream, self.chance = site, upstream, chance
        self.tree = site.root / "targets/sh"
        self.passed = set()
        self.replays = 0
        self.programs = upstream.parent / "bin"
        self.programs.mkdir()
        self.recipe, self.version = "ok", "ok"
        site.env["KEYED"] = "ok"
        for name in "abc":
            site.write(f"targets/sh/examples/{name}.sh", "true \n")
        for path, text in {
            "deps.txt": "ok ",
            "extra/data.txt": "ok ",
            "ok.txt": "ok",
            "bad.txt": "bad",
            "loose/first": "ok",
            "src/header.sh": "true \n",
            "src/main.sh": "true \n",
        }.items():
            site.write(f"targets/sh/{path}", text)
        site.write("targets/sh/check.sh", CHECK)
        (self.tree / "link").symlink_to("ok.txt")
        site.write("outside.sh", "true \n")
        site.write(".gitignore", "ignored.env\n")
        site.write(
            "targets/pinned/BUILD.toml",
            f'[worktree]\ngit = "{upstream}"\n[[library]]\nname = "all"\nfiles = "**"\n',
        )
        site.env["PATH"] = f"{self.programs}:{os.environ['PATH']}"
        self.install("helper", "ok")
        self.git("init", "-q")
        self.git("init", "-q", "-b", "main", cwd=site.root)
        self.write_settings()
        self.move_pin("ok ")

    def git(self, *args, cwd=None):
        self.upstream.mkdir(exist_ok=True)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run([need("git"), *identity, *args], cwd=cwd or self.upstream, check=True)

    def install(self, name, says):
        (self.programs / name).write_text(f"#!/bin/sh\necho {says}\n")
        (self.programs / name).chmod(0o755)

    def write_settings(self):
        self.site.write("targets/sh/BUILD.toml", TARGETS % self.recipe)
        self.install("compiler", f"compiler 1.0-{self.version}")

    def move_pin(self, text):
        (self.upstream / "data.txt").write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "next")
        assert self.site.arena("lock", "--upgrade").returncode == self.site.arena("sync").returncode == 0

    def word(self):
        return self.chance.choice(["ok", "fine", "good", "bad"])

    def rewrite(self, path, one, other):
        """Swap the content, and keep size and mtime."""
        before = path.stat()
        old = path.read_text()
        path.write_text(other if old == one else one)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return lambda: path.exists() and path.write_text(old)

    def examples(self):
        return sorted((self.tree / "examples").iterdir())

    def edit_example(self):
        return self.rewrite(self.chance.choice(self.examples()), "true \n", "false\n")

    def edit_library(self):
        return self.rewrite(self.tree / "extra/data.txt", "ok ", "bad")

    def edit_watched(self):
        return self.rewrite(self.tree / "deps.txt", "ok ", "bad")

    def edit_undeclared(self):
        return self.rewrite(self.site.root / "outside.sh", "true \n", "false\n")

    def edit_ignored(self):
        path = self.site.write("targets/sh/ignored.env", self.chance.choice(["true", "false"]))
        return lambda: path.unlink(missing_ok=True)

    def edit_unread(self):
        self.site.write("targets/sh/LICENSE", self.word())

    def edit_outside_program(self):
        self.install("helper", self.chance.choice(["fine", "bad"]))
        return lambda: self.install("helper", "ok")

    def edit_compiled_source(self):
        return self.rewrite(self.tree / "src/main.sh", "true \n", self.chance.choice(["false\n", "error\n"]))

    def edit_header(self):
        return self.rewrite(self.tree / "src/header.sh", "true \n", "false\n")

    def edit_comment(self):
        self.site.append("targets/sh/src/header.sh", "# The products stay the same.\n")

    def edit_branch(self):
        def git(*args):
            self.git(*args, cwd=self.site.root)

        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", "before")
        git("checkout", "-q", "-B", "other")
        self.site.append("targets/sh/check.sh", "true\n")
        self.site.append("targets/sh/src/main.sh", "true\n")
        git("commit", "-qam", "after")
        return lambda: git("checkout", "-q", "main")

    def edit_unkeyed_variable(self):
        self.site.env["UNKEYED"] = "bad"

    def edit_rename(self):
        self.examples()[-1].rename(self.tree / f"examples/{self.chance.choice('xyz')}.sh")

    def edit_new_file(self):
        path = self.site.write(f"targets/sh/loose/{self.chance.randrange(3)}", self.word())
        return lambda: path.unlink(missing_ok=True)

    def edit_delete(self):
        self.chance.choice([*self.tree.glob("loose/?"), *self.examples()[2:], self.tree / "bad.txt"]).unlink(
            missing_ok=True
        )

    def edit_execute_bit(self):
        path = self.tree / "deps.txt"
        path.chmod(path.stat().st_mode ^ 0o111)
        return self.edit_execute_bit

    def edit_link(self):
        target = "bad.txt" if os.readlink(self.tree / "link") == "ok.txt" else "ok.txt"
        (self.tree / "link").unlink()
        (self.tree / "link").symlink_to(target)
        return self.edit_link

    def edit_recipe(self):
        return self.set(vars(self), "recipe")

    def edit_tool(self):
        return self.set(vars(self), "version")

    def edit_variable(self):
        return self.set(self.site.env, "KEYED")

    def set(self, settings, name, value=None):
        old, settings[name] = settings[name], value or self.word()
        self.write_settings()
        return lambda: self.set(settings, name, old)

    def edit_pin(self):
        self.move_pin(self.chance.choice(["ok ", "ok ", "bad"]))

    def edit_prepare_output(self):
        (self.site.root / ".arena/shared/sh/deps.txt").unlink(missing_ok=True)
        self.site.append("targets/sh/examples/a.sh", "#")

    def content(self, name):
        path = self.tree / name
        if not path.exists():
            return None
        return [os.path.realpath(path), path.read_text(), path.stat().st_mode]

    def code(self, *names):
        """Return what the build and the step that compiles keep of these sources."""
        lines = "".join((self.tree / name).read_text() for name in names).splitlines()
        return [line for line in lines if not line.startswith("#")]

    def worlds(self):
        """Return all that each artifact's verdict may depend on."""
        worlds = {"compiled": [self.version, self.code("src/header.sh", "src/main.sh")]}
        for example in self.examples():
            loose = sorted(f"loose/{name}" for name in os.listdir(self.tree / "loose"))
            further = {"a": "extra/data.txt", "b": "../../outside.sh", "c": "ignored.env"}.get(example.stem)
            files = [example, "check.sh", "deps.txt", "link", *loose, further or "check.sh"]
            worlds[f"sh-{example.stem}"] = [
                [self.content(name) for name in files],
                os.readlink(self.tree / "link"),
                self.code("src/header.sh"),
                (self.upstream / "data.txt").read_text() if example.stem == "a" else "",
                (self.programs / "helper").read_text(),
                [self.version, self.recipe, self.site.env["KEYED"]],
            ]
        return {name: json.dumps(world) for name, world in worlds.items()}

    def check(self, fresh_root, story):
        worlds = self.worlds()
        due = {f"lend:{name}" for name in worlds if worlds[name] not in self.passed}
        # Only a process of its own is recorded, so that a later one may replay it.
        self.site.run("arena", "run")
        assert {name for name in self.site.uncached() if name.startswith("lend:")} == due, story
        fresh = self.site.copy(fresh_root)
        del fresh.env["PYTHONPROFILEIMPORTTIME"]
        fresh.arena("sync")
        fresh.arena("run", "--force")
        assert verdicts(self.site) == verdicts(fresh), story
        if self.site.report["ok"]:
            self.replays += "arena.engine" not in self.site.run("arena", "run").stderr
            assert verdicts(self.site) == verdicts(fresh), story
        shutil.rmtree(fresh_root)
        for name, world in worlds.items():
            if verdicts(self.site)[f"arena:{name}"] == ("passed", None):
                self.passed.add(world)


def verdicts(site):
    return {
        name: (node["status"], node["code"]) for name, node in site.nodes.items() if name.startswith("arena:")
    }


@pytest.mark.slow
def test_cached_verdicts_are_those_of_a_fresh_copy(site, tmp_path):
    need("strace")
    chance = random.Random(1)
    model = Model(site, tmp_path / "upstream", chance)
    site.env["PYTHONPROFILEIMPORTTIME"] = "1"
    model.check(tmp_path / "fresh", "at first")
    assert len(model.passed) == 4
    edits = [name for name in vars(Model) if name.startswith("edit_")]
    story = []
    for edit in chance.sample(edits, len(edits)):
        story.append(edit)
        undo = getattr(model, edit)()
        model.check(tmp_path / "fresh", story)
        # A failure that stayed would hide every later edit behind it.
        has_failure = set(verdicts(site).values()) != {("passed", None)}
        if undo and (has_failure or edit == "edit_branch" or chance.random() < 0.3):
            story.append("revert")
            undo()
            model.check(tmp_path / "fresh", story)
    assert model.replays >= len(edits) // 2


@pytest.mark.slow
def test_a_watch_comes_to_the_verdicts_of_a_fresh_copy(site, tmp_path):
    chance = random.Random(3)
    model = Model(site, tmp_path / "upstream", chance)
    # A process has one environment, and tools and the arena's own products are not watched.
    unwatched = ("edit_variable", "edit_unkeyed_variable", "edit_tool", "edit_outside_program")
    unwatched += ("edit_prepare_output",)
    edits = [name for name in vars(Model) if name.startswith("edit_") and name not in unwatched]

    def agrees(story):
        fresh = site.copy(tmp_path / "fresh")
        fresh.arena("sync")
        fresh.arena("run")
        cold = verdicts(fresh)
        shutil.rmtree(fresh.root)

        def has_come_to_them():
            assert watch.poll() is None, story
            with contextlib.suppress(FileNotFoundError):
                return verdicts(site) == cold

        print(story)
        wait_until(has_come_to_them)
        return ("passed", None) in cold.values()

    with site.start("arena", "run", "--watch", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as watch:
        try:
            for edit in chance.sample(edits, len(edits)):
                undo = getattr(model, edit)()
                if not agrees(edit) and undo:
                    undo()
                    agrees("revert")
        finally:
            watch.terminate()
