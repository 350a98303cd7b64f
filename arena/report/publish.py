"""Hand a finished run's report to everyone who reads it. A format is imported only when it is asked for."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from arena.disk import write_atomically
from arena.errors import ArenaError
from arena.report.console import Console
from arena.report.document import REPORT_FILE, to_json
from arena.report.model import Report


def publish(report: Report, console: Console, *, junit: Path | None = None, html: Path | None = None) -> None:
    """Show and write the report. Raises ArenaError for files that cannot be written, after doing all else."""
    problems = []
    try:
        console.finish(report)
    finally:
        if report.project:
            problems += _write("the report", report.project.state / REPORT_FILE, to_json(report))
        problems += _write_formats(report, junit, html)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        problems += _tell_github(report, console)
    if problems:
        raise ArenaError(*problems)


@contextlib.contextmanager
def never_stale(*, junit: Path | None = None, html: Path | None = None) -> Iterator[None]:
    """Write a failure into these files if the run ends before it publishes, so that no old pass stays."""
    try:
        yield
    except ArenaError as error:
        _write_formats(Report(problems=error.problems), junit, html)
        raise
    except (OSError, KeyboardInterrupt) as error:
        _write_formats(Report(problems=(str(error) or "the run was interrupted",)), junit, html)
        raise


def _write_formats(report: Report, junit: Path | None, html: Path | None) -> list[str]:
    problems = []
    if junit:
        from arena.report.junit import to_junit

        problems += _write("--junit", junit, to_junit(report))
    if html:
        from arena.report.html import to_html

        problems += _write("--html", html, to_html(report))
    return problems


def _tell_github(report: Report, console: Console) -> list[str]:
    from arena.report.github import annotations, step_summary

    # The runner reads both streams. The console is on stderr when stdout is for --json.
    stream = sys.stderr if console.stream is sys.stderr else sys.stdout
    stream.writelines(f"{command}\n" for command in annotations(report))
    stream.flush()
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return []
    return _write("GITHUB_STEP_SUMMARY", Path(path), step_summary(report), append=True)


def _write(what: str, path: Path, text: str, *, append: bool = False) -> list[str]:
    """Write a file, and return the problem if there is one. A link, pipe or device is written through."""
    try:
        if append or path.is_symlink() or (path.exists() and not path.is_file()):
            with path.open("ab" if append else "wb") as file:
                file.write(text.encode())
        else:
            write_atomically(path, text.encode())
    except OSError as error:
        return [f"{what}: cannot write {path}: {error.strerror}."]
    return []
