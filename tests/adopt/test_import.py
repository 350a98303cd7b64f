import json
import os
import re
import shutil
from collections import Counter

import pytest

from tests.adopt.sites import ADAPTER, add_ports, contents, lends, loaded, quoting, succeeds
from tests.project import Site
from tests.toolchains import need


@pytest.fixture(autouse=True)
def _node():
    need("node")


@pytest.fixture
def ports(bare):
    add_ports(bare)
    return bare


def imported(site, *entries, opening=""):
    """Import a registry of these entries. What one leaves out is a working artifact's."""
    site.write("port/adapter.sh", ADAPTER)
    site.write(
        "artifacts.mjs",
        f"""
        import fs, {{ readFileSync, writeFileSync }} from 'node:fs'
        {opening}
        const port = {json.dumps(str(site.root / "port"))}
        const step = (...command) => ({{ cwd: '.', command }})
        export const arenaWorktree = () => port
        export const ARTIFACTS = [{", ".join(f"{{ {entry} }}" for entry in entries)}].map((entry, n) => ({{
          slug: 'sh', artifact: `sh-${{n}}`, runs: ['sh:adapter.sh'], tools: [],
          prepare: () => [], run: () => step('sh', 'adapter.sh'), ...entry,
        }}))
        """,
    )
    return site.arena("import", "artifacts.mjs")


@pytest.mark.slow
def test_37_artifacts_over_8_slugs_import_and_run_with_repeated_commands_run_once(ports, tmp_path):
    said = succeeds(ports, "import", "scripts/artifacts.mjs")
    assert "37 artifacts in 8 worktrees. Next: arena tailor" in said
    assert "java-example-2: prepare() writes {{build}}/init.sh" in said
    assert "java-example-2: run() reads {{build}}/classpath.txt" in said
    assert not any(
        str(tmp_path.parent).encode() in text for text in contents(ports.root / "targets").values()
    )

    # On "another machine": nothing of the import's own paths may be needed.
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "ports").rename(tmp_path / "elsewhere/ports")
    moved = Site(ports.root.rename(tmp_path / "elsewhere/site"))
    executed = Counter(moved.passes("--require"))

    assert Counter(lends(moved).values()) == {"passed": 37}
    repeated = {"ts install", "ts compile", "go download", "java classpath", "dotnet build", "cxx configure"}
    assert repeated | {"swift build"} < executed.keys()
    assert len(executed) == 7 + 1 + 5 + 12 + 4
    assert set(executed.values()) == {1}


def test_importing_again_changes_nothing_and_an_edited_file_is_kept(bare):
    imported(bare, "")
    bare.append("targets/sh/BUILD.toml", "# mine\n")
    before = contents(bare.root)
    assert "kept targets/sh/BUILD.toml" in succeeds(bare, "import", "artifacts.mjs")
    assert contents(bare.root) == before


def test_a_ports_dependencies_compile_once_and_an_old_program_never_passes_for_new_text(bare):
    need("make")
    rules = "$(B)/lib: lib.sh\n\tsh ../count.sh lib; cp $< $@\n"
    rules += "$(B)/%.out: %.sh $(B)/lib\n\tcat $(B)/lib $< > $@\n"
    bare.write("port/Makefile", rules.encode())
    for name, text in {"lib": "set -e\n", "a": ADAPTER, "b": ADAPTER, "old": "exit 3\n"}.items():
        os.utime(bare.write(f"port/{name}.sh", text), (0, 0))
    entry = "runs: ['sh:X.sh'], prepare: (b) => [step('make', `B=${b}`, `${b}/X.out`)], "
    entry += "run: (b) => step('sh', `${b}/X.out`)"
    assert imported(bare, entry.replace("X", "a"), entry.replace("X", "b")).returncode == 0
    assert bare.passes("sh-0") == ["lib"]
    bare.append("port/a.sh", "# edited\n")
    assert bare.passes("sh-0", "sh-1") == []
    (bare.root / "port/old.sh").rename(bare.root / "port/lib.sh")
    assert bare.arena("run", "sh-0", "sh-1").returncode == 1
    assert lends(bare) == {"sh-0": "failed", "sh-1": "failed"}


def test_builds_that_would_overwrite_each_others_program_keep_their_own_folders(bare):
    entry = "prepare: (b) => [step('make', b, 'X')], run: (b) => step(`${b}/program`)"
    imported(bare, entry, entry.replace("X", "Y"))
    assert [each["run"] for each in loaded(bare, "sh/BUILD.toml")["artifact"]] == ["{{build}}/program"] * 2


