"""Follow a pytest run, and print a record for each file that earned one."""

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .lent import LentServer, Unreachable
from .outcomes import Outcome, objection


class Recorder:
    def __init__(self, lent: LentServer, worktree: Path) -> None:
        self._lent = lent
        self._worktree = worktree
        self._files: dict[Path, dict[pytest.Item, Outcome]] = {}
        self._contact = False
        # This sees every client of this process, whichever Server object or library starts it.
        sys.addaudithook(self._notice_client)

    def _notice_client(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and not self._contact:
            self._contact = self._lent.is_client([os.fsdecode(word) for word in arguments[1]])

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # A file that was asked for by name deserves a word, even if it holds no test.
        if isinstance(collector, pytest.File) and collector.session.isinitpath(collector.path):
            self._files.setdefault(collector.path, {})

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            self._note(item, Outcome.UNFINISHED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # Where failures are rerun, the last attempt counts.
        self._note(item, Outcome.UNFINISHED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        # An autouse fixture may reach the server for every test, so set-up proves nothing.
        self._contact = False

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        try:
            self._lent.verify()
        except Unreachable as error:
            item.session.shouldfail = f"arena: {item.nodeid} lost the lent server"
            raise pytest.fail.Exception(f"arena: {error}", pytrace=False) from None

    # Outermost, to see a report as xfail and the like have left it.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        if report.failed or self._files.get(item.path, {}).get(item) is Outcome.FAILED:
            self._note(item, Outcome.FAILED)
        elif report.skipped:
            self._note(item, Outcome.SKIPPED)
        elif report.when == "call":
            self._note(item, Outcome.PASSED if self._contact else Outcome.PASSED_WITHOUT_CONTACT)

    def pytest_unconfigure(self) -> None:
        """By now nothing is captured, and pytest has printed its last line."""
        lines = []
        for path, outcomes in self._files.items():
            source = os.path.relpath(os.path.realpath(path), os.path.realpath(self._worktree))
            reason = objection(outcomes.values())
            lines.append(
                f"arena: no record for {source!a}: {reason}" if reason else self._lent.record(source)
            )
        print("", *lines, sep="\n", flush=True)

    def _note(self, item: pytest.Item, outcome: Outcome) -> None:
        self._files.setdefault(item.path, {})[item] = outcome
