import json
import shutil

import pytest

from arena.judge import drift
from arena.result import Code, Severity, Status

BUILD = '[worktree]\npath = "//run"\nquoted_path = "//quoted"\n'
MARKED = (
    "head()\n# region: one\nfor a in b:\n    go()\nstop()\n# endregion\n# region: two\ntwo()\n# endregion\n"
)
ONE = '```py file="a.py" region="one"\n```\n'
TWO = ONE.replace("one", "two")


def known(path):
    return {"targets/py/BUILD.toml": f'{BUILD}[[known_drift]]\npath = "{path}"\nwhy = "The next release."\n'}


@pytest.fixture
def site(folder):
    folder.write({"targets/site.toml": 'pages = ["page.*"]', "targets/py/BUILD.toml": BUILD})
    folder.write({"page.md": f"Text\n\n{ONE}", "quoted/a.py": MARKED, "run/a.py": MARKED})
    return folder


def one(site):
    [result] = site.drift().values()
    return result


@pytest.mark.parametrize(
    "run",
    [
        MARKED,
        MARKED.replace("head", "other").replace("two()", "three()"),
        MARKED.replace("\n", "  \r\n"),
        "\ufeff\t" + MARKED.replace("\n", "\n\t"),
    ],
)
def test_a_file_may_differ_in_layout_and_outside_the_region(site, run):
    site.write({"run/a.py": run})
    assert (one(site).passed, one(site).reason) == (True, "compared between markers: the same text")


def test_unlisted_drift_fails_with_a_diff_that_has_the_page_and_line(site):
    site.write({"run/a.py": MARKED.replace("go()", "run()")})
    assert (one(site).code, one(site).reason) == (
        Code.DRIFT,
        "page.md:3: compared between markers: the run side differs",
    )
    assert one(site).output.split("\n") == [
        *("--- page.md:3", "+++ py/a.py#one (run side)", "@@ -1,3 +1,3 @@"),
        *(" for a in b:", "-    go()", "+    run()", " stop()"),
    ]


def test_each_quote_at_fault_is_a_finding(site):
    site.write({"page.md": ONE + ONE.replace("\n", "\nold()\n", 1), "page.mdx": ONE.replace("one", "none")})
    drifted, broken = (result.findings for result in site.drift().values())
    assert [(it.code, it.page, it.line) for it in drifted + broken] == [
        (Code.DRIFT, "page.md", 3),
        (Code.BROKEN_QUOTE, "page.mdx", 1),
    ]
    assert drifted[0].diff.startswith("--- page.md:3\n+++ py/a.py#one (source)\n@@ -1 +1,3 @@\n-old()")


@pytest.mark.parametrize(
    ("run", "hidden", "numbers"),
    [
        (MARKED, [], [3, 4, 5]),
        ("for a in b:\n\n    go()\nstop()\n", [], [1, 3, 4]),
        (
            "if c:\n  for a in b:\n      exit()\n      go()\n  log()\n  stop()\n",
            ["    exit()", "log()"],
            [2, 4, 6],
        ),
        ("for a in b:\n    x()\n    y()\nfor a in b:\n    go()\nlog()\nstop()\n", ["log()"], [4, 5, 7]),
    ],
)
def test_shown_lines_are_found_on_the_run_side_and_lines_between_them_are_a_warning(
    site, run, hidden, numbers
):
    site.write({"run/a.py": run})
    result = one(site)
    assert result.passed
    assert drift.run_lines(result, site.scan().quotes[0]) == numbers
    assert [it.code for it in result.findings] == [Code.HIDDEN_LINES] * bool(hidden)
    assert [
        line[1:] for it in result.findings for line in it.diff.split("\n")[3:] if line[0] == "+"
    ] == hidden


def test_a_cached_warning_follows_its_quote_down_the_page(site):
    site.write({"run/a.py": "for a in b:\n    exit()\n    go()\nstop()\n"})
    [stored] = site.each_subject(drift.judge).values()
    [before] = one(site).findings
    assert "page.md" not in repr(stored)
    site.write({"page.md": "More\n\nText\n\n" + ONE})
    [after] = drift.attach_page_lines(stored, drift.subjects(site.scan())["py/a.py#one"]).findings
    assert (after.severity, after.page, after.line) == (Severity.WARNING, "page.md", 5)
    assert after.content == before.content


