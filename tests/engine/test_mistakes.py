"""Each mistake of a BUILD file, with its exact message."""
# ruff: noqa: E501

import pytest

from arena.errors import ArenaError
from arena.targets.plan import load_plan

BUILD = "targets/go/BUILD.toml"
GOOD = '[[artifact]]\nname = "go-a"\nrun = "sh a.sh"\n'
LEAVES = "leaves the worktree. Expected a path inside it, relative to its root."


def problems(site, text):
    site.write("targets/go/a.sh", "")
    site.write("targets/go/b.sh", "")
    site.write(BUILD, text)
    try:
        load_plan(site.root)
    except ArenaError as error:
        return [problem.removeprefix(f"{BUILD}: ") for problem in error.problems]
    return []


ARTIFACT_MISTAKES = {
    "dedline = 3": 'unknown key "dedline". Did you mean "deadline"?',
    'deadline = "3"': 'deadline: expected a positive number of seconds, found "3".',
    "deadline = true": "deadline: expected a positive number of seconds, found true.",
    "deadline = nan": "deadline: expected a positive number of seconds, found NaN.",
    f"deadline = {10**400}": f"deadline: expected a positive number of seconds, found {10**58}….",
    'tolerates = ["a{9999999999999}"]': "tolerates: entry 1: expected a regular expression (the repetition number is"
    ' too large), found "a{9999999999999}".',
    'inputs = ["{{name}/data"]': 'inputs: "{{name}" lacks a closing brace.',
    'dependencies = [":{{x"]': 'dependencies: no library or artifact has the address ":{{x". Expected one of: :go-a.',
    'each = "a.sh"\noverrides."*" = { run = [] }': 'overrides: "*": run: expected at least one entry, found [].',
    'tools = "go"': 'tools: expected a list, found "go".',
    "env = { A = 1 }": "env: A: expected a string, found 1.",
    'env = { "A=" = "1" }': 'env: "A=" cannot be the name of a variable.',
    "keep_home = 1": "keep_home: expected true or false, found 1.",
    'proof = "witnes"': 'proof: unknown value "witnes". Did you mean "witness"?',
    'platforms = ["linx"]': 'platforms: entry 1: unknown value "linx". Did you mean "linux"?',
    'size = "big"': 'size: expected columns and lines, as "120x40" or [120, 40], found "big".',
    'tolerates = ["("]': "tolerates: entry 1: expected a regular expression (missing ), unterminated subpattern),"
    ' found "(".',
    'build = "a | b"': "build: no shell runs, so the unquoted \"|\" would not work. Use sh -c '…', or quote it.",
    'build = ""': 'build: expected a command, found "".',
    'build = "go build -o {{biuld}}/x"': 'build: unknown placeholder "{{biuld}}". Did you mean "build"?',
    'prepare = ["x"]': 'prepare: unknown prepare step "x".',
    'runs = ["aa.sh"]': 'runs: "aa.sh" is not a file of the worktree. Did you mean "a.sh"?',
    'runs = ["../x"]': f'runs: "../x" {LEAVES}',
    'inputs = ["/etc/hosts"]': f'inputs: "/etc/hosts" {LEAVES}',
    'cwd = "{{worktree}}/.."': f'cwd: "{{{{worktree}}}}/.." {LEAVES}',
    'each = "*.go"': 'each: "*.go" matches no file.',
    'each = "*.sh"': 'duplicate name "go-a": an artifact of a.sh has it too.',
    'exclude = ["a.sh"]': 'exclude: it needs "each".',
    'each = "a.sh"\noverrides."c.sh" = {}': 'overrides: "c.sh" matches none of its files. Did you mean "a.sh"?',
    'each = "a.sh"\noverrides."*" = { siz = 1 }': 'overrides: "*": unknown key "siz". Did you mean "size"?',
    'dependencies = ["go-a"]': 'dependencies: no library or artifact has the address "go-a". Did you mean ":go-a"?',
    'dependencies = [":go-a"]': "dependencies: a cycle: targets/go:go-a -> targets/go:go-a.",
    'sources = ["x", "x"]': "sources: a name is given twice.",
    'sources = ["x"]\nproof = "witness"': 'sources: only an adapter can name a source, and proof is "witness".',
    'expect = [{ pane = "s" }]': "expect: entry 1: it expects nothing, so it cannot fail.",
    'expect = [{ stdout = "" }]': 'expect: entry 1: stdout: expected some text, found "".',
    'expect = [{ exist = "s" }]': 'expect: entry 1: unknown key "exist". Did you mean "exists"?',
}
FILE_MISTAKES = {
    "[[artifacts]]": 'unknown key "artifacts". Did you mean "artifact"?',
    "[artifact]": "artifact: expected tables headed [[artifact]], found a table.",
    '[[artifact]]\nrun = "x"': 'artifact number 1: missing key "name".',
    '[[artifact]]\nname = "a"': 'artifact "a": missing key "run".',
    '[[artifact]]\nname = "a"\nrun = []': 'artifact "a": run: expected at least one entry, found [].',
    '[[artifact]]\nname = "a=b"\nrun = "x"': 'artifact "a=b": name: expected a name of letters, digits and . _ - + @,'
    ' found "a=b".',
    '[defaults]\nrun = 3\n[[artifact]]\nname = "a"': "[defaults]: run: expected a command: a string, a list of words,"
    " or a list of such lists, found 3.",
    '[worktree]\nref = "main"': '[worktree]: ref: it needs "git".',
    '[worktree]\npath = "."\ngit = "x"': '[worktree]: expected one of "path", "git" and "archive", found path and git.',
    '[worktree]\narchive = "x"': "[worktree]: archive: the command must leave its archive in {{out}}.",
    '[prepare.a]\ncommand = "x {{build}}"': 'prepare step "a": command: unknown placeholder "{{build}}".'
    " Expected one of: adapters, here, name, python, shared, worktree.",
    '[prepare.a]\ncommand = "x"\ndependencies = ["b"]\n[prepare.b]\ncommand = "x"\ndependencies = ["a"]': "prepare step"
    ' "a": dependencies: a cycle: a -> b -> a.',
    f'[[library]]\nname = "go-a"\nfiles = "x"\n{GOOD}': 'artifact "go-a": duplicate name: a library of this file has it too.',
    '[[exempt]]\npath = "a.sh"\ncode = "config"\nwhy = "x"': 'exempt "a.sh": missing key "gate".',
    '[[race]]\nname = "r"\nlane = "go-rac"\nfiles = "x"': 'race "r": lane: unknown lane "go-rac". Did you mean "go-race"?',
    '[[conformance]]\nname = "c"\nsuite = "adapter"\ncommand = "x"\nartifact = "a"': 'conformance "c": artifact: this'
    ' file has no artifact "a".',
    "a = ": "not valid TOML: Invalid value (at end of document).",
    "# é\n".encode("latin-1"): "line 1 is not UTF-8. Save the file as UTF-8.",
}


