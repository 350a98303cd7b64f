"""After any sequence of edits, the cached verdicts are those of a fresh copy, and only what changed ran.

The model knows nothing of keys. It holds each artifact's world as plain values, and those that passed with
what they read.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess

from tests.graph.counted import gate, install
from tests.project import wait_until
from tests.toolchains import need

TARGETS = """
[worktree]
tools = ["compiler"]
[prepare.setup]
command = "cp deps.txt {{shared}}/deps.txt"
watches = ["deps.txt"]
outputs = ["{{shared}}/deps.txt"]
[[library]]
name = "extra"
files = ["extra/**"]
[[artifact]]
each = "examples/*.sh"
name = "sh-{{stem}}"
prepare = ["setup"]
proof = "witness"
build = "cp {{file}} {{build}}/example"
run = "sh check.sh {{build}}/example {{stem}} {{shared}}"
env_inputs = ["KEYED"]
env = { RECIPE = "%s" }
overrides."examples/a.sh" = { dependencies = [":extra", "targets/pinned:all"] }
"""
# Every input can turn the verdict, so that a stale pass would differ from the fresh copy's failure.
CHECK = """
set -e
tmux new-session -d cat
sh ../../count.sh "$2"
! ls -U ../.. | grep -qx hold || { %s }
. "$1"
[ "$2" != a ] || [ "$(cat extra/data.txt ../../.arena/worktrees/pinned/data.txt)" = "ok ok " ]
files=$(cat "$3/deps.txt" link loose-* 2>/dev/null || true)
case "$files $KEYED $RECIPE $(compiler)" in *bad*) exit 1; esac
[ ! -x deps.txt ]
[ "$2" != b ] || . ../../outside.sh
[ "$2" != c ] || [ ! -e ignored.env ] || . ./ignored.env
"""


class Model:
    def __init__(self, site, upstream, chance):
        self.site, self.upstream, self.chance = site, upstream, chance
        self.tree = site.root / "targets/sh"
        self.passed = {}
        self.recipe, self.version = "ok", "ok"
        site.env["KEYED"] = "ok"
        for name in "abc":
            site.write(f"targets/sh/examples/{name}.sh", "true \n")
        for path, text in {
            "deps.txt": "ok ",
            "extra/data.txt": "ok ",
            "ok.txt": "ok",
            "bad.txt": "bad",
        }.items():
            site.write(f"targets/sh/{path}", text)
        site.write("targets/sh/check.sh", CHECK % gate(site, "lend"))
        (self.tree / "link").symlink_to("ok.txt")
        site.write("outside.sh", "true \n")
        site.write(".gitignore", "ignored.env\n")
        site.write(
            "targets/pinned/BUILD.toml",
            f'[worktree]\ngit = "{upstream}"\n[[library]]\nname = "all"\nfiles = "**"\n',
        )
        install(site, "compiler", f"cat {site.root}/version")
        self.git("init", "-q")
        self.write_settings()
        self.move_pin("ok ")

    def git(self, *args):
        self.upstream.mkdir(exist_ok=True)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run([need("git"), *identity, *args], cwd=self.upstream, check=True)

    def write_settings(self):
        self.site.write("targets/sh/BUILD.toml", TARGETS % self.recipe)
        self.site.write("version", f"compiler 1.0-{self.version}\n")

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

    def edit_rename(self):
        self.examples()[-1].rename(self.tree / f"examples/{self.chance.choice('xyz')}.sh")

    def edit_new_file(self):
        path = self.site.write(f"targets/sh/loose-{self.chance.randrange(3)}", self.word())
        return lambda: path.unlink(missing_ok=True)

    def edit_delete(self):
        self.chance.choice([*self.tree.glob("loose-*"), *self.examples()[2:], self.tree / "bad.txt"]).unlink(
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

    def edit_during_a_run(self):
        """Run with a broken shared file that is mended before it is read, and then break it again."""
        loose = self.site.write("targets/sh/loose-racing", f"bad {self.chance.random()}")
        text, hold = loose.read_text(), self.site.write("hold", "")
        with self.site.start("arena", "run") as running:
            wait_until((self.site.root / "lend.reached").exists)
            loose.write_text("ok")
            self.site.write("lend.go", "")
            running.communicate()
        for path in (hold, self.site.root / "lend.go", self.site.root / "lend.reached"):
            path.unlink()
        self.site.executed()
        loose.write_text(text)
        return lambda: loose.unlink(missing_ok=True)

    def world(self, example):
        files = {
            str(path.relative_to(self.tree)): (
                os.readlink(path) if path.is_symlink() else path.read_text(),
                path.lstat().st_mode,
            )
            for path in [
                *self.tree.iterdir(),
                example,
                *(self.tree.glob("extra/*") if example.stem == "a" else ()),
            ]
            if not path.is_dir() and path.name != "ignored.env"
        }
        pin = (self.upstream / "data.txt").read_text() if example.stem == "a" else ""
        return json.dumps([files, pin, self.version, self.site.env["KEYED"]], sort_keys=True)

    def reads(self, name):
        """What nothing declares. A world keeps only the reads of its latest pass."""
        path = {"b": self.site.root / "outside.sh", "c": self.tree / "ignored.env"}.get(name)
        return path.read_text() if path and path.exists() else None

    def check(self, fresh_root, story):
        worlds = {example.stem: self.world(example) for example in self.examples()}
        due = [name for name in worlds if self.passed.get(worlds[name], "never") != self.reads(name)]
        self.site.arena("run")
        assert self.site.executed() == sorted(due), story
        fresh = self.site.copy(fresh_root)
        fresh.arena("sync")
        fresh.arena("run")
        assert verdicts(self.site) == verdicts(fresh), story
        shutil.rmtree(fresh_root)
        for name in due:
            self.passed.pop(worlds[name], None)
            if verdicts(self.site)[f"arena:sh-{name}"] == ("passed", None):
                self.passed[worlds[name]] = self.reads(name)


def verdicts(site):
    return {
        name: (node["status"], node["code"]) for name, node in site.nodes.items() if name.startswith("arena:")
    }


def test_cached_verdicts_are_those_of_a_fresh_copy(site, tmp_path):
    chance = random.Random(1)
    model = Model(site, tmp_path / "upstream", chance)
    model.check(tmp_path / "fresh", "at first")
    assert len(model.passed) == 3
    edits = [name for name in vars(Model) if name.startswith("edit_")]
    story = []
    for edit in chance.sample(edits, len(edits)):
        story.append(edit)
        undo = getattr(model, edit)()
        model.check(tmp_path / "fresh", story)
        # A shared failure that stayed would hide every later edit behind it.
        if undo and (chance.random() < 0.3 or ("passed", None) not in verdicts(site).values()):
            story.append("revert")
            undo()
            model.check(tmp_path / "fresh", story)


def test_a_watch_comes_to_the_verdicts_of_a_fresh_copy(site, tmp_path):
    chance = random.Random(3)
    model = Model(site, tmp_path / "upstream", chance)
    # A process has one environment, and tools and the arena's own products are not watched.
    unwatched = ("edit_variable", "edit_tool", "edit_prepare_output", "edit_during_a_run")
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
