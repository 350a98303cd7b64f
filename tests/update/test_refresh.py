"""The smallest change that makes shown output true."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.judge.compare import compare, compare_streams
from arena.judge.observations import Reply
from arena.judge.refresh import refresh


def refreshed(shown, stdout, stderr=""):
    reply = Reply(stdout=stdout, stderr=stderr)
    lines = refresh(shown.split("\n"), stdout, stderr, lambda text: compare_streams(text, reply))
    return lines and "\n".join(lines)


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("took ... ns\nformat 1", "took 17 ns\nformat 2", "took ... ns\nformat 2"),
        ("{'id': '...', 'v': 1}", "{'id': 'a-b c', 'v': 2}", "{'id': '...', 'v': 2}"),
        ("old\n...\nend", "new\n1\n2\nend", "new\n...\nend"),
        ("start\n...\ntotal 3", "start\n1\n2\ntotal 4", "start\n...\ntotal 4"),
        ("...\nversion 1.0\n...", "a\nb\nversion 2.0\nc", "...\nversion 2.0\n..."),
        ("...\nversion 1.0\n...", "a\nb\nc", None),
        ("Usage: ...\nold", "Usage: a\n  b\nnew", "Usage: ...\nnew"),
        ("  a\n    b\n  old", "a\n  b\nnew", "  a\n    b\n  new"),
        ("{'a': 1,\n 'b': 2}", "{'a': 1, 'b': 3}", "{'a': 1,\n 'b': 3}"),
        ('["x"]\nold', "['x']\nnew", '["x"]\nnew'),
        ("<A at 0x7f0000000001>\nold", "<A at 0x7f0000000002>\nnew", "<A at 0x7f0000000001>\nnew"),
        ("a | b\n1 | 2", "a   | b\n100 | 2", "a   | b\n100 | 2"),
    ],
)
def test_only_what_is_stale_changes(shown, printed, expected):
    assert refreshed(shown, printed + "\n") == expected


def test_lines_from_stderr_stay_in_place_or_are_corrected():
    assert (
        refreshed("a\nwarning: slow\nold", "a\nnew\n", "hidden\nwarning: slow\n") == "a\nwarning: slow\nnew"
    )
    assert refreshed("loaded 3 rows\ndone", "done\n", "loaded 4 rows\n") == "loaded 4 rows\ndone"
    assert refreshed("old", "new\n", "a warning that the page leaves out\n") == "new"


@given(
    st.lists(
        st.tuples(st.sampled_from(["same", "stale", "gone", "new", "wild"]), st.integers(0, 9)), min_size=1
    )
)
def test_the_result_matches_and_keeps_every_line_that_was_right(fates):
    shown, printed, right = ["first"], ["first"], []
    for number, (fate, value) in enumerate(fates):
        line = f"key{number} = {value}"
        shown += {"stale": [f"{line}0"], "new": [], "wild": [f"key{number} = ..."]}.get(fate, [line])
        printed += [] if fate == "gone" else [line]
        right += shown[-1:] if fate in ("same", "wild") else []
    result = refreshed("\n".join(shown), "\n".join(printed) + "\n")
    assert compare(result, "\n".join(printed))
    assert set(right) <= set(result.split("\n"))
