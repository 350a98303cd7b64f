import json

import pytest

from tests.ci.projects import EXAMPLE, fails, local, pinned, succeeds


def audits(site):
    nodes = site.nodes.items()
    return {
        name.removeprefix("arena:"): node.get("audit") for name, node in nodes if name.startswith("arena:")
    }


def prepared(site, examples, script, step=""):
    command = json.dumps(["sh", "-ec", f"echo prepare >> {site.root}/executed.log; {script}"])
    local(
        site,
        "sh",
        examples,
        head=f"[prepare.setup]\ncommand = {command}\n{step}\n",
        more='prepare = ["setup"]',
    )
    site.write("targets/sh/deps.txt", "")


def test_reading_another_example_fails_and_evicts_until_it_is_declared(site):
    local(site, "sh", "ab")
    site.append("targets/sh/examples/b.sh", "cat examples/a.sh\n")
    site.passes()
    assert "It reads targets/sh/examples/a.sh" in fails(site, "run", "--audit")
    assert audits(site) == {"sh-a": "passed", "sh-b": "failed"}
    assert site.nodes["arena:sh-b"]["code"] == site.nodes["lend:sh-b"]["code"] == "undeclared-input"
    assert "undeclared-input" in (site.root / site.nodes["arena:sh-b"]["log"]).read_text()
    site.passes()
    assert site.uncached() == {"arena:sh-b", "lend:sh-b"}
    site.append("targets/sh/BUILD.toml", 'overrides."examples/b.sh" = { dependencies = [":sh-a"] }\n')
    assert "audited 2 artifacts: 0 failed" in succeeds(site, "run", "--audit")


@pytest.mark.slow
def test_each_kind_of_unkeyed_file_is_missed_and_named(site):
    reads = {
        "ignored": "local.env",
        "library": "extra/data.txt",
        "page": "guide.md",
        "above": "../../count.sh",
    }
    head = '[worktree]\npages = ["guide.md"]\n[[library]]\nname = "extra"\nfiles = ["extra/**"]\n'
    local(site, "sh", [], head=head)
    site.write(".gitignore", "local.env\n")
    for name, file in reads.items():
        site.write(f"targets/sh/{file}", "text\n")
        site.write(f"targets/sh/examples/{name}.sh", f"{EXAMPLE}test -e {file}\n")
    fails(site, "run", "--audit", "sh-*")
    assert {name: site.nodes[f"lend:sh-{name}"]["suspects"] for name in reads} == {
        **{name: [f"targets/sh/{file}"] for name, file in reads.items()},
        "above": ["count.sh"],
    }


def test_the_copy_holds_a_script_beside_the_worktree(site):
    head = '[prepare.setup]\ncommand = "{{here}}/../../bin/setup"\nwatches = []\n'
    local(site, "sh", "ab", head=head, more='prepare = ["setup"]\nbuild = "../../bin/build"')
    for name in ("setup", "build"):
        site.write(f"bin/{name}", "#!/bin/sh\n", 0o755)
    succeeds(site, "run", "--audit")
    assert audits(site) == {"sh-a": "passed", "sh-b": "passed"}


def test_the_copy_holds_every_kind_of_keyed_input(site):
    pinned(site, "lib", "ab", more='build = "sh {{here}}/wrapper.sh"')
    site.write("targets/lib/wrapper.sh", "")
    more = (
        'inputs = ["local.env"]\ndependencies = ["targets/lib:lib-a"]\nbuild = "cp {{file}} {{build}}/copy"'
    )
    local(site, "sh", "a", more=more)
    site.write(".gitignore", "local.env\n")
    site.write("targets/sh/local.env", "")
    site.write("targets/sh/tool", "#!/bin/sh\n", mode=0o755)
    (site.root / "targets/sh/linked").symlink_to(site.write("assets/data.txt", "").parent)
    (site.root / "targets/sh/far").symlink_to(site.write("../far.txt", ""))
    reads = "./tool; cat local.env linked/data.txt far ../../.arena/worktrees/lib/examples/a.sh\n"
    site.append("targets/sh/examples/a.sh", reads)
    succeeds(site, "sync")
    succeeds(site, "run", "--audit")
    assert audits(site) == dict.fromkeys(["lib-a", "lib-b", "sh-a"], "passed")


def test_an_artifact_with_no_input_at_all_passes(site):
    local(
        site,
        "sh",
        "a",
        head='[[artifact]]\nname = "sh-bare"\nproof = "witness"\nrun = "tmux new-session -d cat"\n',
    )
    succeeds(site, "run", "--audit", "sh-bare")
    assert audits(site) == {"sh-bare": "passed"}


def test_a_step_with_watches_runs_once_for_all(site):
    prepared(site, "abc", "touch {{shared}}/made undeclared.pyc", 'watches = ["deps.txt"]')
    for name in "abc":
        site.append(f"targets/sh/examples/{name}.sh", "test -e undeclared.pyc\n")
    site.passes()
    assert site.passes("--audit") == ["prepare"]
    assert set(audits(site).values()) == {"passed"}


def test_what_one_artifact_leaves_in_the_copy_does_not_help_the_next(site):
    local(site, "sh", "ab")
    site.write(".gitignore", "left.txt\n")
    site.write("targets/sh/left.txt", "")
    site.append("targets/sh/examples/a.sh", "touch left.txt\n")
    site.append("targets/sh/examples/b.sh", "cat left.txt\n")
    fails(site, "run", "--audit")
    assert audits(site) == {"sh-a": "passed", "sh-b": "failed"}


def test_a_step_that_copies_every_example_does_not_hide_a_read(site):
    prepared(site, "ab", "rm -rf out; cp -r examples out", 'outputs = ["out"]')
    site.append("targets/sh/examples/a.sh", "cat out/a.sh\n")
    site.append("targets/sh/examples/b.sh", "cat out/a.sh\n")
    fails(site, "run", "--audit")
    assert audits(site) == {"sh-a": "passed", "sh-b": "failed"}


def test_a_step_that_needs_every_example_is_no_fault_of_theirs(site):
    prepared(site, "ab", "cat examples/a.sh examples/b.sh")
    site.append("targets/sh/examples/b.sh", "cat examples/a.sh\n")
    assert "audited in part: sh-a." in fails(site, "run", "--audit")
    assert audits(site) == {"sh-a": "partial", "sh-b": "failed"}


def test_a_step_may_read_a_page_and_an_example_may_not(site):
    prepared(site, "ab", "cat README.md", 'watches = ["deps.txt"]')
    site.write("targets/site.toml", 'pages = ["targets/sh/README.md"]')
    site.write("targets/sh/README.md", "")
    site.append("targets/sh/examples/b.sh", "cat README.md\n")
    assert "audited in part: sh-a." in fails(site, "run", "--audit")
    assert audits(site) == {"sh-a": "partial", "sh-b": "failed"}


def test_a_step_that_reads_what_it_does_not_watch_fails(site):
    prepared(site, "ab", "cat examples/a.sh", 'watches = ["deps.txt"]')
    assert "prepare-failed" in fails(site, "run", "--audit")
    assert audits(site) == {"sh-a": "passed", "sh-b": "failed"}


def test_a_stale_pass_gives_way_to_the_real_failure(site):
    local(site, "sh", "ab", more="trace = false")
    site.append("targets/sh/examples/b.sh", "grep -q cat examples/a.sh\n")
    site.passes()
    site.replace("targets/sh/examples/a.sh", "cat", "sh")
    site.passes()
    fails(site, "run", "--audit")
    assert site.nodes["arena:sh-b"]["code"] == "nonzero-exit"
    fails(site, "run")
