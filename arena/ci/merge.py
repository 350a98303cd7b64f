"""This module merges the shards' reports into one.

The merged report passes only if the shards make up one whole run, and that run passed.

Explained as `merge`: When `arena merge` fails.

`arena merge REPORT… [--json] [--output FILE]` joins the shards' reports; a directory stands for the `.json`
files below it. It reads nothing else, so it needs no project. The joined report has the findings of all
shards, and each block with what all shards learnt of it. Each shard's report has a `shard` field, which says
what run it is of and what it was to do. In the joined report, each node's `shard` says where it ran.

It exits 2 if a file cannot be read or is no report, and 1 in these cases:

- A node or a shard failed, or was interrupted, or nothing could run in any shard.
- A shard is missing or repeated, or a report is not a shard's.
- Reports differ in commit, BUILD files, pins, arena, platform, N, or a flag that changes what is checked.
  Uncommitted edits to examples are not compared.
- An artifact has no verdict, is in no shard or in two, or shards disagree on a worktree's artifacts.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.ci.shards import MAX_SHARDS, Manifest
from arena.decoding import JSON
from arena.engine.node import NodeId
from arena.errors import ArenaError
from arena.judge.verdict import strongest
from arena.report.document import SCHEMA
from arena.report.model import VERDICT, Entry, Report, nothing_could_run
from arena.result import BlockResult, Code, Finding, Result, Severity, Status, worst
from arena.text import listed, one_line

_MAX_NAMES_SHOWN = 5


@attrs.frozen(kw_only=True)
class _NodeFields:
    """These are a node's own fields in report.json. Any other field of a node is one of its facts."""

    name: str
    status: Status
    cached: bool
    code: Code | None = None
    reason: str
    seconds: float
    log: str | None = None
    parts: tuple[str, ...] = ()
    runs_code: bool = False
    page: str = ""


@attrs.frozen(kw_only=True)
class _FindingOwner:
    """This field of a finding in report.json names the node that it belongs to."""

    node: str | None


@attrs.frozen(kw_only=True)
class _ReportFields:
    """These are the fields that `arena.report.document` writes."""

    ok: bool
    seconds: float
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    nodes: tuple[_NodeFields, ...]
    findings: tuple[Finding, ...] | None = None
    """Reports from the arena's first release have no findings, so this is None for them."""
    blocks: tuple[BlockResult, ...] | None = None
    overrides: dict[str, str] = attrs.field(factory=dict)
    shard: Manifest | None = None


@attrs.frozen
class ShardReport:
    """A shard report is one report file as `arena merge` has read it."""

    path: Path
    report: Report
    ok: bool
    """This is true if the file claims that its run passed."""
    manifest: Manifest | None
    """This is None if the report was not made by `arena run --shard`."""


_Shards = Sequence[tuple[ShardReport, Manifest]]


def read_reports(paths: list[Path], output: Path | None = None) -> list[ShardReport]:
    """Read report files, and raise ArenaError if any is bad.

    A directory stands for every .json file below it, except `output`.
    """
    files = []
    for path in paths:
        files += _find_report_files(path, output)
    reports = []
    problems = []
    for path in files:
        try:
            reports.append(_parse(path, json.loads(path.read_bytes())))
        except OSError as error:
            problems.append(f"{path}: {error.strerror}.")
        except (ValueError, OverflowError, RecursionError) as error:
            problems.append(f"{path}: not an arena report: {str(error).rstrip('.')}.")
    if problems:
        raise ArenaError(*map(one_line, problems))
    return reports


