"""Blocks of C and C++, against a library's headers and sources."""

import os

import pytest

from arena.languages.common.library import is_in_library
from tests.languages.pages import Case, check_page, configure
from tests.toolchains import need, need_isolation

pytestmark = pytest.mark.slow
HEADER = "#pragma once\nnamespace shapes {\nstruct Square { int width; int area() const; };\n}\n"
SOURCE = "#include <shapes/shapes.hpp>\nint shapes::Square::area() const { return width * width; }\n"
PROGRAM = '#include <cstdio>\n#include <shapes/shapes.hpp>\nint main() {\n  std::printf("%%d\\n", %s);\n}'


@pytest.fixture(autouse=True)
def _manifest(site):
    need("cc", "c++", "ar")
    need_isolation()
    site.write("CMakeLists.txt", "project(shapes)\n")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_is_checked_against_the_library_and_run(site, compiler):
    (site.root / "bin").mkdir()
    os.symlink(need(compiler), site.root / "bin/c++")
    configure(
        site, 'path = ["bin"]\npreamble.cpp = "extern shapes::Square& lent;\\nshapes::Square small{2};"'
    )
    site.write("include/shapes/shapes.hpp", HEADER)
    site.write("src/shapes.cpp", SOURCE)
    sound = Case("matched", "shapes::Square square{3};\nstd::cout << square.area();", output="9")
    cases = [
        sound,
        Case("failed", "std::cout << small.area();", "output differs", output="8"),
        Case("failed", "int a = 1;\nsmall.volume(mine);", "no member named 'volume'", line=2),
        Case("failed", "std::string text = small.area();", "conversion"),
        Case("failed", "small.area(2);"),
        Case("failed", "shapes::draw();", "'draw'"),
        Case("failed", "#include <shapes/round.hpp>", "round.hpp"),
        Case("failed", "int a = ;", "expected"),
        Case("failed", 'throw std::runtime_error("no luck");', "no luck"),
        Case(
            "matched",
            "int twice(int n) { return 2 * n; }\nint small = 4;\nstd::cout << twice(small);",
            output="8",
        ),
        Case("compiled", "square.area();", "earlier block"),
        Case("compiled", "lent.area();", "undefined"),
        Case("unchecked", "Canvas canvas = open_canvas(mine);\ncanvas.draw(small);", "it uses Canvas"),
        Case("unchecked", "#include <other/thing.hpp>", "it imports other/thing.hpp"),
        Case("matched", PROGRAM % "shapes::Square{2}.area()", output="4"),
        Case("failed", PROGRAM % "mine", "'mine'", line=4),
    ]
    check_page(site, "cpp", cases)
    # The second run reads no source of the library, which is built already.
    check_page(site, "cpp", [sound])
    site.replace("src/shapes.cpp", "width * width", "width")
    check_page(site, "cpp", [sound._replace(status="failed", reason="output differs")])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_precompiled_header_is_kept_only_while_all_that_went_into_it_is_the_same(site, compiler):
    need("strace")
    (site.root / "bin").mkdir()
    os.symlink(need(compiler), site.root / "bin/c++")
    configure(site, 'path = ["bin"]')
    site.write("include/shapes.hpp", '#pragma once\n#include "sides.inl"\n')
    sides = site.write("include/sides.inl", "namespace shapes { constexpr int sides = 4; }\n")
    cases = [Case("matched", "std::cout << shapes::sides;", output="4")] * 3
    kept = site.root / ".arena/shared/docs/.cache/c++-preludes"

    check_page(site, "cpp", cases)
    [first] = [path.stat().st_ino for path in kept.glob("*.gch")]
    cases.append(Case("ran", "int unused = shapes::sides;"))
    check_page(site, "cpp", cases)
    assert [path.stat().st_ino for path in kept.glob("*.gch")] == [first]

    # Only the trace of the run that reused the header can tell that the page depends on this file.
    before = sides.stat()
    site.replace("include/sides.inl", "4", "5")
    os.utime(sides, ns=(before.st_atime_ns, before.st_mtime_ns))
    stale = [case._replace(status="failed", reason="output differs") for case in cases[:3]]
    check_page(site, "cpp", [*stale, cases[3]])


