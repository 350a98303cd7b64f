"""This package supports C. Its probe also sees the lines of C++."""

from arena.language import Language

LANGUAGE = Language(
    name="c",
    title="C",
    aliases=("h",),
    suffixes=(".c", ".h"),
    comment="//",
    probe="arena.languages.c.probe:PROBE",
    environment="arena.languages.c.environment:ENVIRONMENT",
)
