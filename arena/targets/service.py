"""The task `service:<worktree>/<name>` makes a database's first state once, and each lend starts from a copy.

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
from arena.disk import file_name
from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.node import CachePolicy, Context, Inputs, Node, NodeId, Results, Work
from arena.engine.tools import Tool, tools_of
from arena.errors import did_you_mean
from arena.memo import signature
from arena.removal import remove_tree
from arena.result import Result, passed
from arena.run.services import CannotLend, Example, Service, clashes, named
from arena.targets.artifacts import Artifact, leaves
from arena.targets.checks import check_target
from arena.targets.commands import fill_commands, fill_env, fill_folder
from arena.targets.hermetic import make_hermetic
from arena.targets.plan import Kind, Plan
from arena.targets.prepare import step_ids
from arena.targets.recipes import merged, recipe_texts
from arena.targets.trace_options import TraceOptions

_KEYS_OF_EVERY_KIND = ("name", "kind", "port", "prepare", "inputs", "cwd", "env", "deadline")


def service_tools(services: Sequence[str | Service]) -> list[Tool]:
    """Return the programs that these services need."""
    tools = []
    for service in named(services):
        for tool in service.tools:
            tools.append(Tool(tool.name, find=tool.find, cure=tool.cure))
    return tools


def lend_inputs(plan: Plan, artifact: Artifact) -> Inputs:
    """Return the inputs of the artifact's run, together with those of its services."""
    specs = _list_specs(artifact)
    inputs = plan.recipes.run(artifact, service_tools([_make_service(spec) for spec in specs]))
    for spec in specs:
        if spec in artifact.tree.build.of(ServiceSpec):
            inputs = merged(inputs, _collect_inputs(plan, artifact.tree, spec))
    if not artifact.spec.trace:
        inputs = inputs._replace(presumed=frozenset())
    return inputs


def service_ids(artifact: Artifact) -> list[NodeId]:
    """Return the nodes that must have passed before the artifact's services can start."""
    steps: list[str] = []
    templates = []
    for spec in _list_specs(artifact):
        steps += spec.prepare
        if _make_service(spec).slow_to_make:
            templates.append(_make_node_id(artifact.tree, spec))
    return [*step_ids(artifact.tree, steps), *templates]


def services_of(plan: Plan, artifact: Artifact) -> tuple[Service, ...]:
    """Return the artifact's services, which are ready to lend once `service_ids` have passed."""
    services = []
    for spec in _list_specs(artifact):
        template = _locate_template(plan, artifact.tree, spec)
        services.append(_make_service(_fill_placeholders(artifact.tree, spec), template))
    return tuple(services)


def _list_specs(artifact: Artifact) -> list[ServiceSpec]:
    """Return the table of each service that `artifact` names. A declared one hides a built-in one."""
    declared = {str(spec.name): spec for spec in artifact.tree.build.of(ServiceSpec)}
    return [declared.get(name) or _make_built_in_spec(name) for name in artifact.spec.service]


@cache
def _make_built_in_spec(name: str) -> ServiceSpec:
    return ServiceSpec(name=Name(name), kind=Name(name))


def _resolve_kind(spec: ServiceSpec) -> str:
    """Return the service's kind. Without `kind`, a built-in name gives it, unless there is a `command`."""
    if spec.kind:
        return spec.kind
    if spec.command or spec.name not in installed_services():
        return "command"
    return spec.name


def _make_service(spec: ServiceSpec, template: Path | None = None) -> Service:
    [kind] = named([_resolve_kind(spec)])
    if kind.declare:
        return kind.declare(spec, template)
    return kind


def _make_node_id(tree: WorktreeFiles, spec: ServiceSpec) -> NodeId:
    return NodeId("service", f"{tree.name}/{spec.name}")


def _locate_template(plan: Plan, tree: WorktreeFiles, spec: ServiceSpec) -> Path:
    return plan.project.state / "services" / tree.name / spec.name


def _fill_placeholders(tree: WorktreeFiles, spec: ServiceSpec) -> ServiceSpec:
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


def _collect_inputs(plan: Plan, tree: WorktreeFiles, spec: ServiceSpec) -> Inputs:
    """Return the inputs of one declared service, with those of its prepare steps."""
    commands = (*spec.command, *spec.setup)
    # A file that a command names counts even if it is some artifact's example.
    mentioned = []
    for argv in commands:
        for word in argv:
            path = os.path.normpath(os.path.join(spec.cwd, word.removeprefix("{{worktree}}/")))
            if not leaves(path) and os.path.isfile(tree.root / path):
                mentioned.append(path)
    # A setting with a placeholder names a file of the worktree, such as a module. No trace shows that read.
    server_reads_files = any(map(used, spec.settings.values()))
    files: tuple[FileSet, ...] = ()
    presumed: frozenset[FileSet] = frozenset()
    if commands or spec.inputs or server_reads_files:
        shared = FileSet(tree, "shared")
        files = (FileSet(tree, paths=tuple(mentioned), disk_globs=spec.inputs), shared)
        if not server_reads_files:
            presumed = frozenset([shared])
    own = Inputs(
        texts=recipe_texts(f"service {spec.name}", spec),
        files=files,
        presumed=presumed,
        tools=(*service_tools([_make_service(spec)]), *tools_of((), commands, spec.env, spec.cwd)),
    )
    return merged(own, plan.recipes.steps(tree, spec.prepare))


