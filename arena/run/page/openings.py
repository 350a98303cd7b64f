"""This module decides how many of a page's first imports are made by the parent that it is forked from.

Few pages start with exactly the same imports, but many start with the same first one or two. A parent that
has made only those serves them all.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from arena.pages.code import language_of
from arena.pages.model import Block
from arena.run.page.planning import Job, plan
from arena.run.page.pool import count_cores
from arena.run.page.protocol import Settings, support_of

Opening = tuple[str, ...]
"""An opening is a language, followed by the statements that a parent can run ahead of a page."""


def opening_of(job: Job, settings: Settings) -> Opening | None:
    """Return the whole opening of a page that starts with `job`, or None if its language cannot be forked."""
    preload = support_of(job.language).preload
    if not preload:
        return None
    return (job.language, *preload(_opening_code(job, settings)))


def _opening_code(job: Job, settings: Settings) -> Iterator[str]:
    """Yield the code that the page's interpreter is certain to get first, in order."""
    yield settings.preamble.get(job.language, "")
    testing = job.block.testing
    yield testing.global_setup
    if testing.module:
        yield f"from {testing.module} import *"
    elif not testing.skip_if:
        yield from (step.code for step in job.steps)


class Openings:
    """This class counts how many pages of a run start with each sequence of imports.

    The counts choose which parent serves a page. They affect only speed, never a verdict.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._uncounted: list[tuple[Sequence[Block], Settings]] = []
        self._counts = Counter[Opening]()

    def expect(self, blocks: Sequence[Block], settings: Settings) -> None:
        """Note a page that is going to run."""
        self._uncounted.append((blocks, settings))

    def clear(self) -> None:
        self._uncounted.clear()
        self._counts.clear()

    def shared_part(self, opening: Opening) -> Opening:
        """Return the longest prefix of `opening` that many pages share, or all of it if there is none."""
        # Each core gets a parent, and a parent pays for its start-up with its second page.
        many = 2 * min(count_cores(), 4)
        with self._lock:
            while self._uncounted:
                self._count(*self._uncounted.pop())
        for length in range(len(opening), 0, -1):
            if self._counts[opening[:length]] >= many:
                return opening[:length]
        return opening

    def _count(self, blocks: Sequence[Block], settings: Settings) -> None:
        # Planning a block in another language may start its parser, and such a page is never forked.
        code = [block for block in blocks if support_of(language_of(block)).preload]
        first_job = next((planned for planned in plan(code, settings) if isinstance(planned, Job)), None)
        opening = (first_job and opening_of(first_job, settings)) or ()
        for length in range(1, len(opening) + 1):
            self._counts[opening[:length]] += 1
