"""Judge a block that has run: compare what each step printed with what the page shows."""

import difflib
import json
import re
from collections.abc import Sequence
from enum import Enum

import attrs

from arena.blocks.model import Claim, Edit, Outcome, Reply, Snippet, Step, label
from arena.result import BlockStatus
from arena.run.page.planning import Job

_TRACEBACK = "Traceback (most recent call last):"
_WILDCARD = re.compile(r"\[(?:\.\.\.|…)\]|\.\.\.|…")
_ERROR_WORDS = re.compile(
    r"error|\berr\b|fatal|fail|exception|denied|refused|usage|invalid|unknown|abort|wrong|missing"
    r"|can(?:no|')t|could(?: no|n')t|not (?:found|exist)|no such",
    re.IGNORECASE,
)
_LONGEST_DIFF = 200
_LONGEST_DETAIL = 4000


class Match(Enum):
    """The ways to match, from the strictest. Each value is the block's reason."""

    EXACT = "matched exactly"
    WHITE_SPACE = "matched apart from white space"
    JSON = "matched as JSON"
    WILDCARD = "matched with ... as a wildcard"


def judge(job: Job, replies: Sequence[Reply], refused: Sequence[str] = ()) -> Outcome:
    """`refused` describes the commands that a server refused while the block ran."""
    snippet = job.snippet
    matches: list[Match] = []
    stale: list[Outcome] = []
    shows_error = False
    pairs = [(step, _with_pipe_error(step, reply)) for step, reply in _comparable(job, replies)]
    for step, reply in pairs:
        shown = "\n".join(step.shown)
        match = compare_error(step, reply) if reply.error else _compare_streams(shown, reply)
        is_excused = snippet.fails and not shown.strip() and not reply.stopped
        if reply.error and not (match or is_excused):
            return _raised(job, step, reply)
        if shown.strip() and not match:
            stale.append(_stale_output(snippet, step, reply))
        if match and _says_something(shown):
            matches.append(match)
            shows_error = shows_error or bool(reply.error) or _shows_refusal(step, refused)
        matches += [Match.EXACT for claim in reply.claims if claim.holds]
        stale += [_stale_claim(snippet, claim) for claim in reply.claims if not claim.holds]
    errors = [first_line(reply.error) for _, reply in pairs if reply.error]
    if refused and not (snippet.fails or shows_error):
        return Outcome(BlockStatus.FAILED, refused[0], detail="\n".join(refused[1:]), raised=True)
    if stale:
        detail = "\n".join(each.detail for each in stale)[:_LONGEST_DETAIL]
        return attrs.evolve(stale[0], detail=detail, edits=sum((each.edits for each in stale), ()))
    if snippet.fails and not (refused or errors):
        return Outcome(BlockStatus.FAILED, "it is marked `fails`, and did not fail")
    if omission := _omission(job, replies):
        return Outcome(BlockStatus.PARTLY_RAN, omission)
    remarks = [max(matches, key=list(Match).index).value] if matches else []
    remarks += [f"as the page expects: {error}" for error in (*errors, *refused)[:1]]
    return Outcome(BlockStatus.MATCHED if matches else BlockStatus.RAN, "; ".join(remarks))


def _omission(job: Job, replies: Sequence[Reply]) -> str:
    """Why some of a block that did not fail has not run."""
    if job.is_partial:
        return "doctest: +SKIP"
    if len(replies) < len(job.steps) or any(reply.ended_early for reply in replies):
        return "it ended early"
    if any(
        len(it.claims) < step.claims and not it.error for step, it in zip(job.steps, replies, strict=True)
    ):
        return "it shows the value of a line that did not run"
    return ""


def _compare_streams(shown: str, reply: Reply) -> Match | None:
    """A page may show warnings and logs too, before the output or after it."""
    out, err = reply.stdout, reply.stderr
    return next(filter(None, (compare(shown, it) for it in dict.fromkeys([out, err + out, out + err]))), None)


def _shows_refusal(step: Step, refused: Sequence[str]) -> bool:
    """A client may print the server's own words, which end a refusal, and still exit 0."""
    lines = [line.strip() for line in step.shown if len(line.split()) > 2]
    is_quoted = any(line in refusal.partition('": ')[2] for line in lines for refusal in refused)
    return is_quoted or any(map(_ERROR_WORDS.search, step.shown))


def _comparable(job: Job, replies: Sequence[Reply]) -> list[tuple[Step, Reply]]:
    """Each step that ran, with its reply. An output block is compared with what all of them printed."""
    pairs = list(zip(job.steps, replies, strict=False))
    if job.snippet.output is None:
        return pairs
    step, last = pairs[-1]
    pipe_error = next((reply.pipe_error for reply in replies if reply.pipe_error), "")
    whole = attrs.evolve(last, stdout="".join(reply.stdout for reply in replies), pipe_error=pipe_error)
    return [(attrs.evolve(step, shown=tuple(job.snippet.output.split("\n"))), whole)]


def _with_pipe_error(step: Step, reply: Reply) -> Reply:
    """A command of a pipeline may fail only where the page shows the output, or allows for it with `||`."""
    shown = "\n".join(step.shown)
    if reply.error or not reply.pipe_error or "||" in step.code:
        return reply
    is_shown = _says_something(shown) and compare(shown, reply.stdout)
    return reply if is_shown else attrs.evolve(reply, error=reply.pipe_error)