def _nodes(plan: Plan) -> Iterator[Node]:
    in_use = {}
    for artifact in plan.artifacts.values():
        for spec in _list_specs(artifact):
            in_use[_make_node_id(artifact.tree, spec)] = (artifact.tree, spec)
    for node_id, (tree, spec) in in_use.items():
        if _make_service(spec).slow_to_make:
            trace_options = TraceOptions(node_id, plan.project.state, trace=bool(spec.setup))
            yield Node(
                id=node_id,
                doc=f"make the first state of {spec.name}",
                work=MakeTemplate(plan, tree, spec, trace_options),
                inputs=_collect_inputs(plan, tree, spec),
                cache=CachePolicy.LOCAL,
                needs=step_ids(tree, spec.prepare),
                worktree=tree.name,
                default=False,
                folder=_locate_template(plan, tree, spec),
            )


@attrs.frozen(eq=False)
class MakeTemplate(Work):
    """This work makes the first state of a database, which each lend copies."""

    plan: Plan
    tree: WorktreeFiles
    spec: ServiceSpec
    trace_options: TraceOptions

    def why_outdated(self, result: Result) -> str:
        return self.trace_options.outdated(result)

    def has_traced_products(self) -> bool:
        """Return whether the template is empty, and so always the same.

        A database reads its template where no tracer looks.
        """
        return not self.spec.setup

    def list_outputs(self) -> dict[str, str]:
        return _sign_directories(_locate_template(self.plan, self.tree, self.spec))

    def run(self, context: Context, results: Results) -> Result:
        from arena.run.lend import save_template
        from arena.run.tracing.observer import RunObserver
        from arena.run.tracing.scope import set_up

        plan = self.plan
        tree = self.tree
        spec = _fill_placeholders(tree, self.spec)
        scope = self.trace_options.scope(context)
        template = _locate_template(plan, tree, spec)
        traces = scope.products / "observe" / file_name(context.node)
        example = make_hermetic(plan, tree, Example(name=spec.name, cwd=tree.root), traces)

        def make(observer: RunObserver) -> Result:
            remove_tree(template)
            try:
                save_template(_make_service(spec), example, template, observer)
            except CannotLend as trouble:
                return trouble.result
            return passed()

        return set_up(make, scope, scope.make_observer(Path(spec.cwd), spec.env, building=True), traces)


def _sign_directories(template: Path) -> dict[str, str]:
    """Return the signature of each directory of `template`, which shows a file added or removed."""
    return {folder: signature(folder) for folder, _, _ in os.walk(template)}


def _check(plan: Plan) -> Iterator[str]:
    """Yield the mistakes in the `[service]` tables, and in how artifacts use services."""
    tables_are_valid = True
    for tree in plan.trees.values():
        for spec in tree.build.of(ServiceSpec):
            for mistake in _check_table(tree, spec):
                tables_are_valid = False
                yield f'{tree.build.label}: service "{spec.name}": {mistake}'
    checked = set()
    for artifact in plan.artifacts.values():
        where = f'{artifact.tree.build.label}: artifact "{artifact.name}"'
        for service in installed_services().values():
            for mistake in service.check(artifact.spec):
                yield f"{where}: {mistake}"
        combination = (artifact.tree.name, artifact.spec.service, artifact.spec.isolate)
        if combination in checked:
            continue
        checked.add(combination)
        known = [*(spec.name for spec in artifact.tree.build.of(ServiceSpec)), *installed_services()]
        known.remove("command")
        unknown_names = [name for name in artifact.spec.service if name not in known]
        for name in unknown_names:
            yield f'{where}: service: unknown service "{name}".{did_you_mean(name, known)}'
        if tables_are_valid and not unknown_names:
            services = [_make_service(spec) for spec in _list_specs(artifact)]
            for clash in clashes(services, artifact.spec.isolate):
                yield f"{where}: {clash}."


def _check_table(tree: WorktreeFiles, spec: ServiceSpec) -> Iterator[str]:
    kinds = {name: service for name, service in installed_services().items() if service.declare}
    kind = _resolve_kind(spec)
    if kind not in kinds:
        yield f'kind: unknown value "{kind}".{did_you_mean(kind, kinds)}'
        return
    yield from check_target(spec, tree.build, ("data",) if spec.command else ())
    defaults = keys_of(ServiceSpec(name=spec.name))
    allowed = (*_KEYS_OF_EVERY_KIND, *kinds[kind].table_keys)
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
