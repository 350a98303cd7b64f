"""This module tells `init` how to load a tmux configuration file."""

import re

from arena.languages.common.recipe import HazardRule, LanguageRecipes, Recipe, as_operand
from arena.languages.common.source import SourceFile

_SETTING = r"^\s*(set(w|-option|-window-option)?\s+-\w*g|(un)?bind(-key)?\s)"
_LOADS_FROM_HOME = r"^\s*(?:run(?:-shell)?|source(?:-file)?)\s+(?!-\w*q).*(?:~|\$HOME)/\S*"


def _recognizes(source: SourceFile) -> bool:
    if re.search(r"tmux.*\.conf", source.name):
        return True
    return source.suffix.lower() in (".conf", ".tmux") and source.has(_SETTING)


def _recipe(source: SourceFile) -> Recipe:
    return Recipe(
        prefix="conf",
        run=(("tmux", "new-session", "-d"), ("tmux", "source-file", as_operand(source.file))),
        services=("tmux",),
        only_configures=True,
    )


RECIPES = LanguageRecipes(
    for_file=_recipe,
    recognizes=_recognizes,
    obstacles=(HazardRule("ambient", "loads a file of the caller's with", _LOADS_FROM_HOME),),
)
