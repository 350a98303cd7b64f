"""`arena explain`: what a code means, its edge cases and the usual fix."""

import argparse
import shutil
import textwrap

from arena.codes import Code
from arena.errors import ArenaError, did_you_mean
from arena.explanations import read_explanations
from arena.text import one_line

_WIDEST_TEXT = 100


def configure_explain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="such as fails-open (default: list them all)")


def explain_command(args: argparse.Namespace) -> int:
    explanations = read_explanations()
    if args.code is None:
        width = max(map(len, explanations))
        for code, paragraphs in sorted(explanations.items()):
            print(f"{code:{width}}  {paragraphs[0]}")
        return 0
    # The console prints a colon after a code, which is easily copied with it.
    name = args.code.lower().replace("_", "-").removesuffix(":")
    if name not in explanations:
        raise ArenaError(f'unknown code "{one_line(args.code)}".{did_you_mean(name, explanations)}')
    width = min(shutil.get_terminal_size().columns - 1, _WIDEST_TEXT)
    meaning, *details = explanations[Code(name)]
    paragraphs = [f"{name}: {meaning}", *details]
    print("\n\n".join(textwrap.fill(text, max(width, 20), break_on_hyphens=False) for text in paragraphs))
    return 0
