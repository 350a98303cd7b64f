"""This dialect reads Sphinx's directives as MyST writes them: ```{name} argument, with options in YAML.

Only a subset of YAML is understood.
"""

import json
import re

from arena.pages.dialects import markdown, sphinx
from arena.pages.model import MARKDOWN_SUFFIXES, Broken
from arena.pages.page import Dialect, Page
from arena.pages.regions import Lines, dedent, texts_of
from arena.regex import Regex

_OPTION = Regex(r"([^\s:]+)\s*:(?:\s+|$)")
_QUOTED = Regex(r"""(?:"((?:[^"\\]|\\.)*+)"|'((?:[^']|'')*+)')(?:\s+#.*)?""")


def _read(page: Page) -> None:
    for element in markdown.elements(page):
        if element.kind != "fence":
            continue
        directive = markdown.directive_of(element.info)
        if not directive:
            continue
        name, argument = directive
        body = markdown.body_of(page, element)
        if name == "eval-rst":
            page.nested(body, ".rst").read()
        else:
            line, _ = page.lines[element.start]
            sphinx.read(page, _parse_call(line, name, argument, body))


def _parse_call(line: int, name: str, argument: str, body: Lines) -> sphinx.DirectiveCall:
    option_lines, taken = markdown.split_options(texts_of(body))
    options = {}
    fault = ""
    try:
        options = _parse_options(option_lines)
    except Broken as error:
        fault = str(error)
    for _, text in body[taken:]:
        stray = text.strip()
        if stray and not fault:
            fault = f'{name} takes no content, but has "{stray}". Options come first, with no blank line'
    return sphinx.DirectiveCall(line, name, argument, options, body[taken:], fault)


def _parse_options(lines: list[str]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    current = None
    for text in lines:
        option = _OPTION.match(text)
        if option:
            current = [text[option.end() :].strip()]
            values[option[1]] = current
        elif current is not None and not text[:1].strip():
            current.append(text)
        elif text.strip() and not text.startswith("#"):
            raise Broken(f'expected an option, as in ":lines: 1-5", found "{text}"')
    return {name: _parse_scalar(name, first, dedent(rest)) for name, (first, *rest) in values.items()}


def _parse_scalar(name: str, first: str, rest: list[str]) -> str:
    """Parse the YAML value of an option, which starts with `first` and goes on in the lines of `rest`."""
    if re.fullmatch(r"[|>][-+]?", first):
        separator = "\n" if first.startswith("|") else " "
        text = separator.join(rest).rstrip()
        if first.endswith("-"):
            return text
        return f"{text}\n"
    text = " ".join(filter(None, [first, *map(str.strip, rest)]))
    if text.startswith("#"):
        raise Broken(
            f'the value of "{name}" starts with #, so MyST drops it as a comment. Put it in quote marks'
        )
    if not text.startswith(("'", '"')):
        return re.split(r"\s#", text)[0].rstrip()
    quoted = _QUOTED.fullmatch(text)
    if quoted:
        double_quoted, single_quoted = quoted.groups()
        if double_quoted is None:
            return single_quoted.replace("''", "'")
        try:
            return str(json.loads(f'"{double_quoted}"', strict=False))
        except ValueError:
            pass
    raise Broken(f'the value of "{name}" is not a well-formed quoted string: {text}')


_SIGNS = (r"\{(?i:(?:literal)?include|eval-rst)\}",)
DIALECT = Dialect(suffixes=MARKDOWN_SUFFIXES, signs=_SIGNS, inline=True, read=_read, quotes=False)
