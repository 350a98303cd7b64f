"""The probe's pytest plugin marks where each test begins and ends, and looks for leaks after the last."""

from __future__ import annotations

import os
import re
import sys
import unittest
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from . import journal, schedule, tasks, threads, watchdog

_BYSTANDERS = frozenset(journal.SETTINGS["bystanders"])
_status: int | None = None

schedule.end()
journal.window.is_open = False
watchdog.may_wait_for_ever = False


def _follow_expectations(context_class: type, category_attribute: str, pattern_attribute: str) -> None:
    """Keep `tasks.expected_warnings` in step with the open contexts of a class that expects a warning."""

    @journal.wrap(context_class, "__enter__")
    def enter(original: Callable[..., Any], context: Any) -> Any:
        category = getattr(context, category_attribute)
        pattern = getattr(context, pattern_attribute) or ""
        tasks.expected_warnings.append(
            lambda warning: isinstance(warning, category) and re.search(pattern, str(warning)) is not None
        )
        return original(context)

    @journal.wrap(context_class, "__exit__")
    def leave(original: Callable[..., Any], *arguments: Any) -> Any:
        tasks.expected_warnings.pop()
        return original(*arguments)


_follow_expectations(type(pytest.warns(RuntimeWarning)), "expected_warning", "match_expr")
_follow_expectations(type(unittest.TestCase().assertWarns(Warning)), "expected", "expected_regex")


def pytest_configure(config: Any) -> None:
    # pytest-cov's threshold is for the whole suite. It would fail a part of that, and the planted defects.
    config.known_args_namespace.cov_fail_under = 0


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    return os.path.realpath(collection_path) in _BYSTANDERS or None


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        journal.record("broken", reason=f"pytest could not collect {report.nodeid}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, None, None]:
    file, line, name = item.reportinfo()
    journal.test[:] = [(os.fspath(file), (line or 0) + 1, name)]
    # Perturbing displaces any other tracer, whose coverage a script may check afterwards. Displacing
    # pytest-cov's tracer is safe, because its check is turned off.
    is_free = sys.gettrace() in (None, journal.on_event)
    journal.window.may_trace = is_free or item.config.pluginmanager.hasplugin("_cov")
    journal.trace_calls()
    journal.window.begin(alive=len(threads.alive()) + 1)
    schedule.begin()
    yield
    schedule.end()
    journal.window.end()
    journal.test.clear()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: Any) -> Generator[None, Any, None]:
    if (yield).get_result().failed:
        raised = threads.raised_at(call.excinfo.value) if call.excinfo else []
        journal.record("failed", stack=raised or journal.test)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(exitstatus: int) -> None:
    global _status
    if threads.report_leaks():
        _status = exitstatus


@pytest.hookimpl(trylast=True)
def pytest_unconfigure() -> None:
    if _status is not None:
        # Python would wait for the leaked thread, perhaps for ever.
        tasks.report_unfinished()
        sys.stdout.flush()
        os._exit(_status)
