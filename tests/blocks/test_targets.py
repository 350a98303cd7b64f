"""`[[page]]` and `syntax = true`, through the real graph."""

import json

import pytest

from tests.toolchains import need, need_isolation

GOOD = "```pycon\n>>> 6 * 7\n42\n```\n"
STALE = "```console\n$ echo apple\npear\n```\n"
RAISES = "```python\ndef half(n):\n    return 1 / n\n```\n\n```python\nx = 1\nhalf(0)\n```\n"


def declare(site, keys="", **pages):
    need_isolation()
    site.write(
        "targets/docs/BUILD.toml",
        f'[worktree]\npath = "//"\n[[page]]\neach = "docs/**/*.md"\n{keys}'.encode(),
    )
    for name, text in pages.items():
        site.write(f"docs/{name}.md", text.encode())


def run(site, *args):
    return site.arena("run", *args).returncode


def statuses(site):
    return [(block["line"], block["status"]) for block in site.report["blocks"]]


def test_a_page_is_an_artifact_whose_key_holds_its_blocks_and_not_its_prose(site):
    declare(site, 'tags = ["quick"]', intro=GOOD, other=GOOD, prose="No code.\n")
    assert site.arena("list").stdout.count("docs-") == 2
    assert json.loads(site.arena("peek", "docs-intro").stdout)[0]["session"] == "page"
    assert run(site, "--tag", "quick") == 0
    assert site.nodes["arena:docs-intro"]["proved"] == "exit"

    site.write("docs/intro.md", "New prose.\n\n" + GOOD + "\n```json\n{}\n```\n")
    assert run(site) == 0
    assert not {name for name in site.uncached() if "docs-" in name}
    assert statuses(site) == [(3, "matched"), (8, "parsed"), (1, "matched")]

    site.replace("docs/intro.md", "6 * 7", "7 * 6")
    assert "block 1 changed" in site.arena("why", "docs-intro").stdout
    assert run(site, "docs/intro.md") == 0
    assert {name for name in site.nodes if "docs-" in name} == {"arena:docs-intro", "lend:docs-intro"}

    site.write("lib.py", "")
    assert run(site) == 0
    assert "lend:docs-other" not in site.uncached()


def test_accepted_failures_are_cached_and_follow_their_blocks(site):
    declare(site, a=RAISES.replace("half(0)", "y = half(0)") + "\n```python\nprint(y)\n```\n")
    assert run(site) == 1
    assert statuses(site) == [(1, "ran"), (6, "failed"), (11, "blocked")]
    assert site.arena("accept").returncode == 0
    assert run(site) == 0

    site.replace("docs/a.md", "```python\ndef", "One.\n\n```python\ndef")
    assert run(site) == 0
    assert "lend:docs-a" not in site.uncached()
    assert statuses(site) == [(3, "ran"), (8, "known"), (13, "blocked")]

    # With the entries gone, the stored result fails again, at today's lines.
    accepted = (site.root / "targets/accepted.toml").read_bytes()
    (site.root / "targets/accepted.toml").unlink()
    done = site.arena("run")
    assert done.returncode == 1
    assert "docs/a.md:10" in done.stdout
    assert '"docs/a.md", line 5, in half' in done.stdout

    site.write("targets/accepted.toml", accepted)
    site.append("docs/a.md", "\n```python\nprint(z)\n```\n")
    assert run(site) == 1, "a new block must not hide behind an accepted one"


def test_a_fault_of_the_lend_cannot_be_accepted(site):
    declare(site, 'service = "tmux"\nprograms = ["tmux"]', a=STALE + "```sh\ntmux new -d || true\n```\n")
    site.arena("accept")
    assert run(site) == 1
    assert site.nodes["arena:docs-a"]["code"] == "fails-open"


def test_a_page_is_isolated_unless_it_says_otherwise(site):
    block = f"```sh\necho > {site.root}/docs/mark.md\n```\n"
    declare(site, a=block)
    run(site)
    assert site.nodes["lend:docs-a"]["sandbox"] == "namespaces"
    assert not (site.root / "docs/mark.md").exists()
    declare(site, "isolate = false", a=block)
    assert run(site) == 0
    assert (site.root / "docs/mark.md").exists()


def test_a_page_with_nothing_that_can_run_is_no_artifact_and_says_why(site):
    install = "```console\n$ sudo make install\n```\n# Old\n## Ways\n```python\n1 / 0\n```\n"
    declare(site, 'skip = [{ heading = "Old", why = "It is history." }]', install=install, intro=GOOD)
    assert run(site, "--require") == 0
    assert "arena:docs-install" not in site.nodes
    first, second, _ = site.report["blocks"]
    assert (first["status"], second["status"], second["reason"]) == ("parsed", "skipped", "It is history.")
    assert "sudo" in first["reason"]

    (site.root / "docs/intro.md").unlink()
    assert run(site) == 1, "a table in which nothing can run proves nothing"
    assert "no block can be run or compiled" in site.nodes["page:docs"]["reason"]


