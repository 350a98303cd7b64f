"""A store that clones share: rclone's S3 and WebDAV servers, and one that misbehaves on request."""

import http.server
import itertools
import json
import os
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from arena.engine.stores import open_url
from arena.engine.stores.folder import FolderStore
from arena.engine.stores.records import Record, Records, encode
from arena.result import passed
from arena.text import digest
from tests import outbox
from tests.project import wait_until
from tests.toolchains import need

KEYS = {"AWS_ACCESS_KEY_ID": "test-key-id", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
TARGETS = """
[[artifact]]
each = "*.sh"
name = "{{stem}}"
service = "none"
run = "sh {{file}}"
secrets = ["BROKEN"]
"""


def any_record(key, record):
    return True


@pytest.fixture(autouse=True)
def project(site):
    site.write("targets/sh/BUILD.toml", TARGETS)
    for name in "ab":
        site.write(f"targets/sh/{name}.sh", f'sh ../../count.sh {name}\n[ -z "${{BROKEN-}}" ]\n')


def clone(site, name, **env):
    other = site.copy(site.root.with_name(name))
    other.env |= env
    return other


@pytest.fixture(scope="module", params=["s3", "webdav"])
def rclone(request, tmp_path_factory):
    """The variables that lead to it, with {} for a prefix."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "bucket").mkdir()
    log = tmp_path_factory.mktemp("log") / "rclone.log"
    auth = ["--auth-key", ",".join(KEYS.values())] if request.param == "s3" else []
    argv = [need("rclone"), "serve", request.param, folder, "--addr", "127.0.0.1:0", "--config", "/dev/null"]
    with log.open("w") as file, subprocess.Popen([*argv, *auth], stderr=file) as server:
        try:
            address = re.compile(r"http://127\.0\.0\.1:\d+")
            wait_until(lambda: address.search(log.read_text()))
            url = address.search(log.read_text())[0]
            if request.param == "s3":
                yield {"ARENA_CACHE": "s3://bucket/{}", "AWS_ENDPOINT": url, **KEYS}
            else:
                yield {"ARENA_CACHE": url + "/bucket/{}"}
        finally:
            server.terminate()


@pytest.fixture
def served(rclone, tmp_path):
    return {name: value.format(tmp_path.name) for name, value in rclone.items()}


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(self.command)
        if server.fault == "silent":
            server.closing.wait()
            return
        if server.fault or self.headers["Authorization"] != "Bearer test-token":
            status, body = server.fault or 403, f"refused {self.headers['Authorization']}".encode()
        elif self.command == "PUT":
            server.records[self.path], status, body = body, 201, b""
        elif self.path not in server.records:
            status = 404
        else:
            status, body = (
                200,
                (server.records.get if self.command == "GET" else server.records.pop)(self.path),
            )
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(site):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.records, server.requests, server.fault, server.closing = {}, [], None, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        site.env |= {
            "ARENA_CACHE": f"http://127.0.0.1:{server.server_port}/x",
            "ARENA_CACHE_TOKEN": "test-token",
        }
        yield server
        server.closing.set()
        server.shutdown()


def test_a_fresh_clone_runs_only_what_no_clone_has_passed(site, served):
    site.env |= served
    assert site.passes() == ["a", "b"]
    other = clone(site, "other")
    other.append("targets/sh/b.sh", "# edited\n")
    assert other.passes() == ["b"]
    site.append("targets/sh/b.sh", "# edited\n")
    assert site.passes() == []
    assert site.report["warnings"] == site.report["notes"] == []


def test_a_failure_takes_the_pass_from_every_clone(site, served):
    site.env |= served
    site.passes()
    assert clone(site, "broken", BROKEN="1").arena("run", "--force", "a").returncode == 1
    assert clone(site, "other").passes() == ["a"]


def test_eight_writers_lose_and_tear_nothing(served, tmp_path, monkeypatch):
    for name, value in served.items():
        monkeypatch.setenv(name, value)
    nodes = {digest(f"{writer} {number}"): f"lend:{writer}" for writer in range(8) for number in range(3)}

    def records(name):
        return Records(FolderStore(tmp_path / name), tmp_path / "revoked", open_url(served["ARENA_CACHE"]))

    def write(writer):
        store = open_url(served["ARENA_CACHE"])
        for key, node in [
            *(item for item in nodes.items() if item[1] == f"lend:{writer}"),
            (digest(""), "both"),
        ]:
            store.put(key, encode(key, node, Record(passed(str(writer) * 20_000))))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    found = records("reader").find_many(nodes | {digest(""): "both"}, any_record)
    assert found.keys() == {*nodes, digest("")}
    assert all(len({*record.result.reason}) == 1 for record in found.values())


def test_the_local_folder_stays_in_front_and_a_miss_is_asked_for_once(site, server):
    site.passes()
    assert sorted(server.requests) == ["GET", "GET", "PUT", "PUT"]
    other = clone(site, "other")
    assert other.passes() == []
    server.requests.clear()
    assert (other.passes(), server.requests) == ([], [])


def test_site_toml_may_name_it_and_a_folder_in_the_variable_overrides_that(site, server, tmp_path):
    site.write("targets/site.toml", f'[cache]\nurl = "{site.env.pop("ARENA_CACHE")}"\n')
    clone(site, "apart", ARENA_CACHE=str(tmp_path / "folder")).passes()
    assert server.requests == []
    site.passes()
    assert len(server.records) == 2


@pytest.mark.parametrize("store", ["url", "folder"])
def test_a_reader_uses_passes_and_changes_none(site, server, store, tmp_path):
    if store == "folder":
        site.env["ARENA_CACHE"] = str(tmp_path / "folder")
    site.passes()
    reader = clone(site, "reader", ARENA_CACHE_MODE="read")
    reader.append("targets/sh/b.sh", "# edited\n")
    assert (reader.passes(), reader.passes()) == (["b"], [])
    reader.env["BROKEN"] = "broken"
    assert reader.arena("run", "--force", "a").returncode == 1
    # The shared pass stays for the others, but no longer counts where it was seen to fail.
    assert reader.arena("run", "a").returncode == 1
    site.append("targets/sh/b.sh", "# edited\n")
    assert clone(site, "other").passes() == ["b"]


def resealed(record, **changes):
    fields = json.loads(record) | changes
    del fields["checksum"]
    fields = {name: value for name, value in fields.items() if value != "gone"}
    return json.dumps(fields | {"checksum": digest(json.dumps(fields))[:16]}).encode()


def move_first_over_second(records):
    (_, first), (path, second) = sorted(records.items())
    records[path] = resealed(first, **{name: json.loads(second)[name] for name in ("key", "node")})


FORGERIES = {
    "unsigned": lambda records: records.update(
        {at: resealed(it, signature="gone") for at, it in records.items()}
    ),
    "altered": lambda records: records.update(
        {at: resealed(it, reason="forged") for at, it in records.items()}
    ),
    "no string": lambda records: records.update(
        {at: resealed(it, signature=1) for at, it in records.items()}
    ),
    "moved": move_first_over_second,
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_with_a_secret_a_forged_record_is_a_miss(site, server, forgery):
    site.env["ARENA_CACHE_SECRET"] = "test-signing-secret"
    site.passes()
    assert clone(site, "control").passes() == []
    FORGERIES[forgery](server.records)
    assert clone(site, "trusting", ARENA_CACHE_SECRET="").passes() == []
    checking = clone(site, "checking")
    assert len(checking.passes()) == (1 if forgery == "moved" else 2)
    assert "not signed with ARENA_CACHE_SECRET" in json.dumps(checking.report)


def test_no_secret_reaches_a_command_a_log_or_a_report(site, served):
    secrets = {"ARENA_CACHE_TOKEN": "test-token", "ARENA_CACHE_SECRET": "test-signing-secret"}
    site.env |= served | secrets | {"ORDINARY": "test-ordinary"}
    site.append("targets/sh/BUILD.toml", 'prepare = ["p"]\nbuild = "env"\n[prepare.p]\ncommand = "env"\n')
    site.write("targets/sh/a.sh", "env; false\n")
    done = site.arena("run", "--html", ".arena/report.html")
    files = (path for path in (site.root / ".arena").rglob("*") if path.is_file())
    seen = done.stdout + done.stderr + "".join(path.read_text(errors="replace") for path in files)
    assert set(re.findall(r"=(test-[a-z-]+)", seen)) == {"test-ordinary"}


def test_an_audit_gets_no_secret_and_takes_a_new_pass_back_from_the_store(site, served):
    site.env |= served
    site.write("undeclared.txt", "")
    site.append("targets/sh/BUILD.toml", 'env_inputs = ["AWS_SECRET_ACCESS_KEY"]\n')
    count = outbox.append_command(site.root / "executed.log", "key=$AWS_SECRET_ACCESS_KEY")
    site.write("targets/sh/a.sh", f"{count}; cat ../../undeclared.txt")
    assert site.arena("run", "a", "--audit").returncode == 1
    assert set(site.executed()) == {"key="}
    clone(site, "other").passes("a")
    assert site.executed() == ["key="]


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("down", "no answer"),
        ("silent", "no answer"),
        (500, "an error"),
        (403, "access is denied"),
        (200, "corrupt"),
    ],
)
def test_a_store_in_trouble_costs_one_note_and_no_verdict(site, server, fault, told):
    server.fault = fault
    with socket.socket() as closed:
        # Bound and not listening, so that the port is this test's and refuses connections.
        closed.bind(("127.0.0.1", 0))
        if fault == "down":
            site.env["ARENA_CACHE"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = site.arena("run", "--strict")
    said = done.stdout + done.stderr
    assert (done.returncode, site.executed(), said.count("the record store")) == (0, ["a", "b"], 1)
    assert told in said
    assert "test-token" not in said
    assert fault == 200 or "PUT" not in server.requests


class S3Handler(http.server.BaseHTTPRequestHandler):
    """Answers as S3 does for a caller who may not list. `server.script` has the next answers for a key."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key = self.path.rpartition("/")[2].removesuffix(".json")
        self.server.signatures.append(self.headers["Authorization"])
        scripted = next(self.server.script.get(key, iter(())), None)
        if scripted == "hang up":
            self.close_connection = True
        elif scripted:
            self.send(*scripted)
        elif self.command == "PUT":
            self.server.records[key] = body
            self.send(200, b"")
        elif key in self.server.records:
            self.send(200, self.server.records[key])
        else:
            self.send(403, s3_error("AccessDenied"))

    def send(self, status, body, headers=()):
        self.send_response(status)
        for header in [("Transfer-Encoding", "chunked"), *headers]:
            self.send_header(*header)
        self.end_headers()
        for chunk in filter(None, (body[:10], body[10:])):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = answer

    def log_message(self, *_):
        pass


def s3_error(code, more=""):
    return f"<Error><Code>{code}</Code>{more}</Error>".encode()


@pytest.fixture
def s3(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), S3Handler) as server:
        server.records, server.script, server.signatures = {}, {}, []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {**KEYS, "AWS_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()


NODES = {digest(name): f"lend:{name}" for name in "abcd"}


def bucket_records(folder):
    return Records(FolderStore(folder), folder / "revoked", open_url("s3://bucket/passes"))


def test_passes_are_shared_despite_403_for_a_miss_chunked_replies_and_transient_errors(s3, tmp_path):
    first, second, *_ = NODES
    writer = bucket_records(tmp_path / "writer")
    assert writer.find_many(NODES, any_record) == {}
    s3.script = {first: iter([(503, s3_error("SlowDown"))] * 2), second: iter(["hang up"])}
    for key, node in NODES.items():
        writer.put(key, node, Record(passed()))
    writer.finish()

    s3.script = {first: iter([(500, s3_error("InternalError")), (429, b"")]), second: iter(["hang up"])}
    reader = bucket_records(tmp_path / "reader")
    assert reader.find_many(NODES, any_record).keys() == NODES.keys()
    assert writer.troubles == reader.troubles == {}


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((503, s3_error("SlowDown")), "HTTP 503"),
        (
            (301, s3_error("PermanentRedirect"), [("x-amz-bucket-region", "eu-west-1")]),
            "AWS_REGION=eu-west-1",
        ),
        ((400, s3_error("AuthorizationHeaderMalformed", "<Region>sa-east-1</Region>")), "=sa-east-1"),
        ((403, s3_error("SignatureDoesNotMatch")), "check AWS_ACCESS_KEY_ID"),
        ((400, s3_error("ExpiredToken"), [("x-amz-bucket-region", "us-east-1")]), "check AWS_ACCESS_KEY_ID"),
        ((404, s3_error("NoSuchBucket")), "no such bucket"),
    ],
)
def test_a_lasting_error_is_named_and_the_other_hits_are_kept(s3, tmp_path, answer, told):
    s3.records = {key: encode(key, node, Record(passed())) for key, node in NODES.items()}
    failing, *others = NODES
    s3.script = {failing: itertools.repeat(answer)}
    records = bucket_records(tmp_path)
    assert records.find_many(NODES, any_record).keys() == set(others)
    [trouble] = records.troubles.values()
    assert told in trouble