@pytest.mark.parametrize("touched", ["include/caf\u00e9.inl", ".arena/shared/docs/.cache/c++-preludes/*.h"])
def test_clang_is_given_no_precompiled_header_that_it_would_refuse(site, touched):
    (site.root / "bin").mkdir()
    os.symlink(need("clang++"), site.root / "bin/c++")
    configure(site, 'path = ["bin"]')
    site.write("include/shapes.hpp", '#pragma once\n#include "caf\u00e9.inl"\n')
    site.write("include/caf\u00e9.inl", "namespace shapes { constexpr int sides = 4; }\n")
    cases = [Case("matched", "std::cout << shapes::sides;", output="4")] * 3
    check_page(site, "cpp", cases)
    [path] = site.root.glob(touched)
    os.utime(path, (1, 1))
    check_page(site, "cpp", [*cases, cases[0]])


def test_c_is_checked_against_the_library_and_run(site):
    configure(site)
    site.write(
        "src/shapes.h", "#pragma once\nstruct square { int width; };\nint shapes_area(struct square s);\n"
    )
    site.write(
        "src/shapes.c",
        '#include "shapes.h"\nint shapes_area(struct square s) { return s.width * s.width; }\n',
    )
    prints = 'struct square s = {3};\nprintf("%d\\n", shapes_area(s));'
    cases = [
        Case("matched", prints, output="9"),
        Case("failed", prints, "output differs", output="8"),
        Case("failed", "struct square s = {3};\ns.height = 1;", "no member named 'height'", line=2),
        Case("failed", "shapes_area(3);", "incompatible type"),
        Case("failed", "shapes_area();", "too few arguments"),
        Case("failed", "struct square s = {3};\nshapes_volume(s);", "shapes_volume"),
        Case("unchecked", "draw(mine);", "it uses draw, mine"),
    ]
    check_page(site, "c", cases)


def test_blocks_are_compiled_side_by_side_and_each_keeps_its_own_verdict(site):
    # The first block's compiler cannot end before the second's has begun.
    wrapper = f"""\
        #!/bin/sh
        case "$*" in
        *arenablock0.c) until [ -e "$TMPDIR/begun" ]; do sleep 0.05; done ;;
        *arenablock1.c) : > "$TMPDIR/begun" ;;
        esac
        exec {need("cc")} "$@"
    """
    site.write("bin/cc", wrapper, 0o755)
    configure(site, 'path = ["bin"]')
    cases = [
        Case("matched", 'puts("first");', output="first"),
        Case("failed", "int a = ;", "expected"),
        Case("matched", 'puts("third");', output="third"),
    ]
    check_page(site, "c", cases)


@pytest.mark.parametrize(
    ("directory", "is_library"),
    [("docs", False), ("docs_src", False), ("documentation", False), ("document", True), ("docker", True)],
)
def test_only_the_directories_of_docs_are_left_out_of_the_library(tmp_path, directory, is_library):
    assert is_in_library(tmp_path, tmp_path / "src" / directory / "parse.c") == is_library


def test_the_library_is_built_again_when_any_file_that_it_includes_has_changed(site):
    configure(site)
    site.write("include/sides.h", "int sides_count(void);\n")
    site.write("src/sides.c", '#include "a table.inc"\nint sides_count(void) { return SIDES; }\n')
    site.write("src/a table.inc", "#define SIDES 4\n")
    sound = Case("matched", 'printf("%d", sides_count());', output="4")
    check_page(site, "c", [sound])
    archive = site.root / ".arena/shared/docs/.cache/cc-for-pages/own.a"
    built_at = archive.stat().st_ctime_ns
    # This run takes the library as it is, so its trace does not show the file.
    check_page(site, "c", [sound, sound])
    assert archive.stat().st_ctime_ns == built_at
    site.replace("src/a table.inc", "4", "5")
    check_page(site, "c", [sound._replace(status="failed", reason="output differs")] * 2)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_block_may_repeat_a_typedef_of_the_header_but_not_change_a_prototype(site, compiler):
    (site.root / "bin").mkdir()
    os.symlink(need(compiler), site.root / "bin/cc")
    configure(site, 'path = ["bin"]\npreamble.c = "#include <box.h>"')
    named = "typedef struct Box { int width; } Box;"
    unnamed = "typedef struct { int x; } Corner;"
    site.write("include/box.h", f"#pragma once\n{named}\n{unnamed}\nstruct Box box_make(int width);\n")
    cases = [
        Case("compiled", named),
        Case("compiled", unnamed),
        Case("failed", "struct Box box_make(char *width);", "conflicting types"),
    ]
    check_page(site, "c", cases)
