"""Which pages a repository's sites render."""

import pytest

from arena.pages.survey import survey


@pytest.mark.parametrize(
    ("generator", "files", "rendered", "left_out"),
    [
        (
            "MkDocs",
            {"mkdocs.yml": "INHERIT: b.yml", "b.yml": "docs_dir: site"},
            "site/test/a.md",
            "tests/a.md",
        ),
        ("MkDocs", {"docs/en/mkdocs.yml": ""}, "docs/en/docs/a.md", "docs/notes.md"),
        (
            "mdBook",
            {"book.toml": "book.src = 's'", "s/SUMMARY.md": "- [A](./a%20b.md)"},
            "s/a b.md",
            "s/old.md",
        ),
        ("Sphinx", {"d/conf.py": "source_suffix = '.txt'"}, "d/index.txt", "d/README.md"),
        ("Sphinx", {"d/conf.py": "exclude_patterns = ['old']"}, "d/index.rst", "d/old/a.rst"),
        ("Sphinx", {"d/conf.py": "templates_path = ['_t']"}, "d/index.rst", "d/_t/class.rst"),
        ("Sphinx", {"d/conf.py": "globals().update(a())", "d/index.rst": ""}, "d/a.md", "NOTES.md"),
        (
            "Sphinx",
            {"d/conf.py": "extensions = []\nextensions += b", "d/index.rst": ""},
            "d/a.md",
            "NOTES.md",
        ),
        ("Sphinx", {"d/conf.py": "extensions = ['a_theme']"}, "d/index.md", "NOTES.md"),
        ("Antora", {"d/antora.yml": ""}, "d/modules/ROOT/pages/a.adoc", "d/modules/ROOT/nav.adoc"),
        ("VitePress", {".vitepress/config.ts": "export default {srcDir: 's'}"}, "s/a.md", "NOTES.md"),
        ("Docusaurus", {"website/docusaurus.config.js": ""}, "website/docs/a.mdx", "website/NOTES.md"),
        ("Docusaurus", {"w/docusaurus.config.ts": "x = {docs: {path: '../md'}}"}, "md/a.md", "NOTES.md"),
        ("Astro", {"astro.config.mjs": ""}, "src/content/docs/a.mdx", "src/NOTES.md"),
        (
            "Hugo",
            {"w/config/_default/hugo.yaml": "contentDir: content/en"},
            "w/content/fr/a.md",
            "w/NOTES.md",
        ),
    ],
)
def test_the_pages_are_those_that_the_generator_renders(folder, generator, files, rendered, left_out):
    folder.write({rendered: "", left_out: "", **files})
    found = survey(folder.path)
    assert (found.generators, {*found.pages} - {*files}) == ((generator,), {rendered})
    assert [note.partition(": ")[0] for note in found.left_out] == [left_out]
    folder.write({"targets/site.toml": f"pages = {found.keys['pages']}"})
    scan = folder.scan()
    assert (sorted(scan.pages), scan.warnings) == (sorted(folder.path / page for page in found.pages), ())


def test_beside_a_site_a_page_counts_if_it_quotes_but_not_if_it_only_mentions_a_directive(folder):
    folder.write({"book.toml": "", "src/a.md": "", "README.md": "", "n.py": "one"})
    folder.write({"STYLE.md": "```\n{{#include gone.rs}}\n```", "x/USAGE.md": '```py file="gone.py"\n```'})
    assert survey(folder.path).keys == {"pages": ["README.md", "x/USAGE.md", "src/**/*.md"]}


def test_dialects_are_listed_once_a_page_needs_more_than_the_default_ones(folder):
    folder.write({"docs/a.md": "<<< n.py", "docs/n.py": "one"})
    assert "dialects" not in survey(folder.path).keys
    folder.write({"docs/b.md": "```py file=./n.py\n```"})
    assert survey(folder.path).keys["dialects"] == ["code_import", "native", "vitepress"]


def test_docstrings_are_read_if_they_have_doctests_or_quote_and_else_mentioned(folder):
    folder.write({"docs/conf.py": "", "docs/index.rst": ".. automodule:: a", "a.py": '""">>> 1"""'})
    assert "a.py" in survey(folder.path).pages
    folder.write({"a.py": '"""\n.. code-block:: python\n\n   go()\n"""'})
    assert survey(folder.path).left_out[0].startswith("1 code block in docstrings")
    folder.write({"a.py": '""".. literalinclude:: n.py"""'})
    assert survey(folder.path).keys["dialects"] == ["autodoc", "native", "sphinx"]


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"mkdocs.yml": "plugins: [gen-files]"}, "the pages that gen-files writes"),
        ({"docs/conf.py": "sphinx_gallery_conf = {'a': b}"}, "the pages that Sphinx-Gallery writes"),
        ({"docs/conf.py": "", "docs/a.ipynb": "{}"}, "docs/a.ipynb: a notebook"),
        (
            {"docs/conf.py": "", "docs/index.rst": ".. automodule:: compiled"},
            "the docstrings that pages show",
        ),
    ],
)
def test_what_a_site_shows_and_the_arena_cannot_read_is_mentioned(folder, files, note):
    folder.write({"docs/index.md": "", **files})
    (found,) = survey(folder.path).left_out
    assert found.startswith(note)


def test_a_part_outside_the_site_is_read_with_its_page(folder):
    folder.write(
        {"mkdocs.yml": "", "docs/a.md": '--8<-- "x/part.md"', "x/part.md": '```\n--8<-- "n.py"\n```'}
    )
    folder.write({"n.py": "one"})
    found = survey(folder.path)
    assert (found.pages, found.left_out) == (("docs/a.md",), ())


def test_a_vitepress_site_outside_its_own_folder_gets_a_source_root(folder):
    folder.write({"w/.vitepress/config.js": "export default {srcDir: '../docs'}", "docs/a.md": ""})
    assert survey(folder.path).keys["source_root"] == "docs"


def test_configuration_that_cannot_be_read_is_named(folder):
    folder.write({"mkdocs.yml": "docs_dir: !ENV DOCS", "docs/a.md": ""})
    found = survey(folder.path)
    assert (found.pages, found.left_out[0].startswith("mkdocs.yml: its docs_dir")) == (("docs/a.md",), True)


def test_a_site_that_uses_file_as_a_title_gets_no_native_quotes(folder):
    folder.write({"hugo.toml": 'contentDir = "docs"'})
    folder.write({"docs/a.md": '```html {file="layouts/page.html"}\n<p>\n```\n' * 5})
    found = survey(folder.path)
    folder.write({"targets/site.toml": f"pages = ['docs/a.md']\ndialects = {found.keys['dialects']}"})
    assert (folder.scan().quotes, folder.scan().warnings, "file=" in found.left_out[0]) == ((), (), True)
    folder.write({"docs/b.md": '```py file="n.py"\n```', "n.py": "one"})
    assert "dialects" not in survey(folder.path).keys
