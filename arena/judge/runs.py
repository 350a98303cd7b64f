"""This module judges one run of a block: its errors, its output and the claims in its comments."""

import re
import signal
from collections.abc import Sequence

import attrs

from arena.judge.compare import Match, compare, compare_streams, diff, occurs_in, resembles, says_something
from arena.judge.mismatches import (
    raises_as_shown,
    shown_exception,
    stale_claim,
    stale_exception,
    stale_output,
)
from arena.judge.observations import Claim, Error, Exchange, Ran, Reply, Step
from arena.judge.shown_errors import compare_error, shows_end_of_stderr
from arena.judge.verdict import Failure, FailureKind, Verdict, failing
from arena.pages.code import find_language
from arena.pages.model import Block
from arena.result import BlockStatus

_LONGEST_DETAIL = 4000
# A failed assertion, an uncaught exception or a trap ends a compiled program with one of these.
_SIGNALS_OF_ASSERTIONS = (signal.SIGABRT, signal.SIGILL, signal.SIGTRAP)
_SILENCE = Reply()
_RAN = Verdict(BlockStatus.RAN)


@attrs.define
class _Tally:
    """A tally collects what the steps of one block have shown so far."""

    matches: list[Match] = attrs.field(factory=list)
    failures: list[Failure] = attrs.field(factory=list)
    expected_errors: list[str] = attrs.field(factory=list)
    shows_error: bool = False


def judge_run(block: Block, run: Ran) -> Verdict:
    """Return the verdict on one run of `block`, without regard to which of its lines ran."""
    if _is_uneventful(block, run):
        return _RAN
    if block.shown_output and not shows_output_of(block, run):
        block = block._replace(shown_output=None)
    tally = _Tally()
    for exchange in _exchanges_to_compare(block, run):
        _judge_exchange(block, run, exchange, tally)
    tally.failures = _mark_consequences(tally.failures)
    for error in run.late_errors:
        _judge_late_error(block, run, error, tally)
    failures = _errors_first(tally.failures)
    has_raised = bool(failures) and failures[0].kind is FailureKind.RAISED
    if run.refusals and not (has_raised or block.fails or tally.shows_error):
        failures.insert(0, Failure(FailureKind.REFUSED, run.refusals[0], detail="\n".join(run.refusals[1:])))
    if failures:
        return _failing_or_blocked(failures, run)
    expected_errors = [*tally.expected_errors, *run.refusals]
    if block.fails and not expected_errors:
        return failing(Failure(FailureKind.DID_NOT_FAIL, "it is marked `fails`, and did not fail"))
    omission = _find_omission(run)
    if omission:
        return Verdict(BlockStatus.PARTLY_RAN, omission)
    remarks = []
    if tally.matches:
        remarks.append(max(tally.matches, key=list(Match).index).value)
    if expected_errors:
        remarks.append(f"as the page expects: {expected_errors[0]}")
    return Verdict(BlockStatus.MATCHED if tally.matches else BlockStatus.RAN, "; ".join(remarks))


def _is_uneventful(block: Block, run: Ran) -> bool:
    """Return whether the block shows no expected result, and its run gave no output and no error."""
    if block.has_expectations or run.late_errors or run.refusals or run.omission:
        return False
    for exchange in run.exchanges:
        step = exchange.step
        if step.shown or step.is_doctest or step.claims or exchange.reply != _SILENCE:
            return False
    return True


def shows_output_of(block: Block, run: Ran) -> bool:
    """Return whether the fence after `block` shows the output of `run`.

    A fence that only `may_be_output` counts if it matches or resembles what the run printed.
    """
    output = block.shown_output
    if output is None or not output.may_be_output:
        return output is not None
    if not (run.exchanges and says_something(output.text)):
        return False
    [exchange] = _exchanges_to_compare(block, run)
    if _compare_output(block, exchange.step, exchange.reply) or compare_error(exchange.step, exchange.reply):
        return True
    return not output.is_approximate and resembles(output.text, exchange.reply.stdout)


def first_line(message: str) -> str:
    """Return a message's first line, without the line number that a syntax error mentions.

    That number counts within the block, not within the page.
    """
    line = message.partition("\n")[0]
    return re.sub(r"^(\w+Error: .*?) (on|\(detected at) line \d+\)?$", r"\1", line)[:300]


def _exchanges_to_compare(block: Block, run: Ran) -> Sequence[Exchange]:
    """Return the run's exchanges. An output block is compared with what all of them printed together."""
    if block.shown_output is None:
        return [Exchange(_mark_sets(block, exchange.step), exchange.reply) for exchange in run.exchanges]
    replies = [exchange.reply for exchange in run.exchanges]
    inner_errors = [reply.inner_error for reply in replies if reply.inner_error]
    whole = attrs.evolve(
        replies[-1],
        stdout="".join(reply.stdout for reply in replies),
        stderr="".join(reply.stderr for reply in replies),
        inner_error=inner_errors[0] if inner_errors else None,
    )
    step = attrs.evolve(run.exchanges[-1].step, shown=tuple(block.shown_output.text.split("\n")))
    return [Exchange(_mark_sets(block, step), whole)]


