"""Every code block of a page, whatever its markup."""

import sys

import pytest

from arena import plugins
from arena.errors import ArenaError
from arena.pages import dialects
from arena.pages.regions import Source


@pytest.fixture
def scan(folder):
    def scan(page, text, **files):
        folder.write(
            {"targets/site.toml": f'pages = ["{page}"]', "n.py": "one\ntwo\nthree\n", page: text} | files
        )
        return folder.scan()

    return scan


@pytest.mark.parametrize(
    ("page", "text", "language", "margin"),
    [
        ("p.md", "``` Python\n@\n```", "python", ""),
        ("p.md", "Text\n\n    @", "", "    "),
        ("p.md", "> - ```py\n>   @\n>   ```", "py", ">   "),
        ("p.md", '=== "Tab"\n\n    ```py\n    @\n    ```', "py", "    "),
        ("p.md", "::::{tab-set}\n:::{tab-item} A\n:sync: a\n```py\n@\n```\n:::\n::::", "py", ""),
        ("p.md", "```{code-block} py\n:linenos:\n\n@\n```", "py", ""),
        ("p.md", "```{python}\n@\n```", "python", ""),
        ("p.md", "```{eval-rst}\n.. code-block:: py\n\n   @\n```", "py", "   "),
        ("p.mdx", "<Tab>\n  ```py\n  @\n  ```\n</Tab>", "py", "  "),
        ("p.rst", "Text::\n\n    @\n\nMore", "python", "    "),
        ("p.rst", ".. highlight:: c\n\n::\n\n  @", "c", "  "),
        ("p.rst", ".. note::\n\n   .. code:: py\n      :number-lines:\n\n      @", "py", "      "),
        ("p.rst", ".. plot::\n\n   @", "python", "   "),
        ("p.rst", ".. testcode::\n\n   @", "python", "   "),
        ("p.adoc", "[source,py]\n----\n@\n----", "py", ""),
        ("p.adoc", "[,py]\n@\n\nText", "py", ""),
        ("p.adoc", "[plantuml,python]\n----\n@\n----", "", ""),
        ("p.adoc", "Text\n\n  @", "", "  "),
        ("p.adoc", "====\n```py\n@\n```\n====", "py", ""),
    ],
)
def test_a_block_is_found_with_the_place_of_its_text(scan, page, text, language, margin):
    (block,) = scan(page, text.replace("@", f"go(\n{margin}  1)")).blocks
    line = text[: text.index("@")].count("\n") + 1
    assert (block.language, block.kind, block.text) == (language, "program", "go(\n  1)")
    assert (block.text_line, block.text_end, block.margin) == (line, line + 2, margin)


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("p.md", "<!--\n```\ngo()\n```\n-->"),
        ("p.md", "```{toctree}\na\n```"),
        ("p.md", "Text\n::: a.b\n    options:\n\n      members: false"),
        ("p.rst", "..\n   Text::\n\n      go()"),
        ("p.rst", "Text:\n\n   A block quote."),
        ("p.rst", ".. plot:: figure.py\n\n   The caption of the figure."),
        ("p.adoc", "////\n----\ngo()\n----\n////"),
        ("p.adoc", "Text\n\n  * an item"),
    ],
)
def test_what_shows_no_code_is_no_block(scan, page, text):
    assert scan(page, text).blocks == ()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("```py\n# Why\n>>> 1\n```", "session"),
        ("```bash\n$ ls\n```", "transcript"),
        ("```bash\nls\n```", "program"),
        ("```\nls\n```", "program"),
        ("It prints:\n\n```\nls\n```", "output"),
        ("```toml\na = 1\n```", "config"),
        ("```md\n# A\n```", "prose"),
        ("```\n├── a\n```", "picture"),
        ("```{eval-rst}\n>>> 1\n1\n```", "session"),
    ],
)
def test_blocks_are_told_apart(scan, text, kind):
    assert [block.kind for block in scan("p.md", text).blocks] == [kind]