def _find_report_files(path: Path, output: Path | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    real_output = output and os.path.realpath(output)
    files = []
    for file in path.rglob("*.json"):
        if file.is_file() and os.path.realpath(file) != real_output:
            files.append(file)
    return sorted(files)


def _parse(path: Path, data: Any) -> ShardReport:
    schema = JSON.decode(data, dict[str, Any]).get("schema")
    if schema != SCHEMA:
        raise ValueError(f"its schema is {json.dumps(schema)}, and this arena reads {SCHEMA}")
    document: _ReportFields = JSON.decode(data, _ReportFields)
    manifest = document.shard
    if manifest and not 1 <= manifest.index <= manifest.count <= MAX_SHARDS:
        raise ValueError(f"there is no {manifest}")
    findings: dict[str | None, list[Finding]] = defaultdict(list)
    if document.findings is None:
        document = _upgrade_first_release(document)
        findings[None] = [Finding(severity=Severity.NOTE, message=text) for text in document.warnings]
    for finding, fields in zip(document.findings or (), data.get("findings") or (), strict=True):
        findings[JSON.decode(fields, _FindingOwner).node].append(finding)
    selected = set(manifest.selected if manifest else ())
    entries = []
    for node, fields in zip(document.nodes, data["nodes"], strict=True):
        facts = {name: value for name, value in fields.items() if name not in attrs.fields_dict(_NodeFields)}
        result = Result(
            node.status,
            node.code,
            node.reason,
            node.seconds,
            node.cached,
            facts=facts,
            findings=tuple(findings[node.name]),
        )
        is_selected = node.name in selected
        entries.append(Entry(node.name, result, node.log, is_selected, node.parts, node.runs_code, node.page))
    finding_texts: set[str] = set()
    for group in findings.values():
        finding_texts.update(map(str, group))
    report = Report(
        entries=tuple(entries),
        problems=document.problems,
        notes=tuple(note for note in document.notes if note not in finding_texts),
        findings=tuple(findings[None]),
        blocks=document.blocks,
        seconds=document.seconds,
        facts={"overrides": document.overrides},
    )
    return ShardReport(path, report, document.ok, manifest)


def _upgrade_first_release(document: _ReportFields) -> _ReportFields:
    """Fill in `parts` and `runs_code` from each node's kind, since first-release reports lack them."""
    nodes = []
    for node in document.nodes:
        name = NodeId(node.name)
        parts = (NodeId("lend", name.name),) if name.kind == VERDICT else ()
        nodes.append(attrs.evolve(node, parts=parts, runs_code=name.kind in ("lend", "conform", "race")))
    return attrs.evolve(document, nodes=tuple(nodes))


def merge(reports: Sequence[ShardReport]) -> Report:
    """Return one report of the whole run, with a problem for each fault in the shards' reports."""
    shards = []
    problems = []
    overrides = {}
    block_lists = []
    for shard in reports:
        if shard.manifest:
            shards.append((shard, shard.manifest))
        else:
            problems.append(_describe_non_shard(shard))
        overrides.update(shard.report.facts["overrides"])
        if shard.report.blocks is not None:
            block_lists.append(shard.report.blocks)
    shards.sort(key=lambda pair: pair[1].index)

    entries = _merge_entries(shards)
    notes: list[str] = []
    for shard, manifest in shards:
        problems += _check_one_shard(shard, manifest)
        notes += shard.report.notes
    problems += _check_whole_run(shards, entries)

    facts: dict[str, Any] = {}
    if shards:
        _, first = shards[0]
        facts["shards"] = {"count": first.count, "run": first.run}
    if overrides:
        facts["overrides"] = overrides
    return Report(
        entries=entries,
        problems=tuple(problems),
        notes=tuple(dict.fromkeys(notes)),
        findings=tuple(dict.fromkeys(_merge_findings(shards))),
        blocks=_merge_blocks(block_lists),
        seconds=max((shard.report.seconds for shard in reports), default=0.0),
        facts=facts,
    )


def _merge_findings(shards: _Shards) -> Iterator[Finding]:
    """Yield the findings of all shards. A note is about one shard's machine, so it gets that shard's name."""
    for shard, manifest in shards:
        for finding in shard.report.findings:
            if finding.severity is Severity.NOTE:
                yield attrs.evolve(finding, message=f"{manifest}: {finding.message}")
            else:
                yield finding


def _merge_blocks(block_lists: Sequence[Sequence[BlockResult]]) -> tuple[BlockResult, ...] | None:
    """Return each block's strongest result. A shard lists every block that it sees, and checks only some."""
    if not block_lists:
        return None
    results: dict[tuple[str, int, int], list[BlockResult]] = {}
    for blocks in block_lists:
        # An included part can put several blocks at one place.
        count_at: Counter[tuple[str, int]] = Counter()
        for block in blocks:
            place = (block.page, block.line)
            count_at[place] += 1
            results.setdefault((*place, count_at[place]), []).append(block)
    return tuple(map(strongest, results.values()))


def _merge_entries(shards: _Shards) -> tuple[Entry, ...]:
    """Return one entry for each node.

    If several shards ran the same node, such as a drift node, the worst result wins.
    """
    found: dict[str, list[Entry]] = {}
    for shard, manifest in shards:
        for entry in shard.report.entries:
            result = attrs.evolve(entry.result, facts={**entry.result.facts, "shard": manifest.index})
            found.setdefault(entry.name, []).append(entry._replace(result=result))
    return tuple(map(_choose_worst, found.values()))


def _choose_worst(entries: list[Entry]) -> Entry:
    result_by_index = {str(index): entry.result for index, entry in enumerate(entries)}
    chosen = entries[int(worst(result_by_index))]
    return chosen._replace(selected=any(entry.selected for entry in entries))


def _describe_non_shard(shard: ShardReport) -> str:
    why = "; ".join(shard.report.problems) or "it was not made by arena run --shard"
    return f"{shard.path} is not the report of a finished shard: {why}"


def _check_one_shard(shard: ShardReport, manifest: Manifest) -> Iterator[str]:
    """Yield what is wrong with one report by itself."""
    report = shard.report
    for problem in report.problems:
        yield f"{manifest}: {problem}"
    expected = list(manifest.selected)
    for entry in report.selected:
        expected += entry.parts
    ended = {entry.name for entry in report.entries if entry.result.code is not Code.INTERRUPTED}
    missing = [name for name in expected if name not in ended]
    if missing:
        yield f"{manifest} has no verdict on {listed(missing, _MAX_NAMES_SHOWN)}"
    if report.ok and not shard.ok:
        yield f"{manifest} says that it failed, and not why"


def _check_whole_run(shards: _Shards, entries: Sequence[Entry]) -> list[str]:
    """Return the reasons why the shards are not one whole run.

    Each check runs only if the earlier ones passed, because it relies on them.
    """
    if not shards:
        return ["there is no report of a shard"]
    problems = list(_check_same_run(shards))
    if not problems:
        problems = list(_check_each_shard_once(shards))
    if not problems:
        problems = [*_check_each_target_once(shards), *_check_something_ran(shards, entries)]
    return problems


def _check_same_run(shards: _Shards) -> Iterator[str]:
    first_shard, first_manifest = shards[0]
    expected = {"number of shards": first_manifest.count, **first_manifest.run}
    for shard, manifest in shards[1:]:
        found = {"number of shards": manifest.count, **manifest.run}
        for name in expected | found:
            if expected.get(name) != found.get(name):
                values = f"{json.dumps(found.get(name))}, not {json.dumps(expected.get(name))}"
                yield f"{shard.path} is of another run than {first_shard.path}: {name}: {values}"


def _check_each_shard_once(shards: _Shards) -> Iterator[str]:
    count = shards[0][1].count
    for index in range(1, count + 1):
        paths = [str(shard.path) for shard, manifest in shards if manifest.index == index]
        if not paths:
            yield f"shard {index}/{count} is missing"
        elif len(paths) > 1:
            yield f"shard {index}/{count} is there more than once: {listed(paths, _MAX_NAMES_SHOWN)}"


def _check_each_target_once(shards: _Shards) -> Iterator[str]:
    """Yield a problem if a target is in no shard or in several, or if shards disagree on a worktree."""
    seen: set[str] = set()
    for _, manifest in shards:
        for names in manifest.worktrees.values():
            seen.update(names)
    taken: Counter[str] = Counter()
    for shard, manifest in shards:
        reported = seen & shard.report.by_name.keys()
        taken.update(reported.union(manifest.share))
    missing = sorted(seen - taken.keys())
    if missing:
        yield f"no shard has {listed(missing, _MAX_NAMES_SHOWN)}"
    repeated = sorted(name for name, times in taken.items() if times > 1)
    if repeated:
        yield f"more than one shard has {listed(repeated, _MAX_NAMES_SHOWN)}"
    first_by_worktree: dict[str, Manifest] = {}
    for _, manifest in shards:
        for worktree, names in manifest.worktrees.items():
            first = first_by_worktree.setdefault(worktree, manifest)
            disputed = sorted(set(names) ^ set(first.worktrees[worktree]))
            if disputed:
                yield (
                    f"{first} and {manifest} disagree on the artifacts of worktree {worktree}:"
                    f" {listed(disputed, _MAX_NAMES_SHOWN)}. Is it synced in both?"
                )


def _check_something_ran(shards: _Shards, entries: Sequence[Entry]) -> Iterator[str]:
    if not entries and not shards[0][1].run.get("--changed-since"):
        yield "no shard selected anything, so nothing was checked"
    elif entries and nothing_could_run(entries):
        yield "nothing could run in any shard"
