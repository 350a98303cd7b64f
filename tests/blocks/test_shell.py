"""Shell scripts and transcripts, in a real bash."""

import sys

import pytest

from arena.languages.shell.syntax import parse
from arena.languages.shell.transcript import split_transcript
from arena.pages.languages import kind_of
from arena.pages.model import BlockKind
from tests.blocks.making import block

ANY = ("*",)


def sh(text, **fields):
    return block("shell", text, **fields)


def console(text, **fields):
    return block("console", text, **fields)._replace(kind=BlockKind.TRANSCRIPT)


def test_a_failure_inside_a_command_counts(expect):
    scripts = [
        "cat missing; echo done",
        'for f in missing /dev/null; do\n  cat "$f"\ndone',
        "export VERSION=$(cat missing)",
        'echo "version `cat missing`"',
        "f() { cat missing; echo done; }\nf",
        "(cd missing && ls); echo done",
        "if true; then cat missing; echo; fi",
        "cat missing | sort",
        "echo a | cat missing 2>&1 | sort > sorted",
        "for f in a; do cat missing | sort; done; echo a || echo b",
        "true && cat missing > copy | sort",
        "cat - missing <<END | sort\nb\nEND",
        "sort <(cat missing)",
        "grep a missing; echo done",
        "grep a < missing",
        "test -d . && cat missing",
        "cd missing && test -d .",
        "cat missing; true; echo $?",
        "cat missing; for n in 1; do true; echo $?; done",
        "cat missing & wait",
        "cat missing &\nwait",
        "(exit 3) & wait $!; echo done",
        "ls missing &",
        "printf 'cat missing\\necho done\\n' > own.sh\n. ./own.sh",
        "{ sleep 0.1; false; } &",
        "read -r name",
    ]
    # Each lacks a file of its own, so that none is blocked by another.
    scripts = [script.replace("missing", f"missing{number or ''}") for number, script in enumerate(scripts)]
    verdicts = expect(*[(sh(script), "failed") for script in scripts], programs=ANY)
    assert verdicts[0].reason == "`cat missing` exited with status 1: cat: missing: No such file or directory"
    assert verdicts[1].failures[0].line == 1
    assert not any("arena" in failure.detail for verdict in verdicts for failure in verdict.failures)


def test_a_condition_or_an_answer_is_no_failure(expect):
    scripts = [
        "cat missing || echo none",
        "if cat missing; then echo some; fi; echo done",
        "if false | false; then :; fi\nfalse | true || :",
        "f() { false | true; false; true; }\nif f; then :; fi",
        "! false; while false; do :; done; until true; do :; done",
        "test -f missing; [ a = b ]; [[ a = b ]]; ((0)); echo done",
        "echo a > a; echo b > b; diff a b; cmp -s a b; LC_ALL=C grep -c z a; which no; command -v no",
        "[ -f missing ] && echo some",
        'for f in a b; do [ "$f" = a ] && echo a; done',
        "n=0; let n++; expr 1 - 1",
        "count=$(grep -c z a)",
        "has() { grep -q z a; }\nhas",
        "echo z | while read -r word; do grep $word a; done",
        "true; cat a | while read -r word; do grep z a; done",
        "cat missing; echo $?",
        "cat missing\n# Why.\nstatus=$?",
        "for f in missing; do\n  cat $f\n  if [ $? != 0 ]; then echo no; fi\ndone",
        "yes | head -1",
        f"{sys.executable} -c 'while 1: print(1)' | head -1",
        "sleep 99 &\nkill $!\nwait $!",
        "sleep 99 & kill %%; wait",
        "(ls missing) &\nwait $! || echo failed",
        "printf 'nosuch\\ntrue\\n' | tr n m > library.sh\nsource library.sh",
        "printf 'cat missing\\nstatus=$?\\ngrep z a\\n' > own.sh\nsource own.sh",
        "IFS=$'\\n' read -r -d '' text <<END\na\nEND",
        "(trap 'exit 1' TERM; sleep 9 & wait) &\nkill $!",
        "set -euxo pipefail\nIFS=:\necho a | cat\nsleep 0 &\nwait",
    ]
    expect(*[(sh(script), "ran") for script in scripts], programs=ANY)


