"""Whatever doctest fails, the arena fails, apart from the differences that the arena says it forgives."""

import code
import contextlib
import doctest
import io
import random
import re
import sys

import pytest

from arena.pages.model import BlockKind
from tests.blocks.making import block

SESSIONS = 250
WORDS = ["pear", "Pear", "a b", "a  b", "it's", "", "0", "1", "1.0", "None", "True", "[x]", "# x", "é"]
FLAGS = [
    "+ELLIPSIS",
    "-ELLIPSIS",
    "+NORMALIZE_WHITESPACE",
    "+IGNORE_EXCEPTION_DETAIL",
    "+DONT_ACCEPT_TRUE_FOR_1",
    "+DONT_ACCEPT_BLANKLINE",
]
TRACEBACK = ["Traceback (most recent call last):", "  ..."]


def make_value(rng, depth=0):
    scalars = [
        rng.choice(WORDS),
        rng.randint(-2, 12),
        rng.randint(0, 99) / 4,
        rng.choice([None, True, False]),
    ]
    if depth > 1 or rng.random() < 0.55:
        return rng.choice(scalars)
    items = [make_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    return rng.choice([items, tuple(items), dict(zip("abc", items, strict=False))])


def make_statement(rng):
    """Return the lines of one input."""
    value, other, word = make_value(rng), make_value(rng), rng.choice(WORDS)
    return rng.choice(
        [
            [f"{value!r}"],
            [f"{value!r}"],
            [f"x = {value!r}"],
            ["x"],
            [f"print({value!r}, {other!r})"],
            [f"print({word!r}); {value!r}"],
            [f"for item in [{value!r}, {word!r}, {other!r}]:", "    print(item)"],
            [f"print('top'); print('  ' + {word!r}); print('end')"],
            [f"raise {rng.choice(['ValueError', 'KeyError', 'OSError'])}({word!r})"],
            [f"int({word!r})"],
        ]
    )


class Console(code.InteractiveInterpreter):
    """This prints an exception as doctest shows it."""

    def showtraceback(self):
        error = sys.exception()
        message = f": {error}" if str(error) else ""
        print(*TRACEBACK, f"{type(error).__name__}{message}", sep="\n")


def make_session(rng):
    """Return true pairs of an input and its output."""
    console = Console()
    examples = []
    for source in [["x = 0"], *(make_statement(rng) for _ in range(rng.randint(1, 3)))]:
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            console.runsource("\n".join(source) + "\n")
        output = [line if line.strip() else "<BLANKLINE>" for line in stdout.getvalue().splitlines()]
        examples.append([source, output])
    return examples


def change_message(rng, line):
    kind, colon, message = line.partition(": ")
    cut = rng.randint(0, len(message))
    return [
        f"TypeError{colon}{message}",
        f"{kind[1:]}{colon}{message}",
        kind,
        f"{kind}: {message[:cut]}",
        f"{kind}: {message[:cut]}...",
        f"{kind}: ...{message[cut:]}x",
        f"{kind}: {message.swapcase()}",
    ]


def plant_fault(rng, examples):
    """Change one example at random. The change may happen to leave it true."""
    example = rng.choice(examples[1:])
    source, output = example
    if rng.random() < 0.3:
        source[0] += f"  # doctest: {rng.choice(FLAGS)}"
    if output[:2] == TRACEBACK:
        # The arena compares only an exception's type and message, and the type may not be a wildcard.
        example[1] = rng.choice([[], *([*TRACEBACK, line] for line in change_message(rng, output[-1]))])
        return
    row = rng.randrange(len(output)) if output else 0
    line = "".join(output[row : row + 1])
    # doctest takes `...` right below a prompt for a continuation line.
    start = rng.randint(row == 0, max(len(line), 1))
    end = rng.randint(start, max(len(line), 1))
    changed_lines = [
        [],
        [line, line],
        [line, rng.choice(WORDS).replace("#", "%")],  # The arena takes `# x` for a remark.
        [line, "<BLANKLINE>"],
        ["<BLANKLINE>", line],
        [line[:start] + line[start + 1 :]],
        [line[:start] + rng.choice("a1 ,.'") + line[start:]],
        [(line[:start] or "x") + "..." + line[end:]],
        [(line[:start] or "x") + "..." + line[end:] + "x"],
        [line.swapcase()],
        [line.replace("'", '"')],
        [line.replace("True", "1").replace("False", "0")],
        [f" {line}"],
        [repr(make_value(rng))],
    ]
    changed_outputs = [[], output[::-1], [*TRACEBACK, "ValueError: pear"], output[-1:]]
    if rng.random() < 0.8:
        example[1] = [*output[:row], *rng.choice(changed_lines), *output[row + 1 :]]
    else:
        example[1] = rng.choice(changed_outputs)


def write(examples):
    lines = []
    for source, output in examples:
        lines += [f">>> {source[0]}", *(f"... {line}" for line in source[1:])]
        lines += [line for line in output if line.strip()]
    return "\n".join(lines)


class ForgivingChecker(doctest.OutputChecker):
    """This is doctest's comparison, with the differences of layout that docs/pages.md lists."""

    def check_output(self, want, got, flags):
        if super().check_output(want, got, flags):
            return True
        want, got = (re.sub(r"(?m)[ \t]+$", "", text) for text in (want, got))
        # Indentation that all lines share, and layout inside brackets but outside strings.
        want, got = (self.narrow(text) for text in (want, got))
        return super().check_output(want, got, flags)

    def narrow(self, text):
        text = re.sub(r"(?m)^ ", "", text) if all(line[:1] == " " for line in text.splitlines()) else text
        return re.sub(r"(?s)[\[({].*[\])}]", self.narrow_brackets, text)

    def narrow_brackets(self, found):
        pieces = re.split(r"""('[^'\n]*'|"[^"\n]*")""", found[0])
        for index, piece in enumerate(pieces):
            if index % 2:
                pieces[index] = f"'{piece[1:-1]}'"
            else:
                pieces[index] = re.sub(r",(?=[\]}])", "", re.sub(r"\s*([^\w\s.])\s*", r"\1", piece))
        return "".join(pieces)


def passes_doctest(text, checker=None):
    """Run a session under doctest, with `...` as a wildcard unless the session turns that off."""
    test = doctest.DocTestParser().get_doctest(text, {}, "session", None, 0)
    runner = doctest.DocTestRunner(checker, optionflags=doctest.ELLIPSIS)
    return not runner.run(test, out=lambda _: None).failed


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_the_arena_fails_what_doctest_fails_and_passes_what_it_passes(run, seed):
    rng = random.Random(seed)
    texts = []
    for number in range(SESSIONS):
        examples = make_session(rng)
        if number % 5:
            plant_fault(rng, examples)
        texts.append(write(examples))
    sessions = [block("python", ">>> x")._replace(text=text, kind=BlockKind.SESSION) for text in texts]

    _, verdicts = run(*sessions)

    caught, missed, false_alarms = [], [], []
    for text, verdict in zip(texts, verdicts, strict=True):
        if verdict.failures:
            (false_alarms if passes_doctest(text) else caught).append(text)
        elif not passes_doctest(text, ForgivingChecker()):
            missed.append(text)
    assert "\n\n".join(missed) == ""
    assert "\n\n".join(false_alarms) == ""
    assert len(caught) > SESSIONS / 2
