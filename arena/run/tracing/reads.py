"""This module runs commands under strace, and says which files they and their descendants depend on."""

import contextlib
import fcntl
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from arena.access import Access, Accesses, Program, is_within
from arena.language import all_languages
from arena.run.tracing.habits import known_habits
from arena.run.tracing.strace import under_strace
from arena.run.tracing.trace import LogParser, Trace, source_of_bytecode

_PIPE_SIZE = 2**20
# The logs are read at this interval, in seconds. Waking for each line would cost more than parsing it.
_POLL_INTERVAL = 0.02
# A build takes such files from outside the project, besides the sources of the known languages.
_LIBRARY_SUFFIXES = (".h", ".hpp", ".inc", ".a", ".so", ".jar", ".mk", ".cmake")


class _Log(NamedTuple):
    descriptor: int
    parser: LogParser


class Tracer:
    """A tracer traces any number of commands. Each writes its log into a named pipe in `folder`.

    A pipe takes no disk space, so a full disk cannot cut a trace short. Never end a tracer before its
    commands: their filter outlives it, and their file calls would all fail.
    """

    def __init__(self, folder: Path, *, writes_only: bool = False, is_build: bool = False) -> None:
        self.copies: Mapping[str, str] = {}
        """This maps each private copy that the commands see to the directory that it stands for."""
        self._folder = folder
        self._writes_only = writes_only
        self._is_build = is_build
        self._started = folder.stat().st_ctime_ns
        self._trace = Trace()
        self._logs: list[_Log] = []
        self._lock = threading.Lock()
        self._is_parsing = True

    def wrap(self, argv: Sequence[str], cwd: Path, env: dict[str, str]) -> tuple[str, ...]:
        """Return the command that runs `argv` traced. It must start in `cwd` with `env`, which is edited."""
        if not self._writes_only:
            known_habits().steady(os.path.basename(argv[0]), env, is_build=self._is_build)
        parser = LogParser(self._trace, argv[0], os.path.realpath(cwd), self._started, self.copies)
        with self._lock:
            pipe = self._folder / f"strace-{os.urandom(4).hex()}"
            os.mkfifo(pipe)
            descriptor = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
            # With a smaller pipe the commands only wait more often.
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
            self._logs.append(_Log(descriptor, parser))
            if len(self._logs) == 1:
                threading.Thread(target=self._follow, daemon=True).start()
        # When a tool finds nothing to build, only its stat calls show which sources it depends on.
        needs_stats = known_habits().trusts_times.fullmatch(os.path.basename(argv[0]))
        return under_strace(argv, pipe, writes_only=self._writes_only and not needs_stats)

    def read(self) -> Trace:
        """Return all that the commands have done so far. What their daemons do later is discarded."""
        with self._lock:
            for log in self._logs if self._is_parsing else ():
                # Only a read that finds the pipe empty tells whether its tracer has ended.
                size = self._drain(log) and self._drain(log)
                log.parser.finish(has_ended=size is None)
            self._is_parsing = False
        self._trace.hindered |= any(_is_privileged(process.program) for process in self._trace.processes)
        return self._trace

    def restart(self) -> None:
        """After `read`, begin a new trace. Of each command, only the first process may still be running."""
        with self._lock:
            self._trace = Trace()
            for log in self._logs:
                self._drain(log)
                log.parser.restart(self._trace)
            self._is_parsing = True

    def close(self) -> None:
        """Stop parsing. Each pipe is closed once its tracer has ended."""
        self._is_parsing = False

    def _follow(self) -> None:
        while True:
            with self._lock:
                sizes = [self._drain(log) for log in self._logs]
                if not self._is_parsing and all(size is None for size in sizes):
                    while self._logs:
                        os.close(self._logs.pop().descriptor)
                    return
            time.sleep(0 if any(size and size >= 2**15 for size in sizes) else _POLL_INTERVAL)

    def _drain(self, log: _Log) -> int | None:
        """Empty a pipe once. Return how many bytes it held, or None if no tracer has it open."""
        size = 0
        try:
            data = os.read(log.descriptor, _PIPE_SIZE)
            size = len(data)
            if size and self._is_parsing:
                log.parser.feed(data.decode("latin-1"))
        except BlockingIOError:
            return 0
        except Exception:
            # The pipe must still be emptied, or the commands would wait for ever.
            self._trace.is_incomplete = True
        return size or None


