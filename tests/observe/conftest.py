import itertools
import os
import re
import shlex
import subprocess
import textwrap

import pytest

from arena.run.tracing.observer import RunObserver
from tests.toolchains import missing


class Bench:
    """A folder of files, in which commands run watched."""

    def __init__(self, root):
        self.root = root
        self.products = root / ".arena"
        self.build = self.products / "build"
        self.build.mkdir(parents=True)
        self._runs = itertools.count()

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(text).lstrip("\n").encode())
        if text.lstrip().startswith("#!"):
            path.chmod(0o755)
        return path

    def watch(self, *commands, files=(), env=None, status=0, **options):
        env = env or {}
        paths = tuple(self.root / name for name in files)
        observer = RunObserver(products=self.products, cwd=self.root, env=env, files=paths, **options)
        observer.start(self.products / f"watch-{next(self._runs)}")
        for command in commands:
            argv, variables = shlex.split(command), {**os.environ, **env}
            observer.edit(argv, variables)
            self.last = subprocess.run(argv, cwd=self.root, env=variables, capture_output=True, text=True)
            assert self.last.returncode == status or command != commands[-1], self.last.stderr
        observer.collect()
        return observer

    def check(self, name, run, build=None, **options):
        """Each line must be what its comment says: RAN, MISSED or UNKNOWN, or else owe nothing."""
        if build:
            self.watch(build, files=[name], building=True, env=options.get("env"))
        observer = self.watch(run, files=[name], **options)
        if observer.lacking:
            missing(" or ".join(observer.lacking))
        assert not observer.silent
        lines = observer.lines[self.root / name]
        seen = {"RAN": lines.executed, "MISSED": lines.missed, "UNKNOWN": lines.unknown}
        rows = list(enumerate((self.root / name).read_text().split("\n"), 1))
        got = [(row, *(word for word in seen if number in seen[word])) for number, row in rows]
        assert got == [(row, *re.findall("RAN|MISSED|UNKNOWN", row)) for _, row in rows]
        return lines


@pytest.fixture
def bench(tmp_path):
    (root := tmp_path.resolve() / "pro ject").mkdir()
    return Bench(root)
