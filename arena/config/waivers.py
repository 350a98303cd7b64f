"""A waiver leaves something out, for a stated reason. All six ways to write one parse to `Waiver`."""

import re
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Literal, NamedTuple

from arena.config.globs import is_glob, matcher
from arena.config.model import BuildFile
from arena.errors import did_you_mean


class Spelling(StrEnum):
    """A spelling is one way to write a waiver. It decides what the waiver's `matches` holds."""

    EXEMPT = "exempt"
    """An `[[exempt]]` table names a quoted file, a "file#region" or a glob."""
    NOT_REACHED = "not-reached"
    """An `[[exempt]]` table with this code names one quote, as "file" or "file#region"."""
    KNOWN_DRIFT = "known_drift"
    """A `[[known_drift]]` table names a quoted file or a "file#region"."""
    ACCEPTED = "accepted"
    """An entry of the accepted list names a finding by task, page, code and content.

    `matches` holds only the content, or its digest.
    """
    SKIP = "skip"
    """A page's `skip` names a heading. For an `arena: skip` comment, `matches` is empty."""
    NOT_CODE = "not_code"
    """An entry of `not_code` is a glob of quoted files."""


Effect = Literal["do-not-run", "known", "not-code"]
_EFFECTS: dict[Spelling, Effect] = {
    Spelling.EXEMPT: "do-not-run",
    Spelling.SKIP: "do-not-run",
    Spelling.NOT_REACHED: "known",
    Spelling.KNOWN_DRIFT: "known",
    Spelling.ACCEPTED: "known",
    Spelling.NOT_CODE: "not-code",
}
REASONS = (
    *("needs-client", "needs-terminal", "serves-stdio", "unbounded-stream", "test-context", "ambient"),
    *("destructive", "no-tmux", "invalid-by-design", "config", "historical", "pseudo", "platform:<name>"),
    *("needs-network", "generated", "no-recipe", Spelling.NOT_REACHED.value),
)


class Waiver(NamedTuple):
    """A waiver says what to leave out, why, and where that is written."""

    spelling: Spelling
    matches: str
    why: str = ""
    written_at: str = ""
    """The waiver is written in this file, whose path is relative to the project root."""
    code: str = ""
    """The code is an exemption's reason code, or an accepted finding's code."""
    gate: str = "none"
    """The gate is the other check that does run an exempt file."""

    @property
    def effect(self) -> Effect:
        return _EFFECTS[self.spelling]

    @property
    def reason(self) -> str:
        """Reports give this reason for a block that the waiver applies to."""
        match self.spelling:
            case Spelling.EXEMPT:
                return f"exempt as {self.code}: {self.why}"
            case Spelling.NOT_REACHED:
                return f"not-reached: {self.why}"
            case Spelling.NOT_CODE:
                return "it is listed in not_code"
        return self.why


def find_mistakes(waiver: Waiver) -> Iterator[str]:
    """Yield what is wrong with the reason that an entry of BUILD.toml gives."""
    if waiver.spelling is not Spelling.KNOWN_DRIFT:
        code = waiver.code
        if code.partition(":")[0] == "platform":
            if not re.fullmatch(r"platform:\w[\w.+-]*", code):
                yield f'the code "{code}" needs a platform\'s name, as in "platform:windows".'
        elif code not in REASONS:
            yield f'unknown code "{code}".{did_you_mean(code, REASONS)}'
    if not waiver.why.strip():
        yield "its why is empty."
    if not waiver.gate.strip():
        yield 'its gate is empty. Say what does run it, or "none".'


def quote_name(file: str, region: str | None) -> str:
    """Return a quote's name as a waiver spells it."""
    return file if region is None else f"{file}#{region}"


# These are the positions of waivers in their file, by the region that they name.
_ByRegion = dict[str | None, list[int]]


class FileWaivers:
    """The waivers of one BUILD file are indexed here, so that a look-up does not try each of them."""

    def __init__(self, waivers: Iterable[Waiver]) -> None:
        self.all = tuple(waivers)
        # The keys are the plain text that a pattern starts with, and then the pattern.
        self._index: dict[str, dict[str, _ByRegion]] = defaultdict(dict)
        for position, waiver in enumerate(self.all):
            for pattern, region in _ways_to_split(waiver.matches):
                start = "" if pattern == "." else re.split(r"[*?\[{]", pattern)[0]
                by_region = self._index[start].setdefault(pattern, {})
                by_region.setdefault(region, []).append(position)
        self._start_lengths = {len(start) for start in self._index}

    def covering(self, spelling: Spelling, file: str, region: str | None) -> list[Waiver]:
        """Return the waivers that apply to a quote of `file`, or of this region of it."""
        regions = {region} if spelling is Spelling.NOT_REACHED else {None, region}
        return [waiver for waiver, named in self._find(spelling, file) if named in regions]

    def forbidding(self, file: str) -> list[Waiver]:
        """Return the exemptions that forbid running `file`.

        An exemption for one region counts too, because a file runs as a whole.
        """
        return [waiver for waiver, _ in self._find(Spelling.EXEMPT, file)]

    def _find(self, spelling: Spelling, file: str) -> list[tuple[Waiver, str | None]]:
        """Return each waiver that names `file`, with the region that it names, in the order of the file."""
        found: dict[int, str | None] = {}
        for start in {file[:length] for length in self._start_lengths}:
            for pattern, by_region in self._index.get(start, {}).items():
                if pattern == file or (spelling is Spelling.EXEMPT and _matches(pattern, file)):
                    for region, positions in by_region.items():
                        found.update(dict.fromkeys(positions, region))
        matches = []
        for position in sorted(found):
            waiver = self.all[position]
            if waiver.spelling is spelling:
                matches.append((waiver, found[position]))
        return matches


def _ways_to_split(path: str) -> Iterator[tuple[str, str | None]]:
    """Yield each way to read `path` as a file and a region, since a file's name may hold a "#" too."""
    for mark in re.finditer("#", path):
        yield path[: mark.start()], path[mark.end() :]
    yield path, None


def _matches(pattern: str, file: str) -> bool:
    if is_glob(pattern):
        return matcher((pattern,))(file)
    return pattern == "." or file.startswith(f"{pattern}/")


# The keys are `id`s, since a BuildFile cannot be hashed. An item is removed when its BuildFile is collected.
_by_build_file: dict[int, FileWaivers] = {}


def waivers_of(build: BuildFile) -> FileWaivers:
    """Return the waivers of a BUILD file: one for each path of its `[[exempt]]` and `[[known_drift]]`."""
    if id(build) not in _by_build_file:
        _by_build_file[id(build)] = FileWaivers(_parse(build))
        weakref.finalize(build, _by_build_file.pop, id(build))
    return _by_build_file[id(build)]


def _parse(build: BuildFile) -> Iterator[Waiver]:
    for entry in build.exemptions:
        spelling = Spelling.NOT_REACHED if entry.code == Spelling.NOT_REACHED else Spelling.EXEMPT
        for path in entry.path:
            yield Waiver(spelling, path, entry.why, build.label, entry.code, entry.gate)
    for known in build.known_drift:
        for path in known.path:
            yield Waiver(Spelling.KNOWN_DRIFT, path, known.why, build.label)


def exemption_for(build: BuildFile, file: str) -> Waiver | None:
    """Return the first exemption that forbids running `file`."""
    return next(iter(waivers_of(build).forbidding(file)), None)
