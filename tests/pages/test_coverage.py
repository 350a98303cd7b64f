import json
import re
import shutil
from pathlib import Path

import pytest

from arena.config.project import load_project
from arena.config.waivers import REASONS, Spelling, exemption_for, waivers_of
from arena.errors import ArenaError
from arena.judge.coverage import ArtifactRuns
from arena.result import Code

BUILD = '[worktree]\npath = "//port"\n'
SITE = 'pages = ["*.md"]\n'
RUNS_A = ArtifactRuns("py-a", "py", ("a.py",))
MARKED = "# region: one\none()\n# endregion\n# region: two\ntwo()\n# endregion\n"


def fences(*files):
    return "".join('```py file="{}"\n```\n'.format(file.replace("#", '" region="')) for file in files)


def exempt(path, code="no-tmux", why="It is a parser.", gate="pytest"):
    entry = f'[[exempt]]\npath = {json.dumps(path)}\ncode = "{code}"\nwhy = "{why}"\ngate = "{gate}"\n'
    return {"targets/py/BUILD.toml": BUILD + entry}


@pytest.fixture
def site(folder):
    folder.write(
        {"targets/site.toml": SITE, "targets/py/BUILD.toml": BUILD, "page.md": fences("a.py", "b.py")}
    )
    folder.write({"port/a.py": MARKED, "port/b.py": MARKED})
    return folder


def test_the_three_buckets_and_pages_apart(site):
    site.write(exempt("b.py", gate="none"))
    result = site.coverage(
        RUNS_A, ArtifactRuns("py-rest", "py", ("c.py", "docs/x.md", "page:y.txt")), require=True
    )
    assert result.passed
    assert result.reason == (
        "1 quoted with an artifact, 1 quoted with none (1 exempt, 1 with no gate), "
        "1 unquoted, 2 pages with an artifact"
    )
    assert {name: value for name, value in result.facts.items() if value} == {
        "quoted_and_run": ["py:a.py"],
        "quoted_not_run": ["py:b.py"],
        "run_not_quoted": ["py:c.py"],
        "executed_pages": ["py:page:docs/x.md", "py:page:y.txt"],
        "exempt": {"py:b.py": "no-tmux"},
        "no_gate": ["py:b.py"],
    }


def test_a_quote_that_nothing_runs_fails(site):
    result = site.coverage(RUNS_A, ArtifactRuns("go-b", "py", ("other/b.py",)))
    assert result.code is Code.UNACCOUNTED
    assert result.reason.startswith("page.md:3: py:b.py is neither run nor exempt")
    assert [(it.code, it.page, it.line) for it in result.findings] == [(Code.UNACCOUNTED, "page.md", 3)]


def test_not_reached_excuses_one_quote_of_a_file_that_must_still_run(site):
    site.write({"page.md": fences("a.py#one", "a.py#two"), **exempt("a.py#one", "not-reached")})
    assert site.coverage(RUNS_A).passed
    assert site.coverage().code is Code.UNACCOUNTED
    build = load_project().builds["py"]
    assert exemption_for(build, "a.py") is None
    for region, count in (("one", 1), ("two", 0)):
        assert len(waivers_of(build).covering(Spelling.NOT_REACHED, "a.py", region)) == count
    for wider in ("a.py", "*.py#one"):
        site.write(exempt(wider, "not-reached"))
        assert site.coverage(RUNS_A).code is Code.STALE_EXEMPTION


@pytest.mark.parametrize(
    ("path", "is_covered"),
    [
        *((path, True) for path in (".", "c#", "c#/b.py", "c#/b.py#one", "**/b.py#one", "{c#,d}/?.py")),
        *((path, False) for path in ("c", "c#/b", "c#/b.py#two", "b.py", "*.py")),
    ],
)
def test_what_a_path_covers(site, path, is_covered):
    site.write(exempt(path))
    assert (
        bool(waivers_of(load_project().builds["py"]).covering(Spelling.EXEMPT, "c#/b.py", "one"))
        == is_covered
    )


@pytest.mark.parametrize("path", ["b.py", "b*.py", "b.py#one"])
def test_an_exemption_that_is_now_run_fails(site, path):
    site.write({"page.md": fences("a.py", "b.py#one"), **exempt(path)})
    assert site.coverage(RUNS_A).passed
    result = site.coverage(RUNS_A, ArtifactRuns("py-b", "py", ("b.py",)))
    assert (result.code, "now run by py-b" in result.reason) == (Code.STALE_EXEMPTION, True)
    build = load_project().builds["py"]
    assert (exemption_for(build, "b.py"), exemption_for(build, "a.py")) == (waivers_of(build).all[0], None)


@pytest.mark.parametrize("stale", ["c.py", "old/*", "b.py#gone"])
def test_each_path_of_an_exemption_must_still_be_quoted(site, stale):
    site.write(exempt(["b.py", stale]))
    result = site.coverage(RUNS_A)
    assert (result.code, f'"{stale}": no page quotes it' in result.reason) == (Code.STALE_EXEMPTION, True)


@pytest.mark.parametrize("other", ["b.py", "b.py#two"])
def test_an_exempt_region_excuses_no_other_quote_of_its_file(site, other):
    site.write({"page.md": fences("b.py#one", other), **exempt("b.py#one")})
    assert site.coverage().reason.startswith("page.md:3: py:b.py is neither")


@pytest.mark.parametrize(
    "fields",
    [
        *({"code": code} for code in ("flaky", "platform", "platform:", "platform: ", "platform:<name>", "")),
        *({"why": " "}, {"gate": ""}),
    ],
)
def test_an_exemption_needs_a_known_code_a_why_and_a_gate(site, fields):
    site.write(exempt("b.py", **fields))
    assert site.coverage(RUNS_A).code is Code.UNKNOWN_REASON


