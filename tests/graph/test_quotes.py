"""Drift and coverage as nodes, with a quoted checkout apart from the one that runs."""

import pytest

from tests.graph.counted import BUILD, example, ran

NAMES = "abcde"
SOURCE = "# setup\n# region: body\ntrue\n# endregion\n"


@pytest.fixture(params=["//quoted", "docs-branch"], ids=["beside", "inside"])
def quoting(counted, request):
    counted.quoted = "quoted" if request.param == "//quoted" else "targets/sh/docs-branch"
    counted.write(
        BUILD, f'[worktree]\nquoted_path = "{request.param}"\n'.encode() + (counted.root / BUILD).read_bytes()
    )
    counted.write("targets/site.toml", 'pages = ["**/*.md"]\n[languages]\nsh = "sh"\n')
    for name in NAMES:
        counted.write(example(name), SOURCE)
        counted.write(f"{counted.quoted}/examples/{name}.sh", SOURCE)
        counted.write(f"docs/{name}.md", f'# {name}\n\n```sh file="examples/{name}.sh" region="body"\n```\n')
    counted.write("targets/sh/README.md", "A page inside the worktree.\n")
    assert counted.passes() == ran(*NAMES, prepare=True)
    return counted


def test_prose_and_a_quoted_file_outside_its_regions_execute_nothing(quoting):
    quoting.replace("docs/a.md", "# a", "# a\n\nNew prose moves the quote down.")
    quoting.append("targets/sh/README.md", "More.\n")
    quoting.replace(f"{quoting.quoted}/examples/b.sh", "# setup", "# other\n# setup")
    assert quoting.passes() == []
    assert quoting.uncached() == {"coverage"}


def test_a_quoted_region_executes_one_drift_node_and_fails_one_verdict(quoting):
    quoting.replace(f"{quoting.quoted}/examples/c.sh", "true", "echo drifted")
    done = quoting.doit()
    assert (done.returncode, quoting.executed()) == (1, [])
    assert quoting.uncached() == {"drift:sh/examples/c.sh#body", "arena:sh-c", "coverage"}
    assert [quoting.nodes[name]["code"] for name in ("arena:sh-c", "lend:sh-c")] == ["drift", None]
    assert "docs/c.md:3" in done.stdout
    assert "echo drifted" in done.stdout
    assert quoting.doit("arena:sh-d").returncode == 0


def test_known_drift_is_reported_until_it_matches_again(quoting):
    quoting.replace(f"{quoting.quoted}/examples/c.sh", "true", "echo next")
    quoting.append(BUILD, '[[known_drift]]\npath = "examples/c.sh"\nwhy = "The next release."\n')
    for cached in (False, True):
        assert quoting.passes() == []
        assert (quoting.nodes["arena:sh-c"]["status"], quoting.nodes["arena:sh-c"]["cached"]) == (
            "known",
            cached,
        )
    quoting.replace(f"{quoting.quoted}/examples/c.sh", "echo next", "true")
    assert quoting.arena("run").returncode == 1
    assert quoting.nodes["arena:sh-c"]["code"] == "stale-known-drift"


def test_a_verdict_whose_quotes_cannot_be_read_is_not_run(quoting):
    (quoting.root / quoting.quoted).rename(quoting.root / "away")
    quoting.passes()
    assert [quoting.nodes[name]["status"] for name in ("lend:sh-a", "arena:sh-a")] == ["passed", "not-run"]
    assert quoting.arena("run", "--require").returncode == 1


def test_a_quote_that_nothing_runs_fails_both_commands_and_its_page(quoting):
    quoting.write(f"{quoting.quoted}/loose=[1].sh", "true\n")
    quoting.append("docs/a.md", '```sh file="loose=[1].sh"\n```\n')
    for command in (["doit", "coverage"], ["arena", "run"], ["arena", "run", "docs/a.md"]):
        assert quoting.run(*command).returncode == 1
        assert quoting.nodes["coverage"]["code"] == "unaccounted"
    assert "drift:sh/loose%3D%5B1].sh" in quoting.nodes
    quoting.passes("docs/b.md")
    assert {name for name in quoting.nodes if name.startswith("arena:")} == {"arena:sh-b"}