def test_a_table_whose_pages_only_quote_what_an_artifact_runs_proves_something(site):
    page = '```sh file="hello.sh"\n```\n\nOutput:\n\n```text\nhi\n```\n'
    artifact = '[[artifact]]\nname = "hello"\nservice = "none"\nruns = ["hello.sh"]\nrun = "sh hello.sh"'
    site.write("hello.sh", "echo hi\n")
    declare(site, artifact, a=page)
    site.write("targets/site.toml", 'pages = ["docs/*.md"]\n[languages]\nsh = "docs"\n')
    assert run(site) == 0
    assert site.report["blocks"][0]["status"] == "matched"

    site.write("docs/a.md", page.replace("hi", "ho"))
    assert run(site) == 1

    declare(site, a=page)
    assert run(site) == 1
    assert site.nodes["page:docs"]["code"] == "never-ran"


def test_the_keys_of_a_page(site):
    site.write("data/n.txt", "7\n")
    site.write("tools/seven", "#!/bin/sh\ncat data/n.txt\n", 0o755)
    site.write("tools/python3", '#!/bin/sh\nOWN=yes exec "$REAL" "$@"\n', 0o755)
    keys = """name = "{{stem}}-page"
        path = ["tools"]
        files = ["data/**"]
        programs = ["seven", "not-installed"]
        env = { REAL = "{{python}}" }
        overrides = { "docs/b.md" = { preamble = { python = "import os" } } }"""
    b = "```pycon\n>>> os.environ['OWN']\n'yes'\n```\n"
    declare(site, keys, a="```console\n$ seven\n7\n```\n", b=b)
    assert run(site, "a-page", "b-page") == 0
    site.write("data/n.txt", "8\n")
    assert run(site, "a-page") == 1


@pytest.mark.parametrize("session", ["page", "block"])
def test_an_ignored_file_that_a_block_reads_is_an_input(site, session):
    need("strace")
    site.write(".gitignore", "built/\n")
    site.write("built/answer.py", "n = 1\n")
    reads = "```pycon\n>>> import answer; answer.n\n1\n```\n"
    declare(site, f'session = "{session}"\nenv.PYTHONPATH = "{{{{worktree}}}}/built"', a=reads + GOOD)
    assert (run(site), run(site), site.nodes["lend:docs-a"]["cached"]) == (0, 0, True)
    site.write("built/answer.py", "n = 22\n")
    assert run(site) == 1


def test_a_traced_block_that_hangs_fails(site):
    declare(site, "deadline = 0.5", a="```python\nimport time\ntime.sleep(999)\n```\n")
    assert run(site) == 1
    assert "s allowed" in site.report["blocks"][0]["reason"]


def test_an_audit_tells_an_accepted_block_from_an_undeclared_input(site):
    site.write(".gitignore", "n.txt\n")
    site.write("n.txt", "")
    declare(site, 'trace = false\nenv.N = "{{worktree}}/n.txt"', a=STALE, b=STALE + "```sh\n: < $N\n```\n")
    site.arena("accept")
    assert run(site, "--audit") == 1
    assert [site.nodes[f"arena:docs-{name}"]["code"] for name in "ab"] == ["block-failed", "undeclared-input"]
    assert site.nodes["arena:docs-a"]["status"] == "known"


def test_a_missing_program_makes_only_its_page_not_run(site):
    declare(site, 'programs = ["not-installed"]', a="```sh\nnot-installed\n```\n", b=GOOD)
    assert run(site) == 0
    assert statuses(site) == [(1, "not-run"), (1, "matched")]
    assert run(site, "--require") == 1


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ('run = "true"', 'unknown key "run"'),
        ('programms = ["a"]', 'Did you mean "programs"?'),
        ('preamble = { pyton = "" }', 'Did you mean "python"?'),
        ('replace = [["a"]]', "replace: expected pairs"),
        ('files = ["none/*"]', '"none/*" matches no file'),
        ('skip = [{ heading = "Usage", why = "x" }]', 'Did you mean "Use"?'),
        ('path = ["{{venv}}/bin"]', "venv"),
        ('session = "block"\nexpect = [{ stdout = "a" }]', 'needs session = "page"'),
    ],
)
def test_a_mistake_names_its_table(site, keys, mistake):
    declare(site, keys, a="# Use\n" + GOOD)
    done = site.arena("run")
    assert done.returncode == 2
    assert done.stderr.startswith('targets/docs/BUILD.toml: page "docs/**/*.md": ')
    assert mistake in done.stderr


