from arena.process import run
from arena.run.services.sockets import ClosedDoor
from arena.run.services.tmux import witness
from arena.run.services.tmux.client import PANE_FORMAT, ask, survey
from arena.run.services.tmux.server import listener_pid, stray_servers
from arena.run.services.tmux.witness import START_LOG, RefusedCommand, parse_log, read_log


def client(server, socket, *arguments):
    argv = [server.executable, "-f", "/dev/null", "-S", str(socket), *arguments]
    return run(argv, cwd=socket.parent, env=server.env, keeper=server.keeper, deadline=60)


def test_the_started_process_listens_and_nothing_else_is_left(private):
    assert listener_pid(private.socket) == private.child.pid
    assert [path.name for path in private.socket.parent.iterdir()] == ["socket"]
    assert listener_pid(private.socket.with_name("none")) is None


def test_the_log_starts_with_the_first_command_and_reading_it_leaves_no_session(private):
    ask(private, *START_LOG)
    client(private, private.socket, "kill-window", "-t", "@7")
    log = read_log(private, "$9")
    assert (log.complete, log.commands, len(log.refusals)) == (True, ("kill-window -t @7",), 1)
    assert ask(private, ["list-sessions"]) == ""


def test_a_refusal_belongs_to_its_own_clients_command():
    text = (
        "12:00: client-2 message: can't find session: x\n"
        "12:00: client-1 message: first line\nsecond line\n"
        "12:00: command: run-shell hook\n"
        "12:00: client-2 command: has-session -t x\n"
        "Mon25: client-1[root] command: kill-pane\n"
        "12:00: /dev/pts/3 command: list-panes\n"
    )
    log = parse_log(text, {"/dev/pts/3"})
    assert log.commands == ("kill-pane", "has-session -t x")
    assert log.refusals == (RefusedCommand("kill-pane", "first line\nsecond line"),)
    assert not log.complete


def test_a_closed_door_stops_a_client_that_would_start_a_server(private):
    path = private.socket.with_name("other")

    def strays():
        return stray_servers(private.keeper, {private.child.pid: str(private.socket)}, [])

    with ClosedDoor(path) as door:
        assert client(private, path, "new-session", "-d", "cat").returncode == 1
    assert (door.attempts, strays()) == (1, [])
    path.touch()
    assert client(private, path, "new-session", "-d", "cat").ok
    assert strays() == [str(path)]


def test_a_survey_reads_more_panes_than_one_client_can_ask_for(private, monkeypatch):
    sizes, cmd = [], private.cmd
    monkeypatch.setattr(private, "cmd", lambda *words: sizes.append(len(words)) or cmd(*words))
    ask(private, ["new-session", "-d", "cat"], ["set", "-g", "@a", "b"], *[["new-window", "-d", "cat"]] * 110)
    ask(private, ["kill-pane", "-t", "%1"])
    seen = survey(private, options=["@unset", "@a"])
    assert seen.options == ["", "b"]
    assert max(sizes) <= 1000, "tmux 3.7 takes no more arguments"
    assert list(seen.texts) == [f"%{number}" for number in range(111) if number != 1]


def test_the_pane_format_has_no_tab():
    assert "\t" not in PANE_FORMAT


def test_the_logs_client_ends_although_some_of_its_output_is_left_unread(private, monkeypatch):
    for _ in range(10):
        ask(private, ["set", "-g", "@a", "x" * 10_000])
    monkeypatch.setattr(witness, "_collect_replies", lambda lines, last: next(lines))
    ask(private, ["new-session", "-d", "cat"])
    read_log(private, "$0")
    assert private.child.wait(0) is None
