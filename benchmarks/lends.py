"""What a lend costs, alone and on real input."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from arena.lend import Example, lend
from benchmarks.measure import ARENA, Row, call, command, compared, medians, timed, write

REPOSITORY = Path(__file__).parents[1]
ADAPTER = """
set -eu
test -n "$LIBTMUX_SOCKET_PATH"
for source in ${*:-""}; do
  facts=$("$LIBTMUX_TMUX_BIN" -S "$LIBTMUX_SOCKET_PATH" display -p \\
    '"server_pid":#{pid},"socket_path":"#{socket_path}","challenge":"#{@libtmux_arena_challenge}"')
  named=${source:+,\\"source\\":\\"$source\\"}
  echo "LIBTMUX_ARENA_EVIDENCE={\\"schema\\":1,\\"artifact\\":\\"x\\",$facts$named}"
done
"""
# One private server for each file, killed afterwards. No proof, control or expectation.
SERIAL_LOOP = """
for file in "$@"; do
  export TMUX_TMPDIR=$(mktemp -d)
  tmux -f /dev/null start-server \\; set -g exit-empty off
  "$TMUXP" load -d -y "$PWD/$file" || true
  tmux kill-server
  rm -rf "$TMUX_TMPDIR"
done
"""


def one_lend(scratch: Path) -> Iterator[Row]:
    write(scratch / "adapter.sh", ADAPTER)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(scratch),
        "SHELL": os.environ.get("SHELL", "/bin/sh"),
    }

    def floor() -> None:
        tmux = ["tmux", "-S", str(scratch / f"s{time.monotonic_ns()}"), "-f", os.devnull]
        for arguments in (["new-session", "-d"], ["display", "-p", "#{pid}"], ["kill-server"]):
            subprocess.run([*tmux, *arguments], env=environment, stdout=subprocess.DEVNULL, check=True)

    def lent(*argv: str, **fields: Any) -> Callable[[], float]:
        def work() -> None:
            result = lend(Example(name="x", commands=(argv,), cwd=scratch, **fields))
            if not result.passed:
                raise SystemExit(f"the benchmark's lend failed: {result.reason}")

        return lambda: timed(work)

    times = medians(
        101,
        floor=lambda: timed(floor),
        adapter=lent("sh", "adapter.sh"),
        witness=lent("tmux", "new-session", "-d", proof="witness"),
        isolated=lent("sh", "adapter.sh", isolate=True, worktree=scratch),
        five=lent("sh", "adapter.sh", *"abcde", sources=tuple("abcde")),
    )
    against = "start tmux, one command, kill"
    yield compared("one lend with its control and clean-up", times["adapter"], times["floor"], against, 2.5)
    yield compared("the same, witnessed", times["witness"], times["floor"], against, 2.5)
    yield compared("what isolation adds to it", times["isolated"] - times["adapter"], 0.010, "allowed", 1)
    yield compared("five sources on one lend", times["five"], 5 * times["adapter"], "five lends", 0.3)


def tmuxp(scratch: Path) -> Iterator[Row]:
    first = _synced_clone(scratch / "first")
    call(first, *ARENA, "run", "prepare:tmuxp/venv")
    listed = subprocess.run([*ARENA, "list", "--json"], cwd=first, capture_output=True, check=True).stdout
    files = [artifact["runs"][0] for artifact in json.loads(listed)]
    environment = {"TMUXP": str(first / ".arena/shared/tmuxp/venv/bin/tmuxp"), "SHELL": "/bin/sh", "TMUX": ""}
    environment |= {"HOME": str(scratch), "COLUMNS": "120", "LINES": "40"}
    environment["PATH"] = f"{first}/targets/tmuxp/stand-ins/bin{os.pathsep}{os.environ['PATH']}"

    def serial() -> None:
        call(first / ".arena/worktrees/tmuxp", "sh", "-ec", SERIAL_LOOP, "sh", *files, env=environment)

    def warm() -> float:
        shutil.rmtree(scratch / "second", ignore_errors=True)
        second = _synced_clone(scratch / "second")
        shutil.copytree(first / ".arena/cache", second / ".arena/cache")
        return command(second, *ARENA, "run", "--require")()

    times = medians(3, cold=partial(_cold, first), serial=lambda: timed(serial), warm=warm)
    work = f"tmuxp's {len(files)} files, cold, after the prepare step"
    yield compared(work, times["cold"], times["serial"], "a serial shell loop", 0.5)
    yield compared(
        "the same, in a fresh synced clone with a warm store", times["warm"], times["cold"], "cold", 0.05
    )
    yield from _watching(first, _synced_clone(scratch / "unwatched"))


def _watching(watched: Path, unwatched: Path) -> Iterator[Row]:
    build = unwatched / "targets/tmuxp/BUILD.toml"
    write(build, build.read_text().replace("[defaults]\n", '[defaults]\ntrace = false\nlines = "off"\n'))
    call(unwatched, *ARENA, "run", "prepare:tmuxp/venv")
    cold = medians(3, on=partial(_cold, watched), off=partial(_cold, unwatched))
    yield compared("the cold run, watching lines and reads", cold["on"], cold["off"], "unwatched", 1.3)
    noop = medians(41, on=command(watched, *ARENA, "run"), off=command(unwatched, *ARENA, "run"))
    yield compared("the same, with nothing changed", noop["on"], noop["off"], "unwatched", 1.05)


def _cold(clone: Path) -> float:
    shutil.rmtree(clone / ".arena/cache", ignore_errors=True)
    return command(clone, *ARENA, "run", "--require")()


def _synced_clone(root: Path) -> Path:
    shutil.copytree(REPOSITORY / "targets/tmuxp", root / "targets/tmuxp")
    shutil.copy(REPOSITORY / "worktrees.lock", root)
    call(root, *ARENA, "sync", "tmuxp")
    return root
