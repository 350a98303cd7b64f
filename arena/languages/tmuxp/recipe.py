"""This module tells `init` how to load a tmuxp workspace."""

import os
import re
import shutil
from collections.abc import Iterator

import attrs

from arena.languages.common.recipe import Hazard, HazardRule, LanguageRecipes, PrepareStep, Recipe, as_operand
from arena.languages.common.source import SourceFile
from arena.languages.python import installed
from arena.languages.python.project import PythonProject, pip_install, venv_step
from arena.regex import Regex

_SESSION_NAME = Regex(r"""\bsession_name"?\s*:\s*(["']?)(\w[\w -]*?)\1\s*(?:[,}]|$)""", re.MULTILINE)
_SHELL_PATH = Regex(r"""\b(?:window_)?shell"?\s*:\s*["']?(/[^\s"',]+)""")
_OPTION_FROM_VARIABLE = Regex(r"""\b[a-z]+(?:-[a-z]+)+"?\s*:\s*["']?\$\{?(\w+)""")


def _recognizes(source: SourceFile) -> bool:
    if source.suffix.lower() not in (".yaml", ".yml", ".json"):
        return False
    return source.has(r"\bsession_name\b") and source.has(r"\bwindows\b")


def _recipe(workspace: SourceFile) -> Recipe:
    step = _install_step(workspace)
    program = f"{step.output}/bin/tmuxp" if step else "tmuxp"
    session = _SESSION_NAME.search(workspace.code)
    return Recipe(
        prefix="tmuxp",
        run=((program, "load", "-d", as_operand(workspace.file)),),
        steps=(step,) if step else (),
        # Layouts are written for a real terminal, and many do not fit tmux's detached 80x24.
        size="160x50",
        expect=({"exists": session[2]},) if session else (),
        services=("tmux",),
    )


def _use_installed(workspace: SourceFile, recipe: Recipe) -> Recipe:
    (argv,) = recipe.run
    return attrs.evolve(recipe, run=((installed.program(workspace.root, "tmuxp"), *argv[1:]),))


def _install_step(workspace: SourceFile) -> PrepareStep | None:
    project = PythonProject.around(workspace)
    if project.name == "tmuxp":
        return project.step()
    if shutil.which("tmuxp"):
        return None
    return venv_step("tmuxp", pip_install("tmuxp"))


def _hazards(workspace: SourceFile) -> Iterator[Hazard]:
    for program in _SHELL_PATH.findall(workspace.code):
        if not os.path.exists(program):
            yield Hazard("ambient", f"it starts {program}, which is not installed")
    # tmuxp leaves a variable that is not set as it is, and tmux then refuses the value.
    for variable in _OPTION_FROM_VARIABLE.findall(workspace.code):
        if variable not in ("HOME", "PWD", "SHELL", "USER"):
            yield Hazard("ambient", f"a tmux option comes from the caller's ${variable}")


RECIPES = LanguageRecipes(
    for_file=_recipe,
    recognizes=_recognizes,
    use_installed=_use_installed,
    obstacles=(
        HazardRule("ambient", "runs set-up of its own with", r"\bbefore_script\b"),
        HazardRule("ambient", "asks for", r"""(?:^\s*|")plugins(?="?\s*:)"""),
    ),
    hazards=_hazards,
)