def test_not_code_does_not_hide_the_drift_of_a_file_that_runs(quoting):
    quoting.replace("targets/site.toml", "[languages]", 'not_code = ["**/*.sh"]\n[languages]')
    quoting.replace(f"{quoting.quoted}/examples/c.sh", "true", "echo drifted")
    assert quoting.arena("run").returncode == 1
    assert quoting.nodes["arena:sh-c"]["code"] == "drift"
    assert "not-code" not in {block["status"] for block in quoting.report["blocks"] if block.get("path")}


def through_a_link(site, link, target, runs):
    site.write("targets/site.toml", 'pages = ["*.md"]\n')
    site.write("page.md", '```sh file="real/a.sh"\n```\n')
    site.write("targets/sh/real/a.sh", "tmux new-session -d cat && sh ../../count.sh lend\n")
    (site.root / "targets/sh" / link).symlink_to(target)
    artifact = f'[[artifact]]\nname = "x"\nproof = "witness"\nrun = "sh real/a.sh"\n{runs}\n'
    site.write("targets/sh/BUILD.toml", artifact)


LINKS = [("l.sh", "real/a.sh", 'each = "*.sh"'), ("folder", "real", 'runs = "folder/a.sh"')]


@pytest.mark.parametrize("link", LINKS)
def test_a_file_that_runs_through_a_link_is_covered_and_its_drift_counts(site, link):
    through_a_link(site, *link)
    site.passes()
    site.write("page.md", '```sh file="real/a.sh"\nstale\n```\n')
    assert site.arena("run", "x").returncode == 1
    assert site.nodes["arena:x"]["code"] == "drift"


@pytest.mark.parametrize("link", LINKS)
def test_an_exempt_file_is_not_started_through_a_link(site, link):
    through_a_link(site, *link)
    site.passes()
    exemption = '[[exempt]]\npath = "real/a.sh"\ncode = "destructive"\nwhy = "w"\ngate = "none"\n'
    site.append("targets/sh/BUILD.toml", exemption)
    assert (site.arena("run").returncode, site.executed()) == (1, [])
    assert site.nodes["lend:x"]["code"] == "stale-exemption"


def test_a_page_that_cannot_be_read_is_named_whatever_is_selected(counted):
    counted.write("targets/site.toml", 'pages = ["*.md"]\n')
    counted.write("page.md", "é".encode("latin-1"))
    counted.passes("sh-a")
    assert "page.md: the page is not UTF-8" in counted.report["warnings"][0]
    assert counted.arena("run", "page.md").returncode == 1
    assert (counted.nodes["coverage"]["code"], counted.report["warnings"]) == ("error", [])


def test_a_language_must_name_a_worktree(counted):
    counted.write("targets/site.toml", '[languages]\nzsh = "shh"\n')
    done = counted.arena("run")
    assert (done.returncode, done.stderr) == (
        2,
        'targets/site.toml: languages: zsh: unknown worktree "shh". Did you mean "sh"?\n',
    )


COPY = "tmux new-session -d cat && sh $COUNT lend\n"
# The worktree of the artifact, what it runs, the other worktree, and the language that may name that one.
OVERLAPS = {
    "outer": ("src", "in/a.sh", "src/in", 'text file="src/in/a.sh"'),
    "inner": ("src/in", "a.sh", "src", 'other file="in/a.sh"'),
    "same-folder": ("src", "in/a.sh", "src", 'other file="in/a.sh"'),
}


