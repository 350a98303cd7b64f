"""The phrases that every form of a report shares."""

from collections import Counter
from collections.abc import Sequence

from arena.report.model import Entry, Report
from arena.result import Result, Status
from arena.text import one_line, plural

WORDS = {Status.PASSED: "PASS", Status.FAILED: "FAIL", Status.KNOWN: "KNOWN", Status.NOT_RUN: "NOT-RUN"}
_PROOFS = {"contact": "proved contact only", "expect": "met its expectations"}


def label(node: str) -> str:
    """An artifact goes by its own name, and any other node by its task's."""
    return node.removeprefix("arena:")


def labelled(entry: Entry) -> str:
    """With what `--against` made of it."""
    baseline = entry.result.facts.get("baseline")
    return f"{label(entry.name)} [{baseline}]" if baseline else label(entry.name)


def cause(result: Result) -> str:
    """The code and the reason, on one line."""
    if result.status is Status.KNOWN:
        # Its reason is the drift's, and its code would only say "drift" again.
        proof = _PROOFS.get(str(result.facts.get("proved")))
        return one_line("; ".join(filter(None, [proof, result.reason])))
    return one_line(": ".join(filter(None, [result.code, result.reason])))


def timing(result: Result) -> str:
    """A cached pass has the time of the run that made it."""
    return f"{result.seconds:.2f} s{' cached' if result.cached else ''}"


def summary(report: Report) -> str:
    results = [entry.result for entry in report.selected]
    counts = Counter(result.status for result in results)
    cached = sum(result.cached for result in results)
    totals = ", ".join(f"{counts[status]} {status}" for status in Status)
    return f"{totals} in {report.seconds:.2f} s{f' ({cached} cached)' if cached else ''}"


def counted(entries: Sequence[Entry]) -> str:
    return plural(len(entries), "artifact" if all(e.name.startswith("arena:") for e in entries) else "node")
