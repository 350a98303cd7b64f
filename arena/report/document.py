"""A report as JSON, which is `.arena/report.json` and what `--json` prints."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from arena.config.project import STATE, find_root, make_state, require_root
from arena.disk import write_atomically
from arena.errors import ArenaError
from arena.report.model import Entry, Report
from arena.result import BlockResult, Finding, Severity

SCHEMA = 1
REPORT_FILE = "report.json"
_UNREPORTED_FIELDS = ("content", "released_contents")


def to_json(report: Report) -> str:
    """Return the JSON, with each finding, block and node on a line of its own, for diff and grep."""
    troubles = [finding for finding in report.findings if finding.severity is Severity.NOTE]
    head = {
        "schema": SCHEMA,
        "ok": report.ok,
        "seconds": round(report.seconds, 3),
        "problems": report.problems,
        "notes": [*report.notes, *map(str, report.troubles)],
        # Schema 1 lists trouble with the store here too.
        "warnings": [*map(str, (*troubles, *report.warnings))],
        **report.facts,
    }
    findings = [_describe_finding(finding, None) for finding in report.findings]
    for entry in report.entries:
        findings += [_describe_finding(finding, entry.name) for finding in entry.result.findings]
    text = json.dumps(head).removesuffix("}") + _format_list("findings", findings)
    if report.blocks is not None:
        text += _format_list("blocks", map(_describe_block, report.blocks))
    text += _format_list("nodes", map(_describe_node, report.entries))
    # A GitHub runner would obey `##[` when the report is printed. The escape has the same value in JSON.
    return f"{text}}}\n".replace("##[", "#\\u0023[")


def _format_list(name: str, items: Iterable[Mapping[str, Any]]) -> str:
    lines = ",".join(f"\n  {json.dumps(item)}" for item in items)
    return f', "{name}": [{lines}]'


def save_report(report: Report, state: Path) -> None:
    write_atomically(state / REPORT_FILE, to_json(report).encode())


@contextlib.contextmanager
def refusals_reported() -> Iterator[None]:
    """Write a failed report if bad input stops a run, so that the last run's report does not stay."""
    try:
        yield
    except ArenaError as error:
        with contextlib.suppress(OSError, ArenaError):
            root = require_root()
            if find_root(root) or (root / STATE).is_dir():
                save_report(Report(problems=error.problems), make_state(root))
        raise


def _describe_node(entry: Entry) -> dict[str, Any]:
    result = entry.result
    fields: dict[str, Any] = {
        "name": entry.name,
        "status": result.status,
        "cached": result.cached,
        "code": result.code,
        "reason": result.reason,
        "seconds": round(result.seconds, 3),
        "log": entry.log,
    }
    if entry.parts:
        fields["parts"] = entry.parts
    if entry.page:
        fields["page"] = entry.page
    if entry.runs_code:
        fields["runs_code"] = True
    return fields | {name: value for name, value in result.facts.items() if name not in fields}


def _describe_finding(finding: Finding, node: str | None) -> dict[str, Any]:
    fields = attrs.asdict(finding, filter=lambda field, _: field.name not in _UNREPORTED_FIELDS)
    if finding.symptom is None:
        del fields["symptom"]
    return {"node": node, **fields}


def _describe_block(block: BlockResult) -> dict[str, Any]:
    fields = {"page": block.page, "line": block.line, "language": block.language, "status": block.status}
    optional = {"path": block.path, "reason": block.reason, "missed": block.missed}
    return fields | {name: value for name, value in optional.items() if value}
