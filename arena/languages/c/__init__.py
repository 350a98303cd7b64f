"""This package supports C. Its probe also sees the lines of C++."""

from arena.language import Language

LANGUAGE = Language(
    name="c",
    title="C",
    aliases=("h",),
    suffixes=(".c", ".h"),
    comment="//",
    manifests=("CMakeLists.txt", "meson.build"),
    library_files="**/{*.c,*.cc,*.cpp,*.cxx,*.h,*.hh,*.hpp,*.hxx,CMakeLists.txt,meson.build}",
    tools=("cc", "ar"),
    compiler="arena.languages.c.compiler:CCompiler",
    probe="arena.languages.c.probe:PROBE",
    environment="arena.languages.c.environment:ENVIRONMENT",
    recipes="arena.languages.c.recipe:RECIPES",
)
