"""Failures, not-run, and the states in which a run must not pass."""

import json
import os

import pytest

from tests.graph.counted import BUILD, NAMES, example, ran


def test_a_failure_stops_nothing_else_and_is_never_cached(counted):
    counted.write(example("a"), "echo broken; false\n")
    for expected in (ran(*NAMES, prepare=True), ran("a", build=False)):
        done = counted.doit()
        assert (done.returncode, counted.executed()) == (1, expected)
    failed = counted.nodes["lend:sh-a"]
    assert (counted.report["ok"], failed["status"], failed["code"]) == (False, "failed", "nonzero-exit")
    assert "broken" in (counted.root / failed["log"]).read_text()


@pytest.mark.parametrize("command", [["doit"], ["doit", "-n", "0"], ["arena", "run"]])
def test_a_failed_prepare_step_fails_its_artifacts_with_its_output(counted, command):
    (counted.root / "targets/sh/deps.txt").unlink()
    done = counted.run(*command)
    assert (done.returncode, counted.executed()) == (1, ["prepare"])
    assert "deps.txt" in done.stdout
    for name in NAMES:
        node = counted.nodes[f"arena:sh-{name}"]
        assert (node["code"], node["reason"]) == (
            "prepare-failed",
            "prepare:sh/setup: cp exited with status 1",
        )
        assert "deps.txt" in (counted.root / node["log"]).read_text()


def test_a_lend_never_runs_after_its_build_failed_although_an_old_binary_would_pass(counted):
    counted.replace(BUILD, '["cp", "{{file}}"', '["test", "!", "-e", "../../broken"], ["cp", "{{file}}"')
    counted.passes("sh-a")
    counted.write("broken", "")
    assert counted.doit("arena:sh-a", "force=1").returncode == 1
    assert counted.executed() == ["build a", "prepare"]
    assert counted.nodes["lend:sh-a"]["code"] == "build-failed"
    assert counted.doit("arena:sh-a").returncode == 1


def test_a_step_that_does_not_make_its_output_fails(counted):
    counted.replace(BUILD, 'outputs = ["{{shared}}/deps.txt"]', 'outputs = ["vendor"]')
    assert counted.arena("run").returncode == 1
    assert counted.nodes["prepare:sh/setup"]["reason"] == "it exited 0 without making its output vendor"


def test_steps_run_after_those_they_depend_on_and_their_outputs_are_no_inputs(counted):
    counted.replace(BUILD, "watches =", 'dependencies = ["first"]\nwatches =')
    (counted.root / "targets/sh/deps.txt").unlink()
    counted.append(BUILD, '[prepare.first]\ncommand = "cp lib.sh deps.txt"\noutputs = ["deps.*"]\n')
    assert counted.passes() == ran(*NAMES, prepare=True)
    assert counted.passes() == []


@pytest.mark.parametrize(
    ("fields", "code", "fix"),
    [
        ('tools = ["no-such-tool"]', "missing-tool", "not on PATH: no-such-tool; install it"),
        ('run = "no-such-tool x"', "missing-tool", "not on PATH: no-such-tool; install it"),
        ('platforms = ["windows"]', "other-platform", "it runs on windows"),
        ('dependencies = ["targets/away:lib"]', "absent-worktree", "there is no folder away"),
    ],
)
def test_not_run_starts_nothing_and_is_no_pass(counted, fields, code, fix):
    counted.write(
        "targets/away/BUILD.toml", '[worktree]\npath = "//away"\n[[library]]\nname = "lib"\nfiles = "x"\n'
    )
    counted.append(BUILD, f'overrides."examples/a.sh" = {{ {fields} }}\n')
    alone = counted.doit("arena:sh-a")
    assert (alone.returncode, counted.executed(), counted.report["ok"]) == (1, [], False)
    assert counted.report["problems"] == ["nothing selected could run"]
    node = counted.nodes["arena:sh-a"]
    assert (node["status"], node["code"], node["cached"]) == ("not-run", code, False)
    assert fix in node["reason"]
    assert counted.doit("arena:sh-a", "arena:sh-b").returncode == 0
    assert counted.doit("arena:sh-a", "arena:sh-b", "require=1").returncode == 1
    assert counted.doit("arena:sh-b", "require=1").returncode == 0


def test_a_missing_tmux_gets_the_install_line(counted):
    counted.env["LIBTMUX_DOCS_ARENA_TMUX"] = "/no/such/tmux"
    done = counted.arena("run")
    assert done.returncode == 1
    assert "apt install tmux" in done.stdout


def test_an_absent_worktree_s_generator_is_not_run_under_any_of_its_names(counted):
    counted.write(BUILD, b'[worktree]\npath = "//away"\n' + (counted.root / BUILD).read_bytes())
    for command in (["doit", "arena:sh-*"], ["doit", "arena:sh-a"], ["arena", "run", "sh-a*"]):
        assert counted.run(*command).returncode == 1
        assert counted.nodes["arena:sh-absent"]["code"] == "absent-worktree"


def test_a_project_with_no_target_does_not_pass(site):
    site.write("targets/site.toml", "strict = true")
    assert site.doit().returncode == site.arena("run").returncode == 1
    assert site.report["problems"] == ["nothing was selected, so nothing was checked"]
    assert site.doit("coverage").returncode == 1
    assert site.nodes["coverage"]["code"] == "no-pages"


