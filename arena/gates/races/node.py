"""A `race:<worktree>/<name>` node runs a lane. It is never cached: a lane must prove itself on every run."""

import os
from collections.abc import Iterator

import attrs

from arena.config.model import Commands, Table
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import Context, Inputs, Node, NodeId, Results, Work
from arena.engine.tools import tools_of
from arena.errors import did_you_mean
from arena.gates.races import LANES, missing_programs, run_target
from arena.gates.races.table import Race
from arena.result import Code, Result, failed, not_run
from arena.targets.checks import check_target
from arena.targets.commands import fill_commands, fill_env, fill_folder
from arena.targets.plan import Kind, Plan
from arena.targets.prepare import step_ids
from arena.targets.recipes import merged, recipe_texts
from arena.targets.service import service_tools


def _nodes(plan: Plan) -> Iterator[Node]:
    return (_node(plan, tree, race) for tree in plan.trees.values() for race in tree.build.of(Race))


def _node(plan: Plan, tree: WorktreeFiles, race: Race) -> Node:
    tools = (*tools_of((), race.command, race.env), *service_tools(["tmux"] if race.lend else []))
    own = Inputs(recipe_texts("race", race), (FileSet(tree, "everything", globs=race.files),), tools)
    return Node(
        id=NodeId("race", f"{tree.name}/{race.name}"),
        doc=f"the {race.lane} lane on targets/{tree.name}:{race.name}",
        work=RunLane(plan, tree, race),
        inputs=merged(plan.recipes.steps(tree, race.prepare), own),
        setup=step_ids(tree, race.prepare),
        worktree=tree.name,
        default=False,
        target=race.name,
        runs_code=True,
    )


@attrs.frozen(eq=False)
class RunLane(Work):
    """This work runs one race detector over a target's files."""

    plan: Plan
    tree: WorktreeFiles
    race: Race

    def run(self, context: Context, results: Results) -> Result:
        return _detect(self.plan, self.tree, self.race)

    def refuse(self) -> Result | None:
        if self.tree.absent:
            return None
        return _without_detector(self.race)


def _without_detector(race: Race) -> Result | None:
    if missing := missing_programs(race.lane):
        return not_run(Code.MISSING_TOOL, f"not on PATH: {', '.join(missing)}; lane {race.lane} needs them")
    return None


def _detect(plan: Plan, tree: WorktreeFiles, race: Race) -> Result:
    unmatched = [pattern for pattern in race.files if not tree.declared([pattern])]
    if unmatched:
        return failed(
            Code.ERROR, f'{tree.build.label}: race "{race.name}": files: "{unmatched[0]}" matches no file'
        )
    values = {**tree.placeholders, "name": race.name}
    filled = attrs.evolve(
        race, command=Commands(fill_commands(race.command, values)), env=fill_env(race.env, values)
    )
    root = fill_folder(".", values)
    result = run_target(filled, root=root, files=sorted(tree.declared(race.files)))
    # A lane's paths are relative to its worktree, but a report's are relative to the project's root.
    findings = []
    for finding in result.findings:
        page = finding.page and os.path.relpath(root / finding.page, plan.project.root)
        findings.append(attrs.evolve(finding, page=page))
    return attrs.evolve(result, findings=tuple(findings))


def _check(plan: Plan) -> Iterator[str]:
    for tree in plan.trees.values():
        names = [race.name for race in tree.build.of(Race)]
        for race in tree.build.of(Race):
            mistakes = list(check_target(race, tree.build))
            if names.count(race.name) > 1:
                mistakes.append("duplicate name.")
            if race.lane and race.lane not in LANES:
                mistakes.insert(0, f'lane: unknown lane "{race.lane}".{did_you_mean(race.lane, LANES)}')
            yield from (f'{tree.build.label}: race "{race.name}": {mistake}' for mistake in mistakes)


KIND = Kind("race", "run the race detector lanes", _nodes, Table("race", Race), check=_check)
