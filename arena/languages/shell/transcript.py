"""This module splits a transcript into its commands and their output, whichever prompt it has."""

import re
from collections.abc import Sequence

import attrs

from arena.judge.observations import Step
from arena.languages.common.reading import split_at_prompts, text_of
from arena.languages.common.syntax import descendants
from arena.languages.shell import NAMED_PROMPT, VIRTUALENV
from arena.languages.shell.syntax import shell_tree
from arena.regex import Regex


def _prompt(sign: str) -> Regex:
    return Regex(rf"(?P<margin>\s*){VIRTUALENV}(?:{sign})(?: +(?P<code>.*))?")


_DOLLAR = _prompt(r"\$")
_NAMED = _prompt(NAMED_PROMPT)
_ARROW = _prompt("\u276f")
_PERCENT = _prompt("%")
_ANGLE = _prompt(">")
_ROOT = _prompt("#")
_COMMENT = Regex(r"\s*(#|//)( |$)")
# Comments often match this pattern, and commands seldom do.
_PROSE = Regex(r"^[^a-z./]|(^| )(an?|and|for|if|in|is|of|on|or|the|this|to|with|your?)( |$)|[:,]$")
# Only an interactive shell prints these.
_JOB_NOTICE = Regex(r"\[\d+\] *[+-]? +(\d+$|(\d+ +)?(?i:done|exit|killed|terminated)\b)|$")
_LONGEST_COMMAND = 200


def split_transcript(text: str) -> list[Step]:
    """Return a step for each prompt. There is none if what looks like a prompt may be something else."""
    lines = [line for line in text.split("\n") if line.strip()]
    prompt = _choose_prompt(lines)
    steps = split_at_prompts(text, prompt, _read_input)
    if prompt in (_ANGLE, _ROOT) and not all(_is_surely_command(step, prompt) for step in steps):
        return []
    return [_without_commentary(step, is_last=step is steps[-1]) for step in steps]


def _choose_prompt(lines: Sequence[str]) -> Regex:
    """Return the block's one kind of prompt. A line that starts with another kind is output."""
    first = next((line for line in lines if not _COMMENT.match(line)), "")
    for prompt in (_DOLLAR, _NAMED, _ARROW, _PERCENT):
        if prompt.fullmatch(first):
            return prompt
    for prompt in (_DOLLAR, _NAMED, _ARROW):
        if any(map(prompt.fullmatch, lines)):
            return prompt
    if _ANGLE.fullmatch(first):
        return _ANGLE
    return _ROOT if lines and _ROOT.fullmatch(lines[0]) else _DOLLAR


def _is_surely_command(step: Step, prompt: Regex) -> bool:
    """Return whether `step` is surely a command.

    What looks like a prompt may instead be a comment, a redirection or the prompt of another program.
    """
    if not step.code:
        return True
    if shell_tree(step.code).has_error or re.match(r"[\w.]+ ?(\(|= )|(const|let|var) ", step.code):
        return False
    if prompt is _ROOT:
        return not _PROSE.search(re.sub(r"""(["']).*?\1""", "", step.code.partition("\n")[0]))
    names_file = re.fullmatch(r"(?!\./)\S*[./$]\S*", step.code)
    return not names_file


def _without_commentary(step: Step, *, is_last: bool) -> Step:
    """Take the author's comments and the shell's notices about jobs out of a step's shown output."""
    shown = step.shown
    start = 0
    while start < len(shown):
        # Termynal's comments start with `//`. One that is not set apart may be the first line of a file.
        is_comment = start > 0 and shown[start].startswith("// ")
        if not (is_comment or _JOB_NOTICE.match(shown[start])):
            break
        start += 1
    if not "".join(shown[:start]).strip():
        start = 0
    end = len(shown)
    closing_comment = re.search(r"\n\n(// .*\n*)+\Z", "\n".join(shown))
    if closing_comment:
        end = max(start, end - closing_comment[0].count("\n"))
    while end > start:
        leads_to_prompt = not is_last and _COMMENT.match(shown[end - 1])
        if not (leads_to_prompt or _JOB_NOTICE.match(shown[end - 1])):
            break
        end -= 1
    return attrs.evolve(
        step, shown=shown[start:end], shown_line=step.shown_line + start, remarks=shown[end:] + step.remarks
    )


def _read_input(lines: Sequence[str], start: int, first: str) -> list[str]:
    """Return the lines of the command that starts at `start`, without their prompts.

    A command that never becomes complete ends at the first line that no backslash or here-document continues.
    """
    margin = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    code = [first]
    delimiter = _find_delimiter(first)
    shortest = None
    for number in range(start + 1, len(lines) + 1):
        is_continued = delimiter is not None or re.search(r"(?<!\\)(\\\\)*\\$", code[-1])
        if not is_continued:
            if not shell_tree("\n".join(code)).has_error:
                return code
            shortest = shortest or list(code)
        if number == len(lines):
            break
        is_prompt = _DOLLAR.fullmatch(lines[number]) or _NAMED.fullmatch(lines[number])
        if not is_continued and (is_prompt or len(code) > _LONGEST_COMMAND):
            break
        line = lines[number].removeprefix(margin)
        # Either every continuation line has the second prompt, or none has.
        if _has_second_prompt(lines[start + 1]) and _has_second_prompt(line):
            line = line[2:]
        code.append(line)
        if delimiter is None:
            delimiter = _find_delimiter(line)
        elif line.strip() == delimiter:
            delimiter = None
    return shortest or code


def _has_second_prompt(line: str) -> bool:
    return line.startswith("> ") or line == ">"


def _find_delimiter(line: str) -> str | None:
    """Return the word that ends the here-document which this line opens."""
    if "<<" in line:
        for node in descendants(shell_tree(line)):
            if node.type == "heredoc_start":
                return re.sub(r"""['"\\]""", "", text_of(node))
    return None
