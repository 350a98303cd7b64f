"""This package supports tmuxp's workspace files, which are YAML or JSON."""

from arena.language import Language

LANGUAGE = Language(
    name="tmuxp",
    title="tmuxp workspace",
    comment="#(?![{(])",
    is_data=True,
    recipes="arena.languages.tmuxp.recipe:RECIPES",
)