@pytest.mark.parametrize(("between", "follows"), [("", True), ("Output:", True), ("A licence:", False)])
def test_output_follows_a_block_unless_other_prose_parts_them(scan, between, follows):
    assert scan("p.md", f"```py\ngo()\n```\n{between}\n```text\n1\n```").blocks[1].follows is follows


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("p.md", '# A\n## X\n## B\n<!-- arena: @ -->\n```py title="t.py"\na\n```\n```\nb\n```'),
        ("p.md", "A\n=\n## B\n% arena: @\n```{code-block}\n:caption: t.py\na\n```\n```\nb\n```"),
        ("p.md", '# A\n## B\n<!-- arena: @ -->\n```py title="t.py"\n--8<-- "n.py"\n```\n<<< n.py'),
        ("p.mdx", "# A\n## B\n{/*arena:@*/}\n```py [t.py]\na\n```\n```\nb\n```"),
        (
            "p.rst",
            "===\n A\n===\n\nX\n=\n\nB\n=\n\n.. arena: @\n\n.. code::\n  :caption: t.py\n\n  a\n\n>>> b",
        ),
        ("p.adoc", "= A\n\n== X\n\n== B\n\n// arena: @\n.t.py\n----\na\n----\n....\nb\n...."),
    ],
)
def test_a_block_has_its_title_its_headings_and_its_comment(scan, page, text):
    found = scan(page, text.replace("@", "skip It is slow."))
    first, second = found.blocks
    assert (first.title, first.headings, first.skip, first.fails) == (
        "t.py",
        ("A", "B"),
        "It is slow.",
        False,
    )
    assert (second.title, second.skip, found.warnings) == ("", "", ())
    assert [block.fails for block in scan(page, text.replace("@", "fails")).blocks] == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "<!-- arena: skip -->",
        "<!-- arena: fail -->",
        "<!-- arena: fails if(False) on Windows -->",
        "<!-- arena: fails -->\n# Next",
    ],
)
def test_a_comment_that_steers_nothing_is_a_warning(scan, text):
    found = scan("p.md", f"{text}\n```\na\n```")
    assert [(warning.page, warning.line) for warning in found.warnings] == [("p.md", 1)]
    assert (found.blocks[0].skip, found.blocks[0].fails) == ("", False)


def test_a_quote_is_a_block_that_keeps_its_source_lines_on_either_side(scan):
    found = scan("p.rst", ".. literalinclude:: n.py\n   :start-at: two")
    (block,) = found.blocks
    assert (block.language, block.text, block.margin, block.origin) == (
        "py",
        "two\nthree",
        None,
        found.quotes[0],
    )
    assert block.origin.lines == (2, 3)
    assert dialects.select(block.origin.selector, Source.of("\n\n\ntwo")) == [(4, "two")]


def test_a_fence_with_words_beside_its_quote_is_a_block_too(scan):
    found = scan("p.md", "```py\nimport a\n{{#include n.py:2}}\n```")
    assert [(block.line, block.text) for block in found.blocks] == [(1, "import a\ntwo"), (3, "two")]


def test_a_part_is_counted_once_and_rendered_in_each_page(scan, folder):
    page = "# A\n```\na\n```\n{{#include part.md}}\n```\nc\n```"
    folder.write(
        {"p.md": page, "q.md": page, "part.md": "```\nb\n```", "targets/site.toml": 'pages = ["*.md"]'}
    )
    found = folder.scan()
    assert [block.text for block in found.blocks] == ["a", "b", "c", "a", "c"]
    rendered = found.documents[folder.path / "q.md"]
    assert [(block.page.name, block.headings) for block in rendered] == [
        (n, ("A",)) for n in ("q.md", "part.md", "q.md")
    ]


ORG = """
from arena.pages.model import Selector
from arena.pages.page import Dialect, Directive

def read(page):
    for line, text in page.lines:
        if text.startswith("#+INCLUDE: "):
            page.quote(Directive(line, page.path.parent / text.split()[1], Selector("org")))

DIALECT = Dialect(suffixes=(".org",), read=read)
"""


def test_a_dialect_for_a_new_suffix_is_one_module(folder, monkeypatch, request):
    folder.write({"../plugin/org.py": ORG, "n.py": "one", "p.org": "#+INCLUDE: n.py"})
    monkeypatch.setattr(dialects, "__path__", [*dialects.__path__, str(folder.path.parent / "plugin")])
    request.addfinalizer(lambda: (plugins.forget(), sys.modules.pop(f"{dialects.__name__}.org")))
    plugins.forget()
    assert folder.shown() == ["one"]
    folder.write({"targets/site.toml": 'pages = ["p.org"]'})
    assert 'add "org" to dialects' in folder.scan().warnings[0].message


def test_an_unknown_dialect_is_refused(scan):
    with pytest.raises(ArenaError, match='Did you mean "sphinx"'):
        scan("p.md", "", **{"targets/site.toml": 'pages = ["p.md"]\ndialects = ["sphynx"]'})
