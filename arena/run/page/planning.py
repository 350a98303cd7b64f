"""What can be known of snippets without running them: whether they parse, and which of them can run."""

import functools
import re
from collections.abc import Iterator, Sequence

import attrs

from arena.blocks.model import (
    PARSED,
    NotRunnable,
    Outcome,
    Runner,
    Settings,
    Snippet,
    Step,
    languages,
    unchecked,
)
from arena.result import BlockStatus

_EXPECTED_ERROR = unchecked("it does not parse, as the page says")
_UNUSED_FILE = unchecked("it would become a file, but no block of its page can run")


def check_syntax(snippets: Sequence[Snippet]) -> list[Outcome]:
    """Each snippet must be in one of `languages()`. A parser is started once, and sees each text once."""
    steps = [_steps(snippet) for snippet in snippets]
    parsed: dict[tuple[str, str], Outcome] = {}
    for name, language in languages().items():
        own = (each for snippet, each in zip(snippets, steps, strict=True) if snippet.language == name)
        if texts := list(dict.fromkeys(step.code for each in own for step in each)):
            outcomes = language.parse(texts)
            parsed |= {(name, text): outcome for text, outcome in zip(texts, outcomes, strict=True)}
    return [
        _combined(snippet, [(step, parsed[snippet.language, step.code]) for step in each])
        for snippet, each in zip(snippets, steps, strict=True)
    ]


def _steps(snippet: Snippet) -> list[Step]:
    split = languages()[snippet.language].split
    if snippet.skip:
        return []
    steps = split(snippet.text) if split and snippet.prompts else [Step(code=snippet.text)]
    return [step for step in steps if step.code.strip()]


def _combined(snippet: Snippet, parsed: Sequence[tuple[Step, Outcome]]) -> Outcome:
    if snippet.skip:
        return Outcome(BlockStatus.SKIPPED, snippet.skip)
    for step, outcome in sorted(parsed, key=lambda pair: pair[1].status is not BlockStatus.FAILED):
        shown = "\n".join(step.shown) + (snippet.output or "")
        if outcome.raised and (snippet.fails or re.search(r"(?i)(syntax|indentation) ?error", shown)):
            return _EXPECTED_ERROR
        if outcome.raised and snippet.guessed:
            return unchecked(f"it does not parse as {snippet.language}, and may be something else")
        if outcome.status is not BlockStatus.PARSED:
            return attrs.evolve(outcome, line=step.line + outcome.line)
    if not parsed:
        return unchecked("it has no prompt" if snippet.prompts else "it has no code")
    return next((outcome for _, outcome in parsed if outcome.reason), PARSED)


@attrs.frozen
class Job:
    """A snippet that can run."""

    index: int
    snippet: Snippet
    steps: Sequence[Step] = ()
    """Empty for a snippet that becomes a file."""
    is_partial: bool = False
    """Whether the page skips some of its steps."""


def runner_for(language: str, settings: Settings) -> Runner:
    runner = languages()[language].runner
    assert runner
    return runner(settings)


def plan(snippets: Sequence[Snippet], settings: Settings) -> Iterator[Job | Outcome]:
    """For each snippet its job, or its outcome if that is known without running it."""
    runner = functools.cache(lambda language: runner_for(language, settings))
    for index, snippet in enumerate(snippets):
        if snippet.skip:
            yield Outcome(BlockStatus.SKIPPED, snippet.skip)
        elif snippet.file:
            yield Job(index, snippet)
        else:
            yield _plan_code(index, snippet, runner(snippet.language))


def _plan_code(index: int, snippet: Snippet, runner: Runner) -> Job | Outcome:
    if snippet.guessed and (parsed := check_syntax([snippet])[0]) is not PARSED:
        return unchecked(parsed.reason)
    try:
        steps = runner.steps(snippet)
    except NotRunnable as refusal:
        return _EXPECTED_ERROR if snippet.fails and refusal.outcome.raised else refusal.outcome
    if wanted := [step for step in steps if not step.skip]:
        return Job(index, snippet, wanted, is_partial=len(wanted) < len(steps))
    return Outcome(BlockStatus.SKIPPED, "doctest: +SKIP") if steps else unchecked("it has no code")


def outcomes_if_idle(snippets: Sequence[Snippet], settings: Settings) -> list[Outcome] | None:
    """Why each snippet does not run, or None if any would run or fail.

    Raises FileNotFoundError if a parser is missing.
    """
    outcomes = []
    for each in plan(snippets, settings):
        if each.steps if isinstance(each, Job) else each.raised:
            return None
        outcomes.append(_UNUSED_FILE if isinstance(each, Job) else each)
    return outcomes
