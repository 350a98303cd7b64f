"""What only git worktrees have."""

import http.server
import shutil
import threading

import pytest

from arena.workspace.linked import resolve_submodule_url
from tests.workspace.pinned import Pinned, commit, contents, git, publisher, write


def clones(pinned):
    return list((pinned.root / ".arena/clones").iterdir())


def add_submodule(repository, path, url, pin):
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{pin},{path}")
    commit(repository, {".gitmodules": f'[submodule "a.b"]\npath = {path}\nurl = {url}\n'})


@pytest.fixture
def first(pinned):
    """The commit that the worktree `lib` is locked and synced at."""
    head = publisher(pinned, "git")({"a": "1\n"})
    pinned.ok("lock", "sync")
    return head


def test_all_sides_of_a_repository_are_real_worktrees_of_one_clone(pinned, upstream):
    commit(upstream, {"a": "docs"})
    git(upstream, "branch", "docs-site")
    commit(upstream, {"a": "runs"})
    pinned.declare("lib", git="../../../upstream", ref="main", quoted_ref="docs-site")
    pinned.declare("other", git=f"{upstream}/")
    pinned.ok("lock", "sync")
    sides = [pinned.side(), pinned.checkout().quoted, pinned.side("other")]
    assert [contents(side.path)["a"] for side in sides] == ["runs", "docs", "runs"]
    (clone,) = clones(pinned)
    listed = git(clone, "worktree", "list", "--porcelain")
    for side in sides:
        assert f"worktree {side.path}\nHEAD {side.pin}\ndetached" in listed
        assert git(side.path, "status", "--porcelain") == ""


def test_a_fresh_machine_gets_the_pin_after_its_branch_has_moved(pinned, upstream, first):
    commit(upstream, {"a": "2"})
    shutil.rmtree(pinned.root / ".arena")
    pinned.ok("sync")
    assert git(pinned.side().path, "rev-parse", "HEAD") == first


def test_a_pin_that_was_force_pushed_away_is_used_while_anyone_has_it(pinned, upstream, first):
    git(upstream, "commit", "--quiet", "--amend", "--message=rewritten")
    shutil.rmtree(pinned.root / ".arena")
    pinned.ok("sync")
    git(upstream, "reflog", "expire", "--expire=now", "--all")
    git(upstream, "gc", "--quiet", "--prune=now")
    shutil.rmtree(pinned.side().path)
    pinned.ok("sync")
    assert git(pinned.side().path, "rev-parse", "HEAD") == first
    shutil.rmtree(pinned.root / ".arena")
    text = pinned.fails("sync")
    assert f"has no commit {first}" in text
    assert "arena lock --upgrade lib" in text
    pinned.ok("lock --upgrade lib", "sync")


def test_a_commit_in_the_checkout_is_not_the_pin_and_is_never_lost(pinned, first):
    mine = commit(path := pinned.side().path, {"a": "mine"})
    assert pinned.side().absent.startswith(f"it is at commit {mine[:12]}")
    assert f"committed: HEAD is {mine[:12]}" in pinned.fails("sync")
    assert git(path, "rev-parse", "HEAD") == mine
    shutil.rmtree(path)
    pinned.ok("sync")
    assert git(path, "rev-parse", "HEAD", f"saved/{mine[:12]}").split() == [first, mine]


@pytest.mark.parametrize("fate", ["replaced", "removed"])
def test_commits_that_head_has_left_outlive_the_checkout(pinned, upstream, first, fate):
    path, tips = pinned.side().path, []
    for line in ("one", "two"):
        commit(path, {"a": line})
        tips.append(commit(path, {"b": line}))
        git(path, "checkout", "--quiet", first)
    commit(upstream, {"a": "2"})
    if fate == "removed":
        shutil.rmtree(path)
    said = pinned.ok("lock --upgrade", "sync")
    git(path, "gc", "--quiet", "--prune=now")
    saved = git(path, "branch", "--list", "saved/*", "--format=%(objectname)").split()
    assert saved == sorted(tips)
    assert all(f"the branch saved/{tip[:12]} of .arena/clones/" in said for tip in tips)


def test_commits_that_a_branch_leads_to_need_no_saving(pinned, upstream, first):
    commit(path := pinned.side().path, {"a": "mine"})
    git(path, "branch", "mine")
    git(path, "checkout", "--quiet", first)
    commit(upstream, {"a": "2"})
    assert "saved" not in pinned.ok("lock --upgrade", "sync")
    assert git(path, "branch", "--list", "saved/*") == ""
    assert len(list(clones(pinned)[0].glob("worktrees/*"))) == 1


