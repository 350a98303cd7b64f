"""This package supports C++."""

from arena.language import Language

LANGUAGE = Language(
    name="cpp",
    title="C++",
    aliases=("c++", "cxx", "cc", "hpp"),
    suffixes=(".cpp", ".cc", ".cxx", ".c++", ".hpp", ".hh", ".hxx"),
    comment="//",
)