@pytest.mark.parametrize(("name", "codes"), [("One", 1), ("ones", 1), ("all", 0)])
def test_a_run_side_region_of_nearly_the_same_name_is_a_warning(site, name, codes):
    site.write({"run/a.py": MARKED.replace("one\n", f"{name}\nfirst()\n")})
    assert [(it.code, "+first()" in it.diff) for it in one(site).findings] == [
        (Code.NEAR_MISS_REGION, True)
    ] * codes


def test_a_similar_name_around_other_lines_is_no_warning(site):
    site.write({"run/a.py": "for a in b:\n    go()\nstop()\n# region: one2\ntwo()\n# endregion\n"})
    assert (one(site).passed, one(site).findings) == (True, ())


def test_a_range_is_aligned_with_its_own_lines_although_the_text_occurs_earlier(site):
    site.write(dict.fromkeys(["quoted/a.py", "run/a.py"], "go()\n\nstop()\n" * 2))
    site.write({"page.md": "```{literalinclude} quoted/a.py\n:lines: 4-6\n```\n"})
    assert drift.run_lines(one(site), site.scan().quotes[0]) == [4, 0, 6]
    site.write({"run/a.py": ""})
    assert drift.run_lines(one(site), site.scan().quotes[0]) is None


@pytest.mark.parametrize(("end", "code"), [("\\", Code.DRIFT), ("\\\\", None), ("", None)])
def test_a_space_counts_only_after_a_backslash_that_continues_the_line(site, end, code):
    sound, spaced = (f"go {end}{space}\n  on\n" for space in ("", " "))
    site.write({"page.md": '```py file="a.py"\n```\n', "quoted/a.py": spaced, "run/a.py": sound})
    assert one(site).code is code
    site.write({"page.md": f'```py file="a.py"\n{spaced}```\n', "quoted/a.py": sound})
    assert one(site).code is code
    assert ("-go \\␠" in one(site).output) == bool(code)


@pytest.mark.parametrize(
    "run",
    [
        "for a in b:\n    go(2)\nstop()\n",
        "stop()\nfor a in b:\n    go()\n",
        "for a in b:\n    go()\n",
        "for a in b:\n    go()\n    stop()\n",
        "# for a in b:\n#     go()\n# stop()\n",
        "",
        MARKED.replace("go()\n", "go()\n    prove()\n"),
        "# region: one\nfor a in b:\n    go()\nstop()\n",
        MARKED + MARKED,
        MARKED.encode("utf-16"),
    ],
)
def test_changed_lines_and_bad_markers_on_the_run_side_are_drift(site, run):
    site.write({"run/a.py": run})
    assert one(site).code is Code.DRIFT
    assert one(site).reason.startswith("page.md:3: ")


def test_a_file_that_the_run_side_lacks_is_drift_unless_it_is_exempt(site):
    (site.path / "run/a.py").unlink()
    assert (one(site).code, one(site).reason) == (
        Code.DRIFT,
        "page.md:3: on the run side, a.py does not exist",
    )
    site.write(
        {"targets/py/BUILD.toml": BUILD + '[[exempt]]\npath="a.py"\ncode="pseudo"\nwhy="."\ngate="none"'}
    )
    assert one(site).passed


def test_a_whole_file_may_differ_in_its_markers_only(site):
    bare = "".join(line for line in MARKED.splitlines(True) if "region" not in line)
    site.write({"page.md": '```py file="a.py"\n```\n', "run/a.py": bare})
    assert one(site).passed
    site.write({"run/a.py": bare + "more()\n"})
    assert one(site).code is Code.DRIFT


