"""Hand a finished run's report to everyone who reads it."""

from pathlib import Path

from arena.nodes import Run
from arena.report.console import Console
from arena.report.document import save_report
from arena.report.model import Report


def publish(
    report: Report, run: Run, console: Console, *, junit: Path | None = None, html: Path | None = None
) -> None:
    console.finish(report)
    save_report(report, run.plan.project.state)
