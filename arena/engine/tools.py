"""This module finds the programs that a recipe needs, and gives their part of a cache key."""

import functools
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from arena.config.model import Argv
from arena.config.placeholders import fill, used
from arena.engine.files import WorktreeFiles
from arena.memo import signature
from arena.regex import Regex
from arena.result import Code, Result, not_run
from arena.workspace.tools import Tools, python_parts

PYTHON = "{{python}}"
_FIXED_FOLDERS = {"worktree", "here"}
# These environment variables of a recipe decide which version of a tool its name stands for.
_SELECTS_A_TOOL = Regex(r"PATH|.*(TOOLCHAIN|_VERSION|_HOME|_?ROOT)")


class Tool(NamedTuple):
    """A tool is a program that a node needs."""

    word: str
    """The recipe names the program by this word."""
    env: tuple[tuple[str, str], ...] = ()
    """The tool is looked up and asked for its version with these environment variables."""
    declared: bool = False
    """A declared tool is listed in `tools`, so it is safe to ask for its version."""
    optional: bool = False
    """The node can run without an optional tool."""
    find: Callable[[], str | None] | None = None
    """If this function is set, it gives the tool's path in place of a search of PATH."""
    cure: str = ""
    """The cure tells the user what to do if the tool is missing."""


def tools_of(
    tools: Sequence[str], commands: Sequence[Argv], env: Mapping[str, str], cwd: str = "."
) -> list[Tool]:
    """Return the declared tools and each command's program, but not one that a worktree or build provides."""
    return list(_tools_of(tuple(tools), tuple(commands), tuple(env.items()), cwd))


@functools.cache
def _tools_of(
    tools: tuple[str, ...], commands: tuple[Argv, ...], variables: tuple[tuple[str, str], ...], cwd: str
) -> list[Tool]:
    """Do the work of `tools_of`. It is cached, since all the artifacts of a generator ask the same."""
    env = dict(variables)
    selecting = tuple(sorted(item for item in variables if _SELECTS_A_TOOL.fullmatch(item[0])))
    words = [*tools, *(_rebase_on_root(argv[0], cwd) for argv in commands)]
    # The recipe's own PATH may lead to a script of the project.
    bare_names = [word for word in words if "/" not in word]
    for folder in env.get("PATH", "").split(os.pathsep):
        if folder and not folder.startswith("/"):
            for name in bare_names:
                words.append(_rebase_on_root(f"{folder}/{name}", cwd))
    found = [Tool(word, selecting, word in tools) for word in words if _may_be_outside(word)]
    texts = list(env.values())
    for argv in commands:
        texts += argv
    if "python" in used(texts):
        found.append(Tool(PYTHON))
    return found


def scripts_beside(tree: WorktreeFiles, needed: Iterable[Tool]) -> set[Path]:
    """Return the programs that a relative path finds outside the worktree. Keys hold them by digest."""
    scripts = set()
    for tool in needed:
        if is_relative(tool.word):
            path = Path(os.path.normpath(tree.root / fill(tool.word, tree.placeholders)))
            if not path.is_relative_to(tree.root):
                scripts.add(path)
    return scripts


def _rebase_on_root(word: str, cwd: str) -> str:
    """Return `word` relative to the worktree's root, if it is a path relative to `cwd`."""
    if cwd != "." and "/" in word and not word.startswith(("/", "{{")):
        return f"{cwd}/{word}"
    return word


def is_relative(word: str) -> bool:
    return "/" in word and word[0] != "/"


def _may_be_outside(word: str) -> bool:
    """Return whether `word` may name a program outside the worktree."""
    placeholders = used([word])
    if placeholders:
        return placeholders <= _FIXED_FOLDERS and "/../" in word
    return "/" not in word or word.startswith(("/", "../")) or "/../" in word


