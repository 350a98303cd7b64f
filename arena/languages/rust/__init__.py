"""This package supports Rust."""

from arena.language import Language

LANGUAGE = Language(
    name="rust",
    title="Rust",
    aliases=("rs",),
    suffixes=(".rs",),
    comment="//",
    manifests=("Cargo.toml", "book.toml"),
    tools=("rustc",),
    probe="arena.languages.rust.probe:PROBE",
    recipes="arena.languages.rust.recipe:RECIPES",
)
