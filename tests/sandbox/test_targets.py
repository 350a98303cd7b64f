"""What the examples and builds of a project see of the caller, and what they leave behind."""

import json
import os
import py_compile
import socket

import pytest

from arena.run.sandbox import choice
from arena.run.secrets import Masker, find_credentials
from tests.toolchains import need, need_isolation

BUILD = "targets/app/BUILD.toml"
SECRET = "fake-0123456789abcdef"


@pytest.fixture(autouse=True)
def isolation():
    need_isolation()


def declare(site, script, more='service = "none"'):
    site.write(BUILD, f'[[artifact]]\nname = "a"\nrun = "sh -e a.sh"\n{more}\n')
    site.write("targets/app/a.sh", script)


def variables(site, node):
    lines = (site.root / site.nodes[node]["log"]).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def test_examples_and_builds_get_a_fixed_environment_and_prepare_steps_get_the_callers(site, tmp_path):
    (tmp_path / "home/.rustup").mkdir(parents=True)
    site.env |= dict.fromkeys(("STRAY", "KEYED", "CFLAGS", "https_proxy", "TZ", "JAVA_HOME"), "caller")
    site.env["HOME"] = str(tmp_path / "home")
    more = 'service = "none"\nenv_inputs = ["KEYED"]\nenv = { OWN = "1" }\nbuild = "env"\nprepare = ["p"]'
    declare(site, 'touch "$HOME/a" "$TMPDIR/a"; env', f'{more}\n[prepare.p]\ncommand = "env"')
    site.passes()
    run, build, prepare = (variables(site, node) for node in ("lend:a", "build:a", "prepare:app/p"))
    from_caller = [{name for name in env if env[name] == "caller"} for env in (run, build, prepare)]
    assert from_caller[0] == {"KEYED", "JAVA_HOME"}
    assert from_caller[1] == {"KEYED", "JAVA_HOME", "CFLAGS", "https_proxy"}
    assert from_caller[2] == {"KEYED", "JAVA_HOME", "CFLAGS", "https_proxy", "STRAY", "TZ"}
    assert (run["TZ"], run["PYTHONHASHSEED"], run["OWN"]) == ("UTC", "0", "1")
    assert run["HOME"] != build["HOME"] == site.env["HOME"]
    assert run["RUSTUP_HOME"] == os.environ.get("RUSTUP_HOME", f"{tmp_path}/home/.rustup")

    site.env |= {"STRAY": "other", "https_proxy": "other"}
    site.passes()
    assert site.nodes["lend:a"]["cached"]
    site.env["CFLAGS"] = "other"
    site.passes()
    assert variables(site, "build:a")["CFLAGS"] == "other"


def test_a_prepare_step_that_compiles_reruns_for_a_toolchains_variable(site):
    step = """[prepare.p]\ncommand = ["sh", "-c", 'echo "$CFLAGS" > {{shared}}/flags']\nwatches = []"""
    more = f'service = "none"\nprepare = ["p"]\nenv = {{ FLAGS = "{{{{shared}}}}/flags" }}\n{step}'
    declare(site, '[ "$(cat "$FLAGS")" = -O1 ]', more)
    site.env["CFLAGS"] = "-O1"
    site.passes()
    site.env["STRAY"] = "other"
    site.passes()
    assert site.nodes["lend:a"]["cached"]
    site.env["CFLAGS"] = "-O2"
    assert site.arena("run").returncode == 1


def test_a_page_gets_the_callers_home_and_locale_only_if_it_asks(site, tmp_path):
    site.env |= {"HOME": str(tmp_path), "LC_TIME": "POSIX"}
    site.write("targets/app/a.md", f'```console\n$ echo "$HOME $LC_TIME"\n{tmp_path} POSIX\n```\n')
    site.write(BUILD, '[[page]]\neach = "a.md"\n')
    assert site.arena("run").returncode == 1
    site.append(BUILD, 'keep_home = true\nenv_inputs = ["LC_TIME"]\n')
    site.passes()


def test_a_secret_is_passed_unkeyed_and_masked_in_everything_written(site):
    need("tmux")
    site.env |= {"API_KEY": SECRET, "ARENA_CACHE": str(site.root / "store")}
    (site.root / "store").mkdir()
    script = 'test ${#API_KEY} -gt 9; echo "$API_KEY"; tmux new-session -d "echo $API_KEY; cat"'
    more = 'proof = "witness"\nbuild = "env"\nprepare = ["p"]\n[prepare.p]\ncommand = "env"'
    declare(site, script, f'{more}\n[[page]]\neach = "b.md"\n[defaults]\nsecrets = ["API_KEY"]')
    page = site.write("targets/app/b.md", '```console\n$ echo "key $API_KEY"\nkey old\n```\n')
    done = site.arena("run", "--update", "--html", "report.html", "--junit", "junit.xml")
    assert "the new output has a secret" in done.stderr
    assert "key old" in page.read_text()
    site.replace("targets/app/b.md", "old", "...")
    site.passes()
    written = [path.read_text(errors="replace") for path in site.root.rglob("*") if path.is_file()]
    assert not [text for text in (done.stdout, done.stderr, *written) if SECRET in text]
    assert any("API_KEY=***" in text for text in written)
    site.env["API_KEY"] = "another-fake-value"
    site.passes()
    assert not [name for name in site.uncached() if name.startswith("lend:")]


