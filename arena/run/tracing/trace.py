"""This module builds a trace of what commands did to files, from strace's lines as they arrive."""

import codecs
import math
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from arena.access import Access, Program, is_within
from arena.regex import Regex
from arena.run.tracing.habits import known_habits

_PATH = r'(?:(\w+)<([^>]*)>, )?"([^"\\\n]*(?:\\.[^"\\\n]*)*)"'
# The groups are the fields of `_Call`. An empty path stands for a descriptor, whose opening has been seen.
_CALL = Regex(
    rf'^(\d+) +([\d.]+) (\w+)\((?!\d+<[^>]*>, "")(?:{_PATH})?(.*)\) += (-?\d+)(?:<(.*)>| (E\w+) .*)?$',
    re.MULTILINE,
)
_END = Regex(r"^(\d+) +[\d.]+ \+\+\+ (?:exited|killed)", re.MULTILINE)
_REFUSALS = frozenset({"EACCES", "EROFS", "EXDEV", "EOVERFLOW", "EIO"})
# Most paths are absolute, and have nothing to unescape or to normalize.
_PLAIN_PATH = Regex(r"(?:/[^/.\\][^/\\]*+)++")
_FORKS = frozenset({"clone", "clone3", "fork", "vfork"})
_LOOKS = Regex(r"(?:newf|l|f)?stat(?!fs)|f?access|readlink")
_BYTECODE = Regex(r"(.*)/__pycache__/([^/.]*)[^/]*")
# An interpreter tells the tracer about its imports by looking for `<directory>/.arena-<event>/<modules>`.
_IMPORT_MARK = Regex(r"(.*)/\.arena-(listing|import|imported)/(.*)")
# A child's first calls may be printed before the call that made it. At most this many wait for that call.
_MOST_WAITING = 1000


@attrs.define(eq=False)
class Process:
    """A process is one program that was executed, with its threads and the copies that it forked."""

    program: str
    parent: "Process | None" = None
    opened: dict[str, None] = attrs.field(factory=dict)
    """The process read these files, in the order in which it opened them."""
    wrote: set[str] = attrs.field(factory=set)
    listed: set[str] = attrs.field(factory=set)
    browses: bool = False
    trusts_times: bool = False

    @property
    def name(self) -> str:
        return os.path.basename(self.program)


class Look(NamedTuple):
    """A look is one way in which a path was read."""

    path: str
    access: Access
    by_tool: bool = False
    """If true, a tool only stat'ed the path, for its own purposes."""


@attrs.define
class Trace:
    """A trace records what commands did. Paths are absolute, and times are in seconds since the epoch."""

    processes: list[Process] = attrs.field(factory=list)
    programs: set[Program] = attrs.field(factory=set)
    looks: dict[Look, float] = attrs.field(factory=dict)
    """This maps each look to the time at which it first happened."""
    imports: dict[str, set[str]] = attrs.field(factory=dict)
    replaced: dict[str, float] = attrs.field(factory=dict)
    """This maps each path to the time at which it was first made, overwritten or removed.

    A directory stands for all that is below it.
    """
    modified: set[str] = attrs.field(factory=set)
    """These files were written without being emptied, so their earlier content may still count."""
    touched: set[str] = attrs.field(factory=set)
    """The commands set the times of these files."""
    moved: dict[str, str] = attrs.field(factory=dict)
    """This maps each path that a rename or a hard link made to its origin."""
    marked_copies: dict[str, str] = attrs.field(factory=dict)
    """This maps each marked copy that a line probe gave a compiler to its source file."""
    ensured: set[str] = attrs.field(factory=set)
    """The commands tried to make these directories, which already existed."""
    refused: dict[str, str] = attrs.field(factory=dict)
    """This maps each path that the commands were not able to change to the name of the error."""
    hindered: bool = False
    """If true, a command tried something that does not work under a tracer."""
    is_incomplete: bool = False
    """If true, some of the trace was lost."""
    has_unseen_program: bool = False
    """If true, a thread other than a process's first has executed a program, which strace does not name."""
    lost_tracer: bool = False
    """If true, a tracer ended before its command, whose calls on files have all failed since."""

    @property
    def wrote(self) -> set[str]:
        return self.modified.union(self.replaced)

    @property
    def found(self) -> dict[str, Access]:
        """This maps each path that the commands found, before any replaced it, to what they learnt of it."""
        found: dict[str, Access] = {}
        for look in self.early_looks():
            if look.access > found.get(look.path, Access.ABSENT):
                found[look.path] = look.access
        return found

    def early_looks(self) -> list[Look]:
        """Return the looks that saw a path as the commands had found it."""
        if not self.replaced:
            return list(self.looks)
        return [look for look, time in self.looks.items() if time <= self._replaced_at(look.path)]

    def opened(self) -> set[str]:
        """Return the files that a process opened. Bytecode or a marked copy stands for its source too."""
        paths = {path for process in self.processes for path in process.opened}
        paths.update(program.real_path for program in self.programs)
        paths.update(filter(None, [source_of_bytecode(path) for path in paths]))
        paths.update([source for copy, source in self.marked_copies.items() if copy in paths])
        return paths

    def products(self) -> list[str]:
        """Return what the commands made and left, without what is below a directory that they made."""
        outermost = [path for path in self.replaced if not is_within(os.path.dirname(path), self.replaced)]
        return sorted(filter(os.path.lexists, outermost))

    def _replaced_at(self, path: str) -> float:
        time = math.inf
        while path:
            time = min(time, self.replaced.get(path, time))
            path = path.rpartition("/")[0]
        return time


