"""This package supports YAML."""

from arena.language import Language

LANGUAGE = Language(
    name="yaml",
    title="YAML",
    aliases=("yml",),
    suffixes=(".yaml", ".yml"),
    is_data=True,
    blocks="arena.languages.yaml.blocks:BLOCKS",
)
