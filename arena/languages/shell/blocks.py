"""Shell scripts and `$` transcripts, in one bash. tree-sitter finds the programs that they would start."""

import contextlib
import fnmatch
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from arena.judge.observations import Diagnostic, Parsed, Rejected, Step, Unchecked
from arena.judge.status import FRAGMENT
from arena.languages._reading import parse_tree, split_at_prompts, text_of, walk
from arena.pages.model import Block
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings, syntax_error

if TYPE_CHECKING:
    from tree_sitter import Node

_PROMPT = re.compile(r"(?P<margin>\s*)(?:\([\w.-]+\) )?\$(?: +(?P<code>.*))?")
_PLACEHOLDER = re.compile(
    r"<[A-Za-z](?:[\w .:/|@-]*[\w.])?>"
    r"|(?<!\S)\[-{0,2}[A-Za-z][\w .|=-]+(?:\[[^\n\]]*\])?\](?:\.\.\.)?(?!\S)"
    r"|(?<!\S)(?:\.\.\.|…)(?!\S)"
)
_QUOTED = ("string", "raw_string", "ansi_c_string", "heredoc_body", "comment")
_BUILTINS = re.compile(
    r"[:\[]|alias|break|cd|continue|declare|dirs|disown|echo|exit|export|false|getopts|help|jobs|kill|let"
    r"|local|mapfile|popd|printf|pushd|pwd|read|readarray|readonly|return|set|shift|shopt|test|times|true|type"
    r"|typeset|ulimit|umask|unalias|unset|wait"
)
# These start their first argument. `eval`, `source` and `trap` can start anything, so they count as programs.
_WRAPPERS = ("builtin", "command", "exec", "time", "coproc")
_LONGEST_COMMAND = 200


def _tree(code: str) -> "Node":
    return parse_tree("tree_sitter_bash", "language", code + "\n")


def _placeholder(code: str) -> str | None:
    """The first `<name>`, `[flags]` or `...` outside quotes."""
    if not _PLACEHOLDER.search(code):
        return None
    bare = bytearray(code.encode() + b"\n")
    for node in walk(_tree(code)):
        if node.type in _QUOTED:
            bare[node.start_byte : node.end_byte] = b"\0" * (node.end_byte - node.start_byte)
    found = _PLACEHOLDER.search(bare.decode())
    return found[0] if found else None


def _parse(text: str) -> Diagnostic:
    if placeholder := _placeholder(text):
        return Unchecked(f"it has the placeholder {placeholder}")
    if not (error := _error(text)):
        return Parsed()
    if not all(_error(f"{opening}\n{text}\n{ending}") for opening, ending in _COMPLETIONS):
        return Parsed(is_fragment=True)
    return error


_COMPLETIONS = (("case _ in", "esac"), ("if :; then :", "fi"))


def _error(text: str) -> Diagnostic | None:
    command = ["bash", "--norc", "-n", "-O", "extglob"]
    # Messages in English, and no BASH_ENV.
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    done = subprocess.run(command, input=f"{text}\n".encode(), capture_output=True, env=env)
    if not done.returncode:
        return None
    said = done.stderr.decode(errors="replace")
    found = re.search(r"line (\d+): (?!warning)(.*)", said)
    if not found:
        return Unchecked(f"bash could not read it: {said.strip()}")
    return syntax_error(re.sub(r" on line \d+", "", found[2]), min(int(found[1]), text.count("\n") + 1))


def _read_input(lines: Sequence[str], start: int, first: str) -> list[str]:
    """Take lines until the command is complete. One that never is ends at its last backslash."""
    code, delimiter, shortest = [first], _here_document(first), None
    for number in range(start + 1, len(lines) + 1):
        if delimiter is None and not re.search(r"(?<!\\)(\\\\)*\\$", code[-1]):
            if not _tree("\n".join(code)).has_error:
                return code
            shortest = shortest or list(code)
            if number < len(lines) and (_PROMPT.fullmatch(lines[number]) or len(code) > _LONGEST_COMMAND):
                break
        if number < len(lines):
            line = lines[number].removeprefix(lines[start][: len(lines[start]) - len(lines[start].lstrip())])
            # Either every continuation line has the second prompt, or none has.
            code.append(
                line[2:] if _has_second_prompt(lines[start + 1]) and line[:2] in ("> ", ">") else line
            )
            if delimiter is None:
                delimiter = _here_document(code[-1])
            elif code[-1].strip() == delimiter:
                delimiter = None
    return shortest or code


def _has_second_prompt(line: str) -> bool:
    return line.startswith("> ") or line == ">"


def _here_document(line: str) -> str | None:
    """The word that ends the here-document which this line opens."""
    if "<<" not in line:
        return None
    starts = (text_of(node) for node in walk(_tree(line)) if node.type == "heredoc_start")
    return next((re.sub(r"""['"\\]""", "", word) for word in starts), None)


