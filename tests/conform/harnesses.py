"""Harnesses for the tests, and a short way to run one case against them."""

import json
import sys
import textwrap
from pathlib import Path

from arena.gates.conform.kit import CaseLimits, ProgramUnderTest, run_cases
from arena.gates.conform.suites import cases_of

ARENA = (sys.executable, "-m", "arena")
CASES = {case.__name__: case for case in cases_of("harness")}
# A deadline is short only where it is the thing tested.
PATIENT = CaseLimits(wall_clock=120, grace=60)
SHORT_GRACE = CaseLimits(wall_clock=120, grace=0.3, start_up=60)
SHORT_CLOCK = CaseLimits(wall_clock=0.5, grace=60)

# It shares no code with the kit, as a harness in another language would not.
_PRELUDE = """
import json, os, subprocess, sys, time
def raw(text): os.write(1, text if isinstance(text, bytes) else text.encode())
def line(**members): return json.dumps({"jsonrpc": "2.0", **members}) + "\\n"
def send(**members): raw(line(**members))
def read(): return json.loads(sys.stdin.readline() or sys.exit())
def ack(): send(id=read()["id"], result={})
EVENT = line(method="unit/event", params={"type": "log", "stream": "agent", "line": "hello"})
RESULT = line(method="unit/result", params={"outcome": "no_change"})
GATE = line(id=7, method="gate/request", params=dict(gate="oracle", test_files=[], hash="", summary=""))
def greet(version="0.1", **declared):
    plain = dict(isolation="host", metering="none", gates=[], delivery="push", resume=False, halt=True)
    about = {"name": "script", "version": "1"}
    send(id=read()["id"], result=dict(protocol_version=version, harness=about, capabilities=plain | declared))
"""


def fake(mode):
    return (*ARENA, "conform", "fake", "--mode", mode)


def script(body):
    return (sys.executable, "-I", "-S", "-c", _PRELUDE + textwrap.dedent(body))


def check(argv, case, limits=PATIENT):
    return next(run_cases([CASES[case]], ProgramUnderTest(argv=argv, cwd=Path.cwd()), limits))


def messages(report, speaker):
    return [json.loads(line.text) for line in report.transcript if line.speaker == speaker]
