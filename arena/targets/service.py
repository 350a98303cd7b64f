"""`service:<worktree>/<name>`: make a database's first state once, so that every lend starts from a copy.

This module also turns an artifact's `service` names, declared or built in, into services and inputs.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import attrs

from arena.config.model import Commands, Name, ServiceSpec, Setting, Table, installed_services, keys_of
from arena.config.placeholders import fill, used
from arena.disk import file_name, remove_tree
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import CachePolicy, Context, Inputs, Node, NodeId, Results, Work
from arena.engine.tools import Tool, tools_of
from arena.errors import did_you_mean
from arena.memo import signature
from arena.result import Result, passed
from arena.run.services import CannotLend, Example, Service, clashes, named
from arena.targets.artifacts import Artifact, leaves
from arena.targets.checks import check_target
from arena.targets.commands import fill_commands, fill_env, fill_folder
from arena.targets.hermetic import make_hermetic
from arena.targets.plan import Kind, Plan
from arena.targets.prepare import step_ids
from arena.targets.recipes import merged, recipe_texts
from arena.targets.watching import Watching

_KEYS_OF_EVERY_KIND = ("name", "kind", "port", "prepare", "inputs", "cwd", "env", "deadline")


def service_tools(services: Sequence[str | Service]) -> list[Tool]:
    return [
        Tool(tool.name, find=tool.find, cure=tool.cure) for each in named(services) for tool in each.tools
    ]


def lend_inputs(plan: Plan, artifact: Artifact) -> Inputs:
    """The inputs of the artifact's run, with those of its services."""
    specs = _specs(artifact)
    own = plan.recipes.run(artifact, service_tools([_service(spec) for spec in specs]))
    declared = [
        _inputs(plan, artifact.tree, spec) for spec in specs if spec in artifact.tree.build.of(ServiceSpec)
    ]
    inputs = merged(own, *declared) if declared else own
    return inputs if artifact.spec.trace else inputs._replace(presumed=frozenset())


def service_ids(artifact: Artifact) -> list[NodeId]:
    """What must have passed before its services can start."""
    tree, specs = artifact.tree, _specs(artifact)
    steps = step_ids(tree, (step for spec in specs for step in spec.prepare))
    return [*steps, *(_id(tree, spec) for spec in specs if _service(spec).slow_to_make)]


def services_of(plan: Plan, artifact: Artifact) -> tuple[Service, ...]:
    """Its services, ready to lend once `service_ids` have passed."""
    tree = artifact.tree
    return tuple(_service(_filled(tree, spec), _template(plan, tree, spec)) for spec in _specs(artifact))


def _specs(artifact: Artifact) -> list[ServiceSpec]:
    declared = {str(spec.name): spec for spec in artifact.tree.build.of(ServiceSpec)}
    return [declared.get(name) or _built_in(name) for name in artifact.spec.service]


@cache
def _built_in(name: str) -> ServiceSpec:
    return ServiceSpec(name=Name(name), kind=Name(name))


def _kind(spec: ServiceSpec) -> str:
    return spec.kind or ("command" if spec.command or spec.name not in installed_services() else spec.name)


def _service(spec: ServiceSpec, template: Path | None = None) -> Service:
    [kind] = named([_kind(spec)])
    return kind.declare(spec, template) if kind.declare else kind


def _id(tree: WorktreeFiles, spec: ServiceSpec) -> NodeId:
    return NodeId("service", f"{tree.name}/{spec.name}")


def _template(plan: Plan, tree: WorktreeFiles, spec: ServiceSpec) -> Path:
    return plan.project.state / "services" / tree.name / spec.name


def _filled(tree: WorktreeFiles, spec: ServiceSpec) -> ServiceSpec:
    values = {**tree.placeholders, "name": spec.name}
    settings = {}
    for name, setting in spec.settings.items():
        settings[name] = Setting(tuple(fill(value, values) for value in setting))
    return attrs.evolve(
        spec,
        settings=settings,
        command=Commands(fill_commands(spec.command, values)),
        setup=Commands(fill_commands(spec.setup, values)),
        cwd=str(fill_folder(spec.cwd, values)),
        env=fill_env(spec.env, values),
    )


def _inputs(plan: Plan, tree: WorktreeFiles, spec: ServiceSpec) -> Inputs:
    service, commands = _service(spec), (*spec.command, *spec.setup)
    # A file that a command names counts even if it is some artifact's example.
    words = (word.removeprefix("{{worktree}}/") for argv in commands for word in argv)
    paths = (os.path.normpath(os.path.join(spec.cwd, word)) for word in words)
    mentioned = tuple(path for path in paths if not leaves(path) and os.path.isfile(tree.root / path))
    shared = FileSet(tree, "shared")
    # A setting with a placeholder names a file of the worktree, such as a module. No trace shows that read.
    server_reads_files = any(map(used, spec.settings.values()))
    reads_files = commands or spec.inputs or server_reads_files
    own = Inputs(
        texts=recipe_texts(f"service {spec.name}", spec),
        files=(FileSet(tree, paths=mentioned, disk_globs=spec.inputs), shared) if reads_files else (),
        presumed=frozenset([shared] if reads_files and not server_reads_files else []),
        tools=(*service_tools([service]), *tools_of((), commands, spec.env, spec.cwd)),
    )
    return merged(own, plan.recipes.steps(tree, spec.prepare))


