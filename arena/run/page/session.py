"""Run snippets one after another in one private folder."""

import contextlib
import functools
import os
import time
from pathlib import Path

import attrs

from arena.blocks.model import Outcome, Reply, Settings, Step, label, unchecked
from arena.blocks.output import compare_error, first_line
from arena.errors import describe
from arena.process import scaled
from arena.result import BlockStatus
from arena.run.page.interpreter import Interpreter, Spawn
from arena.run.page.planning import Job, runner_for

_SECONDS_TO_START = 60


class PreambleFailed(Exception):
    def __init__(self, language: str, reply: Reply) -> None:
        super().__init__(f"the {language} preamble failed: {first_line(reply.error)}")
        self.output = reply.stdout + reply.stderr + reply.trace


class Session:
    """One interpreter for each language, started when a block first needs it and again if it has ended."""

    def __init__(self, settings: Settings, spawn: Spawn, folder: Path, home: Path) -> None:
        self._settings, self._spawn, self._folder, self._home = settings, spawn, folder, home
        self._interpreters: dict[str, Interpreter] = {}
        self._runner = functools.cache(lambda language: runner_for(language, settings))
        self._unread: dict[Path, int] = {}

    def close(self) -> None:
        for interpreter in self._interpreters.values():
            interpreter.close()

    def write(self, job: Job) -> Outcome:
        name, text = job.snippet.file, job.snippet.text
        path = self._home / name[2:] if name.startswith("~/") else self._folder / name
        # A block may have left a link here, and this process is not isolated.
        if not any(path.parent.resolve().is_relative_to(top.resolve()) for top in (self._folder, self._home)):
            return Outcome(BlockStatus.FAILED, f"{name} is outside the page's folder", raised=True)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(f"{text}\n".encode())
            path.chmod(0o755 if text.startswith("#!") else 0o644)
            _mark_unread(path)
        except OSError as error:
            return Outcome(BlockStatus.FAILED, f"{name} cannot be written: {error.strerror}", raised=True)
        self._unread[path] = job.index
        return unchecked(f"it became {name}, which no passing block read")

    def newly_read(self, code: str) -> list[int]:
        """The snippets whose files were read for the first time since they were written."""
        read = [path for path in self._unread if _was_read(path, code)]
        return [self._unread.pop(path) for path in read]

    def forget_reads(self) -> None:
        """What a failing block has read is no evidence."""
        for path in self._unread:
            with contextlib.suppress(OSError):
                _mark_unread(path)

    def start(self, language: str) -> bool:
        """Whether its interpreter had to be started. Raises PreambleFailed, which may leave it usable."""
        if language in self._interpreters and self._interpreters[language].alive:
            return False
        runner, token = self._runner(language), os.urandom(8).hex()
        try:
            self._interpreters[language] = Interpreter(self._spawn, runner.command(token), token)
        except OSError as error:
            raise PreambleFailed(language, Reply(error=f"could not start {describe(error)}")) from None
        # Even an empty one shows that the interpreter works, and keeps its start out of a block's deadline.
        request = runner.request(Step(code=self._settings.preamble.get(language, "")), "<preamble>")
        allowed = scaled(max(self._settings.deadline, _SECONDS_TO_START))
        reply = self._interpreters[language].ask(request, time.monotonic() + allowed, allowed)
        if reply.error or not self._interpreters[language].alive:
            raise PreambleFailed(language, attrs.evolve(reply, error=reply.error or "exited"))
        return True

    def run(self, job: Job) -> list[Reply]:
        """A reply for each step, up to the first error that the page does not expect."""
        language, allowed, replies = job.snippet.language, scaled(self._settings.deadline), []
        runner, interpreter = self._runner(language), self._interpreters.get(language)
        until = time.monotonic() + allowed
        for step in job.steps:
            if not (interpreter and interpreter.alive):
                break
            reply = interpreter.ask(runner.request(step, label(job.index)), until, allowed)
            if step.status_is_shown and interpreter.alive and not reply.stopped:
                reply = attrs.evolve(reply, error="", pipe_error="")
            # The folder has another name in every run.
            error, trace = (text.replace(f"{self._folder}/", "") for text in (reply.error, reply.trace))
            replies.append(reply := attrs.evolve(reply, error=error, trace=trace))
            is_expected = compare_error(step, reply) or (job.snippet.fails and job.snippet.prompts)
            if reply.stopped or (reply.error and not is_expected):
                break
        return replies or [Reply(error="its interpreter has ended")]


def _mark_unread(path: Path) -> None:
    """Reading a file updates an access time that is older than its last change."""
    os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)


def _was_read(path: Path, code: str) -> bool:
    """Where the file system keeps no access times, `code` must at least name the file."""
    try:
        if os.statvfs(path).f_flag & getattr(os, "ST_NOATIME", 0):
            return path.stem in code
        return path.stat().st_atime > 0
    except OSError:
        return False
