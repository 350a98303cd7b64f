"""The comparison of shown output with printed output, and of shown errors with real ones."""

import doctest

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.judge.compare import Match, compare, compare_streams, occurs_in
from arena.judge.observations import Claim, Error, Exchange, Ran, Reply, Step
from arena.judge.runs import judge_run
from arena.judge.shown_errors import compare_error
from tests.blocks.making import block


def session(*flags):
    return Step(code="", is_doctest=True, flags=flags)


@pytest.mark.parametrize(
    ("shown", "actual", "match"),
    [
        ("a b", "a b\n", Match.EXACT),
        ("a\n  b", "  a  \n    b\n\n", Match.LAYOUT),
        ("a       b", "a\tb", Match.LAYOUT),
        ("a  b\n    c", "a\tb\n\tc", Match.LAYOUT),
        ("[1,\n 2]", "[1, 2]", Match.LAYOUT),
        ('User(\n    name="Ann",\n)', "User(name='Ann')", Match.LAYOUT),
        ("""["it's"]""", r"['it\'s']", Match.LAYOUT),
        ("[{'b', 'a'}]", "[{'a', 'b'}]", Match.LAYOUT),
        ("<object at 0x7f01>", "<object at 0x55aa>", Match.LAYOUT),
        ('{"b": [1], "a": 2}', '{"a":2,"b":[1]}', Match.JSON),
        ("Pane(%... x)", "Pane(%12 x)", Match.WILDCARD),
        ("[1, ...,\n 9]", "[1, 2, 3, 9]", Match.WILDCARD),
        ("a\n...\nb", "a\nb", Match.WILDCARD),
        ("a\n[…]\nb", "a\nx\ny\nb", Match.WILDCARD),
        ("a  b\nc", "a b c\n", None),
        ("a:\n  b: 1\nc: 2", "a:\n  b: 1\n  c: 2", None),
        ("['a b']", "['a  b']", None),
        ("'(a b)'", "'(a  b)'", None),
        ("(1)", "(1,)", None),
        ("[12]", "[1 2]", None),
        ("[1 -2]", "[1-2]", None),
        ("[2, 1]", "[1, 2]", None),
        ("found at 0x10", "found at 0x20", None),
        ("count: 1\n...", "count: 12\nmore", None),
        ("aa...aa", "aaa", None),
        ("a...b", "a x b c", None),
        ('{"a": 1}', '{"a": true}', None),
        ("1", "1.0", None),
        ("3.10", "3.1", None),
        ('{"a": 3.10}', '{"a": 3.1}', Match.JSON),
        ("{1,2,3}", "{3,2,1}", None),
        ("{3,1,2}", "{1, 2, 3}", Match.LAYOUT),
        ("[]int{1, 2}", "[]int{2, 1}", None),
        ("main.Point{1, 2}", "main.Point{2, 1}", None),
        ("frozenset({1, 2})", "frozenset({2, 1})", Match.LAYOUT),
        ("a", "", None),
    ],
)
def test_the_strictest_match_is_reported(shown, actual, match):
    assert compare(shown, actual, Step(code="", prints_sets=True)) is match


@pytest.mark.parametrize(
    ("language", "status"),
    [("python", "matched"), ("rust", "matched"), ("c", "failed"), ("java", "failed"), ("sh", "failed")],
)
@pytest.mark.parametrize("shown_in", ["output", "comment"])
def test_braces_keep_their_order_unless_the_language_prints_sets_with_them(language, status, shown_in):
    shown, actual = "a = {1, 2, 3}", "a = {3, 2, 1}"
    if shown_in == "output":
        exchange = Exchange(Step(code="", shown=(shown,)), Reply(stdout=actual))
    else:
        claim = Claim(line=0, shown=shown, actual=actual, holds=None, is_literal=False)
        exchange = Exchange(Step(code=""), Reply(claims=(claim,)))
    assert judge_run(block(language, "show()"), Ran((exchange,))).status.value == status