def _raised(job: Job, step: Step, reply: Reply) -> Outcome:
    frames = [int(line) - 1 for line in re.findall(rf'{label(job.index)}(?:", line |:)(\d+)', reply.trace)]
    if reply.trace.startswith(_TRACEBACK):
        frames.reverse()  # Python prints the innermost frame last.
    printed = (
        _diff("\n".join(step.shown), reply.stdout) + "\n" if step.shown and reply.stdout else reply.stdout
    )
    reason = first_line(reply.error)
    # A status alone says little, and the console gives no detail for a block that is blocked or known.
    if not (reply.exception or reply.stopped) and (said := (reply.stdout + reply.stderr).strip()):
        lines = said.splitlines()[::-1]
        reason += f": {next(filter(_ERROR_WORDS.search, lines), lines[0]).strip()[:200]}"
    return Outcome(
        BlockStatus.FAILED,
        reason,
        line=frames[0] if frames else step.line,
        detail=(printed + reply.stderr + reply.trace)[-_LONGEST_DETAIL:].strip("\n"),
        raised=True,
        # Python reports an error in compiling with a place, and no stack.
        unsound=reply.trace.startswith("  File"),
        stopped=reply.stopped,
    )


def _stale_output(snippet: Snippet, step: Step, reply: Reply) -> Outcome:
    lines = reply.stdout.rstrip("\n").split("\n") if reply.stdout.strip() else []
    if snippet.prompts and snippet.language == "python":
        # So that doctest reads the page as before.
        lines = [line if line.strip() else "<BLANKLINE>" for line in lines]
    edit = Edit(
        start=step.shown_line,
        end=step.shown_line + len(step.shown),
        lines=tuple(line and step.margin + line for line in lines),
        in_output=not snippet.prompts,
    )
    detail = _diff("\n".join(step.shown), reply.stdout)
    return Outcome(BlockStatus.FAILED, "it printed something else", step.line, detail, edits=(edit,))


def _stale_claim(snippet: Snippet, claim: Claim) -> Outcome:
    detail = _diff(claim.shown, claim.actual)
    outcome = Outcome(BlockStatus.FAILED, "its value is not the one shown", claim.line, detail)
    # `replace` may have moved the line, or changed it.
    line = "".join(snippet.text.split("\n")[claim.line : claim.line + 1])
    before, found, after = line.rpartition(claim.shown)
    if not (found and claim.is_literal):
        return outcome
    edit = Edit(start=claim.line, end=claim.line + 1, lines=(before + claim.actual + after,))
    return attrs.evolve(outcome, edits=(edit,))


def first_line(error: str) -> str:
    """Without the line that Python names in a syntax error, which counts within the block."""
    return re.sub(r"^(\w+Error: .*?) (on|\(detected at) line \d+\)?$", r"\1", error.partition("\n")[0])[:300]


def compare(shown: str, actual: str) -> Match | None:
    """The strictest way in which the two match."""
    if shown.rstrip("\n") == actual.rstrip("\n"):
        return Match.EXACT
    if shown.split() == actual.split():
        return Match.WHITE_SPACE
    if (value := _canonical_json(shown)) and value == _canonical_json(actual):
        return Match.JSON
    return Match.WILDCARD if _fits(shown, actual) else None


def _says_something(shown: str) -> bool:
    """Wildcards alone match anything, so they are no evidence."""
    return bool(_WILDCARD.sub("", shown).strip())


def compare_error(step: Step, reply: Reply) -> Match | None:
    """How the page shows the error that the step ended with. A wildcard alone never stands for an error."""
    shown = "\n".join(step.shown)
    if reply.stopped or not _says_something(shown):
        return None
    if not reply.exception:
        match = compare(shown, reply.stdout)
        return None if match is Match.WILDCARD and not _ERROR_WORDS.search(shown) else match
    before, traceback, after = shown.partition(_TRACEBACK)
    # As in doctest, the stack is whatever lies between the header and the first word at the margin.
    message = re.sub(r"\A(?:\n|\W.*\n)*", "", after + "\n") if traceback else before
    if not re.search(rf"\b{re.escape(reply.exception)}\b", message):
        return None
    if step.any_message:
        return Match.WILDCARD
    if not traceback:
        return compare(message, reply.stdout + reply.error)
    if before.strip() and not compare(before, reply.stdout):
        return None
    return compare(message, reply.error) or compare(message, reply.error[reply.error.find(reply.exception) :])


def _diff(shown: str, actual: str) -> str:
    sides = (text.rstrip("\n").splitlines()[:_LONGEST_DIFF] for text in (shown, actual))
    return "\n".join(difflib.unified_diff(next(sides), next(sides), "shown", "printed", lineterm=""))


def _canonical_json(text: str) -> str | None:
    """Values are compared as text, since in Python `true` would equal `1`."""
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return None


def _fits(shown: str, actual: str) -> bool:
    """Whether `actual` holds the pieces between the wildcards in order. One pass; nothing backtracks.

    Each word gets a space of its own on both sides. A wildcard that stands alone can then match no word at
    all, and still never part of one.
    """
    pattern = "".join(word if _WILDCARD.fullmatch(word) else f" {word} " for word in shown.split())
    text = "".join(f" {word} " for word in actual.split())
    first, *pieces = _WILDCARD.split(pattern)
    if not pieces or not text.startswith(first):
        return False
    position = len(first)
    for piece in pieces[:-1]:
        if (found := text.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return text.endswith(pieces[-1], position)
