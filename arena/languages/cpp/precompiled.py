"""This module keeps precompiled headers from one page to the next, since C++ takes seconds to make one.

A header's cache key includes the preprocessor's output. So each page still reads every file that goes into
the header, and the page's trace is the same whether or not the header was cached.
"""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from arena.disk import claimed, write_atomically
from arena.memo import signature
from arena.process import Finished
from arena.regex import Regex
from arena.text import digest

# Each precompiled header takes about 100 MiB.
_MOST_KEPT = 3
_INCLUDED_FILE = Regex(r'(?m)^# \d+ "(/.*)"')

Compile = Callable[..., Finished]
"""Such a function runs the compiler with the page's flags and the given arguments."""


def precompile_or_reuse(run_compiler: Compile, header: Path, cache: Path, flags: str) -> Finished:
    """Write `header`'s .gch file beside it, by copying it from `cache` or else by compiling it."""
    # clang reopens the header that it precompiled, so a copy of the header must stay in the cache too.
    name = digest(header.read_text())[:32]
    lasting = cache / f"{name}.h"
    expanded = header.with_suffix(".expanded")
    with claimed(cache, [name], lambda _: None):
        if not lasting.exists():
            write_atomically(lasting, header.read_bytes())
        finished = run_compiler("-x", "c++-header", "-E", "-dD", lasting, "-o", expanded)
        if not finished.ok:
            return finished
        text = expanded.read_text("latin-1")
        # The key holds each included file's stat, since clang refuses the header if one has a new mtime.
        signatures = [signature(path) for path in _included_files(text)]
        key = digest(f"{flags} {run_compiler('--version').output} {signatures} {text}")[:32]
        kept = cache / f"{key}.gch"
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(kept, f"{header}.gch")
            os.utime(kept)
            return finished
        finished = run_compiler("-x", "c++-header", lasting, "-o", f"{header}.gch")
        if finished.ok:
            shutil.copyfile(f"{header}.gch", f"{lasting}.partial")
            os.replace(f"{lasting}.partial", kept)
            _remove_oldest(cache)
    return finished


def _included_files(text: str) -> list[str]:
    """Return the files that the preprocessor's output names, with C's escape sequences decoded."""
    paths = []
    for spelling in sorted(set(_INCLUDED_FILE.findall(text))):
        unescaped = spelling.encode("latin-1").decode("unicode_escape")
        paths.append(os.fsdecode(unescaped.encode("latin-1")))
    return paths


def _remove_oldest(cache: Path) -> None:
    # Another page may be removing the same files.
    with contextlib.suppress(FileNotFoundError):
        for path in sorted(cache.glob("*.gch"), key=os.path.getmtime)[:-_MOST_KEPT]:
            path.unlink()
