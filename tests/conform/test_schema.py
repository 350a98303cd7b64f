"""The schema is pinned. To change the protocol on purpose:

HARNESS_PROTOCOL_BLESS=1 pytest tests/conform/test_schema.py
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from arena.gates.conform.kit import CaseVerdict
from arena.gates.conform.rpc import digest, schema
from tests.conform.harnesses import CASES, check, fake
from tests.toolchains import IN_CI, need

PINNED = Path(__file__).with_name("pinned")
SCHEMA, DIGEST = PINNED / "harness-protocol.schema.json", PINNED / "harness-protocol.sha256"
BLESSING = os.environ.get("HARNESS_PROTOCOL_BLESS") == "1"
ADVICE = "The protocol changed. If you meant it: HARNESS_PROTOCOL_BLESS=1 pytest tests/conform/test_schema.py"

stands_aside = pytest.mark.skipif(BLESSING, reason="the pin is being rewritten")


@stands_aside
def test_the_schema_is_the_pinned_one():
    assert schema() == json.loads(SCHEMA.read_text()), ADVICE
    assert digest(schema()) == DIGEST.read_text().strip(), ADVICE


if BLESSING:

    def test_bless():
        assert not IN_CI, "CI checks the pin, and never moves it"
        SCHEMA.write_text(json.dumps(schema(), indent=2) + "\n")
        DIGEST.write_text(digest(schema()) + "\n")


@stands_aside
def test_a_stale_pin_fails_until_it_is_blessed(tmp_path):
    shutil.copy(__file__, tmp_path)
    shutil.copytree(PINNED, tmp_path / "pinned")
    stale = tmp_path / "pinned" / DIGEST.name
    stale.write_text("0" * 64)

    def run(**env):
        argv = [sys.executable, "-m", "pytest", "-q", "-k", "the_pinned_one or test_bless"]
        env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "CI": "", **env}
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    assert "1 failed" in run()
    assert "1 passed, 1 skipped" in run(HARNESS_PROTOCOL_BLESS="1")
    assert stale.read_text() == digest(schema()) + "\n"


@pytest.mark.parametrize("document", [schema(), {"b": 'é"\n', "10": [], "9": None, "😀": 1, "\uffff": {}}])
def test_node_finds_the_same_digest(document):
    argv = [need("node"), PINNED / "digest.mjs"]
    found = subprocess.check_output(argv, input=json.dumps(document, indent=1), text=True)
    assert found.strip() == digest(document)


def test_the_schema_is_valid_and_has_the_method_table():
    Draft202012Validator.check_schema(schema())
    table = {name: (row["direction"], row["kind"]) for name, row in schema()["methods"].items()}
    orders = ("initialize", "unit/start", "unit/halt", "unit/resume", "unit/abandon")
    assert table == {
        **dict.fromkeys(orders, ("control_plane_to_harness", "request")),
        "gate/request": ("harness_to_control_plane", "request"),
        **dict.fromkeys(("unit/event", "unit/result"), ("harness_to_control_plane", "notification")),
    }


def schema_errors(transcript):
    """Each message against the pinned schema, and each result against the row of its request."""
    pinned = json.loads(SCHEMA.read_text())
    validator = Draft202012Validator(pinned)
    asked = {}
    for line in transcript:
        if line.speaker == "note":
            continue
        message, from_kit = json.loads(line.text), line.speaker == "kit"
        yield from validator.iter_errors(message)
        if row := pinned["methods"].get(message.get("method")):
            assert from_kit == (row["direction"] == "control_plane_to_harness")
            asked[from_kit, message.get("id")] = row["result"]
        elif "result" in message:
            yield from validator.evolve(schema=asked[not from_kit, message["id"]]).iter_errors(
                message["result"]
            )


@stands_aside
@pytest.mark.parametrize("case", CASES)
def test_the_fake_passes_and_every_message_fits_the_pinned_schema(case):
    report = check(fake("conformant"), case)
    assert report.verdict is CaseVerdict.PASS
    assert {line.speaker for line in report.transcript} >= {"kit", "program"}
    assert list(schema_errors(report.transcript)) == []


@stands_aside
@pytest.mark.parametrize("mode", ["bad_event", "invalid_message", "unknown_method"])
def test_a_bad_message_does_not_fit_the_pinned_schema(mode):
    assert len(list(schema_errors(check(fake(mode), "happy_path_t1").transcript))) == 1