class Toolbox:
    """A toolbox finds tools and asks their versions, each once in a run."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._found: dict[tuple[str, Tool], str | None] = {}
        self._signatures: dict[str, str] = {}

    def missing(self, tree: WorktreeFiles, needed: Iterable[Tool]) -> Result | None:
        """Return a not-run result if a required tool is not installed, and otherwise None."""
        absent = [tool for tool in needed if not tool.optional and self.find(tree, tool) is None]
        if not absent:
            return None
        words = dict.fromkeys(tool.word for tool in absent)
        cures = dict.fromkeys(tool.cure for tool in absent if tool.cure)
        fix = "; ".join(cures)
        if not fix:
            fix = "install it" if len(words) == 1 else "install them"
        return not_run(Code.MISSING_TOOL, f"not on PATH: {', '.join(words)}; {fix}")

    def versions(self, tree: WorktreeFiles, needed: Iterable[Tool]) -> dict[str, str]:
        """Return the key parts for these tools. One name may give several versions, by its variables."""
        found: dict[str, list[str]] = {}
        for tool in needed:
            path = self.find(tree, tool)
            if path:
                self._signatures.setdefault(path, signature(path))
                found.setdefault(f"tool {tool.word}", []).append(self._describe_version(tree, tool, path))
        return {name: " and ".join(dict.fromkeys(versions)) for name, versions in found.items()}

    def ask_version(self, tree: WorktreeFiles, path: str) -> str:
        """Return the version that the program at `path` tells in a worktree."""
        return self._tools.version(path, tree.root, {})

    @cached_property
    def python(self) -> dict[str, str]:
        """These cache key parts describe `{{python}}` and what is installed in it."""
        return python_parts()

    def changed(self, tree: WorktreeFiles, needed: Iterable[Tool]) -> str | None:
        """Return the name of a tool that has been replaced since its version was taken."""
        for tool in needed:
            if tool.word == PYTHON:
                changed_parts = dict(self.python.items() ^ python_parts().items())
                if changed_parts:
                    return min(changed_parts)
            path = self.find(tree, tool)
            if path and signature(path) != self._signatures.get(path):
                return path
        return None

    def _describe_version(self, tree: WorktreeFiles, tool: Tool, path: str) -> str:
        # Do not call a script of the project with --version: it may ignore that, and do its work.
        facts = []
        if tool.declared or not is_relative(tool.word):
            facts.append(self._tools.version(path, tree.root, _make_probe_env(tree, tool)))
        if is_relative(tool.word):
            # Hash such a script, since it is edited without getting a new version.
            facts.append(self._tools.digests.of(os.path.realpath(path)))
        return ", ".join(facts)

    def find(self, tree: WorktreeFiles, tool: Tool) -> str | None:
        """Return the tool's path, "" if there is nothing to look for or probe, or None if it is missing."""
        if (tree.name, tool) not in self._found:
            self._found[tree.name, tool] = _look_up(tree, tool)
        return self._found[tree.name, tool]


def _look_up(tree: WorktreeFiles, tool: Tool) -> str | None:
    if tool.find:
        return tool.find()
    if tool.word == PYTHON:
        return ""
    if "/" in tool.word:
        path = os.path.normpath(tree.root / fill(tool.word, tree.placeholders))
        if path.startswith(os.path.join(tree.root, "")):
            return ""
        if tool.word.startswith("/"):
            return shutil.which(path)
        # A prepare step may yet make the file at a relative path. If it does not, the command will fail.
        return shutil.which(path) or ""
    search = _make_probe_env(tree, tool).get("PATH")
    found = shutil.which(tool.word, path=search)
    if found:
        return os.path.abspath(found)
    # A directory of the recipe's own PATH may not be made until a prepare step has run.
    if search != dict(tool.env).get("PATH"):
        return ""
    return None


def _make_probe_env(tree: WorktreeFiles, tool: Tool) -> dict[str, str]:
    """Return the tool's environment variables, without what points into the arena's own directories.

    A key is then the same before and after a prepare step.
    """
    env = {}
    for name, value in tool.env:
        if used([value]) <= _FIXED_FOLDERS:
            env[name] = fill(value, tree.placeholders)
    search = dict(tool.env).get("PATH")
    if search:
        env["PATH"] = os.pathsep.join(folder for folder in search.split(os.pathsep) if folder.startswith("/"))
    return env
