"""What coverage is given, and what it finds."""

from collections.abc import Callable

import attrs

from arena.quotes.model import Quote, Unread, file_key
from arena.result import Code
from arena.targets.model import Exemption


@attrs.frozen
class Runner:
    """An artifact and the files that it runs. `presumed` is the test of a generator in an absent worktree."""

    artifact: str
    worktree: str
    runs: tuple[str, ...]
    presumed: Callable[[str], bool] | None = None


@attrs.frozen
class File:
    """A file that is quoted, run or both. `exemptions` excuse all of its quotes, or else there are none."""

    worktree: str | None
    file: str
    quotes: tuple[Quote, ...] = ()
    artifacts: tuple[str, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    presumed: bool = False
    is_page: bool = False

    @property
    def key(self) -> str:
        return file_key(self.worktree, f"page:{self.file}" if self.is_page else self.file)


@attrs.frozen
class Problem:
    code: Code
    message: str
    detail: str = ""


@attrs.frozen
class Coverage:
    """The three buckets, what is counted apart from them, and what is wrong."""

    quoted_and_run: tuple[File, ...]
    quoted_not_run: tuple[File, ...]
    run_not_quoted: tuple[File, ...]
    executed_pages: tuple[File, ...]
    not_code: tuple[File, ...]
    unread: tuple[Unread, ...]
    problems: tuple[Problem, ...]

    @property
    def presumed(self) -> tuple[File, ...]:
        return tuple(file for file in self.quoted_and_run if file.presumed)

    @property
    def exempt(self) -> tuple[File, ...]:
        return tuple(file for file in self.quoted_not_run if file.exemptions)

    @property
    def unaccounted(self) -> tuple[File, ...]:
        return tuple(file for file in self.quoted_not_run if not file.exemptions)
