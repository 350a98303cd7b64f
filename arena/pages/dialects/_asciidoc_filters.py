"""This module selects the lines of an AsciiDoc include by its `lines` or its `tags`."""

import re
from collections.abc import Mapping, Sequence

from arena.pages.model import Broken
from arena.pages.regions import Lines, Markers, RegionMarker, Source, slice_lines, spans_of
from arena.regex import Regex

_TAG = Regex(r"\b(tag|end)::(\S{1,200}?)\[\](?= |$)")


def _find_markers(lines: Sequence[str]) -> list[RegionMarker]:
    markers = []
    for number, line in enumerate(lines):
        if "[]" not in line:
            continue
        tag = _TAG.search(line)
        if tag:
            markers.append(RegionMarker(number, tag[2], opens=tag[1] == "tag"))
    return markers


MARKERS = Markers(_find_markers, "all", "tag::{}[]", nests=True)


def select(source: Source, options: Mapping[str, str]) -> Lines:
    """Return the lines that an option lets through. Both are filters, so the lines keep the file's order."""
    value = options.get("lines") or options["tags"]
    separator = "," if "," in value else ";"
    parts = [part.strip() for part in value.split(separator) if part.strip()]
    if "lines" in options:
        numbers: set[int] = set()
        for part in parts:
            numbers.update(_parse_range(part, len(source.lines)))
        return source.take(sorted(numbers))
    tags = {part.lstrip("!"): not part.startswith("!") for part in parts}
    return source.take(_select_tagged(source, tags))


def _parse_range(part: str, count: int) -> range:
    found = re.fullmatch(r"([1-9]\d{0,8})(\.\.(?:-1|(\d{1,9}))?)?", part)
    if not found:
        raise Broken(f'has no lines "{part}": expected numbers and ranges, as in 1;3..5;9..')
    first, dots, last = found.groups()
    if last:
        return slice_lines(count, int(first), int(last))
    if dots:
        return slice_lines(count, int(first), None)
    return slice_lines(count, int(first), int(first))


def _select_tagged(source: Source, tags: Mapping[str, bool]) -> list[int]:
    """Return the numbers of the lines to show. `tags` says whether each tag is wanted; the innermost wins."""
    named = {name: is_wanted for name, is_wanted in tags.items() if name not in ("*", "**")}
    outline = source.outline(MARKERS)
    for name, is_wanted in named.items():
        if is_wanted or name in outline.spans:
            spans_of(source, name, MARKERS)  # This raises Broken if the tag is missing or never ends.
    shows_untagged, shows_other_tags = _resolve_wildcards(tags, named)

    starts = {}
    for name, spans in outline.spans.items():
        if name in named or shows_other_tags is not None:
            for span in spans:
                starts[span.start] = (name, span.end or len(source.lines))

    numbers = []
    open_tags: list[tuple[int, bool]] = []  # Each has the line of its end, and whether it is shown.
    for number in range(len(source.lines)):
        while open_tags and open_tags[-1][0] <= number:
            open_tags.pop()
        is_shown = open_tags[-1][1] if open_tags else shows_untagged
        if number in starts:
            name, end = starts[number]
            is_inside_hidden_tag = bool(open_tags) and not is_shown
            by_default = bool(shows_other_tags) and not is_inside_hidden_tag
            open_tags.append((end, named.get(name, by_default)))
        elif is_shown and number not in outline.marker_lines:
            numbers.append(number)
    return numbers


def _resolve_wildcards(tags: Mapping[str, bool], named: Mapping[str, bool]) -> tuple[bool, bool | None]:
    """Return whether to show the lines outside any tag (`**`), and the tags that are not named (`*`).

    The second value is None if such tags make no difference.
    """
    shows_other_tags = tags.get("*")
    if "**" in tags:
        starts_with_exclusion = list(named.values())[:1] == [False]
        if shows_other_tags is None and not tags["**"] and starts_with_exclusion:
            shows_other_tags = True
        return tags["**"], shows_other_tags
    if shows_other_tags is None:
        return not any(named.values()), None
    first_tag = next(iter(tags))
    return first_tag == "*" and not shows_other_tags, shows_other_tags
