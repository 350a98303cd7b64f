"""This package supports Rust."""

from arena.language import Language

LANGUAGE = Language(
    name="rust",
    title="Rust",
    aliases=("rs",),
    suffixes=(".rs",),
    comment="//",
    prints_sets=True,
    manifests=("book.toml", "Cargo.toml"),
    library_files="**/{*.rs,Cargo.toml,Cargo.lock,book.toml}",
    tools=("rustc", "cargo"),
    compiler="arena.languages.rust.compiler:RustCompiler",
    probe="arena.languages.rust.probe:PROBE",
    habits="arena.languages.rust.habits:HABITS",
    recipes="arena.languages.rust.recipe:RECIPES",
    environment="arena.languages.rust.environment:ENVIRONMENT",
)
