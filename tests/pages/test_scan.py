import os
import subprocess
import sys

import pytest

from arena.errors import ArenaError
from arena.memo import Memo

WARM = """
import sys
from pathlib import Path
from arena.memo import Memo
from arena.judge import coverage, drift
from arena.judge.waivers import SiteWaivers
from arena.pages import scan
from arena.config.project import load_project
from arena.workspace.checkout import locate

project, memo, opened = load_project(), Memo(Path("memo.json")), []
checkouts = locate(project)
sys.addaudithook(lambda event, args: event == "open" and opened.append(args[0]))
found = scan.scan_site(project, checkouts, memo)
coverage.verdict(coverage.account(project, checkouts, found, [], SiteWaivers(project.builds)), require=False)
print(found.quotes[0].text, opened, [m for m in sys.modules if "markdown" in m or "dialects" in m])
"""


@pytest.fixture
def site(folder):
    folder.write(
        {"targets/site.toml": 'pages = ["*.md"]', "targets/py/BUILD.toml": "", "targets/py/a.py": "old()"}
    )
    folder.write({"page.md": '```py file="a.py"\n```\n'})
    return folder


@pytest.fixture
def remembered(site, monkeypatch):
    """Scan with a memo that persists, and that takes even files this new as settled."""
    for module in ("memo", "pages.scan"):
        monkeypatch.setattr(f"arena.{module}.is_settled", lambda signed, now: True)

    def scan():
        memo = Memo(site.path / "memo.json")
        found = site.scan(memo)
        memo.save()
        return found

    return scan


def owners(site):
    return [quote.key for quote in site.scan().quotes]


def test_a_warm_scan_opens_nothing_and_imports_no_parser(site, remembered):
    remembered()
    done = subprocess.run([sys.executable, "-c", WARM], capture_output=True, text=True, check=True)
    assert done.stdout == "old() [] []\n"


def test_listing_quotes_parses_no_page_that_has_no_sign_of_one(folder):
    script = "import sys, arena.cli; arena.cli.main(sys.argv[1:]); print('markdown_it' in sys.modules)"
    folder.write({"page.md": '# A\n\n- An item\n\n  ```py title="a.py"\n  go()\n  ```\n'})
    for command, parses in (("quotes", "False"), ("blocks", "True")):
        done = subprocess.run(
            [sys.executable, "-c", script, command], capture_output=True, text=True, check=True
        )
        assert done.stdout.split()[-1] == parses


def test_an_unknown_dialect_is_refused_although_no_page_needs_reading(site, remembered):
    site.write({"page.md": "```python\nprint(1)\n```\n"})
    remembered()
    site.write({"targets/site.toml": 'pages = ["*.md"]\ndialects = ["sfinx"]'})
    with pytest.raises(ArenaError, match='unknown dialect "sfinx"'):
        remembered()


def test_an_edit_to_a_quoted_file_needs_no_parser(site, remembered):
    remembered()
    site.write({"targets/py/a.py": "newer()"})
    done = subprocess.run([sys.executable, "-c", WARM], capture_output=True, text=True, check=True)
    assert (done.stdout.split()[0], "markdown_it" in done.stdout) == ("newer()", False)


def test_a_page_that_is_read_again_from_its_blocks_quotes_the_same(site, remembered):
    pasted = '- item\n\n  ```py file="a.py"\n  old()\n  ```\n\n'
    nested = "````{note}\n```{literalinclude} targets/py/a.py\n```\n````\n\n"
    embedded = '> ```py\n> {{#include targets/py/a.py}}\n> ```\n\n<!--\n--8<-- "a.py"\n-->\n\n'
    site.write({"page.md": f"{pasted}{nested}{embedded}<<< targets/py/a.py\n"})
    remembered()
    site.write({"targets/py/a.py": "newer()"})
    found = remembered()
    assert found == site.scan()
    assert [quote.pasted for quote in found.quotes] == ["old()\n", None, None, None]


@pytest.mark.parametrize(
    "files",
    [
        {"targets/py/a.py": "newer()"},
        {"page.md": "Text"},
        {"other.md": "<<< targets/py/a.py"},
        {"part.txt": "<<< targets/py/a.py"},
        {"gone.py": "here()"},
        {"targets/py/BUILD.toml": '[worktree]\npath = "//elsewhere"'},
        {"targets/site.toml": 'pages = ["*.md"]\ndialects = ["native"]'},
        {"targets/site.toml": 'pages = ["*.md"]\nnot_code = ["a.py"]'},
    ],
)
def test_a_remembered_scan_sees_every_change(site, remembered, files):
    site.write({"page.md": site.read("page.md") + "<<< gone.py\n\n{{#include part.txt}}\n", "part.txt": ""})
    before = remembered()
    assert remembered() == before
    site.write(files)
    assert before != remembered() == site.scan()


def test_a_source_that_may_still_be_changing_is_not_remembered(site, remembered, monkeypatch):
    monkeypatch.setattr("arena.pages.scan.is_settled", lambda signed, now: False)
    remembered()
    assert "page.md" not in site.read("memo.json")


def test_a_remembered_scan_sees_a_link_that_is_turned_outside(site, remembered):
    site.write({"page.md": "<<< link.py", "../secret.py": "hunter2"})
    os.symlink("targets/py/a.py", "link.py")
    assert remembered().quotes[0].key == "py:a.py"
    os.unlink("link.py")
    os.symlink("../secret.py", "link.py")
    assert "outside the project" in remembered().quotes[0].error


def test_a_fences_language_names_its_worktree(site):
    site.write(
        {"targets/site.toml": 'pages = ["*.md"]\nlanguages.Cython = "py"', "targets/sh/BUILD.toml": ""}
    )
    languages = ("Python", "cython", "sh", "go", "text")
    site.write({"page.md": "".join(f'```{language} file="a"\n```\n' for language in languages)})
    assert owners(site) == ["py:a", "py:a", "sh:a", "a", "a"]


def test_the_innermost_worktree_owns_a_file(site):
    site.write(
        {"targets/all/BUILD.toml": '[worktree]\npath = "//"', "page.md": "<<< targets/py/a.py\n<<< b.py"}
    )
    assert owners(site) == ["py:a.py", "all:b.py"]


def test_of_worktrees_in_one_folder_the_one_that_runs_or_excuses_a_file_owns_it(site):
    build = '[worktree]\npath = "//src"\n[[artifact]]\nname = "{0}-{{{{stem}}}}"\nrun = "x"\neach = "*.{0}"\n'
    site.write({f"targets/{name}/BUILD.toml": build.format(name) for name in ("go", "sh")})
    site.write({"page.md": "<<< src/a.sh\n<<< src/a.go\n<<< src/a.txt"})
    assert owners(site) == ["sh:a.sh", "go:a.go", "go:a.txt"]


def test_a_worktrees_pages_are_read_on_its_quoted_side(site):
    site.write(
        {"targets/py/BUILD.toml": '[worktree]\nquoted_path = "//../docs"\npages = ["*.md", "!draft.md"]'}
    )
    site.write({"page.md": "", "../docs/p.md": '```\n--8<-- "b.py"\n```', "../docs/draft.md": "<<< c.py"})
    assert owners(site) == ["py:b.py"]
