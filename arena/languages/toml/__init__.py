"""This package supports TOML."""

from arena.language import Language

LANGUAGE = Language(
    name="toml",
    title="TOML",
    suffixes=(".toml",),
    is_data=True,
    blocks="arena.languages.toml.blocks:BLOCKS",
)
