"""`arena run --update` writes only what it has verified, and says why it leaves the rest."""

import random
import re
import subprocess

from tests.update.fences import fence, session, skipped, transcript

STALE = session(">>> 6 * 7", "41")
TRACEBACK = ("Traceback (most recent call last):", "  ...")
# Each page, with the text that an update replaces, and its replacement.
UPDATED = {
    "wildcard": (session(">>> import os", ">>> [os.urandom(4).hex(), 2]", "['...', 1]"), "1]", "2]"),
    "stderr": (transcript("$ echo new; echo careful >&2", "careful", "old"), "old", "new"),
    "exception": (
        session(">>> raise KeyError('b')", *TRACEBACK, "KeyError: 'a'", ">>> 1", "1"),
        "KeyError: 'a'",
        "KeyError: 'b'",
    ),
    "after-exception": (
        session(">>> raise OSError('new')", *TRACEBACK, "OSError: old", ">>> print('new')", "old"),
        "old",
        "new",
    ),
    "output-block": (fence("python", "print('new')") + "Output:\n\n" + fence("text", "old"), "old", "new"),
    "claim": (fence("js", "[1, 2].length; // => 3"), "=> 3", "=> 2"),
    "python-claim": (fence("python", "print(6 * 7)  # => 41"), "41", "42"),
    "remark": (session(">>> 6 * 7", "41", "", "# A remark.", ">>> 1", "1"), "41", "42"),
    "after-mismatch": (session(">>> x = 1; x", "7") + session(">>> x", "7"), "7", "1"),
    "after-unrelated-error": (
        session(">>> print(nowhere)") + session(">>> x = 1", ">>> print(x)", "7"),
        "7",
        "1",
    ),
    "after-unrelated-skip": (
        skipped(transcript("$ cat b.txt")) + transcript("$ echo b | cat", "old"),
        "old",
        "b",
    ),
}
# Each page, with the reason for which it must stay as it is.
REFUSED = {
    "skipped": (
        session(">>> cart = []") + skipped(session(">>> cart.append(1)")) + session(">>> len(cart)", "1"),
        "line 6 was skipped, and it names cart",
    ),
    "indirect": (
        session(">>> cart = []")
        + session(">>> cart.append(nowhere)")
        + session(">>> size = len(cart)")
        + session(">>> size", "1"),
        "line 5 failed, and it names cart",
    ),
    "skipped-step": (
        session(">>> cart = []", ">>> cart.append(1)  # doctest: +SKIP", ">>> cart", "[1]"),
        "ran only in part",
    ),
    "left-out": (fence("sh", "no-such-tool init") + transcript("$ ls", "made.txt"), "may have made files"),
    "restarted": (
        fence("python", "import os; os._exit(0)") + session(">>> 1", "2"),
        "its interpreter was restarted",
    ),
    "raises": (session(">>> 1 / 0", "0.5"), "fails in a way that the page does not show"),
    "other-exception": (session(">>> 1 / 0", *TRACEBACK, "KeyError: 1"), "the page does not show"),
    "prints-error": (transcript("$ echo 'error: no' ", "yes"), "an error that the page did not show"),
    "silent": (transcript("$ true", "yes"), "not clear what line 2 should show"),
    "private": (session(">>> import os; os.getcwd()", "'/work'"), "private path"),
    "secret": (transcript("$ echo $TOKEN", "abc"), "has a secret"),
    "control": (session(">>> print('50%\\r100%')", "done"), "control character '\\r'"),
    "huge": (session(">>> print('x\\n' * 500)", "x"), "too long"),
    "clock": (session(">>> import time; time.strftime('%Y-%m-%d')", "'2001-01-01'"), "today's date"),
    "varies": (session(">>> import os; os.urandom(8).hex()", "'00'"), "in a second run"),
    "escapes": (transcript("$ echo '```'", "old"), "would not stay inside"),
    "prompt": (transcript("$ echo '$ ls'", "old"), "would read as input"),
}


