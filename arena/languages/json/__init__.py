"""This package supports JSON."""

from arena.language import Language

LANGUAGE = Language(
    name="json",
    title="JSON",
    suffixes=(".json",),
    is_data=True,
    blocks="arena.languages.json.blocks:BLOCKS",
)