@pytest.mark.parametrize(
    ("shown", "actual", "flags", "matches"),
    [
        ("", "1\n", (), False),
        ("a", "\na\n", (), False),
        ("a\n", "a\n", (), False),
        ("a\n", "a\n\n", (), True),
        ("1", "True\n", (), True),
        ("1", "True\n", ("+DONT_ACCEPT_TRUE_FOR_1",), False),
        ("[...]", "None\n", (), False),
        ('{"b": 1, "a": 2}', '{"a": 2, "b": 1}\n', (), False),
        ("a...", "abc\n", (), True),
        ("a...", "abc\n", ("-ELLIPSIS",), False),
        ("a\n b", "a b\n", ("+NORMALIZE_WHITESPACE",), True),
        ("a\n b", "a b\n", ("+NORMALIZE_WHITESPACE", "-NORMALIZE_WHITESPACE"), False),
        ("[0.3]", "[0.30000000000000004]\n", (), False),
        ("[0.3]", "[0.30000000000000004]\n", ("+FLOAT_CMP",), True),
        ("0.31", "0.3\n", ("+FLOAT_CMP",), False),
        ("3.14", "3.14159\n", ("+NUMBER",), True),
        ("3.16", "3.14159\n", ("+NUMBER",), False),
        ("3", "3.14159\n", ("+NUMBER",), False),
        ("u'a'", "'a'\n", ("+ALLOW_UNICODE",), True),
    ],
)
def test_a_session_follows_doctest_and_its_flags(shown, actual, flags, matches):
    assert bool(compare(shown, actual, session(*flags))) is matches


# No line starts or ends with a space, and there are no brackets, so no rule of the arena's own applies.
LINES = st.lists(st.from_regex(r"[ab1]([ab1 ']{0,3}[ab1])?(\.\.\.)?", fullmatch=True), max_size=3)


@given(LINES, LINES, st.sets(st.sampled_from(["ELLIPSIS", "NORMALIZE_WHITESPACE"])))
def test_the_arena_agrees_with_doctest(shown, printed, flags):
    want, got = ("".join(f"{line}\n" for line in lines) for lines in (shown, printed))
    options = sum(doctest.OPTIONFLAGS_BY_NAME[flag] for flag in flags)
    step = session("-ELLIPSIS", *(f"+{flag}" for flag in flags))
    assert bool(compare("\n".join(shown), got, step)) == doctest.OutputChecker().check_output(
        want, got, options
    )


@given(st.lists(st.text("ab", min_size=1), min_size=1), st.data())
def test_a_wildcard_stands_for_any_run_of_lines_and_for_nothing_around_it(lines, data):
    start = data.draw(st.integers(0, len(lines)))
    end = data.draw(st.integers(start, len(lines)))
    assert compare("\n".join([*lines[:start], "...", *lines[end:]]), "\n".join(lines))
    assert not compare("\n".join([*lines[:start], "...", *lines[end:], "c"]), "\n".join(lines))


@pytest.mark.parametrize(
    ("shown", "matches"),
    [("a\nb", True), ("a\ncareful\nb", True), ("a\nb\ncareful\nslow", True), ("a\ncareless\nb", False)],
)
def test_stderr_is_compared_only_where_it_is_shown(shown, matches):
    assert bool(compare_streams(shown, Reply(stdout="a\nb\n", stderr="careful\nslow\n"))) is matches


def test_a_regions_output_must_occur_as_whole_lines():
    assert occurs_in("b\nc", "a\nb\nc\nd\n")
    assert not occurs_in("4", "42\n")


HEADER = "Traceback (most recent call last):\n"
DURING = "During handling of the above exception, another exception occurred:"
CHAIN = f"{HEADER}  File x\nKeyError: 1\n\n{DURING}\n\n"
RAISED = Reply(
    error=Error("exception", "shop.Sold: no pears", "Sold", trace=f"{CHAIN}{HEADER}shop.Sold: no pears")
)
STATUS_1 = Error("exit", "exited with status 1")
EXITED = Reply(stdout="reading\n", stderr="usage: shop [-h]\nshop: no pears\n", error=STATUS_1)
PROGRAM = Reply(stderr=f'{HEADER}  File "/tmp/a.py", line 1\nValueError: low\n', error=STATUS_1)


