"""The commands that describe the plan, and run nothing: `list`, `peek`, `why` and `graph`."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import attrs

from arena.cli.selecting import add_selectors, selected
from arena.config.model import declared_keys, keys_of
from arena.config.placeholders import fill
from arena.engine.node import CachePolicy, Options, closure
from arena.errors import ArenaError
from arena.graph.boxes import build_boxes
from arena.report.diagram import to_dot, to_mermaid
from arena.targets.artifacts import Artifact
from arena.targets.plan import Plan, load_plan
from arena.targets.selection import artifacts_in, dependents
from arena.targets.session import Session
from arena.targets.work import artifact_of
from arena.text import printable

_SAID_BY_THE_GENERATOR = ("each", "exclude", "overrides")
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
        if missing := [f"{path}: no such file." for path in args.dependents if not os.path.lexists(path)]:
            raise ArenaError(*missing)
        affected = {
            artifact_of(node)
            for node in dependents(plan, [Path(os.path.realpath(path)) for path in args.dependents])
        }
        artifacts = [artifact for artifact in artifacts if artifact in affected]
    if args.json:
        print(json.dumps([_summary(artifact) for artifact in artifacts], indent=2))
        return 0
    width = max((len(artifact.address) for artifact in artifacts), default=0)
    for artifact in artifacts:
        files = " ".join(artifact.spec.runs) or artifact.values.get("file", "")
        what = f"({artifact.tree.absent})" if artifact.tree.absent else files
        spec = artifact.spec
        lent = spec.proof if spec.service == ("tmux",) else "+".join(spec.service)
        print(printable(f"{artifact.address:{width}}  {lent}  {what}".rstrip()))
    return 0


def configure_peek(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser, required=True)
    parser.add_argument("--json", action="store_true", help="the output is JSON with or without this")


def peek_command(args: argparse.Namespace) -> int:
    plan = load_plan()
    artifacts = artifacts_in(plan, selected(plan, args))
    if not artifacts:
        raise ArenaError(f"no artifact is selected by {' '.join(args.selectors)}.")
    print(json.dumps([_details(plan, artifact) for artifact in artifacts], indent=2))
    return 0


def _summary(artifact: Artifact) -> dict[str, Any]:
    spec = artifact.spec
    return {
        "name": spec.name,
        "address": artifact.address,
        "worktree": artifact.tree.name,
        "proof": spec.proof,
        "service": spec.service,
        "runs": spec.runs,
        "tags": spec.tags,
        "absent": artifact.tree.absent or None,
    }


def _details(plan: Plan, artifact: Artifact) -> dict[str, Any]:
    """Its recipe, with its own placeholders filled in, and unless it cannot run here its inputs and key."""
    spec = artifact.spec
    recipe = {
        key: getattr(spec, key) for key in declared_keys(type(spec)) if key not in _SAID_BY_THE_GENERATOR
    }
    recipe["expect"] = [{key: text for key, text in keys_of(entry).items() if text} for entry in spec.expect]
    described: dict[str, Any] = _summary(artifact) | _filled(recipe, artifact)
    node = next(node for node in plan.nodes.values() if artifact_of(node) is artifact and node.runs_code)
    blocker = plan.keys.cannot_run(node)
    if not (own := artifact.tree).absent:
        sets = (files for files in node.inputs.files if not files.tree.absent)
        names = {file if it.tree is own else f"{it.tree.name}:{file}" for it in sets for file in it.files}
        described["inputs"] = sorted(names)
    key = None if blocker else plan.keys.of(node)
    parts = key.all_parts() if key else {}
    tools = {
        name.removeprefix("tool "): version for name, version in parts.items() if name.startswith("tool ")
    }
    return described | {"versions": tools, "not_run": blocker and blocker.reason, "key": key and key.digest}


def _filled(value: Any, artifact: Artifact) -> Any:
    if isinstance(value, str):
        return fill(value, artifact.values)
    if attrs.has(type(value)):
        value = attrs.asdict(value)
    if isinstance(value, dict):
        return {key: _filled(item, artifact) for key, item in value.items()}
    return [_filled(item, artifact) for item in value] if isinstance(value, list | tuple) else value


def configure_why(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser, required=True)


def why_command(args: argparse.Namespace) -> int:
    session = Session(load_plan(), Options())
    freshness = session.freshness
    for name in closure(session.nodes, selected(session.plan, args)):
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
    session = Session(load_plan(), Options())
    print(*_FORMATS[args.format](build_boxes(session, selected(session.plan, args))), sep="\n")
    return 0