def test_stale_lines_are_rewritten_and_doubtful_blocks_are_left_with_a_reason(docs):
    pages = {name: page[0] for name, page in (UPDATED | REFUSED).items()}
    docs.site.env["TOKEN"] = "made-up-for-this-test"
    docs.declare('programs = ["cat", "ls"]\nsecrets = ["TOKEN"]', mixed=STALE + pages["varies"], **pages)
    said = docs.site.arena("run", "--update").stderr
    expected = {name: text.replace(old, new) for name, (text, old, new) in UPDATED.items()}
    assert {name: docs.read(name) for name in pages} == pages | expected, said
    for name, (_, reason) in REFUSED.items():
        assert re.search(rf"^{name}\.md:\d+: left alone: .*{re.escape(reason)}", said, re.M), (name, said)
    assert docs.read("mixed") == STALE.replace("41", "42") + pages["varies"]


def test_diff_prints_a_patch_and_writes_nothing(docs):
    docs.declare(a=STALE)
    done = docs.site.arena("run", "--update", "--diff")
    assert (done.returncode, docs.read("a")) == (1, STALE)
    assert not (docs.site.root / ".arena/report.json").exists()
    subprocess.run(["git", "apply", "-p0"], input=done.stdout, text=True, cwd=docs.site.root, check=True)
    assert docs.read("a") == STALE.replace("41", "42")
    assert docs.status("run", "--update", "--diff") == 0
    assert docs.status("run", "--diff") == 2


def test_it_drops_the_accepted_entries_that_it_fixed_and_no_others(docs):
    docs.declare(a=STALE + session(">>> nowhere"))
    assert docs.status("accept") == docs.status("run", "--update") == 0
    assert docs.statuses == {("a.md", 1): "matched", ("a.md", 6): "known"}
    assert (docs.site.root / "targets/accepted.toml").read_text().count("[[accepted]]") == 1


def test_the_output_after_a_quoted_program_is_updated_too(docs):
    site = docs.site
    site.write("targets/site.toml", 'pages = ["*.md"]\n')
    site.write(
        "targets/sh/BUILD.toml",
        '[[artifact]]\nname = "a"\nservice = "none"\nruns = "a.sh"\nrun = "sh a.sh"\n',
    )
    site.write("targets/sh/a.sh", "echo new\n")
    page = fence('sh file="a.sh"', "echo old") + "Output:\n\n" + fence("text", "old")
    site.write("a.md", page)
    assert (docs.status("run", "--update"), docs.read("a")) == (0, page.replace("old", "new"))


def random_block(rng):
    name, value = rng.choice("abc"), rng.randrange(100)
    shown = rng.choice([str(value), str(value + 1), f"{value}\nextra"])
    return rng.choice(
        [
            session(f">>> {name} = {value}", f">>> {name}", shown),
            session(f">>> {name} + 1", shown),
            skipped(session(f">>> {name} = 0")),
            session(f">>> print('id', __import__('os').urandom(8).hex(), {value})", f"id ... {shown}"),
            session(">>> __import__('os').urandom(8).hex()", shown),
            session(f">>> print('a\\n\\n{value}')", "a", shown),
            session(f">>> raise ValueError({value})", *TRACEBACK, f"ValueError: {shown}"),
            session(f">>> {value} / 0", shown),
            transcript(f"$ echo {value}; echo note >&2", *rng.sample(["note", shown], 2)),
            transcript(f"$ printf '%s\\n' top 1 2 {value}", "top", "...", shown),
            fence("python", f"print({value})") + "Output:\n\n" + fence("text", shown),
        ]
    )


def test_an_updated_block_passes_and_a_second_update_changes_nothing(docs):
    rng = random.Random(24)
    pages = {f"p{number}": "".join(random_block(rng) for _ in range(8)) for number in range(6)}
    docs.declare(**pages)
    docs.status("run", "--update")
    updated = {name: docs.read(name) for name in pages}
    changed = 0
    for name, text in updated.items():
        statuses = [status for (page, _), status in sorted(docs.statuses.items()) if page == f"{name}.md"]
        old, new = (re.findall(r"(?s)```\w+\n.*?```", page) for page in (pages[name], text))
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            if before != after:
                changed += 1
                assert statuses[index - after.startswith("```text")] == "matched", after
                assert after.count("...") == before.count("...")
    assert changed >= 10
    docs.status("run", "--update")
    assert {name: docs.read(name) for name in pages} == updated
