"""A site in libtmux.org's shape, from `arena import` through the documented workflow in fresh clones."""

import json
import subprocess

import pytest
import yaml

from arena.adopt.registry.pins import find_pin
from tests.adopt.sites import ADAPTER, loaded, succeeds
from tests.ci.runner import Runner
from tests.ci.test_workflow import WORKFLOW
from tests.toolchains import need

BODY = "echo first\necho second\n"
OWN_SERVER = 'own=$(mktemp -d); tmux -S "$own/s" new -d; tmux -S "$own/s" kill-server; rm -r "$own"\n'
QUOTED = {"same.sh": f"# region: body\n{BODY}# endregion\n", "next.sh": "echo next\n", "serve.sh": "cat\n"}
RUN = {
    "same.sh": BODY,
    "next.sh": "echo now\n",
    "serve.sh": "cat\n",
    "test.sh": f'{OWN_SERVER}sh "$1"; set --\n{ADAPTER}',
}
SITE = {
    "scripts/arena/artifacts.mjs": """
        import { home } from '../../site/plugin.mjs'
        export const arenaWorktree = (slug) => `${home}/${slug}-tmux-arena`
        export const ARTIFACTS = ['same', 'next'].map((name) => ({
          slug: 'posix', artifact: `posix-${name}`, runs: [`posix:${name}.sh`], tools: ['sh'],
          prepare: () => [], run: () => ({ cwd: '.', command: ['sh', 'test.sh', `${name}.sh`] }),
        }))""",
    "scripts/arena/drift.mjs": """
        export const KNOWN_DRIFT = new Map([['posix:next.sh', 'It shows the next release.']])
        if (import.meta.url === `file://${process.argv[1]}`) process.exit(9)""",
    "scripts/arena/coverage.mjs": """
        export const NOT_IN_THE_ARENA = new Map([
          ['posix:serve.sh', { code: 'serves-stdio', why: 'It reads its "peer".', gate: 'make check' }],
        ])""",
    "site/plugin.mjs": """
        export const home = new URL('../..', import.meta.url).pathname
        export const LANG_TO_PORT = { sh: 'posix', lua: 'lua' }
        export function checkoutFor(slug) { return `${home}/${slug}-docs` }""",
    "site/docs/page.md": "".join(
        f"```sh {attributes}\n```\n"
        for attributes in ('file="same.sh" region="body"', 'file="next.sh"', 'file="serve.sh"')
    ),
}


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.test"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def commit(folder, files=(), *, push=True):
    for name in files:
        (folder / name).write_text(files[name])
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "edit")
    if push:
        git(folder, "push", "origin", "HEAD")


@pytest.fixture
def port(tmp_path):
    """The checkout that runs. The one that pages quote is beside it."""
    git(tmp_path, "init", "--bare", "remote.git")
    for branch, files in (("docs", QUOTED), ("tmux-arena", RUN)):
        git(tmp_path, "init", "-b", branch, folder := tmp_path / f"posix-{branch}")
        git(folder, "remote", "add", "origin", "../remote.git")
        commit(folder, files)
    return folder


@pytest.mark.slow
def test_an_imported_site_gets_the_right_verdicts_in_fresh_clones(bare, port):
    need("node", "tmux")
    for path, text in SITE.items():
        bare.write(path, text)
    said = succeeds(bare, "import", "scripts/arena/artifacts.mjs")
    assert 'sets: git = "//../remote.git", ref = "tmux-arena", quoted_ref = "docs"' in said
    build = loaded(bare, "posix/BUILD.toml")
    assert build["worktree"]["quoted_path"] == "//../posix-docs"
    assert build["exempt"] == [
        {"path": "serve.sh", "code": "serves-stdio", "why": 'It reads its "peer".', "gate": "make check"}
    ]
    assert "Next: arena lock" in succeeds(bare, "import", "--pin", "scripts/arena/artifacts.mjs")
    git(bare.root, "init")
    runner = Runner(yaml.safe_load(WORKFLOW), bare)

    def verdicts(report):
        nodes = (it for it in report["nodes"] if it["name"].startswith(("arena:", "coverage")))
        return {it["name"]: it["status"] for it in nodes}

    succeeds(bare, "lock")
    commit(bare.root, push=False)
    clone, passed = runner.run()["verdict"]
    good = {"coverage": "passed", "arena:posix-same": "passed", "arena:posix-next": "known"}
    assert (passed, verdicts(json.loads((clone.root / "report.json").read_text()))) == (True, good)

    commit(port, {"same.sh": BODY.replace("second", "other")})
    succeeds(bare, "lock", "--upgrade")
    succeeds(bare, "sync")
    assert (bare.arena("run").returncode, verdicts(bare.report)) == (1, good | {"arena:posix-same": "failed"})


def test_a_pin_holds_no_token_and_says_what_the_remote_lacks(port, tmp_path):
    assert find_pin(port, None, tmp_path / "site").caveats == []
    commit(port, {"a": ""}, push=False)
    (port / "a").write_text("edited")
    git(port, "remote", "set-url", "origin", "https://me:token@example.test/port.git")
    pin = find_pin(port, tmp_path / "posix-docs", tmp_path / "site")
    assert pin.keys == {"git": "https://example.test/port.git", "ref": "tmux-arena"}
    assert ["push" in caveat for caveat in pin.caveats] == [True, False]
    assert find_pin(port, None, port / "site") is None
    git(port, "remote", "remove", "origin")
    assert find_pin(port, None, tmp_path / "site") is None


def test_a_pin_of_a_detached_commit_says_so_if_the_remote_lacks_it(port, tmp_path):
    git(port, "checkout", "--detach")
    assert find_pin(port, None, tmp_path / "site").caveats == []
    commit(port, {"a": ""}, push=False)
    [caveat] = find_pin(port, None, tmp_path / "site").caveats
    assert "push it first" in caveat
