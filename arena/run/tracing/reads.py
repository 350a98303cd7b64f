"""Learn from strace which files a command and its descendants read and wrote."""

import codecs
import functools
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import attrs

Read = Literal["content", "existence"]

_OPTIONS = (
    # The tracer becomes a grandchild, so the command keeps its pid and status, and nothing waits for daemons.
    "-DD",
    "--follow-forks",
    "--seccomp-bpf",
    "-qq",
    "--decode-fds=path",
    "--signal=none",
    # Each call is printed whole when it ends, never split by another process's.
    "--status=successful,failed",
    # Reads through io_uring make no system call. Refused it, most programs use ordinary calls.
    "--inject=io_uring_setup:error=ENOSYS",
)
# A `?` lets a call be absent on this architecture.
_ALWAYS = "fchdir,clone,?clone3,?fork,?vfork,ptrace,io_uring_setup"
_WRITING = "/^(open|creat|mkdir|mknod|rename|link|symlink|unlink|rmdir|truncate|chdir|execve)"

_PATH = r'(?:(\w+)<([^>]*)>, )?"([^"\\\n]*(?:\\.[^"\\\n]*)*)"'
# The groups are the fields of `_Call`. An empty path stands for a descriptor, whose opening has been seen.
_CALL = re.compile(
    rf'^(\d+) +(\w+)\((?!\d+<[^>]*>, "")(?:{_PATH})?(.*)\) += (-?\d+)(?:<(.*)>| (E\w+) .*)?$', re.MULTILINE
)
_FORKS = frozenset({"clone", "clone3", "fork", "vfork"})
_CHANGES = re.compile(r"creat|mkdir|mknod|unlink|rmdir|truncate")
_LOOKS = re.compile(r"(?:newf|l|f)?stat(?!fs)|f?access|readlink")
# These judge a source by its time, and open it only if that is new.
_BUILD_TOOLS = ("cargo", "make", "gmake", "ninja")
_BYTECODE = re.compile(r"(.*)/__pycache__/([^/.]*)[^/]*")


@attrs.define(eq=False)
class Process:
    """One program that was executed, with its threads and the copies that it forked."""

    program: str
    opened: set[str] = attrs.field(factory=set)
    wrote: set[str] = attrs.field(factory=set)


@attrs.define
class Trace:
    """What traced commands did. Paths are absolute."""

    processes: list[Process] = attrs.field(factory=list)
    found: dict[str, Read] = attrs.field(factory=dict)
    """Each path that was there before the commands wrote it, and what they learnt of it."""
    compared: set[str] = attrs.field(factory=set)
    """What a build tool looked at. A product that it then left alone still has that file's content in it."""
    missing: set[str] = attrs.field(factory=set)
    wrote: set[str] = attrs.field(factory=set)
    """What was made, changed or removed. A folder stands for all that is below it."""
    ensured: set[str] = attrs.field(factory=set)
    """Folders that were there, and would otherwise have been made."""
    hindered: bool = False
    """Whether a command tried something that does not work under a tracer."""

    def opened(self) -> set[str]:
        """Python opens a module's bytecode in place of its source, which it only stats. That counts too."""
        paths = {path for path, how in self.found.items() if how == "content"}
        modules = filter(None, (_BYTECODE.fullmatch(path) for path in paths if path.endswith(".pyc")))
        return paths | {f"{module[1]}/{module[2]}.py" for module in modules}

    def reads(
        self,
        made_earlier: Collection[str] = (),
        concerns: Callable[[str], bool] = bool,
        is_example: Callable[[str], bool] = lambda path: False,
    ) -> dict[str, Read]:
        """What the commands depend on: not what they wrote, nor what is in or below `made_earlier`.

        A build tool looks at every example, whichever one it builds, so that is no read of their content.
        """
        sources = (path for path in filter(concerns, self.compared) if not is_example(path))
        written, opened = self.wrote.union(made_earlier), self.opened().union(sources)
        return {
            path: "content" if path in opened else "existence"
            for path in filter(concerns, (opened | self.found.keys() | self.missing) - self.ensured)
            if "/__pycache__" not in path and not is_within(path, written)
        }

    def products(self) -> list[str]:
        """What the commands wrote and left, without what is below a folder that they made."""
        outermost = (path for path in self.wrote if not is_within(os.path.dirname(path), self.wrote))
        return sorted(filter(os.path.lexists, outermost))


