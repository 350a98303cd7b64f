"""A site in each language, through each interface, beside the language's own tool on the same code."""

import itertools
import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import ARENA, DOIT, Row, call, command, compared, duration, medians, watching, write

PAGES = 10
BLOCKS = 5
_NUMBERS = itertools.count(1)


class Sample(NamedTuple):
    """A sample says how to write a block in one language, and how to run a page's code without the arena."""

    language: str
    block: str
    """Its `%d` makes it new, so that no cache has seen it."""
    file: str
    command: str
    """The shell command that runs `file`."""
    program: str = "%s"
    """This makes a program of a page's blocks."""
    project: tuple[tuple[str, str], ...] = ()
    """These are the further files of the site, each with its text."""


SAMPLES = (
    Sample("python", "print(%d)", "page.py", f"{sys.executable} page.py"),
    Sample("shell", "echo %d", "page.sh", "bash page.sh"),
    Sample("javascript", "console.log(%d);", "page.js", "node page.js"),
    Sample("typescript", "console.log(%d as number);", "page.ts", "tsc page.ts && node page.js"),
    Sample(
        "go",
        "println(%d)",
        "page.go",
        "go run page.go",
        "package main\nfunc main() {\n%s\n}\n",
        (("go.mod", "module example.org/site\n\ngo 1.18\n"), ("site.go", "package site\n")),
    ),
    Sample(
        "rust",
        'println!("%d");',
        "page.rs",
        "rustc page.rs && ./page",
        "fn main() {\n%s\n}\n",
        (
            ("Cargo.toml", '[package]\nname = "site"\nversion = "1.0.0"\nedition = "2021"\n'),
            ("src/lib.rs", ""),
        ),
    ),
    Sample("c", 'puts("%d");', "page.c", "cc page.c && ./a.out", "#include <stdio.h>\nint main() {\n%s\n}\n"),
    Sample(
        "cpp",
        "std::cout << %d;",
        "page.cpp",
        "c++ page.cpp && ./a.out",
        "#include <iostream>\nint main() {\n%s\n}\n",
    ),
    Sample(
        "java",
        "System.out.println(%d);",
        "Page.java",
        "java Page.java",
        "class Page { public static void main(String[] args) {\n%s\n} }\n",
    ),
)


class _Site:
    """This is a generated site in one language."""

    def __init__(self, scratch: Path, sample: Sample) -> None:
        self.root = scratch / sample.language
        self._bare = scratch / f"{sample.language}-bare"
        self._sample = sample
        for name, text in sample.project:
            write(self.root / name, text)
        write(self.root / "arena.toml", f'[[page]]\neach = "docs/*.md"\nonly = ["{sample.language}"]\n')
        write(self.root / "dodo.py", "from arena.graph import DOIT_CONFIG, task_arena\n")
        for page in range(PAGES):
            self.rewrite(page)
        call(self.root, *ARENA, "run", "--require")

    def rewrite(self, page: int = 0) -> None:
        fences = [f"```{self._sample.language}\n{block}\n```\n" for block in self._new_blocks()]
        write(self.root / f"docs/page-{page}.md", "\n".join(fences))

    def run(self, argv: tuple[str, ...], new_pages: int) -> float:
        """Time a run after some pages have been rewritten, and check that it ran every block."""
        for page in range(new_pages):
            self.rewrite(page)
        time.sleep(0.1)
        seconds = command(self.root, *argv)()
        blocks = json.loads((self.root / ".arena/report.json").read_text())["blocks"]
        if [block["status"] for block in blocks] != ["ran"] * PAGES * BLOCKS:
            raise SystemExit(f"{self.root}: not every block ran: {blocks[0]}")
        return seconds

    def run_bare(self) -> float:
        """Time the language's own tool on the code of each page in turn, with one program for each page."""
        seconds = 0.0
        for _ in range(PAGES):
            write(self._bare / self._sample.file, self._sample.program % "\n".join(self._new_blocks()))
            seconds += command(self._bare, "sh", "-c", self._sample.command)()
        return seconds

    def _new_blocks(self) -> list[str]:
        return [self._sample.block % next(_NUMBERS) for _ in range(BLOCKS)]


def each_language(scratch: Path) -> Iterator[Row]:
    for sample in SAMPLES:
        site = _Site(scratch, sample)
        arena = (*ARENA, "run")
        times = medians(
            3,
            bare=site.run_bare,
            new=partial(site.run, arena, PAGES),
            arena=partial(site.run, arena, 1),
            idle=partial(site.run, arena, 0),
            doit=partial(site.run, DOIT, 1),
        )
        with watching(site.root) as time_save:
            times |= medians(3, watch=partial(time_save, site.rewrite, "PASS docs/page-0.md "))
        yield compared(f"{sample.language}: {PAGES} new pages", times["new"], times["bare"], "its own tool")
        after_edit = ", ".join(
            f"{name} {duration(times[name])}" for name in ("arena", "doit", "watch", "idle")
        )
        yield Row("one of them rewritten", after_edit, times["arena"] / times["new"])
