"""This module gives the command line of strace, and says whether strace works on this machine."""

import functools
import shutil
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

_OPTIONS = (
    # The tracer becomes a grandchild, so the command keeps its pid and exit code, and nothing waits for
    # daemons.
    "-DD",
    "--follow-forks",
    "--seccomp-bpf",
    # The end of each process is still printed. A log that lacks it is that of a killed tracer.
    "-q",
    # Times put the calls of different commands in order.
    "-ttt",
    "--decode-fds=path",
    "--signal=!SIGCHLD,SIGURG,SIGWINCH",
    # Each call is printed whole when it ends, never split by another process's.
    "--status=successful,failed",
    # Reads through io_uring make no system call. When io_uring is refused, most programs use ordinary calls.
    "--inject=io_uring_setup:error=ENOSYS",
)
# A `?` lets a call be absent on this architecture.
_ALWAYS = "fchdir,clone,?clone3,?fork,?vfork,ptrace,io_uring_setup"
_READING = "%file,?getdents,getdents64"
_WRITING = "/^(open|creat|mkdir|mknod|rename|link|symlink|unlink|rmdir|truncate|chdir|execve)"
_TRYING = threading.Lock()


def under_strace(argv: Sequence[str], log: Path, *, writes_only: bool) -> tuple[str, ...]:
    """Return the command that runs `argv` and writes its file calls to `log`."""
    strace = shutil.which("strace") or "strace"
    calls = _WRITING if writes_only else _READING
    return (strace, *_OPTIONS, f"--trace={calls},{_ALWAYS}", f"--output={log}", "--", *argv)


def why_untraceable() -> str:
    """Return why this machine cannot trace, or "" if it can."""
    strace = shutil.which("strace")
    if not strace:
        return "strace is not installed"
    with _TRYING:
        return _try_strace(strace)


@functools.cache
def _try_strace(strace: str) -> str:
    argv = [strace, *_OPTIONS[1:], f"--trace={_ALWAYS}", "--output=/dev/null", "/bin/sh", "-c", ":"]
    try:
        # A Ctrl-C that reached strace as it starts could leave its child stopped, and the pipes open.
        trial = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, start_new_session=True
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"strace does not work here: {error}"
    complaint = trial.stderr.strip().partition("\n")[0].removeprefix(f"{strace}: ")
    return f"strace does not work here: {complaint}" if trial.returncode else ""
