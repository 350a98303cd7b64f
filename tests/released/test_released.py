"""What the release de74d6a promised: its commands, flags, files, report fields and Python names."""

import importlib
import inspect
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from arena.cli import main
from arena.engine.stores import records
from arena.result import Code
from tests.released.transcripts import HERE, RECORDED, TRANSCRIPTS, make_project, play

# Their values depend on the machine, the clock or the arena's wording, so only their types are promised.
FREE = {
    *("seconds", "load", "key", "versions", "commit", "run", "parallelism", "transcript"),
    *("reason", "baseline_reason", "problems", "notes", "warnings", "absent", "not_run", "output", "cached"),
}
SELECTING = "--tag x|--exclude x"
CONFORMING = "--json|--transcript|--case x|--wall-clock-secs 1"
FLAGS = {
    "run": f"{SELECTING}|--require|--force|--no-prepare|--changed-since x|--shard 1/2|--against x|--rounds 1"
    "|--audit|--keep|-j 1|--json|--junit x|--html x|--watch",
    "init": "",
    "tailor": "--check",
    "import": "",
    "list": f"{SELECTING}|--dependents x|--json",
    "peek": f"{SELECTING}|--json",
    "why": SELECTING,
    "graph": f"{SELECTING}|--format mermaid|--format dot",
    "quotes": "--json|--root x|--update",
    "lock": "--upgrade|--upgrade x y|--check",
    "sync": "",
    "key": SELECTING,
    "matrix": "--shards 2",
    "merge": "--json|-o x|--output x",
    "cache prune": "--max-size 100M|--max-age 30d",
    "lend": "--proof witness|--proof adapter|--name x|--source x|--deadline 1|--size 80x24|--tolerates x"
    "|--stops-server|--keep-home|--keep|--exists x|--absent x|--shows x|--never-shows x|--stdout x",
    "races": "--since x|--lane go-race|--exclude x|--command x|--programs|--lend|--repetitions 1|--cpus 1,2"
    "|--deadline 1|--validate|--validate py-async|--json",
    "conform harness": f"{CONFORMING}|--grace-secs 1",
    "conform adapter": f"{CONFORMING}|--artifact x|--source x",
    "conform fake": "--mode conformant",
    "conform schema": "--digest",
    "schema build": "",
    "schema site": "",
}
# Each callable's positional arguments, then after "*" its keywords. No further one may be required.
NAMES = {
    "arena.graph": {"DOIT_CONFIG": None, "task_arena": None},
    "arena.lend": {
        "Example": "* name commands cwd env proof sources expect size tolerates stops_server keep_home"
        " deadline",
        "Expectation": "* exists absent pane shows never_shows command path stdout",
        "Fault": "code reason",
        "CannotLend": None,
        "Loan": None,
        "hold_until_dismissed": "how_to_attach result",
        "lend": "example * keep",
        "lent_server": "name * proof cwd env size keep_home",
    },
    "arena.tmux": {
        **dict.fromkeys(("exists", "find", "current_command", "current_path"), "server target"),
        "kill": "server target * expected",
        "Target": "* kind id server_pid",
        "TmuxError": None,
        "NoServer": None,
    },
    "arena.races": {"run_target": "race * root files", "missing_programs": "lane * env", "LANES": None},
    "arena.conform": {"run_suite": "suite argv * cwd env artifact sources"},
    "arena.result": {"Result": "status code reason seconds cached output commands panes facts"},
}
CODES = """
    deadline output-limit server-replaced server-stopped stray-server nonzero-exit no-evidence bad-evidence
    duplicate-evidence wrong-artifact wrong-challenge wrong-pid wrong-socket undeclared-source
    unnamed-source missing-source no-contact tmux-error pane-died expectation fails-open prepare-failed
    build-failed undeclared-input broken-quote drift stale-known-drift unaccounted stale-exemption
    unknown-reason defect insufficient lane-dead nonconforming missing-tool other-platform absent-worktree
    no-pages interrupted error
"""


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text())