def test_a_failure_in_a_sourced_file_of_the_page_counts(expect):
    expect(
        (sh('fetch() {\n  cat "$1"\n  echo done\n}', file="library.sh"), "unobserved"),
        (sh("source library.sh"), "ran"),
        (sh("fetch /dev/null"), "ran"),
        (sh("fetch missing"), "failed"),
        programs=ANY,
    )


def test_a_saved_program_has_its_claims_compared_and_its_effects_once(expect):
    program = "import os\nos.mkdir('made{0}')\nprint(1 + 1)\n#> {0}"
    expect(
        (block("python", program.format(2), file="sound.py"), "matched"),
        (sh("$ python3 sound.py\n2"), "matched"),
        (block("python", program.format(3), run_as="main.py"), "failed"),
        (sh("$ python3 main.py\n2"), "matched"),
        (block("python", "import sys\nprint(sys.argv[1:])\n#> ['a']", file="words.py"), "unobserved"),
        (sh("$ python3 words.py a\n['a']"), "matched"),
        programs=ANY,
    )


def test_a_page_may_show_an_inner_failure(expect):
    missing = "cat: missing: No such file or directory"
    expect(
        (sh(f"$ cat missing; echo done\n{missing}\ndone"), "matched"),
        (sh("$ cat missing; echo done\ndone"), "failed"),
        (sh(f"$ cat absent; cat missing\n{missing}"), "failed"),
        (sh("$ cat missing; echo done >&2\ndone"), "failed"),
        (sh("$ cat gone | sort\n..."), "failed"),
        (sh("cat lost | sort\necho a", output="a"), "failed"),
        (sh("cat missing | sort", fails=True), "ran"),
        (sh("grep a /dev/null", fails=True), "ran"),
        (sh("$ echo a | grep b | wc -l\n0"), "matched"),
        (sh("$ diff <(echo a) <(echo b)\n1c1\n< a\n---\n> b\n$ grep a /dev/null\n$ echo $?\n1"), "matched"),
        (sh("$ false | true\n$ echo ${PIPESTATUS[@]} $?\n1 0 0"), "matched"),
        (sh("$ true | false\n$ echo ${PIPESTATUS[@]} $?\n0 1 1"), "matched"),
        (sh("$ false | true\n$ echo ${PIPESTATUS[0]}\n0"), "failed"),
        (sh("$ false\n$ true | true; echo ${PIPESTATUS[0]}\n0"), "failed"),
        (sh("$ mkdir made\n$ echo $_\nmade"), "matched"),
        programs=ANY,
    )


def test_a_function_or_variable_of_a_skipped_block_blocks(expect):
    verdicts = expect(
        (sh("deploy() { :; }\nexport CONFIG=a.txt", skip="why"), "skipped"),
        (sh("deploy"), "blocked"),
        (sh('cat "$CONFIG"; echo done'), "blocked"),
        (sh('cat "${OTHER}"'), "failed"),
        (sh("awk '{print $CONFIG}' missing"), "failed"),
        programs=ANY,
    )
    assert "$OTHER is not set" in verdicts[3].reason


@pytest.mark.parametrize(
    "prompt",
    [
        *("$", "(venv) $", "%", "\u276f", ">", "#", "~/shop $", "bash-5.2$", "ada@box:~$", "root@box:/srv#"),
        *("(base) ada@box:~/shop$", "[ada@box shop]$", "ada@mac shop %", "mac:shop ada$", "ada@box ~ $"),
    ],
)
def test_the_usual_prompts_are_read(prompt):
    text = f"{prompt} echo 5 \\\n  6\n5 6\n{prompt} ls -l\nada@example.org 50% done\n{prompt}"
    steps = split_transcript(text)
    assert [(step.code, step.shown) for step in steps[:2]] == [
        ("echo 5 \\\n  6", ("5 6",)),
        ("ls -l", ("ada@example.org 50% done",)),
    ]
    assert (kind_of("bash", text) is BlockKind.TRANSCRIPT) == (prompt != "#")
    assert (kind_of("", text) is BlockKind.TRANSCRIPT) == (prompt not in ("#", "%", ">"))


