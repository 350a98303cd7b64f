"""The generic lend: `none`, a service that is one new module, several at once, observers and runners."""

import sys
import tomllib
from pathlib import Path

import pytest

import arena.run.services
from arena import plugins
from arena.adopt.reference import reference
from arena.config.parse import parse_build
from arena.config.schema import build_schema
from arena.config.site import Site
from arena.lend import Example, Expectation, Fault, lend
from arena.result import Code, Status
from arena.run.lend import Runner
from arena.run.services.lease import Observer, Run

# Its "server" is a file that the example appends to.
LEDGER = """
import contextlib, shutil
import attrs
from arena.config.model import key
from arena.result import Code
from arena.run.services import Service, ServiceProgram
from arena.run.services.lease import Control, Evidence, Fault, Lease

@attrs.frozen(kw_only=True)
class Keys:
    first_line: str = key("What the ledger starts with.", "")

@attrs.frozen(kw_only=True)
class Expect:
    holds: str | None = key("A line of the ledger.", None)

class Ledger(Lease):
    def __init__(self, example, root):
        self.example, self.file = example, root.path / "ledger"
        self.file.write_text(example.read(Keys).first_line + "\\n")
        self.env = {"LEDGER": str(self.file)}

    def check(self, run, until):
        lines = self.file.read_text().splitlines()
        wanted = filter(None, (entry.read(Expect).holds for entry in self.example.expect))
        faults = [Fault(Code.EXPECTATION, f"no {line}") for line in wanted if line not in lines]
        faults += [] if lines[1:] else [Fault(Code.NO_CONTACT, "nothing was written")]
        return Evidence(faults, tuple(lines[1:]), contact="written")

    def withheld(self):
        return contextlib.nullcontext(Control({"LEDGER": None}, lambda run: []))

SERVICE = Service(
    name="ledger",
    start=lambda example, root: contextlib.nullcontext(Ledger(example, root)),
    tools=(ServiceProgram("cat", lambda: shutil.which("cat"), "install coreutils"),),
    keys=Keys,
    expect=Expect,
)
"""
WRITE = 'echo a >>"$LEDGER"'


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    (tmp_path / "ledger.py").write_text(LEDGER)
    monkeypatch.setattr(arena.run.services, "__path__", [*arena.run.services.__path__, str(tmp_path)])
    plugins.forget()
    yield
    plugins.forget()
    del sys.modules["arena.run.services.ledger"]


def script(text, service, **settings):
    return Example(name="x", commands=(("/bin/sh", "-c", text),), cwd=Path("/"), service=service, **settings)


def test_none_needs_no_tmux_and_claims_no_contact(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert lend(script("echo hi", "none")).facts["proved"] == "exit"
    assert lend(script("echo hi", "none", expect=(Expectation(stdout="hi"),))).facts["proved"] == "expect"
    assert lend(script("echo hi", "none", expect=(Expectation(stdout="ho"),))).code is Code.EXPECTATION
    assert lend(script("exit 3", "none")).code is Code.NONZERO_EXIT
    assert lend(script("true", "tmux")).status is Status.NOT_RUN


def test_none_is_kept_from_the_users_tmux(monkeypatch, roots):
    monkeypatch.setenv("TMUX", "/the/users/socket,1,0")
    result = lend(script('test -d "$TMUX_TMPDIR" && echo "${TMUX-unset} $TMUX_TMPDIR"', "none"))
    assert result.output.startswith(f"unset {roots}/")


@pytest.mark.parametrize(
    ("example", "says"),
    [
        (
            script("true", "none", expect=(Expectation(exists="a"),)),
            'none of its services can check "exists"',
        ),
        (script("true", "tmox"), 'unknown service "tmox". Did you mean "tmux"?'),
        (script("true", ["none", "none"]), "different services"),
        (script("true", []), "different services"),
    ],
)
def test_what_no_service_could_check_is_refused(example, says):
    result = lend(example)
    assert result.code is Code.ERROR
    assert says in result.reason


def test_a_new_module_is_a_service(ledger, monkeypatch):
    holds = (Expectation(holds="start"),)
    assert lend(script(WRITE, "ledger", first_line="start", expect=holds)).commands == ("a",)
    assert lend(script(WRITE, "ledger", first_line="start", expect=holds)).passed
    assert lend(script(WRITE, "ledger", expect=holds)).code is Code.EXPECTATION
    assert lend(script("true", "ledger")).code is Code.NO_CONTACT
    assert lend(script(f"({WRITE}); true", "ledger")).code is Code.FAILS_OPEN
    monkeypatch.setenv("PATH", "/nowhere")
    assert lend(script(WRITE, "ledger")).reason == "not on PATH: cat; install coreutils"


def test_its_keys_reach_the_parser_the_schema_and_the_reference(ledger):
    text = 'artifact = [{name="a", run="x", service="ledger", first_line="b", expect=[{holds="c"}]}]'
    mistakes = []
    (spec,) = parse_build(Path("targets/x/BUILD.toml"), tomllib.loads(text), mistakes, Site()).artifacts
    assert (mistakes, spec.options, spec.expect[0].options) == ([], {"first_line": "b"}, {"holds": "c"})
    assert "first_line" in build_schema()["definitions"]["artifact"]["properties"]
    assert "| `holds` | string |  | A line of the ledger. |" in reference()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"tmux new -ds a && {WRITE}", "proved contact only (1 command witnessed, written)"),
        (f"tmux new -ds a; {WRITE}", "with tmux withheld it exited 0"),
        # A session left from the real run would make this control fail, and the example pass.
        (f"tmux new -ds a || exit; ({WRITE}); true", "with ledger withheld it exited 0"),
        (WRITE, "the lent server saw no command"),
    ],
)
def test_several_services_are_each_reached_and_withheld_in_turn(ledger, text, reason):
    assert lend(script(text, ["tmux", "ledger"], proof="witness")).reason == reason


def test_an_observer_sees_the_real_run_and_the_server_but_not_the_control(tmp_path):
    class Marker(Observer):
        def command(self, root, argv, env):
            self.file = root.path / "marks"
            env |= {"MARK": "server"} if "-D" in argv else {"MARKS": str(self.file)}

        def collect(self):
            self.marks = self.file.read_text()

    text = f'echo "${{MARKS+real}}" >>{tmp_path}/runs; tmux showenv -g MARK >"${{MARKS:-/dev/null}}"'
    assert lend(script(text, "tmux", proof="witness"), observer=(marker := Marker())).passed
    assert (marker.marks, (tmp_path / "runs").read_text()) == ("MARK=server\n", "real\n\n")


def test_a_runner_can_account_for_refusals_and_decide_the_control():
    class Page(Runner):
        def run(self, attempt):
            super().run(attempt)
            if attempt.withheld:
                return Run(fault=Fault(Code.NONZERO_EXIT, "a block failed"))
            self.refused = attempt.leases["tmux"].so_far().faults
            return Run()

        def excuses(self, fault):
            return fault in self.refused

    example = script("tmux new -d; tmux killw -t nope; true", "tmux", proof="witness")
    assert lend(example).code is Code.TMUX_ERROR
    assert lend(example, runner=Page()).passed
