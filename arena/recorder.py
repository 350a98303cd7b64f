"""This module records all that a run of the arena looks at, so that `arena.replay` can repeat its report.

Python's audit events tell of each file that is opened and each directory that is listed. It has none for a
stat, so the recorder wraps those functions. It gives up when a file changes under the run. It also gives up
when the run starts a program, connects to anything or writes outside `.arena/`, since the outcome then rests
on more than files.

The exception is work whose outcome is kept elsewhere, such as a lend, whose record names what it read. After
such work the run rehearses the next one, which finds those records, and that report is what gets replayed.
"""

import contextlib
import marshal
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from arena.disk import write_atomically
from arena.replay import (
    REPORT,
    SECONDS,
    STATE,
    FileState,
    ToolAnswer,
    digest_content,
    digest_entries,
    signature_of,
    state_of,
)

_SECOND = 10**9
_STOPPING_EVENTS = frozenset(
    {"subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.system", "socket.connect", "os.chdir"}
)
_LISTING_EVENTS = ("os.listdir", "os.scandir")
_EVENTS = frozenset({"open", *_LISTING_EVENTS, *_STOPPING_EVENTS})
# A run's outcome does not depend on these paths. They only save time, or hold the run's own output.
_IGNORED = (
    "/__pycache__/",
    "/.arena/memo/",
    "/.arena/history/",
    "/.arena/locks/",
    "/.arena/logs/",
    f"/{REPORT}",
)
# A run changes these paths itself, so their last state is recorded instead of their first.
_OWN_DIRECTORIES = (f"/{STATE}/cache/", f"/{STATE}/stamps/")
_OWN_FILES = (f"/{STATE}", f"/{STATE}/.gitignore", f"/{STATE}/cache", f"/{STATE}/stamps")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_KERNEL_DIRECTORIES = ("/proc/", "/sys/", "/dev/")
# No path ever has this state.
_UNSTEADY = -1
# These bound the memory and the time that recording may take.
_MOST_PASSING_PATHS = 50_000
_LARGEST_DIGESTED_FILE = 2**20
# Later versions of marshal keep a table of every object, which takes more memory than the recording itself.
_MARSHAL_VERSION = 2
# A replay expires after this many seconds, because only a full run marks its records as used. Pruning keeps
# the marked ones.
_LONGEST_REPLAY = 12 * 3600

_active: "Recorder | None" = None


