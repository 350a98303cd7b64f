"""This module offers the report of a green run for replay, as the next run would give it."""

from collections.abc import Callable, Sequence

from arena.engine.node import NodeId
from arena.graph.reporting import Announcer, build_report
from arena.recorder import Offer, is_recording, offer_for_replay, rehearsing, stop_recording
from arena.report.console import Console
from arena.report.document import to_json
from arena.report.model import Report
from arena.targets.session import Session


def offer_next_report(session: Session, report: Report, make_console: Callable[[], Console]) -> None:
    """Give the recorder what a run would print and write if nothing changed after this one."""
    if not (report.ok and is_recording()):
        return
    root = session.plan.project.root
    expires = session.freshness.first_expiry()
    if not session.was_idle:
        selected = [NodeId(entry.name) for entry in report.selected]
        with rehearsing(root):
            following = session.predict_next_run(selected)
            if following is None:
                stop_recording()
                return
            report = _print_idle_run(following, selected, report, make_console())
        expires = min(expires, following.freshness.first_expiry())
    if report.ok:
        offer_for_replay(Offer(root, to_json(report), report.seconds, expires))


def _print_idle_run(session: Session, selected: Sequence[NodeId], last: Report, console: Console) -> Report:
    announcer = Announcer(session, selected, console)
    for node_id in list(session.results):
        announcer.finished(node_id)
    report = build_report(session, selected, seconds=last.seconds, earlier=last)
    console.finish(report)
    return report
