"""C++ is checked and built as C is, with its own compiler and headers."""

from arena.languages.c.compiler import CCompiler
from arena.languages.cpp.precompiled import precompile_or_reuse
from arena.process import Finished


class CppCompiler(CCompiler):
    PROGRAM = "c++"
    FLAGS_VARIABLE = "CXXFLAGS"
    SUFFIX = ".cpp"
    OPTIONS = ("-std=c++2b", "-w")
    USUAL_HEADERS = (
        "algorithm array cassert chrono cstdint cstdio functional iostream map memory optional string "
        "string_view tuple utility vector"
    )
    RESULT_TYPE = """struct ArenaResult {
  int code = 0;
  ArenaResult(int code) : code(code) {}
  template <class T> ArenaResult(const T&) {}
  ArenaResult() {}
  operator int() const { return code; }
};"""
    UNCAUGHT = r"^(?: +what\(\): +|.*uncaught exception of type )(.*)"

    def _precompile_prelude(self) -> Finished:
        flags = ascii([self.OPTIONS, self._flags("CPPFLAGS"), self._flags(self.FLAGS_VARIABLE)])
        return precompile_or_reuse(self._compile, self._prelude, self._workshop.cache / "c++-preludes", flags)