def test_the_control_has_no_mistake(site):
    assert problems(site, GOOD) == []


@pytest.mark.parametrize(("line", "message"), ARTIFACT_MISTAKES.items())
def test_a_wrong_key_of_an_artifact(site, line, message):
    assert problems(site, f"{GOOD}{line}\n") == [f'artifact "go-a": {message}']


@pytest.mark.parametrize(("text", "message"), FILE_MISTAKES.items())
def test_a_wrong_table(site, text, message):
    assert problems(site, text) == [message]


def test_a_link_out_of_the_worktree_cannot_be_run(site):
    site.write("targets/go/x", "").with_name("link.sh").symlink_to("../../dodo.py")
    assert problems(site, f'{GOOD}runs = "link.sh"') == [
        'artifact "go-a": runs: "link.sh" is a link that leaves the worktree.'
    ]


def test_every_mistake_of_every_file_comes_in_one_go(site):
    site.write("targets/site.toml", 'page = ["x"]\n')
    site.write("targets/py/BUILD.toml", GOOD)
    problems(site, f'{GOOD}dedline = 1\ntags = 2\nprepare = ["x"]\nruns = "gone"\ndependencies = [":y"]\n')
    done = site.arena("list")
    files = [line.partition(": ")[0] for line in done.stderr.splitlines()]
    assert (done.returncode, files) == (2, [*[BUILD] * 5, "targets/py/BUILD.toml", "targets/site.toml"])
    assert site.doit("list").stderr == done.stderr


def test_a_folder_with_no_page_says_how_to_start(site):
    done = site.arena("run")
    assert (done.returncode, done.stderr.endswith("Name one: arena PATH\n")) == (2, True)


def test_a_page_that_runs_must_be_a_source_where_the_others_are(site):
    for page in ("a.md", "b.md"):
        site.write(f"targets/go/{page}", "")
    assert problems(site, f'{GOOD}runs = ["*.md", "a.sh"]\nsources = ["a.md"]') == [
        'artifact "go-a": sources: "b.md" is in runs, and must be here too.'
    ]


@pytest.mark.parametrize("name", ["go-{{stem}", "go-{{stem", "go-{{}}"])
def test_a_broken_placeholder_does_not_make_one_artifact_of_a_generator(site, name):
    found = problems(site, f'[[artifact]]\nname = "{name}"\neach = "*.sh"\nrun = "x"')
    assert any("name: expected a name" in problem for problem in found)


@pytest.mark.parametrize("worktree", ["", '[worktree]\npath = "absent"\n'])
@pytest.mark.parametrize("name", ["../../docs", "../../docs/{{stem}}", "../../docs/{{"])
def test_a_name_cannot_lead_clean_out_of_the_state_folder(site, worktree, name):
    found = problems(site, f'{worktree}[[artifact]]\nname = "{name}"\neach = "a.sh"\nrun = "x"')
    assert any("name: expected a name" in problem for problem in found)