def test_a_commit_that_head_has_left_is_kept_whatever_the_users_reflog_settings(pinned, first):
    path = pinned.side().path
    write(pinned.root, {"config": "[core]\nlogAllRefUpdates = false\n[gc]\nreflogExpireUnreachable = now\n"})
    # An include at the top of the clone's file ranks as a user's own settings do.
    config = clones(pinned)[0] / "config"
    config.write_text(f"[include]\npath = {pinned.root}/config\n{config.read_text()}")
    mine = commit(path, {"a": "mine"})
    git(path, "checkout", "--quiet", first)
    git(path, "reflog", "expire", "--all")
    shutil.rmtree(path)
    assert f"saved/{mine[:12]}" in pinned.ok("sync")


def test_a_commit_that_became_the_pin_is_no_edit(pinned, upstream, first):
    mine = commit(path := pinned.side().path, {"a": "mine"})
    git(upstream, "pull", "--quiet", str(path), "HEAD")
    pinned.ok("lock --upgrade", "sync")
    assert (pinned.side().absent, pinned.side().pin) == ("", mine)


def test_a_change_that_is_only_staged_is_an_edit(pinned, upstream, first):
    write(path := pinned.side().path, {"a": "staged"})
    git(path, "add", "a")
    write(path, {"a": "1\n"})
    commit(upstream, {"a": "2"})
    pinned.ok("lock --upgrade")
    assert "staged" in pinned.fails("sync")
    assert git(path, "show", ":a") == "staged"
    path.rename(pinned.root / "moved-away")
    assert "the branch saved/" in pinned.ok("sync")
    branch = git(path, "branch", "--list", "saved/*")
    assert (git(path, "show", f"{branch}:a"), git(path, "rev-parse", f"{branch}^")) == ("staged", first)


def test_a_checkout_whose_records_are_lost_keeps_its_index(pinned, first):
    write(path := pinned.side().path, {"a": "staged"})
    git(path, "add", "a")
    write(path, {"a": "1\n"})
    shutil.rmtree(pinned.root / ".arena/synced")
    assert "staged" in pinned.fails("sync")
    assert git(path, "show", ":a") == "staged"
    git(path, "reset", "--quiet")
    pinned.ok("sync")


def test_a_branch_at_the_pin_is_the_pin(pinned, first):
    git(pinned.side().path, "switch", "--quiet", "--create", "mine")
    assert pinned.side().absent == ""
    git(pinned.side().path, "pack-refs", "--all")
    assert pinned.side().absent == ""


def test_a_deleted_clone_is_made_again(pinned, first):
    shutil.rmtree(pinned.root / ".arena/clones")
    assert "lost its repository" in pinned.side().absent
    pinned.ok("sync")
    assert git(pinned.side().path, "rev-parse", "HEAD") == first


def test_a_link_to_the_clone_that_a_crash_has_zeroed_is_made_again(pinned, first):
    (pinned.side().path / ".git").write_bytes(bytes(64))
    assert "lost its repository" in pinned.side().absent
    pinned.ok("sync")
    assert git(pinned.side().path, "rev-parse", "HEAD") == first


def test_lock_files_of_a_killed_fetch_do_not_block_the_next(pinned, upstream, first):
    write(clones(pinned)[0], {"arena-busy": "", "refs/remotes/origin/main.lock": "", "packed-refs.lock": ""})
    commit(upstream, {"a": "2"})
    pinned.ok("lock --upgrade", "sync")
    assert list(clones(pinned)[0].rglob("*.lock")) == []


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_a_copied_or_moved_project_uses_its_own_clone(pinned, upstream, tmp_path, first, relocate):
    there = Pinned(tmp_path / "there")
    relocate(pinned.root, there.root)
    assert there.side().absent == ""
    there.ok("sync")
    assert str(there.side().path) in git(clones(there)[0], "worktree", "list")
    second = commit(upstream, {"a": "2"})
    there.ok("lock --upgrade", "sync")
    assert git(there.side().path, "rev-parse", "HEAD") == second
    if relocate is shutil.copytree:
        assert git(pinned.side().path, "rev-parse", "HEAD") == first


