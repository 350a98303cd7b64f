"""This module has the commands that describe the plan and run nothing: `list`, `peek`, `why`, `graph`."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.cli.selecting import add_selectors, selected
from arena.config.model import LendSpec, declared_keys, keys_of
from arena.config.placeholders import fill
from arena.engine.node import CachePolicy, Node, closure
from arena.errors import ArenaError
from arena.graph.boxes import build_boxes
from arena.report.diagram import to_dot, to_mermaid
from arena.targets.artifacts import Artifact
from arena.targets.plan import Plan, load_plan
from arena.targets.selection import artifacts_in, dependents
from arena.targets.session import Session
from arena.targets.work import artifact_of
from arena.text import printable

# These keys say how artifacts are generated, and nothing about any one of them.
_GENERATOR_KEYS = ("each", "exclude", "overrides")
_FORMATS = {"mermaid": to_mermaid, "dot": to_dot}


def configure_list(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)
    parser.add_argument(
        "--dependents",
        action="append",
        metavar="PATH",
        help="only artifacts with this file among their inputs",
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects")


def list_command(args: argparse.Namespace) -> int:
    plan = load_plan()
    artifacts = artifacts_in(plan, selected(plan, args))
    if args.dependents:
        affected = _artifacts_that_read(plan, args.dependents)
        artifacts = [artifact for artifact in artifacts if artifact in affected]
    if args.json:
        print(json.dumps([_summarize(artifact) for artifact in artifacts], indent=2))
        return 0
    width = max((len(artifact.address) for artifact in artifacts), default=0)
    for artifact in artifacts:
        spec = artifact.spec
        service = _proof(spec) if spec.service == ("tmux",) else "+".join(spec.service)
        files = " ".join(spec.runs) or artifact.values.get("file", "")
        if artifact.tree.absent:
            files = f"({artifact.tree.absent})"
        print(printable(f"{artifact.address:{width}}  {service}  {files}".rstrip()))
    return 0


def _artifacts_that_read(plan: Plan, paths: Sequence[str]) -> set[Artifact | None]:
    problems = [f"{path}: no such file." for path in paths if not os.path.lexists(path)]
    if problems:
        raise ArenaError(*problems)
    real_paths = [Path(os.path.realpath(path)) for path in paths]
    return {artifact_of(node) for node in dependents(plan, real_paths)}


def configure_peek(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser, required=True)
    parser.add_argument("--json", action="store_true", help="the output is JSON with or without this")


def peek_command(args: argparse.Namespace) -> int:
    plan = load_plan()
    artifacts = artifacts_in(plan, selected(plan, args))
    if not artifacts:
        raise ArenaError(f"no artifact is selected by {' '.join(args.selectors)}.")
    print(json.dumps([_describe(plan, artifact) for artifact in artifacts], indent=2))
    return 0


def _summarize(artifact: Artifact) -> dict[str, Any]:
    spec = artifact.spec
    return {
        "name": spec.name,
        "address": artifact.address,
        "worktree": artifact.tree.name,
        "proof": _proof(spec),
        "service": spec.service,
        "runs": spec.runs,
        "tags": spec.tags,
        "absent": artifact.tree.absent or None,
    }


def _describe(plan: Plan, artifact: Artifact) -> dict[str, Any]:
    """Return an artifact's recipe with its placeholders filled in, and its inputs, tools and cache key."""
    fields: dict[str, Any] = _summarize(artifact) | _fill_placeholders(_recipe_of(artifact), artifact)
    node = next(node for node in plan.nodes.values() if artifact_of(node) is artifact and node.runs_code)
    if not artifact.tree.absent:
        fields["inputs"] = _list_inputs(node, artifact)
    obstacle = plan.keys.cannot_run(node)
    if obstacle:
        return fields | {"versions": {}, "not_run": obstacle.reason, "key": None}
    key = plan.keys.of(node)
    versions = {}
    for name, version in key.all_parts().items():
        if name.startswith("tool "):
            versions[name.removeprefix("tool ")] = version
    return fields | {"versions": versions, "not_run": None, "key": key.digest}


def _recipe_of(artifact: Artifact) -> dict[str, Any]:
    spec = artifact.spec
    recipe = {key: getattr(spec, key) for key in declared_keys(type(spec)) if key not in _GENERATOR_KEYS}
    recipe["expect"] = []
    for expectation in spec.expect:
        recipe["expect"].append({key: text for key, text in keys_of(expectation).items() if text})
    return recipe


def _list_inputs(node: Node, artifact: Artifact) -> list[str]:
    """Return the files in a node's key. A file of another worktree is prefixed with `WORKTREE:`."""
    names: set[str] = set()
    for file_set in node.inputs.files:
        if not file_set.tree.absent:
            prefix = "" if file_set.tree is artifact.tree else f"{file_set.tree.name}:"
            names.update(prefix + file for file in file_set.files)
    return sorted(names)


def _fill_placeholders(value: Any, artifact: Artifact) -> Any:
    """Return `value` as JSON data, with the artifact's own placeholders filled in each string."""
    if isinstance(value, str):
        return fill(value, artifact.values)
    if attrs.has(type(value)):
        value = attrs.asdict(value)
    if isinstance(value, dict):
        return {key: _fill_placeholders(item, artifact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fill_placeholders(item, artifact) for item in value]
    return value


def configure_why(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser, required=True)


def why_command(args: argparse.Namespace) -> int:
    plan = load_plan()
    names = selected(plan, args)
    session = Session(plan)
    freshness = session.freshness
    for name in closure(session.nodes, names):
        if session.nodes[name].cache is CachePolicy.DERIVED:
            continue
        if freshness.is_fresh(name):
            print(printable(f"{name} is up to date"))
        else:
            print(printable(f"{name} is stale:"))
            for line in freshness.changes(name) or [freshness.why_stale(name)]:
                print(printable(f"  {line}"))
    return 0


def configure_graph(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)
    parser.add_argument("--format", choices=_FORMATS, default="mermaid", help="(default: %(default)s)")


def graph_command(args: argparse.Namespace) -> int:
    plan = load_plan()
    names = selected(plan, args)
    draw = _FORMATS[args.format]
    print("\n".join(draw(build_boxes(Session(plan), names))))
    return 0


def _proof(spec: LendSpec) -> str:
    """Return how contact with tmux is proved. A page has no adapter, so its proof is always "witness"."""
    return str(spec.proof) if spec.HAS_COMMANDS else "witness"
