"""What the recorded cases cannot hold: faults by name, settings, and pages in pages."""

import pytest

NUMBERS = "one\ntwo\n    three\n"
RST = ".. literalinclude:: n.py\n   "
MYST = "```{literalinclude} n.py\n"
SNIPPETS = "markdown_extensions:\n- pymdownx.snippets:\n    "
ADOC = "----\ninclude::"


@pytest.mark.parametrize(
    ("page", "text", "message"),
    [
        ("p.rst", RST + ":diff: n.py", 'the option "diff" of literalinclude is not supported'),
        ("p.rst", RST + ":line: 1", 'Did you mean "lines"?'),
        ("p.rst", RST + ":lines: 3-1", "n.py has no lines from 3 to 1"),
        ("p.rst", RST + ":lines: 0", 'n.py has no lines "0"'),
        ("p.rst", RST + ":lines: 1-999999999", "n.py has no line 999999999: the last is 3"),
        ("p.rst", RST + ":lines:", 'the option "lines" of literalinclude needs a value'),
        ("p.rst", RST + ":lines:1", "expected an option"),
        ("p.rst", RST + "\n   :lines: 1", "literalinclude takes no content"),
        ("p.rst", RST + ":lines: 1\n   :lines: 2", "is given twice"),
        ("p.rst", RST + ":start-at: one\n   :start-after: two", "cannot take both"),
        ("p.rst", RST + ":start-after: three", "n.py has nothing in the lines that are asked for"),
        ("p.rst", RST + ":dedent: 2", "loses more than whitespace"),
        ("p.rst", RST + ":pyobject: gone", 'n.py defines no "gone"'),
        ("p.rst", RST + ":encoding: klingon", '"klingon" is not an encoding'),
        ("p.rst", ".. include:: gone.rst", "gone.rst does not exist"),
        ("p.rst", ".. include:: p.rst", "p.rst includes itself"),
        ("p.md", MYST + ':start-at: "one\n```', "not a well-formed quoted string"),
        ("p.md", MYST + "lines: 1\n```", "literalinclude takes no content"),
        ("p.md", '--8<-- "https://example.org/a.py"', "a URL is not supported"),
        ("p.md", '--8<-- "p.md"', "p.md includes itself"),
        ("p.md", "```\n{{#include n.py:2:x}}\n```", "expected an anchor or a range"),
        ("p.md", "```\n{{#include n.py:9}}\n```", "n.py has no line 9"),
        ("p.md", "> ```\n> {{#include n.py}}\n> ```", "falls out of its indented code block"),
        ("p.md", "<!--@include: ./gone.md-->", "gone.md does not exist"),
        ("p.adoc", ADOC + "n.py[lines=1,3]", '"3" is not an option of include'),
        ("p.adoc", ADOC + "n.py[tgs=a]", 'the option "tgs" of include is not supported'),
        ("p.adoc", ADOC + "{dir}/n.py[]", 'the attribute "dir" is not set'),
    ],
)
def test_what_is_wrong_or_unsupported_is_named(folder, page, text, message):
    folder.write({"n.py": NUMBERS, page: text})
    status, _, err = folder.arena(page)
    assert status == 1
    assert err.startswith(f"{page}:")
    assert message in err


def test_a_declared_encoding_is_used(folder):
    folder.write({"n.py": "café".encode("latin-1"), "p.rst": RST + ":encoding: latin-1"})
    assert folder.shown("p.rst") == ["café"]


def test_pyobject_reads_syntax_newer_than_this_python(folder):
    folder.write({"n.py": "type A = int\ndef f[T](x: T): ...\n", "p.rst": RST + ":pyobject: f"})
    assert folder.shown("p.rst") == ["def f[T](x: T): ..."]


def test_pyobject_does_not_find_a_function_inside_a_function(folder):
    folder.write({"n.py": "def f():\n    def g(): ...\n", "p.rst": RST + ":pyobject: f.g"})
    assert folder.shown("p.rst")[0].startswith('n.py defines no "f.g"')


def test_sphinx_counts_a_form_feed_as_a_line_end(folder):
    folder.write({"n.py": "one\n\f\ntwo\nthree\n", "p.rst": RST + ":lines: 4"})
    assert folder.shown("p.rst") == ["two"]


def test_dialects_mix_in_page_order(folder):
    page = '<<< n.py\n\n```\n{{#include n.py:2}}\n--8<-- "n.py::1"\n```\n```py file="n.py"\n```\n'
    folder.write({"n.py": NUMBERS, "p.md": page, "targets/site.toml": 'pages = ["p.md"]'})
    assert [quote["line"] for quote in folder.quotes()] == [1, 4, 5, 7]
    folder.write({"targets/site.toml": 'pages = ["p.md"]\ndialects = ["native", "mdbook"]'})
    assert [quote["line"] for quote in folder.quotes()] == [4, 7]