@pytest.mark.parametrize("code", [code for code in REASONS if code != "not-reached"])
def test_every_code_of_the_table_is_accepted(site, code):
    site.write(exempt("b.py", code.replace("<name>", "windows")))
    assert site.coverage(RUNS_A).passed


def test_the_manual_has_the_same_table():
    manual = (Path(__file__).parents[2] / "docs/leaving-out.md").read_text()
    assert tuple(re.findall(r"(?m)^\| `(.+?)` \|", manual.partition("## Exemptions")[2])) == REASONS


def test_only_a_generated_file_may_be_missing(site):
    (site.path / "port/b.py").unlink()
    site.write(exempt("b.py"))
    assert site.coverage(RUNS_A).code is Code.BROKEN_QUOTE
    site.write(exempt("b.py", "generated"))
    assert site.coverage(RUNS_A, require=True).passed
    assert (list(site.drift()), site.arena()[0]) == (["py/a.py"], 0)


def test_known_drift_that_covers_no_quote_fails(site):
    site.write({"page.md": fences("a.py")})
    site.write({"targets/py/BUILD.toml": BUILD + '[[known_drift]]\npath = "a.py#gone"\nwhy = "."'})
    assert site.coverage(RUNS_A).code is Code.STALE_KNOWN_DRIFT


@pytest.mark.parametrize(("why", "code"), [(" ", Code.UNKNOWN_REASON), ("The next release.", None)])
def test_known_drift_needs_a_why(site, why, code):
    site.write({"page.md": fences("a.py")})
    site.write({"targets/py/BUILD.toml": BUILD + f'[[known_drift]]\npath = "a.py"\nwhy = "{why}"'})
    assert site.coverage(RUNS_A).code is code


def test_what_is_not_code_must_resolve_and_be_fresh_but_need_not_run(site):
    site.write({"page.md": '```text file="out.txt"\nhello\n```\n', "out.txt": "hello\n"})
    assert site.coverage().code is Code.UNACCOUNTED
    site.write({"targets/site.toml": SITE + 'not_code = ["*.txt"]'})
    assert (site.coverage().passed, site.drift()) == (True, {})
    site.write({"out.txt": "goodbye\n"})
    assert (site.coverage().code, "+goodbye" in site.coverage().output) == (Code.DRIFT, True)
    (site.path / "out.txt").unlink()
    assert site.coverage().code is Code.BROKEN_QUOTE


def test_it_needs_no_worktree(site):
    shutil.rmtree("port")
    assert site.coverage(RUNS_A).code is Code.UNACCOUNTED
    site.write(exempt("b.py"))
    assert site.coverage(RUNS_A, require=True).passed


def test_a_generator_in_an_absent_worktree_is_presumed(site):
    shutil.rmtree("port")
    generator = ArtifactRuns("py-{{stem}}", "py", (), lambda file: file.endswith(".py"))
    assert site.coverage(generator).reason.startswith("2 quoted with an artifact (2 presumed)")
    assert site.coverage(generator).passed
    assert site.coverage(generator, require=True).code is Code.ABSENT_WORKTREE


def test_an_absent_worktrees_pages_fail_only_under_require_and_make_no_exemption_stale(site):
    shutil.rmtree("port")
    build = exempt("c.py")["targets/py/BUILD.toml"].replace(BUILD, BUILD + 'pages = ["docs/*.md"]\n')
    site.write({"page.md": "", "targets/py/BUILD.toml": build})
    assert (site.coverage().passed, "not read: py:docs/*.md" in site.coverage().reason) == (True, True)
    assert site.coverage(require=True).code is Code.ABSENT_WORKTREE


def test_a_glob_that_matches_no_page_is_never_silent(site):
    site.write({"page.md": "", "targets/site.toml": 'pages = ["*.md", "doc/*.md"]'})
    assert "not read: doc/*.md" in site.coverage().reason
    assert site.coverage(require=True).code is Code.ERROR
    site.write({"targets/site.toml": 'pages = ["doc/*.md"]'})
    assert site.coverage().code is Code.ERROR


def test_a_page_that_is_refused_fails(site):
    site.write({"page.md": b"caf\xe9"})
    assert site.coverage().reason.startswith("page.md: the page is not UTF-8 (line 1)")


def test_a_snapshot_stands_in_for_a_quoted_checkout_only_where_that_is_absent(site):
    site.write({"targets/py/BUILD.toml": BUILD + 'quoted_path = "//port"'})
    snapshot = {"py:a.py": "old()\n", "py:b.py": {"content": MARKED, "revision": "abc"}}
    site.write({"targets/site.toml": SITE + 'quoted_snapshot = "s.json"', "s.json": json.dumps(snapshot)})
    site.write({"page.md": fences("a.py", "b.py#two")})
    assert site.shown() == [MARKED.strip(), "two()"]
    shutil.rmtree("port")
    assert site.shown() == ["old()", "two()"]
    site.write({"page.md": '```py file="a.py"\nolder()\n```\n'})
    assert site.coverage(RUNS_A).code is Code.DRIFT
    site.write({"page.md": fences("c.py")})
    assert "py:c.py is not in quoted_snapshot" in site.coverage().reason


@pytest.mark.parametrize("snapshot", [None, "{", "[]", '{"py:a.py": 3}', '{"py:a.py": {"revision": "a"}}'])
def test_a_bad_snapshot_is_bad_input(site, snapshot):
    shutil.rmtree("port")
    site.write(
        {"targets/site.toml": SITE + 'quoted_snapshot = "s.json"'}
        | ({"s.json": snapshot} if snapshot else {})
    )
    with pytest.raises(ArenaError, match=r"s\.json"):
        site.scan()
