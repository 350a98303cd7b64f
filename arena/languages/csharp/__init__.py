"""This package supports C#."""

from arena.language import Language

LANGUAGE = Language(
    name="csharp",
    title="C#",
    aliases=("cs", "c#"),
    suffixes=(".cs",),
    comment="//",
    environment="arena.languages.csharp.environment:ENVIRONMENT",
    manifests=("*.csproj", "*.sln", "*.slnx"),
    library_files="**/{*.cs,*.csproj,*.props,*.targets,*.resx,*.sln,*.slnx,global.json}",
    tools=("dotnet",),
    compiler="arena.languages.csharp.compiler:CSharpCompiler",
    probe="arena.languages.csharp.probe:PROBE",
    recipes="arena.languages.csharp.recipe:RECIPES",
)
