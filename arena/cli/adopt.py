"""This module has the commands that set up a project: `init`, `tailor`, `import` and `schema`."""

import argparse
import json
from pathlib import Path

from arena.adopt.registry.convert import import_registry
from arena.adopt.tailor import init, tailor
from arena.config.project import find_root
from arena.config.schema import build_schema, project_schema, site_schema
from arena.text import one_line

_SCHEMAS = {"project": project_schema, "build": build_schema, "site": site_schema}


def configure_init(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The current folder becomes the project's root. No example is run, and files are only added to."
    )


def init_command(args: argparse.Namespace) -> int:
    print("\n".join(map(one_line, init(Path.cwd().resolve()))))
    return 0


def configure_tailor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail if there is anything to propose or declare",
    )


def tailor_command(args: argparse.Namespace) -> int:
    lines, settled = tailor(Path.cwd(), check=args.check)
    print("\n".join(map(one_line, lines)))
    return 1 if args.check and not settled else 0


def configure_import(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="the module that exports ARTIFACTS and arenaWorktree")
    parser.add_argument("--pin", action="store_true", help="name each port by its git remote, not its folder")
    parser.epilog = "This runs the site's own code with node, but none of the commands that it returns."


def import_command(args: argparse.Namespace) -> int:
    root = find_root(Path.cwd()) or Path.cwd().resolve()
    print(
        one_line(f"running the code of {args.file} and its neighbours with node, but none of its commands"),
        flush=True,
    )
    return 0 if import_registry(args.file, root, lambda line: print(one_line(line)), pin=args.pin) else 1


def configure_schema(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", choices=_SCHEMAS, help="project for arena.toml, build for BUILD.toml, site for site.toml"
    )


def schema_command(args: argparse.Namespace) -> int:
    print(json.dumps(_SCHEMAS[args.file](), indent=2))
    return 0