def source_of_bytecode(path: str) -> str | None:
    """Return the source that an interpreter only stat'ed, because it opened `path` in its place."""
    module = _BYTECODE.fullmatch(path) if path.endswith(".pyc") else None
    return f"{module[1]}/{module[2]}.py" if module else None


class _Call(NamedTuple):
    """A call is one line of a log, in strace's spelling. A field that the line lacks is empty."""

    pid: str
    time: str
    name: str
    descriptor: str
    """This is the descriptor of the directory that `path` starts from: a number, or AT_FDCWD."""
    directory: str
    path: str
    rest: str
    """This holds the call's other arguments."""
    result: str
    target: str
    """The target is the real path of the descriptor that the call returned."""
    error: str


def _is_change(call: _Call) -> bool:
    if call.name.startswith("open"):
        return "O_RDONLY" not in call.rest or "O_CREAT" in call.rest
    return not call.name.startswith(("exec", "chdir", "getxattr", "lgetxattr", "statfs"))


@attrs.define
class _Task:
    """A task holds the state that the kernel keeps for a process, which its threads share."""

    cwd: str
    process: Process


class LogParser:
    """A log parser adds the calls of one command to a trace. A repeated call takes no more memory."""

    def __init__(self, trace: Trace, argv0: str, cwd: str, started: int, copies: Mapping[str, str]) -> None:
        """Start a log. `copies` maps each private copy to the directory that it stands for."""
        self._trace = trace
        self._argv0 = argv0
        self._started = started
        self._copies = copies
        self._habits = known_habits()
        self._first = _Task(cwd, Process(""))
        self._tasks: dict[str, _Task] = {}
        self._waiting: dict[str, list[_Call]] = {}
        self._repeated: set[tuple[object, ...]] = set()
        self._import_listings: dict[str, str] = {}
        self._unfinished = ""
        self._first_pid = ""
        self._has_command_ended = False

    def feed(self, text: str) -> None:
        """Take the next piece of the log, which may end within a line."""
        # strace breaks a call's line if another process ends meanwhile, but prints both halves together.
        text = (self._unfinished + text).replace(" <unfinished ...>\n", "")
        lines, _, self._unfinished = text.rpartition("\n")
        for fields in _CALL.findall(lines):
            call = _Call._make(fields)
            if not self._tasks:
                self._tasks[call.pid] = self._first
                self._first_pid = call.pid
                # A program that cannot be executed is reported in strace's words, or not at all.
                self._trace.hindered |= bool(call.error)
            if call.pid in self._tasks:
                self._apply(call, self._tasks[call.pid])
                continue
            waiting = self._waiting.setdefault(call.pid, [])
            waiting.append(call)
            if len(waiting) >= _MOST_WAITING:
                self._adopt(call.pid, attrs.evolve(self._first))
        self._trace.has_unseen_program |= "+++ superseded by execve" in lines
        if "+++" in lines and self._first_pid in _END.findall(lines):
            self._has_command_ended = True

    def finish(self, *, has_ended: bool) -> None:
        """Apply the calls that still wait. `has_ended` says that the tracer has closed the log."""
        while self._waiting:
            self._adopt(next(iter(self._waiting)), attrs.evolve(self._first))
        self._trace.hindered |= not self._tasks
        if has_ended and self._tasks and not self._has_command_ended:
            self._trace.lost_tracer = self._trace.hindered = self._trace.is_incomplete = True
        self._trace.is_incomplete |= not self._tasks or (has_ended and bool(self._unfinished))

    def restart(self, trace: Trace) -> None:
        """Add later calls to another trace, as if the programs that are running had just started."""
        self._trace = trace
        self._repeated.clear()
        self._unfinished = ""
        old = self._first.process
        self._first.process = Process(old.program, browses=old.browses, trusts_times=old.trusts_times)
        trace.processes.append(self._first.process)
        self._tasks = {pid: task for pid, task in self._tasks.items() if task is self._first}

    def _adopt(self, pid: str, task: _Task) -> None:
        self._tasks[pid] = task
        for call in self._waiting.pop(pid, ()):
            self._apply(call, task)

    def _apply(self, call: _Call, task: _Task) -> None:
        if _LOOKS.match(call.name):
            # Most calls are these, and most of them are repeats.
            where = call.directory or task.cwd
            question = (task.process.program, task.process.browses, call.name, where, call.path)
            if "/.arena-" in call.path:
                self._note_import(call, task)
            elif question not in self._repeated:
                self._repeated.add(question)
                self._stat(call, task)
        elif call.name in _FORKS:
            self._adopt(call.result, task if "CLONE_FS" in call.rest else attrs.evolve(task))
            # LeakSanitizer starts such a thread. It inherits the filter, with no tracer to answer.
            self._trace.hindered |= "CLONE_UNTRACED" in call.rest
        elif call.name.startswith("getdents"):
            self._list(call, task)
        elif call.name == "ptrace":
            self._trace.hindered = True
        elif call.name == "io_uring_setup":
            # libuv always asks for io_uring, and does without it.
            self._trace.hindered |= not task.process.name.startswith("node")
        elif call.name == "fchdir":
            task.cwd = _descriptor_path(call) or task.cwd
        elif call.path:
            self._file_call(call, task, self._resolve(task, call.descriptor, call.directory, call.path))

    def _resolve(self, task: _Task, descriptor: str, directory: str, path: str) -> str:
        if descriptor == "AT_FDCWD":
            task.cwd = _unescape(directory)
        if _PLAIN_PATH.fullmatch(path):
            return self._original(path)
        path = os.path.join(_unescape(directory) or task.cwd, _unescape(path))
        if "/.." in path:
            # After a link to a directory, `..` is the parent of its target.
            above, _, below = path.rpartition("/..")
            path = f"{os.path.realpath(above)}/..{below}"
        return self._original(os.path.normpath(path))

    def _original(self, path: str) -> str:
        for copy, original in self._copies.items():
            if path == copy or path.startswith(f"{copy}/"):
                return original + path.removeprefix(copy)
        # normpath keeps two leading slashes.
        return path[1:] if path.startswith("//") else path

    def _stat(self, call: _Call, task: _Task) -> None:
        path = self._resolve(task, call.descriptor, call.directory, call.path)
        process = task.process
        is_tool = process.browses or process.trusts_times
        if call.error in ("ENOENT", "ENOTDIR"):
            self._look(call, path, Access.ABSENT, by_tool=is_tool)
        elif call.name.startswith("readlink") and not call.error:
            self._look(call, path, Access.CONTENT)
        elif call.error or "stat" not in call.name:
            self._look(call, path, Access.TYPE, by_tool=is_tool)
        elif process.trusts_times or (process.browses and self._habits.indexed.search(path)):
            self._look(call, path, Access.CONTENT, by_tool=True)
        elif process.browses:
            self._look(call, path, Access.TYPE, by_tool=True)
        else:
            self._look(call, path, Access.SIZE)

    def _note_import(self, call: _Call, task: _Task) -> None:
        mark = _IMPORT_MARK.fullmatch(call.path)
        if not mark:
            self._stat(call, task)
            return
        directory = self._resolve(task, call.descriptor, call.directory, mark[1] or "/")
        if mark[2] == "listing":
            self._import_listings[call.pid] = os.path.realpath(directory)
            return
        if mark[2] == "imported":
            # The interpreter listed this directory for an import, before it could tell the tracer so.
            task.process.listed.discard(os.path.realpath(directory))
        self._trace.imports.setdefault(directory, set()).update(_unescape(mark[3]).split(","))

    def _list(self, call: _Call, task: _Task) -> None:
        directory = self._original(_descriptor_path(call))
        if self._import_listings.get(call.pid) != directory:
            task.process.listed.add(directory)
        elif call.result == "0":
            del self._import_listings[call.pid]

    def _file_call(self, call: _Call, task: _Task, path: str) -> None:
        name = call.name
        if call.error == "EEXIST" and name.startswith("mkdir"):
            self._trace.ensured.add(path)
        elif call.error in ("ENOENT", "ENOTDIR"):
            self._look(call, path, Access.ABSENT, by_tool=task.process.browses or task.process.trusts_times)
        elif call.error:
            self._look(call, path, Access.TYPE)
            if call.error in _REFUSALS and _is_change(call) and "/__pycache__" not in path:
                self._trace.refused[path] = call.error
        elif name.startswith("open"):
            self._open(call, task.process, {path, self._original(_unescape(call.target)) or path})
        elif name == "chdir":
            task.cwd = os.path.realpath(path)
            self._look(call, path, Access.TYPE if path == task.cwd else Access.CONTENT)
        elif name.startswith("execve"):
            self._execute(call, task, path)
        elif name.startswith(("rename", "link", "symlink")):
            self._link(call, task, path)
        elif name.startswith(("unlink", "rmdir")):
            self._look(call, path, Access.TYPE)
            self._replace(call, task.process, path)
        elif name.startswith(("creat", "mkdir", "mknod")):
            self._replace(call, task.process, path)
        elif name.startswith("utime"):
            self._trace.touched.add(path)
        elif name.startswith("truncate"):
            self._trace.modified.add(path)
            task.process.wrote.add(path)

    def _open(self, call: _Call, process: Process, names: set[str]) -> None:
        flags = call.rest
        for path in names:
            if "O_DIRECTORY" in flags or "O_PATH" in flags or "O_TMPFILE" in flags:
                self._look(call, path, Access.TYPE, by_tool=process.browses or process.trusts_times)
                continue
            is_new = "O_CREAT" in flags and ("O_EXCL" in flags or self._was_absent(path))
            if "O_TRUNC" in flags or is_new:
                self._replace(call, process, path)
                continue
            if "O_WRONLY" not in flags:
                process.opened[path] = None
                process.browses = process.browses or bool(self._habits.browses_after.search(path))
                self._look(call, path, Access.CONTENT)
            may_write = "O_RDONLY" not in flags or "O_CREAT" in flags
            # A database opens its file for writing even where it only reads.
            if "O_WRONLY" in flags or (may_write and self._may_have_changed(path)):
                self._trace.modified.add(path)
                process.wrote.add(path)

    def _execute(self, call: _Call, task: _Task, path: str) -> None:
        real_path = os.path.realpath(path)
        is_first = not task.process.program
        task.process = process = Process(real_path, parent=None if is_first else task.process)
        process.browses = bool(self._habits.browses.fullmatch(process.name))
        process.trusts_times = bool(self._habits.trusts_times.fullmatch(process.name))
        self._trace.processes.append(process)
        self._trace.programs.add(Program(path, real_path, was_searched=not (is_first and "/" in self._argv0)))
        self._look(call, path, Access.CONTENT)
        self._look(call, real_path, Access.CONTENT)

    def _link(self, call: _Call, task: _Task, origin: str) -> None:
        second = re.search(_PATH, call.rest)
        if not second:
            return
        made = self._resolve(task, *second.groups(""))
        if not call.name.startswith("symlink"):
            self._look(call, origin, Access.CONTENT)
            task.process.opened[origin] = None
            self._trace.moved[made] = origin
        if call.name.startswith("rename"):
            self._replace(call, task.process, origin)
        self._replace(call, task.process, made)

    def _was_absent(self, path: str) -> bool:
        looks = self._trace.looks
        return Look(path, Access.ABSENT) in looks or Look(path, Access.ABSENT, by_tool=True) in looks

    def _may_have_changed(self, path: str) -> bool:
        try:
            return os.stat(path).st_ctime_ns >= self._started
        except OSError:
            return True

    def _look(self, call: _Call, path: str, access: Access, *, by_tool: bool = False) -> None:
        look = Look(path, access, by_tool)
        time = float(call.time)
        if time < self._trace.looks.get(look, math.inf):
            self._trace.looks[look] = time

    def _replace(self, call: _Call, process: Process, path: str) -> None:
        process.wrote.add(path)
        self._trace.replaced[path] = min(float(call.time), self._trace.replaced.get(path, math.inf))


def _descriptor_path(call: _Call) -> str:
    """Return the path of the descriptor that is a call's first argument."""
    return _unescape(call.rest.partition("<")[2].partition(">")[0])


def _unescape(text: str) -> str:
    """Decode the C escapes with which strace prints each unusual byte of a name."""
    return os.fsdecode(codecs.decode(text, "unicode_escape").encode("latin-1")) if "\\" in text else text
