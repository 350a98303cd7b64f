"""Java blocks, against a library that is compiled from its sources."""

import pytest

from tests.languages.pages import Case, check_page, configure
from tests.toolchains import need, need_isolation

pytestmark = pytest.mark.slow
SQUARE = "src/main/java/com/example/shapes/Square.java"
PROGRAM = "public class Main {\n  public static void main(String[] args) {\n    %s\n  }\n}"


@pytest.fixture(autouse=True)
def _library(site):
    need("javac", "java")
    need_isolation()
    configure(site, 'preamble.java = "Square lent; var small = new Square(2);"')
    site.write("pom.xml", "<project/>")
    site.write("src/main/java/module-info.java", "module shapes { exports com.example.shapes; }")
    site.write(SQUARE, "package com.example.shapes;\npublic record Square(int width) {\n")
    site.append(SQUARE, "  public int area() { return width * width; }\n}\n")


def test_blocks_are_checked_against_the_library_and_run(site):
    cases = [
        Case("failed", 'new Thread(() -> { throw new Error("lost"); }).start();', "lost"),
        Case("matched", "var square = new Square(3);\nSystem.out.println(square.area());", output="9"),
        Case("failed", "System.out.println(small.area());", "output differs", output="8"),
        Case("failed", "int a = 1;\nsmall.volume();", "cannot find symbol: method volume()", line=2),
        Case("failed", 'new Square("wide");', "incompatible types"),
        Case("failed", "small.area(2);", "cannot be applied"),
        Case("failed", "Square.unit();", "method unit() in class Square"),
        Case("failed", "import com.example.shapes.Circle;", "class Circle"),
        Case("failed", "int a = ;", "illegal start"),
        Case("failed", 'int a = 1;\nthrow new IOException("no");', "java.io.IOException: no", line=2),
        Case("matched", 'String small = "é";\nSystem.out.println(List.of(small));', output="[é]"),
        Case("ran", "small.area() > 1; // true\nreturn small;"),
        Case("ran", "small.area()"),
        Case("compiled", "square.area();", "earlier block"),
        Case("failed", "square.height();", "method height()"),
        Case("compiled", "lent.area();", "it uses lent, declared with no value"),
        Case("compiled", "private int twice(Square s) { return 2 * s.area(); }", "only declares"),
        Case("unchecked", "draw(mine, Canvas.MAIN);", "it uses mine, Canvas"),
        Case("unchecked", "import org.other.Thing;\nnew Thing();", "it imports org.other"),
        Case("parsed", "int area();", "fragment"),
        Case("matched", PROGRAM % "System.out.println(1);", output="1"),
        Case("failed", PROGRAM % "new Square(1);", "class Square", line=3),
    ]
    check_page(site, "java", cases)


def test_an_edit_to_the_library_checks_the_page_again(site):
    sound = Case("ran", "small.area();")
    check_page(site, "java", [sound])
    site.replace(SQUARE, "area", "size")
    check_page(site, "java", [sound._replace(status="failed", reason="method area()")])
    site.replace(SQUARE, "int size", "Gone size")
    check_page(site, "java", [sound._replace(status="failed", reason="the library does not compile")])
