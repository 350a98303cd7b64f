"""Reads are the questions about files and programs that a run asked, with the answers that it got.

A record holds its reads, and counts only while every question still has the same answer. A question is
`<kind> <subject>`, and for some kinds a line of arguments. `arena.engine.locations` names the paths.
"""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from arena.engine.files import FileSet
from arena.engine.keys import Key
from arena.engine.locations import Locations, is_in_project
from arena.engine.state import Stamps
from arena.engine.tools import PYTHON
from arena.engine.workspace import Workspace
from arena.errors import ArenaError
from arena.memo import ABSENT
from arena.regex import Regex
from arena.text import digest
from arena.workspace.files import NEVER_LISTED, Digests
from arena.workspace.packages import SiteDirectory
from arena.workspace.tools import is_known_tool, is_native, python_parts, python_version

Reads = Mapping[str, str]
"""Reads map each question to its answer."""

UNKNOWN = "unknown"
"""This answer is recorded for what changed while the node ran. It never matches a later answer."""

LOST_TRACE = "its trace"
"""An incomplete trace is recorded as a read with this subject."""

_TOOLS_OWN = Regex(r"node_modules|.*\.egg-info")
# A directory of one of these names is a tool's own only if it holds one of the marks.
_MAYBE_TOOLS_OWN = Regex(r"\.?venv|env|target")
_TOOL_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")


class Ask(StrEnum):
    """These are the kinds of question."""

    CONTENT = "content"
    """This asks for a file's digest, execute bit and link target."""
    PRODUCT = "product"
    """This is CONTENT for a file that the set-up made. The file may also be absent, as in a fresh clone."""
    SIZE = "size"
    TYPE = "type"
    LISTING = "listing"
    """This asks for the names in a directory, without those in the arguments."""
    MODULES = "modules"
    """This asks for the names in a directory from which a module in the arguments could be imported."""
    PACKAGE = "package"
    """This asks what is installed as `<site-packages>/<distribution>`."""
    PROGRAM = "program"
    """This asks for a program's version or content.

    The subject is the program's path, or a name to find on PATH. The argument is a worktree.
    """
    ON_PATH = "on-path"
    """This asks whether PATH has a program."""
    PLACE = "place"
    """This asks where a worktree is, which decides what lies beside it."""
    WATCHED = "watched"
    """This asks for a digest of every file of a worktree, which a prepare step without `watches` may read."""
    UNTRACED = "untraced"
    """This asks for a digest of what an untraced run may have read of a worktree.

    That is the shared files, and the ignored files that are not in an ignored directory.
    """
    DISTRIBUTIONS = "distributions"
    """This asks what is installed for `{{python}}`, since an untraced run may have imported any of it."""


WHOLE_WORKTREE = (Ask.WATCHED, Ask.UNTRACED)


class Question(NamedTuple):
    kind: str
    subject: str
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.arguments or "\n" in self.subject:
            return f"{self.kind} {self.subject}\n{json.dumps(self.arguments)}"
        return f"{self.kind} {self.subject}"

    @classmethod
    def parse(cls, text: str) -> "Question":
        """Parse what `str` made. Raise ValueError or TypeError for a text that no arena wrote."""
        kind, _, rest = text.partition(" ")
        if "\n" not in rest:
            return cls(kind, rest)
        subject, _, arguments = rest.rpartition("\n")
        return cls(kind, subject, tuple(map(str, json.loads(arguments))))


