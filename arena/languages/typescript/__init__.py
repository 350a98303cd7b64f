"""This package supports TypeScript. It runs in Node, so JavaScript's probe sees its lines."""

from arena.language import Language

LANGUAGE = Language(
    name="typescript",
    title="TypeScript",
    aliases=("ts", "mts", "cts"),
    suffixes=(".ts", ".mts", ".cts"),
    comment="//",
    manifests=("package.json", "tsconfig.json"),
    tools=("tsc",),
    recipes="arena.languages.typescript.recipe:RECIPES",
)
