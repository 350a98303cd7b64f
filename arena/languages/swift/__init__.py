"""This package supports Swift."""

from arena.language import Language

LANGUAGE = Language(
    name="swift",
    title="Swift",
    suffixes=(".swift",),
    comment="//",
    environment="arena.languages.swift.environment:ENVIRONMENT",
)
