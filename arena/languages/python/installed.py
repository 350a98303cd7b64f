"""This module finds the user's existing Python environment, where a project with no configuration runs."""

import os
import shutil
import sys
from pathlib import Path


def search_path(root: Path) -> list[str]:
    """Return the directories to put first on PATH, so that `python3` is the project's own.

    That is the active environment, or else one in the project, or else the first on the caller's PATH.
    """
    active = os.environ.get("VIRTUAL_ENV")
    conda = os.environ.get("CONDA_PREFIX")
    # Conda's base environment is active in every shell, so one in the project comes before it.
    prefixes = [active, root / ".venv", root / "venv", conda]
    if Path(sys.prefix).is_relative_to(root):
        prefixes.insert(1, sys.prefix)
    for prefix in filter(None, prefixes):
        directory = Path(prefix, "bin")
        if os.path.isfile(directory / "python3"):
            return [_written(directory, root)]

    python = shutil.which("python3")
    if python is None:
        return []
    # The directories before it keep their precedence: /usr/bin must not hide a newer node.
    directories = os.get_exec_path()
    position = [os.path.normpath(directory) for directory in directories].index(
        os.path.normpath(os.path.dirname(python))
    )
    return [_written(Path(directory).absolute(), root) for directory in directories[: position + 1]]


def _written(directory: Path, root: Path) -> str:
    """Return `directory` as configuration spells it. Within the project, that is the same on any machine."""
    if directory.is_relative_to(root):
        return f"{{{{worktree}}}}/{directory.relative_to(root)}"
    return str(directory)


def program(root: Path, name: str) -> str:
    """Return the word that starts the program `name` of the user's environment."""
    for directory in search_path(root):
        if os.path.isfile(os.path.join(directory.replace("{{worktree}}", str(root)), name)):
            return f"{directory}/{name}"
    return name
