"""This package supports JavaScript."""

from arena.language import Language

LANGUAGE = Language(
    name="javascript",
    title="JavaScript",
    aliases=("js", "mjs", "cjs", "node"),
    suffixes=(".js", ".mjs", ".cjs"),
    interpreters="node",
    comment="//",
    manifests=("package.json",),
    library_files="**/{package.json,pnpm-workspace.yaml}",
    tools=("node",),
    blocks="arena.languages.javascript.blocks:BLOCKS",
    advice="arena.languages.javascript.advice:ADVICE",
    probe="arena.languages.javascript.probe:PROBE",
    recipes="arena.languages.javascript.recipe:RECIPES",
    environment="arena.languages.javascript.environment:ENVIRONMENT",
)
