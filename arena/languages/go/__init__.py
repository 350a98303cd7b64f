"""This package supports Go."""

from arena.language import Language

LANGUAGE = Language(
    name="go",
    title="Go",
    aliases=("golang",),
    suffixes=(".go",),
    comment="//",
    manifests=("go.mod",),
    tools=("go",),
    version_argument="version",
    compiler="arena.languages.go.compiler:GoCompiler",
    probe="arena.languages.go.probe:PROBE",
    habits="arena.languages.go.habits:HABITS",
    recipes="arena.languages.go.recipe:RECIPES",
    environment="arena.languages.go.environment:ENVIRONMENT",
)
