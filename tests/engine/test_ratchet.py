"""Warnings, `strict` and `arena accept`, on the first warnings: configuration that has no effect."""

import tomllib

import pytest

ARTIFACT = '[[artifact]]\nname = "{0}"\nservice = "none"\nruns = ["{0}.sh"]\nrun = "sh {0}.sh"\n'
NOISY = "echo 'sh: 1: {}: not found' >&2\n"


@pytest.fixture(autouse=True)
def project(site):
    site.write("targets/sh/BUILD.toml", ARTIFACT.format("a") + ARTIFACT.format("b"))
    site.write("targets/sh/a.sh", "")
    site.write("targets/sh/b.sh", "")


def run(site, *args):
    done = site.arena(*args)
    return done.returncode, done.stdout + done.stderr


def accepted(site):
    entries = tomllib.loads((site.root / "targets/accepted.toml").read_text()).get("accepted", [])
    return [(entry.get("task"), entry["code"]) for entry in entries]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("targets/go/build.toml", "x"),
        ("targets/go/BUILD.toml.txt", "x"),
        ("targets/go/deeper/BUILD.toml", "x"),
        ("targets/BUILD.toml", "x"),
        ("BUILD.toml", "x"),
        ("site.toml", "x"),
        ("targets/Site.toml", "x"),
        ("targets/sh/site.toml", 'pages = ["*.md"]\n'),
        ("targets/sh/deeper/BUILD.toml", ARTIFACT.format("c")),
        ("targets/site.toml", ""),
        ("targets/go/BUILD.toml", "# To do.\n"),
    ],
)
def test_configuration_that_has_no_effect_fails(site, path, text):
    site.write(path, text)
    assert run(site, "run", "a")[0] == 1
    assert [(found["page"], found["code"]) for found in site.report["findings"]] == [(path, "ignored-config")]


def test_another_tool_s_namesakes_are_no_warning(site):
    site.write("targets/site.toml", "strict = true\n")
    for path in ("site.toml", "build.toml", "targets/sh/build.toml", "targets/sh/web/site.toml"):
        site.write(path, "title = 'other'\n")
    assert run(site, "run")[0] == 0


def test_strict_comes_from_a_flag_the_site_or_doit_and_judges_a_cached_pass(site):
    site.write("targets/site.toml", "strict = false\n")
    site.write("targets/sh/a.sh", NOISY.format("x"))
    assert run(site, "run")[0] == 0
    assert run(site, "run", "--strict")[0] == site.doit("strict=1").returncode == 1
    assert (site.nodes["arena:a"]["code"], site.uncached()) == ("swallowed-error", set())
    assert run(site, "run")[0] == 0
    (site.root / "targets/site.toml").unlink()
    assert run(site, "run")[0] == 1


def test_results_are_required_in_ci_unless_that_is_turned_off(site):
    site.append("targets/sh/BUILD.toml", 'tools = ["no-such-tool"]\n')
    assert run(site, "run")[0] == 0
    site.env["CI"] = "true"
    assert run(site, "run")[0] == site.doit().returncode == 1
    assert run(site, "run", "--no-require")[0] == site.doit("require=0").returncode == 0


def test_the_list_only_shrinks(site):
    site.write("targets/sh/a.sh", NOISY.format("x"))
    site.write("targets/BUILD.toml", "x")
    assert run(site, "accept")[0] == 0
    assert sorted(accepted(site), key=str) == [("lend:a", "swallowed-error"), (None, "ignored-config")]
    assert run(site, "run", "--strict")[0] == 0
    assert (site.nodes["arena:a"]["status"], site.uncached()) == ("known", set())

    # The same warning is new in another artifact.
    site.write("targets/sh/b.sh", NOISY.format("x"))
    assert run(site, "run")[0] == run(site, "accept", "--prune")[0] == 1
    site.write("targets/sh/b.sh", "")

    site.write("targets/sh/a.sh", "")
    status, said = run(site, "run")
    assert (status, "arena accept --prune" in said) == (1, True)
    assert run(site, "accept", "--prune")[0] == 0
    assert accepted(site) == [(None, "ignored-config")]


def test_an_entry_is_stale_only_if_this_run_checked_its_place(site):
    site.write("targets/sh/a.sh", NOISY.format("x"))
    run(site, "accept")
    site.write("targets/sh/a.sh", "")
    assert run(site, "run", "b")[0] == run(site, "accept", "--prune", "b")[0] == 0
    site.write("targets/sh/a.sh", "false\n")
    assert run(site, "accept", "--prune")[0] == 1
    assert accepted(site) == [("lend:a", "swallowed-error")]
    site.write("targets/sh/BUILD.toml", ARTIFACT.format("b"))
    assert "the accepted swallowed-error, (it went on" in run(site, "run")[1]


def test_a_failure_and_a_note_are_never_accepted(site, tmp_path):
    site.write("targets/sh/a.sh", "false\n")
    site.env["ARENA_CACHE"] = str(tmp_path / "not-there")
    assert run(site, "accept")[0] == 1
    assert not (site.root / "targets/accepted.toml").exists()


@pytest.mark.parametrize("text", ["[[accepted]\n", "[[accepted]]\npage = 1\n", "acepted = []\n"])
def test_a_damaged_list_is_refused_and_kept(site, text):
    file = site.write("targets/accepted.toml", text)
    status, said = run(site, "accept")
    assert (status, said.startswith("targets/accepted.toml: "), file.read_text()) == (2, True, text)


def test_a_failure_that_is_no_longer_accepted_is_not_taken_from_the_store(site):
    site.write("targets/docs/BUILD.toml", '[[page]]\neach = "*.md"\nsecrets = ["MENDED"]\n')
    site.write("targets/docs/guide.md", '```sh\ntest -n "$MENDED" || exit 1\n```\n')
    assert run(site, "accept")[0] == 0
    (site.root / "targets/accepted.toml").unlink()
    site.env["MENDED"] = "mended"
    assert run(site, "run")[0] == 0


@pytest.fixture
def unreached(site):
    """A page quotes a branch that is never taken."""
    site.write("targets/site.toml", 'pages = ["*.md"]\n')
    site.write("guide.md", '```sh file="targets/sh/a.sh" region=r\n```\n')
    site.write("targets/sh/a.sh", "if false; then\n  # region: r\n  echo no\n  # endregion\nfi\n")


def test_an_audit_leaves_an_accepted_quote_known(site, unreached):
    assert run(site, "accept")[0] == run(site, "run", "--audit")[0] == 0
    assert site.nodes["arena:a"]["status"] == "known"


def test_a_quote_whose_artifacts_could_not_run_stays_accepted(site, unreached):
    site.append("targets/sh/BUILD.toml", ARTIFACT.format("a").replace('"a"', '"again"'))
    assert run(site, "accept")[0] == 0
    site.replace("targets/sh/BUILD.toml", 'run = "sh a.sh"', 'run = "sh a.sh"\ntools = ["no-such-tool"]')
    assert run(site, "run")[0] == run(site, "accept", "--prune")[0] == 0
    assert accepted(site) == [("lines:sh/a.sh", "never-ran")]


def test_a_linked_list_stays_a_link(site):
    (site.root / "targets/accepted.toml").symlink_to(kept := site.write("kept.toml", ""))
    site.write("targets/sh/a.sh", NOISY.format("x"))
    assert (run(site, "accept")[0], "swallowed-error" in kept.read_text()) == (0, True)
