"""Warnings and the ratchet: `strict` makes warnings fail, and targets/accepted.toml lists what is known."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import attrs

from arena.config.project import Project, read_toml
from arena.config.waivers import Spelling, Waiver
from arena.disk import write_atomically
from arena.errors import ArenaError
from arena.result import Code, Finding, Result, Severity, Status
from arena.text import digest, one_line, plural

_LONGEST_MESSAGE = 200
BLOCK_CODES = (Code.BLOCK_FAILED, Code.NEEDS_SETUP, Code.NEVER_RAN)
"""These are the errors that can be accepted."""
_HEADING = """\
# Findings that are known, and do not fail. `arena accept` adds today's, and `arena accept --prune` drops
# those that no longer apply. An entry goes by its page, its code and its content, not by a line number.
# Both commands write the whole file anew, without any comment of yours.

"""


@attrs.frozen(kw_only=True, order=True)
class Accepted:
    """`[[accepted]]`: one known finding."""

    page: str
    code: str
    content: str
    """A digest of the finding's content."""
    task: str = ""
    """The node that found it, if any. The entry holds for that node, and is stale only if that has run."""
    worktree: str = ""
    message: str = ""
    """For the reader of the file."""

    @classmethod
    def of(cls, finding: Finding, task: str, worktree: str) -> "Accepted":
        page, code, content = identity(finding)
        message = one_line(finding.message)[:_LONGEST_MESSAGE]
        return cls(page=page, code=code, content=content, task=task, worktree=worktree, message=message)

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.page, _listed_code(self.code), self.content

    def waiver(self, file: str) -> Waiver:
        matches = " ".join((self.task, *self.identity))
        return Waiver(Spelling.ACCEPTED, matches, f"{self.page} ({self.message})".lstrip(), file, self.code)


@attrs.frozen
class _Document:
    accepted: tuple[Accepted, ...] = ()


def identity(finding: Finding) -> tuple[str, str, str]:
    return finding.page, _listed_code(str(finding.code)), digest(finding.content or finding.message)[:16]


def _listed_code(code: str) -> str:
    """Return the code under which a finding is listed. A block that needs set-up is a block that failed."""
    return Code.BLOCK_FAILED.value if code == Code.NEEDS_SETUP else code


def is_acceptable(finding: Finding) -> bool:
    """The only error that can be accepted is a block's failure. Drift has `known_drift`, with a reason."""
    return finding.severity is Severity.WARNING or (finding.code in BLOCK_CODES and bool(finding.content))


class Ratchet:
    def __init__(self, project: Project, *, strict: bool) -> None:
        self.file = project.accepted_file
        self._path = project.root / self.file
        has_list = os.path.lexists(self._path)
        self.entries = self._read() if has_list else ()
        # A list of known warnings that let new ones pass would hold nothing back.
        self.strict = strict or project.site.strict or has_list
        self._counts = Counter((entry.task, entry.identity) for entry in self.entries)

    def mark(self, task: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """Set `accepted` on each. One entry covers one finding, so a second copy of a broken block is new."""
        used: Counter[tuple[str, str, str]] = Counter()
        marked = []
        for finding in findings:
            listed = is_acceptable(finding) and used[key := identity(finding)] < self._counts[task, key]
            if listed:
                used[key] += 1
            marked.append(attrs.evolve(finding, accepted=listed))
        return tuple(marked)

    def fails(self, finding: Finding) -> bool:
        is_fatal = finding.severity is Severity.ERROR or (
            self.strict and finding.severity is Severity.WARNING
        )
        return is_fatal and not finding.accepted

    def accept(self, task: str, result: Result) -> Result:
        """`result` with its findings marked. It is known if all its failures are accepted blocks."""
        if not result.findings:
            return result
        findings = self.mark(task, result.findings)
        result = attrs.evolve(result, findings=findings)
        errors = [finding for finding in findings if finding.severity is Severity.ERROR]
        if result.code in (*BLOCK_CODES, Code.NONZERO_EXIT) and errors:
            is_known = all(error.accepted for error in errors)
            return attrs.evolve(result, status=Status.KNOWN if is_known else Status.FAILED)
        return result

    def enforce(self, result: Result) -> Result:
        """What its warnings make of a result that `accept` has marked."""
        warnings = [finding for finding in result.findings if finding.severity is Severity.WARNING]
        if not warnings or not result.good:
            return result
        if fatal := [warning for warning in warnings if self.fails(warning)]:
            more = f" (and {plural(len(fatal) - 1, 'more warning')})" if fatal[1:] else ""
            reason = one_line(f"{fatal[0]}{more}")
            return attrs.evolve(result, status=Status.FAILED, code=fatal[0].code, reason=reason)
        if result.passed and (known := [warning for warning in warnings if warning.accepted]):
            reason = "; ".join(filter(None, [result.reason, f"{plural(len(known), 'warning')} accepted"]))
            return attrs.evolve(result, status=Status.KNOWN, code=known[0].code, reason=reason)
        return result

    def needed(self, found: Mapping[str, Iterable[Finding]]) -> Iterator[Accepted]:
        """Yield the entries that cover one of the findings, which are given by task."""
        uncovered = {task: Counter(map(identity, findings)) for task, findings in found.items()}
        for entry in self.entries:
            if entry.task in uncovered and uncovered[entry.task][entry.identity] > 0:
                uncovered[entry.task][entry.identity] -= 1
                yield entry

    def write(self, entries: Iterable[Accepted]) -> None:
        import tomli_w

        tables = (
            attrs.asdict(entry, filter=lambda field, value: value != field.default)
            for entry in sorted(entries)
        )
        text = "\n".join(f"[[accepted]]\n{tomli_w.dumps(table)}" for table in tables)
        write_atomically(self._path.resolve(), (_HEADING + text).encode(errors="backslashreplace"))

    def _read(self) -> tuple[Accepted, ...]:
        mistakes: list[str] = []
        table = read_toml(self._path, mistakes)
        # The converter is slow to import, and every run reads this file. It is needed only to word a mistake.
        with contextlib.suppress(TypeError, AttributeError, KeyError):
            if len(table) == 1 and all(
                type(it) is str for entry in table["accepted"] for it in entry.values()
            ):
                return tuple(Accepted(**entry) for entry in table["accepted"])
        from arena.config.values import structure_keys

        document = _Document(**structure_keys(table, _Document, mistakes))
        if mistakes:
            raise ArenaError(*(f"{self.file}: {mistake}" for mistake in mistakes))
        return document.accepted