@pytest.mark.parametrize(
    ("shown", "reply", "is_shown"),
    [
        (f"{HEADER}  File x\n...\nshop.Sold: no pears", RAISED, True),
        (f"{HEADER}  ...\nSold: ...", RAISED, True),
        ("shop.Sold: no pears", RAISED, True),
        (f"{CHAIN}{HEADER}  ...\nshop.Sold: no pears", RAISED, True),
        (f"{CHAIN.replace('1', '2')}{HEADER}  ...\nshop.Sold: no pears", RAISED, False),
        (f"{HEADER}  ...\nshop.Sold: no apples", RAISED, False),
        (f"{HEADER}  ...\nKeyError: no pears", RAISED, False),
        (f"{HEADER}  ...", RAISED, False),
        (f"sold\n{HEADER}shop.Sold: no pears", RAISED, False),
        ("...", RAISED, False),
        ("... pears", RAISED, False),
        (f'{HEADER}  File "a.py", line 9\nValueError: low', PROGRAM, True),
        (f"{HEADER}  ...\nValueError: high", PROGRAM, False),
        ("reading\nshop: no pears", EXITED, True),
        ("...\n...: no pears", EXITED, True),
        ("...\nshop: ...", EXITED, False),
        ("reading\nusage: shop ...", EXITED, False),
        ("reading", EXITED, False),
        ("error: no pears", Reply(stdout="error: no pears\n", error=STATUS_1), False),
        ("", Reply(error=STATUS_1), False),
        ("error", Reply(stderr="error", error=Error("stopped", "missed its deadline")), False),
    ],
)
def test_an_error_passes_only_where_the_page_shows_it(shown, reply, is_shown):
    assert bool(compare_error(Step(code="", shown=tuple(shown.split("\n"))), reply)) is is_shown


@pytest.mark.parametrize(
    ("shown", "actual", "matches"),
    [
        (" a\n---\n {1, 2}", " a\n---\n {2, 1}\n", False),
        (" a\n---\n x", " a\n---\n x\n --\n(2 rows)\n", False),
        (" a\n---\n x\n --", " a\n----\n x\n --\n(2 rows)\n", True),
        (" a\n---\n x\n y", " a\n---\n x\n \n y\n(3 rows)\n", False),
        (" a\n---\n x\n\n y", " a\n---\n x\n \n y\n(3 rows)\n", True),
        ("| a |\n|---|\n| x |\n|  |\n| y |", " a\n---\n x\n \n y\n(3 rows)\n", True),
        (" a\n---\n", " a\n---\n \n(1 row)\n", True),
        (" a\n---\n x\n\n b\n---\n y", " a\n---\n x\n(1 row)\n\n b\n---\n y\n(1 row)\n", True),
        ("a\n--\nx\n\ny\n(3 rows)", " a\n---\n x\n \n y\n(3 rows)\n", True),
        ("| a |\n|---|\n| -- |\n| y |", " a\n----\n --\n y\n(2 rows)\n", True),
        (" a\n---\n\n x\n\n ...", " a\n---\n x\n y\n(2 rows)\n", True),
        (" a\n---\n x\n(2 rows)", " a\n---\n x\n \n(2 rows)\n", False),
        ("| a |\n| x |", "+----+\n| a  |\n+----+\n| x  |\n| -- |\n+----+\n(2 rows)\n", False),
        ("+--+\n|a|\n+--+\n|--|\n+--+", "+----+\n| a  |\n+----+\n| -- |\n+----+\n(1 row)\n", True),
        (" x\n y", " x\n \n y\n\n", False),
        (" x\n y", " x\n --\n y\n\n", False),
        ("x\n\ny", " x\n \n y\n\n", True),
        ("x|1\n--\ny|2", " x | 1\n --\n y | 2\n\n", True),
        ("bob", "bob\nALICE\n", False),
        (" a\n---\n x", "CREATE TABLE\n a\n---\n x\n(1 row)\n\nINSERT 0 1\n", True),
    ],
)
def test_a_table_loses_its_layout_and_none_of_its_rows(shown, actual, matches):
    assert bool(compare(shown, actual, Step(code="", is_table=True))) == matches
