import json
import shutil

import pytest

from tests.adopt.sites import HELLO, contents, lends, quoting, succeeds, written
from tests.ci.projects import commit_all
from tests.toolchains import need

# The renderer that init names, the pages that it lists, and the site's files. Each quotes code/hello.sh.
LAYOUTS = {
    "readme": ("", ["README.md"], {"README.md": quoting("code/hello.sh"), "NOTES.md": "No quote.\n"}),
    "sphinx": (
        "Sphinx",
        ["manual/source/**/*.rst"],
        {
            "manual/source/conf.py": "",
            "manual/source/index.rst": ".. literalinclude:: ../../code/hello.sh\n",
            "package/conf.py": "",
            "package/notes.md": "",
        },
    ),
    "mkdocs": (
        "MkDocs",
        ["guide/**/*.md"],
        {"mkdocs.yml": "docs_dir: 'guide' # here\n", "guide/a/b.md": '```sh\n--8<-- "code/hello.sh"\n```\n'},
    ),
    "mdbook": (
        "mdBook",
        ["book/src/**/*.md"],
        {"book/book.toml": "[book]\n", "book/src/a.md": "```sh\n{{#include ../../code/hello.sh}}\n```\n"},
    ),
    "vitepress": (
        "VitePress",
        ["web/**/*.md"],
        {
            "web/.vitepress/config.mts": "",
            "web/index.md": "<<< @/../code/hello.sh\n",
            "web/node_modules/x/README.md": quoting("gone"),
        },
    ),
    "asciidoc": (
        "",
        ["README.adoc", "docs/**/*.adoc"],
        {"README.adoc": "= Title\n", "docs/a.adoc": "[source,sh]\n----\ninclude::../code/hello.sh[]\n----\n"},
    ),
    "astro, with built and test pages": (
        "",
        ["site/src/content/**/*.mdx", "!site/src/content/built"],
        {
            ".gitignore": "built/\n",
            "site/src/content/a/b.mdx": quoting("code/hello.sh"),
            "site/src/content/built/b.mdx": quoting("gone"),
            "tests/broken.md": quoting("gone"),
        },
    ),
}


@pytest.mark.parametrize(("renderer", "pages", "files"), LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.slow
def test_init_then_run_proves_a_site(bare, renderer, pages, files):
    need("tmux")
    for path, text in {**files, "code/hello.sh": HELLO}.items():
        bare.write(path, text)
    assert renderer in succeeds(bare, "init")
    assert written(bare)["pages"] == pages
    assert bare.doit("require=1").returncode == 0
    assert lends(bare) == {"sh-hello": "passed"}
    assert bare.nodes["coverage"]["reason"].startswith("1 quoted with an artifact, 0 quoted with none")


def test_init_runs_nothing_and_a_second_time_changes_nothing(bare):
    bare.write("README.md", quoting("a.sh", "out.txt", "tidy.sh"))
    bare.write("a.sh", f"sh count.sh a\n{HELLO}")
    bare.write("out.txt", "hello\n")
    bare.write("tidy.sh", "rm -f out.txt\n")
    assert "sh-a (witness) would run: sh -e a.sh" in succeeds(bare, "init")
    assert bare.executed() == []
    before = contents(bare.root)
    assert "Nothing to propose: 3 quotes, all accounted for." in succeeds(bare, "init")
    assert contents(bare.root) == before


def test_an_existing_dodo_and_site_file_are_kept(bare):
    bare.write("README.md", "")
    bare.write("other.md", "")
    bare.write("dodo.py", "# mine\n")
    bare.write("targets/site.toml", 'pages = ["other.md"]\n')
    before = contents(bare.root)
    assert "for `doit`, add: from arena.graph import" in succeeds(bare, "init")
    assert contents(bare.root) == before


def test_a_folder_with_no_page_is_told_so(bare):
    assert "found no page" in succeeds(bare, "init")
    assert bare.arena("tailor", "--check").returncode == 1


def test_the_sites_snapshot_is_found(bare):
    bare.write("README.md", "")
    bare.write("site/data/example-sources.json", json.dumps({"go:main.go": "package main"}))
    succeeds(bare, "init")
    assert written(bare)["quoted_snapshot"] == "site/data/example-sources.json"


def test_a_failed_init_leaves_nothing_behind(bare):
    bare.write("targets/x/BUILD.toml", "not TOML")
    before = contents(bare.root)
    done = bare.arena("init")
    assert (done.returncode, contents(bare.root)) == (2, before)
    assert done.stderr.startswith("targets/")


@pytest.mark.parametrize("is_built", [False, True])
def test_what_the_sites_build_makes_is_exempt_both_before_and_after_it(bare, is_built):
    def build():
        bare.write("made/authors.md", "# --8<-- [start:a]\nSome people.\n# --8<-- [end:a]\n")
        bare.write("made/news.md", "News.\n")
        bare.write("made/client.py", "connect()\n")

    bare.write("mkdocs.yml", "markdown_extensions: [pymdownx.snippets]\n")
    bare.write(".gitignore", "made/\n")
    bare.write(
        "docs/index.md", '--8<-- "made/authors.md:a"\n\n--8<-- "made/news.md"\n\n' + quoting("made/client.py")
    )
    commit_all(bare.root)
    if is_built:
        build()
    assert "left for you" not in succeeds(bare, "init")
    assert [it["code"] for it in written(bare)["exempt"]] == ["generated"] * 3
    for change in (build, lambda: shutil.rmtree(bare.root / "made")):
        change()
        bare.passes("coverage")
        succeeds(bare, "tailor", "--check")


def test_a_project_that_another_repository_ignores_is_not_taken_for_generated(bare):
    (bare.root.parent / ".gitignore").write_text("site/\n")
    commit_all(bare.root.parent)
    bare.write("README.md", quoting("a.sh"))
    bare.write("a.sh", HELLO)
    assert "sh-a (witness)" in succeeds(bare, "init")