def differences(then, now, at="", *, free=False):
    """What `now` has lost or changed of `then`. It may add fields, and named entries to a list."""
    if type(then) is not type(now) and {type(then), type(now)} != {int, float}:
        yield f"{at}: was {then!r}, is {now!r}"
    elif free:
        if isinstance(now, list) and not all(isinstance(item, type(next(iter(then), ""))) for item in now):
            yield f"{at}: its items have another type: {now!r}"
    elif isinstance(then, dict):
        for key, value in then.items():
            if key in now:
                yield from differences(value, now[key], f"{at}.{key}", free=key in FREE)
            else:
                yield f"{at}.{key}: is gone"
    elif isinstance(then, list) and then and all(isinstance(item, dict) for item in then + now):
        by_name = ({item.get("name", n): item for n, item in enumerate(items)} for items in (then, now))
        yield from differences(*by_name, at)
    elif then != now:
        yield f"{at}: was {then!r}, is {now!r}"


def test_the_comparison_allows_additions_and_nothing_else():
    then = {"nodes": [{"name": "a", "status": "passed", "seconds": 1}], "warnings": []}
    more = [{"name": "b"}, {"name": "a", "status": "passed", "seconds": 2.5, "new": 1}]
    assert not list(differences(then, {"nodes": more, "warnings": ["a text"]}))
    now = {"nodes": [{"name": "a", "status": "failed"}], "warnings": [{}]}
    places = [found.partition(":")[0] for found in differences(then, now)]
    assert places == [".nodes.a.status", ".nodes.a.seconds", ".warnings"]


@pytest.mark.parametrize("name", TRANSCRIPTS)
@pytest.mark.slow
def test_a_released_project_gets_the_answers_that_the_release_gave(tmp_path, name):
    project = make_project(tmp_path.resolve())
    for then, (now, text) in zip(recorded(name), play(TRANSCRIPTS[name], project), strict=True):
        found = list(differences(then, now))
        assert not found, "\n".join([then["command"], *found, text[-3000:]])


def test_the_lock_is_written_with_the_released_bytes(tmp_path):
    project = make_project(tmp_path.resolve())
    (project / "worktrees.lock").unlink()
    assert [answer["status"] for answer, _ in play(["arena lock"], project)] == [0]
    assert (project / "worktrees.lock").read_bytes() == (HERE / "project/worktrees.lock").read_bytes()


def test_the_reports_of_released_shards_merge(tmp_path):
    *_, first, second, merged = (answer["json"] for answer in recorded("shards") if "json" in answer)
    for name, report in (("1.json", first), ("2.json", second)):
        (tmp_path / name).write_text(json.dumps(report))
    done = subprocess.run([sys.executable, "-m", "arena", "merge", "--json", tmp_path], capture_output=True)
    now = json.loads(done.stdout)
    assert not list(differences(merged, now))
    assert [node["reason"] for node in now["nodes"]] == [node["reason"] for node in merged["nodes"]]
    assert (done.returncode, now["warnings"]) == (0, merged["warnings"])


@pytest.mark.parametrize("path", sorted(RECORDED.glob("store/**/*.json")), ids=lambda path: path.name[:8])
def test_a_released_record_opens_whole(path):
    then = json.loads(path.read_text())
    # A key holds the arena's source, so no run asks for these, and no command can show that they open.
    result, siblings, *_ = records.decode(path.read_bytes(), path.stem, then["node"])
    for field in ("status", "code", "reason", "seconds", "output", "panes", "facts"):
        assert getattr(result, field) == then[field]
    assert (list(result.commands), sorted(siblings)) == (then["commands"], then["siblings"])


def test_a_released_store_can_be_pruned(tmp_path):
    store = shutil.copytree(RECORDED / "store", tmp_path / "store")
    commands = [
        f"ARENA_CACHE={store} arena cache prune --max-size {size} --max-age 36500d" for size in ("1M", 0)
    ]
    left = [len(list(store.rglob("*.json"))) for _ in play(commands, make_project(tmp_path))]
    assert left == [len(list(RECORDED.glob("store/**/*.json"))), 0]