def _split(text: str) -> list[Step]:
    return split_at_prompts(text, _PROMPT, _read_input)


def _statements(script: str) -> list[Step]:
    """A script's top-level commands, so that the first to fail is the one that is blamed."""
    root, lines = _tree(script), script.split("\n")
    if root.has_error:
        return [Step(code=script)]
    starts, end = [], -1
    for node in root.named_children:
        if node.type != "comment" and node.start_point.row > end:
            starts.append(node.start_point.row)
        end = node.end_point.row - (node.end_point.column == 0)
    ends = [*starts[1:], len(lines)]
    return [Step(code="\n".join(lines[a:b]), line=a) for a, b in zip(starts, ends, strict=False)]


def _word(node: "Node") -> str | None:
    """What the shell makes of a word, unless that depends on a variable or a command."""
    if any("expansion" in part.type or "substitution" in part.type for part in walk(node)):
        return None
    try:
        return "".join(shlex.split(text_of(node)))
    except ValueError:
        return None


def _commands(code: str, defined: set[str]) -> Iterator[list[str | None]]:
    """The words of each command in `code`. The functions and aliases that it makes are added to `defined`."""
    root = _tree(code)
    nodes = list(walk(root))
    if root.has_error or any(map(_hides_command, nodes)):
        raise NotRunnable("it is not clear which programs it starts")
    defined.update(text_of(node.named_children[0]) for node in nodes if node.type == "function_definition")
    for node in nodes:
        if node.type != "command" or not (name := node.child_by_field_name("name")):
            continue
        words = [_word(part) for part in (name, *node.children_by_field_name("argument"))]
        if words[:2] in (["command", "-v"], ["command", "-V"]):
            continue
        if words[0] == "alias":
            for alias, _, value in ((word or "=$_").partition("=") for word in words[1:]):
                yield from _commands(value, defined)
                defined.add(alias)
        if words[0] in defined:
            continue
        while words and words[0] in _WRAPPERS:
            words = words[1:]
        if words and not _BUILTINS.fullmatch(words[0] or ""):
            yield words


def _hides_command(node: "Node") -> bool:
    """The grammar does not look for backquotes in a here-document."""
    return node.type == "heredoc_redirect" and bool(re.match(r"<<-?\s*\w(?s:.*)(?<!\\)`", text_of(node)))


@attrs.define
class _Runner:
    settings: Settings
    defined: set[str] = attrs.field(factory=set)
    """The functions and aliases of the preamble and of the blocks that were let through."""

    def __attrs_post_init__(self) -> None:
        with contextlib.suppress(NotRunnable):
            list(_commands(self.settings.preamble.get("shell", ""), self.defined))

    def command(self, token: str) -> Sequence[str]:
        return ["bash", "--norc", "-c", (Path(__file__).with_name("worker.bash")).read_text(), "bash", token]

    def steps(self, block: Block) -> list[Step]:
        steps = _split(block.text) if block.has_prompts else _statements(block.text)
        steps = [attrs.evolve(step, code=self.settings.replaced(step.code)) for step in steps]
        defined = set(self.defined)
        for step in steps:
            if placeholder := _placeholder(step.code):
                raise NotRunnable(f"it has the placeholder {placeholder}")
            if _tree(step.code).has_error and (parsed := _parse(step.code)) != Parsed():
                if isinstance(parsed, Rejected):
                    raise NotRunnable(attrs.evolve(parsed, line=step.line + parsed.line))
                raise NotRunnable(parsed if isinstance(parsed, Unchecked) else FRAGMENT)
            for words in _commands(step.code, defined):
                if words[0] is None:
                    raise NotRunnable("it starts a program whose name is not written out")
                if not any(_allows(entry, words) for entry in self.settings.programs):
                    raise NotRunnable(f"it starts {words[0]}, which is not in `programs`")
        self.defined = defined
        shown = [bool(step.shown) and "$?" in step.code for step in steps[1:]]
        return [
            attrs.evolve(step, status_is_shown=it) for step, it in zip(steps, [*shown, False], strict=False)
        ]

    def request(self, step: Step, name: str) -> bytes:
        return f"{name}\0{step.code}\0".encode()


def _allows(entry: str, words: Sequence[str | None]) -> bool:
    """An entry of `programs` is the first words of a command, each of which may be a glob."""
    patterns = entry.split()
    pairs = zip(words, patterns, strict=False)
    return 0 < len(patterns) <= len(words) and all(fnmatch.fnmatchcase(a or "\0", b) for a, b in pairs)


BLOCKS = BlockSupport(parse=lambda texts: [_parse(text) for text in texts], split=_split, runner=_Runner)