class Answers:
    """`Answers` answers each question once. Make a new one to see later changes."""

    def __init__(self, workspace: Workspace, stamps: Stamps) -> None:
        self.locations = Locations(workspace)
        self._workspace = workspace
        self._stamps = stamps
        self._digests = Digests(lambda: workspace.memo("reads"))
        self._answers: dict[str, str] = {}
        self._sites: dict[str, SiteDirectory] = {}
        self._leftovers: set[str] | None = None

    def of(self, question: str) -> str:
        if question not in self._answers:
            try:
                answer = self._answer(Question.parse(question))
            except (OSError, ArenaError, LookupError, ValueError, TypeError):
                answer = "unreadable"
            self._answers[question] = answer
        return self._answers[question]

    def hold(self, reads: Reads) -> bool:
        """Return whether every question still has its answer."""
        return not any(self.changed(reads))

    def changed(self, reads: Reads) -> Iterator[str]:
        """Yield each question that has another answer now."""
        for question, before in reads.items():
            now = self.of(question)
            if now != before and not (now == ABSENT and question.startswith(Ask.PRODUCT)):
                yield question

    def describe_changes(self, reads: Reads) -> Iterator[str]:
        """Yield a line for each question that has another answer now."""
        for question in self.changed(reads):
            yield _describe(question, reads[question], self.of(question))

    def project_files(self, reads: Iterable[str]) -> Iterator[str]:
        """Yield the path of each file of the project that a question is about."""
        for question in reads:
            kind, _, name = question.partition(" ")
            if kind in (Ask.CONTENT, Ask.PRODUCT, Ask.SIZE, Ask.TYPE) and is_in_project(name):
                path = self.locations.path_of(name.removesuffix("\n[]"))
                if path and (os.path.islink(path) or not os.path.isdir(path)):
                    yield path

    def site_directory(self, path: str) -> SiteDirectory:
        if path not in self._sites:
            self._sites[path] = SiteDirectory(path, self._workspace.memo("packages"))
        return self._sites[path]

    def list_names(self, question: Question, directory: str) -> list[str]:
        """Return the names in `directory` that count for a LISTING or a MODULES question."""
        names = sorted(os.listdir(directory))
        arguments = set(question.arguments)
        if question.kind == Ask.MODULES:
            # A .pth file can put any module on the import path.
            wanted = [name for name in names if name.partition(".")[0] in arguments or name.endswith(".pth")]
            return [name for name in wanted if not _is_tools_own(directory, name)]
        if self._leftovers is None:
            leftovers: set[str] = set()
            for worktree in self._workspace.trees:
                leftovers.update(self._stamps.leftovers(worktree))
            self._leftovers = leftovers
        counted = []
        for name in names:
            is_made = name in arguments or os.path.join(directory, name) in self._leftovers
            if not is_made and not _is_tools_own(directory, name):
                counted.append(name)
        return counted

    def key_of_files(self, question: Question) -> Key:
        """Return the parts behind the answer to a WATCHED or an UNTRACED question."""
        tree = self._workspace.trees[question.subject]
        if question.kind == Ask.WATCHED:
            return self._workspace.keys.of_files(FileSet(tree, "everything"))
        ignored = {f"file {tree.name}:{file}": self._digests.of(tree.locate(file)) for file in tree.ignored()}
        return Key(ignored, [self._workspace.keys.of_files(FileSet(tree, "shared"))])

    def _answer(self, question: Question) -> str:
        kind, subject, _ = question
        if kind in WHOLE_WORKTREE:
            return f"sha256:{self.key_of_files(question).digest}"
        if kind == Ask.DISTRIBUTIONS:
            return f"sha256:{Key(python_parts()).digest}"
        if kind == Ask.PLACE:
            tree = self._workspace.trees.get(subject)
            return self._workspace.project.show(tree.root) if tree else ABSENT
        if kind == Ask.ON_PATH:
            return "found" if self.locations.find_program(subject) else ABSENT
        if kind == Ask.PROGRAM and "/" not in subject:
            path = self.locations.find_program(subject)
        else:
            path = self.locations.path_of(subject)
        if path is None:
            return ABSENT
        answerers: dict[str, Callable[[Question, str], str]] = {
            Ask.CONTENT: self._answer_content,
            Ask.PRODUCT: self._answer_content,
            Ask.SIZE: self._answer_stat,
            Ask.TYPE: self._answer_stat,
            Ask.LISTING: self._answer_listing,
            Ask.MODULES: self._answer_listing,
            Ask.PACKAGE: self._answer_package,
            Ask.PROGRAM: self._answer_program,
        }
        return answerers[kind](question, path)

    def _answer_content(self, question: Question, path: str) -> str:
        # Outside the project, a link's text says where this machine keeps the file.
        return self._digests.of(path if is_in_project(question.subject) else os.path.realpath(path))

    def _answer_stat(self, question: Question, path: str) -> str:
        link = f" -> {os.readlink(path)}" if os.path.islink(path) else ""
        try:
            found = os.stat(path)
        except OSError:
            return ABSENT + link
        if stat.S_ISDIR(found.st_mode):
            return f"directory{link}"
        kind = "executable" if found.st_mode & stat.S_IXUSR else "file"
        size = f" of {found.st_size} bytes" if question.kind == Ask.SIZE else ""
        return kind + size + link

    def _answer_listing(self, question: Question, path: str) -> str:
        if os.path.isdir(path):
            names = self.list_names(question, path)
        elif question.kind == Ask.MODULES:
            names = []
        else:
            return ABSENT
        # A listing also tells which entries are directories.
        marked = [f"{name}/" if os.path.isdir(os.path.join(path, name)) else name for name in names]
        return f"sha256:{digest(ascii(marked))[:32]}"

    def _answer_package(self, question: Question, path: str) -> str:
        directory, name = os.path.split(path)
        site = self.site_directory(directory)
        source = site.editable_source(name)
        if source is None:
            return site.fingerprint(name)
        # An editable package's RECORD holds this checkout's path, so it is not hashed. The package's sources
        # are recorded as separate reads.
        installed = os.path.basename(os.path.dirname(site.records_of(name)[0])).removesuffix(".dist-info")
        return f"{installed}, editable, from {self.locations.name_of(os.path.realpath(source))}"

    def _answer_program(self, question: Question, path: str) -> str:
        if question.subject == PYTHON:
            return python_version()
        real_path = os.path.realpath(path)
        if not os.path.isfile(real_path):
            return ABSENT
        facts = []
        is_known = is_known_tool(os.path.basename(path))
        if is_known:
            tree = self._workspace.trees[question.arguments[0]]
            facts.append(self._workspace.keys.toolbox.ask_version(tree, path))
        if not is_native(real_path):
            facts.append(_digest_script(real_path))
        elif not is_known:
            facts.append(self._digests.of(real_path))
        return ", ".join(facts)


