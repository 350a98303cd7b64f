"""This module parses YAML blocks. It builds no values, so an unknown tag or anchor is no error."""

import textwrap

from arena.judge.observations import Diagnostic, Parsed, Unchecked
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, syntax_error

_TEMPLATE = Regex(r"\{\{|\{%|<%|\$\{")
_ELISION = Regex(r"(?:^|\s)(?:\.\.\.|…|\[\.\.\.\])(?:\s|$)|<[A-Za-z][\w -]*>")


def _parse(text: str) -> Diagnostic:
    text = textwrap.dedent(text)
    error = _find_error(text)
    if error is None:
        return Parsed()
    if _TEMPLATE.search(text):
        return Unchecked("it is a template")
    if _ELISION.search(text):
        return Unchecked("it leaves parts out")
    if text.lstrip("\n")[:1].isspace():
        return Unchecked("it starts in the middle of a document")
    return error


def _find_error(text: str) -> Diagnostic | None:
    import yaml

    try:
        for _ in yaml.parse(text, yaml.SafeLoader):
            pass
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        return syntax_error(error.problem or "it is not YAML", min(line, text.count("\n")) + 1)
    except yaml.YAMLError as error:
        return syntax_error(str(error).partition("\n")[0], 1)
    return None


BLOCKS = BlockSupport(parse=lambda texts: [_parse(text) for text in texts])
