"""This module turns SQL blocks and psql sessions into steps for one psql, which `worker.py` drives."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import attrs

from arena.judge.observations import Rejected, Step
from arena.judge.status import FRAGMENT
from arena.languages.common.reading import split_at_prompts
from arena.languages.sql.statements import SqlStatement, split_statements
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings

_PROMPT = Regex(r"(?P<margin>\s*)\w*=[*!]?[#>](?: (?P<code>.*))?")
_SECOND_PROMPT = Regex(r"""\s*\w*[-('"$*][*!]?[#>](?: (.*))?""")
# This matches an ellipsis, a <name>, the [ OPTION ] or { A | B } of a synopsis, or a driver's parameter.
_PLACEHOLDER = Regex(r"\.\.\.|…|<[A-Za-z][\w -]*\w>|\[ [A-Z]{2}|\{|%\(?\w*\)?s\b|[(,=]\s*(?:\?|:\w+)")
_PARAMETER = Regex(r"(?<![\w$])\$\d+")
_DECLARES_PARAMETERS = Regex(r"(prepare|create|explain)\b|.*\\bind", re.IGNORECASE | re.DOTALL)
_CLAUSE = Regex(
    r"(from|where|group|order|having|limit|offset|join|left|inner|on|and|or|using|returning|case)\b", re.I
)
_NEEDS_PERSON_OR_SHELL = Regex(r"\\(!|e|edit|ef|ev|password|prompt|watch)(?!\w)")
# These statements end a transaction, refuse to run in one, or mean something else there.
_UNWRAPPABLE = Regex(
    r"(begin|start|commit|end|rollback|abort|savepoint|release|prepare\s+transaction|vacuum|cluster|reindex"
    r"|call|do|discard|listen|notify|lock|declare|set\s+(local|transaction|constraints)|\\c"
    r"|(create|drop|alter)\s+(database|tablespace|subscription|system|type))\b"
    r"|.*\b(concurrently|on\s+commit)\b",
    re.IGNORECASE | re.DOTALL,
)


def _read_input(lines: Sequence[str], start: int, first: str) -> list[str]:
    """Return the lines of one input, without their prompts.

    The input goes on through psql's continuation prompts, or else up to the end of the statement.
    """
    code = [first]
    for line in lines[start + 1 :]:
        continued = _SECOND_PROMPT.fullmatch(line)
        if continued:
            code.append(continued[1] or "")
            continue
        statements = list(split_statements("\n".join(code)))
        is_complete = not statements or (statements[-1].is_ended and not statements[-1].lacks)
        if is_complete or _PROMPT.fullmatch(line):
            break
        code.append(line.removeprefix(">> "))
    return code


def _split(text: str) -> list[Step]:
    return [attrs.evolve(step, is_table=True) for step in split_at_prompts(text, _PROMPT, _read_input)]


def _check_runnable(statement: SqlStatement, line: int) -> None:
    """Raise NotRunnable for a statement that the page cannot mean to be run as it stands."""
    is_meta = statement.bare.startswith("\\")
    placeholder = _PLACEHOLDER.search(statement.bare)
    if not placeholder and not _DECLARES_PARAMETERS.match(statement.bare):
        placeholder = _PARAMETER.search(statement.bare)
    if placeholder and not is_meta:
        raise NotRunnable(f"it has the placeholder {placeholder[0].strip('(,= ')}")
    command = _NEEDS_PERSON_OR_SHELL.search(statement.bare)
    if command:
        raise NotRunnable(f"{command[0]} needs a person or starts a program")
    if _CLAUSE.match(statement.bare):
        raise NotRunnable(FRAGMENT)
    if statement.lacks == "its data":
        raise NotRunnable("it reads data that the page does not show")
    if statement.lacks:
        raise NotRunnable(Rejected(f"the statement lacks {statement.lacks}", line + statement.line))


def _can_wrap(block: Block, statements: Sequence[SqlStatement]) -> bool:
    """Return whether the block can run in a transaction of its own, which a failure rolls back."""
    expects_error = block.fails or (block.shown_output and "ERROR" in block.shown_output.text)
    if expects_error or len(statements) < 2:
        return False
    return not any(_UNWRAPPABLE.match(statement.bare) for statement in statements)


@attrs.frozen
class PsqlRunner:
    settings: Settings

    def command(self, token: str) -> Sequence[str]:
        return [sys.executable, "-I", "-S", str(Path(__file__).with_name("worker.py")), token]

    def steps(self, block: Block) -> list[Step]:
        if block.has_prompts:
            return self._session_steps(block)
        statements = list(split_statements(self.settings.replaced(block.text)))
        steps = []
        for statement in statements:
            _check_runnable(statement, 0)
            steps.append(Step(code=statement.text, line=statement.line, echo=True, is_table=True))
        if not _can_wrap(block, statements):
            return steps
        # The worker hides what psql prints for a step that has no echo.
        return [Step(code="BEGIN"), *steps, Step(code="COMMIT", line=steps[-1].line, is_table=True)]

    def _session_steps(self, block: Block) -> list[Step]:
        steps = []
        for step in _split(block.text):
            code = self.settings.replaced(step.code)
            for statement in split_statements(code):
                _check_runnable(statement, step.line)
            steps.append(attrs.evolve(step, code=code))
        return steps

    def request(self, step: Step, name: str) -> bytes:
        statements = []
        for statement in split_statements(step.code):
            statements.append(statement.text if statement.is_ended else f"{statement.text}\n;")
        return json.dumps({"name": name, "statements": statements, "echo": step.echo}).encode() + b"\n"


BLOCKS = BlockSupport(split=_split, runner=PsqlRunner)
