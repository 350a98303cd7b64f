"""A project in a temporary folder, driven through the real `arena` and `doit` commands."""

import contextlib
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from pathlib import Path

import pytest

from arena.cli import main
from tests import outbox

REPOSITORY = Path(__file__).parents[1]


class Site:
    """A command that calls `sh {{here}}/../../count.sh WORD` is counted, outside every worktree's files."""

    def __init__(self, root):
        self.root = Path(root)
        self.env = {}
        self.write("dodo.py", (REPOSITORY / "dodo.py").read_text())
        # The further run of an sh script, which only gathers its lines, has xtrace on and is not counted.
        count = outbox.append_command('$(cd "${0%count.sh}." && pwd)/executed.log', "$*")
        self.write("count.sh", f"case $- in *x*) ;; *) {count} ;; esac\n")

    def write(self, path, text, mode=None):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        if mode:
            file.chmod(mode)
        return file

    def append(self, path, text):
        self.write(path, (self.root / path).read_bytes() + textwrap.dedent(text).encode())

    def replace(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new).encode())

    def start(self, module, *args, cwd=".", **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            cwd=self.root / cwd,
            env={**os.environ, **self.env},
            text=True,
            **streams | options,
        )

    def run(self, module, *args, **options):
        with self.start(module, *args, **options) as process:
            stdout, stderr = process.communicate(timeout=900)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def arena(self, *args, cwd=".", **options):
        """In this process, which is several times as fast, unless the call needs a process of its own."""
        is_special = options or any(name.startswith("PYTHON") for name in self.env)
        if is_special or threading.current_thread() is not threading.main_thread():
            return self.run("arena", *args, cwd=cwd, **options)
        return _in_process([*map(str, args)], self.root / cwd, self.env)

    def doit(self, *args, **options):
        return self.run("doit", *args, **options)

    def passes(self, *args):
        """`arena run`, which must succeed. Returns what it executed."""
        done = self.arena("run", *args)
        assert done.returncode == 0, done.stdout + done.stderr
        return self.executed()

    def executed(self):
        """What was counted since the last call, sorted."""
        outbox.deliver()
        log = self.root / "executed.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(lines)

    @property
    def report(self):
        return json.loads((self.root / ".arena/report.json").read_text())

    @property
    def nodes(self):
        return {node["name"]: node for node in self.report["nodes"]}

    def uncached(self):
        return {name for name, node in self.nodes.items() if not node["cached"]}

    def copy(self, root):
        """The same files with other mtimes, and no state."""
        ignore = shutil.ignore_patterns(".arena", "executed.log", "__pycache__")
        shutil.copytree(self.root, root, symlinks=True, ignore=ignore, copy_function=shutil.copy)
        other = Site(root)
        other.env = dict(self.env)
        return other


def _in_process(arguments, cwd, env):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(streams[0]),
        contextlib.redirect_stderr(streams[1]),
    ):
        patch.chdir(cwd)
        for name, value in env.items():
            patch.setenv(name, str(value))
        patch.setattr(tempfile, "tempdir", None)
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    stdout, stderr = (stream.buffer.getvalue().decode() for stream in streams)
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def wait_until(condition, seconds=120):
    until = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < until, "waited in vain"
        time.sleep(0.01)