def test_submodules_are_checked_out_nested_offline_and_with_their_edits_kept(pinned, upstream, tmp_path):
    deep = commit(tmp_path / "deep", {"d": "deep"})
    commit(inner := tmp_path / "inner", {"i": "inner"})
    add_submodule(inner, "deep", "../deep", deep)
    publish = publisher(pinned, "git")
    publish({"a": "1"})
    add_submodule(upstream, "vendor/inner", "../inner", git(inner, "rev-parse", "HEAD"))
    pinned.ok("lock", "sync")
    path = pinned.side().path
    assert git(path, "status", "--porcelain") == ""
    shutil.rmtree(inner)
    publish({"a": "2"})
    write(path, {"vendor/inner/deep/d": "mine"})
    pinned.ok("lock --upgrade")
    assert "modified: vendor/inner/deep/d" in pinned.fails("sync")
    git(path / "vendor/inner/deep", "restore", "d")
    pinned.ok("sync")
    assert [contents(path)[name] for name in ("a", "vendor/inner/i", "vendor/inner/deep/d")] == [
        "2",
        "inner",
        "deep",
    ]
    shutil.rmtree(path / "vendor/inner/deep")
    assert "its submodule 'vendor/inner/deep'" in pinned.side().absent


def test_a_remote_repository_may_not_name_a_local_submodule(pinned, upstream, tmp_path, monkeypatch):
    private = commit(tmp_path / "private", {"p": "1"})
    commit(upstream, {"a": "1"})
    write(tmp_path, {"config": f'[url "{tmp_path}/"]\ninsteadOf = mirror:\n'})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    pinned.declare("lib", git="mirror:upstream")
    pinned.ok("lock", "sync")
    add_submodule(upstream, "inner", tmp_path / "private", private)
    pinned.ok("lock --upgrade")
    assert "is refused: it is on this machine" in pinned.fails("sync")


@pytest.mark.parametrize(
    ("parent", "written", "url"),
    [
        ("https://example.invalid/team/a.git", "../b.git", "https://example.invalid/team/b.git"),
        ("git@example.invalid:team/a.git/", "../../c/b", "git@example.invalid:c/b"),
        ("file:///r/a", "./b", "file:///r/a/b"),
        ("/r/a", "other:b", "other:b"),
    ],
)
def test_a_relative_submodule_url_counts_from_its_parent(parent, written, url):
    assert resolve_submodule_url(parent, written) == url


@pytest.mark.parametrize("unusual", ["shallow", "sha256"])
def test_shallow_and_sha256_repositories_work(pinned, upstream, tmp_path, unusual):
    if unusual == "shallow":
        commit(tmp_path / "full", {"a": "0"})
        commit(tmp_path / "full", {"a": "1"})
        git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{tmp_path}/full", "upstream")
    else:
        git(tmp_path, "init", "--quiet", "--object-format=sha256", "--initial-branch=main", "upstream")
    publisher(pinned, "git")({"a": "2"})
    pinned.ok("lock", "sync")
    assert contents(pinned.side().path) == {"a": "2"}


def test_a_hooks_variables_and_the_users_settings_steer_nothing(pinned, tmp_path, monkeypatch):
    publisher(pinned, "git")({"a": "1\n"})
    commit(caller := tmp_path / "caller", {"b": "1"})
    before = {path: path.read_bytes() for path in caller.rglob("*") if path.is_file()}
    write(
        tmp_path, {"home/.gitconfig": "[core]\nautocrlf = true\n", "home/git/attributes": "* text eol=crlf\n"}
    )
    for name, value in {
        "HOME": tmp_path / "home",
        "XDG_CONFIG_HOME": tmp_path / "home",
        "GIT_DIR": caller / ".git",
        "GIT_WORK_TREE": caller,
        "GIT_INDEX_FILE": caller / ".git/index",
        "GIT_OBJECT_DIRECTORY": caller / ".git/objects",
        "GIT_CONFIG_PARAMETERS": "'core.autocrlf=true'",
    }.items():
        monkeypatch.setenv(name, str(value))
    pinned.ok("lock", "sync")
    assert (pinned.side().path / "a").read_bytes() == b"1\n"
    assert {path: path.read_bytes() for path in caller.rglob("*") if path.is_file()} == before


class WantsPassword(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.end_headers()


def test_git_never_asks_for_a_password(pinned, tmp_path, monkeypatch):
    write(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"})
    (tmp_path / "ask").chmod(0o755)
    for name in ("GIT_ASKPASS", "SSH_ASKPASS"):
        monkeypatch.setenv(name, str(tmp_path / "ask"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), WantsPassword) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        pinned.declare("lib", git=f"http://127.0.0.1:{server.server_port}/lib.git")
        ran = pinned.arena("lock")
        server.shutdown()
    assert (ran.status, "Username" in ran.text) == (1, True)
    assert not (tmp_path / "asked").exists()
