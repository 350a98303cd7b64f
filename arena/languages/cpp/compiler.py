"""C++ is checked and built as C is, with its own compiler and headers."""

from arena.languages.c.compiler import CCompiler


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
