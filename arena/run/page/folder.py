"""This module makes the private directories of one run of a page, and starts programs in them."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from arena.process import Child
from arena.regex import Regex
from arena.removal import remove_tree
from arena.run.lend import Attempt

# No block may wait for a person, and what it prints must not depend on the caller's terminal or locale.
_VARIABLES = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "NO_COLOR": "1",
    "LANG": "C.UTF-8",
    # With this, stdout and stderr come in the order that a terminal shows.
    "PYTHONUNBUFFERED": "1",
}
_UNSET = Regex(
    r"XDG_(CONFIG|CACHE|DATA|STATE)_HOME|LC_\w+|LANGUAGE|PYTHON(STARTUP|IOENCODING)"
    r"|BASH_ENV|ENV|FORCE_COLOR|COLUMNS|LINES|OLDPWD"
)


class PageFolder:
    """A page works in `work`, which lies in `top` beside its HOME and its TMPDIR."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.top = attempt.root.path / (f"without-{attempt.withheld}" if attempt.withheld else "page")
        self.work = self.top / "work"
        self.home = self.top / "home"
        self.temporary = self.top / "tmp"
        self._make()

    def is_empty(self) -> bool:
        return not any(map(os.listdir, (self.work, self.home, self.temporary)))

    def renew(self) -> None:
        """Recreate the directories, unless the last page has left them empty and unchanged."""
        with contextlib.suppress(OSError):
            has_attributes = any(map(os.listxattr, (self.top, self.work, self.home, self.temporary)))
            if self._describe() == self._as_made and self.is_empty() and not has_attributes:
                return
        remove_tree(self.top)
        self._make()

    def _make(self) -> None:
        for path in (self.work, self.home, self.temporary):
            path.mkdir(parents=True)
        self._as_made = self._describe()

    def _describe(self) -> list[object]:
        """Return the names in `top`, and each directory's inode, mode and owner."""
        description: list[object] = [sorted(os.listdir(self.top))]
        for path in (self.top, self.work, self.home, self.temporary):
            found = os.lstat(path)
            description.append((found.st_ino, found.st_mode, found.st_uid, found.st_gid))
        return description

    def prepare(self, command: Sequence[str], cwd: Path) -> tuple[list[str], dict[str, str]]:
        """Return the argv and the environment with which to start `command` in `cwd`."""
        # A tracer must see the `cd`, to know what relative paths mean.
        argv, env = self._attempt.observed(["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(cwd), *command])
        example = self._attempt.example
        own = {*example.env, *(example.base_env or ())}
        private = {"HOME": str(self.home), "TMPDIR": str(self.temporary), "PWD": str(self.work), **_VARIABLES}
        env = {name: value for name, value in env.items() if name in own or not _UNSET.fullmatch(name)}
        env |= {name: value for name, value in private.items() if name not in own}
        return argv, env

    def spawn(self, command: Sequence[str], stdin: int, stdout: int, stderr: int) -> Child:
        argv, env = self.prepare(command, self.work)
        keeper = self._attempt.root.keeper
        return keeper.spawn(argv, cwd=self.work, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
