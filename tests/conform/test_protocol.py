"""The envelope and the payloads, and their agreement with the schema."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from arena.decoding import JSON, Mismatch
from arena.gates.conform import payloads, rpc
from arena.gates.conform.harness import work_order
from arena.gates.conform.kit import Violated
from arena.gates.conform.rpc import LineBuffer, schema

REVIEW = {"kind": "review_finished", "round": 1, "unresolved_blockers": 0, "checks_green": True}
EVIDENCE = {
    "branch": "b",
    "head_sha": "a1",
    "delivery": {"kind": "bundle", "bundle_path": "u.bundle"},
    "pr": {"url": "u", "number": 4},
    "test": {"command": "make", "exit_code": -1},
    "oracle_hash": "h",
}
FINDING = {"type": "finding", "round": 2, "severity": "blocker", "title": "t", "file": "f", "resolved": False}
# Spelt by hand, so that a renamed field cannot pass.
WIRE = [
    ("unit/start", rpc.encode(work_order("t3", 30)) | {"resume": {"oracle_frozen": True}}),
    ("gate/request", {"gate": "oracle", "test_files": ["a"], "hash": "h", "summary": "s"}),
    ("unit/event", {"type": "observed", "observation": {"kind": "empty_diff"}}),
    ("unit/event", {"type": "observed", "observation": REVIEW}),
    ("unit/event", {"type": "metric", "tokens_in": 1, "tokens_out": 0, "cost_usd": 0.5, "elapsed_ms": 3}),
    ("unit/event", {"type": "log", "stream": "check", "line": "l"}),
    ("unit/event", FINDING),
    ("unit/event", {"type": "artifact", "kind": "diff", "ref": "r"}),
    ("unit/event", {"type": "error", "scope": "docker", "retryable": True, "detail": "d"}),
    ("unit/result", {"outcome": "pr_open", "evidence": EVIDENCE}),
    ("unit/result", {"outcome": "pr_open", "evidence": EVIDENCE | {"delivery": {"kind": "push"}}}),
    ("unit/result", {"outcome": "failed", "failure": {"scope": "github", "detail": "d"}}),
]
REMOVED = object()
REPLACEMENTS = [REMOVED, None, True, 0, -1, 0.5, 2**32, "", "1", "push", [], ["x"], [1], {}]


def mutations(value, path=()):
    """Every way to replace or remove one field."""
    for name, field in value.items():
        yield from (((*path, name), replacement) for replacement in REPLACEMENTS)
        if isinstance(field, dict):
            yield from mutations(field, (*path, name))


def mutated(value, path, replacement):
    value = parent = copy.deepcopy(value)
    for name in path[:-1]:
        parent = parent[name]
    if replacement is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = replacement
    return value


@pytest.mark.parametrize(("method", "params"), WIRE)
def test_a_payload_survives_a_round_trip_and_sheds_unknown_fields(method, params):
    assert rpc.encode(JSON.decode(params | {"novel": 1}, rpc.METHODS[method].params)) == params


@pytest.mark.parametrize(("method", "params"), WIRE)
def test_the_kit_and_the_schema_accept_the_same_payloads(method, params):
    document = schema()
    validator = Draft202012Validator({"$defs": document["$defs"], **document["methods"][method]["params"]})
    for path, replacement in mutations(params):
        value = mutated(params, path, replacement)
        try:
            accepted = bool(JSON.decode(value, rpc.METHODS[method].params))
        except Mismatch:
            accepted = False
        assert accepted == validator.is_valid(value), value


def test_a_bad_payload_names_its_fields():
    evidence = mutated(EVIDENCE, ("test", "exit_code"), REMOVED)
    with pytest.raises(Mismatch) as error:
        JSON.decode({"outcome": "merged @ last", "evidence": evidence}, payloads.UnitResult)
    assert str(error.value) == (
        'outcome: unknown value "merged @ last". Expected one of: failed, no_change, pr_open. '
        'evidence: test: missing key "exit_code".'
    )


@pytest.mark.parametrize(
    ("line", "violation"),
    [
        (b"[]", "Malformed"),
        (b"{}", "Malformed"),
        (b"[" * 100_000, "Malformed"),
        (b"9" * 100_000, "Malformed"),
        (b'\xef\xbb\xbf{"jsonrpc":"2.0","id":1,"result":{}}', "Malformed"),
        (b'{"jsonrpc":"2.0","id":1,"result":NaN}', "Malformed"),
        (b'{"jsonrpc":"2.0","id":1,"error":"no"}', "Malformed"),
        *[
            (b'{"jsonrpc":"2.0","id":%s,"result":{}}' % id, "Malformed")
            for id in (b'"1"', b"-1", b"1.0", b"true")
        ],
        (b'{"jsonrpc":"1.0","id":1,"result":{}}', "InvalidMessage"),
        (b'{"jsonrpc":"2.0","id":1}', "InvalidMessage"),
        (b'{"jsonrpc":"2.0","id":1,"result":{},"error":{"code":1,"message":""}}', "InvalidMessage"),
        (b'{"jsonrpc":"2.0","method":"unit/event","result":{}}', "InvalidMessage"),
    ],
    ids=lambda value: repr(value)[:60],
)
def test_a_bad_line_is_told_from_a_bad_shape(line, violation):
    with pytest.raises(Violated) as error:
        rpc.parse(line)
    assert error.value.violation == violation


@given(st.lists(st.sampled_from([b"a", b"bc", b" ", b"\r", b"\n", b"\n\n"]), max_size=20))
def test_lines_do_not_depend_on_how_the_stream_was_cut(chunks):
    lines, taken = LineBuffer(), []
    for chunk in [*chunks, b""]:
        lines.feed(chunk)
        taken += iter(lines.take, None)
    assert taken == [line for line in b"".join(chunks).split(b"\n") if line.strip()]


def test_the_kits_order_points_at_nothing_real():
    assert "//example.invalid/" in json.dumps(rpc.encode(work_order("t1", 30).repo))


@pytest.mark.parametrize(
    ("refused", "accepted", "says"),
    [
        (
            r'"id":1,"result":{"a":["cut \ud83d"]}',
            r'"id":1,"result":{"a":["\ud83d\ude00"]}',
            "lone surrogate",
        ),
        (r'"id":1,"result":{"\ude00":1}', r'"id":1,"result":{"\\ude00":1}', "lone surrogate"),
        ('"id":-0,"result":{}', '"id":0,"result":{"a":-0}', "expected an integer"),
        ('"id":1,"id":1,"result":{}', '"id":1,"x":1,"x":1,"result":{"id":1,"id":1}', '"id" is given twice'),
        ('"id":1,"result":1e309', '"id":1,"result":1e308', "no number that a double can hold"),
        ('"id":1,"result":' + "[" * 127 + "]" * 127, '"id":1,"result":' + "[" * 126 + "]" * 126, "nested"),
    ],
    ids=["surrogate", "surrogate-in-key", "minus-zero", "repeated-key", "huge-number", "deep"],
)
def test_what_a_rust_control_plane_refuses_is_malformed(refused, accepted, says):
    assert rpc.parse(f'{{"jsonrpc":"2.0",{accepted}}}'.encode()).kind == "response"
    with pytest.raises(Violated, match=f"Malformed: .*{says}"):
        rpc.parse(f'{{"jsonrpc":"2.0",{refused}}}'.encode())
