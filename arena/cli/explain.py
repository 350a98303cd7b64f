"""`arena explain` prints what a code means and its usual fix, or the rules and edge cases of a topic."""

import argparse
import shutil
import textwrap

from arena.errors import ArenaError, did_you_mean
from arena.explanations import read_explanations, read_topics
from arena.text import one_line

_WIDEST_TEXT = 100
_NARROWEST_TEXT = 20


def configure_explain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="CODE",
        help="a code such as fails-open, or a topic such as shards (default: list them all)",
    )


def explain_command(args: argparse.Namespace) -> int:
    codes = {code.value: paragraphs for code, paragraphs in read_explanations().items()}
    topics = read_topics()
    if args.name is None:
        _print_index("Codes:", codes)
        _print_index("\nTopics:", topics)
        return 0
    explanations = codes | topics
    # The console prints a colon after a code, which is easily copied with it.
    name = args.name.lower().replace("_", "-").removesuffix(":")
    if name not in explanations:
        raise ArenaError(f'unknown code or topic "{one_line(args.name)}".{did_you_mean(name, explanations)}')
    meaning, *details = explanations[name]
    print("\n\n".join(_wrap(paragraph) for paragraph in [f"{name}: {meaning}", *details]))
    return 0


def _print_index(heading: str, explanations: dict[str, list[str]]) -> None:
    print(heading)
    width = max(map(len, explanations))
    for name, paragraphs in sorted(explanations.items()):
        print(f"  {name:{width}}  {paragraphs[0]}")


def _wrap(paragraph: str) -> str:
    """Wrap a paragraph to the terminal. The items of a list get a hanging indent."""
    width = min(shutil.get_terminal_size().columns - 1, _WIDEST_TEXT)
    width = max(width, _NARROWEST_TEXT)
    indent = ""
    if paragraph.startswith("- "):
        indent = "  "
    lines = []
    for item in paragraph.splitlines():
        lines += textwrap.wrap(item, width, subsequent_indent=indent, break_on_hyphens=False)
    return "\n".join(lines)