def _mark_sets(block: Block, step: Step) -> Step:
    """Return `step` with the `prints_sets` of the block's language. Output with no braces needs none."""
    if not any("{" in line for line in step.shown):
        return step
    language = find_language(block)
    return attrs.evolve(step, prints_sets=language is not None and language.prints_sets)


def _judge_exchange(block: Block, run: Ran, exchange: Exchange, tally: _Tally) -> None:
    step, reply = exchange.step, exchange.reply
    if reply.unanswered:
        return
    shown = "\n".join(step.shown)
    if reply.inner_error:
        _judge_inner_error(block, step, reply, reply.inner_error, tally)
    if reply.error:
        match = _judge_error(block, step, reply, reply.error, tally)
    else:
        match = _judge_output(block, step, reply, tally)
    if match and says_something(shown):
        tally.matches.append(match)
        if reply.error or reply.inner_error or _shows_refusal(step, run.refusals):
            tally.shows_error = True
    for claim in reply.claims:
        if claim.was_reached:
            _judge_claim(block, claim, tally)


def _judge_claim(block: Block, claim: Claim, tally: _Tally) -> None:
    match = Match.EXACT if claim.holds else None
    if claim.holds is None:
        step = _mark_sets(block, Step(code="", shown=(claim.shown,)))
        for actual in (claim.actual, *claim.alternatives):
            match = match or compare(claim.shown, actual, step)
    if not match:
        tally.failures.append(stale_claim(block, claim))
    elif says_something(claim.shown):
        tally.matches.append(match)


def _judge_inner_error(block: Block, step: Step, reply: Reply, error: Error, tally: _Tally) -> None:
    """Judge a failed command inside a step. As for the step itself, the page must expect the failure."""
    if block.fails or shows_end_of_stderr(step, Reply(stderr=error.stderr)):
        tally.expected_errors.append(error.message)
        return
    message = f"{error.message}: {error.stderr[:200]}" if error.stderr else error.message
    detail = (reply.stdout + reply.stderr)[-_LONGEST_DETAIL:].strip("\n")
    line = step.line if error.line is None else error.line
    tally.failures.append(
        Failure(FailureKind.RAISED, message, line, detail, step.code, error, printed=reply.stderr)
    )


def _judge_output(block: Block, step: Step, reply: Reply, tally: _Tally) -> Match | None:
    shown = "\n".join(step.shown)
    if not (shown.strip() or step.is_doctest):
        return None
    match = _compare_output(block, step, reply)
    if not match:
        tally.failures.append(stale_output(block, step, reply))
    return match


def _compare_output(block: Block, step: Step, reply: Reply) -> Match | None:
    shows_blank_line = step.is_doctest and step.shown == ("",) and not step.has_flag("NORMALIZE_WHITESPACE")
    if shows_blank_line and not (reply.stdout or reply.stderr):
        return None
    shown = "\n".join(step.shown)
    match = compare_streams(shown, reply, step)
    if not match and step.remarks:
        match = compare_streams("\n".join([*step.shown, *step.remarks]), reply, step)
    # The rest of the program may print too.
    is_region = block.origin is not None and block.origin.selector.by != "file"
    if not match and is_region and occurs_in(shown, reply.stdout):
        return Match.WILDCARD
    return match


def _judge_error(block: Block, step: Step, reply: Reply, error: Error, tally: _Tally) -> Match | None:
    """Judge a step that ended with an error, which passes only if the page expects it."""
    match = compare_error(step, reply)
    if not match and block.fails and _is_own_failure(error):
        match = _judge_output(block, attrs.evolve(step, is_doctest=False), reply, tally)
    elif not match and raises_as_shown(step, error):
        tally.failures.append(stale_exception(block, step, reply, error))
    elif not match:
        tally.failures.append(_unexpected_error(step, reply, error))
    tally.expected_errors.append(first_line(error.message))
    return match


def _is_own_failure(error: Error) -> bool:
    """Return whether the code chose to fail, as `fails` expects. A crash or a kill is not such a failure."""
    killed = re.search(r"was killed by signal (\d+)", error.message) if error.kind == "exit" else None
    return error.kind != "stopped" and (not killed or int(killed[1]) in _SIGNALS_OF_ASSERTIONS)


