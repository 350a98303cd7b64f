"""Read a Markdown page in every dialect at once: no two spell a directive alike."""

from arena.quotes.dialects import blocks, native
from arena.quotes.dialects.page import Lines, Page


def read(page: Page, lines: Lines) -> None:
    for block in blocks.parse([text for _, text in lines], mdx=page.document.suffix == ".mdx"):
        if block.kind == "fence":
            native.read_fence(page, lines[block.start][0], block.info, block.text)
