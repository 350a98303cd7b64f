"""One report from those of the shards. It passes only if they are one whole run, and that run passed.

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

from arena.ci.shards import MOST_SHARDS, Manifest
from arena.decoding import JSON
from arena.engine.node import NodeId
from arena.errors import ArenaError
from arena.judge.verdict import strongest
from arena.report.document import SCHEMA
from arena.report.model import VERDICT, Entry, Report, nothing_could_run
from arena.result import BlockResult, Code, Finding, Result, Severity, Status, worst
from arena.text import listed, one_line

_SHOWN = 5


@attrs.frozen(kw_only=True)
class _Node:
    """A node's own fields in report.json. The others are its facts."""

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
class _Owner:
    node: str | None


@attrs.frozen(kw_only=True)
class _Document:
    """What `arena.report.document` writes."""

    ok: bool
    seconds: float
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    nodes: tuple[_Node, ...]
    findings: tuple[Finding, ...] | None = None
    """None in the reports of the first release."""
    blocks: tuple[BlockResult, ...] | None = None
    overrides: dict[str, str] = attrs.field(factory=dict)
    shard: Manifest | None = None


@attrs.frozen
class ShardReport:
    path: Path
    report: Report
    ok: bool
    """What the file claims."""
    manifest: Manifest | None
    """None if the report is of no shard."""


_Shards = Sequence[tuple[ShardReport, Manifest]]


def read_reports(paths: list[Path], output: Path | None = None) -> list[ShardReport]:
    """A folder stands for every .json file below it but `output`. Raises ArenaError for bad ones."""
    reports, problems = [], []
    for path in (file for given in paths for file in _files(given, output)):
        try:
            reports.append(_parse(path, json.loads(path.read_bytes())))
        except OSError as error:
            problems.append(f"{path}: {error.strerror}.")
        except (ValueError, OverflowError, RecursionError) as error:
            problems.append(f"{path}: not an arena report: {str(error).rstrip('.')}.")
    if problems:
        raise ArenaError(*map(one_line, problems))
    return reports


def _files(path: Path, output: Path | None) -> list[Path]:
    if not path.is_dir():
        return [path]
    written = output and os.path.realpath(output)
    found = (file for file in path.rglob("*.json") if file.is_file())
    return sorted(file for file in found if os.path.realpath(file) != written)


def _parse(path: Path, data: Any) -> ShardReport:
    if (schema := JSON.decode(data, dict[str, Any]).get("schema")) != SCHEMA:
        raise ValueError(f"its schema is {json.dumps(schema)}, and this arena reads {SCHEMA}")
    document: _Document = JSON.decode(data, _Document)
    if (manifest := document.shard) and not 1 <= manifest.index <= manifest.count <= MOST_SHARDS:
        raise ValueError(f"there is no {manifest}")
    findings: dict[str | None, list[Finding]] = defaultdict(list)
    if document.findings is None:
        document = _upgraded(document)
        findings[None] = [Finding(severity=Severity.NOTE, message=text) for text in document.warnings]
    for finding, fields in zip(document.findings or (), data.get("findings") or (), strict=True):
        findings[JSON.decode(fields, _Owner).node].append(finding)
    selected = set(manifest.selected if manifest else ())
    entries = []
    for node, fields in zip(document.nodes, data["nodes"], strict=True):
        facts = {name: value for name, value in fields.items() if name not in attrs.fields_dict(_Node)}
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
    told = {str(finding) for group in findings.values() for finding in group}
    report = Report(
        entries=tuple(entries),
        problems=document.problems,
        notes=tuple(note for note in document.notes if note not in told),
        findings=tuple(findings[None]),
        blocks=document.blocks,
        seconds=document.seconds,
        facts={"overrides": document.overrides},
    )
    return ShardReport(path, report, document.ok, manifest)


def _upgraded(document: _Document) -> _Document:
    """In the first release's reports, only a node's kind tells its `parts` and `runs_code`."""
    nodes = []
    for node in document.nodes:
        name = NodeId(node.name)
        parts = (NodeId("lend", name.name),) if name.kind == VERDICT else ()
        nodes.append(attrs.evolve(node, parts=parts, runs_code=name.kind in ("lend", "conform", "race")))
    return attrs.evolve(document, nodes=tuple(nodes))


def merge(reports: Sequence[ShardReport]) -> Report:
    shards = sorted(((each, each.manifest) for each in reports if each.manifest), key=lambda s: s[1].index)
    entries = _entries(shards)
    problems = [_not_a_shard(each) for each in reports if not each.manifest]
    problems += [problem for shard, manifest in shards for problem in _own_problems(shard, manifest)]
    # Each check means something only once those before it hold.
    problems += (
        [*_from_other_runs(shards)]
        or [*_missing_or_repeated(shards)]
        or [*_unaccounted(shards), *_nothing_ran(shards, entries)]
    )
    overrides = {name: path for each in reports for name, path in each.report.facts["overrides"].items()}
    first = shards[0][1] if shards else None
    return Report(
        entries=entries,
        problems=tuple(problems),
        notes=tuple(dict.fromkeys(note for shard, _ in shards for note in shard.report.notes)),
        findings=tuple(dict.fromkeys(_findings(shards))),
        blocks=_blocks([each.report.blocks for each in reports if each.report.blocks is not None]),
        seconds=max((each.report.seconds for each in reports), default=0.0),
        facts=({"shards": {"count": first.count, "run": first.run}} if first else {})
        | ({"overrides": overrides} if overrides else {}),
    )


