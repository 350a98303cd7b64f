"""Generated projects with no configuration, whose pages the arena and another doc tester can both run."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.measure import call, write

_PEERS = ("sybil==10.2.0", "pytest==9.1.1", "cram==0.7", "pandas>=2.2")
_CONFTEST = """\
from sybil import Sybil
from sybil.parsers.{module} import {parser}

pytest_collect_file = Sybil([{parser}()], patterns=["{pattern}"]).pytest()
"""
_LIBRARY = '''\
"""Rectangles."""

import dataclasses
import time


@dataclasses.dataclass
class Rectangle:
    width: int
    height: int

    def area(self):
        return self.width * self.height


def compute(seconds):
    """Keep one core busy."""
    until = time.process_time() + seconds
    while time.process_time() < until:
        sum(range(1000))
    return seconds
'''
_PROSE = "Some *prose* that explains the next step, with a [link](index.md) and `code`.\n\n"
_EDITS = itertools.count()


@functools.cache
def install_peers(directory: Path) -> Path:
    """Return a virtual environment with Sybil, cram and pandas. The pages run in it on both sides."""
    environment = directory / "peers"
    call(directory, sys.executable, "-m", "venv", environment)
    call(directory, environment / "bin/pip", "install", *_PEERS)
    return environment


def light_page(number: int) -> list[str]:
    blocks = ["import json\n\nfrom shapes import Rectangle\n"]
    for height in range(1, 10):
        blocks.append(
            f"shape = Rectangle({number}, {height})\nassert json.dumps(shape.area()) == '{number * height}'\n"
        )
    return blocks


def pandas_page(number: int) -> list[str]:
    blocks = [
        f"import pandas as pd\n\nframe = pd.DataFrame({{'key': list('aabb'), 'size': [{number}] * 4}})\n"
    ]
    for factor in range(1, 10):
        blocks.append(
            f"totals = frame.groupby('key')['size'].sum() * {factor}\n"
            f"assert totals['a'] == {2 * number * factor}\n"
        )
    return blocks


def computing_page(number: int) -> list[str]:
    return [f"from shapes import compute\n\nassert compute(0.3) == 0.3  # page {number}\n"]


def make_python_site(root: Path, pages: int, blocks_of: Callable[[int], Sequence[str]]) -> Path:
    """Write a repository with a small library and its pages. A single page is the README."""
    _write_library(root, _CONFTEST.format(module="myst", parser="PythonCodeBlockParser", pattern="*.md"))
    for number in range(pages):
        fences = [f"{_PROSE}```python\n{block}```\n\n" for block in blocks_of(number)]
        name = "README.md" if pages == 1 else f"docs/page-{number}.md"
        write(root / name, f"# Page {number}\n\n{''.join(fences)}")
    return _make_repository(root)


def make_session_site(root: Path, pages: int) -> Path:
    """Write a repository with the same library, and pages of `>>>` sessions in reStructuredText."""
    _write_library(root, _CONFTEST.format(module="rest", parser="DocTestParser", pattern="*.rst"))
    for number in range(pages):
        text = f"Page {number}\n=========\n\n>>> from shapes import Rectangle\n\n"
        for height in range(1, 8):
            text += (
                "Some *prose* that explains the next step.\n\n.. code-block:: pycon\n\n"
                f"   >>> shape = Rectangle({number}, {height})\n"
                f"   >>> shape\n   Rectangle(width={number}, height={height})\n"
                f"   >>> print(shape.area())\n   {number * height}\n\n"
            )
        write(root / f"docs/page-{number}.rst", text)
    return _make_repository(root)


def add_session(page: Path) -> None:
    """Add a session that no earlier version of the page had, so that no record can hold."""
    page.write_text(f"{page.read_text()}>>> {next(_EDITS)} >= 0\nTrue\n\n")


def make_transcript_site(root: Path, commands: int) -> Path:
    """Write one transcript as a README, as cram's test and as a script. Half of its commands start `tr`."""
    lines = []
    for number in range(commands // 2):
        lines += [f"$ echo line {number}", f"line {number}"]
        lines += [f"$ echo pear {number} | tr a-z A-Z", f"PEAR {number}"]
    write(root / "README.md", "# Transcript\n\n```console\n" + "\n".join(lines) + "\n```\n")
    write(root / "readme.t", "".join(f"  {line}\n" for line in lines))
    write(root / "commands.sh", "".join(f"{line[2:]}\n" for line in lines if line.startswith("$ ")))
    write(root / "arena.toml", '[[page]]\neach = "README.md"\nprograms = ["tr"]\n')
    return _make_repository(root)


def edit_last_block(page: Path) -> None:
    """Add a statement that no earlier version of the page had, so that no record can hold."""
    before, _, after = page.read_text().rpartition("```\n")
    page.write_text(f"{before}assert {next(_EDITS)} >= 0\n```\n{after}")


def _write_library(root: Path, conftest: str) -> None:
    write(root / "shapes/__init__.py", _LIBRARY)
    write(root / "conftest.py", conftest)
    write(root / "pyproject.toml", '[project]\nname = "shapes"\nversion = "1.0"\n')


def _make_repository(root: Path) -> Path:
    write(root / "LICENSE", "A licence.\n")
    write(root / ".gitignore", "__pycache__/\n")
    call(root, "git", "init", "--quiet")
    call(root, "git", "add", ".")
    return root
