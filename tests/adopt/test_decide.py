"""These files are only ever read."""

import pytest

from arena.adopt.decide import ByHand, Hazard, NotCode, RunAsArtifact, decide
from arena.config.waivers import REASONS
from arena.languages.common.source import SourceFile

WORKSPACE = "session_name: a\nwindows:\n  - panes:\n"


def decided(root, name, text):
    (root / name).write_text(text)
    return decide(SourceFile(root, name))


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("a.sh", "tmux send-keys 'ssh host' Enter", "needs-network"),
        ("a.sh", "tmux ls # list\nx=$(curl -s $URL)", "needs-network"),
        ("a.sh", "tmux ls; git  clone x", "needs-network"),
        ("a.sh", "tmux send-keys 'a # b; rm x'", "destructive"),
        ("a.sh", "tmux ls&&/bin/rm x", "destructive"),
        ("a.sh", "tmux ls | xargs rm", "destructive"),
        ("a.sh", "tmux ls; sudo\\\n  true", "destructive"),
        ("a.sh", "tmux ls; ssh${FLAGS} host", "needs-network"),
        ("a.sh", "tmux ls; kill $pid", "destructive"),
        ("a.sh", "tmux ls; kill %1", "destructive"),
        ("a.sh", "tmux ls; git -C x clean -fdx", "destructive"),
        ("a.sh", "tmux ls; git checkout -- .", "destructive"),
        ("a.sh", "tmux ls; mv src old", "destructive"),
        ("a.sh", "tmux ls; sed -i.bak s/a/b/ x", "destructive"),
        ("a.py", "import libtmux\nfrom os import path, remove\nremove(x)", "destructive"),
        ("a.mjs", "exec('tmux ls'); execFileSync('git', ['clean'])", "destructive"),
        ("a.rs", 'fn main() { tmux(); Command::new("git")\n.arg("push"); }', "needs-network"),
        ("a.mjs", "execFileSync('tmux', ['-S', mine, 'ls'])", "ambient"),
        ("a.rs", 'fn main() { Command::new("tmux").args(["-S", mine]); }', "ambient"),
        ("a.py", "run(['tmux', 'ls'], env={'TERM': 'xterm'})", "ambient"),
        ("a.go", 'package main\nfunc main() { tmux.Env = []string{"A=b"} }', "ambient"),
        ("a.sh", "tmux -2u -S /tmp/mine ls", "ambient"),
        ("a.sh", 'tmux ls "$LIBTMUX_ARENA_DESCRIPTOR" > ~/.tmux.conf', "ambient"),
        ("a.sh", "tmux ls | tee -a /etc/motd", "ambient"),
        ("a.sh", "tmux ls >> /etc/motd", "ambient"),
        ("a.sh", "tmux -f x -S /tmp/mine ls", "ambient"),
        ("a.sh", "unset TMUX_TMPDIR; tmux ls", "ambient"),
        ("a.sh", "env -i tmux ls", "ambient"),
        ("a.sh", "tmux new -d; tmux attach -t a", "needs-terminal"),
        ("a.sh", "tmux new-session -s a", "needs-terminal"),
        ("a.sh", "tmux switch-client -t a", "needs-client"),
        ("a.sh", "echo hello > ~/greeting", "ambient"),
        ("a.py", "import uvicorn\nuvicorn.run(app)", "unbounded-stream"),
        ("a.sh", 'd=$(mktemp -d); rm -rf "$d" build', "destructive"),
        ("a.sh", 'd=$(mktemp -d); rm -rf "$d"/..', "destructive"),
        ("a.sh", 'd=$(mktemp -d); d=/; rm -rf "$d"', "destructive"),
        ("a.sh", 'd=$(mktemp -d); rm -rf "$docs"', "destructive"),
        ("a.py", "d = tempfile.gettempdir()\nshutil.rmtree(d)", "destructive"),
        ("a.go", "package main\nfunc main() { d := os.TempDir(); os.RemoveAll(d) }", "destructive"),
        ("a.py", "run(['tmux']); run(['sudo', 'x'])", "destructive"),
        ("a.py", "import libtmux\npane.send_keys('clear\\nssh host')", "needs-network"),
        ("a.py", "import libtmux\nshutil.rmtree(x)", "destructive"),
        ("a.py", "import libtmux\nlibtmux.Server(socket_path='/tmp/mine')", "ambient"),
        ("a.go", 'package main\nfunc main() { exec.Command("tmux"); http.Get(x) }', "needs-network"),
        ("a.rs", 'fn main() { Command::new("tmux"); Command::new("wget"); }', "needs-network"),
        ("a.mjs", "exec(`tmux ls`); fs.rmSync(x)", "destructive"),
        ("a.yaml", f"{WORKSPACE}    - ssh a", "needs-network"),
        ("a.yaml", f"{WORKSPACE}before_script: ./x", "ambient"),
        ("a.yaml", f"{WORKSPACE}socket_path: /tmp/mine", "ambient"),
        (".tmuxp.yaml", WORKSPACE, "ambient"),
        ("install.sh", "tmux -V", "ambient"),
        ("tmux.conf", "run '~/.tmux/plugins/tpm/tpm'", "ambient"),
        ("tmux.conf", "set -g status-right '#(curl x)'", "needs-network"),
        ("settings.toml", "a = 1", "config"),
    ],
)
def test_a_hazard_gets_an_exemption(tmp_path, name, text, code):
    decision = decided(tmp_path, name, text)
    assert isinstance(decision, Hazard)
    assert decision.code == code
    assert code in REASONS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "# no ssh or rm here\ntmux new -d # nor curl"),
        ("a.sh", "tmux new-session -s ssh-notes \\\n  -d; echo perform --rm $rm a.rm; tmux kill-pane"),
        ("a.sh", "tmux new -ds a; tmux capture-pane -p -S -100; tmux resize-pane -L 5"),
        (
            "a.py",
            "import libtmux\nrm = libtmux.Server()\nf(rm.socket_path, x.input())\nrm.new_session().kill()",
        ),
        ("a.mjs", "execFileSync('tmux', a, { env: { ...process.env, A: 'b' } })"),
        ("a.py", "run(['tmux', 'ls'], env={**os.environ, 'A': 'b'})"),
        ("a.sh", "#!/usr/bin/env -S LC_ALL=C bash\ntmux ls > ~/list; cp /etc/motd x; git status; sed -n p x"),
        ("a.yaml", f"{WORKSPACE}    - echo $USER"),
    ],
)
def test_a_lookalike_gets_a_target(tmp_path, name, text):
    assert isinstance(decided(tmp_path, name, text), RunAsArtifact)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", 'd=$(mktemp -d); trap \'tmux -S "$d/s" kill-server; rm -rf "$d"\' 0; tmux -S "$d/s" new -d'),
        ("a.sh", "tmux -L mine new -d; tmux -L mine kill-server"),
        ("a.py", "d = tempfile.mkdtemp()\nlibtmux.Server(socket_path=d + '/s').kill()\nshutil.rmtree(d)"),
        (
            "a.go",
            "package main\nfunc main() { d, _ := os.MkdirTemp(); tmux.SocketPath(d); os.RemoveAll(d) }",
        ),
        ("a.mjs", "const d = fs.mkdtempSync(x); run('tmux', ['-S', d]); fs.rmSync(d, { recursive: true })"),
    ],
)
def test_an_example_that_makes_and_removes_a_private_server_gets_own_servers(tmp_path, name, text):
    target = decided(tmp_path, name, text)
    assert (target.services, target.own_servers, target.stops_server) == (("tmux",), True, False)


