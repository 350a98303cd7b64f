"""This module splits a run into shards, and writes the manifest that `arena merge` checks.

It also says what each shard's CI job needs.

The shards that hold a worktree follow from the BUILD files alone, since a job must know what to sync before
it can see what a generator makes. Only the shards that hold a worktree need to agree on its artifacts.

Explained as `shards`: How `--shard K/N` and `arena matrix` divide a run.

`arena run --shard K/N` runs one of N parts, for N up to 256. Every artifact and conformance suite is in
exactly one.

- A worktree whose targets use a prepare step stays whole, so the step runs once. Any other is spread: its
  named targets over the lightest shards, and what it generates evenly over all.
- Which shards hold a worktree follows from the BUILD files alone. Syncs, tools, timings and the selection
  have no say.
- Adding an example moves few others, so each shard's cache stays useful.
- Shard 1 carries coverage, the drift of files that no artifact runs, and quotes on the pages of another
  checkout.

The balance is by count, not time, and in a worktree that stays whole a generator is taken for ten artifacts.
A shard fails, as any run does, if it has artifacts and none of them can run. A selector or tag that only a
synced worktree can match is an error in the shards that lack it; names, globs and addresses always work.

`arena matrix [--shards N]` prints `{"include": [...]}` on one line, by default with one job for each
worktree. It needs no sync or toolchain. Each job has `shard`, `index`, `worktrees`, `tools` and `key`.

`worktrees` is what to sync: the shard's own, and those that they depend on. Shard 1 also lists the worktrees
that pages quote, or all of them if a pinned or outside checkout has `pages`. Race lanes have no part in the
matrix.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena import __version__
from arena.ci.base_checkout import find_head_commit
from arena.ci.key import PortableKeys, is_fetched, is_projects_own, with_needed_worktrees
from arena.config.model import BuildFile, LendSpec
from arena.engine.node import Node, NodeId, closure
from arena.engine.tools import PYTHON, is_relative
from arena.errors import ArenaError
from arena.report.model import Report
from arena.targets.artifacts import variants
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of
from arena.text import digest
from arena.workspace.checkout import Checkout

# This shard carries coverage, and the drift nodes that no artifact's shard can judge.
PAGES_SHARD = 1
# To balance the shards, a generator is presumed to make this many artifacts.
_GENERATOR_WEIGHT = 10
# GitHub refuses a larger matrix.
MAX_SHARDS = 256


@attrs.frozen
class ShardAssignment:
    """An assignment names the shards that hold one worktree."""

    named: tuple[int, ...] = ()
    """This holds one shard number for each target that the worktree's BUILD file names."""
    generated: tuple[int, ...] = ()
    """The worktree's generated artifacts are spread over these shards, in turn."""

    @property
    def shards(self) -> list[int]:
        return sorted({*self.named, *self.generated})


class Split:
    """A split says which of `count` shards runs each target of a plan."""

    def __init__(self, plan: Plan, count: int) -> None:
        if count > MAX_SHARDS:
            raise ArenaError(f"expected at most {MAX_SHARDS} shards, found {count}.")
        named: dict[str, list[NodeId]] = {name: [] for name in plan.trees}
        generated: dict[str, list[NodeId]] = {name: [] for name in plan.trees}
        for node in plan.targets:
            if not node.default or not node.worktree:
                continue
            if is_generated(node):
                generated[node.worktree].append(node.id)
            else:
                named[node.worktree].append(node.id)
        named_counts = {name: len(ids) for name, ids in named.items()}
        self.assignments = assign_worktrees(plan.project.builds, named_counts, count)
        self.targets: dict[str, dict[NodeId, int]] = {}
        """This maps each worktree to its targets, and each target to its shard."""
        self._shard_by_artifact = {}
        for name, assignment in self.assignments.items():
            shard_by_target = deal_targets(named[name], assignment.named)
            shard_by_target |= deal_targets(generated[name], assignment.generated)
            self.targets[name] = shard_by_target
            for node_id, shard in shard_by_target.items():
                self._shard_by_artifact[artifact_of(plan.nodes[node_id])] = shard

    def worktrees(self, shard: int) -> list[str]:
        """Return the worktrees that are wholly or partly assigned to `shard`."""
        return [name for name, assigned in self.assignments.items() if shard in assigned.shards]

    def share(self, shard: int) -> list[NodeId]:
        """Return the targets that a shard runs, sorted."""
        share = []
        for shard_by_target in self.targets.values():
            for node_id, assigned_shard in shard_by_target.items():
                if assigned_shard == shard:
                    share.append(node_id)
        return sorted(share)

    def shard_of(self, node: Node) -> int:
        if artifact_of(node):
            return self._shard_by_artifact[artifact_of(node)]
        if not node.worktree or quotes_of(node):
            return PAGES_SHARD
        if node.id in self.targets[node.worktree]:
            return self.targets[node.worktree][node.id]
        return min(self.assignments[node.worktree].shards, default=1)


