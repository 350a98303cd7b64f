"""This module adds to a step what the worker needs to see all of its failures and its background jobs.

The worker's ERR trap sees most failures by itself. Nothing that is added here moves a line.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from arena.languages.common.reading import text_of
from arena.languages.common.syntax import Splice, descendants, insertion, splice
from arena.languages.shell.syntax import shell_tree
from arena.regex import Regex

if TYPE_CHECKING:
    from tree_sitter import Node

# The children of these nodes run one after another.
_SEQUENCES = (
    *("program", "compound_statement", "subshell", "command_substitution", "process_substitution"),
    *("if_statement", "while_statement"),
)
# The children of these also run in order, but the first does not directly follow the code before the node.
_BODIES = ("do_group", "elif_clause", "else_clause", "case_item")
_STATEMENT = Regex(r"(\w+_)?(command|statement)|variable_assignments?|pipeline|list|subshell")
_NEVER_LISTENS = Regex(r"[:\[]|cat|echo|exit|false|printf|read|seq|sleep|tail|test|touch|true")


def instrument(code: str) -> str:
    """Return `code` with the worker's hooks added. Code that the grammar cannot read is left as it is."""
    if not re.search(r"[|&?]", code) or shell_tree(code).has_error:
        return code
    nodes = list(descendants(shell_tree(code)))
    waits = any(node.type == "command_name" and text_of(node) == "wait" for node in nodes)
    splices = []
    for reader in dict.fromkeys(map(_find_reader, filter(_is_status, nodes))):
        if reader and reader.type != "program":
            splices.append(insertion(reader.start_byte, "__arena_forgive && :; "))
    for node in nodes:
        if node.type == "&":
            splices += _follow_job(node, is_awaited=waits)
    for node in nodes:
        if node.type in ("|", "|&") and "PIPESTATUS" not in code:
            splices += _expose_writer(node)
    return splice(code.encode(), splices)


def reads_previous_status(code: str) -> bool:
    """Return whether `code` begins by reading the exit code of the command before it."""
    if "?" not in code and "PIPESTATUS" not in code:
        return False
    root = shell_tree(code)
    for node in descendants(root):
        is_pipe_status = node.type == "variable_name" and text_of(node) == "PIPESTATUS"
        if (is_pipe_status or _is_status(node)) and _find_reader(node) == root:
            return True
    return False


def _is_status(node: "Node") -> bool:
    return node.type == "special_variable_name" and text_of(node) == "?"


def _find_reader(node: "Node") -> "Node | None":
    """Return the statement around `node`, a `$?`, if it reads the exit code of the statement before it.

    Return the root if the `$?` is in the first statement, and None if it reads some other exit code.
    """
    while node.parent:
        parent = node.parent
        previous = node.prev_named_sibling
        while previous and previous.type == "comment":
            previous = previous.prev_named_sibling
        if previous and parent.type in (*_SEQUENCES, *_BODIES):
            return node if _STATEMENT.fullmatch(previous.type) and _STATEMENT.fullmatch(node.type) else None
        if parent.type in (*_BODIES, "function_definition") or (previous and parent.type == "list"):
            return None
        node = parent
    return node


def _expose_writer(pipe: "Node") -> Iterator[Splice]:
    """Put braces around the command before a `|`. Only then does its failure set off the ERR trap."""
    pipeline = pipe.parent
    if not pipeline or pipeline.type != "pipeline" or _is_in_job(pipeline):
        return
    writer = pipe.prev_named_sibling
    if not writer and pipeline.parent and pipeline.parent.type == "heredoc_redirect":
        writer = pipeline.parent.parent
    # The grammar gives a redirection to the whole list or pipeline before it, and bash to its last command.
    while writer and writer.type in ("redirected_statement", "list", "pipeline"):
        if writer.type == "redirected_statement":
            writer = writer.child_by_field_name("body")
        else:
            writer = writer.named_children[-1]
    # In braces, `jobs` would list the jobs of a subshell. `echo` cannot fail.
    if writer and writer.type == "command" and not re.match(r"(echo|jobs|time|trap)(\s|$)", text_of(writer)):
        yield insertion(writer.start_byte, "{ ")
        yield insertion(pipe.start_byte, "; } ")


def _is_in_job(node: "Node | None") -> bool:
    """Return whether a node is in a background job.

    Braces there would put a subshell between `kill` and the program.
    """
    while node:
        if node.next_sibling and node.next_sibling.type == "&":
            return True
        node = node.parent
    return False


def _follow_job(ampersand: "Node", *, is_awaited: bool) -> Iterator[Splice]:
    """Tell the worker of a background job. Its output is kept apart, unless its own step waits for it."""
    job = ampersand.prev_named_sibling
    if not (job and ampersand.parent and ampersand.parent.type in (*_SEQUENCES, *_BODIES)):
        return
    if not _STATEMENT.fullmatch(job.type):
        return
    programs = [text_of(node) for node in descendants(job) if node.type == "command_name"]
    kind = "plain" if all(map(_NEVER_LISTENS.fullmatch, programs)) else "server"
    if is_awaited:
        yield insertion(ampersand.end_byte, f" __arena_started {kind};")
    else:
        yield insertion(job.start_byte, "__arena_route; { ")
        redirections = ">&$__arena_stdout 2>&$__arena_stderr 97>&96"
        yield insertion(ampersand.end_byte, f" }} {redirections}; __arena_started {kind};")