def merge_reads(several: Iterable[Reads]) -> dict[str, str]:
    """Return the reads of nodes that ran one after another. A question with two answers becomes UNKNOWN."""
    merged: dict[str, str] = {}
    for reads in several:
        for question, answer in reads.items():
            if merged.setdefault(question, answer) != answer:
                merged[question] = UNKNOWN
    return merged


def find_unsettled(reads: Reads) -> str | None:
    """Return the subject of a read that changed while its node ran."""
    for question, answer in reads.items():
        if answer == UNKNOWN:
            return Question.parse(question).subject
    return None


def _is_tools_own(directory: str, name: str) -> bool:
    if NEVER_LISTED.fullmatch(name) or _TOOLS_OWN.fullmatch(name):
        return True
    if not _MAYBE_TOOLS_OWN.fullmatch(name):
        return False
    return any(os.path.exists(os.path.join(directory, name, mark)) for mark in _TOOL_MARKS)


def _digest_script(path: str) -> str:
    """Return a script's digest, without the environment's path that an installer put in its first line."""
    with open(path, "rb") as file:
        text = os.fsdecode(file.read())
    return "sha256:" + digest(text.replace(f"#!{os.path.dirname(path)}/", "#!", 1))


def _describe(question: str, before: str, now: str) -> str:
    kind, _, subject = question.partition("\n")[0].partition(" ")
    how = "changed"
    if before == ABSENT:
        how = "was added"
    elif now == ABSENT:
        how = "was removed"
    elif "sha256:" not in before + now:
        how = f"changed: {before} -> {now}"
    sentences: dict[str, str] = {
        Ask.LISTING: f"the names in {subject}, which it listed, changed",
        Ask.MODULES: f"a module that it imports, or tried to, was added to or removed from {subject}",
        Ask.PACKAGE: f"package {subject.rpartition('/')[2]}, which it imported, {how}",
        Ask.PROGRAM: f"program {subject}, which it ran, {how}",
        Ask.ON_PATH: f"program {subject}, which it looked for, {how}",
        Ask.PLACE: f"worktree {subject} is no longer at {before}, so it may read other files",
        Ask.WATCHED: f"a file of worktree {subject} changed, which a prepare step may read",
        Ask.UNTRACED: f"a file of worktree {subject} changed, and its reads were not traced",
        Ask.DISTRIBUTIONS: f"the packages of {PYTHON} changed, and its reads were not traced",
    }
    verb = "read" if kind in (Ask.CONTENT, Ask.PRODUCT) else "looked for"
    return sentences.get(kind, f"file {subject}, which it {verb}, {how}")
