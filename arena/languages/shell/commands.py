"""This module finds the programs that shell code would start, and the names that it defines."""

import fnmatch
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from arena.languages.common.launchers import LAUNCHER, replace_launcher
from arena.languages.common.reading import text_of
from arena.languages.common.syntax import Splice, descendants, splice
from arena.languages.shell.syntax import shell_tree
from arena.regex import Regex
from arena.run.page.protocol import NotRunnable

if TYPE_CHECKING:
    from tree_sitter import Node

Words = list[str | None]
"""These are the words of one command. None stands for a word that depends on a variable or a command."""

_BUILTINS = Regex(
    r"[:\[]|alias|break|cd|continue|declare|dirs|disown|echo|exit|export|false|getopts|help|jobs|kill|let"
    r"|local|mapfile|popd|printf|pushd|pwd|read|readarray|readonly|return|set|shift|shopt|test|times|true|type"
    r"|typeset|ulimit|umask|unalias|unset|wait"
)
# These start their first argument. `eval`, `source` and `trap` can start anything, so they count as programs.
_WRAPPERS = ("builtin", "command", "exec", "time", "coproc")


def find_commands(code: str, defined: set[str]) -> Iterator[Words]:
    """Yield each command in `code` that starts a program. Add its functions and aliases to `defined`."""
    root = shell_tree(code)
    nodes = list(descendants(root))
    if root.has_error or any(map(_hides_command, nodes)):
        raise NotRunnable("it is not clear which programs it starts")
    defined.update(text_of(node.named_children[0]) for node in nodes if node.type == "function_definition")
    for node in nodes:
        words = _words_of(node)
        if not words or words[:2] in (["command", "-v"], ["command", "-V"]):
            continue
        if words[0] == "alias":
            for word in words[1:]:
                alias, _, value = (word or "=$_").partition("=")
                yield from find_commands(value, defined)
                defined.add(alias)
        if words[0] in defined:
            continue
        while words and words[0] in _WRAPPERS:
            words = words[1:]
        if words and not _BUILTINS.fullmatch(words[0] or ""):
            yield words


def _words_of(node: "Node") -> Words:
    name = node.child_by_field_name("name") if node.type == "command" else None
    if not name:
        return []
    return [_unquote(part) for part in (name, *node.children_by_field_name("argument"))]


def _unquote(node: "Node") -> str | None:
    """Return what the shell makes of a word, unless that depends on a variable or a command."""
    word = text_of(node)
    if re.fullmatch(r"[\w./=:@%+,-]+", word):
        return word
    if any("expansion" in part.type or "substitution" in part.type for part in descendants(node)):
        return None
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return None


def _hides_command(node: "Node") -> bool:
    """Return whether a node is a here-document with backquotes, which the grammar does not look for there."""
    return node.type == "heredoc_redirect" and bool(re.match(r"<<-?\s*\w(?s:.*)(?<!\\)`", text_of(node)))


def is_allowed(words: Words, programs: Sequence[str]) -> bool:
    """Return whether a command starts with the words of an entry of `programs`, which may be globs."""
    for entry in programs:
        patterns = entry.split()
        if not 0 < len(patterns) <= len(words):
            continue
        pairs = zip(words, patterns, strict=False)
        if all(fnmatch.fnmatchcase(word or "\0", pattern) for word, pattern in pairs):
            return True
    return False


def without_launchers(code: str, keep: Sequence[str] = ()) -> str:
    """Remove prefixes such as `uv run` and `npx`, unless `keep` has the launcher's name."""
    if not LAUNCHER.search(code):
        return code
    splices = []
    for node in descendants(shell_tree(code)):
        if node.type != "command_name" or text_of(node) in keep:
            continue
        found = LAUNCHER.match(code.encode()[node.start_byte :].decode())
        if found:
            splices.append(Splice(node.start_byte, node.start_byte + found.end(), replace_launcher(found)))
    return splice(code.encode(), splices)


def defined_names(code: str) -> set[str]:
    """Return the functions, aliases and variables that `code` defines."""
    names = set()
    for node in descendants(shell_tree(code)):
        if node.type in ("function_definition", "variable_assignment"):
            names.add(text_of(node.named_children[0]))
        words = _words_of(node)
        if words[:1] in (["alias"], ["read"]):
            names.update(word.partition("=")[0] for word in words[1:] if word)
    return names