def is_old_enough(changed_at: int, now: int) -> bool:
    """Return False while a second edit could still land on the same tick of the file system's clock."""
    return now - changed_at > (_SECOND // 20 if changed_at % _SECOND else 2 * _SECOND)


def note_entries(directory: str | Path) -> None:
    """Tell the recorder, if one is on, that the run relies on the names in `directory`."""
    if _active:
        _active.note_listing(directory)


def stop_recording() -> None:
    """Say that this run will not be replayed, so that it need not pay for being recorded."""
    if _active:
        _active.stop()


def is_recording() -> bool:
    return _active is not None


def note_version(answer: ToolAnswer) -> None:
    """Tell the recorder which version a tool reported, so that a replay asks the tool again."""
    if _active:
        _active.versions.append(answer)


@contextlib.contextmanager
def accounted_for(*, all_threads: bool = False) -> Iterator[None]:
    """Let the `with` block start programs without stopping the recording.

    The caller guarantees that recorded answers decide what those programs do.
    """
    recorder = _active
    if recorder is None:
        yield
        return
    worker = None if all_threads else threading.get_ident()
    recorder.workers.append(worker)
    try:
        yield
    finally:
        recorder.workers.remove(worker)


@contextlib.contextmanager
def rehearsing(root: Path) -> Iterator[None]:
    """Record what the `with` block prints in place of the run's own output, and show none of it."""
    recorder = _active or Recorder()
    recorder.settle(root)
    recorder.output.clear()
    with (
        contextlib.redirect_stdout(_Tee(sys.stdout, 1, recorder.output, is_muted=True)),
        contextlib.redirect_stderr(_Tee(sys.stderr, 2, recorder.output, is_muted=True)),
    ):
        yield


class Offer(NamedTuple):
    """An offer holds the outcome of a green run that had nothing to do, for a replay to repeat."""

    root: Path
    report: str
    """This is the text of report.json."""
    seconds: float
    expires: float
    """The first of the run's passes becomes too old at this time, in seconds since the epoch."""


def offer_for_replay(offer: Offer) -> None:
    if _active:
        _active.offer = offer


@contextlib.contextmanager
def recording(identity: bytes, file: str) -> Iterator[None]:
    """Record the run in the `with` block, and save it to `file` if the run calls `offer_for_replay`."""
    global _active
    # GitHub's annotations and summary are not part of a recording.
    if os.environ.get("GITHUB_ACTIONS") == "true":
        yield
        return
    recorder = _active = Recorder()
    recorder.start()
    try:
        yield
        if _active and recorder.offer:
            recorder.settle(recorder.offer.root)
            recorder.follow_links()
        is_whole = _active is not None
    finally:
        recorder.stop()
    if is_whole:
        with contextlib.suppress(OSError):
            recorder.save(identity, file)


class _Tee:
    """A tee wraps a stream, and keeps a copy of what is written to it."""

    def __init__(
        self, stream: TextIO, descriptor: int, output: list[tuple[int, str]], *, is_muted: bool = False
    ) -> None:
        self._stream = stream
        self._descriptor = descriptor
        self._output = output
        self._is_muted = is_muted

    def write(self, text: str) -> int:
        if _active:
            self._output.append((self._descriptor, text))
        return len(text) if self._is_muted else self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":
            stop_recording()
        return getattr(self._stream, name)


class _Looks:
    """This holds the state in which a run first saw each path."""

    def __init__(self) -> None:
        self.followed: dict[str, FileState] = {}
        self.unfollowed: dict[str, FileState] = {}
        self.listings: dict[str, tuple[tuple[int, ...], bytes]] = {}

    def states(self, follow_symlinks: bool) -> dict[str, FileState]:
        return self.followed if follow_symlinks else self.unfollowed


class Recorder:
    def __init__(self) -> None:
        self.offer: Offer | None = None
        self.versions: list[ToolAnswer] = []
        self.output: list[tuple[int, str]] = []
        self.workers: list[int | None] = []
        """These threads are inside `accounted_for`. None stands for all threads."""
        self._looks = _Looks()
        self._passing = _Looks()
        """Only code inside `accounted_for` has looked at these paths. Most of them are temporary."""
        self._contents: dict[str, bytes] = {}
        """These are the digests of files so new that a second edit might leave their stat unchanged."""
        self._is_busy = threading.local()
        self._stat = os.stat
        self._originals = {name: getattr(os, name) for name in ("stat", "lstat", "access", "readlink")}

    def start(self) -> None:
        wrappers = {
            "stat": self._recording_stat,
            "lstat": lambda path, **options: self._recording_stat(path, follow_symlinks=False, **options),
            "access": self._after_a_look(os.access, follow_symlinks=True),
            "readlink": self._after_a_look(os.readlink, follow_symlinks=False),
        }
        for name, wrapper in wrappers.items():
            # shutil asks these sets what a function can do.
            for capable in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if self._originals[name] in capable:
                    capable.add(wrapper)
            setattr(os, name, wrapper)
        sys.addaudithook(self._on_event)
        sys.stdout = sys.stdout and _Tee(sys.stdout, 1, self.output)
        sys.stderr = sys.stderr and _Tee(sys.stderr, 2, self.output)
        # Python looked at these paths before the recorder started.
        self._look(sys.executable)
        for directory in sys.path:
            self.note_listing(directory or ".")

    def stop(self) -> None:
        global _active
        _active = None
        for name, original in self._originals.items():
            setattr(os, name, original)

    def note_listing(self, directory: str | Path) -> None:
        path = os.fspath(directory)
        listings = self._passing.listings if self._is_accounted_for() else self._looks.listings
        if path in listings or path in self._looks.listings or _is_ignored(f"{path}/"):
            return
        found = self._look(path)
        if not (found and stat.S_ISDIR(found.st_mode)):
            return
        signature = signature_of(found) if is_old_enough(found.st_ctime_ns, time.time_ns()) else ()
        # An installed package's directory seldom changes and keeps its names, so its signature is enough.
        is_installed = "/site-packages/" in f"{path}/" or f"{path}/".startswith(_STANDARD_LIBRARY)
        needs_entries = not (signature and is_installed)
        listings[path] = (signature, self._digest(digest_entries, path) if needs_entries else b"")

    def settle(self, root: Path) -> None:
        """Record the paths that code inside `accounted_for` looked at, if they are unchanged.

        A later step may have reused what that code saw. If a path of the project outside `.arena/` has
        changed, the recording stops.
        """
        passing = self._passing
        self._passing = _Looks()
        changed = []
        for follow_symlinks in (True, False):
            for path, state in list(passing.states(follow_symlinks).items()):
                if state == self._state_now(path, follow_symlinks):
                    self._note(path, state, follow_symlinks)
                else:
                    changed.append(path)
            for name in _OWN_FILES:
                path = f"{root}{name}"
                self._note(path, self._state_now(path, follow_symlinks), follow_symlinks)
        for path, listing in list(passing.listings.items()):
            if not _is_own(path) and self._still_holds(path, *listing):
                self._looks.listings.setdefault(path, listing)
            else:
                changed.append(path)
        for path in changed:
            is_in_project = f"{os.path.abspath(path)}/".startswith(f"{root}/")
            if is_in_project and not path.startswith(f"{root}/{STATE}/"):
                self.stop()

    def follow_links(self) -> None:
        """Record the targets of the symlinks in listed directories.

        A directory entry follows a symlink without making any call that the recorder sees.
        """
        for directory, (_, digest) in list(self._looks.listings.items()):
            if not digest:
                continue
            with contextlib.suppress(OSError), os.scandir(directory) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        self._look(entry.path)

    def save(self, identity: bytes, file: str) -> None:
        offer = self.offer
        if offer is None:
            return
        looks = self._looks
        files = (looks.followed, looks.unfollowed, looks.listings, self._contents)
        report = offer.report.replace(f'"seconds": {round(offer.seconds, 3)}', f'"seconds": {SECONDS}', 1)
        output = _join_output(self.output, f" in {offer.seconds:.2f} s")
        expires = min(offer.expires, time.time() + _LONGEST_REPLAY)
        content = (expires, files, self.versions, report, output)
        write_atomically(offer.root / file, identity + marshal.dumps(content, _MARSHAL_VERSION))

    def _still_holds(self, directory: str, signature: tuple[int, ...], entries: bytes) -> bool:
        if entries:
            return entries == self._digest(digest_entries, directory)
        with contextlib.suppress(OSError):
            return signature == signature_of(self._stat(directory))
        return False

    def _is_accounted_for(self) -> bool:
        workers = self.workers
        return bool(workers) and (None in workers or threading.get_ident() in workers)

    def _digest(self, function: Callable[[str], bytes], path: str) -> bytes:
        """Return `function(path)`, or on an OSError a digest that matches nothing. No read is recorded."""
        self._is_busy.value = True
        try:
            return function(path)
        except OSError:
            return os.urandom(8)
        finally:
            self._is_busy.value = False

    def _state_now(self, path: str, follow_symlinks: bool) -> FileState:
        try:
            return state_of(self._stat(path, follow_symlinks=follow_symlinks))
        except OSError as error:
            return error.errno or 0

    def _recording_stat(
        self, path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True
    ) -> os.stat_result:
        try:
            found = self._stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        except OSError as error:
            self._saw(path, error.errno or 0, follow_symlinks, dir_fd)
            raise
        self._saw(path, state_of(found), follow_symlinks, dir_fd)
        return found

    def _after_a_look(self, function: Callable[..., Any], *, follow_symlinks: bool) -> Callable[..., Any]:
        def wrapper(path: Any, *arguments: Any, **options: Any) -> Any:
            self._look(path, follow_symlinks=follow_symlinks)
            return function(path, *arguments, **options)

        return wrapper

    def _look(self, path: Any, *, follow_symlinks: bool = True) -> os.stat_result | None:
        try:
            return self._recording_stat(path, follow_symlinks=follow_symlinks)
        except (OSError, ValueError):
            return None

    def _saw(self, path: Any, state: FileState, follow_symlinks: bool, dir_fd: int | None) -> None:
        if _active is None or type(path) is int:
            return
        text = path if type(path) is str else os.fsdecode(path)
        states = self._looks.states(follow_symlinks)
        if states.get(text) == state and dir_fd is None:
            return
        if not self._is_accounted_for():
            if dir_fd is not None:
                self.stop()
            self._note(text, state, follow_symlinks)
        elif dir_fd is None and not text.startswith(_KERNEL_DIRECTORIES):
            if text in states and not _is_own(text):
                self.stop()
            self._note_in_passing(text, state, follow_symlinks)

    def _note(self, path: str, state: FileState, follow_symlinks: bool) -> None:
        states = self._looks.states(follow_symlinks)
        before = states.get(path)
        if before == state or _is_ignored(path):
            return
        if before is not None and not _is_own(path):
            self.stop()
        states[path] = state
        if _is_young(state):
            assert isinstance(state, tuple)
            _, _, size, _, mode = state
            if stat.S_ISREG(mode) and size <= _LARGEST_DIGESTED_FILE:
                self._contents[path] = self._digest(digest_content, path)
            else:
                self.stop()

    def _note_in_passing(self, path: str, state: FileState, follow_symlinks: bool) -> None:
        states = self._passing.states(follow_symlinks)
        if states.get(path) == state or _is_ignored(path):
            return
        states[path] = _UNSTEADY if path in states or _is_young(state) else state
        if len(states) > _MOST_PASSING_PATHS:
            self.stop()

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or _active is None or getattr(self._is_busy, "value", False):
            return
        if event == "open":
            path, _, flags = arguments
            if type(path) is int:
                return
            text = os.fsdecode(path)
            if not flags & (os.O_WRONLY | os.O_RDWR):
                if not _is_ignored(text):
                    self._look(text)
            elif "/.arena/" not in text and "/__pycache__/" not in text:
                self._stop_unless_accounted_for()
        elif event in _LISTING_EVENTS:
            if type(arguments[0]) is int:
                self._stop_unless_accounted_for()
            else:
                self.note_listing(os.fsdecode(arguments[0] or "."))
        else:
            self._stop_unless_accounted_for()

    def _stop_unless_accounted_for(self) -> None:
        if not self._is_accounted_for():
            self.stop()


def _is_young(state: FileState) -> bool:
    """Return whether this is the state of a file that a second edit might leave with the same stat."""
    match state:
        case (changed_at, _, _, _, _):
            return not is_old_enough(changed_at, time.time_ns())
    return False


def _is_own(path: str) -> bool:
    return path.endswith(_OWN_FILES) or any(directory in path for directory in _OWN_DIRECTORIES)


def _is_ignored(path: str) -> bool:
    if "/.arena/" not in path and "/__pycache__/" not in path:
        return False
    return path.endswith(".partial") or any(part in path for part in _IGNORED)


def _join_output(pieces: list[tuple[int, str]], duration: str) -> list[tuple[int, str]]:
    """Join the pieces that went to one stream in a row, and mark the last mention of the run's duration."""
    runs: list[tuple[int, list[str]]] = []
    for descriptor, text in pieces:
        if not runs or runs[-1][0] != descriptor:
            runs.append((descriptor, []))
        runs[-1][1].append(text)
    output = [(descriptor, "".join(texts)) for descriptor, texts in runs]
    for index in reversed(range(len(output))):
        descriptor, text = output[index]
        before, found, after = text.rpartition(duration)
        if found:
            output[index] = (descriptor, f"{before} in {SECONDS} s{after}")
            break
    return output
