"""What a page of 50 compiled blocks costs, beside a page of one."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import ARENA, Row, command, compared, medians, write

TARGETS = Path(__file__).parents[1] / "targets"
BLOCKS = 50
_NUMBERS = count()


class Port(NamedTuple):
    title: str
    worktree: str
    language: str
    block: str
    """A fragment that uses `server`. Its `%d` makes it new, so that no cache has seen it."""
    preamble: str
    """It gives `server` a type and no value, so the blocks are checked and not run."""
    keys: str = ""


PORTS = (
    Port("Go", "go", "go", 'out, err := server.Run("a", "%d")', "var server tmux.Server"),
    Port(
        "TypeScript",
        "ts",
        "typescript",
        'const out = server.run("a", "%d");',
        'declare const server: import("tmuxdocs").Server',
        '\nprepare = ["package"]\n'
        '[prepare.package]\ncommand = "tsc --declaration --outDir dist"\noutputs = ["dist"]',
    ),
    Port("Java", "java", "java", 'var out = server.run("a", "%d");', "Server server;"),
    Port("C#", "dotnet", "csharp", 'var text = server.Run("a", "%d");', "Server server;"),
)


def batches(scratch: Path) -> Iterator[Row]:
    for port in PORTS:
        project = scratch / port.worktree
        shutil.copytree(TARGETS / port.worktree, project / "targets/port")
        table = f'[[page]]\neach = "//page.md"\nonly = ["{port.language}"]\n'
        table += f"preamble.{port.language} = '{port.preamble}'{port.keys}\n"
        write(project / "targets/port/BUILD.toml", table)
        _check(project, port, 1)
        times = medians(5, many=partial(_check, project, port, BLOCKS), one=partial(_check, project, port, 1))
        yield compared(
            f"checking {BLOCKS} blocks of {port.title}", times["many"], times["one"], "one block", 3
        )


def _check(project: Path, port: Port, blocks: int) -> float:
    fences = [f"```{port.language}\n{port.block % next(_NUMBERS)}\n```\n" for _ in range(blocks)]
    write(project / "page.md", "\n".join(fences))
    return command(project, *ARENA, "run", "--require")()
