"""Habits say how tools treat files. Each language declares the habits of its own tools."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from arena.language import all_languages, load
from arena.plugins import cached

_NEVER = "(?!)"


class Habits(NamedTuple):
    """Habits describe some tools by regular expressions.

    A pattern for programs must match the whole name. A pattern for paths may match anywhere.
    """

    browses: str = _NEVER
    """These programs stat files that they have no use for, and open those that they need."""
    browses_after: str = _NEVER
    """Opening one of these paths marks a process as browsing, as with a test runner in an interpreter."""
    trusts_times: str = _NEVER
    """These programs judge a source by its modification time, and open it only if that time is new."""
    indexed: str = _NEVER
    """Even a browsing program may take these sources from an index of its own, after only a stat."""
    caches: str = _NEVER
    """These paths hold downloads that a lock file pins, and other caches. What is read there is no input."""
    steady: Callable[[dict[str, str]], None] | None = None
    """This function edits a command's environment so the tool opens its sources and builds repeatably."""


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
