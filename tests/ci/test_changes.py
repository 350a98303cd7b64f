import shutil
import sys

import pytest

from arena.ci.base_checkout import resolve_revision
from arena.ci.changes import changed_since
from arena.targets.selection import default_selection
from tests.ci.projects import (
    EXAMPLE,
    clone,
    commit_all,
    fails,
    generator,
    local,
    pinned,
    planned,
    quote,
    succeeds,
)
from tests.project import Site
from tests.workspace.pinned import commit, git

SH = {"sh-a", "sh-b", "sh-c"}
EVERYTHING = SH | {"go-a", "go-b", "coverage"}


def changes(site, ref="HEAD"):
    run = planned(site)
    revision = resolve_revision(run.plan.project, ref, "--changed-since")
    found = changed_since(run, default_selection(run.plan), revision)
    return {name.removeprefix("arena:") for name in found.nodes}, "\n".join(found.notes)


def declare(site):
    """sh-c and go-b depend on sh's library, and a page quotes sh-a."""
    library = '[[library]]\nname = "extra"\nfiles = ["extra/**"]\n'
    local(site, "sh", "abc", head=library, more='overrides."examples/c.sh" = { dependencies = [":extra"] }')
    local(site, "go", "ab", more='overrides."examples/b.sh" = { dependencies = ["targets/sh:extra"] }')
    for file in ("shared.txt", "extra/one.txt", "extra/two.txt"):
        site.write(f"targets/sh/{file}", file)
    site.write("targets/site.toml", 'pages = ["docs/*.md"]\n')
    site.write("docs/a.md", quote("targets/sh/examples/a.sh"))
    site.write("docs/prose.md", "Words.\n")


@pytest.fixture
def project(site):
    declare(site)
    commit_all(site.root)
    return site


def add(file, text="\n"):
    def edit(root):
        with open(root / file, "a") as stream:
            stream.write(text)

    return edit


def remove(file):
    return lambda root: (root / file).unlink()


def rename(old, new):
    return lambda root: (root / old).rename(root / new)