def test_a_directive_inside_quoted_code_is_a_quote_too(folder):
    folder.write({"n.py": NUMBERS, "o.py": 'if a:\n  --8<-- "n.py::2"\n', "p.md": '```\n--8<-- "o.py"\n```'})
    assert folder.shown("p.md") == ["if a:\n  one\n  two", "one\ntwo"]


@pytest.mark.parametrize(
    ("page", "text", "files"),
    [
        ("p.rst", ".. literalinclude:: /code/n.py", {"site/conf.py": ""}),
        ("p.md", "<<< @/code/n.py", {"site/.vitepress/config.ts": ""}),
        ("p.md", "<<< @/code/n.py", {"targets/site.toml": 'source_root = "site"'}),
        ("p.md", '```\n--8<-- "code/n.py"\n```', {"site/mkdocs.yml": ""}),
        (
            "p.md",
            '```\n--8<-- "n.py"\n```',
            {"mkdocs.yml": SNIPPETS + "base_path: [a, 'site/code']  # why\n"},
        ),
        (
            "p.md",
            '```\n--8<-- "n.py"\n```',
            {"mkdocs.yml": SNIPPETS + "base_path:\n      - a\n      - site/code\n"},
        ),
        ("p.md", '```\n--8<-- "n.py"\n```', {"targets/site.toml": 'snippet_paths = ["a", "site/code"]'}),
        (
            "p.adoc",
            ":d: no\n" + ADOC + "{d}/n.py[]",
            {"targets/site.toml": 'asciidoc_attributes.d = "../code"'},
        ),
        ("p.adoc", ADOC + "{d}/n.py[]", {"targets/site.toml": 'asciidoc_attributes.d = "{root}/site/code"'}),
    ],
)
def test_base_paths_are_found_or_set(folder, page, text, files):
    folder.write({"site/code/n.py": "one\n", f"site/guide/{page}": text})
    assert folder.shown(f"site/guide/{page}") != ["one"]
    folder.write(files)
    assert folder.shown(f"site/guide/{page}") == ["one"]


@pytest.mark.parametrize(
    "files",
    [
        {"mkdocs.yml": SNIPPETS + "dedent_subsections: true\n"},
        {"targets/site.toml": "dedent_snippets = true"},
    ],
)
def test_snippets_can_be_dedented(folder, files):
    folder.write({"n.py": NUMBERS, "p.md": '```\n--8<-- "n.py:3"\n```', **files})
    assert folder.shown("p.md") == ["three"]


def test_a_snippet_outside_base_path_is_broken_unless_mkdocs_allows_it(folder):
    folder.write({"n.py": "one", "p.md": '```\n--8<-- "../n.py"\n```', "docs/a.md": ""})
    folder.write({"mkdocs.yml": SNIPPETS + "base_path: docs\n"})
    assert "is outside base_path" in folder.shown("p.md")[0]
    folder.write({"mkdocs.yml": SNIPPETS + "base_path: docs\n    restrict_base_path: false\n"})
    assert folder.shown("p.md") == ["one"]


def test_a_directive_in_inline_code_counts_only_in_its_own_renderers_site(folder):
    folder.write({"p.md": "Write `{{#include gone.rs}}` to quote."})
    assert folder.shown("p.md") == []
    folder.write({"book.toml": ""})
    assert folder.shown("p.md") == []
    folder.write({"book.toml": 'book.src = "."'})
    assert folder.shown("p.md") == ["gone.rs does not exist"]


@pytest.mark.parametrize("text", [RST, ADOC + "n.py[]", "<<< n.py"])
def test_a_page_with_another_suffix_shows_its_markup_by_its_directives(folder, text):
    folder.write({"n.py": "one", "index.txt": text})
    assert folder.shown("index.txt") == ["one"]


def test_antora_resources_resolve(folder):
    page = "docs/modules/guide/pages/p.adoc"
    folder.write(
        {"docs/antora.yml": "", "docs/modules/guide/examples/n.py": "one", page: ADOC + "example$n.py[]"}
    )
    assert folder.shown(page) == ["one"]


def test_a_chapter_that_is_also_listed_as_a_page_is_read_with_its_books_attributes(folder):
    folder.write({"n.py": "one", "book.adoc": ":d: .\ninclude::ch.adoc[]", "ch.adoc": ADOC + "{d}/n.py[]"})
    assert folder.quotes() == [{"page": "ch.adoc", "line": 2, "path": "n.py", "region": None, "text": "one"}]