def test_a_doubtful_prompt_is_named_and_not_run(expect):
    verdicts = expect(
        (console("# install the tools\nmake"), "unchecked"),
        (console("> out.log\necho a >> out.log"), "unchecked"),
        (console("> Math.max(1, 2)\n2"), "unchecked"),
        (console("make"), "unchecked"),
        (console("$ read name\n\n# Your name?:$ Ada\n\nHello"), "unchecked"),
        (console('$ echo a\n<font color="#F00">a</font>'), "unchecked"),
        (console("# Greet.\n$ echo '> a'\n> a"), "matched"),
        (console("> ./no-such-configure"), "failed"),
        programs=ANY,
    )
    assert [verdict.reason for verdict in verdicts[:2]] == [
        "it is not clear that its `#` is a prompt",
        "it is not clear that its `>` is a prompt",
    ]


def test_comments_in_a_transcript_are_not_output(expect):
    expect(
        (
            console("// Greet\n$ echo a\n\n// It answers\na\n\n// Again\n$ echo b\nb\n# Last\n$ # Done"),
            "matched",
        ),
        (console("$ printf 'a\\n# b\\n'\na\n# b\n$ echo '// c'\n// c"), "matched"),
        (console("$ printf '// a\\nb\\n'\n// stale\nb"), "failed"),
        (console("$ echo a\na\n\n// That is all"), "matched"),
        (console("$ echo a\na\n# stale"), "failed"),
    )


def test_a_launcher_is_left_out_unless_programs_names_it(expect):
    verdicts = expect(
        (sh("$ echo 'print(7)' > main.py\n$ uv run main.py && poetry run python main.py\n7\n7"), "matched"),
        (sh("$ echo é uv run a; npx -y echo b\né uv run a\nb"), "matched"),
        (sh("$ uv run --with rich python main.py"), "unchecked"),
        (sh("$ npx cowsay@latest"), "unchecked"),
        (sh("$ pdm run python main.py\nas written"), "matched"),
        programs=("python",),
        preamble={"shell": f"python() {{ {sys.executable} $1; }}\npdm() {{ echo as written; }}"},
    )
    assert "starts uv" in verdicts[2].reason


def test_a_transcript_that_differs_is_tried_again_on_a_terminal(expect):
    columns = sh("$ mkdir fresh && cd fresh && touch a b\n$ ls\na  b\n$ cat")
    progress = sh(r"$ test -t 0 && test -t 2 && printf '\033[?25l1%%\r100%%\n'" "\n100%")
    expect((columns, "matched"), (progress, "matched"), (sh("$ ls\na  c"), "failed"), programs=ANY)
    # All of a page comes from one terminal, or from none.
    expect((columns, "failed"), (sh("$ ls\na\nb"), "matched"), programs=ANY)


def test_what_a_job_prints_may_be_shown_and_is_not_charged_to_later_commands(expect):
    missing = "cat: missing: No such file or directory"
    expect(
        (sh("$ while sleep 0.01; do echo out; echo err >&2; done &\n[1] 4242"), "ran"),
        (sh("$ sleep 0.05; echo 200\n200"), "matched"),
        (sh(f"$ cat missing; sleep 0.05\n{missing}"), "matched"),
        (sh("$ kill %1\n[1]+  Terminated  sleep\n$ wait"), "ran"),
        (sh("$ (sleep 0.1; echo late) &\n$ wait\nlate"), "matched"),
        (sh("$ echo a & wait\n$ echo $(echo b &)\nb\n$ { echo c & } | cat\nc"), "matched"),
        (sh("$ echo a & wait; echo b\nb"), "failed"),
        programs=ANY,
    )


def test_a_server_that_is_started_in_the_background_is_waited_for(expect):
    server = """
        import socket, sys, time
        time.sleep(0.2)
        server = socket.socket(socket.AF_UNIX)
        server.bind(sys.argv[1])
        server.listen()
        time.sleep(99)
    """
    expect(
        (block("text", server, file="server.txt"), "unobserved"),
        (sh(f"$ {sys.executable} server.txt a &\n$ ls a\na"), "matched"),
        (sh(f"(cd . && {sys.executable} server.txt b &)\nls b"), "ran"),
        programs=ANY,
    )


def test_parsing_runs_nothing(tmp_path):
    touch = f": > {tmp_path}/made"
    diagnostics = parse([touch, f"set +n\n{touch}", f"a\n)\n{touch}", f'echo "$({touch})"\nfi\n}}', "echo '"])
    assert [getattr(diagnostic, "line", None) for diagnostic in diagnostics] == [None, None, 1, 1, 0]
    assert not list(tmp_path.iterdir())
