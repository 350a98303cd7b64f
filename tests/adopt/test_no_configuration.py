"""A repository with no configuration, and one with an arena.toml."""

import json
import subprocess
import sys
import time
import venv

import pytest

from tests.adopt.sites import contents, lends, quoting, succeeds
from tests.ci.projects import commit_all

SOUND = "```pycon\n>>> 6 * 7\n42\n```\n"
STALE = "```pycon\n>>> 6 * 7\n41\n```\n"


def test_a_run_finds_the_pages_and_the_package_and_creates_only_its_state(bare):
    bare.write("pyproject.toml", '[project]\nname = "shapes"\ndependencies = ["never-installed"]\n')
    bare.write("src/shapes/__init__.py", "SIDES = 4\n")
    bare.write(
        "README.md", "```pycon\n>>> import shapes\n>>> shapes.SIDES\n4\n```\n\n" + quoting("code/sides.py")
    )
    bare.write("code/sides.py", "import shapes\nprint(shapes.SIDES)\n")
    bare.write("docs/stale.md", STALE)
    before = contents(bare.root)

    assert bare.arena("run", cwd="docs").returncode == 1
    assert lends(bare) == {"README": "passed", "docs-stale": "failed", "python-sides": "passed"}
    assert contents(bare.root) == before
    assert len(json.loads(succeeds(bare, "blocks", "--json"))) == 3

    succeeds(bare, "README.md")
    assert bare.arena("docs/").returncode == 1
    succeeds(bare, "docs/", "--update")
    assert (bare.root / "docs/stale.md").read_text() == SOUND

    bare.write("src/shapes/__init__.py", "SIDES = 5\n")
    assert bare.arena("README.md").returncode == 1


def test_accepted_findings_lie_in_the_root_and_survive_init(bare):
    bare.write("README.md", STALE)
    succeeds(bare, "accept")
    succeeds(bare, "run")
    succeeds(bare, "init")
    succeeds(bare, "run")
    assert contents(bare.root).keys() == {
        "README.md",
        "count.sh",
        "arena-accepted.toml",
        "arena.toml",
        "dodo.py",
    }


def test_only_a_page_that_would_get_anothers_name_gets_a_longer_one(bare):
    for page in ("README.md", "docs/a-b.md", "docs/a/b.md", "docs/index.md"):
        bare.write(page, SOUND)
    bare.write("docs/index.rst", ">>> 6 * 7\n42\n")
    succeeds(bare, "run")
    assert lends(bare).keys() == {"README", "docs-a-b", "docs-a-b-md", "docs-index", "docs-index-rst"}


def test_an_accepted_finding_follows_its_page_when_its_task_is_renamed(bare):
    bare.write("docs/index.md", STALE)
    succeeds(bare, "accept")
    succeeds(bare, "init")
    bare.replace("arena.toml", "[[page]]", '[[page]]\nname = "new-{{slug}}"')
    succeeds(bare, "run")
    assert lends(bare) == {"new-docs-index": "known"}
    assert "dropped 0" in succeeds(bare, "accept", "--prune")

    # It still covers one failure, and is stale once that is gone.
    bare.write("docs/index.md", STALE + STALE)
    assert bare.arena("run").returncode == 1
    bare.write("docs/index.md", SOUND)
    assert bare.arena("run").returncode == 1
    assert "dropped 1" in succeeds(bare, "accept", "--prune")


def test_the_accepted_failure_of_a_quoted_file_does_not_move_to_the_task_of_its_page(bare):
    bare.write("README.md", SOUND + "\n" + quoting("code/broken.py"))
    bare.write("code/broken.py", "print(1 / 0)\n")
    succeeds(bare, "accept")
    assert lends(bare) == {"README": "passed", "python-broken": "known"}


def test_an_accepted_finding_stays_with_its_page_when_another_takes_its_name(bare):
    bare.write("docs/index.rst", ">>> 6 * 7\n41\n")
    succeeds(bare, "accept")
    bare.write("docs/index.md", SOUND)
    succeeds(bare, "run")
    assert lends(bare) == {"docs-index": "passed", "docs-index-rst": "known"}


