"""Exact targets, through a plain libtmux server as a library user has it."""

import libtmux
import pytest

from arena.run.services.lease import Root
from arena.run.services.tmux.client import ask, list_panes
from arena.run.services.tmux.server import start
from arena.tmux import NoServer, TmuxError, current_command, current_path, exists, find, kill
from tests.process.watching import eventually


@pytest.fixture
def server(private):
    server = libtmux.Server(socket_path=private.socket, tmux_bin=private.executable)
    ask(
        server,
        ["new-session", "-d", "-s", "foobar", "-n", "editor", "-c", "/", "cat", "-"],
        ["new-window", "-n", "logs", "-c", "/usr", "sleep", "600"],
        ["split-window", "-d", "cat"],
    )
    return server


def window(server, name, *more):
    return ask(server, ["new-window", "-dP", "-F", "#{window_id}", "-n", name, *more, "cat"])


NAMES_OF_LOGS = [
    "foobar:logs",
    "foobar:1",
    "foobar:logs.1",
    "foobar:1.0",
    "@1",
    "%1",
    "%2",
    "logs",
    "$0:@1.%2",
]


def test_every_form_exists_until_its_window_is_closed(server):
    assert all(exists(server, name) for name in [*NAMES_OF_LOGS, "foobar", "foobar:", "$0", "=foobar:=logs"])
    ask(server, ["kill-window", "-t", "@1"])
    assert [name for name in NAMES_OF_LOGS if exists(server, name)] == []
    assert {current_command(server, name) for name in NAMES_OF_LOGS} == {None}
    assert {current_path(server, name) for name in NAMES_OF_LOGS} == {None}
    assert exists(server, "foobar:editor")


def test_a_bogus_partial_or_empty_name_does_not_exist(server):
    names = [
        "nope",
        "foo",
        "foo:logs",
        "foobar:log",
        "foobar:nope",
        "foobar:logs.2",
        "foobar:editor.%1",
        "edit",
    ]
    names += ["foo*", "@9", "%9", "$9", "0", "", "=", ":", "=:", "=foobar:=x", "foobar:{last}", "foobar:+"]
    assert [name for name in names if exists(server, name)] == []


def test_tmux_itself_answers_for_a_neighbour(server):
    assert ask(server, ["display-message", "-p", "-t", "foobar:nope", "#W"]) == "logs"
    assert ask(server, ["list-panes", "-t", "foo:", "-F", "#S"]).startswith("foobar")
    assert current_command(server, "foobar:nope") is current_command(server, "foo:") is None


def test_command_and_path_are_those_of_the_active_pane(server):
    eventually(lambda: current_command(server, "foobar") == "sleep")
    eventually(lambda: current_command(server, "editor") == "cat")
    assert (current_path(server, "foobar:logs"), current_path(server, "%0")) == ("/usr", "/")


def test_a_dead_pane_exists_and_runs_nothing(server):
    ask(server, ["set", "-g", "remain-on-exit", "on"], ["send-keys", "-t", "%0", "C-d"])
    eventually(lambda: current_command(server, "%0") is None)
    assert exists(server, "%0")
    assert current_path(server, "%0") is None


def test_odd_names_and_paths_survive_the_c_locale(server, monkeypatch, tmp_path):
    monkeypatch.setenv("LC_ALL", "C")
    (folder := tmp_path / "a\tb\nc é").mkdir()
    for name in ("a.b", "a:b", "é ü", "7", "x;"):
        made = window(server, name, "-c", str(folder))
        assert find(server, f"foobar:{name}").id == made
    eventually(lambda: current_path(server, "é ü") == str(folder))


def test_a_session_goes_by_the_name_that_tmux_gave_it(server):
    ask(server, ["new-session", "-d", "-s", "my.s", "cat"])
    renamed = ask(server, ["display", "-p", "#{version}"]) < "3.7"
    assert (exists(server, "my_s"), exists(server, "my.s")) == (renamed, not renamed)


@pytest.mark.parametrize(
    ("name", "target"), [("logs", "foobar:logs"), ("1", "foobar:1"), ("foobar", "foobar")]
)
def test_an_ambiguous_name_exists_but_is_never_acted_on(server, name, target):
    before = find(server, target)
    window(server, name)
    assert exists(server, target)
    for act in (find, current_command, lambda *both: kill(*both, expected=before)):
        with pytest.raises(TmuxError, match="is ambiguous"):
            act(server, target)


def test_a_linked_window_is_one_window(server):
    ask(server, ["new-session", "-d", "-s", "twin", "-t", "foobar"])
    assert find(server, "logs") == find(server, "twin:logs")


@pytest.mark.parametrize(("target", "left"), [("%2", ["%0", "%1"]), ("foobar:logs", ["%0"]), ("foobar", [])])
def test_kill_ends_its_target_alone_and_then_does_nothing(server, target, left):
    expected = find(server, target)
    assert kill(server, target, expected=expected) is True
    assert kill(server, target, expected=expected) is False
    assert [pane.id for pane in list_panes(server)] == left


def test_kill_refuses_a_newcomer_of_the_same_name(server):
    expected = find(server, "logs")
    ask(server, ["rename-window", "-t", "@1", "old"])
    window(server, "logs")
    with pytest.raises(TmuxError, match='not killing "logs": it is window @2'):
        kill(server, "logs", expected=expected)
    assert exists(server, "logs")
    assert exists(server, "old")


def test_kill_refuses_the_same_id_on_a_later_server(server, private):
    expected = find(server, "@0")
    private.keeper.sweep()
    private.socket.unlink()
    start(
        Root(private.socket.parent, private.keeper),
        private.executable,
        private.socket,
        "/dev/null",
        cwd=private.socket.parent,
        env=private.env,
    )
    ask(server, ["new-session", "-d", "cat"])
    with pytest.raises(TmuxError, match="not killing"):
        kill(server, "@0", expected=expected)


def test_with_no_server_nothing_exists_and_none_is_started(server, private):
    private.keeper.sweep()
    assert not exists(server, "foobar")
    with pytest.raises(NoServer):
        ask(server, ["new-session", "-d"])
    private.socket.unlink()
    assert find(server, "foobar") is None
