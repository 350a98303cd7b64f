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


def to_json(report: Report) -> str:
    """One finding, block or node a line, so that a diff or a grep of it reads well."""
    troubles = [found for found in report.findings if found.severity is Severity.NOTE]
    head = {
        "schema": SCHEMA,
        "ok": report.ok,
        "seconds": round(report.seconds, 3),
        "problems": report.problems,
        "notes": [*report.notes, *map(str, report.troubles)],
        # Scripts have always found trouble with the store here.
        "warnings": [*map(str, (*troubles, *report.warnings))],
        **report.facts,
    }
    owners = [(None, report.findings), *((entry.name, entry.result.findings) for entry in report.entries)]
    lists: dict[str, Iterable[Mapping[str, Any]]] = {
        "findings": (_finding(found, node) for node, findings in owners for found in findings),
        **({} if report.blocks is None else {"blocks": map(_block, report.blocks)}),
        "nodes": map(_node, report.entries),
    }
    text = json.dumps(head)[:-1]
    for name, items in lists.items():
        text += f', "{name}": [' + ",".join(f"\n  {json.dumps(item)}" for item in items) + "]"
    # The same value, spelt so that a GitHub runner finds no command in it when it is printed.
    return f"{text}}}\n".replace("##[", "#\\u0023[")


def save_report(report: Report, state: Path) -> None:
    write_atomically(state / REPORT_FILE, to_json(report).encode())


@contextlib.contextmanager
def refusals_reported() -> Iterator[None]:
    """A run that bad input stops before it starts must not leave the last run's report in place."""
    try:
        yield
    except ArenaError as error:
        with contextlib.suppress(OSError, ArenaError):
            root = require_root()
            if find_root(root) or (root / STATE).is_dir():
                save_report(Report(problems=error.problems), make_state(root))
        raise


def _node(entry: Entry) -> dict[str, Any]:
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


def _finding(finding: Finding, node: str | None) -> dict[str, Any]:
    fields = attrs.asdict(finding, filter=lambda field, _: field.name != "content")
    if finding.symptom is None:
        del fields["symptom"]
    return {"node": node, **fields}


def _block(block: BlockResult) -> dict[str, Any]:
    fields = {"page": block.page, "line": block.line, "language": block.language, "status": block.status}
    optional = {"path": block.path, "reason": block.reason, "missed": block.missed}
    return fields | {name: value for name, value in optional.items() if value}
