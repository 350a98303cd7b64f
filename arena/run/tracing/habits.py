"""Habits say how tools treat files. Each language declares the habits of its own tools."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from arena.language import all_languages, load
from arena.plugins import cached

_NEVER = "(?!)"


class Habits(NamedTuple):
    """Habits describe some tools by regular expressions.

    A program is matched by its whole name, and a path anywhere.
    """

    browses: str = _NEVER
    """Programs that stat files which they have no use for, and open those that they need."""
    browses_after: str = _NEVER
    """Paths whose opening shows that a process is such a program, as a test runner in an interpreter is."""
    trusts_times: str = _NEVER
    """Programs that judge a source by its modification time, and open it only if that is new."""
    indexed: str = _NEVER
    """Sources that even a browsing program may take from an index of its own, after a stat."""
    caches: str = _NEVER
    """Downloads that a lock file pins, and other caches. What is read there is no input."""
    steady: Callable[[dict[str, str]], None] | None = None
    """Edits a command's environment so that the tool opens its sources, and repeats its product."""


_COMMON = Habits(browses="git", trusts_times="g?make|ninja", caches=r"/\.cache/|/\.ccache/")


class KnownHabits:
    """`KnownHabits` joins the habits of all tools."""

    def __init__(self, declared: Iterable[Habits]) -> None:
        habits = [_COMMON, *declared]
        self.browses = _compile_any_of(habit.browses for habit in habits)
        self.browses_after = _compile_any_of(habit.browses_after for habit in habits)
        self.trusts_times = _compile_any_of(habit.trusts_times for habit in habits)
        self.indexed = _compile_any_of(habit.indexed for habit in habits)
        self.caches = _compile_any_of(habit.caches for habit in habits)
        self._habits = habits

    def steady(self, program: str, env: dict[str, str], *, is_build: bool) -> None:
        """Edit `env` for any tool that a build may start, or else for `program` alone."""
        for habit in self._habits:
            if habit.steady and (is_build or re.fullmatch(habit.browses, program)):
                habit.steady(env)


@cached
def known_habits() -> KnownHabits:
    return KnownHabits(load(language.habits) for language in all_languages().values() if language.habits)


def _compile_any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(pattern for pattern in patterns if pattern != _NEVER) or _NEVER)