def test_includes_that_double_at_every_level_are_stopped(folder, monkeypatch):
    monkeypatch.setattr("arena.pages.page.LIMIT", 100_000)
    folder.write({f"{n}.rst": f".. include:: {n + 1}.rst\n" * 2 for n in range(30)} | {"30.rst": "Text"})
    assert "over the limit on included text" in folder.shown("0.rst")[0]


@pytest.mark.parametrize("text", [">" * 200 + ' ```py file="n.py"', ":::{note}\n" * 50 + "<<< n.py"])
def test_nesting_too_deep_to_read_is_refused_rather_than_skipped(folder, text):
    folder.write({"p.md": text})
    status, _, err = folder.arena("p.md")
    assert (status, "deep" in err) == (2, True)


def test_a_broken_native_fence_counts_although_another_markup_includes_its_page(folder):
    folder.write({"index.rst": ".. include:: p.md", "p.md": '```py file="gone.py"\n```\n'})
    assert folder.shown() == ["gone.py does not exist"]


@pytest.mark.parametrize(
    "before",
    [
        "Write `<pre>` or `<!--`.",
        "<pre>\n\n</pre>",
        "Text\n    ```\n    a\n\n    ```",
        "```a``` is code.",
        "- ```\n  ```",
    ],
)
def test_a_part_of_the_page_after_code_is_still_no_quote(folder, before):
    folder.write({"n.py": "one", "part.txt": "<<< n.py", "p.md": f'{before}\n\n--8<-- "part.txt"\n'})
    assert folder.shown("p.md") == ["one"]


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("p.rst", "Go\n==\n" + RST),
        ("p.rst", ".. _label:\n\n   " + RST),
        ("p.rst", f"+{'-' * 26}+\n|- .. literalinclude:: n.py|\n+{'-' * 26}+"),
        ("p.md", "Term\n: ```{literalinclude} n.py\n  ```"),
        ("p.md", "Term\n:   Text\n\n    ```{literalinclude} n.py\n    ```"),
        ("p.md", "[^a]: Text\n\n    ```{literalinclude} n.py\n    ```"),
        ("p.md", "```{LiteralInclude} n.py\n```"),
        ("p.md", 'Text\n    ```py\n    --8<-- "n.py"\n    ```'),
        ("p.md", '<div markdown>\n~~~py\n--8<-- "n.py"\n~~~\n</div>'),
        ("p.md", '<details>\n```py\na\n\n--8<-- "n.py"\n```\n</details>'),
        ("p.md", "<div>\n<pre>\n\n{{#include n.py}}\n</pre></div>"),
        ("p.md", "<Demo />\n<<< n.py"),
        ("p.md", "[[toc]]\n<<< n.py"),
        ("p.md", "[a]: b.md\n<<< n.py"),
        ("p.adoc", f"====\nRun:\n{ADOC}n.py[]\n----\n===="),
        ("p.adoc", f"====\nText\n====\n\nNext\n----\n\n{ADOC}n.py[]"),
        ("p.adoc", f":doctype: book\nifdef::doctype-book[]\n{ADOC}n.py[]"),
        ("p.adoc", f'ifeval::["{{outfilesuffix}}" == ".html"]\n{ADOC}n.py[]'),
    ],
)
def test_a_quote_is_found_wherever_its_renderer_finds_it(folder, page, text):
    folder.write({"n.py": "one", page: text})
    assert folder.shown(page) == ["one"]


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("n.py", {"mkdocs.yml": "INHERIT: up/base.yml", "up/base.yml": SNIPPETS + "base_path: code"}),
        (
            "n.py",
            {
                "mkdocs.yml": "INHERIT: base.yml\nmarkdown_extensions: {pymdownx.snippets: {a: b}}",
                "base.yml": "markdown_extensions: {pymdownx.snippets: {base_path: code}}",
            },
        ),
        ("../code/n.py", {"mkdocs.yml": SNIPPETS + "base_path: !relative\n    restrict_base_path: no"}),
        ("n.py", {"mkdocs.yml": "docs_dir: code\n" + SNIPPETS + "base_path: [!relative $docs_dir]"}),
        (
            "n.py",
            {"mkdocs.yml": SNIPPETS + "base_path: !relative $config_dir/code\nx: !!python/name:os.abort"},
        ),
        ("n.py", {"mkdocs.yml": SNIPPETS + "base_path: code\n- mdx_include:\n    base_path: ."}),
        ("n.py", {"mkdocs.yml": "\ufeff" + SNIPPETS.replace("\n", "\r\n") + "base_path: code\r\n"}),
        ("n.py", {"zensical.toml": '[project.markdown_extensions.pymdownx.snippets]\nbase_path = ["code"]'}),
    ],
)
def test_mkdocs_yml_is_read_as_mkdocs_reads_it(folder, text, files):
    folder.write(
        {"code/n.py": "one", "n.py": "a namesake", "docs/p.md": f'```\n--8<-- "{text}"\n```', **files}
    )
    assert folder.shown("docs/p.md") == ["one"]


