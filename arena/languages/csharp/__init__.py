"""This package supports C#."""

from arena.language import Language

LANGUAGE = Language(
    name="csharp",
    title="C#",
    aliases=("cs", "c#"),
    suffixes=(".cs",),
    comment="//",
    environment="arena.languages.csharp.environment:ENVIRONMENT",
)
