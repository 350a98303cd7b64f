"""Rust blocks, against a real crate and in an mdBook."""

import os

import pytest

from tests.languages.pages import Case, check_page, configure
from tests.toolchains import need, need_isolation

pytestmark = pytest.mark.slow
LIBRARY = """\
pub type Result<T> = std::result::Result<T, std::num::ParseIntError>;
pub struct Square { pub width: u32 }
impl Square {
    pub fn area(&self) -> u32 { self.width * self.width }
    pub fn parse(text: &str) -> Result<Square> {
        Ok(Square { width: text.parse()? })
    }
}
"""


@pytest.fixture(autouse=True)
def _tools(site):
    need("rustc", "cargo")
    need_isolation()
    configure(site)


@pytest.fixture
def crate(site):
    site.write("Cargo.toml", '[package]\nname = "my-shapes"\nversion = "0.1.0"\nedition = "2021"\n')
    site.write("src/lib.rs", LIBRARY)
    return site


def test_blocks_are_checked_against_the_crate_and_run(crate):
    configure(crate, 'preamble.rust = "let lent: my_shapes::Square;"')
    prints = 'println!("{}", my_shapes::Square { width: 3 }.area());'
    cases = [
        Case("matched", prints, output="9"),
        Case("failed", prints, "output differs", output="8"),
        Case("failed", "let a = 1;\nlet _ = my_shapes::Square { side: 2 };", "no field named `side`", line=2),
        Case("failed", 'let _ = my_shapes::Square { width: "2" };', "mismatched types"),
        Case("failed", "my_shapes::Square::parse();", "takes 1 argument"),
        Case("failed", "use my_shapes::Circle;", "unresolved import"),
        Case("failed", "my_shapes::draw();", "cannot find function `draw` in crate"),
        Case("ran", 'let square = Square::parse("2")?;\nlet names = HashMap::from([(1, 2)]);'),
        Case("compiled", "square.area();", "earlier block"),
        Case("failed", 'my_shapes::Square::parse("x")?;', "ParseIntError"),
        Case("failed", "let a = 1;\nassert_eq!(a, 2);", "assertion `left == right` failed", line=2),
        Case("compiled", "lent.area();", "isn't initialized"),
        Case("failed", "lent.volume();", "no method named `volume`"),
        Case("unchecked", "mine.area();", "it uses mine"),
        Case("unchecked", "use serde::Serialize;", "it imports serde"),
        Case("failed", "fn main() { mine.area(); }", "cannot find value `mine`"),
        Case("compiled", "async fn f() {}\nf().await;", "awaits"),
        Case("compiled", "fn load() -> Result<u8> {\n    ...\n}", "leaves parts out"),
        Case("compiled", "if true {\n    return Err(1);\n}", "cannot run by itself"),
        Case("parsed", "fn area(&self) -> u32;", "fragment"),
        Case("matched", 'fn main() { println!(env!("CARGO_PKG_NAME")) }', output="my-shapes"),
    ]
    check_page(crate, "rust", cases)


def test_an_edit_that_keeps_the_mtime_rebuilds_the_crate(crate):
    sound = Case("ran", "my_shapes::Square { width: 3 }.area();")
    check_page(crate, "rust", [sound])
    crate.replace("src/lib.rs", "area", "size")
    os.utime(crate.root / "src/lib.rs", (1, 1))
    check_page(crate, "rust", [sound._replace(status="failed", reason="no method named `area`")])
    crate.write("src/lib.rs", "fn broken(")
    check_page(crate, "rust", [sound._replace(status="failed", reason="cargo cannot build")])


def test_a_book_follows_the_rules_of_rustdoc(site):
    site.write("book.toml", '[book]\n[rust]\nedition = "2021"\n')
    cases = [
        Case("matched", '# let hidden = 4;\n#\nprintln!("{hidden}");', output="4"),
        Case("failed", "let n: u8 = true;", "mismatched types", options="rust"),
        Case("skipped", "nonsense(", options="rust,ignore"),
        Case("compiled", "loop {}", "no_run", options="rust,no_run"),
        Case("ran", "panic!()", options="should_panic"),
        Case("failed", "let a = 1;", "did not panic", options="rust, should_panic"),
        Case("compiled", "let n: u8 = true;", "as the page says", options="rust,compile_fail"),
        Case("failed", "let n: u8 = 1;", "and it does", options="rust,compile_fail"),
        Case("ran", 'let n: u8 = "1".parse()?;\n# Ok::<(), std::num::ParseIntError>(())'),
        Case("failed", 'let n: u8 = "1".parse()?;', "the `?` operator"),
        Case("ran", "let async = 1;", options="rust,edition2015"),
        Case("ran", "#![allow(dead_code)]\nfn f() {}\nfn main() { crate::f() }"),
    ]
    check_page(site, "", cases, "src/chapter.md")
    (site.root / "src/chapter.md").unlink()
    site.write("src/other.md", "```rust\nlet a = 1;\n```\n")
    check_page(site, "", [Case("unchecked", "let n: u8 = true;", "names no language")])