@pytest.mark.parametrize(
    ("page", "text", "start", "end"),
    [
        (
            "page.rst",
            ".. literalinclude:: quoted/a.py\n  :start-after: [a]\n  :end-before: [z]",
            "# [a]",
            "# [z]",
        ),
        ("page.rst", ".. literalinclude:: quoted/a.py\n  :lines: 2-3\n  :prepend: top()", "", ""),
        (
            "page.rst",
            ".. include:: quoted/a.py\n  :code:\n  :start-after: # a\n  :end-before: # z",
            "# a",
            "# z",
        ),
        ("page.md", '```\n--8<-- "quoted/a.py:x"\n```', "# --8<-- [start:x]", "# --8<-- [end:x]"),
        ("page.md", "```\n{{#include quoted/a.py:x}}\n```", "# ANCHOR: x", "# ANCHOR_END: x"),
        ("page.md", "<<< quoted/a.py#x", "# region x", "# endregion x"),
        ("page.adoc", "----\ninclude::quoted/a.py[tag=x]\n----", "# tag::x[]", "# end::x[]"),
    ],
)
def test_every_dialect_is_judged_with_and_without_its_markers(site, page, text, start, end):
    body = "if a:\n\tgo()"
    marked = f"{start}\n{body}\n{end}\n"
    site.write({"page.md": "", page: text, "quoted/a.py": marked})
    for run in (f"moved()\n{marked}", f"moved()\n\n{body}\n"):
        site.write({"run/a.py": run})
        assert one(site).passed
        site.write({"run/a.py": run.replace("go", "stop")})
        assert one(site).code is Code.DRIFT


def test_a_pasted_body_is_compared_with_its_source(site):
    site.write({"page.md": TWO.replace("\n", "\ntwo()\n", 1)})
    assert one(site).passed
    site.write({"page.md": TWO.replace("\n", "\nold()\n", 1)})
    assert (one(site).code, "arena quotes --update" in one(site).reason) == (Code.DRIFT, True)
    assert one(site).output.endswith("-old()\n+two()")


def test_a_broken_quote_fails_even_when_it_is_listed(site):
    site.write({"quoted/a.py": "# region: one\n", **known("a.py")})
    assert one(site).code is Code.BROKEN_QUOTE
    assert one(site).reason == 'page.md:3: py:a.py has no end marker for region "one", which opens on line 1'


@pytest.mark.parametrize("path", ["a.py", "a.py#one"])
def test_listed_drift_is_known_until_it_matches(site, path):
    site.write({"run/a.py": MARKED.replace("go", "run"), **known(path)})
    assert (one(site).status, one(site).reason) == (Status.KNOWN, "known drift: The next release.")
    assert "+    run()" in one(site).output
    assert "page.md" not in one(site).output
    site.write({"run/a.py": MARKED})
    assert one(site).code is Code.STALE_KNOWN_DRIFT


def test_a_listed_file_is_stale_only_when_all_of_its_regions_match(site):
    site.write({"page.md": ONE + TWO, "run/a.py": MARKED.replace("go", "run"), **known("a.py")})
    assert [result.status for result in site.drift().values()] == [Status.KNOWN, Status.PASSED]
    before = site.each_subject(drift.key_parts)["py/a.py#two"]
    site.write({"quoted/a.py": MARKED.replace("go", "run")})
    assert site.each_subject(drift.key_parts)["py/a.py#two"] != before
    assert {result.code for result in site.drift().values()} == {Code.STALE_KNOWN_DRIFT}


def test_a_listed_region_excuses_no_other(site):
    site.write({"page.md": ONE + TWO, "run/a.py": MARKED.replace("go", "run"), **known("a.py#two")})
    assert [result.code for result in site.drift().values()] == [Code.DRIFT, Code.STALE_KNOWN_DRIFT]


@pytest.mark.parametrize("side", ["run", "quoted"])
def test_an_absent_side_is_not_run_and_never_drift(site, side):
    site.write(known("a.py"))
    shutil.rmtree(side)
    assert (one(site).status, one(site).code) == (Status.NOT_RUN, Code.ABSENT_WORKTREE)
    assert f"there is no folder {side}" in one(site).reason