@pytest.mark.parametrize(
    "config",
    ["export default { srcDir: 'src' }", '// srcDir: "old"\nexport default f<A>({ "srcDir": `./src` })'],
)
def test_vitepress_paths_start_at_its_src_dir(folder, config):
    folder.write(
        {".vitepress/config.mts": config, "src/n.py": "one", "n.py": "a namesake", "src/p.md": "<<< @/n.py"}
    )
    assert folder.shown("src/p.md") == ["one"]


@pytest.mark.parametrize(
    ("config", "content", "page", "text", "setting"),
    [
        ("mkdocs.yml", SNIPPETS + "base_path: !ENV BASE", "p.md", '--8<-- "n.py"', 'snippet_paths = ["."]'),
        ("mkdocs.yml", "a: [", "p.md", '--8<-- "n.py"', 'snippet_paths = ["."]'),
        ("mkdocs.yml", "INHERIT: mkdocs.yml", "p.md", '--8<-- "n.py"', 'snippet_paths = ["."]'),
        (".vitepress/config.js", "export default { srcDir: f() }", "p.md", "<<< @/n.py", 'source_root = "."'),
        ("antora.yml", "a: [", "p.adoc", ADOC + "n.py[]", 'asciidoc_attributes = {a = "b"}'),
    ],
)
def test_configuration_that_cannot_be_read_names_the_key_that_settles_it(
    folder, config, content, page, text, setting
):
    folder.write({config: content, page: text, "n.py": "one", "targets/site.toml": f'pages = ["{page}"]'})
    (warning,) = folder.scan().warnings
    assert (warning.code, warning.page, setting.split()[0] in warning.message) == (
        "unread-config",
        config,
        True,
    )
    folder.write({"targets/site.toml": f'pages = ["{page}"]\n{setting}'})
    assert folder.scan().warnings == ()


def test_sphinx_source_suffix_gives_a_pages_markup(folder):
    folder.write({"p.txt": "Run::\n\n  go()", "targets/site.toml": 'pages = ["p.txt"]'})
    assert folder.scan().blocks == ()
    folder.write({"conf.py": "raise SystemExit\nsource_suffix = ['.txt']"})
    assert [block.text for block in folder.scan().blocks] == ["go()"]


def test_vitepress_includes_a_section_by_its_heading(folder):
    part = "# A\n<<< a.py\n\n## Step 1.1\n<<< n.py\n\n### Below\n<<< n.py\n\n## Next\n<<< a.py"
    folder.write({"part.md": part, "n.py": "one", "p.md": "<!--@include: ./part.md#step-1-1-->"})
    assert folder.shown("p.md") == ["one", "one"]


def test_hugo_follows_a_mount_and_a_bundler_its_loaders(folder):
    folder.write(
        {"hugo.toml": 'module.mounts = [{source = "code", target = "content/shown"}]', "code/n.js": "one"}
    )
    folder.write({"p.md": '{{< readfile file="/shown/n.js" code="true" >}}'})
    folder.write({"p.mdx": "import A from '!!raw-loader!my-loader!@site/code/n';"})
    assert folder.shown("p.md", "p.mdx") == ["one", "one"]


def test_an_update_renumbers_the_lines_and_not_the_highlights(folder):
    folder.write({"targets/site.toml": 'pages = ["p.md"]\ndialects = ["include_variants"]'})
    folder.write({"n.py": NUMBERS, "p.md": "{* n.py hl[2] ln[2] *}"})
    folder.arena()
    folder.write({"n.py": f"zero\n{NUMBERS}"})
    assert (folder.arena("--update")[0], folder.read("p.md")) == (0, "{* n.py hl[2] ln[3] *}")


def test_embedme_copies_are_updated(folder):
    folder.write({"n.py": "one\ntwo\n", "p.md": "```py\n# n.py#L2-L2\n\nstale\n```\n"})
    assert (folder.arena("--update", "p.md")[0], folder.read("p.md")) == (
        0,
        "```py\n# n.py#L2-L2\n\ntwo\n```\n",
    )


def test_a_dialect_that_the_generator_enables_is_read_unless_others_are_listed(folder):
    folder.write({"docs/page.md": "{* a.py *}\n", "a.py": "go()\n"})
    for config, listed, count in [
        ("# markdown_extensions: [markdown_include_variants]", "", 0),
        ("markdown_extensions: [markdown_include_variants]", "", 1),
        ("markdown_extensions: [markdown_include_variants]", 'dialects = ["native"]', 0),
    ]:
        folder.write({"mkdocs.yml": config, "targets/site.toml": f'pages = ["docs/*.md"]\n{listed}'})
        assert len(folder.scan().quotes) == count
