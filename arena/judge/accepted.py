"""This module holds the list of accepted findings: its file, and which finding each entry covers.

Explained as `accept`: What an entry of the accepted list covers.

An entry accepts one failure, not its block. It holds the `page`, a digest of the block as `content`, the
`statement` with its `block_line`, the `failure` (`mismatch`, an exception's type or an exit status) and a
digest of what was `printed`. It survives when the block moves or its page's task is renamed, and not when
the block is edited.

Another statement, another exception or another printed text is a new failure. The statements after a mismatch
are still checked, and in a `>>>` session so are those after an exception. Dates, times and addresses in the
printed text are ignored. If the text differs in a second run, the entry gets `printed = "varies"`, which you
can also write yourself.

After an accepted error, the rest of a program or a transcript does not run, and so is not checked. No failure
of an artifact's server, build or set-up can be accepted. `arena accept` ends with a run, and exits as that
run does. An entry with no `failure` covers its whole block, until `--prune` completes it.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

import attrs

from arena.config.project import Project, read_toml
from arena.disk import claimed, write_atomically
from arena.errors import ArenaError
from arena.result import Code, Finding, Severity
from arena.text import digest, one_line

BLOCK_CODES = (Code.BLOCK_FAILED, Code.NEEDS_SETUP, Code.NEVER_RAN)
"""These are the errors that can be accepted."""
VARIES = "varies"
_LONGEST_TEXT = 200
_HEADING = """\
# Findings that are known, and do not fail. `arena accept` adds today's, and `arena accept --prune` drops
# those that no longer apply. An entry goes by its page, its code and its content, not by a line of the page.
# Both commands write the whole file anew, without any comment of yours.

"""

Subject = tuple[str, str, str]
"""A subject is a page, a code and a content digest. All the failures of one block have the same subject."""


@attrs.frozen(kw_only=True, order=True)
class Accepted:
    """An `[[accepted]]` table records one known finding."""

    page: str
    code: str
    content: str
    """The finding's content is stored as a digest."""
    task: str = ""
    """This task reported the finding, if any did.

    The entry applies to that task, and can be stale only if the task has run.
    """
    worktree: str = ""
    block_line: int = 0
    """The statement that failed is on this line of its block, counted from 1."""
    statement: str = ""
    """The statement is the text of that line. It is only for the reader of the file."""
    failure: str = ""
    """The failure says how the statement failed.

    Release 0.1 did not write this key. An entry without it covers every failure of its block.
    """
    printed: str = ""
    """For a mismatch, this is a digest of the printed text, or "varies" to accept any text."""
    message: str = ""
    """The finding's message is only for the reader of the file."""

    @classmethod
    def of(cls, finding: Finding, task: str, worktree: str) -> "Accepted":
        page, _, content = subject_of(finding)
        message = one_line(finding.message)[:_LONGEST_TEXT]
        entry = cls(page=page, code=str(finding.code), content=content, task=task, worktree=worktree)
        symptom = finding.symptom
        if symptom is None:
            return attrs.evolve(entry, message=message)
        return attrs.evolve(
            entry,
            block_line=symptom.block_line,
            statement=one_line(symptom.statement)[:_LONGEST_TEXT],
            failure=symptom.failure,
            printed=symptom.printed,
            message=message,
        )

    @property
    def subject(self) -> Subject:
        return self.page, _listed_code(self.code), self.content

    def describes(self, finding: Finding) -> bool:
        """Return whether a finding with this entry's subject is the very failure that was accepted."""
        symptom = finding.symptom
        if symptom is None:
            return not self.failure
        is_same_failure = (self.block_line, self.failure) == (symptom.block_line, symptom.failure)
        return is_same_failure and self.printed in (symptom.printed, VARIES)


@attrs.frozen
class _AcceptedFile:
    accepted: tuple[Accepted, ...] = ()


