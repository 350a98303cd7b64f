"""This module reads the explanations of codes and topics, for `arena explain` and the generated reference.

A code is explained by its docstring in `arena.codes`. A topic is explained by the module that implements it:
its text is the end of that module's docstring, from the paragraph that `_TOPIC_OPENING` matches.
"""

import ast
import functools
import inspect
import itertools
import re
from pathlib import Path

from arena.codes import Code
from arena.regex import Regex

_TOPIC_OPENING = Regex(r"^Explained as `([a-z-]+)`: ", re.MULTILINE)


@functools.cache
def read_explanations() -> dict[Code, list[str]]:
    """Return each code's paragraphs. The first gives its meaning.

    Python does not keep the docstring of an enum's member, so they are read from the source.
    """
    [definition] = ast.parse(inspect.getsource(Code)).body
    assert isinstance(definition, ast.ClassDef)
    explanations = {}
    for statement, following in itertools.pairwise(definition.body):
        match statement, following:
            case ast.Assign(value=ast.Constant(str(value))), ast.Expr(ast.Constant(str(docstring))):
                explanations[Code(value)] = _split_paragraphs(inspect.cleandoc(docstring))
    return explanations


@functools.cache
def read_topics() -> dict[str, list[str]]:
    """Return each topic's paragraphs, in the order of their names. The first says what the topic covers."""
    topics = {}
    for module in Path(__file__).parent.rglob("*.py"):
        source = module.read_text(encoding="utf-8")
        if not _TOPIC_OPENING.search(source):
            continue
        docstring = ast.get_docstring(ast.parse(source)) or ""
        _, name, text = _TOPIC_OPENING.split(docstring)
        topics[name] = _split_paragraphs(text)
    return dict(sorted(topics.items()))


def _split_paragraphs(text: str) -> list[str]:
    """Return the paragraphs of `text`, unwrapped. A list is one paragraph, with a line for each item."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        items = re.split(r"\n(?=- )", paragraph)
        paragraphs.append("\n".join(" ".join(item.split()) for item in items))
    return paragraphs