def is_generated(node: Node) -> bool:
    artifact = artifact_of(node)
    return bool(artifact and artifact.spec.each)


def assign_worktrees(
    builds: Mapping[str, BuildFile], named_counts: Mapping[str, int], count: int
) -> dict[str, ShardAssignment]:
    """Return the shards of each worktree, given how many targets its BUILD file names.

    A worktree with a prepare step stays whole. Such worktrees are placed first, the heaviest on the lightest
    shard. The targets of the other worktrees then even out the load.
    """
    loads = dict.fromkeys(range(1, count + 1), 0)

    def load_lightest_shard(weight: int) -> int:
        lightest = min(loads, key=loads.__getitem__)
        loads[lightest] += weight
        return lightest

    def weigh(name: str) -> int:
        return named_counts[name] + _GENERATOR_WEIGHT * _count_generators(builds[name])

    assignments = {}
    kept_whole = [name for name in sorted(builds) if _shares_a_prepare_step(builds[name])]
    for name in sorted(kept_whole, key=weigh, reverse=True):
        shard = load_lightest_shard(weigh(name))
        generated = (shard,) if _count_generators(builds[name]) else ()
        assignments[name] = ShardAssignment((shard,) * named_counts[name], generated)

    spread = sorted(builds.keys() - assignments.keys())
    target_count = sum(named_counts[name] for name in spread)
    # The places are sorted, so that a worktree's targets lie in as few shards as possible.
    places = iter(sorted(load_lightest_shard(1) for _ in range(target_count)))
    # A generator may make any number of artifacts, so it is spread over every shard.
    rotation = sorted(loads, key=loads.__getitem__)
    for name in spread:
        named = tuple(itertools.islice(places, named_counts[name]))
        if _count_generators(builds[name]):
            assignments[name] = ShardAssignment(named, tuple(rotation))
            rotation = [*rotation[1:], rotation[0]]
        else:
            assignments[name] = ShardAssignment(named)
    return dict(sorted(assignments.items()))


def deal_targets(names: Sequence[NodeId], shards: Sequence[int]) -> dict[NodeId, int]:
    """Map each of `names` to one of `shards`, so that every shard gets its share.

    Each name ranks the shards by a hash, and takes the best one that has room. Assigning by position would
    move half the names when one is added, away from the caches that hold them.
    """
    room = Counter(itertools.islice(itertools.cycle(shards), len(names)))
    dealt = {}
    for name in sorted(names, key=digest):
        preferences = [(digest(f"{shard} {name}"), shard) for shard in room if room[shard] > 0]
        _, preferred = max(preferences)
        dealt[name] = preferred
        room[preferred] -= 1
    return dealt


def _shares_a_prepare_step(build: BuildFile) -> bool:
    lends = [spec for spec in build.targets if isinstance(spec, LendSpec)]
    specs = [*build.targets, *variants(lends)]
    return any(getattr(spec, "prepare", ()) for spec in specs)


def _count_generators(build: BuildFile) -> int:
    return sum(isinstance(spec, LendSpec) and bool(spec.each) for spec in build.targets)


@attrs.frozen(kw_only=True)
class Manifest:
    """A manifest is the `shard` field of a report. It says what the shard was to do, and in which run."""

    index: int
    count: int
    run: dict[str, Any]
    """All shards of one run have these facts in common."""
    worktrees: dict[str, tuple[str, ...]]
    """This lists every target of each worktree that is wholly or partly assigned to this shard."""
    share: tuple[str, ...]
    """These targets are assigned to this shard."""
    selected: tuple[str, ...]
    """The shard was to run these nodes."""

    def __str__(self) -> str:
        return f"shard {self.index}/{self.count}"


class Shard:
    """A shard is the part of a run that `--shard K/N` selects."""

    def __init__(self, session: Session, index: int, count: int) -> None:
        self._session = session
        self._index = index
        self._count = count
        self._split = Split(session.plan, count)

    def __str__(self) -> str:
        return f"shard {self._index}/{self._count}"

    def select_share(self, selected: Sequence[NodeId]) -> list[NodeId]:
        """Return the nodes that this shard runs for the selection `selected`."""
        plan = self._session.plan
        ids = dict.fromkeys([*selected, *_find_quotes_on_fetched_pages(plan, selected)])
        return [node_id for node_id in ids if self._split.shard_of(plan.nodes[node_id]) == self._index]

    def with_manifest(self, report: Report, selected: Sequence[str], selection: Mapping[str, Any]) -> Report:
        """Add this shard's manifest to a report. `selection` holds the arguments that all shards share."""
        plan = self._session.plan
        split = self._split
        worktrees = split.worktrees(self._index)
        manifest = Manifest(
            index=self._index,
            count=self._count,
            run={**_identify_run(plan), **selection},
            worktrees={name: tuple(sorted(split.targets[name])) for name in worktrees},
            share=tuple(split.share(self._index)),
            selected=tuple(selected),
        )
        report = attrs.evolve(report, facts={**report.facts, "shard": attrs.asdict(manifest)})
        # The placeholder for an unsynced generator is `not-run` in only one shard, so the other shards must
        # report the missing worktree too.
        unknown = []
        for name in worktrees:
            absent = plan.trees[name].absent
            if absent and len(split.assignments[name].generated) > 1:
                unknown.append(f"{self} cannot tell its share of worktree {name}: {absent}")
        if self._session.options.require:
            return attrs.evolve(report, problems=(*report.problems, *unknown))
        return attrs.evolve(report, notes=(*report.notes, *unknown))