def is_within(path: str, paths: Collection[str]) -> bool:
    """Whether `path`, or a folder above it, is one of `paths`."""
    while path:
        if path in paths:
            return True
        path = path.rpartition("/")[0]
    return False


def why_untraceable() -> str:
    """Why this machine cannot trace, or nothing if it can."""
    return _refusal(strace) if (strace := shutil.which("strace")) else "strace is not installed"


@functools.cache
def _refusal(strace: str) -> str:
    argv = [strace, *_OPTIONS[1:], f"--trace={_ALWAYS}", "--output=/dev/null", "/bin/sh", "-c", ":"]
    try:
        trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"strace does not work here: {error}"
    said = trial.stderr.strip().partition("\n")[0].removeprefix(f"{strace}: ")
    return f"strace does not work here: {said}" if trial.returncode else ""


class Tracer:
    """Traces any number of commands, with a log for each in `folder`.

    Never end a tracer before its commands: their filter outlives it, and their file calls would all fail.
    """

    def __init__(self, folder: Path, *, writes_only: bool = False) -> None:
        self._folder = folder
        self._calls = f"{_WRITING if writes_only else '%file'},{_ALWAYS}"
        self._started = folder.stat().st_ctime_ns
        self._logs: dict[Path, Path] = {}

    def wrap(self, argv: Sequence[str], cwd: Path) -> tuple[str, ...]:
        """The command that runs `argv` traced. It must start in `cwd`."""
        log = self._folder / f"strace-{len(self._logs)}"
        self._logs[log] = cwd
        strace = shutil.which("strace") or "strace"
        return (strace, *_OPTIONS, f"--trace={self._calls}", f"--output={log}", "--", *argv)

    def read(self) -> Trace:
        trace = Trace()
        for log, cwd in self._logs.items():
            calls = list(map(_Call._make, _CALL.findall(log.read_text("latin-1") if log.exists() else "")))
            # A program that cannot be executed is reported in strace's words, or not at all.
            trace.hindered |= not calls or bool(calls[0].error)
            _Replay(trace, os.path.realpath(cwd), self._started).play(calls)
        trace.hindered |= any(_is_privileged(process.program) for process in trace.processes)
        return trace


def _is_privileged(program: str) -> bool:
    """Whether it is a set-user-ID program, such as sudo, which gains nothing when it is traced."""
    try:
        return os.geteuid() != 0 and bool(os.stat(program).st_mode & stat.S_ISUID)
    except OSError:
        return False


class _Call(NamedTuple):
    """One line of a log, in strace's spelling. What the line lacks is empty."""

    pid: str
    name: str
    descriptor: str
    """Of the folder that `path` starts from: a number, or AT_FDCWD."""
    folder: str
    path: str
    rest: str
    """The other arguments."""
    result: str
    target: str
    """The real path of the descriptor that it returned."""
    error: str


def _unescaped(text: str) -> str:
    """strace prints each unusual byte of a name as C would."""
    return os.fsdecode(codecs.decode(text, "unicode_escape").encode("latin-1")) if "\\" in text else text


@attrs.define
class _Task:
    """What the kernel keeps for a process, and its threads share."""

    cwd: str
    process: Process