def test_a_worktree_with_no_file_does_not_pass(site):
    site.write("targets/x/BUILD.toml", '[[artifact]]\nname = "x"\nrun = "tmux new -d"\nproof = "witness"\n')
    assert site.arena("run").returncode != 0
    assert "holds no file" in site.nodes["lend:x"]["reason"]
    site.write("targets/x/file", "")
    site.passes()


def test_bad_input_replaces_the_last_report(counted):
    for command in (["doit"], ["arena", "run"]):
        counted.passes("sh-a")
        counted.append(BUILD, "dedline = 3\n")
        assert counted.run(*command).returncode == 2
        assert (counted.report["ok"], counted.report["nodes"]) == (False, [])
        counted.replace(BUILD, "dedline = 3\n", "")


def test_force_ignores_the_store_and_the_stamps(counted):
    counted.passes("sh-a")
    for command in (
        ["doit", "arena:sh-a", "force=1"],
        ["doit", "-a", "arena:sh-a"],
        ["arena", "run", "--force", "sh-a"],
    ):
        assert counted.run(*command).returncode == 0
        assert counted.executed() == ran("a", prepare=True)


def test_no_pass_is_stored_without_the_prepare_steps(counted):
    assert counted.passes("--no-prepare", "sh-a") == ran("a")
    assert counted.passes("sh-a") == ran("a", prepare=True)


def test_an_artifact_that_runs_an_exempt_file_is_never_started(counted):
    counted.append(
        BUILD, '[[exempt]]\npath = "examples/a.sh"\ncode = "destructive"\nwhy = "x"\ngate = "none"\n'
    )
    assert counted.arena("run", "sh-a").returncode == 1
    assert (counted.executed(), counted.nodes["arena:sh-a"]["code"]) == ([], "stale-exemption")


def test_arena_run_works_from_any_folder_and_prints_the_report_that_it_saved(counted):
    done = counted.arena("run", "--json", "b.sh", cwd="targets/sh/examples")
    assert json.loads(done.stdout) == counted.report
    assert counted.executed() == ran("b", prepare=True)
    assert list(counted.nodes["lend:sh-b"])[:7] == [
        "name",
        "status",
        "cached",
        "code",
        "reason",
        "seconds",
        "log",
    ]
    assert (counted.root / ".arena/.gitignore").read_text() == "*\n"


def test_lends_overlap_while_one_worktree_builds_one_thing_at_a_time(counted):
    meet = 'touch $SHARED/here.$2; until [ "$(ls $SHARED/here.* | wc -l)" -eq 4 ]; do sleep 0.02; done\n'
    counted.append(BUILD, 'env = { SHARED = "{{shared}}" }\n')
    counted.append("targets/sh/lib.sh", meet)
    alone = '["sh", "-c", "mkdir ../../building && sleep 0.1 && rmdir ../../building"], ["cp", "{{file}}"'
    counted.replace(BUILD, '["cp", "{{file}}"', alone)
    assert counted.doit().returncode == 0


def test_placeholders_fill_in_once_and_file_names_stay_text(counted):
    counted.write("targets/sh/examples/{{build}} $x;[é].sh", 'test "$2" = "$STEM"; test -d "$SHARED"\n')
    counted.append(BUILD, 'env = { STEM = "{{stem}}", SHARED = "{{shared}}" }\n')
    counted.replace(BUILD, '"sh-{{stem}}"', '"sh-x{{stem}}"')
    assert "lend {{build}} $x;[é]" in counted.passes("sh-x-build-x-é-")


def test_a_prepare_step_cannot_reach_the_tmux_that_the_arena_runs_in(counted):
    counted.env |= {"TMUX": "/no/such/socket,1,0", "TMUX_TMPDIR": str(counted.root)}
    counted.write(
        "targets/sh/check.sh", f'test -z "$TMUX" -a -d $TMUX_TMPDIR -a $TMUX_TMPDIR != {counted.root}'
    )
    counted.replace(BUILD, '["cp", "deps', '["sh", "check.sh"], ["cp", "deps')
    counted.passes("sh-a")


def test_a_state_folder_that_cannot_be_made_gets_a_clear_message(counted):
    counted.write(".arena", "a file is in the way")
    for command in (["doit"], ["arena", "run"]):
        done = counted.run(*command)
        assert done.returncode == 2
        assert "cannot keep the arena's state in" in done.stderr


def test_an_empty_folder_is_an_error_unless_it_is_a_submodule_that_was_not_fetched(site):
    site.write(
        "targets/x/BUILD.toml", '[worktree]\npath = "//port"\n[[artifact]]\nname = "x"\nrun = "true"\n'
    )
    (site.root / "port").mkdir()
    site.arena("run")
    assert site.nodes["lend:x"]["code"] == "error"
    site.write(".gitmodules", '[submodule "port"]\n\tpath = port\n\turl = ../port\n')
    site.arena("run")
    assert site.nodes["lend:x"]["reason"].endswith("run: git submodule update --init")


@pytest.mark.parametrize("command", [["doit"], ["arena", "run"]])
def test_a_run_whose_reader_went_away_still_leaves_a_report(counted, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = counted.run(*command, "arena:sh-a", "arena:sh-b", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
    assert {"arena:sh-a", "arena:sh-b"} <= counted.nodes.keys()


def test_the_verdicts_are_told_although_the_report_cannot_be_replaced(counted):
    (counted.root / ".arena/report.json").mkdir(parents=True)
    done = counted.arena("run", "sh-a")
    assert (done.returncode, "1 passed" in done.stdout) == (2, True)
    assert "the report: cannot write" in done.stderr
