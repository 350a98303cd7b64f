"""This package supports Java."""

from arena.language import Language

LANGUAGE = Language(
    name="java",
    title="Java",
    suffixes=(".java",),
    comment="//",
    environment="arena.languages.java.environment:ENVIRONMENT",
)
