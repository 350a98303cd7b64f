"""This module formats a report as the JSON that `.arena/report.json` holds and `--json` prints.

Explained as `report-json`: The fields of `.arena/report.json`.

- `schema`: `1`. Fields may be added without changing it.
- `ok`: Whether the run passed: no node failed, and there is no problem.
- `seconds`: The run's wall time.
- `problems`: Why the run failed apart from its nodes: bad input, an interrupt, nothing could run.
- `notes`: Texts: how the run was made, and trouble with the machine.
- `warnings`: Texts: the warnings that are not accepted, and the notes that belong to no node, such as trouble
  with the store.
- `findings`: Every error, warning and note as data.
- `blocks`: Only if there are pages: one entry for each code block.
- `overrides`: Only if there are any: each variable that put a directory in place of a worktree, and the
  directory.
- `against`, `changed_since`, `shard`, `shards`: Only under those flags, and from `arena merge`.
- `nodes`: The selected nodes and those that they needed, one a line.

A finding has these:

- `node`: The task that found it, or `null` for the run itself.
- `severity`, `code`: `error`, `warning` or `note`, and what sort it is. A note's code may be `null`.
- `page`, `line`: Where it is, relative to the project root. `""` is nowhere, and line 0 the whole file.
- `message`, `diff`: One line for a person, and a diff or traceback, which may be empty.
- `symptom`: Only for a block: its `statement` and `block_line`, the `failure` (an exception's type, or a word
  such as `mismatch`), `is_likely_bug`, `can_update`, `follows_error`, and the `lack` with its `kind` and
  `name`.
- `accepted`: Whether the accepted list has it.

A block has `page`, `line`, `language` and `status`. Where they apply, it also has `path` (the file that it
quotes), `reason` and `missed` (the numbers of the lines in `path`, or else in `page`, that did not run).

Where several artifacts or shards check one block, a failure stands, and otherwise the strongest evidence. An
excerpt has the status of the block that it repeats.

Every node has these:

- `name`: The task's name, such as `lend:go-capture`.
- `status`: `passed`, `failed`, `known` or `not-run`.
- `cached`: Whether a record or a stamp stood in for running it.
- `code`: Why it is not a pass, such as `deadline`; else `null`.
- `reason`: One line for a person. Its wording may change.
- `seconds`: How long it took when it ran. A verdict has the sum of its lend and its drift.
- `log`: Its log, relative to the project root, or `null`.

Some nodes have more:

- `parts`, for a verdict: the nodes whose results it combines.
- `page`, for a page's lend and verdict: the page, relative to the project root.
- `runs_code`: `true` for a node that starts the project's code.
- `proved`, for a passed lend and its verdict: `contact`, `expect`, or with no service `exit`.
- `reads` and `sandbox`, for a lend: `checked` or `not checked`; `namespaces`, `landlock` or `none`.
- `cause`: the prepare step or build that stopped the node.
- `baseline`, `baseline_reason`, `baseline_log` and `rounds` under `--against`; `audit` and `suspects` under
  `--audit`; `shard` in a merged report.
- `quoted_and_run`, `quoted_not_run` and `run_not_quoted`, for `coverage`: lists of `<worktree>:<path>`. "Run"
  means that an artifact lists the file. `executed_pages` and `not_code` are counted apart.
- `presumed`, `unaccounted` and `no_gate`, for `coverage`: the files that only an absent worktree's pattern
  covers; that are neither run nor exempt; that are exempt with `gate = "none"`. `exempt` has each exempt file
  with its code, and `unread` the pages that could not be read.
- `cases`, for a conformance suite: each case and its outcome.
- `lane`, `verdict`, `defects`, `files`, `unexercised`, `runs`, `parallelism`, `perturbed`, `excused` and
  `excuses`, for a race target: as `arena races --json` gives them.
"""

import contextlib
import functools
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
        text += _format_blocks(report.blocks)
    text += _format_list("nodes", map(_describe_node, report.entries))
    # A GitHub runner would obey `##[` when the report is printed. The escape has the same value in JSON.
    return f"{text}}}\n".replace("##[", "#\\u0023[")


@functools.lru_cache(maxsize=1)
def _format_blocks(blocks: tuple[BlockResult, ...]) -> str:
    """Format the report's `blocks` field.

    The result is cached, since the report that is stored for a replay has the same blocks.
    """
    return _format_list("blocks", map(_describe_block, blocks))


def _format_list(name: str, items: Iterable[Mapping[str, Any]]) -> str:
    lines = ",".join(f"\n  {json.dumps(item)}" for item in items)
    return f', "{name}": [{lines}]'


def save_report(report: Report, state: Path) -> None:
    write_atomically(state / REPORT_FILE, to_json(report).encode())


@contextlib.contextmanager
def refusals_reported() -> Iterator[None]:
    """Write a failed report if bad input stops a run, so that the previous run's report does not remain."""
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
    fields: dict[str, Any] = {
        "page": block.page,
        "line": block.line,
        "language": block.language,
        "status": block.status,
    }
    for name, value in (("path", block.path), ("reason", block.reason), ("missed", block.missed)):
        if value:
            fields[name] = value
    return fields
