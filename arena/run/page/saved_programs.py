"""This module finds the programs that a page saves and then starts, and whose comments make claims.

A command runs such a program in a process of its own, where no claim is seen. So the program also runs as a
block, in a further lend that ends before that command. Its effects then never meet those of the command.
"""

import re
from collections.abc import Iterator, Sequence

from arena.judge.observations import Observation, Ran, UsedAsFile
from arena.pages.code import file_name_of, holds_commands, language_of
from arena.pages.model import Block
from arena.run.page.protocol import support_of


def find_unchecked_claims(
    blocks: Sequence[Block], observations: Sequence[Sequence[Observation]]
) -> Iterator[tuple[int, int]]:
    """Yield the index of each saved program with claims, and of the block that runs it without arguments."""
    for index, block in enumerate(blocks):
        was_used = any(isinstance(seen, UsedAsFile) for seen in observations[index])
        if (
            not was_used
            or block.origin
            or not re.search(support_of(language_of(block)).claim_sign, block.text)
        ):
            continue
        name = file_name_of(block)
        bare_command = re.compile(rf"[\s/]{re.escape(name)}[ \t]*$", re.MULTILINE)
        for position in range(index + 1, len(blocks)):
            later = blocks[position]
            if file_name_of(later) == name:
                break
            if holds_commands(later) and bare_command.search(later.text):
                yield index, position
                break


def runs_with_claims(observations: Sequence[Observation]) -> list[Ran]:
    """Return the runs that reached a claim without an error.

    A run that raised proves nothing, since the program did not raise when the page's command started it.
    """
    runs = []
    for run in observations:
        if not isinstance(run, Ran) or run.late_errors or run.refusals:
            continue
        replies = [exchange.reply for exchange in run.exchanges]
        has_claim = any(claim.was_reached for reply in replies for claim in reply.claims)
        if has_claim and not any(reply.error for reply in replies):
            runs.append(run)
    return runs
