"""Make blocks without a page."""

import textwrap
from pathlib import Path

from arena.pages.model import Block, BlockKind


def block(language, text, *, file="", output=None, **fields):
    text = textwrap.dedent(text).strip("\n")
    kind = {">>>": BlockKind.SESSION, "$": BlockKind.TRANSCRIPT}.get(text.split(" ")[0], BlockKind.PROGRAM)
    if output is not None:
        fields["shown_output"] = Block(Path("page.md"), 99, "text", BlockKind.OUTPUT, output, follows=True)
    return Block(Path("page.md"), 1, language, kind, text, title=file, **fields)
