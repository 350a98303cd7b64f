"""The programs that a recipe needs: whether they are here, and their part of a key."""

import functools
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from arena.config.model import Argv
from arena.config.placeholders import fill, used
from arena.engine.files import WorktreeFiles
from arena.memo import signature
from arena.result import Code, Result, not_run
from arena.workspace.tools import Tools, python_parts

PYTHON = "{{python}}"
_FIXED_FOLDERS = {"worktree", "here"}
# The variables of a recipe that decide which version a name stands for.
_SELECTS_A_TOOL = re.compile(r"PATH|.*(TOOLCHAIN|_VERSION|_HOME|_?ROOT)")


class Tool(NamedTuple):
    """A program that a node needs."""

    word: str
    """As the recipe names it."""
    env: tuple[tuple[str, str], ...] = ()
    """The variables that it is looked up and probed under."""
    declared: bool = False
    """Whether `tools` lists it, so that it is safe to ask for its version."""
    optional: bool = False
    """Whether the node can run without it."""
    find: Callable[[], str | None] | None = None
    """Gives its path, where a search of PATH is not the way."""
    cure: str = ""
    """What to do if it is missing."""


def tools_of(
    tools: Sequence[str], commands: Sequence[Argv], env: Mapping[str, str], cwd: str = "."
) -> list[Tool]:
    """Declared tools and first words, without those that the worktree holds or a build makes."""
    return list(_tools_of(tuple(tools), tuple(commands), tuple(env.items()), cwd))


@functools.cache
def _tools_of(
    tools: tuple[str, ...], commands: tuple[Argv, ...], variables: tuple[tuple[str, str], ...], cwd: str
) -> list[Tool]:
    """Cached, since all the artifacts of a generator ask the same."""
    env = dict(variables)
    selecting = tuple(sorted(item for item in variables if _SELECTS_A_TOOL.fullmatch(item[0])))
    words = [*tools, *(_from_root(argv[0], cwd) for argv in commands)]
    # The recipe's own PATH may lead to a script of the project.
    folders = [folder for folder in env.get("PATH", "").split(os.pathsep) if folder and folder[0] != "/"]
    names = [word for word in words if "/" not in word]
    words += [_from_root(f"{folder}/{name}", cwd) for folder in folders for name in names]
    outside = filter(_may_be_outside, words)
    found = [Tool(word, selecting, word in tools) for word in outside]
    uses_python = "python" in used([*(word for argv in commands for word in argv), *env.values()])
    return [*found, Tool(PYTHON)] if uses_python else found


def scripts_beside(tree: WorktreeFiles, needed: Iterable[Tool]) -> set[Path]:
    """The programs that a relative path finds outside the worktree. Keys hold them as tools, by digest."""
    words = (tool.word for tool in needed if is_relative(tool.word))
    paths = (Path(os.path.normpath(tree.root / fill(word, tree.placeholders))) for word in words)
    return {path for path in paths if not path.is_relative_to(tree.root)}


def _from_root(word: str, cwd: str) -> str:
    return f"{cwd}/{word}" if cwd != "." and "/" in word and not word.startswith(("/", "{{")) else word


def is_relative(word: str) -> bool:
    return "/" in word and word[0] != "/"


def _may_be_outside(word: str) -> bool:
    if placeholders := used([word]):
        return placeholders <= _FIXED_FOLDERS and "/../" in word
    return "/" not in word or word.startswith(("/", "../")) or "/../" in word


class Toolbox:
    """Finds tools and asks their versions, each once in a run."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._found: dict[tuple[str, Tool], str | None] = {}
        self._signatures: dict[str, str] = {}

    def missing(self, tree: WorktreeFiles, needed: Iterable[Tool]) -> Result | None:
        absent = [tool for tool in needed if not tool.optional and self.find(tree, tool) is None]
        if not absent:
            return None
        words, cures = (
            dict.fromkeys(tool.word for tool in absent),
            dict.fromkeys(tool.cure for tool in absent),
        )
        fix = "; ".join(filter(None, cures)) or f"install {'it' if len(words) == 1 else 'them'}"
        return not_run(Code.MISSING_TOOL, f"not on PATH: {', '.join(words)}; {fix}")

    def versions(self, tree: WorktreeFiles, needed: Iterable[Tool]) -> dict[str, str]:
        """Their parts of a key."""
        found: dict[str, dict[str, None]] = {}
        for tool in needed:
            if path := self.find(tree, tool):
                self._signatures.setdefault(path, signature(path))
                found.setdefault(f"tool {tool.word}", {})[self._version(tree, tool, path)] = None
        return {name: " and ".join(versions) for name, versions in found.items()}

    def ask_version(self, tree: WorktreeFiles, path: str) -> str:
        """Return the version that the program at `path` tells in a worktree."""
        return self._tools.version(path, tree.root, {})

    @cached_property
    def python(self) -> dict[str, str]:
        """The parts of a key for `{{python}}` and what is installed in it."""
        return python_parts()

    def changed(self, tree: WorktreeFiles, needed: Iterable[Tool]) -> str | None:
        """One of them that has been replaced since its version was taken."""
        for tool in needed:
            if tool.word == PYTHON and (changed := dict(self.python.items() ^ python_parts().items())):
                return min(changed)
            if (path := self.find(tree, tool)) and signature(path) != self._signatures.get(path):
                return path
        return None

    def _version(self, tree: WorktreeFiles, tool: Tool, path: str) -> str:
        # Do not call a script of the project with --version: it may ignore that, and do its work.
        asked = tool.declared or not is_relative(tool.word)
        facts = [self._tools.version(path, tree.root, _outside(tree, tool))] if asked else []
        if is_relative(tool.word):
            # Hash such a script, since it is edited without getting a new version.
            facts.append(self._tools.digests.of(os.path.realpath(path)))
        return ", ".join(facts)

    def find(self, tree: WorktreeFiles, tool: Tool) -> str | None:
        """Its path; "" where there is nothing to look for or probe; None if it is missing."""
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
        inside = path.startswith(os.path.join(tree.root, ""))
        # A prepare step may yet make the file at a relative path. If it does not, the command will fail.
        return "" if inside else shutil.which(path) or (None if tool.word[0] == "/" else "")
    search = _outside(tree, tool).get("PATH")
    # A folder of the recipe's own PATH may not be made until a prepare step has run.
    made_later = search != dict(tool.env).get("PATH")
    found = shutil.which(tool.word, path=search)
    return os.path.abspath(found) if found else "" if made_later else None


def _outside(tree: WorktreeFiles, tool: Tool) -> dict[str, str]:
    """Its variables, without what points into the arena's own folders: keys are the same before a prepare."""
    env = {
        name: fill(value, tree.placeholders) for name, value in tool.env if used([value]) <= _FIXED_FOLDERS
    }
    if search := dict(tool.env).get("PATH"):
        env["PATH"] = os.pathsep.join(folder for folder in search.split(os.pathsep) if folder.startswith("/"))
    return env
