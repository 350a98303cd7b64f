import pytest

from arena.errors import ArenaError
from arena.gates.races.touched import changed_since, deleted_since, files_below, neighbours
from tests.toolchains import need

TEN = "".join(f"line{number}\n" for number in range(1, 11))


def changes(project, ref, below="."):
    folder = project.root / below
    touched = changed_since(ref, folder, files_below(folder, (".py",)))
    return {str(each.path.relative_to(folder)): (each.ranges, each.cuts) for each in touched}


@pytest.fixture(autouse=True)
def _git():
    need("git")


def test_edits_deletions_and_new_files_are_touched_committed_or_not(project):
    project.commit({"a b.py": TEN, "[é].py": TEN, "same.py": TEN, "gone.py": TEN, "mode.py": TEN})
    project.git("tag", "base")
    project.commit({"a b.py": TEN.replace("line2\n", "two\nmore\n"), "added.py": TEN})
    project.write({"[é].py": TEN.replace("line5\n", ""), "untracked.py": TEN})
    (project.root / "gone.py").unlink()
    (project.root / "mode.py").chmod(0o755)
    assert changes(project, "base") == {
        "a b.py": (((2, 3),), ()),
        "[é].py": ((), (4,)),
        "added.py": (None, ()),
        "untracked.py": (None, ()),
    }


@pytest.mark.parametrize(
    ("gone", "near"),
    [
        ("a/one.py", {"a/two.py", "a/deep/last.py"}),
        ("a/deep/last.py", {"a/one.py", "a/two.py"}),
        ("a/vendor/theirs.py", set()),
    ],
)
def test_a_deleted_file_stands_for_the_nearest_that_are_left(project, gone, near):
    project.commit(
        dict.fromkeys(["a/one.py", "a/two.py", "a/deep/last.py", "a/vendor/theirs.py", "b.py"], TEN)
    )
    project.git("rm", gone)
    left = files_below(project.root, (".py",))
    assert neighbours(deleted_since("HEAD", project.root), left) == {project.root / name for name in near}


def test_what_the_other_branch_did_since_is_not_touched(project):
    project.commit({"ours.py": TEN, "theirs.py": TEN})
    project.git("branch", "feature")
    project.commit({"theirs.py": "changed\n"})
    project.git("switch", "feature")
    project.commit({"ours.py": TEN + "line11\n"})
    assert changes(project, "main") == {"ours.py": (((11, 11),), ())}


def test_a_subfolder_and_the_users_diff_settings_change_nothing(project, monkeypatch):
    project.commit({"sub/a.py": TEN, "b.py": TEN, ".gitattributes": "*.py -diff\n"})
    project.git("config", "diff.interHunkContext", "9")
    project.git("config", "color.ui", "always")
    monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=5")
    project.write({"sub/a.py": TEN.replace("line2", "x").replace("line6", "y"), "b.py": "x\n"})
    assert changes(project, "HEAD", "sub") == {"a.py": (((2, 2), (6, 6)), ())}


def test_ignored_hidden_and_foreign_files_are_not_the_projects(project):
    others = (
        "out/a.py",
        ".tox/a.py",
        "vendor/a.py",
        "x/testdata/a.py",
        "env/a.py",
        "env/pyvenv.cfg",
        "own.txt",
    )
    project.write({".gitignore": "out/\n", "x/own.py": "", **dict.fromkeys(others, "")})
    assert files_below(project.root, (".py",)) == [project.root / "x/own.py"]


@pytest.mark.parametrize("ref", ["nowhere", "--output=x", ""])
def test_an_unknown_ref_is_bad_input(project, ref):
    project.commit({"a.py": TEN})
    with pytest.raises(ArenaError, match=f"^--since {ref}: .*Not a valid object name"):
        changes(project, ref)
