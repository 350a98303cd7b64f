"""Hand a finished run's report to everyone who reads it. A format is imported only when asked for."""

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
from arena.targets.session import Session


def publish(
    report: Report, session: Session, console: Console, *, junit: Path | None = None, html: Path | None = None
) -> None:
    """Raises ArenaError for the files that could not be written, once all else has been shown and written."""
    try:
        console.finish(report, session)
    finally:
        problems = _write("the report", session.plan.project.state / REPORT_FILE, to_json(report))
        problems += _write_formats(report, session, junit, html)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        problems += _tell_github(report, session, console)
    for path in filter(None, [junit, html]):
        if worktree := _worktree_listing(path, session):
            console.note(
                f"{path} is an input of worktree {worktree}, so writing it reruns every example there."
                " List it in .gitignore, or write it under .arena/"
            )
    if problems:
        raise ArenaError(*problems)


@contextlib.contextmanager
def never_stale(*, junit: Path | None = None, html: Path | None = None) -> Iterator[None]:
    """A run that ends before it publishes must not leave an earlier run's pass in these files."""
    try:
        yield
    except (ArenaError, OSError, KeyboardInterrupt) as error:
        problems = (
            error.problems if isinstance(error, ArenaError) else (str(error) or "the run was interrupted",)
        )
        _write_formats(Report(problems=problems), None, junit, html)
        raise


def _write_formats(
    report: Report, session: Session | None, junit: Path | None, html: Path | None
) -> list[str]:
    problems = []
    if junit:
        from arena.report.junit import to_junit

        problems += _write("--junit", junit, to_junit(report, session))
    if html:
        from arena.report.html import to_html

        problems += _write("--html", html, to_html(report, session))
    return problems


def _tell_github(report: Report, session: Session, console: Console) -> list[str]:
    from arena.report.github import annotations, step_summary

    # The runner reads both streams. The console is on stderr when stdout is for --json.
    stream = sys.stderr if console.stream is sys.stderr else sys.stdout
    stream.writelines(f"{command}\n" for command in annotations(report, session))
    stream.flush()
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        return _write("GITHUB_STEP_SUMMARY", Path(path), step_summary(report, session), append=True)
    return []


def _write(what: str, path: Path, text: str, *, append: bool = False) -> list[str]:
    """The problem, if there is one. A link, a pipe or /dev/stdout is written through, not replaced."""
    try:
        if append or path.is_symlink() or (path.exists() and not path.is_file()):
            with path.open("ab" if append else "wb") as file:
                file.write(text.encode())
        else:
            write_atomically(path, text.encode())
    except OSError as error:
        return [f"{what}: cannot write {path}: {error.strerror}."]
    return []


def _worktree_listing(path: Path, session: Session) -> str | None:
    file = Path(os.path.realpath(path))
    for tree in session.plan.trees.values():
        if not tree.absent and (inside := tree.path_of(file)):
            with contextlib.suppress(ArenaError):
                if inside in tree.files(now=True) or inside in tree.here_files(now=True):
                    return tree.name
    return None