def _nodes(plan: Plan) -> Iterator[Node]:
    used = {
        _id(each.tree, spec): (each.tree, spec) for each in plan.artifacts.values() for spec in _specs(each)
    }
    for node_id, (tree, spec) in used.items():
        if _service(spec).slow_to_make:
            watching = Watching(node_id, plan.project.state, trace=bool(spec.setup))
            yield Node(
                id=node_id,
                doc=f"make the first state of {spec.name}",
                work=MakeTemplate(plan, tree, spec, watching),
                inputs=_inputs(plan, tree, spec),
                cache=CachePolicy.LOCAL,
                needs=step_ids(tree, spec.prepare),
                worktree=tree.name,
                default=False,
                folder=_template(plan, tree, spec),
            )


@attrs.frozen(eq=False)
class MakeTemplate(Work):
    """Makes the first state of a database, which each lend copies."""

    plan: Plan
    tree: WorktreeFiles
    spec: ServiceSpec
    watching: Watching

    def why_outdated(self, result: Result) -> str:
        return self.watching.outdated(result)

    def has_traced_products(self) -> bool:
        """A database reads its template where no tracer looks, so only an empty one is always the same."""
        return not self.spec.setup

    def list_outputs(self) -> dict[str, str]:
        return _outputs(_template(self.plan, self.tree, self.spec))

    def run(self, context: Context, results: Results) -> Result:
        from arena.run.lend import save_template
        from arena.run.tracing.scope import set_up
        from arena.run.tracing.watcher import Watcher

        plan = self.plan
        tree = self.tree
        spec = _filled(tree, self.spec)
        scope = self.watching.scope(context)
        template, traces = _template(plan, tree, spec), scope.products / "observe" / file_name(context.node)
        example = make_hermetic(plan, tree, Example(name=spec.name, cwd=tree.root), traces)

        def make(watcher: Watcher) -> Result:
            remove_tree(template)
            try:
                save_template(_service(spec), example, template, watcher)
            except CannotLend as trouble:
                return trouble.result
            return passed()

        return set_up(make, scope, scope.watcher(Path(spec.cwd), spec.env, building=True), traces)


def _outputs(template: Path) -> dict[str, str]:
    """The folders' signatures, which show a file that was added or removed."""
    return {folder: signature(folder) for folder, _, _ in os.walk(template)}


def _check(plan: Plan) -> Iterator[str]:
    wrong = False
    for tree in plan.trees.values():
        for spec in tree.build.of(ServiceSpec):
            for mistake in _table_mistakes(tree, spec):
                wrong = True
                yield f'{tree.build.label}: service "{spec.name}": {mistake}'
    checked = set()
    for artifact in plan.artifacts.values():
        where = f'{artifact.tree.build.label}: artifact "{artifact.name}"'
        yield from (
            f"{where}: {it}" for each in installed_services().values() for it in each.check(artifact.spec)
        )
        if (use := (artifact.tree.name, artifact.spec.service, artifact.spec.isolate)) in checked:
            continue
        checked.add(use)
        known = [*(spec.name for spec in artifact.tree.build.of(ServiceSpec)), *installed_services()]
        known.remove("command")
        if unknown_names := [name for name in artifact.spec.service if name not in known]:
            for name in unknown_names:
                yield f'{where}: service: unknown service "{name}".{did_you_mean(name, known)}'
        elif not wrong:
            services = [_service(spec) for spec in _specs(artifact)]
            yield from (f"{where}: {clash}." for clash in clashes(services, artifact.spec.isolate))


def _table_mistakes(tree: WorktreeFiles, spec: ServiceSpec) -> Iterator[str]:
    kinds = {name: service for name, service in installed_services().items() if service.declare}
    if (kind := _kind(spec)) not in kinds:
        yield f'kind: unknown value "{kind}".{did_you_mean(kind, kinds)}'
        return
    yield from check_target(spec, tree.build, ("data",) if spec.command else ())
    defaults, allowed = keys_of(ServiceSpec(name=spec.name)), (*_KEYS_OF_EVERY_KIND, *kinds[kind].table_keys)
    for key, value in keys_of(spec).items():
        if key not in allowed and value != defaults[key]:
            yield f'{key}: a service of kind "{kind}" has no use for it.'
    for name in spec.settings:
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
            yield f'settings: "{name}" cannot be the name of a setting.'
        elif name.lower() in kinds[kind].fixed_settings:
            yield f'settings: "{name}" cannot be set, since the arena depends on its value.'
    if kind == "command" and not (len(spec.command) == 1 and spec.port):
        yield 'expected a "kind", or else one "command" and a "port".'
    if spec.port and spec.port > 65535:
        yield f"port: expected at most 65535, found {spec.port}."


KIND = Kind(
    "service",
    "make the state that each lend of a database starts from",
    _nodes,
    Table("service", ServiceSpec, by_name=True),
    check=_check,
)
