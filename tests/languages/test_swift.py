"""Swift blocks, against a real package. Only `.ci/swift` has the toolchain, so nothing else requires it."""

import shutil

import pytest

from tests.languages.pages import Case, check_page, configure

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("swiftc"), reason="it runs in .ci/swift")]
MANIFEST = """\
// swift-tools-version:5.9
import PackageDescription
let package = Package(name: "Shapes", targets: [.target(name: "Shapes")])
"""
LIBRARY = """\
public struct Square {
    let width: Int
    public init(width: Int) { self.width = width }
    public func area() -> Int { width * width }
}
"""


def test_blocks_are_checked_against_the_package_and_run(site):
    configure(site, 'preamble.swift = "let lent: Square\\nlet small = Square(width: 2)"')
    site.write("Package.swift", MANIFEST)
    site.write("Sources/Shapes/Square.swift", LIBRARY)
    sound = Case("matched", "let square = Square(width: 3)\nprint(square.area())", output="9")
    cases = [
        sound,
        Case("failed", "print(small.area())", "output differs", output="8"),
        Case("failed", "let a = 1\nsmall.volume()", "has no member 'volume'", line=2),
        Case("failed", 'Square(width: "wide")', "cannot convert value"),
        Case("failed", "small.area(2)", "takes no arguments"),
        Case("failed", 'let a = 1\nfatalError("no luck")', "no luck", line=2),
        Case("matched", 'import Shapes\nlet small = "a"\nprint(small)', output="a"),
        Case("compiled", "square.area()", "earlier block"),
        Case("compiled", "lent.area()", "declared with no value"),
        Case("compiled", "extension Square {\n    var twice: Int { 2 * area() }\n}", "only declares"),
        Case("unchecked", "draw(mine, in: .red)", "it uses draw, mine"),
        Case("unchecked", "import Other", "it imports Other"),
        Case("matched", "@main struct App {\n    static func main() { print(1) }\n}", output="1"),
        Case("failed", "@main struct App {\n    static func main() { print(mine) }\n}", "'mine'"),
    ]
    check_page(site, "swift", cases)
    site.replace("Sources/Shapes/Square.swift", "area", "size")
    check_page(site, "swift", [sound._replace(status="failed", reason="no member 'area'")])
