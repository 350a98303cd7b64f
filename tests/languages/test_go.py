"""Go blocks, against a real module. They share a project, so the standard library is built once."""

import pytest

from tests.languages.pages import Case, check_page, configure
from tests.project import Site
from tests.toolchains import need, need_isolation

pytestmark = pytest.mark.slow
LIBRARY = """\
package boxes

import "errors"

type Box struct{ Width int }

func Area(b Box) int { return b.Width * b.Width }

func Open(width int) (Box, error) {
	if width < 0 {
		return Box{}, errors.New("negative width")
	}
	return Box{width}, nil
}
"""
PROGRAM = 'package main\n\nimport "fmt"\n\ntype T struct{}\n\nfunc main() {\n\t%s\n}'


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    need("go")
    need_isolation()
    return Site(tmp_path_factory.mktemp("go"))


@pytest.fixture
def site(module):
    module.write("go.mod", "module example.test/boxes\n\ngo 1.21\n")
    module.write("boxes.go", LIBRARY)
    module.write("config/config.go", "package config\n\nconst Size = 1\n")
    configure(module)
    return module


def test_fragments_are_checked_against_the_library_and_run(site):
    cases = [
        Case(
            "matched",
            "func ExampleArea() {\n\tfmt.Println(1)\n\tfmt.Println(2)\n\t// Output:\n\t// 1\n\t// 2\n}",
        ),
        Case(
            "failed", "func ExampleBox() {\n\tfmt.Println(1)\n\t// Output: 2\n}", "not the one shown", line=3
        ),
        Case("ran", "b := boxes.Box{Width: 2}\narea := boxes.Area(b)"),
        Case("matched", "fmt.Println(boxes.Area(boxes.Box{Width: 3}))", output="9"),
        Case("failed", "fmt.Println(boxes.Area(boxes.Box{Width: 3}))", "output differs", output="8"),
        Case("failed", "_ = 1\n_ = boxes.Box{Side: 2}", "unknown field Side", line=2),
        Case("failed", 'boxes.Area("wide")', "cannot use"),
        Case("failed", "boxes.Area()", "not enough arguments"),
        Case("failed", "boxes.Volume(mine)", "undefined: boxes.Volume"),
        Case("failed", "fmt.Printn(1)", "undefined: fmt.Printn"),
        Case("failed", "fmt.Println(1\nfmt.Println(2)", "syntax error"),
        Case("failed", 'import "example.test/boxes/lids"', "no package example.test/boxes/lids"),
        Case("failed", "_, err := boxes.Open(-1)\nif err != nil {\n\treturn nil, err\n}", "negative width"),
        Case("failed", "var all []int\n\n_ = all[1]", "panic: runtime error: index out of range", line=3),
        Case(
            "ran", "if box, err := boxes.Open(1); err != nil {\n\treturn\n}\nfor i, n := range []int{1} {\n}"
        ),
        Case("unchecked", "boxes.Area(mine)", "it uses mine, which the page leaves to its reader"),
        Case("unchecked", "fmt.Println(user.Name, config.Colour)", "it uses user, config"),
        Case("unchecked", 'import "example.test/other"\nother.Do()', "which the project lacks"),
        Case("unchecked", "boxes.Area(...)", "leaves parts out"),
        Case("compiled", "for {\n\t...\n}", "leaves parts out"),
        Case("compiled", "func double(b boxes.Box) int { return 2 * b.Width }", "only declares"),
        Case("compiled", "fmt.Println(double(b))", "earlier block"),
        Case("failed", "fmt.Println(b.Height)", "b.Height undefined"),
        Case("compiled", "var p *boxes.Box\nfmt.Println(p.Width)", "declared with no value"),
        Case("parsed", 'Width int `json:"w"`\nTags []string', "fragment"),
        Case("matched", PROGRAM % 'fmt.Printf("%T\\n", T{})', output="main.T"),
        Case("failed", PROGRAM % "fmt.Println(nobody)", "undefined: nobody", line=8),
        Case("failed", PROGRAM % "unused := fmt.Sprint()", "declared and not used"),
    ]
    check_page(site, "go", cases)


def test_a_preamble_supplies_names_that_a_block_may_declare_again(site):
    configure(
        site,
        'preamble.go = """\nimport b "example.test/boxes"\nvar lent b.Box\nsmall := b.Box{Width: 2}\n"""',
    )
    cases = [
        Case("compiled", "b.Area(lent)", "it uses lent, declared with no value"),
        Case("failed", "lent.Close()", "lent.Close undefined"),
        Case("matched", "fmt.Println(b.Area(small))", output="4"),
        Case("matched", 'lent, small := "a", "b"\nfmt.Println(lent + small)', output="ab"),
    ]
    check_page(site, "go", cases)
    configure(site, 'preamble.go = "var lent boxes.Crate"')
    check_page(site, "go", [Case("failed", "_ = 1", "the preamble does not compile: undefined: boxes.Crate")])


def test_an_edit_to_the_library_checks_the_page_again(site):
    sound = Case("ran", "boxes.Area(boxes.Box{Width: 2})")
    check_page(site, "go", [sound])
    check_page(site, "go", [sound])
    assert site.nodes["lend:README"]["cached"]
    site.replace("boxes.go", "Width", "Span")
    check_page(site, "go", [sound._replace(status="failed", reason="unknown field Width")])
    site.append("boxes.go", "func broken( {")
    check_page(
        site, "go", [sound._replace(status="failed", reason="the compiler failed, and named no block")]
    )


def test_go_is_compiled_only_with_a_manifest_or_where_only_names_it(site):
    (site.root / "go.mod").unlink()
    site.write("other.md", "```python\nprint()\n```\n")
    check_page(site, "go", [Case("unchecked", "fmt.Println(1)", "the worktree has no go.mod")])
    configure(site, 'only = ["go"]')
    check_page(site, "go", [Case("matched", "fmt.Println(1)", output="1")])
    assert "lend:other" not in site.nodes
    (site.root / "other.md").unlink()
