"""This module screens the text that `--update` would write, for what must never go into a page.

Explained as `update`: What `arena run --update` leaves alone.

It refreshes pasted quotes, and then stale output, claims in comments and the messages of exceptions. It runs
the edited blocks before it writes, and writes only those that pass. It then drops the accepted entries that
it fixed, and runs as usual. With `--diff` it prints a patch, writes no page, and exits 1 if there is a change
or a failure.

Only stale lines change. Wildcards that still match, remarks and lines from stderr stay, and so do the file's
line ends, owner, mode and links. It does not edit docstrings, read-only pages or pinned checkouts. It leaves
a block alone, and says why, if the new output:

- may be wrong: An earlier block that names one of its variables or paths was skipped, left out or raised, or
  its interpreter restarted. An earlier mismatch blocks nothing.
- is a new error: The block raised or printed an error that the page did not show, or now prints nothing.
- would not last: It differs in the second run, or has today's date or time.
- must not be published: It has a private path, a secret or a control character, or is over 100 lines or
  10,000 characters.
- would break the page: It would close its fence, or read as a prompt.
"""

import re
import sys
import time
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from arena.judge.volatile import PRIVATE_DIRECTORY, shows_the_clock
from arena.regex import Regex
from arena.run.secrets import MASK, Masker
from arena.text import one_line, plural

MOST_LINES = 100
MOST_CHARACTERS = 10_000
# This is the file name that a block has while it runs.
_BLOCK_LABEL = r"<block \d+>"
_ERROR = Regex(
    r"Traceback \(most recent call last\)|^\s*(\w+\.)*\w*(Error|Exception)(:|$)"
    r"|^\s*\(?(?i:error|fatal|panic)[:)]"
    r"|(?i:command not found|no such file or directory|permission denied|connection refused)",
    re.MULTILINE,
)
# These change the direction of text, or stand for bytes that were not UTF-8.
_MISLEADING = Regex("[\u202a-\u202e\u2066-\u2069\ufeff\ufffd]")


def find_objection(
    old: str, new_lines: Sequence[str], private_directories: Sequence[Path], masker: Masker
) -> str:
    """Return why `new_lines` must not be written into a block that has the text `old`, or ""."""
    new = "\n".join(new_lines)
    if len(new_lines) > max(MOST_LINES, 2 * old.count("\n")) or len(new) > max(MOST_CHARACTERS, 2 * len(old)):
        size = f"{plural(len(new_lines), 'line')}, {len(new):,} characters"
        return f"the new output is too long ({size}). Show a part of it, and ... for the rest"
    for character in "".join(new_lines):
        is_control = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") and character != "\t"
        if is_control or _MISLEADING.match(character):
            return f"the new output has the control character {character!a}"
    # A run's secrets are masked before its output is judged. The mask must not be written to the page either.
    if masker and (MASK in new or masker.mask(new) != new):
        return "the new output has a secret. Show it as ..."
    private = _find_private_path(new, private_directories)
    if private and private not in old:
        return f"the new output has a private path ({one_line(private)}). Show it as ..."
    if _ERROR.search(new) and not _ERROR.search(old):
        return "the new output is an error that the page did not show"
    if shows_the_clock(new, time.time()) and not shows_the_clock(old, time.time()):
        return "the new output has today's date or time. Show it as ..."
    return ""


def _find_private_path(text: str, directories: Sequence[Path]) -> str:
    patterns = [PRIVATE_DIRECTORY.pattern, _BLOCK_LABEL]
    for directory in (*directories, Path.home(), Path(sys.prefix)):
        # A system's own Python is in /usr, which is the same on a reader's machine.
        if directory not in (Path("/"), Path("/usr"), Path("/usr/local")):
            patterns.append(rf"(?<![\w.-]){re.escape(str(directory))}(?![\w-])")
    found = re.search("|".join(patterns), text)
    return found[0] if found else ""