def overlapping(site, overlap, body=COPY):
    path, runs, other, fence = OVERLAPS[overlap]
    site.write("targets/site.toml", 'pages = ["*.md"]\n')
    site.write("page.md", f"```{fence}\n{body}```\n")
    site.write("src/in/a.sh", COPY)
    site.write("targets/other/BUILD.toml", f'[worktree]\npath = "//{other}"\n')
    artifact = f'[[artifact]]\nname = "x"\nproof = "witness"\nrun = "sh {runs}"\nruns = "{runs}"\n'
    artifact += f'env.COUNT = "{site.root}/count.sh"\n'
    site.write("targets/own/BUILD.toml", f'[worktree]\npath = "//{path}"\n{artifact}')


@pytest.mark.parametrize("overlap", OVERLAPS)
@pytest.mark.parametrize("setting", ["", 'not_code = ["**/*.sh"]\n'])
def test_a_quote_that_belongs_to_an_overlapping_worktree_is_run_and_its_drift_counts(site, overlap, setting):
    overlapping(site, overlap)
    site.append("targets/site.toml", setting)
    assert site.passes("--require") == ["lend"]
    assert "1 quoted with an artifact, 0 quoted with none, 0 unquoted" in site.nodes["coverage"]["reason"]
    site.replace("page.md", "cat", "stale")
    assert site.arena("run", "x").returncode == 1
    assert site.nodes["arena:x"]["code"] == "drift"
    assert site.arena("run", "targets/other").returncode == 1


def test_known_drift_goes_stale_with_the_last_quote_that_drifts(site):
    overlapping(site, "outer")
    marked = f"# region: r\n{COPY}# endregion\n"
    site.write("src/in/a.sh", marked)
    site.write("page.md", '```text file="src/in/a.sh"\n```\n')
    site.write("region.md", '```text file="src/in/a.sh" region="r"\nstale\n```\n')
    site.append("targets/other/BUILD.toml", '[[known_drift]]\npath = "a.sh"\nwhy = "w"\n')
    site.passes()
    (site.root / "region.md").unlink()
    assert site.arena("run").returncode == 1
    assert site.nodes["drift:other/a.sh"]["code"] == "stale-known-drift"


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_a_file_that_an_overlapping_worktree_exempts_is_not_started(site, overlap):
    overlapping(site, overlap)
    assert site.passes() == ["lend"]
    exemption = '[[exempt]]\npath = "**/a.sh"\ncode = "destructive"\nwhy = "w"\ngate = "none"\n'
    site.append("targets/other/BUILD.toml", exemption)
    assert (site.arena("run").returncode, site.executed()) == (1, [])
    assert [site.nodes[name]["code"] for name in ("lend:x", "coverage")] == ["stale-exemption"] * 2


def test_a_file_of_the_same_name_in_the_inner_worktree_is_another_file(site):
    overlapping(site, "outer", "stale\n")
    site.write("src/a.sh", COPY)
    site.replace("targets/own/BUILD.toml", "in/a.sh", "a.sh")
    site.passes("x")
    assert site.arena("run", "coverage").returncode == 1
    assert site.nodes["coverage"]["code"] == "unaccounted"


def test_an_absent_outer_worktree_is_presumed_to_run_the_inner_ones_file(site):
    overlapping(site, "outer")
    site.replace("targets/own/BUILD.toml", 'runs = "in/a.sh"', 'runs = "in/*.sh"')
    (site.root / "src").rename(site.root / "away")
    site.arena("run", "x", "coverage")
    assert "1 quoted with an artifact (1 presumed)" in site.nodes["coverage"]["reason"]
    assert site.nodes["drift:other/a.sh"]["status"] == "not-run"


@pytest.mark.parametrize("link", LINKS)
def test_drift_counts_through_a_link_though_another_artifact_runs_the_file_itself(site, link):
    through_a_link(site, *link)
    direct = '[[artifact]]\nname = "y"\nproof = "witness"\nrun = "sh real/a.sh"\nruns = "real/a.sh"\n'
    site.append("targets/sh/BUILD.toml", direct)
    site.passes()
    site.write("page.md", '```sh file="real/a.sh"\nstale\n```\n')
    assert site.arena("run", "x").returncode == 1
    assert site.nodes["arena:x"]["code"] == "drift"
