"""This module describes a block's failure as data, for reports to group and `arena accept` to recognise."""

from arena.judge.accepted import digest_content
from arena.judge.shown_errors import read_traceback
from arena.judge.verdict import Failure, FailureKind
from arena.judge.volatile import as_a_reader_sees, mask_volatile
from arena.pages.code import language_of
from arena.pages.model import Block
from arena.regex import Regex
from arena.result import Lack, Symptom

# These errors say that the page uses something which its library or its tool does not have.
_UNKNOWN_MEMBER = Regex(
    r"^(AttributeError|ImportError|ModuleNotFoundError|SyntaxError|IndentationError|TabError)\b"
    r"|unexpected keyword argument|is not a (function|constructor)|does not provide an export"
    r"|(?i:(unknown|unrecognized|invalid|no such) (option|argument|flag|command|subcommand))"
)
_EXIT = Regex(r"exited with status \d+|killed by signal \d+")


def describe_symptom(block: Block, failure: Failure, provider: str = "") -> Symptom:
    """Return the symptom of one failure of a block.

    `provider` is the place of the block that would have made what this block lacks.
    """
    lack = None
    if failure.missing:
        lack = Lack(
            failure.missing.kind, as_a_reader_sees(failure.missing.name), language_of(block), provider
        )
    printed = ""
    if failure.kind is FailureKind.MISMATCH:
        printed = digest_content(mask_volatile(failure.printed.strip()))
    lines = block.text.split("\n")
    return Symptom(
        failure=_name_failure(failure),
        block_line=failure.line + 1,
        statement="".join(lines[failure.line : failure.line + 1]).strip(),
        printed=printed,
        is_likely_bug=lack is None and _is_likely_bug(failure),
        can_update=bool(failure.edits),
        lack=lack,
        follows_error=failure.follows_error,
        released_contents=_released_contents(block),
    )


def _released_contents(block: Block) -> tuple[str, ...]:
    if block.shown_output is None:
        return ()
    return digest_content(block.text), digest_content(f"{block.text}\n{block.shown_output.text}")


def _name_failure(failure: Failure) -> str:
    """Return how a statement failed, in words that are the same in every run and on every machine."""
    if failure.kind not in (FailureKind.RAISED, FailureKind.RUN_FAILED):
        return failure.kind.value
    error = failure.error
    if error and error.kind != "exit":
        return error.type or error.kind
    ending = _EXIT.search(failure.message)
    name = ending[0] if ending else failure.kind.value
    # A separate process has the same exit code whatever it raised, so add the exception's type.
    traceback = read_traceback(failure.printed or failure.detail)
    if traceback and traceback.raised:
        name += f" after {traceback.raised.split()[0].rstrip(':')}"
    return name


def _is_likely_bug(failure: Failure) -> bool:
    if failure.kind in (FailureKind.REJECTED, FailureKind.MISMATCH):
        return True
    return failure.replaces_shown_error or _UNKNOWN_MEMBER.search(failure.message) is not None
