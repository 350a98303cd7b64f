"""This module decides whether a block printed what a reader would see, given what went before it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from arena.judge.observations import Observation, Ran, UsedAsFile
from arena.judge.verdict import Verdict
from arena.pages.code import file_name_of, holds_commands, language_of
from arena.pages.model import Block
from arena.regex import Regex
from arena.result import BlockStatus
from arena.run.page.advice import advice_for
from arena.run.page.planning import split_block
from arena.run.page.protocol import support_of

_IDENTIFIER = Regex(r"(?<![\w.])[A-Za-z_]\w*")
_RECEIVER = Regex(r"(?<![\w.])[A-Za-z_]\w*(?=[.\[])")
_PATH_PART = Regex(r"[\w@+][\w.@+-]*|\.[\w][\w.@+-]*")
_QUOTED_PATH = Regex(r"""['"]([^\s'"]*(?:/[^\s'"]*|\w\.[A-Za-z]\w{0,5}))['"]""")
_QUOTED_WORD = Regex(r"""\(['"]([\w.@+-]+)['"]""")
# These programs and shell keywords keep no state. Any other program may keep some, as git does.
_STATELESS_WORDS = {
    *(
        "awk",
        "bash",
        "cat",
        "cut",
        "date",
        "expr",
        "false",
        "grep",
        "head",
        "ls",
        "node",
        "python",
        "python3",
    ),
    *("sed", "seq", "sh", "sort", "tail", "test", "tr", "true", "uniq", "wc"),
    *("do", "done", "else", "fi", "for", "if", "in", "then", "while"),
}
_ECHOED_TEXT = Regex(r"\b(?:echo|printf)\b((?:'[^']*'|\"[^\"]*\"|[^|;&<>\n])*)")
_LISTS_THE_DIRECTORY = Regex(r"(?m)(?:^|[;&|]\s*)(?:ls|tree|find|du|pwd)(?: +(?:-\S+|\.))* *(?:$|[;&|])")
_EVERYTHING = "*"


class Outcome(NamedTuple):
    """An outcome holds one block of a page, what a run observed of it, and the resulting verdict."""

    block: Block
    observations: Sequence[Observation]
    verdict: Verdict

    @property
    def run(self) -> Ran | None:
        return next((seen for seen in self.observations if isinstance(seen, Ran)), None)


class _UnrunCode(NamedTuple):
    """Unrun code, or a gap, is code that a reader would have run and that the arena did not finish."""

    block: Block
    code: str
    fate: str


def find_doubt(outcome: Outcome, earlier: Sequence[Outcome], preamble: str = "") -> str:
    """Return why the block's output may be wrong, or "". The block shares state with the `earlier` ones."""
    if outcome.run and outcome.run.after_restart:
        return "its interpreter was restarted, so it lacks what earlier blocks made"
    gaps = list(filter(None, map(_find_gap, [*earlier, outcome])))
    if not gaps:
        return ""
    language = language_of(outcome.block)
    code = _code_of(outcome.block)
    if holds_commands(outcome.block):
        variables, paths = set(re.findall(r"\$\{?([A-Za-z_]\w*)", code)), _shell_words(code)
    else:
        variables, paths = _variables_behind(outcome, earlier, preamble), _quoted_paths(code)
    for gap in gaps:
        words = {*_PATH_PART.findall(gap.code), *_PATH_PART.findall(file_name_of(gap.block))}
        shared = paths & words | _quoted_paths(gap.code) & set(_QUOTED_WORD.findall(code))
        if language_of(gap.block) == language:
            shared |= variables & set(_IDENTIFIER.findall(gap.code))
        if shared:
            return f"the block on line {gap.block.line} {gap.fate}, and it names {min(shared)} too"
        if _EVERYTHING in paths and (language_of(gap.block) == language or file_name_of(gap.block)):
            return f"the block on line {gap.block.line} {gap.fate}, and may have made files that this lists"
    return ""


def _find_gap(outcome: Outcome) -> _UnrunCode | None:
    block, verdict, run = outcome.block, outcome.verdict, outcome.run
    if verdict.raised:
        return _UnrunCode(block, _code_of(block), "failed")
    if verdict.status is BlockStatus.SKIPPED:
        return _UnrunCode(block, _code_of(block), "was skipped")
    if run is None:
        is_written = file_name_of(block) or any(isinstance(seen, UsedAsFile) for seen in outcome.observations)
        return None if is_written else _UnrunCode(block, _code_of(block), "was left out")
    if not run.omission:
        return None
    lines_run = {exchange.step.line for exchange in run.exchanges}
    steps_left = [step.code for step in split_block(block) if step.line not in lines_run]
    return _UnrunCode(block, "\n".join(steps_left), "ran only in part")


def _code_of(block: Block) -> str:
    return "\n".join(step.code for step in split_block(block))


def _variables_behind(outcome: Outcome, earlier: Sequence[Outcome], preamble: str) -> set[str]:
    """Return the variables that a block names, and the variables that the page used to define those."""
    language = language_of(outcome.block)
    defined_names = support_of(language).defined_names
    definitions = {preamble: defined_names(preamble)}
    for other in (*earlier, outcome):
        if other.run and language_of(other.block) == language:
            for exchange in other.run.exchanges:
                definitions[exchange.step.code] = defined_names(exchange.step.code)
    known = set().union(*definitions.values())

    def variables_in(code: str) -> set[str]:
        # An import line names a package, and uses no variable.
        code = re.sub(rf"(?m)^(?:{advice_for(language).import_line}).*", "", code)
        variables = known.intersection(_IDENTIFIER.findall(code))
        if _EVERYTHING in known:
            variables.update(_RECEIVER.findall(code))
        return variables

    variables = variables_in(_code_of(outcome.block))
    for code, defined in reversed(definitions.items()):
        if variables & defined:
            variables |= variables_in(code) - defined
    return variables


def _quoted_paths(code: str) -> set[str]:
    """Return the parts of each string in `code` that looks like a path."""
    return {part for path in _QUOTED_PATH.findall(code) for part in _PATH_PART.findall(path)}


def _shell_words(code: str) -> set[str]:
    """Return the words of shell code that may be paths, or programs that keep state."""

    def keep_substitutions(echo: re.Match[str]) -> str:
        return " ".join(re.findall(r"\$\([^)]*\)|`[^`]*`", echo[1]))

    commands = _ECHOED_TEXT.sub(keep_substitutions, code)
    words = set(_PATH_PART.findall(re.sub(r"(?<!\S)-\S+", "", commands)))
    words = {word for word in words - _STATELESS_WORDS if not word.isdigit()}
    if words:
        words.add("cd")
    if _LISTS_THE_DIRECTORY.search(commands):
        words.add(_EVERYTHING)
    return words