@pytest.mark.parametrize(
    ("name", "text", "services"),
    [
        ("a.sh", "echo hello # tmux", ()),
        ("a.py", "print('redistribute the postgres manual', style='psql')", ()),
        ("a.py", "run(['psql', '-l'])", ("postgres",)),
        ("a.sh", "psql -c 'select 1'; redis-cli ping; tmux ls", ("tmux", "postgres", "redis")),
        ("a.py", "import psycopg\npsycopg.connect()", ("postgres",)),
        ("a.py", "create_engine('postgresql+psycopg:///')", ("postgres",)),
        ("a.py", "from redis.asyncio import Redis\nRedis()", ("redis",)),
        ("a.mjs", "import { createClient } from 'redis'", ("redis",)),
        ("a.js", "require('pg')", ("postgres",)),
    ],
)
def test_the_service_is_picked_from_imports_and_commands(tmp_path, name, text, services):
    assert decided(tmp_path, name, text).services == services


@pytest.mark.parametrize(
    ("description", "users", "services"),
    [("Shapes", 1, ()), ("Shapes", 2, ("redis",)), ("A tmux tool", 0, ("tmux",))],
)
def test_an_example_of_the_projects_library_gets_the_service_that_it_is_about(
    tmp_path, description, users, services
):
    (tmp_path / "pyproject.toml").write_text(f'[project]\nname = "shapes"\ndescription = "{description}"\n')
    (tmp_path / "shapes").mkdir()
    for number, name in enumerate(["__init__", *"abcde"]):
        (tmp_path / f"shapes/{name}.py").write_text("import redis" if number < users else "")
    assert decided(tmp_path, "a.py", "import shapes\nshapes.area()").services == services


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("a\nif [ $? -ne 0 ]; then\n  echo no\n  exit 1\nfi", "sh -e"),
        ("a || status=$?; trap 'b $?' 0; exit $?", "sh -e"),
        ("a | sort", "bash -e -o pipefail"),
        ("#!/bin/sh\na | sort", "sh -e"),
        ("#!/bin/bash\na | head -1", "bash -e"),
        ("tmux has-session\nif [ $? != 0 ]; then tmux new -d; fi", "sh"),
    ],
)
def test_a_script_stops_at_its_first_error_unless_it_expects_to_go_on(tmp_path, text, command):
    recipe = decided(tmp_path, "a.sh", text).recipe
    assert (" ".join(recipe.run[0][:-1]), "without -e" in recipe.comment) == (command, command == "sh")