@pytest.mark.parametrize("command", FLAGS)
def test_every_released_flag_takes_its_released_values(command, capsys):
    for flag in FLAGS[command].split("|"):
        with pytest.raises(SystemExit) as ended:
            main([*command.split(), *flag.split(), "--help"])
        assert ended.value.code == 0
        assert re.search(rf"[ \[]{flag.partition(' ')[0]}(?![\w-])", capsys.readouterr().out)


@pytest.mark.parametrize("file", ["build", "site"])
def test_every_released_key_is_in_the_schema(file, capsys):
    assert main(["schema", file]) == 0
    assert set(recorded("keys")[file]) <= set(keys_of(json.loads(capsys.readouterr().out)))


def keys_of(schema):
    children = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
    own = schema.get("properties", ()) if isinstance(schema, dict) else ()
    return [*own, *(key for child in children for key in keys_of(child))]


def test_every_released_code_keeps_its_value():
    assert set(CODES.split()) <= set(Code)


@pytest.mark.parametrize("module", NAMES)
def test_every_released_name_takes_its_released_arguments(module):
    for name, arguments in NAMES[module].items():
        found = getattr(importlib.import_module(module), name)
        if arguments is not None:
            positional, _, keywords = (part.split() for part in arguments.partition("*"))
            bound = inspect.signature(found).bind(*positional, **dict.fromkeys(keywords))
            assert list(bound.arguments)[: len(positional)] == positional, name


def test_the_python_of_the_released_docs_works(tmp_path):
    import libtmux

    from arena import races, tmux
    from arena.lend import Example, lend, lent_server

    result = lend(
        Example(name="demo", commands=(("tmux", "new-session", "-d"),), cwd=tmp_path, proof="witness")
    )
    assert (result.passed, result.commands) == (True, ("new-session -d",))
    with lent_server("demo") as loan:
        assert loan.env["LIBTMUX_SOCKET_PATH"] == str(loan.socket)
        assert (loan.server_faults(), loan.stray_faults()) == ([], [])
        assert [fault.code for fault in loan.evidence_faults(b"")] == ["no-evidence"]
        assert loan.keeper
        assert os.path.isdir(getattr(loan.root, "path", loan.root))
        challenge = loan.challenge
        loan.replace_challenge()
        assert loan.challenge != challenge
        server = libtmux.Server(socket_path=loan.socket)
        server.cmd("new-session", "-d", "-s", "build", "-n", "logs", "cat")
        logs = tmux.find(server, "build:logs")
        assert (logs.kind, logs.server_pid) == ("window", loan.pid)
        assert tmux.kill(server, "build:logs", expected=logs)
    assert issubclass(tmux.NoServer, tmux.TmuxError)
    assert races.LANES["py-async"] == (("python3", "python"),)
    assert races.missing_programs("cpp-tsan", {"PATH": str(tmp_path)})[0] == "g++ or clang++"


@pytest.mark.parametrize(
    ("variable", "command", "shown"),
    [
        ("LIBTMUX_DOCS_ARENA_TMUX=/no/tmux", "lend -- true", "/no/tmux"),
        (
            "LIBTMUX_DOCS_ARENA_ROOT={out}",
            "lend --stdout {out} -- tmux start \\; display -p #{{socket_path}}",
            "PASS",
        ),
        ("ARENA_DEADLINE_SCALE=1000", "lend --deadline 0.1 -- sh -c 'sleep 0.2; tmux new -d cat'", "PASS"),
        ("GITHUB_ACTIONS=true", "run far-away", "::warning "),
        ("GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=/dev/stdout", "run far-away", "##"),
    ],
)
def test_a_released_variable_has_its_effect(tmp_path_factory, variable, command, shown):
    folder = tmp_path_factory.mktemp("v").resolve()
    line = f"{variable} arena {command}".format(out=folder / "out")
    [(_, text)] = play([line], make_project(folder))
    assert shown in text
