"""This module works out the smallest change that makes shown output true again.

Lines and wildcards that still match stay as the author wrote them. So do the lines that came from stderr.
"""

import difflib
import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from arena.judge.compare import WILDCARD, compare
from arena.regex import Regex

_TOKEN = Regex(rf"(\s*)({WILDCARD.pattern}|\w+(?:\.\d+)?|\S)")
_ADDRESS = Regex(r"\b0x[0-9a-fA-F]{6,}\b")
# Alignment takes quadratic time, so longer texts are not aligned.
_MOST_CHARACTERS = 200_000
_MOST_LINES = 2000
_MOST_TOKENS = 2000
_MOST_HUNKS_TRIED = 30
_SIMILAR = 0.6


class _Hunk(NamedTuple):
    """A hunk replaces the shown lines from `start` up to `end` with `lines`."""

    start: int
    end: int
    lines: list[str]


def refresh(
    shown: Sequence[str], stdout: str, stderr: str, holds: Callable[[str], object]
) -> list[str] | None:
    """Return `shown` with only its stale lines changed, or None if `holds` accepts no such change."""
    if len(stdout) + len(stderr) > _MOST_CHARACTERS:
        return None
    printed, logged = _split(stdout), _split(stderr)
    if len(shown) + len(printed) + len(logged) > _MOST_LINES:
        return None
    from_stderr = _pair_with_stderr(shown, printed, logged)
    from_stdout = [line for index, line in enumerate(shown) if index not in from_stderr]

    def render(hunks: Sequence[_Hunk]) -> list[str]:
        return _apply(hunks, shown, from_stderr)

    def is_enough(hunks: Sequence[_Hunk]) -> object:
        return holds("\n".join(render(hunks)))

    for hunks in _propose(from_stdout, printed):
        if is_enough(hunks):
            return render(_without_needless(hunks, from_stdout, is_enough))
    return None


def _split(text: str) -> list[str]:
    if not text.strip():
        return []
    return [line.rstrip() for line in text.removesuffix("\n").split("\n")]


def _pair_with_stderr(shown: Sequence[str], printed: Sequence[str], logged: Sequence[str]) -> dict[int, str]:
    """Return the new text of each shown line that came from stderr, by its index."""
    paired: dict[int, str] = {}
    if not logged:
        return paired
    on_stdout = {line.strip() for line in printed}
    on_stderr = {line.strip() for line in logged} - on_stdout
    unclaimed = on_stderr - {line.strip() for line in shown}
    for index, line in enumerate(shown):
        text = line.strip()
        if not text or text in on_stdout or _is_wildcard(text):
            continue
        if text in on_stderr:
            paired[index] = line
            continue
        for nearest in difflib.get_close_matches(text, sorted(unclaimed | on_stdout), 1, _SIMILAR):
            if nearest in unclaimed:
                unclaimed.remove(nearest)
                paired[index] = _indentation(line) + _merge_tokens(text, nearest, keep_layout=False)
    return paired


def _apply(hunks: Sequence[_Hunk], shown: Sequence[str], from_stderr: dict[int, str]) -> list[str]:
    """Apply hunks, which count only the lines from stdout, and leave those from stderr in their places."""
    indexes = [index for index in range(len(shown)) if index not in from_stderr]
    slots = [[from_stderr.get(index, line)] for index, line in enumerate(shown)]
    added_first: list[str] = []
    for start, end, lines in hunks:
        for offset, index in enumerate(indexes[start:end]):
            is_last = offset == end - start - 1
            slots[index] = lines[offset:] if is_last else lines[offset : offset + 1]
        if start == end and start > 0:
            slots[indexes[start - 1]] += lines
        elif start == end:
            added_first = lines
    return [*added_first, *itertools.chain.from_iterable(slots)]


def _without_needless(
    hunks: list[_Hunk], shown: list[str], holds: Callable[[list[_Hunk]], object]
) -> list[_Hunk]:
    """Return the hunks without the changes that the output does not need in order to match.

    Such a change is a whole hunk, or added lines that a wildcard next to them covers.
    """
    hunks = list(hunks)
    for index, (start, end, lines) in enumerate(hunks[:_MOST_HUNKS_TRIED]):
        versions = [shown[start:end]]
        if len(lines) > end - start > 0:
            versions += [lines[start - end :], lines[: end - start]]
        for version in versions:
            smaller = [*hunks[:index], _Hunk(start, end, version), *hunks[index + 1 :]]
            if holds(smaller):
                hunks = smaller
                break
    return hunks