def test_a_credential_that_secrets_does_not_name_is_masked_too(site):
    tokens = ["fake-token-0123456789", "fake-password", "fake-short"]
    site.env |= {
        "CI_TOKEN": tokens[0],
        "HTTPS_PROXY": f"http://ada:{tokens[1]}@proxy.invalid",
        "DB_PASS": tokens[2],
    }
    step = 'command = [["sh", "-c", "env; echo $CI_TOKEN > {{shared}}/token"]]'
    page = 'each = "b.md"\nprograms = ["cat"]\nprepare = ["p"]\nbuild = "env"\n'
    page += 'env = { FILE = "{{shared}}/token" }'
    site.write(BUILD, f"[[page]]\n{page}\n[prepare.p]\n{step}\n")
    site.write("targets/app/b.md", '```console\n$ cat "$FILE"\nold\n```\n')
    done = site.arena("run", "--html", "report.html", "--junit", "junit.xml")
    assert "+***" in done.stdout
    site.arena("accept")
    files = [path for path in site.root.rglob("*") if path.is_file() and path.name != "token"]
    written = "".join(path.read_text(errors="replace") for path in files)
    assert "CI_TOKEN=***" in written
    assert [token for token in tokens if token in written] == []


@pytest.mark.parametrize(
    ("value", "is_credential"),
    [
        ("/fakeValue0123456789abcdefghij", True),
        ("/fK3/Value0123456789abcdefghij", True),
        ("/fake0123456789abcdef", True),
        ("/k3/fakeValue0123456789", True),
        ("/run/secrets/token", False),
        ("/Users/A/Key1", False),
    ],
)
def test_a_value_that_starts_with_a_slash_need_not_be_a_path(monkeypatch, value, is_credential):
    monkeypatch.setenv("SOME_SECRET", value)
    assert ("SOME_SECRET" in find_credentials()) == is_credential


def test_a_secret_is_masked_where_it_is_quoted_wrapped_or_cut_off(monkeypatch):
    secret = 'fake/"0123456789 abcdefghij'
    monkeypatch.setenv("API_KEY", secret)
    monkeypatch.setenv("EMPTY", "")
    texts = [
        json.dumps(secret),
        f"sent {secret[:12]}…",
        f"$ {secret[:12]}\n{secret[12:]} next",
        "fake/ stays",
    ]
    assert Masker(["API_KEY", "EMPTY"]).mask(texts) == [
        '"***"',
        "sent ***…",
        "$ ***\n*** next",
        "fake/ stays",
    ]


def test_an_example_that_writes_beside_itself_passes_and_changes_nothing(site, each_sandbox):
    need("tmux")
    notes = site.write("targets/app/notes", "kept\n")
    site.write("lib.sh", "true\n")
    script = '. ../../lib.sh; mkdir out "$HOME/once"; echo new >>notes; cat notes; tmux new-session -d cat'
    declare(site, script, 'proof = "witness"\nexpect = [{ stdout = "kept\\nnew" }]')
    site.passes()
    assert (notes.read_text(), (notes.parent / "out").exists()) == ("kept\n", False)
    assert site.nodes["lend:a"]["sandbox"] == each_sandbox
    assert sum("cannot stop" in note for note in site.report["notes"]) == (each_sandbox == "landlock")
    for read in ("lib.sh", "targets/app/notes"):
        site.passes()
        assert (site.nodes["lend:a"]["cached"], site.nodes["lend:a"]["sandbox"]) == (True, each_sandbox)
        site.write(read, "# edited\nkept\n" if read.endswith("notes") else "# edited\n")
        site.passes()
        assert not site.nodes["lend:a"]["cached"]


