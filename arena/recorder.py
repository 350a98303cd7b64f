"""Records all that a run of the arena looks at, so that `arena.replay` can repeat a run with nothing to do.

Python's audit events tell of each file that is opened and each directory that is listed. It has none for a
stat, so the recorder wraps those functions. It gives up when the run starts a program, connects to anything
or writes outside `.arena/`, since the outcome then rests on more than files.
"""

import contextlib
import marshal
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from arena.disk import write_atomically
from arena.replay import RECORDING, REPORT, SECONDS, FileState, digest_entries, signature_of, state_of

_SECOND = 10**9
_STOPPING_EVENTS = frozenset(
    {"subprocess.Popen", "os.exec", "os.fork", "os.posix_spawn", "os.system", "socket.connect", "os.chdir"}
)
_LISTING_EVENTS = ("os.listdir", "os.scandir")
# A run's outcome does not depend on these: they only save time, or are what it writes.
_IGNORED = (
    "/__pycache__/",
    "/.arena/memo/",
    "/.arena/history/",
    "/.arena/locks/",
    "/.arena/logs/",
    f"/{REPORT}",
)
# Whole runs mark the records that they use, so that pruning keeps those.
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


def offer_for_replay(root: Path, seconds: float, expires: float) -> None:
    """Say that this run was green and had nothing to do. It took `seconds`, and holds until `expires`."""
    if _active:
        _active.offer = (root, seconds, min(expires, time.time() + _LONGEST_REPLAY))


@contextlib.contextmanager
def recording(identity: bytes) -> Iterator[None]:
    """Record the run inside this, and save it if it is offered. Use it only in the arena's own process."""
    global _active
    recorder = _active = Recorder()
    recorder.start()
    try:
        yield
        if _active and recorder.offer:
            recorder.follow_links()
        is_whole = _active is not None
    finally:
        recorder.stop()
    if is_whole:
        with contextlib.suppress(OSError):
            recorder.save(identity)


class _Tee:
    """A stream that also keeps what is written to it."""

    def __init__(self, stream: TextIO, descriptor: int, output: list[tuple[int, str]]) -> None:
        self._stream = stream
        self._descriptor = descriptor
        self._output = output

    def write(self, text: str) -> int:
        if _active:
            self._output.append((self._descriptor, text))
        return self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":
            stop_recording()
        return getattr(self._stream, name)


class Recorder:
    def __init__(self) -> None:
        self.offer: tuple[Path, float, float] | None = None
        self._followed: dict[str, FileState] = {}
        self._unfollowed: dict[str, FileState] = {}
        self._listed: dict[str, tuple[int, ...]] = {}
        self._output: list[tuple[int, str]] = []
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
        sys.stdout = sys.stdout and _Tee(sys.stdout, 1, self._output)
        sys.stderr = sys.stderr and _Tee(sys.stderr, 2, self._output)
        # Python looked at these before the recorder was there.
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
        if path in self._listed or _is_ignored(f"{path}/"):
            return
        found = self._look(path)
        if found and stat.S_ISDIR(found.st_mode):
            self._listed[path] = signature_of(found)
            if not is_old_enough(found.st_ctime_ns, time.time_ns()):
                self.stop()

    def follow_links(self) -> None:
        """Record where the links in listed directories lead, which an entry tells without a recorded call."""
        for directory in list(self._listed):
            with contextlib.suppress(OSError), os.scandir(directory) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        self._look(entry.path)

    def save(self, identity: bytes) -> None:
        if self.offer is None:
            return
        root, seconds, expires = self.offer
        listings = {}
        for directory, signature in self._listed.items():
            listings[directory] = (signature, digest_entries(directory))
            if signature_of(os.stat(directory)) != signature:
                return
        report = (root / REPORT).read_text("utf-8")
        report = report.replace(f'"seconds": {round(seconds, 3)}', f'"seconds": {SECONDS}', 1)
        output = _join_output(self._output, f" in {seconds:.2f} s")
        content = (expires, self._followed, self._unfollowed, listings, report, output)
        write_atomically(root / RECORDING, identity + marshal.dumps(content))

    def _recording_stat(
        self, path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True
    ) -> os.stat_result:
        try:
            found = self._stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        except OSError as error:
            self._note(path, error.errno or 0, follow_symlinks, dir_fd)
            raise
        self._note(path, state_of(found), follow_symlinks, dir_fd)
        is_settled = stat.S_ISDIR(found.st_mode) or is_old_enough(found.st_ctime_ns, time.time_ns())
        if not is_settled and type(path) is not int and not _is_ignored(os.fsdecode(path)):
            self.stop()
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

    def _note(self, path: Any, state: FileState, follow_symlinks: bool, dir_fd: int | None) -> None:
        if _active is None or type(path) is int:
            return
        text = path if type(path) is str else os.fsdecode(path)
        states = self._followed if follow_symlinks else self._unfollowed
        before = states.get(text)
        if before == state or _is_ignored(text):
            return
        states[text] = state
        if before is not None or dir_fd is not None:
            self.stop()

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if _active is None:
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
                self.stop()
        elif event in _LISTING_EVENTS:
            if type(arguments[0]) is int:
                self.stop()
            else:
                self.note_listing(os.fsdecode(arguments[0] or "."))
        elif event in _STOPPING_EVENTS:
            self.stop()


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