def _propose(shown: list[str], printed: list[str]) -> Iterator[list[_Hunk]]:
    """Yield lists of hunks that may make `shown` match `printed`. Those that keep the most come first."""
    versions = [printed]
    margin = _indentation(min(filter(str.strip, shown), key=_indentation, default=""))
    reindented = textwrap.indent(textwrap.dedent("\n".join(printed)), margin).split("\n")
    if printed and reindented != printed:
        versions.append(reindented)
    written = set(shown)
    versions.sort(key=lambda lines: -len(written.intersection(lines)))
    for lines, keep_layout in itertools.product(versions, (True, False)):
        hunks = []
        for start, end, replacement in _find_gaps(shown, lines):
            merged = _merge_gap(shown[start:end], replacement, keep_layout=keep_layout)
            if merged is None:
                break
            hunks.append(_Hunk(start, end, merged))
        else:
            yield hunks


def _find_gaps(shown: list[str], printed: list[str]) -> Iterator[_Hunk]:
    """Yield each stretch of shown lines that differs from what was printed in its place."""
    keys = [_ADDRESS.sub("0x", line.rstrip()) for line in shown]
    patterns = [key for key in dict.fromkeys(keys) if WILDCARD.search(key) and not _is_wildcard(key)]
    literals = set(keys)
    printed_keys = []
    for line in printed:
        key = _ADDRESS.sub("0x", line)
        if key not in literals:
            key = next((pattern for pattern in patterns if _fits(pattern, key)), key)
        printed_keys.append(key)
    for tag, start, end, first, last in _align(keys, printed_keys):
        if tag != "equal":
            yield _Hunk(start, end, printed[first:last])


def _fits(pattern: str, line: str) -> bool:
    return line.startswith(WILDCARD.split(pattern)[0]) and compare(pattern, line) is not None


def _merge_gap(shown: list[str], printed: list[str], *, keep_layout: bool) -> list[str] | None:
    """Return the new lines for one stale stretch. A wildcard on a line of its own stays there."""
    wildcards = [index for index, line in enumerate(shown) if _is_wildcard(line)]
    if not wildcards:
        return _merge_lines(shown, printed, keep_layout=keep_layout)
    above, below = shown[: wildcards[0]], shown[wildcards[-1] + 1 :]
    rest = printed[len(above) :]
    split = max(len(rest) - len(below), 0)
    covered = rest[:split]
    merged = _merge_lines(above, printed[: len(above)], keep_layout=keep_layout)
    for line in shown[wildcards[0] : wildcards[-1] + 1]:
        if _is_wildcard(line):
            merged.append(line)
            continue
        # Between two wildcards, position says nothing, so take the most similar printed line.
        nearest = difflib.get_close_matches(line, covered, 1, _SIMILAR)
        if not nearest:
            return None
        merged += _merge_lines([line], nearest, keep_layout=keep_layout)
        covered = covered[covered.index(nearest[0]) + 1 :]
    return merged + _merge_lines(below, rest[split:], keep_layout=keep_layout)


def _merge_lines(shown: list[str], printed: list[str], *, keep_layout: bool) -> list[str]:
    if not (shown and printed):
        return list(printed)
    if len(shown) == len(printed):
        return [_merge_line(old, new) for old, new in zip(shown, printed, strict=True)]
    text = "\n".join(shown)
    if not (keep_layout or WILDCARD.search(text)):
        return list(printed)
    return _merge_tokens(text, "\n".join(printed), keep_layout=keep_layout).split("\n")


def _merge_line(shown: str, printed: str) -> str:
    if _indentation(shown) == _indentation(printed) and compare(shown, printed):
        return shown
    if WILDCARD.search(shown):
        return _merge_tokens(shown, printed, keep_layout=False)
    return printed


def _merge_tokens(shown: str, printed: str, *, keep_layout: bool) -> str:
    """Merge two texts word by word. With `keep_layout`, the words that stay keep their line breaks."""
    old, new = _TOKEN.findall(shown), _TOKEN.findall(printed)
    if len(old) + len(new) > _MOST_TOKENS:
        return shown
    merged: list[tuple[str, str]] = []
    for tag, start, end, first, last in _align(_token_keys(old), _token_keys(new)):
        stale, fresh = old[start:end], new[first:last]
        wildcards = [index for index, (_, word) in enumerate(stale) if _is_wildcard(word)]
        if tag == "equal":
            merged += stale if keep_layout else fresh
        elif wildcards:
            before, after = wildcards[0], len(stale) - 1 - wildcards[-1]
            merged += [*fresh[:before], stale[before], *fresh[max(len(fresh) - after, before) :]]
        elif stale and fresh and keep_layout:
            merged += [(stale[0][0], fresh[0][1]), *fresh[1:]]
        else:
            merged += fresh
    return "".join(space + word for space, word in merged)


def _token_keys(tokens: Sequence[tuple[str, str]]) -> list[str]:
    return [_ADDRESS.sub("0x", word).replace('"', "'") for _, word in tokens]


def _align(old: Sequence[str], new: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    return difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()


def _is_wildcard(text: str) -> bool:
    return WILDCARD.fullmatch(text.strip()) is not None


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
