"""doit's own commands, and each default of doit that would turn a failure into a pass."""

import pytest

from tests.graph.counted import BUILD, NAMES, example, ran


def state(site):
    return {path: path.stat().st_ctime_ns for path in (site.root / ".arena").rglob("*")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["arena:go-*"], '"arena:go-*" matches nothing.'),
        (["arena:sh-a", "arena:go-*"], '"arena:go-*" matches nothing.'),
        (["arena:sh-aa"], 'Did you mean "arena:sh-a"?'),
        (["race"], '"race" matches nothing.'),
        (["arena:x=1"], 'unknown variable "arena:x=1".'),
        (["requre=1"], 'Did you mean "require"?'),
        (["require=maybe"], 'require: expected 1 or 0, found "maybe".'),
        (["arena:sh-a", "-n", "2"], "doit's own flags go before task names."),
        (["-P", "process"], "cannot run with -P process"),
        (["--single", "arena:sh-a"], "cannot run with --single"),
        (["--reporter", "zero"], "cannot run with another --reporter"),
        (["--backend", "json", "--db-file", "db.json"], "cannot run with a doit database"),
        (["ignore", "arena:sh-a"], "a verdict needs evidence"),
        (["info", "lend:sh-aa"], 'Did you mean "lend:sh-a"?'),
    ],
)
def test_what_doit_would_let_pass_is_refused(counted, arguments, message):
    done = counted.doit(*arguments)
    assert (done.returncode, counted.executed()) == (2, [])
    assert message in done.stderr


def test_bare_doit_runs_no_race_lane_and_no_step_that_nothing_needs(counted):
    counted.append(BUILD, '[prepare.unused]\ncommand = "sh ../../count.sh unused"\n')
    counted.append(BUILD, '[[race]]\nname = "r"\nlane = "py-async"\nfiles = ["lib.sh"]\n')
    assert counted.doit().returncode == 0
    assert counted.executed() == ran(*NAMES, prepare=True)
    assert not list(counted.root.glob(".doit.db*"))
    assert counted.doit("prepare:sh/unused").returncode == 0
    assert counted.executed() == ["unused"]


@pytest.mark.slow
def test_forget_reruns_what_it_names(counted):
    counted.passes()
    for words, expected in [
        (["lend:sh-a"], ran("a", build=False)),
        (["arena:sh-b"], ran("b", build=False)),
        (["lend:sh-[cd]*"], ran("c", "d", build=False)),
        (["-s", "arena:sh-a"], ran("a", prepare=True)),
        ([], ran(*NAMES, prepare=True)),
        (["--all"], ran(*NAMES, prepare=True)),
    ]:
        assert counted.doit("forget", *words).returncode == 0
        assert counted.passes() == expected


def test_a_failed_forced_rerun_removes_the_old_pass(counted):
    counted.write(example("a"), 'test -z "$BREAK"\n')
    counted.append(BUILD, 'secrets = ["BREAK"]\n')
    counted.passes("sh-a")
    counted.env["BREAK"] = "broken"
    assert counted.doit("arena:sh-a", "force=1").returncode == 1
    assert counted.doit("arena:sh-a").returncode == 1


def test_clean_removes_what_was_built_and_keeps_the_passes(counted):
    counted.passes()
    built = counted.root / ".arena/build"
    assert "remove .arena/build/sh-a" in counted.doit("clean", "--dry-run").stdout
    counted.doit("clean", "arena:sh-a")
    assert sorted(path.name for path in built.iterdir()) == ["sh-b", "sh-c", "sh-d"]
    counted.doit("clean")
    assert [*built.iterdir(), *(counted.root / ".arena/shared").iterdir()] == []
    assert counted.passes() == []
    counted.doit("clean", "--forget", "arena:sh-a")
    assert counted.passes() == ran("a", prepare=True)


@pytest.mark.slow
def test_queries_tell_the_state_and_change_none(counted):
    queries = [["doit", "list", "--all", "-s"], ["doit", "info", "lend:sh-a"], ["doit", "info", "build:sh-a"]]
    queries += [["arena", "why", "sh-a"], ["arena", "peek", "sh-a"], ["arena", "list"]]
    for query in queries:
        counted.run(*query)
    assert not (counted.root / ".arena").exists()
    counted.passes()
    counted.append(example("a"), "# edited\n")
    before = state(counted)
    listing, lend, build, *_ = (counted.run(*query).stdout for query in queries)
    assert state(counted) == before
    statuses = {line.split()[1]: line[0] for line in listing.splitlines()}
    assert [statuses[name] for name in ("arena:sh-a", "arena:sh-b", "prepare:sh/setup")] == ["R", "U", "U"]
    assert "file sh:examples/a.sh changed" in lend
    assert "its inputs changed" in build
    assert counted.passes() == ran("a")


def test_parallel_output_is_not_mixed_into_the_console_or_another_log(counted):
    for name in NAMES:
        counted.write(example(name), f"echo only-{name}\n")
    done = counted.doit("-v", "2")
    assert "only-" not in done.stdout
    for name in NAMES:
        log = (counted.root / counted.nodes[f"lend:sh-{name}"]["log"]).read_text()
        assert [other for other in NAMES if f"only-{other}" in log] == [name]
        assert done.stdout.count(f"sh-{name}") == 1


def test_a_key_that_cannot_be_computed_fails_its_node_alone(counted):
    (counted.root / "targets/sh/extra/loop").symlink_to("loop")
    counted.append(BUILD, f'overrides."examples/a.sh" = {{ inputs = ["{"x" * 300}/*"] }}\n')
    assert counted.doit().returncode == 1
    assert counted.executed() == ran("b", "c", "d", prepare=True)
    assert counted.nodes["arena:sh-a"]["code"] == "error"


def test_another_task_of_dodo_py_runs_only_after_a_real_pass(counted):
    counted.append(
        "dodo.py",
        """
        def task_publish():
            return {"actions": ["sh count.sh publish"], "task_dep": ["arena:sh-a"]}
        """,
    )
    counted.append("dodo.py", '\ndef task_alone():\n    return {"actions": ["sh count.sh alone"]}\n')
    assert (counted.doit("alone").returncode, counted.executed()) == (0, ["alone"])
    assert counted.doit("publish").returncode == 0
    assert counted.executed() == [*ran("a", prepare=True), "publish"]
    counted.append(BUILD, 'tools = ["no-such-tool"]\n')
    assert (counted.doit("publish").returncode, counted.executed()) == (1, [])


@pytest.mark.parametrize("fields", ['tools = ["no-such-tool"]', f'inputs = ["{"x" * 300}/*"]'])
def test_another_task_does_not_run_after_a_node_that_could_not_start(counted, fields):
    counted.append(BUILD, f'overrides."examples/a.sh" = {{ {fields} }}\n')
    counted.append(
        "dodo.py",
        'def task_publish():\n    return {"actions": ["sh count.sh publish"], "task_dep": ["lend:sh-a"]}\n',
    )
    assert (counted.doit("publish").returncode, counted.executed()) == (1, [])


def test_another_task_may_not_have_a_node_as_its_setup(counted):
    counted.write(example("a"), "false\n")
    counted.append(
        "dodo.py",
        'def task_publish():\n    return {"actions": ["sh count.sh publish"], "setup": ["arena"]}\n',
    )
    done = counted.doit("publish")
    assert (done.returncode, counted.executed()) == (2, [])
    assert "task_dep" in done.stderr