def test_a_snapshot_stands_in_for_the_quoted_side(site):
    shutil.rmtree("quoted")
    site.write({"targets/site.toml": 'pages = ["page.md"]\nquoted_snapshot = "s.json"'})
    site.write({"page.md": TWO, "s.json": '{"py:a.py": "# region: two\\nother()\\n# endregion"}'})
    assert one(site).code is Code.DRIFT


def test_with_no_quoted_checkout_the_snapshot_is_what_readers_see(site, monkeypatch):
    site.write({"targets/site.toml": 'pages = ["page.md"]\nquoted_snapshot = "s.json"'})
    site.write({"targets/py/BUILD.toml": '[worktree]\npath = "//run"', "page.md": TWO})
    for snapshot, code in [
        ({"py:a.py": MARKED}, None),
        ({"go:a.go": ""}, None),
        ({"py:b.py": ""}, Code.BROKEN_QUOTE),
        ({"py:a.py": MARKED.replace("two()", "other()")}, Code.DRIFT),
    ]:
        site.write({"s.json": json.dumps(snapshot)})
        assert one(site).code is code
    monkeypatch.setenv("LIBTMUX_DOCS_CHECKOUT_PY", "quoted")
    assert one(site).passed


def test_lines_that_a_quote_itself_leaves_out_are_no_warning(site):
    site.write({"page.md": "```{literalinclude} quoted/a.py\n:lines: 1,3-4\n```\n"})
    site.write({"run/a.py": "new()\n" + MARKED.replace("head()", "head()\nmore()")})
    assert (one(site).passed, one(site).findings) == (True, ())
    site.write({"run/a.py": MARKED.replace("    go", "    exit()\n    go")})
    assert [finding.code for finding in one(site).findings] == [Code.HIDDEN_LINES]


def test_a_key_follows_the_shown_text_and_nothing_else(site):
    site.write({"page.md": ONE + TWO})
    before = site.each_subject(drift.key_parts)
    site.write({"page.md": "Prose\n\n" + TWO + ONE, "page.mdx": ONE, "quoted/a.py": "more()\n" + MARKED})
    assert site.each_subject(drift.key_parts) == before
    site.write({"quoted/a.py": MARKED.replace("go", "run")})
    assert [name for name, key in site.each_subject(drift.key_parts).items() if key != before[name]] == [
        "py/a.py#one"
    ]


@pytest.mark.parametrize(
    ("page", "line"),
    [
        ('```py file="a.py"\n```\n', "- {{ region: eu-{} }}"),
        ("```\n{{#include quoted/a.py}}\n```\n", "const ANCHOR: usize = {};"),
        ("```\n{{#include quoted/a.py:1:2}}\n```\n", "go({}); // ANCHOR: one"),
    ],
)
def test_code_is_compared_although_it_looks_like_a_marker(site, page, line):
    site.write({"page.md": page, **dict.fromkeys(["quoted/a.py", "run/a.py"], f"a\n{line.format(1)}\n")})
    assert one(site).passed
    site.write({"run/a.py": f"a\n{line.format(2)}\n"})
    assert one(site).code is Code.DRIFT


def test_lines_may_be_quoted_out_of_order(site):
    site.write({"page.md": "```{literalinclude} quoted/a.py\n:lines: 8,1,1\n```\n"})
    assert one(site).passed
    for run in (MARKED.replace("two()", "three()"), "head()\n"):
        site.write({"run/a.py": run})
        assert one(site).code is Code.DRIFT


@pytest.mark.parametrize("line", [":region: {}", "--region: {};", "#region: {};"])
@pytest.mark.parametrize("around", ["{}\n", "# region: one\n{}\n# endregion\n"])
def test_code_that_looks_like_a_marker_is_compared_in_a_whole_file(site, line, around):
    us, eu = (f"a()\n{around.format(line.format(value))}" for value in ("us", "eu"))
    site.write({"page.md": '```py file="a.py"\n```\n', "quoted/a.py": us, "run/a.py": us})
    assert one(site).passed
    site.write({"run/a.py": eu})
    assert one(site).code is Code.DRIFT
