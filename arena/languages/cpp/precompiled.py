"""This module keeps precompiled headers from one page to the next, since C++ takes seconds to make one.

A header is known by what the preprocessor makes of it. So each page still reads every file that goes into it,
and its trace is the same whether or not the header was kept.
"""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from arena.disk import claimed
from arena.memo import signature
from arena.process import Finished
from arena.regex import Regex
from arena.text import digest

# Each takes about 100 MiB.
_MOST_KEPT = 3
_INCLUDED_FILE = Regex(r'(?m)^# \d+ "(/[^"\n]*)"')

Compile = Callable[..., Finished]
"""Such a function runs the compiler with the page's flags and the given arguments."""


def precompile_or_reuse(run_compiler: Compile, header: Path, cache: Path, flags: str) -> Finished:
    """Put the precompiled form of a C++ header beside it. It comes from `cache` if a page had the same."""
    expanded = header.with_suffix(".expanded")
    finished = run_compiler("-x", "c++-header", "-E", "-dD", header, "-o", expanded)
    if not finished.ok:
        return finished
    text = expanded.read_text("latin-1").replace(str(header), "")
    # clang refuses a precompiled header once any of its files has been touched.
    signatures = [signature(path) for path in sorted(set(_INCLUDED_FILE.findall(text)))]
    name = digest(f"{flags} {run_compiler('--version').output} {signatures} {text}")[:32]
    kept = cache / f"{name}.h"
    cache.mkdir(parents=True, exist_ok=True)
    with claimed(cache, [name], lambda _: None):
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{kept}.gch", f"{header}.gch")
            os.utime(f"{kept}.gch")
            return finished
        # clang looks for the header that it was given, so that must last as well.
        shutil.copyfile(header, kept)
        finished = run_compiler("-x", "c++-header", kept, "-o", f"{header}.gch")
        if finished.ok:
            shutil.copyfile(f"{header}.gch", f"{kept}.partial")
            os.replace(f"{kept}.partial", f"{kept}.gch")
            _remove_oldest(cache)
    return finished


def _remove_oldest(cache: Path) -> None:
    # Another page may be doing the same.
    with contextlib.suppress(FileNotFoundError):
        for path in sorted(cache.glob("*.gch"), key=os.path.getmtime)[:-_MOST_KEPT]:
            path.unlink()
