import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arena.adopt import edits
from arena.config.model import Prepare
from arena.config.values import structure_keys
from tests.adopt.sites import HELLO, contents, lends, loaded, quoting, succeeds
from tests.toolchains import need


@pytest.fixture
def project(site):
    site.write("targets/site.toml", 'pages = ["README.md"]\n')
    site.write("README.md", quoting("a.sh"))
    site.write("a.sh", HELLO)
    return site


def test_check_fails_and_writes_nothing_until_tailor_has_run(project):
    before = contents(project.root)
    done = project.arena("tailor", "--check")
    assert (done.returncode, contents(project.root)) == (1, before)
    assert "would add to targets/examples/BUILD.toml" in done.stdout
    succeeds(project, "tailor", cwd="targets")
    succeeds(project, "tailor", "--check")


def test_every_quoted_file_is_accounted_for_or_named(project):
    files = {"tidy[1].sh": "rm x", "tidy1.sh": HELLO, "out.txt": "", "a.fish": "", "\x1b[2J.cs": ""}
    for name, text in files.items():
        project.write(name, text)
    project.append("README.md", quoting(*files, "gone.sh"))
    left = succeeds(project, "tailor").partition("left for you:")[2]
    assert "a.fish: tailor has no recipe for .fish files. Add an [[artifact]]" in left
    assert "gone.sh" in left
    assert "\\x1b[2J.cs" in left
    assert loaded(project, "site.toml")["not_code"] == ["out.txt"]
    assert project.arena("tailor", "--check").returncode == 1

    project.write("README.md", quoting("a.sh", "tidy[1].sh", "tidy1.sh", "out.txt"))
    succeeds(project, "run", "coverage")
    counts = (
        "2 quoted with an artifact, 1 quoted with none (1 exempt, 1 with no gate), 0 unquoted, 1 not code"
    )
    assert project.nodes["coverage"]["reason"] == counts


def test_comments_a_bom_and_line_ends_survive(project):
    build = b'\xef\xbb\xbf# mine\r\n[worktree]\r\npath   = "//"  # here'
    site = b'\xef\xbb\xbfpages = "*.md" # a\r\nnot_code = [\r\n  "x", # b\r\n]\r\n\r\n[cache] # c\r\n'
    project.write("targets/mine/BUILD.toml", build)
    project.write("targets/site.toml", site)
    project.write("out.txt", "")
    project.append("README.md", quoting("out.txt"))
    succeeds(project, "tailor")
    after = contents(project.root / "targets")
    assert after["site.toml"] == site.replace(b"]\r\n\r\n", b'  "out.txt",\r\n]\r\n\r\n')
    assert after["mine/BUILD.toml"].startswith(build + b"\r\n\r\n[[artifact]]\r\n")
    assert b"\n" not in after["mine/BUILD.toml"].replace(b"\r\n", b"")


@pytest.mark.parametrize(
    "text", ["", "# only\n", "pages = []\n[cache]\n", 'not_code = "x"\n', "pages = [] # end"]
)
def test_not_code_lands_at_the_top_level(text):
    edited = edits.extended(text, "not_code", ["a"])
    assert tomllib.loads(edited)["not_code"] == (["x", "a"] if "not_code" in text else ["a"])


def test_a_files_defaults_do_not_break_a_new_target_and_a_taken_name_is_avoided(project):
    need("tmux")
    project.write("mine/x.sh", HELLO)
    project.write(
        "targets/mine/BUILD.toml",
        """
        worktree.path = "//"
        [defaults]
        build = "cp {{file}} {{build}}/x"
        run = "sh {{build}}/x"
        cwd = "{{dir}}"
        env = { STEM = "{{stem}}" }
        expect = [{ exists = "hello" }]
        proof = "witness"
        [[artifact]]
        each = "mine/*.sh"
        name = "sh-a"
        """,
    )
    project.write("a.sh", "tmux new-session -d -s other\n")
    succeeds(project, "tailor")
    project.passes()
    assert lends(project) == {"sh-a": "passed", "sh-a-2": "passed"}


def test_a_users_exemption_is_respected(project):
    text = 'worktree.path = "//"\n[[exempt]]\npath = "a.sh"\ncode = "pseudo"\nwhy = "Mine."\ngate = "none"\n'
    project.write("targets/mine/BUILD.toml", text)
    assert "Nothing to propose" in succeeds(project, "tailor", "--check")


def test_a_file_that_cannot_be_appended_to_is_left_alone(project):
    project.write("targets/mine/BUILD.toml", 'artifact = []\nworktree.path = "//"\n')
    before = contents(project.root)
    done = project.arena("tailor")
    assert (done.returncode, contents(project.root)) == (2, before)
    assert done.stderr.startswith("targets/mine/BUILD.toml: tables cannot be added")


WORDS = st.text(
    st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("'\"\\ =$"), min_size=1
)


@settings(max_examples=40)
@given(st.lists(st.lists(WORDS, min_size=1, max_size=4).map(tuple), min_size=1, max_size=2), WORDS)
def test_written_commands_load_as_they_were(argvs, comment):
    text = edits.table("", {"command": edits.commands(argvs)}, comment)
    assert structure_keys(tomllib.loads(text), Prepare, []) == {"command": tuple(argvs)}
