"""This module turns Redis sessions, and blocks with a command on each line, into steps for `worker.py`."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import attrs

from arena.judge.observations import Step
from arena.languages.common.reading import split_at_prompts
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings

_PROMPT = Regex(
    r"(?P<margin>\s*)(?:redis|valkey|(?:redis )?[\w.-]+:\d+)?(?:\[\d+\])?(?:\(TX\))?>(?: +(?P<code>.*))?"
)
_QUOTED = Regex(r""""(?:[^"\\]|\\.)*"|'[^']*'""")
_PLACEHOLDER = Regex(r"(?<!\S)(?:\.\.\.|…|<[A-Za-z][\w -]*>|\[[A-Za-z][\w |.]*\])(?!\S)")
_NEVER_RETURNS = Regex(r"([ps]?subscribe|monitor|p?sync|shutdown)\b", re.IGNORECASE)


def _read_input(lines: Sequence[str], start: int, first: str) -> list[str]:
    return [first]


def _split(text: str) -> list[Step]:
    return split_at_prompts(text, _PROMPT, _read_input)


def _one_command_a_line(text: str) -> list[Step]:
    lines = enumerate(text.split("\n"))
    return [Step(code=line.strip(), line=number, echo=True) for number, line in lines]


def _is_command(step: Step) -> bool:
    return bool(step.code.strip()) and not step.code.startswith(("#", "//"))


@attrs.frozen
class RedisRunner:
    settings: Settings

    def command(self, token: str) -> Sequence[str]:
        return [sys.executable, "-I", "-S", str(Path(__file__).with_name("worker.py")), token]

    def steps(self, block: Block) -> list[Step]:
        written = _split(block.text) if block.has_prompts else _one_command_a_line(block.text)
        steps = []
        for step in filter(_is_command, written):
            code = self.settings.replaced(step.code)
            placeholder = _PLACEHOLDER.search(_QUOTED.sub("_", code))
            if placeholder:
                raise NotRunnable(f"it has the placeholder {placeholder[0]}")
            if _NEVER_RETURNS.match(code):
                raise NotRunnable(f"{code.split()[0]} never returns to the prompt")
            steps.append(attrs.evolve(step, code=code))
        return steps

    def request(self, step: Step, name: str) -> bytes:
        commands = [command.code for command in _one_command_a_line(step.code) if _is_command(command)]
        return json.dumps(commands).encode() + b"\n"


BLOCKS = BlockSupport(split=_split, runner=RedisRunner)