def test_whole_programs_whose_adapter_is_elsewhere_are_pointed_out(bare):
    files = {
        "plain": "tmux new -d",
        "named": "tmux -L mine new -d",
        "adapted": ADAPTER,
        "asks": "tmux attach",
    }
    for name, text in files.items():
        bare.write(f"port/{name}.sh", text)
    said = imported(bare, *(f"runs: ['sh:{name}.sh']" for name in files)).stdout
    assert re.findall(r"be witnessed(.*?)\.", said) == [": sh-0", " with own_servers: sh-1"]


def test_what_of_the_sites_other_lists_cannot_be_read_is_named(bare):
    bare.write("a.mjs", "import 'no-such-package'\nexport const KNOWN_DRIFT = new Map()")
    bare.write("b.mjs", "export const NOT_IN_THE_ARENA = new Map([['sh:a.sh', { code: 'pseudo' }]])")
    bare.write("unrelated.mjs", "process.exit(9)")
    done = imported(bare, "")
    assert done.returncode == 1
    assert "not carried over: KNOWN_DRIFT: cannot load a.mjs" in done.stdout
    assert 'not carried over: NOT_IN_THE_ARENA: expected "slug:path" with code, why, gate' in done.stdout
    assert "no module near the registry exports checkoutFor" in done.stdout


def test_what_an_existing_file_lacks_is_named(bare):
    bare.write("targets/sh/BUILD.toml", "# mine\n")
    done = imported(bare, "")
    assert done.returncode == 1
    assert "not carried over: sh-0: targets/sh/BUILD.toml lacks it" in done.stdout
    assert (bare.root / "targets/sh/BUILD.toml").read_text() == "# mine\n"


def test_absent_checkouts_import_with_a_word_on_each(ports, tmp_path):
    shutil.rmtree(tmp_path / "ports")
    assert "there is no folder ../ports/go" in succeeds(ports, "import", "scripts/artifacts.mjs")
    assert len(json.loads(succeeds(ports, "list", "--json"))) == 37


def test_tailor_then_lists_the_exemptions_and_drift_to_declare(ports):
    ports.write("../ports/java/Mcp.java", "class Mcp {}\n")
    ports.append("README.md", quoting("Mcp.java", language="java"))
    succeeds(ports, "import", "scripts/artifacts.mjs")
    ports.write("../quoted/examples/1.sh", "the next release\n")
    ports.env["LIBTMUX_DOCS_CHECKOUT_GO"] = "../quoted"
    done = ports.arena("tailor", "--check")
    assert done.returncode == 1
    assert "java:Mcp.java: it has no main method" in done.stdout
    assert (
        'add a [[known_drift]] with path = "examples/1.sh" and a why to targets/go/BUILD.toml' in done.stdout
    )


UNPORTABLE = {
    "prepare: () => { throw new Error('no gradle') }": "prepare() failed: no gradle",
    "run: (b) => step(JSON.parse(readFileSync(`${b}/x.json`, 'utf8')).exe)": "run() reads {{build}}/x.json",
    "run: (b) => step('sh', readFileSync(`${b}/cp`, 'utf8').split(':')[0])": "run() reads {{build}}/cp",
    "run: () => step('echo', readFileSync(`${port}/adapter.sh`, 'utf8'))": "reads {{worktree}}/adapter.sh",
    "run: (b) => step(fs.existsSync(`${b}/fast`) ? 'a' : 'b')": "reads {{build}}/fast (exists)",
    "prepare: () => (writeFileSync('victim', 'x'), [])": "changes {{here}}/../../victim (writeFile)",
    "prepare: async () => (await fs.promises.rm('victim'), [])": "changes {{here}}/../../victim (rm)",
    "prepare: (b) => (fs.renameSync('victim', `${b}/v`), [])": "changes {{here}}/../../victim (rename)",
    "prepare: () => (fs.openSync('victim', 'w'), [])": "opens victim to write",
    "prepare: () => (execSync('echo x > victim'), [])": "starts echo x > victim itself",
    "prepare: () => [{ cwd: '..', command: ['make'] }]": "`make` starts in .., outside the worktree",
    "prepare: () => [{ cwd: '.', command: 'make all' }]": "not {cwd, command} with a list of words",
    "run: () => ({ ...step('true'), env: { A: '1' } })": 'gave "env": {"A": "1"}',
    "runs: ['go:main.go']": 'runs: "go:main.go" is not "sh:"',
    "runs: ['sh:gone.sh']": "its worktree has no gone.sh",
}


def test_what_cannot_be_carried_over_is_named_and_fails_until_finished(bare):
    victim = bare.write("victim", "mine")
    done = imported(bare, *UNPORTABLE, "", opening="import { execSync } from 'node:child_process'")
    assert done.returncode == 1, done.stderr
    for number, fault in enumerate(UNPORTABLE.values()):
        named = [
            line for line in done.stdout.splitlines() if line.startswith(f"not carried over: sh-{number}:")
        ]
        assert fault in "\n".join(named)
    assert victim.read_text() == "mine"
    assert bare.arena("run").returncode == 1
    assert Counter(lends(bare).values()) == {"failed": len(UNPORTABLE), "passed": 1}