def _findings(shards: _Shards) -> Iterator[Finding]:
    """A note is about one shard's machine, and any other finding about the project."""
    for shard, manifest in shards:
        for found in shard.report.findings:
            is_note = found.severity is Severity.NOTE
            yield attrs.evolve(found, message=f"{manifest}: {found.message}") if is_note else found


def _blocks(of_shards: Sequence[Sequence[BlockResult]]) -> tuple[BlockResult, ...] | None:
    """Each shard lists every block that it can see, and has checked some."""
    found: dict[tuple[str, int, int], list[BlockResult]] = {}
    for blocks in of_shards:
        # An included part can put several blocks at one place.
        seen: Counter[tuple[str, int]] = Counter()
        for block in blocks:
            seen[block.page, block.line] += 1
            found.setdefault((block.page, block.line, seen[block.page, block.line]), []).append(block)
    return tuple(map(strongest, found.values())) if of_shards else None


def _entries(shards: _Shards) -> tuple[Entry, ...]:
    """Several shards may need one node, such as a drift node. The worst of its results stands."""
    found: dict[str, list[Entry]] = {}
    for shard, manifest in shards:
        for entry in shard.report.entries:
            result = attrs.evolve(entry.result, facts={**entry.result.facts, "shard": manifest.index})
            found.setdefault(entry.name, []).append(entry._replace(result=result))
    return tuple(map(_worst, found.values()))


def _worst(entries: list[Entry]) -> Entry:
    chosen = entries[int(worst({str(number): entry.result for number, entry in enumerate(entries)}))]
    return chosen._replace(selected=any(entry.selected for entry in entries))


def _not_a_shard(shard: ShardReport) -> str:
    why = "; ".join(shard.report.problems) or "it was not made by arena run --shard"
    return f"{shard.path} is not the report of a finished shard: {why}"


def _own_problems(shard: ShardReport, manifest: Manifest) -> Iterator[str]:
    """What is wrong with one report by itself."""
    report = shard.report
    yield from (f"{manifest}: {problem}" for problem in report.problems)
    due = [*manifest.selected, *(part for entry in report.selected for part in entry.parts)]
    ended = {entry.name for entry in report.entries if entry.result.code is not Code.INTERRUPTED}
    if missing := [name for name in due if name not in ended]:
        yield f"{manifest} has no verdict on {listed(missing, _SHOWN)}"
    if report.ok and not shard.ok:
        yield f"{manifest} says that it failed, and not why"


def _from_other_runs(shards: _Shards) -> Iterator[str]:
    if not shards:
        yield "there is no report of a shard"
    for shard, manifest in shards[1:]:
        ours, theirs = ({"number of shards": each.count, **each.run} for each in (shards[0][1], manifest))
        for name in dict.fromkeys([*ours, *theirs]):
            if ours.get(name) != theirs.get(name):
                values = f"{json.dumps(theirs.get(name))}, not {json.dumps(ours.get(name))}"
                yield f"{shard.path} is of another run than {shards[0][0].path}: {name}: {values}"


def _missing_or_repeated(shards: _Shards) -> Iterator[str]:
    count = shards[0][1].count
    for index in range(1, count + 1):
        paths = [str(shard.path) for shard, manifest in shards if manifest.index == index]
        if not paths:
            yield f"shard {index}/{count} is missing"
        elif paths[1:]:
            yield f"shard {index}/{count} is there more than once: {listed(paths, _SHOWN)}"


def _unaccounted(shards: _Shards) -> Iterator[str]:
    """Each shard says what it saw of its worktrees, and what of that it took."""
    seen = {name for _, manifest in shards for names in manifest.worktrees.values() for name in names}
    taken = Counter(
        name
        for shard, manifest in shards
        for name in {*manifest.share, *(seen & shard.report.by_name.keys())}
    )
    if missing := sorted(seen - taken.keys()):
        yield f"no shard has {listed(missing, _SHOWN)}"
    if repeated := sorted(name for name, times in taken.items() if times > 1):
        yield f"more than one shard has {listed(repeated, _SHOWN)}"
    first_to_see: dict[str, Manifest] = {}
    for _, manifest in shards:
        for worktree, names in manifest.worktrees.items():
            first = first_to_see.setdefault(worktree, manifest)
            if odd := sorted({*names} ^ {*first.worktrees[worktree]}):
                yield (
                    f"{first} and {manifest} disagree on the artifacts of worktree {worktree}:"
                    f" {listed(odd, _SHOWN)}. Is it synced in both?"
                )


def _nothing_ran(shards: _Shards, entries: Sequence[Entry]) -> Iterator[str]:
    if not entries and not shards[0][1].run.get("--changed-since"):
        yield "no shard selected anything, so nothing was checked"
    elif entries and nothing_could_run(entries):
        yield "nothing could run in any shard"
