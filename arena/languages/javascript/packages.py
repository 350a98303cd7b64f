"""This module finds the packages that a page's JavaScript and TypeScript can import."""

import os
import re
from pathlib import Path

from arena.disk import read_json
from arena.regex import Regex

_PACKAGE_NAME = Regex(r"(@[\w-][\w.-]*/)?[\w-][\w.-]*")


def workspace_members(root: Path) -> list[Path]:
    """Return the directories of the packages that the package.json or pnpm-workspace.yaml in `root` lists."""
    patterns = read_json(root / "package.json").get("workspaces", [])
    if isinstance(patterns, dict):
        patterns = patterns.get("packages", [])
    pnpm = root / "pnpm-workspace.yaml"
    if pnpm.is_file():
        section = re.search(r"(?m)^packages:.*(?:\n(?:[ \t#-].*)?)*", pnpm.read_text("utf-8-sig", "replace"))
        patterns = re.findall(r"""(?m)^\s*- +["']?([^"'\s]+)""", section[0] if section else "")
    members = []
    for pattern in patterns if isinstance(patterns, list) else ():
        if isinstance(pattern, str) and re.match(r"(\./)?[\w*]", pattern) and ".." not in pattern:
            manifests = root.glob(f"{pattern.rstrip('/')}/package.json")
            members += sorted(
                path.parent for path in manifests if "node_modules" not in path.relative_to(root).parts
            )
    return members


def own_packages(worktree: Path, project: Path) -> dict[str, Path]:
    """Return the directory of each package that the worktree itself holds, by its name."""
    packages = {}
    for directory in (worktree, *workspace_members(worktree), project):
        name = read_json(directory / "package.json").get("name")
        if isinstance(name, str) and _PACKAGE_NAME.fullmatch(name):
            packages[name] = directory
    return packages


def _list_names(directory: Path) -> list[str]:
    """Return the names in `directory`. Unlike a glob, this is traced as a read even if it is missing."""
    try:
        return os.listdir(directory)
    except OSError:
        return []


def link_packages(worktree: Path, directory: Path, project: Path) -> None:
    """Let code below `directory` import the worktree's own packages, and those that it has installed.

    `project` is the directory of the package.json that is nearest to the page.
    """
    links: dict[str, Path] = {}
    for modules in (worktree / "node_modules", project / "node_modules"):
        for name in _list_names(modules):
            if name.startswith("@"):
                links |= {f"{name}/{inner}": modules / name / inner for inner in _list_names(modules / name)}
            elif not name.startswith("."):
                links[name] = modules / name
    for name, target in (links | own_packages(worktree, project)).items():
        link = directory / "node_modules" / name
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
