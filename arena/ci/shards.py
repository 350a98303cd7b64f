"""Shards: which has which target, what its CI job needs, and the manifest that `arena merge` checks.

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
from arena.ci.base_checkout import head_of
from arena.ci.key import PortableKeys, is_fetched, is_projects_own, reach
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

# It carries coverage, and the drift nodes that no artifact's shard can judge.
PAGES_SHARD = 1
_PRESUMED_FOR_A_GENERATOR = 10
# GitHub refuses a larger matrix.
MOST_SHARDS = 256


@attrs.frozen
class ShardAssignment:
    """The shards that hold one worktree."""

    named: tuple[int, ...] = ()
    """A shard for each target that its BUILD file names."""
    generated: tuple[int, ...] = ()
    """The shards over which the artifacts that it generates are spread, in turn."""

    @property
    def shards(self) -> list[int]:
        return sorted({*self.named, *self.generated})


class Split:
    def __init__(self, plan: Plan, count: int) -> None:
        if count > MOST_SHARDS:
            raise ArenaError(f"expected at most {MOST_SHARDS} shards, found {count}.")
        named: dict[str, list[NodeId]] = {name: [] for name in plan.trees}
        generated: dict[str, list[NodeId]] = {name: [] for name in plan.trees}
        for node in plan.targets:
            if node.default and node.worktree:
                (generated if is_generated(node) else named)[node.worktree].append(node.id)
        self.assignments = assign(plan.project.builds, {name: len(ids) for name, ids in named.items()}, count)
        self.targets = {
            name: deal(named[name], assigned.named) | deal(generated[name], assigned.generated)
            for name, assigned in self.assignments.items()
        }
        """Each worktree's targets, and the shard of each."""
        self._of_artifact = {
            artifact_of(plan.nodes[node_id]): shard
            for ids in self.targets.values()
            for node_id, shard in ids.items()
        }

    def worktrees(self, shard: int) -> list[str]:
        return [name for name, assigned in self.assignments.items() if shard in assigned.shards]

    def share(self, shard: int) -> list[NodeId]:
        return sorted(node for nodes in self.targets.values() for node, at in nodes.items() if at == shard)

    def shard_of(self, node: Node) -> int:
        if artifact_of(node):
            return self._of_artifact[artifact_of(node)]
        if not node.worktree or quotes_of(node):
            return PAGES_SHARD
        return self.targets[node.worktree].get(node.id) or min(
            self.assignments[node.worktree].shards, default=1
        )


def is_generated(node: Node) -> bool:
    artifact = artifact_of(node)
    return bool(artifact and artifact.spec.each)


def assign(
    builds: Mapping[str, BuildFile], named: Mapping[str, int], count: int
) -> dict[str, ShardAssignment]:
    """Whole worktrees first, the heaviest on the lightest shard. The others then level the load."""
    loads = dict.fromkeys(range(1, count + 1), 0)

    def take(weight: int) -> int:
        lightest = min(loads, key=loads.__getitem__)
        loads[lightest] += weight
        return lightest

    weights = {name: named[name] + _PRESUMED_FOR_A_GENERATOR * _generators(builds[name]) for name in builds}
    assigned = {}
    whole = [name for name in sorted(builds) if _shares_a_prepare_step(builds[name])]
    for name in sorted(whole, key=lambda name: -weights[name]):
        shard = take(weights[name])
        assigned[name] = ShardAssignment(
            (shard,) * named[name], (shard,) if _generators(builds[name]) else ()
        )
    loose = sorted(builds.keys() - assigned.keys())
    # Sorted, so that a worktree's targets lie in as few shards as may be.
    free = iter(sorted(take(1) for name in loose for _ in range(named[name])))
    # A generator may make any number, so it is spread over every shard.
    cycle = sorted(loads, key=loads.__getitem__)
    for name in loose:
        own = tuple(itertools.islice(free, named[name]))
        assigned[name] = ShardAssignment(own, tuple(cycle) if _generators(builds[name]) else ())
        cycle = [*cycle[1:], cycle[0]] if _generators(builds[name]) else cycle
    return dict(sorted(assigned.items()))


def deal(names: Sequence[NodeId], shards: Sequence[int]) -> dict[NodeId, int]:
    """Give each of `shards` its share of `names`. Each name prefers the shards in an order of its own.

    Dealing by position would move half the names when one is added, away from the caches that hold them.
    """
    room = Counter(itertools.islice(itertools.cycle(shards), len(names)))
    dealt = {}
    for name in sorted(names, key=digest):
        dealt[name] = shard = max((digest(f"{shard} {name}"), shard) for shard in +room)[1]
        room[shard] -= 1
    return dealt


def _shares_a_prepare_step(build: BuildFile) -> bool:
    specs = [*build.targets, *variants(it for it in build.targets if isinstance(it, LendSpec))]
    return any(getattr(spec, "prepare", ()) for spec in specs)


def _generators(build: BuildFile) -> int:
    return sum(isinstance(spec, LendSpec) and bool(spec.each) for spec in build.targets)


@attrs.frozen(kw_only=True)
class Manifest:
    """The `shard` field of a report."""

    index: int
    count: int
    run: dict[str, Any]
    """What all shards of one run have in common."""
    worktrees: dict[str, tuple[str, ...]]
    """Every target of each worktree that this shard has a part in."""
    share: tuple[str, ...]
    """Those of them that are this shard's."""
    selected: tuple[str, ...]
    """The nodes that it was to run."""

    def __str__(self) -> str:
        return f"shard {self.index}/{self.count}"