def test_in_a_copy_lines_are_seen_and_a_large_folder_is_only_linked(site, landlock):
    need("strace")
    site.write("targets/site.toml", 'pages = ["a.md"]\n')
    # It says nothing of why it fails, so only the trace shows the refusal.
    code = "import os\ntry:\n    os.mkdir('out')\nexcept OSError:\n    os._exit(1)\nos.readlink('big')\n"
    site.write("a.md", '```python file="targets/app/a.py"\n```\n')
    site.write("targets/app/a.py", code)
    site.write("targets/app/big/data", bytes(17 * 2**20))
    site.write(BUILD, '[[artifact]]\nname = "a"\nservice = "none"\nruns = "a.py"\nrun = "{{python}} a.py"\n')
    site.passes()
    assert [(block["status"], block["missed"]) for block in site.report["blocks"]] == [("partly-ran", [5])]


def test_an_example_may_make_a_script_executable(site, each_sandbox):
    script = site.write("targets/app/tool", "#!/bin/sh\n", mode=0o644)
    declare(site, "chmod +x tool 2>/dev/null; ./tool")
    site.passes()
    assert script.stat().st_mode & 0o777 == 0o644


def test_an_example_may_rename_a_folder_though_an_overlay_cannot(site):
    site.write("targets/app/old/file", "")
    site.write("targets/app/a.py", "import os\nos.rename('old', 'new')\n")
    site.write(BUILD, '[[artifact]]\nname = "a"\nservice = "none"\nrun = "{{python}} {{worktree}}/a.py"\n')
    site.passes()
    assert sorted(os.listdir(site.root / "targets/app")) == ["BUILD.toml", "a.py", "old"]


def test_a_pass_without_isolation_never_counts_for_an_isolated_run(site, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        declare(site, f"bash -c ': </dev/tcp/127.0.0.1/{decoy.getsockname()[1]}'")
        site.passes("--no-isolate", "--audit")
        assert site.nodes["lend:a"]["sandbox"] == "none"
        assert site.doit("isolate=0").returncode == 0
        assert site.nodes["lend:a"]["cached"]
        assert site.arena("run").returncode == 1
        monkeypatch.setattr(choice, "_refusals", dict.fromkeys(choice.STRONGEST_FIRST, "refused"))
        assert "--no-isolate" in site.arena("run").stdout
        assert [site.nodes["lend:a"][key] for key in ("status", "code")] == ["failed", "no-isolation"]
        site.append(BUILD, "isolate = false\n")
        site.passes()


def plant_stale_bytecode(site):
    """The source says "new", and bytecode that Python would trust says "old"."""
    source = site.write("targets/app/lib.py", "WORD = 'old'\n")
    bytecode = py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before = source.stat()
    source.write_text("WORD = 'new'\n")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    return bytecode


@pytest.mark.parametrize(
    ("sandbox", "flags"), [("namespaces", "-E"), ("landlock", ""), ("landlock", "-E"), ("none", "")]
)
def test_stale_bytecode_is_neither_run_nor_deleted(site, request, sandbox, flags):
    if sandbox == "landlock":
        request.getfixturevalue("landlock")
    bytecode = plant_stale_bytecode(site)
    site.write("targets/app/a.py", "import lib\nassert lib.WORD == 'new'\n")
    commands = f'build = "{{{{python}}}} -B a.py"\nrun = "{{{{python}}}} -B {flags} a.py"\n'
    site.write(BUILD, f'[[artifact]]\nname = "a"\nservice = "none"\n{commands}')
    site.passes(*["--no-isolate"] * (sandbox == "none"))
    assert os.path.exists(bytecode)


def test_with_no_sandbox_a_python_that_reads_stale_bytecode_does_not_pass(site):
    need("strace")
    bytecode = plant_stale_bytecode(site)
    site.write(BUILD, '[[artifact]]\nname = "a"\nservice = "none"\nrun = "{{python}} -E -m lib"\n')
    assert site.arena("run", "--no-isolate").returncode == 1
    assert f"it read {bytecode}" in site.nodes["lend:a"]["reason"]
    os.remove(bytecode)
    site.passes("--no-isolate")


def test_bytecode_is_kept_under_the_arenas_folder_and_checked_by_content(site):
    source = site.write("targets/app/lib.py", "WORD = 'old'\n")
    site.write("targets/app/a.py", "import lib\nprint('word=' + lib.WORD)\n")
    site.write(BUILD, '[[artifact]]\nname = "a"\nservice = "none"\nrun = "{{python}} a.py"\n')
    site.passes()
    (entry,) = [path for path in site.root.glob(".arena/**/bytecode/*") if b"WORD" in path.read_bytes()]
    # Only the compiled constant is changed, which shows whether the entry is used.
    text, _, code = entry.read_bytes().rpartition(b"old")
    entry.write_bytes(text + b"hit" + code)
    site.passes("--force")
    assert variables(site, "lend:a")["word"] == "hit"
    before = source.stat()
    source.write_text("WORD = 'new'\n")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    site.passes()
    assert variables(site, "lend:a")["word"] == "new"
    assert not list(site.root.glob("targets/**/__pycache__"))