EDITS = {
    "nothing": (lambda root: (root / "targets/sh/shared.txt").touch(), set()),
    "a file of no worktree": (add("notes.txt"), set()),
    "an example": (add("targets/sh/examples/b.sh"), {"sh-b"}),
    "a quoted example": (add("targets/sh/examples/a.sh"), {"sh-a", "coverage"}),
    "an execute bit": (lambda root: (root / "targets/sh/examples/b.sh").chmod(0o755), {"sh-b"}),
    "a new example": (add("targets/go/examples/new.sh"), {"go-new", "coverage"}),
    "a deleted example": (remove("targets/sh/examples/b.sh"), {"coverage"}),
    "a renamed example": (
        rename("targets/sh/examples/b.sh", "targets/sh/examples/z.sh"),
        {"sh-z", "coverage"},
    ),
    "a new shared file": (add("targets/sh/new file é.txt"), SH),
    "a deleted shared file": (remove("targets/sh/shared.txt"), SH),
    "a deleted library file": (remove("targets/sh/extra/two.txt"), {"sh-c", "go-b"}),
    "a page": (add("docs/a.md"), {"sh-a", "coverage"}),
    "a page with no quote": (add("docs/prose.md"), {"coverage"}),
    "a deleted page": (remove("docs/a.md"), {"sh-a", "coverage"}),
    "a new quote": (add("docs/new.md", quote("targets/sh/shared.txt")), {"drift:sh/shared.txt", "coverage"}),
    "a BUILD file": (add("targets/sh/BUILD.toml"), SH | {"go-b", "coverage"}),
    "site.toml": (add("targets/site.toml"), EVERYTHING),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_selects_what_it_can_affect(project, name):
    edit, expected = EDITS[name]
    edit(project.root)
    assert changes(project)[0] == expected


def test_an_edit_counts_whether_it_is_staged_or_committed(project):
    project.append("targets/sh/examples/b.sh", "true\n")
    git(project.root, "add", "--all")
    assert changes(project)[0] == {"sh-b"}
    commit_all(project.root)
    assert (changes(project, "HEAD~1")[0], changes(project)[0]) == ({"sh-b"}, set())


def test_a_quote_that_breaks_or_appears_counts_although_its_page_is_the_same(project):
    snippets = "pymdownx.snippets: {base_path: docs, restrict_base_path: false}"
    project.write("mkdocs.yml", f"markdown_extensions:\n  - {snippets}\n")
    project.write("docs/b.md", '```\n--8<-- "../targets/sh/examples/b.sh"\n```\n')
    project.write("part.md", quote("targets/sh/examples/c.sh") * 2)
    project.write("docs/c.md", '--8<-- "../part.md:1:2"\n')
    commit_all(project.root)
    project.replace("docs/c.md", ":1:2", "")
    assert changes(project)[0] == {"sh-c", "coverage"}
    project.replace("mkdocs.yml", "false", "true")
    assert "sh-b" in changes(project)[0]


def test_known_drift_is_judged_again_when_another_quote_of_its_file_goes(project):
    project.write("targets/go/f.txt", "# region: a\na\n# endregion\n")
    project.append("targets/go/BUILD.toml", '[[known_drift]]\npath = "f.txt"\nwhy = "Soon."\n')
    project.write("docs/stale.md", '```text file="targets/go/f.txt" region="a"\nold\n```\n')
    project.write("docs/whole.md", quote("targets/go/f.txt"))
    commit_all(project.root)
    assert changes(project)[0] == set()
    (project.root / "docs/stale.md").unlink()
    assert changes(project)[0] == {"drift:go/f.txt", "coverage"}


def test_coverage_counts_when_a_link_that_runs_leads_elsewhere(project):
    link = project.root / "targets/sh/examples/link.sh"
    link.symlink_to("a.sh")
    commit_all(project.root)
    assert changes(project)[0] == set()
    link.unlink()
    link.symlink_to("b.sh")
    assert changes(project)[0] == {"sh-link", "coverage"}


def test_it_compares_with_the_merge_base_and_says_so(project):
    base = git(project.root, "rev-parse", "HEAD")
    commit(project.root, {"targets/sh/shared.txt": "theirs"})
    git(project.root, "switch", "--quiet", "--create", "topic", base)
    commit(project.root, {"targets/go/examples/a.sh": "ours"})
    names, notes = changes(project, "main")
    assert names == {"go-a"}
    assert notes.startswith(f"compared with {base[:12]}, the merge base of main and HEAD\n")
    assert "the store has no record of 4 targets" in notes


def test_a_block_that_no_longer_parses_is_selected(project):
    project.append("targets/site.toml", "syntax = true\n")
    for page in ("one", "two"):
        project.write(f"docs/{page}.md", "```python\nx = 1\n```\n")
    commit_all(project.root)
    assert changes(project)[0] == set()
    project.replace("docs/one.md", "x = 1", "x = = 1")
    assert changes(project)[0] == {"syntax:python", "coverage"}
    (project.root / "docs/one.md").unlink()
    assert changes(project)[0] == {"syntax:python", "coverage"}


def test_a_project_may_be_a_subfolder_and_a_worktree_may_lie_above_it(tmp_path):
    top = tmp_path.resolve()
    site = Site(top / "web" / "site")
    local(site, "lib", [], head='[worktree]\npath = "//../../lib"\n')
    for name in "ab":
        site.write(f"../../lib/examples/{name}.sh", EXAMPLE)
    commit_all(top)
    assert changes(site)[0] == set()
    site.append("../../lib/examples/b.sh", "true\n")
    assert changes(site)[0] == {"lib-b"}


def test_a_deleted_page_beside_the_project_counts(tmp_path):
    top = tmp_path.resolve()
    site = Site(top / "tools")
    local(site, "lib", [], head='[worktree]\npath = "//../lib"\npages = ["*.md"]\n')
    site.write("../lib/examples/a.sh", EXAMPLE)
    site.write("../lib/prose.md", "Words.\n")
    page = site.write("../lib/a.md", "```{literalinclude} examples/a.sh\n```\n")
    commit_all(top)
    assert changes(site)[0] == set()
    page.unlink()
    assert changes(site)[0] == {"lib-a", "coverage"}


def test_an_edit_in_a_submodule_and_a_moved_submodule_count(site):
    commit(upstream := site.root.parent / "upstream", {f"examples/{name}.sh": EXAMPLE for name in "ab"})
    local(site, "lib", [], head='[worktree]\npath = "//vendor"\n')
    commit_all(site.root)
    git(site.root, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(upstream), "vendor")
    commit_all(site.root)
    assert changes(site)[0] == set()
    site.append("vendor/examples/a.sh", "true\n")
    assert changes(site)[0] == {"lib-a"}
    commit_all(site.root / "vendor")
    commit_all(site.root)
    assert changes(site, "HEAD~1")[0] == {"lib-a"}


def test_a_pin_and_an_edit_of_its_checkout_count_through_dependencies(site):
    upstream = pinned(site, "lib", "ab")
    local(site, "sh", "ab", more='overrides."examples/b.sh" = { dependencies = ["targets/lib:lib-a"] }')
    site.write("targets/site.toml", 'pages = ["page.md"]\n[languages]\nbash = "lib"')
    site.write("page.md", quote("examples/a.sh", "bash"))
    commit_all(site.root)
    assert changes(site)[0] == set()
    succeeds(site, "sync")
    assert changes(site)[0] == set()
    site.append("targets/sh/examples/a.sh", "true\n")
    assert changes(site)[0] == {"sh-a"}
    commit_all(site.root)
    affected = {"lib-a", "lib-b", "sh-b", "coverage"}
    stray = site.write(".arena/worktrees/lib/stray.txt", "")
    selected, notes = changes(site)
    assert (selected, "worktree lib counts as changed: it has edits" in notes) == (affected, True)
    stray.unlink()
    commit(upstream, {"more.txt": ""})
    succeeds(site, "lock", "--upgrade")
    succeeds(site, "sync")
    assert changes(site)[0] == affected


def test_an_ignored_input_in_a_pinned_checkout_counts(site):
    pinned(site, "lib", "a", more='inputs = ["*.env"]', files={".gitignore": "*.env\n*.log\n", "own.env": ""})
    succeeds(site, "sync")
    commit_all(site.root)
    site.write(".arena/worktrees/lib/run.log", "")
    assert changes(site)[0] == set()
    site.write(".arena/worktrees/lib/local.env", "")
    assert changes(site)[0] == {"lib-a"}


def test_a_script_beside_the_worktree_counts(site):
    head = '[prepare.setup]\ncommand = "{{here}}/../../bin/setup"\n'
    head += '[[conformance]]\nname = "suite"\nsuite = "harness"\ncommand = "true"\nprepare = ["setup"]\n'
    local(site, "sh", "ab", head=head, more='overrides."examples/b.sh" = { build = "../../bin/build" }')
    for name in ("setup", "build"):
        site.write(f"bin/{name}", "#!/bin/sh\n", 0o755)
    commit_all(site.root)
    assert changes(site)[0] == set()
    site.append("bin/build", "false\n")
    assert changes(site)[0] == {"sh-b"}
    (site.root / "bin/setup").unlink()
    assert changes(site)[0] == {"sh-b", "conform:suite"}


def test_a_step_without_watches_runs_if_no_selected_target_needs_it(site):
    head = '[prepare.all]\ncommand = "cp examples/a.sh examples/b.sh {{shared}}"\n'
    local(site, "sh", "abc", head=head, more='prepare = ["all"]')
    commit_all(site.root)
    assert changes(site)[0] == set()
    (site.root / "targets/sh/examples/c.sh").unlink()
    succeeds(site, "run", "--changed-since", "HEAD", "--require")
    assert site.nodes.keys() == {"prepare:sh/all"}
    (site.root / "targets/sh/examples/a.sh").unlink()
    assert "prepare-failed" in fails(site, "run", "--changed-since", "HEAD")
    site.append("targets/sh/examples/b.sh", "true\n")
    assert changes(site)[0] == {"sh-b"}


def test_a_step_is_not_run_for_targets_of_another_platform(site):
    head = '[prepare.all]\ncommand = "false"\n'
    other = "linux" if sys.platform == "darwin" else "macos"
    local(site, "sh", "ab", head=head, more=f'prepare = ["all"]\nplatforms = ["{other}"]')
    commit_all(site.root)
    (site.root / "targets/sh/examples/a.sh").unlink()
    assert changes(site)[0] == set()


def outside_worktree(site, _):
    shutil.move(site.root / "targets/go/examples", site.root.parent / "go" / "examples")
    site.append("targets/go/BUILD.toml", f'[worktree]\npath = "{site.root.parent / "go"}"\n')


def absolute_worktree(site, _):
    site.append("targets/go/BUILD.toml", f'[worktree]\npath = "{site.root / "targets/go"}"\n')


def overridden(site, monkeypatch):
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_GO", "targets/go")


def ignored_input(site, _):
    site.write(".gitignore", "secret.env\n")
    site.write("targets/go/secret.env", "")
    site.append("targets/go/BUILD.toml", 'inputs = ["secret.env"]\n')


def outside_link(site, _):
    (site.root / "targets/go/link").symlink_to(site.write("../outside.txt", ""))


@pytest.mark.parametrize(
    ("arrange", "said"),
    [
        (outside_worktree, "worktree go counts as changed: it lies outside the repository"),
        (absolute_worktree, "is absolute, or leaves the repository"),
        (overridden, "worktree go counts as changed: LIBTMUX_DOCS_ARENA_GO replaces it"),
        (ignored_input, "go:secret.env counts as changed: git ignores it"),
        (outside_link, "go:link counts as changed: it links outside the repository"),
    ],
)
def test_what_git_cannot_speak_for_is_selected_with_the_reason(project, monkeypatch, arrange, said):
    arrange(project, monkeypatch)
    commit_all(project.root)
    selected, notes = changes(project)
    assert selected - {"coverage"} == {"go-a", "go-b"}
    assert said in notes


def test_everything_is_selected_if_the_commit_has_no_arena(site):
    commit_all(site.root)
    declare(site)
    selected, notes = changes(site)
    assert (selected, "it has no arena" in notes) == (EVERYTHING, True)


def test_a_shallow_clone_says_what_it_lacks(project):
    git(project.root, "branch", "old")
    commit(project.root, {"targets/go/examples/a.sh": "ours"})
    shallow = clone(project, "shallow", "--depth=1")
    assert "fetch-depth: 0" in fails(shallow, "run", "--changed-since", "origin/old", status=2)
    git(shallow.root, "fetch", "--quiet", "--depth=1", "origin", "old:old")
    selected, notes = changes(shallow, "old")
    assert (selected, "no merge base" in notes) == ({"go-a"}, True)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_partial_clone_fetches_what_the_commit_needs_and_no_more(project, sparse):
    project.write("elsewhere/large.bin", "x")
    project.write(
        "targets/go/BUILD.toml", '[worktree]\npath = "//"\n' + generator("go").replace("ex", "targets/go/ex")
    )
    commit_all(project.root)
    project.append("targets/sh/examples/b.sh", "false\n")
    commit_all(project.root)
    git(project.root, "config", "uploadpack.allowFilter", "true")
    partial = clone(project, "partial", "--filter=blob:none", *(["--sparse"] if sparse else []))
    if sparse:
        git(partial.root, "sparse-checkout", "set", "--sparse-index", "targets", "docs")
    index = (partial.root / ".git/index").read_bytes()
    assert changes(partial)[0] == set()
    assert changes(partial, "HEAD~")[0] == {"sh-b", "go-a", "go-b"}
    assert "regression: lend:sh-b" in fails(partial, "run", "sh-b", "--against", "HEAD~")
    assert (partial.root / ".git/index").read_bytes() == index
    assert (
        git(partial.root, "rev-list", "--objects", "--no-walk", "--missing=print", "HEAD~").count("?")
        == sparse
    )


def test_line_ends_that_git_converted_are_no_change_and_other_ones_are(project):
    converted = clone(project, "converted", "--config", "core.autocrlf=true")
    assert b"\r\n" in (converted.root / "targets/sh/examples/b.sh").read_bytes()
    converted.write("targets/sh/examples/c.sh", EXAMPLE)
    assert changes(converted)[0] == set()
    converted.append("targets/sh/examples/c.sh", "false\n")
    assert changes(converted)[0] == {"sh-c"}
    assert "regression: lend:sh-c" in fails(converted, "run", "sh-c", "--against", "HEAD")
    project.write("targets/sh/examples/b.sh", EXAMPLE.replace("\n", "\r\n").encode())
    assert changes(project)[0] == {"sh-b"}


def test_the_run_takes_only_what_changed_and_passes_if_that_is_nothing(project):
    assert "nothing has changed since HEAD" in succeeds(
        project, "run", "--changed-since", "HEAD", "--require"
    )
    project.append("targets/sh/examples/b.sh", "false\n")
    fails(project, "run", "--changed-since", "HEAD")
    assert project.nodes.keys() == {"arena:sh-b", "lend:sh-b"}
    assert project.report["changed_since"]["commit"] == git(project.root, "rev-parse", "HEAD")


@pytest.mark.parametrize("ref", ["no-such-ref", "--output=x", "^HEAD", "HEAD..HEAD", ""])
def test_a_ref_that_is_no_commit_is_bad_input(project, ref):
    assert "has no commit" in fails(project, "run", f"--changed-since={ref}", status=2)