def _find_quotes_on_fetched_pages(plan: Plan, selected: Sequence[NodeId]) -> list[NodeId]:
    """Return the drift nodes of the selected artifacts whose quotes are on other worktrees' pages.

    An artifact's shard need not have those pages, so shard 1 judges their quotes.
    """
    drift_nodes = []
    for node_id in selected:
        node = plan.nodes[node_id]
        if not artifact_of(node):
            continue
        checkout = plan.checkouts[node.worktree].quoted
        for need in node.needs:
            quotes = quotes_of(plan.nodes[need])
            if not all(_has_page(plan, checkout, quote.page) for quote in quotes):
                drift_nodes.append(need)
    return drift_nodes


def _has_page(plan: Plan, checkout: Checkout, page: Path) -> bool:
    """Return whether a shard that has synced `checkout` has `page`."""
    # Only a pinned checkout counts, because a local directory may hold `.arena/`, and so the checkouts of
    # other worktrees.
    return is_projects_own(plan.project, page) or (bool(checkout.pin) and page.is_relative_to(checkout.path))


def _identify_run(plan: Plan) -> dict[str, Any]:
    """Return the facts that must be equal in all shards of one run, apart from its arguments."""
    project = plan.project
    arena = plan.code.key.parts
    builds = [attrs.evolve(build, path=Path()) for build in project.builds.values()]
    pins = [(checkout.run.pin, checkout.quoted.pin) for checkout in plan.checkouts.values()]
    return {
        "commit": find_head_commit(project.root),
        "targets and pins": digest(ascii((builds, project.site, pins)))[:12],
        "arena": f"{__version__} {digest(ascii(arena))[:12]}",
        "platform": arena["platform"],
    }


def build_matrix(plan: Plan, count: int | None) -> dict[str, Any]:
    """Return a CI matrix of `count` jobs, or by default of one job for each worktree."""
    if not count:
        worktrees = {node.worktree for node in plan.targets if node.default}
        count = min(len(worktrees) or 1, MAX_SHARDS)
    split = Split(plan, count)
    keys = PortableKeys(plan)
    return {"include": [_describe_job(plan, split, keys, index, count) for index in range(1, count + 1)]}


def _describe_job(plan: Plan, split: Split, keys: PortableKeys, index: int, count: int) -> dict[str, Any]:
    """Return one row of the matrix, which says what a shard's job must sync and install."""
    own_worktrees = split.worktrees(index)
    share = set(split.share(index))
    to_sync = set(with_needed_worktrees(plan, own_worktrees))
    if index == PAGES_SHARD:
        to_sync |= _find_worktrees_for_pages(plan)
    # A shard that is assigned part of a generator may get any of its artifacts.
    generating = [name for name in own_worktrees if index in split.assignments[name].generated]
    possible = list(share)
    for node in plan.targets:
        if is_generated(node) and node.worktree in generating:
            possible.append(node.id)
    tools = set()
    for node_id in closure(plan.nodes, possible):
        for tool in plan.nodes[node_id].inputs.tools:
            if not is_relative(tool.word):
                tools.add(tool.word)
    # Which of a pinned generator's artifacts fall to this shard is not known before a sync.
    fetched = [name for name in own_worktrees if is_fetched(plan.trees[name]) or plan.trees[name].absent]
    return {
        "shard": f"{index}/{count}",
        "index": index,
        "worktrees": sorted(to_sync),
        "tools": sorted(tools - {PYTHON}),
        "key": keys.of_all(share, fetched).digest,
    }


def _find_worktrees_for_pages(plan: Plan) -> set[str]:
    """Return the worktrees without which coverage would have to guess, or a drift node would not run."""
    if not plan.has_pages:
        return set()
    with_pages = [checkout for checkout in plan.checkouts.values() if checkout.build.worktree.pages]
    for worktree in with_pages:
        if worktree.quoted.absent or not is_projects_own(plan.project, worktree.quoted.path):
            # This worktree's pages may not be checked out yet, so assume that they quote every worktree.
            return set(plan.trees)
    quoted = {quote.worktree for quote in plan.quoted.scan.quotes if quote.worktree}
    return quoted | {checkout.name for checkout in with_pages}
