"""This module knows the labels that pages give to blocks, and decides what kind of text a block holds."""

import re
from typing import NamedTuple

from arena.language import Language, all_languages
from arena.pages.model import BlockKind
from arena.plugins import cached
from arena.regex import Regex

# These labels have no directory in arena/languages/. Each entry has a usual name, and then its aliases.
_OTHER_LABELS = {
    BlockKind.PROGRAM: (
        "jsx, tsx, kotlin kt kts, ruby rb, php, perl, lua, r, julia jl, scala, fish, powershell ps1 pwsh"
    ),
    BlockKind.OUTPUT: "text txt none plain plaintext output out stdout stderr log ansi pytb py3tb diff patch",
    BlockKind.CONFIG: (
        "jsonc, json5, jsonl ndjson, ini cfg dosini, conf config, xml, properties, "
        "env dotenv, hcl, nginx, csv, gitignore, editorconfig"
    ),
    BlockKind.PROSE: "markdown md, mdx, rst rest restructuredtext, asciidoc adoc, math latex tex",
    BlockKind.PICTURE: "mermaid, dot graphviz, plantuml puml uml, svgbob bob, ditaa, d2, svg, tree, ascii",
}
_LEADING_COMMENTS = r"(?:\s*+#.*\n)*+\s*+"
_BOX_DRAWING = Regex(r"[\u2500-\u257f]{2}|\+--+\+")
_ANNOUNCES_OUTPUT = Regex(r"\b(?:outputs?|prints?|printed|results?|displays?|you(?:'ll| \w+)? see)\b", re.I)


class _Label(NamedTuple):
    usual_name: str
    kind: BlockKind


@cached
def _labels() -> dict[str, _Label]:
    labels: dict[str, _Label] = {}
    for kind, entries in _OTHER_LABELS.items():
        for entry in entries.split(","):
            names = entry.split()
            labels |= dict.fromkeys(names, _Label(names[0], kind))
    for language in all_languages().values():
        kind = BlockKind.CONFIG if language.is_data else BlockKind.PROGRAM
        labels |= dict.fromkeys((language.name, *language.aliases), _Label(language.name, kind))
        prompts = language.prompts
        if prompts and prompts.labels:
            labels |= dict.fromkeys(prompts.labels, _Label(prompts.labels[0], BlockKind(prompts.kind)))
    return labels


def is_known(label: str) -> bool:
    return label in _labels()


def is_source(name: str) -> bool:
    """Return whether a label, or a file's suffix, is that of programs or configuration."""
    return is_known(name) and _labels()[name].kind in (BlockKind.PROGRAM, BlockKind.CONFIG)


@cached
def canonical(label: str) -> str:
    """Return the usual name for a label, which may be an alias."""
    if is_known(label):
        return _labels()[label].usual_name
    return label


def announces_output(prose: str) -> bool:
    return bool(_ANNOUNCES_OUTPUT.search(prose))


@cached
def session_language(label: str, text: str) -> str:
    """Return the language whose interactive session a block shows, or an empty string if it shows none."""
    name = canonical(label)
    labelled = _language_with_prompts(label)
    # Pages give the labels of a terminal to the session of any program that runs in one.
    is_terminal = bool(labelled and labelled.prompts and labelled.prompts.kind == "transcript")
    for language in all_languages().values():
        prompts = language.prompts
        if not prompts:
            continue
        may_be_session = name in ("", "text", language.name) or (is_terminal and bool(language.services))
        if may_be_session and re.match(_LEADING_COMMENTS + prompts.start, text):
            return language.name
    if not (labelled and labelled.prompts):
        return ""
    if label in labelled.prompts.labels or re.match(
        _LEADING_COMMENTS + labelled.prompts.labelled_start, text
    ):
        return labelled.name
    return ""


@cached
def _language_with_prompts(label: str) -> Language | None:
    """Return the language that `label` names, or whose sessions it names, if that language has prompts."""
    for language in all_languages().values():
        if language.prompts and (label in language.prompts.labels or canonical(label) == language.name):
            return language
    return None


def kind_of(label: str, text: str, introduction: str = "") -> BlockKind:
    """Return the kind of text that a block holds. A doubtful block is a program, so that it counts as code.

    `introduction` is the line before the block.
    """
    session = all_languages().get(session_language(label, text))
    if session and session.prompts:
        return BlockKind(session.prompts.kind)
    name, kind = _labels().get(label, (label, BlockKind.PROGRAM))
    if name in ("", "text") and _BOX_DRAWING.search(text):
        return BlockKind.PICTURE
    if not name and announces_output(introduction):
        return BlockKind.OUTPUT
    return kind