def test_a_page_that_a_run_would_leave_out_is_checked_when_it_is_named(bare):
    bare.write("README.md", SOUND)
    bare.write("CHANGELOG.md", STALE)
    bare.write("notes/plan.md", STALE)
    succeeds(bare, "run")
    for path in ("CHANGELOG.md", "notes/plan.md", "notes"):
        assert bare.arena(path).returncode == 1
    succeeds(bare, "run")
    done = bare.arena("REDME.md")
    assert (done.returncode, "REDME.md" in done.stderr) == (2, True)


def test_a_page_of_another_project_is_checked_in_that_project(bare):
    bare.write("../other/pyproject.toml", "")
    bare.write("../other/docs/page.md", STALE)
    for directory in (".", "..", "/"):
        assert bare.arena(bare.root / "../other/docs/page.md", cwd=directory).returncode == 1
    assert [path.parent.name for path in bare.root.parent.rglob(".arena")] == ["other"]


def test_pages_run_in_the_projects_environment_which_lacks_the_arenas_dependencies(bare, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    venv.create(bare.root / ".venv", symlinks=True)
    next(bare.root.glob(".venv/lib/*/site-packages")).joinpath("only_here.py").write_text("")
    bare.write(".venv/.gitignore", "*\n")
    bare.write("docs/own.md", "```python\nimport only_here\nprint(1)\n```\n")
    bare.write("docs/foreign.md", "```python\nimport markdown_it\nprint(1)\n```\n")
    bare.arena("run")
    assert lends(bare) == {"docs-own": "passed", "docs-foreign": "failed"}


def test_a_run_with_nothing_to_do_infers_nothing_and_a_new_page_is_seen(bare):
    bare.write("README.md", SOUND)
    (bare.root / ".arena").mkdir()
    time.sleep(0.1)  # A file is remembered only once the clock has moved on from its last change.
    script = "import sys, arena.cli; arena.cli.main(['run']); print('arena.adopt' in sys.modules)"
    for infers in ("True", "False"):
        done = subprocess.run([sys.executable, "-c", script], cwd=bare.root, capture_output=True, text=True)
        assert done.stdout.split()[-1] == infers, done.stderr
    bare.write("docs/new.md", STALE)
    assert bare.arena("run").returncode == 1


def test_an_edit_is_inferred_again_and_parsed_again_only_if_that_changes_the_settings(bare):
    (bare.root / ".arena").mkdir()
    script = "import sys, arena.cli; print(arena.cli.main(['run']), 'cattrs' in sys.modules)"
    transcript = "```console\n$ seq 1\n1\n```\n"
    for text, parses in ((SOUND, "True"), (SOUND * 2, "False"), (SOUND + transcript, "True")):
        bare.write("README.md", text)
        time.sleep(0.1)
        done = subprocess.run([sys.executable, "-c", script], cwd=bare.root, capture_output=True, text=True)
        assert done.stdout.split()[-2:] == ["0", parses], done.stderr
    assert bare.report["blocks"][-1]["status"] == "matched"


def test_changed_since_compares_two_inferred_projects(bare):
    bare.write("docs/a.md", SOUND)
    bare.write("docs/b.md", SOUND)
    commit_all(bare.root)
    bare.write("docs/b.md", STALE)
    assert bare.arena("run", "--changed-since", "HEAD").returncode == 1
    assert lends(bare) == {"docs-b": "failed"}


def test_a_page_table_with_no_glob_takes_the_listed_pages(bare):
    bare.write("arena.toml", 'pages = ["*.md", "docs/*.md", "!docs/draft.md"]\n[[page]]\nexclude = "b.md"\n')
    for name in ("a.md", "b.md", "docs/c.md", "docs/draft.md"):
        bare.write(name, SOUND)
    succeeds(bare, "run")
    assert lends(bare) == {"a": "passed", "docs-c": "passed"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"arena.toml": "dialect = []"}, 'arena.toml: unknown key "dialect". Did you mean "dialects"?'),
        ({"arena.toml": "[[page]]"}, 'arena.toml: page number 1: missing key "each".'),
        ({"arena.toml": "", "targets/site.toml": ""}, "arena.toml: it cannot stand beside targets/site.toml"),
        ({"arena.toml": "", "targets/a/BUILD.toml": ""}, "it cannot stand beside targets/a/BUILD.toml"),
    ],
)
def test_a_mistake_names_arena_toml(bare, files, message):
    for name, text in files.items():
        bare.write(name, text)
    done = bare.arena("run")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