@pytest.mark.parametrize(("command", "code"), [("sh hello.sh\nhi", None), ("echo hello.sh", "never-ran")])
def test_a_quoted_file_is_run_by_the_transcript_that_reads_it(site, command, code):
    site.write("hello.sh", "echo hi\n")
    declare(site, 'programs = ["sh"]', a=f'```sh file="hello.sh"\n```\n\n```console\n$ {command}\n```\n')
    site.write("targets/site.toml", '[languages]\nsh = "docs"\n')
    assert run(site) == bool(code)
    assert site.nodes["arena:docs-a"].get("code") == code


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "a.md",
            "\ufeff> ```console\r\n> $ echo a; echo; echo b\r\n> old\r\n> ```\r\nEnd \t",
            "> a\r\n>\r\n> b\r\n",
        ),
        (
            "a.md",
            "- x\n\n  ```pycon\n  >>> print('a\\n\\nb')\n  old\n  >>> 1\n  ...\n  ```\n",
            "  a\n  <BLANKLINE>\n  b\n",
        ),
        ("a.md", "```python\nprint(1)\n```\n\nOutput:\n\n```text\nold\n```\n", "1\n"),
        ("a.rst", "Try::\n\n    >>> 1\n    old", "    1"),
    ],
)
def test_update_rewrites_stale_output_and_no_other_byte(site, name, before, after):
    declare(site)
    site.replace("targets/docs/BUILD.toml", "*.md", "a.*")
    page = site.write(f"docs/{name}", before.encode())
    assert run(site, "--update") == 0
    old = next(line for line in before.splitlines(keepends=True) if "old" in line)
    assert page.read_bytes() == before.replace(old, after).encode()


def test_syntax_is_on_by_default_accepted_and_remembered(site, monkeypatch):
    need("node")
    site.write("a.md", "```python\nopen('ran', 'w')\n```\n\n```json\n{\n1}\n```\n\n```js\nf()\n```\n")
    site.write("targets/site.toml", 'pages = ["*.md"]\nsyntax = false\n')
    assert run(site) == 0
    site.replace("targets/site.toml", "syntax = false", "")
    done = site.arena("run")
    assert (done.returncode, statuses(site)) == (1, [(1, "parsed"), (5, "failed"), (10, "parsed")])
    assert "a.md:7" in done.stdout
    assert not (site.root / "ran").exists()
    site.arena("accept")
    site.replace("a.md", "'ran'", "'run'")
    assert run(site, "syntax") == 0
    assert site.uncached() == {"syntax:python"}
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    assert run(site) == 0
    assert statuses(site) == [(1, "parsed"), (5, "known"), (10, "not-run")]


def test_a_selected_page_does_not_fail_for_the_syntax_of_another(site):
    site.write("targets/site.toml", 'pages = ["*.md"]\n')
    site.write("sound.md", "```json\n{}\n```\n")
    site.write("broken.md", "```json\n{1}\n```\n")
    assert [run(site, *words) for words in (["sound.md"], ["broken.md"], ["sound.md", "syntax"])] == [0, 1, 1]
    site.arena("accept")
    assert run(site, "sound.md") == 0, "the other page's entry is not stale"


def test_excluding_one_page_leaves_the_others_parsed_and_covered(site):
    site.write("arena.toml", 'pages = ["*.md"]')
    site.write("a.py", "pass\n")
    for page in ("excluded.md", "kept.md"):
        site.write(page, '```python\ndef (:\n```\n\n```python file="a.py"\n```\n')
    assert site.arena("run", "--exclude", "excluded.md").returncode == 1
    assert [site.nodes[name]["status"] for name in ("syntax:python", "coverage")] == ["failed", "failed"]
    site.arena("run", "--exclude", "syntax")
    assert "syntax:python" not in site.nodes


def test_a_table_that_proves_nothing_fails_though_another_has_the_same_pages(site):
    other = '[[page]]\neach = "docs/**/*.md"\nname = "other"\nonly = ["%s"]'
    declare(site, other % "python", a=GOOD)
    assert run(site) == 0
    declare(site, other % "go")
    assert (run(site), site.nodes["page:docs"]["code"]) == (1, "never-ran")


def test_what_a_block_read_counts_though_it_stopped_its_own_server(site):
    need("tmux")
    site.write("status.sh", "echo 1\n")
    stops = '```console\n$ sh "$FILE"\n1\n$ tmux kill-server\n```\n'
    keys = 'session = "block"\nservice = "tmux"\nprograms = ["*"]\nenv = { FILE = "{{worktree}}/status.sh" }'
    declare(site, keys, a=stops + GOOD)
    assert run(site) == 1
    assert site.arena("accept").returncode == 0
    assert (run(site), site.nodes["lend:docs-a"]["cached"]) == (0, True)
    site.write("status.sh", "echo 2\n")
    assert run(site) == 1
