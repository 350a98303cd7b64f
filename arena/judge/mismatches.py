"""This module describes stale output: the diff that a report shows, and the edits that would mend it."""

import difflib
import functools
import re
from collections.abc import Iterator, Sequence

import attrs

from arena.judge.compare import compare, compare_streams, diff
from arena.judge.observations import Claim, Error, Reply, Step
from arena.judge.refresh import refresh
from arena.judge.shown_errors import compare_error, read_traceback
from arena.judge.verdict import Edit, Failure, FailureKind
from arena.pages.model import Block

# A run judges each block several times, even an accepted one, and aligning texts is the slow part.
_remembered = functools.lru_cache(maxsize=1024)


@_remembered
def stale_output(block: Block, step: Step, reply: Reply) -> Failure:
    """Return the failure of a step that printed something other than what the page shows."""
    shown = list(step.shown)
    printed_lines = reply.stdout.split("\n")
    if any(remark.strip() and remark in printed_lines for remark in step.remarks):
        shown += step.remarks
    stdout = reply.stdout if step.is_doctest else reply.stdout.strip("\n")
    fresh = refresh(shown, stdout, reply.stderr, lambda text: compare_streams(text, reply, step))
    printed = reply.stdout or reply.stderr
    if fresh:
        printed = "\n".join(fresh)
    failure = Failure(
        FailureKind.MISMATCH, "output differs", step.line, diff("\n".join(shown), printed), step.code
    )
    failure = attrs.evolve(failure, printed=printed, error=reply.error)

    # The rest of a program may print too, so its output says nothing of one region.
    is_region = block.origin is not None and block.origin.selector.by != "file"
    # If the edit left no shown line, nothing would be compared any more. Only a doctest still expects silence
    # then.
    loses_the_check = not fresh and (not step.is_doctest or bool(reply.stderr.strip()))
    if fresh is None or is_region or loses_the_check:
        return failure
    return attrs.evolve(failure, edits=tuple(_edit_shown_lines(block, step, shown, fresh)))


def shown_exception(step: Step) -> str:
    """Return the exception that the page shows for a step, with its message, or "" if it shows none."""
    shown = "\n".join(step.shown)
    traceback = read_traceback(shown)
    if traceback:
        return traceback.raised
    return shown.rstrip() if re.match(r"(\w+\.)*\w*(Error|Exception):", shown) else ""


def raises_as_shown(step: Step, error: Error) -> bool:
    """Return whether the page shows an exception of this type, whatever its message."""
    return bool(error.type and re.match(rf"[\w.]*\b{re.escape(error.type)}\b", shown_exception(step)))


def has_unexpected_error(step: Step, reply: Reply) -> bool:
    """Return whether a step ended with an error that the page does not show, even with another message."""
    return bool(reply.error and not raises_as_shown(step, reply.error) and not compare_error(step, reply))


@_remembered
def stale_exception(block: Block, step: Step, reply: Reply, error: Error) -> Failure:
    """Return the failure of a step that raised the shown type of exception, but not as the page shows it."""
    shown, raised = shown_exception(step), error.message
    if shown.startswith(error.type):
        raised = raised[max(raised.find(error.type), 0) :]  # The page leaves out the module.
    line = step.line if error.line is None else error.line
    if compare(shown, raised, step):
        printed = reply.stdout + error.trace
        message = f"it raised {error.type}, but not with the output or the causes that are shown"
        detail = diff("\n".join(step.shown), printed)
        return Failure(FailureKind.MISMATCH, message, line, detail, step.code, error, printed=reply.stdout)

    stale = shown.split("\n")
    fresh = refresh(stale, raised, "", lambda text: compare(text, raised, step))
    printed = "\n".join(fresh) if fresh else raised
    message = f"it raised {error.type} with another message"
    failure = Failure(
        FailureKind.MISMATCH, message, line, diff(shown, printed), step.code, error, printed=printed
    )
    lines = [text.rstrip() for text in step.shown]
    for start in reversed(range(len(lines))):
        if fresh and lines[start : start + len(stale)] == stale:
            whole = [*step.shown[:start], *fresh, *step.shown[start + len(stale) :]]
            return attrs.evolve(failure, edits=tuple(_edit_shown_lines(block, step, step.shown, whole)))
    return failure


