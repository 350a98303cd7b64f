from pathlib import Path

import pytest

from arena.config.model import Expectation as Expect
from arena.lend import lend
from arena.result import Code
from arena.run.services.tmux.client import Pane
from arena.run.services.tmux.expectations import Scene, Wait, unmet
from tests.lend.cases import adapter, witnessed


def pane(number, window, name, **more):
    where = {
        "session_id": "$0",
        "session_name": "my_app",
        "window_id": f"@{window}",
        "window_index": str(window),
    }
    fields = {
        "server": "1",
        "id": f"%{number}",
        "index": "0",
        "active": "1",
        "command": "sh",
        "path": "/home/me",
    }
    return Pane(**where, window_name=name, **fields | more)


PANES = [
    pane(0, 0, "edit", window_active="1", command="vim"),
    pane(1, 0, "edit", window_active="1", index="1", active=""),
    pane(2, 1, "twin"),
    pane(3, 2, "twin", dead="1", status="0"),
]
TEXTS = {"%0": "one  \ntwo", "%1": "error", "%2": "", "%3": "bye"}


def waits(expectation, panes=PANES, texts=TEXTS):
    scene = Scene(panes, panes, panes, texts, Path("/home"), "/home/me")
    return [each.wait for each in unmet(expectation, scene)]


@pytest.mark.parametrize(
    "expectation",
    [
        Expect(exists="my_app:edit.1"),
        Expect(exists="twin"),
        Expect(absent="my"),
        Expect(pane="my_app", shows="one\ntwo", command="vim"),
        Expect(pane="%0", never_shows="error", path="~"),
        Expect(pane="%0", path="me"),
        Expect(pane="%3", shows="bye"),
        Expect(shows="error", command="sh"),
    ],
)
def test_a_true_expectation_is_met(expectation):
    assert waits(expectation) == []


@pytest.mark.parametrize(
    ("expectation", "wait"),
    [
        (Expect(exists="my"), Wait.BRIEFLY),
        (Expect(absent="edit"), Wait.BRIEFLY),
        (Expect(absent="my.app"), Wait.BRIEFLY),
        (Expect(pane="edit", shows="error"), Wait.UNTIL_DEADLINE),
        (Expect(pane="edit", command="vi"), Wait.UNTIL_DEADLINE),
        (Expect(pane="edit", path="/home"), Wait.UNTIL_DEADLINE),
        (Expect(shows="error", command="vim"), Wait.UNTIL_DEADLINE),
        (Expect(pane="%3", command="sh"), Wait.BRIEFLY),
        (Expect(pane="edit", never_shows="error"), Wait.NEVER),
        (Expect(never_shows="error"), Wait.NEVER),
        (Expect(pane="twin", never_shows="x"), Wait.NEVER),
        (Expect(pane="gone", never_shows="x"), Wait.BRIEFLY),
        (Expect(pane="gone", stdout="x"), Wait.BRIEFLY),
    ],
)
def test_a_false_ambiguous_or_vacuous_expectation_is_not(expectation, wait):
    assert waits(expectation) == [wait]


def test_from_3_7_a_dot_in_a_sessions_name_is_kept():
    scene = Scene(PANES, PANES, PANES, TEXTS, Path("/"), "/", renames_sessions=False)
    assert list(unmet(Expect(absent="my.app"), scene)) == []


def test_never_shows_needs_a_pane_and_its_text():
    assert waits(Expect(never_shows="x"), panes=[]) == [Wait.BRIEFLY]
    assert waits(Expect(pane="%0", never_shows="x"), texts={}) == [Wait.BRIEFLY]


def test_expectations_wait_for_the_pane(each_shell, tmp_path):
    script = (
        f"tmux new -d -s a && tmux send 'sleep 0.3; cd {tmp_path}; echo $((6 * 7))th; cat' Enter && echo sent"
    )
    expect = (Expect(pane="a:0.0", shows="42th", command="cat", path=str(tmp_path)), Expect(stdout="sent"))
    result = lend(witnessed(script, expect=expect))
    assert (result.reason, result.facts) == (
        "met 2 expectations (2 commands witnessed)",
        {"proved": "expect", "sandbox": "none"},
    )


@pytest.mark.parametrize("expectation", [Expect(exists="job"), Expect(command="sh")])
def test_what_holds_only_until_a_pane_has_done_its_work_is_not_met(expectation):
    script = "tmux new -d -s job sh -c 'n=0; while [ $n -lt 50000 ]; do n=$((n + 1)); done'"
    assert lend(witnessed(script, expect=(expectation,), deadline=1)).code is Code.EXPECTATION


def test_a_text_that_never_comes_is_an_expectation_and_not_a_deadline():
    result = lend(witnessed("tmux new -d -s a cat", expect=(Expect(pane="a", shows="x"),), deadline=1))
    assert (result.code, result.reason) == (Code.EXPECTATION, 'pane %0 (a:0.0) does not show "x"')


def test_history_wrapped_lines_and_late_panes_are_read(each_tmux):
    script = "tmux new -d cat" + " \\; neww cat" * 5 + " \\; neww 'printf %0100d 7; seq 1000; cat'"
    assert lend(witnessed(script, expect=(Expect(pane="%6", shows="0" * 99 + "7"),))).passed


def test_absent_is_not_met_by_a_server_that_is_gone():
    assert lend(witnessed("tmux kill-server", expect=(Expect(absent="a"),))).code is Code.SERVER_STOPPED


def test_a_pane_that_remains_only_for_the_witness_is_absent(each_tmux):
    expect = (Expect(absent="job"), Expect(pane="job", shows="Pane is dead"))
    assert lend(witnessed("tmux new -d -s job 'exit 3'", expect=expect, tolerates=("status 3",))).passed


def test_an_adapter_can_have_expectations():
    script = "ask; lent new -d -s made; record"
    assert lend(adapter(script, expect=(Expect(exists="made", absent="mad"),))).passed
    assert lend(adapter(script, expect=(Expect(stdout="unsaid"),))).code is Code.EXPECTATION