def _is_privileged(program: str) -> bool:
    """Return whether `program` is set-user-ID, like sudo. Such a program gains no rights when traced."""
    try:
        return os.geteuid() != 0 and bool(os.stat(program).st_mode & stat.S_ISUID)
    except OSError:
        return False


def find_accesses(
    trace: Trace,
    *,
    is_build: bool = False,
    made_earlier: Collection[str] = (),
    is_other_example: Callable[[str], bool] = lambda path: False,
) -> Accesses:
    """Return what the traced commands depend on.

    Any program in a build may judge a source by its modification time, so its stats count as reads of the
    content. That does not hold for other examples, all of which a build tool stats whichever one it builds.
    """
    habits = known_habits()
    opened = trace.opened()
    source_suffixes = _source_suffixes()
    files: dict[str, Access] = {}
    deliberate = set()
    for path, access, by_tool in trace.early_looks():
        if "/__pycache__" in path:
            path = (access is Access.CONTENT and source_of_bytecode(path)) or ""
        if not path or path in trace.ensured:
            continue
        if is_build and access is Access.SIZE:
            access, by_tool = Access.CONTENT, True
        if by_tool and access is Access.CONTENT and path not in opened and is_other_example(path):
            access = Access.TYPE
        files[path] = max(access, files.get(path, access))
        is_deliberate = path.endswith(source_suffixes) if is_build else not by_tool
        if is_deliberate and not habits.caches.search(path):
            deliberate.add(path)
    listings = {directory for process in trace.processes for directory in process.listed}
    return Accesses(
        files=files,
        listings=frozenset(listings),
        imports={directory: frozenset(modules) for directory, modules in trace.imports.items()},
        programs=frozenset(_programs_of(trace)),
        incidental=frozenset(files.keys() - deliberate),
        written=frozenset(trace.wrote),
        made_earlier=frozenset(made_earlier),
        has_blind_spot=trace.has_unseen_program or _hides_reads(trace),
        is_incomplete=trace.is_incomplete,
    )


def _hides_reads(trace: Trace) -> bool:
    """Return whether the commands renamed an existing directory, and so read its files by other names."""
    if not trace.moved:
        return False
    found = trace.found
    for path, origin in trace.moved.items():
        if origin in found and (os.path.isdir(origin) or os.path.isdir(path)):
            return True
    return False


def _programs_of(trace: Trace) -> set[Program]:
    """Return the programs that the commands did not make, with the interpreters that their scripts name."""
    caches = known_habits().caches
    programs = set()
    for program in trace.programs:
        if is_within(program.real_path, trace.replaced):
            continue
        if os.path.dirname(program.path) in os.get_exec_path() or not caches.search(program.path):
            programs.add(program)
        interpreter = _interpreter_path(program.real_path)
        if interpreter:
            programs.add(Program(interpreter, os.path.realpath(interpreter), was_searched=False))
    return programs


def _interpreter_path(script: str) -> str:
    """Return the program in a script's `#!` line. The kernel starts it with no call that strace sees."""
    try:
        with open(script, "rb") as file:
            line = file.readline(256)
    except OSError:
        return ""
    words = line[2:].split() if line.startswith(b"#!") else []
    return os.fsdecode(words[0]) if words and words[0].startswith(b"/") else ""


def _source_suffixes() -> tuple[str, ...]:
    code = [language for language in all_languages().values() if not language.is_data]
    return (*_LIBRARY_SUFFIXES, *(suffix for language in code for suffix in language.suffixes))
