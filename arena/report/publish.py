"""This module hands a finished run's report to each format. Optional formats are imported on demand.

Explained as `report-files`: What `--html` and `--junit` write.

`--html` and `--junit` replace their file and make its directories. If one cannot be written, all else is
still shown and written, and the exit status is 2. A run that bad input or an interrupt stops writes that as a
failure; only `kill -9` leaves the earlier file. A file written into a worktree becomes an input of its
examples unless `.gitignore` lists it, and the arena warns of that.

The HTML report is one file that loads nothing else. It has the failures in the console's order, each page
with all of its blocks and their missed lines, drift diffs, exemptions, and for each artifact the commands
that its server saw and its final screens. A cached pass keeps those, but not its output. Whatever an example
prints can end up in the page, apart from the values of `secrets`.

In JUnit, each page is a `testsuite`, and each of its code blocks a `testcase` named `guide.md:12`, with
`file` and `line`. A block that was only parsed, or is blocked, known, skipped, not-run or unchecked, is
`skipped`. Artifacts and gates are cases in a suite for their worktree. A `failure` has its code as its
`type`. Warnings are in `system-out`, and notes in the last suite's `system-err`.

A case named `the run` fails where the run fails although no task did, as under `--require`. It is skipped
where there was nothing to run, since Jenkins fails a build whose reports have no case. Apart from `file` and
`line`, the file uses only what Jenkins's `junit-10.xsd` has.
"""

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
    """Write a failure to these files if the run ends before it publishes, so that no old pass remains."""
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
    """Write a file, and return the problem if there is one. A symlink, pipe or device is not replaced."""
    try:
        if append or path.is_symlink() or (path.exists() and not path.is_file()):
            with path.open("ab" if append else "wb") as file:
                file.write(text.encode())
        else:
            write_atomically(path, text.encode())
    except OSError as error:
        return [f"{what}: cannot write {path}: {error.strerror}."]
    return []