def test_what_may_not_hold_on_another_machine_gets_a_note(bare):
    noted = {
        "run: () => step('a', arch())": "run() depends on os.arch()",
        "prepare: () => [step('a', process.env.FLAGS ?? '')]": "prepare() depends on $FLAGS",
        "run: () => step('a', '--sdk=/opt/sdk/1')": "a command names /opt/sdk/1",
        "timeout: 5": 'its key "timeout" is not carried over',
    }
    done = imported(bare, *noted, "", opening="import { arch } from 'node:os'")
    assert done.returncode == 0, done.stdout + done.stderr
    notes = [line for line in done.stdout.splitlines() if line.startswith("  sh-")]
    for number, (line, note) in enumerate(zip(notes, noted.values(), strict=True)):
        assert line.startswith(f"  sh-{number}: {note}")


def test_a_registry_outside_the_project_leaves_no_absolute_path(ports, tmp_path):
    project = Site(tmp_path / "project")
    succeeds(project, "import", "../site/scripts/artifacts.mjs")
    text = (project.root / "targets/ts/BUILD.toml").read_text()
    assert "{{here}}/../../../site/count.sh" in text
    assert str(tmp_path) not in text


def test_a_write_into_the_worktree_waits_for_the_run(bare):
    bare.write("port/.gitignore", "made\n")
    text = 'it\'s $HOME, {{name}}, \\ and "é"\n'
    done = imported(
        bare,
        f"prepare: () => (writeFileSync(`${{port}}/made`, {json.dumps(text)}), [])",
        opening="writeFileSync('stray', '')",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "on loading, the registry changes" in done.stdout
    assert not {"port/made", "stray"} & contents(bare.root).keys()
    bare.passes()
    assert (bare.root / "port/made").read_text() == text


def test_this_machines_paths_become_placeholders(bare, tmp_path):
    bare.env["HOME"] = str(tmp_path / "home")
    words = "process.execPath, `-I${port}/include`, `--at=${port}`, `${port}2`, `${process.env.HOME}/bin`"
    assert imported(bare, f"run: () => ({{ cwd: `${{port}}/sub`, command: [{words}] }})").returncode == 0
    [artifact] = loaded(bare, "sh/BUILD.toml")["artifact"]
    assert (artifact["cwd"], artifact["tools"]) == ("sub", ["node"])
    assert artifact["run"][2] == 'exec node -I"${1}"/include --at="${2}" "${3}"/port2 "$HOME"/bin'
    assert artifact["run"][4:] == ["{{worktree}}", "{{worktree}}", "{{here}}/../.."]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("export const ARTIFACTS = [", "cannot load it: Unexpected end of input"),
        ("export const other = 1", "it exports no list named ARTIFACTS"),
        ("import 'no-such-package'", "install the site's packages first"),
        ("import './namespace.ts'", "namespace"),
        ("process.exit(3)", "node exited with status 3 with no answer"),
        ("export const ARTIFACTS = [], arenaWorktree = String", "ARTIFACTS is empty"),
        (
            "export const ARTIFACTS = [{ slug: '../x', artifact: 'a' }], arenaWorktree = String",
            "entry 1: slug: expected a name",
        ),
        (
            "const e = { slug: 'x', artifact: 'a' }; export const ARTIFACTS = [e, e], arenaWorktree = String",
            'entry 2: an earlier entry is named "a" too',
        ),
    ],
)
def test_a_bad_registry_is_refused_and_nothing_written(bare, source, message):
    bare.write("bad.mjs", source)
    bare.write("namespace.ts", "namespace A { export const b = 1 }")
    before = contents(bare.root)
    done = bare.arena("import", "bad.mjs")
    assert (done.returncode, contents(bare.root)) == (2, before)
    assert done.stderr.startswith("bad.mjs: ")
    assert message in done.stderr


def test_a_name_that_the_project_has_already_undoes_the_import(bare):
    bare.write("targets/mine/BUILD.toml", '[[artifact]]\nname = "sh-0"\nrun = "true"\n')
    done = imported(bare, "")
    assert (done.returncode, 'duplicate name "sh-0"' in done.stderr) == (2, True)
    assert [path.name for path in (bare.root / "targets").iterdir()] == ["mine"]


def test_without_node_it_says_what_to_install(bare):
    bare.env["PATH"] = ""
    assert "Install node 20.6 or later" in imported(bare, "").stderr


def test_a_build_tool_is_noticed_inside_a_shell_command(bare):
    imported(bare, "prepare: (b) => [step('sh', '-c', `cd . && make B=${b}`)]")
    assert "touch" in str(loaded(bare, "sh/BUILD.toml")["artifact"][0]["build"])