def subject_of(finding: Finding) -> Subject:
    return finding.page, _listed_code(str(finding.code)), digest_content(finding.content or finding.message)


def digest_content(content: str) -> str:
    return digest(content)[:16]


def _listed_code(code: str) -> str:
    """Return the code by which an entry matches. A block that needs set-up is a block that failed."""
    return Code.BLOCK_FAILED.value if code == Code.NEEDS_SETUP else code


def is_acceptable(finding: Finding) -> bool:
    """Return whether the finding can be accepted, which a warning or a block's failure can.

    Drift cannot be accepted. It belongs in `known_drift`, which gives a reason.
    """
    return finding.severity is Severity.WARNING or (finding.code in BLOCK_CODES and bool(finding.content))


def match_entries(entries: Sequence[Accepted], findings: Sequence[Finding]) -> list[int | None]:
    """Return for each finding of one task the index of the entry that covers it, or None.

    An entry is used once, so a second copy of a broken block is new.
    """
    unused: dict[Subject, list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        unused[entry.subject].append(index)
    whole_blocks: dict[tuple[Subject, int], int | None] = {}
    matches: list[int | None] = []
    for finding in findings:
        subject = subject_of(finding)
        candidates = unused[subject] if is_acceptable(finding) else []
        match = next((index for index in candidates if entries[index].describes(finding)), None)
        if match is not None:
            candidates.remove(match)
        elif finding.symptom and is_acceptable(finding):
            block = (subject, finding.line - finding.symptom.block_line)
            if block not in whole_blocks:
                contents = (subject[2], *finding.symptom.released_contents)
                subjects = [(subject[0], subject[1], content) for content in contents]
                whole_blocks[block] = _take_unspecific(entries, [unused[other] for other in subjects])
            match = whole_blocks[block]
        matches.append(match)
    return matches


def _take_unspecific(entries: Sequence[Accepted], candidates: Iterable[list[int]]) -> int | None:
    """Remove and return the first of the candidate indexes whose entry covers a whole block."""
    for indexes in candidates:
        for index in indexes:
            if not entries[index].failure:
                indexes.remove(index)
                return index
    return None


def read_accepted(project: Project) -> tuple[Accepted, ...]:
    """Return the project's entries. Raises ArenaError if the file is damaged."""
    path = project.root / project.accepted_file
    if not os.path.lexists(path):
        return ()
    mistakes: list[str] = []
    table = read_toml(path, mistakes)
    # Every run reads this file, and the converter is slow to import. It is needed only to describe a mistake.
    with contextlib.suppress(TypeError, AttributeError, KeyError):
        if len(table) == 1 and all(map(_has_sound_types, table["accepted"])):
            return tuple(Accepted(**entry) for entry in table["accepted"])
    from arena.config.values import structure_keys

    document = _AcceptedFile(**structure_keys(table, _AcceptedFile, mistakes))
    if mistakes:
        raise ArenaError(*(f"{project.accepted_file}: {mistake}" for mistake in mistakes))
    return document.accepted


def _has_sound_types(entry: dict[str, object]) -> bool:
    fields = attrs.fields_dict(Accepted)
    return all(type(value) is fields[name].type for name, value in entry.items())


def write_accepted(project: Project, entries: Iterable[Accepted]) -> None:
    import tomli_w

    tables = []
    for entry in sorted(entries):
        fields = attrs.asdict(entry, filter=lambda field, value: value != field.default)
        tables.append(f"[[accepted]]\n{tomli_w.dumps(fields)}")
    text = _HEADING + "\n".join(tables)
    write_atomically((project.root / project.accepted_file).resolve(), text.encode(errors="backslashreplace"))


def locked_list(project: Project) -> contextlib.AbstractContextManager[None]:
    """Return a lock that keeps other arena processes from changing the accepted list.

    Read the list again while holding the lock, before writing it.
    """
    return claimed(project.make_state(), [":accepted"], lambda name: None)