def test_a_request_without_keys_carries_no_signature(s3, tmp_path, monkeypatch):
    bucket_records(tmp_path).find_many(NODES, any_record)
    assert all("Credential=test-key-id/" in signature for signature in s3.signatures)
    s3.signatures.clear()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "")
    bucket_records(tmp_path).find_many(NODES, any_record)
    assert s3.signatures == [None] * len(NODES)


@pytest.mark.parametrize(
    ("variable", "value", "told"),
    [
        ("ARENA_CACHE", "s4://bucket", 'unknown scheme "s4"'),
        ("ARENA_CACHE", "s3:/bucket", "expected a bucket or a host"),
        ("ARENA_CACHE", "http://name:hidden@127.0.0.1", "Put a token in ARENA_CACHE_TOKEN"),
        ("ARENA_CACHE", "http://127.0.0.1:1/a/../b", "its path"),
        ("ARENA_CACHE", "http://127.0.0.1:1/a%00", "its path"),
        ("ARENA_CACHE_MODE", "reed", 'Did you mean "read"?'),
    ],
)
def test_a_mistaken_setting_is_refused(site, variable, value, told):
    site.env[variable] = value
    done = site.arena("run")
    assert (done.returncode, site.executed(), list(site.root.glob("*:"))) == (2, [], [])
    assert told in done.stderr
    assert "hidden" not in done.stderr