def stale_claim(block: Block, claim: Claim) -> Failure:
    """Return the failure of a comment that promises another value than the code had."""
    stale = claim.shown.split("\n")
    fresh = refresh(stale, claim.actual, "", lambda text: compare(text, claim.actual))
    printed = "\n".join(fresh) if fresh else claim.actual
    lines = block.text.split("\n")
    edits: tuple[Edit, ...] = ()
    if fresh and claim.rewritten:
        edits = _edit_claim_lines(lines, claim, fresh)
    elif fresh and claim.is_literal:
        edits = _edit_comments(lines, claim.line, stale, fresh)
    return Failure(
        FailureKind.MISMATCH,
        "its value is not the one shown",
        claim.line,
        diff(claim.shown, printed),
        "".join(lines[claim.line : claim.line + 1]),
        printed=printed,
        edits=edits,
    )


def _edit_shown_lines(block: Block, step: Step, stale: Sequence[str], fresh: Sequence[str]) -> Iterator[Edit]:
    """Yield an edit for each stretch of a step's shown lines that changes."""
    for tag, start, end, first, last in difflib.SequenceMatcher(None, stale, fresh, False).get_opcodes():
        if tag == "equal":
            continue
        lines = []
        for line in fresh[first:last]:
            if line.strip():
                lines.append(step.margin + line)
            else:
                lines.append(f"{step.margin}<BLANKLINE>" if step.is_doctest else "")
        in_output = block.shown_output is not None
        offset = 0 if in_output else step.shown_line
        yield Edit(start=offset + start, end=offset + end, lines=tuple(lines), in_output=in_output)


def _edit_claim_lines(lines: Sequence[str], claim: Claim, fresh: Sequence[str]) -> tuple[Edit, ...]:
    """Return the edit for a claim that has lines of its own.

    If the number of lines stays the same, the lines keep their form and only the value changes.
    """
    stale = claim.shown.split("\n")
    old_lines = lines[claim.line : claim.line + claim.line_count]
    # `replace` may have moved the lines, or changed them.
    if not all(any(text.strip() in line for line in old_lines) for text in stale):
        return ()
    if len(fresh) == len(stale) == claim.line_count:
        return _edit_comments(lines, claim.line, stale, fresh)
    indentation = old_lines[0][: len(old_lines[0]) - len(old_lines[0].lstrip())]
    new_lines = tuple(line and indentation + line for line in claim.rewritten)
    return (Edit(start=claim.line, end=claim.line + claim.line_count, lines=new_lines),)


def _edit_comments(
    lines: Sequence[str], start: int, stale: Sequence[str], fresh: Sequence[str]
) -> tuple[Edit, ...]:
    """Return the edit that puts a claim's new text behind its old comment marks, or () if none can."""
    around = []
    for line, text in zip(lines[start:], stale, strict=False):
        before, found, after = line.rpartition(text.strip()) if text.strip() else (line, " ", "")
        # `replace` may have moved the line, or changed it.
        if not found:
            return ()
        indentation = text[: len(text) - len(text.lstrip())]
        around.append((before.removesuffix(indentation), after))
    # An added line repeats the text before the last line's value, so that text must not contain code.
    if len(around) < len(stale) or (len(fresh) > len(stale) and re.search(r"\w", around[-1][0])):
        return ()
    new_lines = []
    for index, text in enumerate(fresh):
        before, _ = around[min(index, len(around) - 1)]
        after = around[index][1] if index < len(around) else ""
        new_lines.append((before + text + after).rstrip())
    return (Edit(start=start, end=start + len(stale), lines=tuple(new_lines)),)
