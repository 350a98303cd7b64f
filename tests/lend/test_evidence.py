import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.result import Code
from arena.run.lend import summarise
from arena.run.services.tmux.evidence import MARKER, RECORD_LIMIT, Live, judge_evidence

LIVE = Live("go-x", "c" * 64, 42, "/s")
GOOD = {"schema": 1, "artifact": "go-x", "server_pid": 42, "socket_path": "/s", "challenge": "c" * 64}


def codes(payload, sources=()):
    text = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return [fault.code for fault in judge_evidence(MARKER.encode() + text, LIVE, sources)]


def test_a_record_may_have_further_fields():
    assert codes(GOOD | {"port": "go"}) == []


@pytest.mark.parametrize("field", GOOD)
@pytest.mark.parametrize("value", [None, True, 1.0, 42.0, [], {}])
def test_a_field_of_another_type_is_bad(field, value):
    assert codes(GOOD | {field: value}) == [Code.BAD_EVIDENCE]


@pytest.mark.parametrize("field", GOOD)
def test_a_missing_field_is_bad(field):
    assert codes({key: value for key, value in GOOD.items() if key != field}) == [Code.BAD_EVIDENCE]


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"[]",
        b"\xff",
        pytest.param(b"[" * 16000, id="deep"),
        json.dumps(GOOD).encode() + b" trailing",
        b'{"schema": 2, ' + json.dumps(GOOD).encode()[1:],
        GOOD | {"extra": float("nan")},
        GOOD | {"server_pid": "42"},
    ],
)
def test_what_is_not_one_json_object_of_the_schema_is_bad(payload):
    assert codes(payload) == [Code.BAD_EVIDENCE]


def test_a_record_has_at_most_16_kib():
    full = json.dumps(GOOD).encode().ljust(RECORD_LIMIT)
    assert codes(full + b"\r\n") == []
    assert codes(full + b" ") == [Code.BAD_EVIDENCE]


def test_a_source_is_ignored_where_none_are_declared():
    assert codes(GOOD | {"source": "a"}) == codes(GOOD | {"source": None}) == []
    assert codes(GOOD | {"source": "a"}, ["a"]) == []
    assert codes(GOOD | {"source": None}, ["a"])[0] is Code.BAD_EVIDENCE


def test_the_marker_must_start_its_line():
    (fault,) = judge_evidence(f"ok {MARKER}{json.dumps(GOOD)}".encode(), LIVE)
    assert fault.code is Code.NO_EVIDENCE
    assert "must start its line" in fault.reason


@given(st.binary() | st.text().map(lambda text: json.dumps(GOOD | {"artifact": text + "!"}).encode()))
def test_any_other_bytes_fail_with_one_printable_line(payload):
    assert summarise(judge_evidence(MARKER.encode() + payload, LIVE)).reason.isprintable()
