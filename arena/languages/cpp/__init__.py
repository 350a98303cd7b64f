"""This package supports C++."""

from arena.language import Language

LANGUAGE = Language(
    name="cpp",
    title="C++",
    aliases=("c++", "cxx", "cc", "hpp"),
    suffixes=(".cpp", ".cc", ".cxx", ".c++", ".hpp", ".hh", ".hxx"),
    comment="//",
    manifests=("CMakeLists.txt", "meson.build"),
    library_files="**/{*.c,*.cc,*.cpp,*.cxx,*.h,*.hh,*.hpp,*.hxx,CMakeLists.txt,meson.build}",
    tools=("c++", "ar"),
    compiler="arena.languages.cpp.compiler:CppCompiler",
    recipes="arena.languages.c.recipe:RECIPES",
)
