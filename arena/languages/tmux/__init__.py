"""This package supports tmux's own configuration language."""

from arena.language import Language

LANGUAGE = Language(
    name="tmux",
    title="tmux configuration",
    comment="#(?![{(])",
    is_data=True,
    recipes="arena.languages.tmux.recipe:RECIPES",
)
