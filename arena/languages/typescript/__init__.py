"""This package supports TypeScript. It runs in Node, so JavaScript's probe sees its lines."""

from arena.language import Language

LANGUAGE = Language(
    name="typescript",
    title="TypeScript",
    aliases=("ts", "mts", "cts"),
    suffixes=(".ts", ".mts", ".cts"),
    comment="//",
    manifests=("package.json", "tsconfig.json"),
    library_files="**/{package.json,pnpm-workspace.yaml,tsconfig.json}",
    tools=("node",),
    blocks="arena.languages.typescript.blocks:BLOCKS",
    compiler="arena.languages.typescript.compiler:TypeScriptCompiler",
    recipes="arena.languages.typescript.recipe:RECIPES",
)