def test_an_extra_is_installed_for_the_example_that_imports_its_package(tmp_path):
    extras = 'all = ["psycopg2", "rich"]\npg = ["psycopg2-binary>=2"]\nyaml = ["pyyaml"]'
    (tmp_path / "pyproject.toml").write_text(
        f"[build-system]\nrequires = []\n[project.optional-dependencies]\n{extras}"
    )
    assert decided(tmp_path, "a.py", "import os, psycopg2\nrun()").recipe.steps[0].commands[-1][-1] == ".[pg]"
    assert decided(tmp_path, "a.py", "import os\nrun()").recipe.steps == ()


def test_a_hazard_in_a_file_that_the_example_uses_counts(tmp_path):
    (tmp_path / "lib.sh").write_text("\n. ./deeper.sh\n")
    (tmp_path / "deeper.sh").write_text("\nsudo true\n. ./lib.sh\n")
    decision = decided(tmp_path, "a.sh", '. "$(dirname "$0")/lib.sh"; tmux ls')
    assert decision == Hazard("destructive", "line 2 of deeper.sh calls sudo")


@pytest.mark.parametrize(
    ("name", "text", "used"),
    [
        ("a.sh", '. "$DIR/lib.sh"', "docs/lib.sh"),
        ("a.sh", "./bin/clean", "bin/clean"),
        ("a.sh", "node clean.js", "docs/clean.js"),
        ("a.py", "import os, clean", "docs/clean.py"),
        ("a.py", "from shared.disk import clean", "docs/shared/disk.py"),
        ("a.py", "from shared import (\n    disk,\n)", "docs/shared/disk.py"),
        ("a.py", "import shared", "docs/shared/__init__.py"),
        ("a.ts", "import './clean.js'", "docs/clean.ts"),
        ("a.ts", "import './clean'", "docs/clean/index.ts"),
    ],
)
def test_each_way_to_use_a_local_file_is_followed(tmp_path, name, text, used):
    for folder in ("docs", (tmp_path / used).parent):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / used).write_text("run('sudo true')")
    decision = decided(tmp_path, f"docs/{name}", f"{text}\nrun('tmux ls')")
    assert decision == Hazard("destructive", f"line 1 of {used} calls sudo")


def test_a_go_file_answers_for_the_main_that_would_run_it_but_not_for_another_program(tmp_path):
    (tmp_path / "main.go").write_text("package main\nfunc main() { os.RemoveAll(x) }")
    part = decided(tmp_path, "part.go", "package main\nfunc part() { tmux() }")
    assert part == Hazard("destructive", "line 2 of main.go calls os.RemoveAll")
    assert isinstance(decided(tmp_path, "own.go", "package main\nfunc main() { part() }"), RunAsArtifact)


@pytest.mark.parametrize("name", ["CHANGES", "out.txt", "shot.PNG", "part.md"])
def test_prose_is_not_code(tmp_path, name):
    assert decided(tmp_path, name, "run sudo rm") == NotCode()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("A.java", "class A {}"),
        ("a.py", "import libtmux\ndef f():\n    libtmux.Server()"),
        ("a.py", ">>> import libtmux"),
        ("a.go", "package tmux"),
        ("a.rs", "pub fn tmux() {}"),
        ("test_a.py", "import libtmux\nf()"),
        ("{{name}}.sh", "tmux ls"),
        ("a.sh", "#!/usr/bin/env -S sudo bash\ntmux ls"),
    ],
)
def test_what_cannot_run_alone_is_left_to_a_person(tmp_path, name, text):
    assert isinstance(decided(tmp_path, name, text), ByHand)