def _judge_late_error(block: Block, run: Ran, error: Error, tally: _Tally) -> None:
    """Judge an error from work that the block began and did not wait for.

    The page expects the error if it shows the error's message, or marks the block `fails`.
    """
    message = first_line(error.message)
    shown = [line for exchange in _exchanges_to_compare(block, run) for line in exchange.step.shown]
    is_shown = bool(error.type) and any(message in line for line in shown)
    if error.kind != "stopped" and (block.fails or is_shown):
        tally.expected_errors.append(message)
    else:
        detail = error.trace[-_LONGEST_DETAIL:].strip("\n")
        tally.failures.append(Failure(FailureKind.RAISED, message, error.line or 0, detail, error=error))


def _unexpected_error(step: Step, reply: Reply, error: Error) -> Failure:
    shown = "\n".join(step.shown)
    line = step.line if error.line is None else error.line
    if error.type and shown_exception(step):
        detail = diff(shown_exception(step), error.message)
        message = first_line(error.message)
        return Failure(FailureKind.RAISED, message, line, detail, step.code, error, replaces_shown_error=True)
    message = first_line(error.message)
    if error.kind == "exit":
        message += _explain_exit(step, reply)
    printed = reply.stdout + reply.stderr
    if step.shown and printed:
        printed = diff(shown, printed) + "\n"
    trace = "" if _repeats_the_message(error) else error.trace
    detail = (printed + trace)[-_LONGEST_DETAIL:].strip("\n")
    return Failure(FailureKind.RAISED, message, line, detail, step.code, error, printed=reply.stderr)


def _repeats_the_message(error: Error) -> bool:
    """Return whether a traceback has one frame and one line of message. Reports show both anyway."""
    frames = re.findall(r'^  File "', error.trace, re.MULTILINE)
    is_last_line = error.trace.rstrip().rpartition("\n")[2] == first_line(error.message)
    return error.line is not None and len(frames) == 1 and is_last_line


def _explain_exit(step: Step, reply: Reply) -> str:
    """Return the text to append to a message about an exit code, which says little by itself."""
    shown = "\n".join(step.shown)
    said = reply.stderr.strip() or reply.stdout.strip()
    # A line of only carets points at the line above it, and says nothing by itself.
    last_line = said.rstrip("^~ \n").rpartition("\n")[2].strip()[:200]
    explanation = f": {last_line}" if last_line else ""
    if not says_something(shown) or not compare_streams(shown, reply, step):
        return explanation
    if not reply.stderr.strip():
        return f"{explanation}. It wrote nothing to stderr, so mark it `arena: fails` if that is meant"
    if not shows_end_of_stderr(step, reply):
        return f"{explanation}. If that is meant, show the end of this line, or mark it `arena: fails`"
    return explanation


def _shows_refusal(step: Step, refusals: Sequence[str]) -> bool:
    """Return whether the page shows a server's refusal, which a client may print and still exit with 0."""
    shown = " ".join(" ".join(step.shown).split())
    sentences = [line.strip() for line in step.shown if len(line.split()) > 2]
    for refusal in refusals:
        server_words = refusal.partition('": ')[2]
        if server_words and server_words in shown:
            return True
        if any(sentence in server_words for sentence in sentences):
            return True
    return False


def _mark_consequences(failures: Sequence[Failure]) -> list[Failure]:
    """Mark the failures of the statements that ran after one had raised."""
    marked = []
    has_raised = False
    for failure in failures:
        marked.append(attrs.evolve(failure, follows_error=True) if has_raised else failure)
        has_raised = has_raised or failure.kind is FailureKind.RAISED
    return marked


def _errors_first(failures: Sequence[Failure]) -> list[Failure]:
    return sorted(failures, key=lambda failure: failure.kind is not FailureKind.RAISED)


def _failing_or_blocked(failures: Sequence[Failure], run: Ran) -> Verdict:
    """Return the verdict on a block that has failures, which is `failed` or `blocked`.

    A block is blocked if it lacks what an earlier block would have made, and had not failed before that.
    """
    first, *others = failures
    missing = run.missing
    if missing is None or first.kind not in (FailureKind.RAISED, FailureKind.REFUSED):
        return failing(*failures)
    first = attrs.evolve(first, missing=missing)
    if missing.provider is None or not all(other.follows_error for other in others):
        return failing(first, *others)
    fate = "failed" if missing.provider_failed else "was left out"
    reason = f"{first.message}, after the block that makes {missing.name} {fate}"
    return Verdict(BlockStatus.BLOCKED, reason, (first,))


def _find_omission(run: Ran) -> str:
    """Return why some of a block that did not fail has not run, or "" if all of it has."""
    if run.omission:
        return run.omission
    for exchange in run.exchanges:
        if exchange.reply.unanswered:
            return exchange.reply.unanswered
        if exchange.reply.ended_early:
            return "it ended early"
        claims = exchange.reply.claims
        reached = [claim for claim in claims if claim.was_reached]
        if len(reached) < max(len(claims), exchange.step.claims) and not exchange.reply.error:
            return "it shows the value of a line that did not run"
    return ""