class Shard:
    def __init__(self, session: Session, index: int, count: int) -> None:
        self._session = session
        self._index = index
        self._count = count
        self._split = Split(session.plan, count)

    def __str__(self) -> str:
        return f"shard {self._index}/{self._count}"

    def part_of(self, selected: Sequence[NodeId]) -> list[NodeId]:
        plan = self._session.plan
        ids = dict.fromkeys([*selected, *_quotes_on_fetched_pages(plan, selected)])
        return [node_id for node_id in ids if self._split.shard_of(plan.nodes[node_id]) == self._index]

    def with_manifest(self, report: Report, selected: Sequence[str], selection: Mapping[str, Any]) -> Report:
        """`selection` is every argument that must be the same in all shards."""
        plan, split = self._session.plan, self._split
        worktrees = split.worktrees(self._index)
        manifest = Manifest(
            index=self._index,
            count=self._count,
            run={**_identity(plan), **selection},
            worktrees={name: tuple(sorted(split.targets[name])) for name in worktrees},
            share=tuple(split.share(self._index)),
            selected=tuple(selected),
        )
        report = attrs.evolve(report, facts={**report.facts, "shard": attrs.asdict(manifest)})
        # An unsynced generator's placeholder is not-run in one shard only, so the others must say so too.
        unknown = tuple(
            f"{self} cannot tell its share of worktree {name}: {plan.trees[name].absent}"
            for name in worktrees
            if plan.trees[name].absent and len(split.assignments[name].generated) > 1
        )
        if self._session.options.require:
            return attrs.evolve(report, problems=(*report.problems, *unknown))
        return attrs.evolve(report, notes=(*report.notes, *unknown))


def _quotes_on_fetched_pages(plan: Plan, selected: Sequence[NodeId]) -> list[NodeId]:
    """An artifact's shard need not have the pages of other worktrees, so shard 1 judges their quotes."""
    return [
        need
        for node in map(plan.nodes.__getitem__, selected)
        if artifact_of(node)
        for need in node.needs
        if not all(
            _comes_with(plan, plan.checkouts[node.worktree].quoted, quote.page)
            for quote in quotes_of(plan.nodes[need])
        )
    ]


def _comes_with(plan: Plan, checkout: Checkout, page: Path) -> bool:
    """Whether a shard that has synced `checkout` has `page`."""
    # A local folder may hold `.arena/`, and so the checkouts of other worktrees.
    return is_projects_own(plan.project, page) or (bool(checkout.pin) and page.is_relative_to(checkout.path))


def _identity(plan: Plan) -> dict[str, Any]:
    project, arena = plan.project, plan.code.key.parts
    builds = [attrs.evolve(build, path=Path()) for build in project.builds.values()]
    pins = [(checkout.run.pin, checkout.quoted.pin) for checkout in plan.checkouts.values()]
    return {
        "commit": head_of(project.root),
        "targets and pins": digest(ascii((builds, project.site, pins)))[:12],
        "arena": f"{__version__} {digest(ascii(arena))[:12]}",
        "platform": arena["platform"],
    }


def matrix(plan: Plan, count: int | None) -> dict[str, Any]:
    count = count or min(len({node.worktree for node in plan.targets if node.default}) or 1, MOST_SHARDS)
    split, keys = Split(plan, count), PortableKeys(plan)
    return {"include": [_job(plan, split, keys, index, count) for index in range(1, count + 1)]}


def _job(plan: Plan, split: Split, keys: PortableKeys, index: int, count: int) -> dict[str, Any]:
    own, share = split.worktrees(index), set(split.share(index))
    worktrees = {*reach(plan, own), *(_for_pages(plan) if index == PAGES_SHARD else ())}
    # A shard that has a part in a generator may get any of its artifacts.
    generating = [name for name in own if index in split.assignments[name].generated]
    possible = [
        *share,
        *(node.id for node in plan.targets if is_generated(node) and node.worktree in generating),
    ]
    needed = (tool for each in closure(plan.nodes, possible) for tool in plan.nodes[each].inputs.tools)
    # Which of a pinned generator's artifacts fall to this shard is not known before a sync.
    fetched = [name for name in own if is_fetched(plan.trees[name]) or plan.trees[name].absent]
    return {
        "shard": f"{index}/{count}",
        "index": index,
        "worktrees": sorted(worktrees),
        "tools": sorted({tool.word for tool in needed if not is_relative(tool.word)} - {PYTHON}),
        "key": keys.of_all(share, fetched).digest,
    }


def _for_pages(plan: Plan) -> set[str]:
    """The worktrees without which coverage would presume something, or a drift node would not run."""
    if not plan.has_pages:
        return set()
    with_pages = [checkout for checkout in plan.checkouts.values() if checkout.build.worktree.pages]
    if any(each.quoted.absent or not is_projects_own(plan.project, each.quoted.path) for each in with_pages):
        # Pages that may not be here yet can quote any worktree.
        return set(plan.trees)
    quoted = {quote.worktree for quote in plan.quoted.scan.quotes if quote.worktree}
    return quoted | {checkout.name for checkout in with_pages}
