"""Results as lines of text, for a terminal, a log, or the body of another format."""

from collections.abc import Callable, Iterator, Sequence

from arena.report.causes import Failure
from arena.report.excerpt import SCREEN, Room, excerpt, output_of
from arena.report.model import Entry
from arena.report.wording import WORDS, cause, counted, labelled, timing
from arena.result import Code, Result, Status
from arena.text import listed, one_line, plural

# Takes a text and a style.
Paint = Callable[[str, str], str]

_SGR = {
    Status.PASSED: "32",
    Status.FAILED: "1;31",
    Status.KNOWN: "33",
    Status.NOT_RUN: "33",
    "strong": "1",
    "faint": "2",
    "+": "32",
    "-": "31",
}
_INDENT = " " * len("FAIL ")
_NAMES_SHOWN = 12
_PLACES_SHOWN = 8


def plain(text: str, style: str) -> str:
    return text


def coloured(text: str, style: str) -> str:
    return f"\x1b[{_SGR[style]}m{text}\x1b[0m" if style in _SGR else text


def result_line(entry: Entry, width: int, paint: Paint) -> str:
    """A failure gives only its code here: its account follows."""
    result = entry.result
    word = WORDS[result.status]
    name = one_line(labelled(entry)).ljust(width + len("PASS") - len(word))
    time = f"{result.seconds:6.2f} s{' cached' if result.cached else ''}"
    said = str(result.code) if result.status is Status.FAILED else cause(result)
    return f"{paint(word, result.status)} {name} {paint(time, 'faint')}  {said}".rstrip()


def failure_lines(failure: Failure, paint: Paint = plain, room: Room = SCREEN) -> Iterator[str]:
    result = failure.root.result
    name, time = one_line(labelled(failure.subject)), paint(f"({timing(result)})", "faint")
    yield f"{paint('FAIL', Status.FAILED)} {paint(name, 'strong')}  {failure.cause}  {time}"
    lines = list(evidence_lines(result, paint, room))
    if others := failure.others:
        lines.append(f"it fails {counted(others)}: {_names(others)}")
    if failure.root.log:
        lines.append(paint(one_line(f"log: {failure.root.log}"), "faint"))
    quoted = f"quoted by {listed(failure.places, _PLACES_SHOWN)}; " if failure.places else ""
    lines.append(f"{one_line(quoted)}rerun with: {paint(one_line(failure.rerun), 'strong')}")
    yield from (_INDENT + line for line in lines)


def evidence_lines(result: Result, paint: Paint, room: Room) -> Iterator[str]:
    """Other programs' lines stand behind a bar, so that none can pass for one of the arena's."""
    bar = paint("|", "faint")
    for line in output_of(result, room):
        is_change = result.code is Code.DRIFT and line.startswith(("+", "-"))
        yield f"{bar} {paint(line, line[0]) if is_change else line}".rstrip()
    panes = [(pane, text) for pane, text in result.panes.items() if text.strip()]
    for pane, text in panes[: room.panes]:
        filled = "\n".join(line for line in text.split("\n") if line.strip())
        shown = excerpt(filled, room.pane_lines, room.columns)
        if len(shown) == 1:
            yield f'pane {one_line(pane)} shows: "{shown[0]}"'
        else:
            yield f"pane {one_line(pane)} shows:"
            yield from (f"{bar} {line}" for line in shown)
    if more := panes[room.panes :]:
        yield f"and {plural(len(more), 'more pane')}"


def not_run_lines(why: str, entries: Sequence[Entry], paint: Paint = plain) -> list[str]:
    word = paint("NOT-RUN", Status.NOT_RUN)
    if len(entries) == 1:
        return [f"{word} {_names(entries)}  {why}"]
    return [f"{word} {counted(entries)}  {why}", " " * len("NOT-RUN ") + _names(entries)]


def _names(entries: Sequence[Entry]) -> str:
    return one_line(listed([labelled(entry) for entry in entries], _NAMES_SHOWN))