class _Replay:
    """Adds the calls of one log to a trace."""

    def __init__(self, trace: Trace, cwd: str, started: int) -> None:
        self._trace = trace
        self._started = started
        self._first = _Task(cwd, Process(""))
        self._tasks: dict[str, _Task] = {}
        self._forks: dict[str, _Call] = {}

    def play(self, calls: Sequence[_Call]) -> None:
        # A child's first calls may be printed before the call that made it.
        self._forks = {call.result: call for call in calls if call.name in _FORKS}
        looks = {name for name in {call.name for call in calls} if _LOOKS.match(name)}
        looked = set()
        for call in calls:
            task = self._tasks.get(call.pid) or self._task(call.pid)
            if call.name in looks:
                # Most calls are these, and most of them are repeats.
                place = (task.process.program, call.name, call.folder or task.cwd, call.path)
                if place not in looked:
                    looked.add(place)
                    self._look(call, path := self._path(task, call.descriptor, call.folder, call.path))
                    if not call.error and os.path.basename(task.process.program) in _BUILD_TOOLS:
                        self._trace.compared.add(path)
            elif call.name in _FORKS:
                self._task(call.result)
                # LeakSanitizer starts such a thread. It inherits the filter, with no tracer to answer.
                self._trace.hindered |= "CLONE_UNTRACED" in call.rest
            elif call.name == "ptrace":
                self._trace.hindered = True
            elif call.name == "io_uring_setup":
                # Node always asks for it, and does without.
                self._trace.hindered |= not os.path.basename(task.process.program).startswith("node")
            elif call.name == "fchdir":
                task.cwd = _unescaped(call.rest.partition("<")[2][:-1]) or task.cwd
            elif call.path:
                self._file_call(call, task, self._path(task, call.descriptor, call.folder, call.path))

    def _task(self, pid: str) -> _Task:
        if pid not in self._tasks:
            fork = self._forks.pop(pid, None)
            parent = self._task(fork.pid) if fork else self._first
            self._tasks[pid] = parent if fork and "CLONE_FS" in fork.rest else attrs.evolve(parent)
        return self._tasks[pid]

    def _path(self, task: _Task, descriptor: str, folder: str, path: str) -> str:
        if descriptor == "AT_FDCWD":
            task.cwd = _unescaped(folder)
        path = os.path.join(_unescaped(folder) or task.cwd, _unescaped(path))
        if "/.." in path:
            # After a link to a folder, `..` is the parent of its target.
            above, _, below = path.rpartition("/..")
            path = f"{os.path.realpath(above)}/..{below}"
        return os.path.normpath(path)

    def _look(self, call: _Call, path: str) -> None:
        if call.error in ("ENOENT", "ENOTDIR"):
            self._trace.missing.add(path)
        else:
            self._found(
                path, "content" if call.name.startswith("readlink") and not call.error else "existence"
            )

    def _file_call(self, call: _Call, task: _Task, path: str) -> None:
        name = call.name
        if call.error == "EEXIST" and name.startswith("mkdir"):
            self._trace.ensured.add(path)
        elif call.error:
            self._look(call, path)
        elif name.startswith("open"):
            self._open(call.rest, task.process, {path, _unescaped(call.target) or path})
        elif name == "chdir":
            task.cwd = os.path.realpath(path)
            self._found(path, "existence" if path == task.cwd else "content")
        elif name.startswith("execve"):
            task.process = Process(os.path.realpath(path))
            self._trace.processes.append(task.process)
            self._found(path, "content")
            self._found(task.process.program, "content")
        elif name.startswith(("rename", "link", "symlink")) and (second := re.search(_PATH, call.rest)):
            if name.startswith("link"):
                self._found(path, "content")
            made = self._path(task, *second.groups(""))
            self._wrote(task.process, [path, made] if name.startswith("rename") else [made])
        elif _CHANGES.match(name):
            self._wrote(task.process, [path])

    def _open(self, flags: str, process: Process, names: set[str]) -> None:
        if "O_DIRECTORY" in flags or "O_PATH" in flags or "O_TMPFILE" in flags:
            for path in names:
                self._found(path, "existence")
            return
        if "O_WRONLY" not in flags and "O_TRUNC" not in flags:
            process.opened |= names
            for path in names:
                self._found(path, "content")
        may_write = "O_RDONLY" not in flags or "O_CREAT" in flags
        # A database opens its file for writing even where it only reads.
        if "O_WRONLY" in flags or (may_write and self._changed(names)):
            self._wrote(process, names)

    def _changed(self, names: set[str]) -> bool:
        try:
            return os.stat(min(names)).st_ctime_ns >= self._started
        except OSError:
            return True

    def _found(self, path: str, how: Read) -> None:
        if path not in self._trace.wrote and self._trace.found.get(path) != "content":
            self._trace.found[path] = how

    def _wrote(self, process: Process, paths: Iterable[str]) -> None:
        process.wrote.update(paths)
        self._trace.wrote.update(paths)
