import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena.errors import ArenaError
from arena.memo import Memo
from arena.workspace.files import FileListing, list_files
from tests.toolchains import need
from tests.workspace.pinned import commit, git

FILES = ["a.log", "b.go", "build/a.log", "build/b.go", "src/a.log", "src/build/b.go", "src/deep/a.log", "é f"]
FILES += ["Icon/x", "src/Icon\r", "tab\t", "end ", "]", "[", "-", "7", "é", "!", "a\\"]
PATTERNS = (
    r"*.log,!a.log,build/,/build,!build/,src/*,!src/deep,**/deep,*,!*/,!*.go,build/**,é f ,#b.go,[,\,!,src"
    ",!src,deep/,/*,!/src/,src/**/,**/,**,/,*/,!**/b.go,src/**/a.log,[ab].*,!build/**,**/*,*/*"
)
ODD = "Icon\r\r,tab\t,end\\ ,end ,?,??,[[:digit:]],[[:no:]7],[^7],[!]],[]-],[7-0],[+-9],[[:punct:]]"
ODD += ",\\!,a\\\\ ,[],[\\]],[a,src[/]a.log,src?a.log,src//,s**/a.log/, b.go,***/b.go,[[],[[:],[!],[a-]"
RULES = st.lists(st.sampled_from(f"{PATTERNS},{ODD}".split(",")), max_size=4)


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def listed(root, project=None):
    return list_files(root, project or root)[0]


def as_git_sees(root):
    command = [need("git"), "ls-files", "-z", "--cached", "--others", "--exclude-per-directory=.gitignore"]
    return sorted(os.fsdecode(subprocess.check_output(command, cwd=root)).split("\0")[:-1])


@pytest.fixture(scope="module")
def untracked(tmp_path_factory):
    make(root := tmp_path_factory.mktemp("tree"), dict.fromkeys(FILES, ""))
    git(root, "init", "--quiet")
    return root


@settings(max_examples=150)
@given(top=RULES, inner=RULES, end=st.sampled_from(["\n", "\r\n"]))
def test_the_list_is_the_one_that_git_gives(untracked, top, inner, end):
    make(untracked, {".gitignore": end.join(top), "src/.gitignore": end.join(inner)})
    assert listed(untracked) == as_git_sees(untracked)


def test_odd_patterns_are_read_as_git_reads_them(untracked):
    for pattern in ODD.split(","):
        make(untracked, {".gitignore": f"\ufeff{pattern}\n", "src/.gitignore": ""})
        assert listed(untracked) == as_git_sees(untracked), pattern


def test_a_tracked_file_is_listed_although_a_pattern_matches_it(tmp_path):
    kept = {".gitignore": "lib/\n*.log\n", "src/a.log": "", "src/lib/deep/b": "", "src/lib/.gitignore": "!c"}
    commit(tmp_path, kept)
    make(tmp_path, {"src/b.log": "", "src/lib/c": "", "src/lib/deep/c": ""})
    assert listed(tmp_path) == as_git_sees(tmp_path) == sorted(kept)
    assert listed(tmp_path / "src", tmp_path) == ["a.log", "lib/.gitignore", "lib/deep/b"]


def test_a_remembered_list_follows_the_index_and_starts_git_only_when_that_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("arena.memo.is_settled", lambda *_: True)
    commit(root := tmp_path / "tree", {".gitignore": "*.log", "a.log": ""})
    make(root, {"b.log": ""})
    memo = Memo(tmp_path / "memo")
    assert FileListing(root, root, memo).files == [".gitignore", "a.log"]
    git(root, "add", "--force", "b.log")
    assert FileListing(root, root, memo).files == [".gitignore", "a.log", "b.log"]
    monkeypatch.setenv("PATH", "")
    assert list_files(root, root, memo)[0] == [".gitignore", "a.log", "b.log"]
    assert listed(root) == [".gitignore"]


def test_a_damaged_index_is_an_error_and_not_an_empty_one(tmp_path):
    commit(tmp_path, {".gitignore": "*.log", "a.log": ""})
    (tmp_path / ".git/index").write_text("damaged" * 20)
    with pytest.raises(ArenaError, match="cannot tell which files"):
        listed(tmp_path)


def test_the_rules_of_the_folders_above_apply_unless_they_ignore_the_worktree_itself(tmp_path):
    make(
        tmp_path,
        {".gitignore": "*.log\n/ports/\n"}
        | {f"{top}/{name}": "" for top in ("own", "ports/go") for name in FILES[:2]},
    )
    assert listed(tmp_path / "own", tmp_path) == ["b.go"]
    assert listed(tmp_path / "ports/go", tmp_path) == ["a.log", "b.go"]


def test_a_submodule_is_entered_and_has_rules_of_its_own(tmp_path):
    make(
        tmp_path,
        {".gitignore": "*.log", "sub/.git": "", "sub/.gitignore": "*.go", "sub/a.log": "", "sub/b.go": ""},
    )
    assert listed(tmp_path) == [".gitignore", "sub/.gitignore", "sub/a.log"]


def test_links_are_listed_loops_end_and_a_fifo_is_left_out(tmp_path):
    make(tmp_path, {"root/a": "", "other/b": ""})
    for link, target in {
        "root/up": "..",
        "root/out": "../other",
        "other/back": "../root",
        "root/gone": "x",
    }.items():
        (tmp_path / link).symlink_to(target)
    os.mkfifo(tmp_path / "root/fifo")
    assert listed(tmp_path / "root") == ["a", "gone", "out", "out/b", "out/back", "up"]
