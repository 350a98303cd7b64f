"""A drift check asks whether the text that a page shows is the text that runs.

A pass is cached, and outlives edits to the prose, so `judge` puts no page or line in it. What it learns about
each quote goes in `Result.observed`, which `attach_page_lines` and `run_lines` apply to today's pages.
"""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from arena.config.waivers import Spelling, Waiver, exemption_for, quote_name, waivers_of
from arena.judge.waivers import find_stale
from arena.pages.compare import LineIndex, hunks, is_stale, nearest, normalize, place
from arena.pages.model import Broken, Quote, Scan, Selector
from arena.pages.regions import Lines, NoMarkers, Source
from arena.pages.sources import decode, read_bytes
from arena.result import Code, Finding, Result, Severity, Status, failed, not_run, passed
from arena.text import digest, one_line, plural, printable
from arena.workspace.checkout import Worktree


class Subject(NamedTuple):
    """A subject is what one drift node judges: every quote of one file or region."""

    worktree: str
    file: str
    region: str | None
    quotes: tuple[Quote, ...]
    of_file: tuple[Quote, ...]
    """These are all the quotes of the file, whatever their region."""
    root: Path

    @property
    def name(self) -> str:
        return f"{self.worktree}/{quote_name(self.file, self.region)}"


class QuoteComparison(NamedTuple):
    """A comparison records how the text of one quote relates to the text that runs."""

    how: str
    """This text says which comparison was made, and what its outcome was."""
    code: Code | None = None
    """The code is `DRIFT`, `BROKEN_QUOTE`, the code of a warning, or None if nothing is wrong."""
    diff: str = ""
    """The diff has hunks only, and no header."""
    run_lines: Sequence[int] = ()
    """These are the line numbers that the function `run_lines` returns."""
    against: str = "run side"


def subjects(scan: Scan) -> dict[str, Subject]:
    """Return the subjects by their names, which have the form `<worktree>/<file>[#region]`.

    Quotes that are `not_code`, or whose file is in no worktree, are left to the coverage check.
    """
    files: dict[tuple[str, str], dict[str | None, list[Quote]]] = defaultdict(lambda: defaultdict(list))
    for quote in scan.quotes:
        if quote.worktree is not None and not quote.not_code and not quote.generated:
            files[quote.worktree, quote.file][quote.region].append(quote)
    by_name = {}
    for (worktree, file), regions in files.items():
        of_file = tuple(itertools.chain.from_iterable(regions.values()))
        for region, quotes in regions.items():
            subject = Subject(worktree, file, region, tuple(quotes), of_file, scan.root)
            by_name[subject.name] = subject
    return by_name


def key_parts(subject: Subject, worktree: Worktree) -> dict[str, str]:
    """Return everything that the verdict depends on, except the content of the file that runs."""
    parts = {"shown text": _digest_quotes(subject.quotes)}
    known = _find_known_drift(subject, worktree)
    if known:
        parts["known_drift"] = ascii(known)
    if any(waiver.matches == subject.file for waiver in known):
        parts["shown text of the file's other quotes"] = _digest_quotes(subject.of_file)
    if exemption_for(worktree.build, subject.file):
        parts["exempt"] = "yes"
    return parts


def _identify(quote: Quote) -> str:
    """Return a digest that is equal for quotes that show the same text in the same way, on any page."""
    facts = (quote.selector, quote.text, quote.excerpt, quote.pasted, bool(quote.error), bool(quote.absent))
    return digest(ascii(facts))


def _digest_quotes(quotes: Iterable[Quote]) -> str:
    return digest(" ".join(sorted(set(map(_identify, quotes)))))


def _find_known_drift(subject: Subject, worktree: Worktree) -> list[Waiver]:
    return waivers_of(worktree.build).covering(Spelling.KNOWN_DRIFT, subject.file, subject.region)


def cannot_run(subject: Subject, worktree: Worktree) -> Result | None:
    """Return a result that says why the subject cannot be judged here, or None if it can be."""
    if worktree.run.absent:
        return not_run(Code.ABSENT_WORKTREE, worktree.run.absent)
    for quote in subject.quotes:
        if quote.absent:
            return not_run(Code.ABSENT_WORKTREE, quote.absent)
    return None


def judge(subject: Subject, worktree: Worktree) -> Result:
    """Compare each quote of the subject with the text that runs.

    A failure has a finding for each quote at fault. `attach_page_lines` adds the warnings of a pass.
    """
    result = cannot_run(subject, worktree) or _fail_if_broken(subject) or _judge_texts(subject, worktree)
    return attrs.evolve(result, reason=printable(result.reason), output=printable(result.output))


def attach_page_lines(result: Result, subject: Subject) -> Result:
    """Return a fresh or cached result, with its warnings placed at the quotes' current pages and lines."""
    warnings = result.observed.get("warnings")
    if not warnings:
        return result
    findings = [finding for finding in result.findings if finding.severity is not Severity.WARNING]
    for quote in subject.quotes:
        warning = warnings.get(_identify(quote))
        if warning:
            code, how, diff = warning
            finding = make_finding(quote, subject.root, QuoteComparison(how, Code(code), diff), subject.name)
            findings.append(attrs.evolve(finding, content=f"{subject.name}\n{diff}"))
    return attrs.evolve(result, findings=tuple(findings))


def run_lines(result: Result, quote: Quote) -> Sequence[int] | None:
    """Return the number that each line of `quote.excerpt` has in the file that runs.

    A blank line or a marker gets 0. `result` comes from the quote's drift node. None means that the quote
    drifts, or was not compared.
    """
    numbers: Sequence[int] | None = result.observed.get("run_lines", {}).get(_identify(quote))
    return numbers


def make_finding(quote: Quote, root: Path, comparison: QuoteComparison, other_name: str) -> Finding:
    is_error = comparison.code in (Code.DRIFT, Code.BROKEN_QUOTE)
    return Finding(
        severity=Severity.ERROR if is_error else Severity.WARNING,
        code=comparison.code,
        message=one_line(comparison.how),
        page=os.path.relpath(quote.page, root),
        line=quote.line,
        diff=printable(_format_diff(comparison, place(quote, root), other_name)),
    )


def _format_diff(comparison: QuoteComparison, shown_name: str, other_name: str) -> str:
    if not comparison.diff:
        return ""
    return f"--- {shown_name}\n+++ {other_name} ({comparison.against})\n{comparison.diff}"


def broken_finding(quote: Quote, root: Path) -> Finding:
    return make_finding(quote, root, QuoteComparison(quote.error or "", Code.BROKEN_QUOTE), "")


def _fail_if_broken(subject: Subject) -> Result | None:
    findings = tuple(broken_finding(quote, subject.root) for quote in subject.quotes if quote.error)
    if not findings:
        return None
    first, *others = map(str, findings)
    return failed(Code.BROKEN_QUOTE, first, output="\n".join(others), findings=findings)


def _judge_texts(subject: Subject, worktree: Worktree) -> Result:
    drifted = []
    sound = {}
    for quote, comparison in _compare_all(subject.quotes, worktree):
        if comparison.code is Code.DRIFT:
            drifted.append((quote, comparison))
        else:
            sound[_identify(quote)] = comparison
    observed = _collect_observations(sound)
    known = _find_known_drift(subject, worktree)
    if drifted and not known:
        return _fail_for_drift(subject, drifted, observed)
    if drifted:
        diffs = sorted({_format_diff(comparison, "shown", subject.name) for _, comparison in drifted})
        reasons = " ".join(waiver.why for waiver in known)
        reason = "known drift: " + " ".join(reasons.split())
        return Result(Status.KNOWN, Code.DRIFT, reason, output="\n".join(diffs), observed=observed)
    stale = _find_stale_known_drift(subject, worktree, known)
    if stale:
        return failed(Code.STALE_KNOWN_DRIFT, str(stale[0]), findings=tuple(stale))
    summaries = {comparison.how for comparison in sound.values()}
    return passed("; ".join(sorted(summaries)), observed=observed)


def _collect_observations(sound: Mapping[str, QuoteComparison]) -> dict[str, Any]:
    """Return what a result keeps about the quotes that do not drift, by the identity of each quote."""
    line_numbers = {}
    warnings = {}
    for identity, comparison in sound.items():
        if comparison.run_lines:
            line_numbers[identity] = list(comparison.run_lines)
        if comparison.code:
            warnings[identity] = [comparison.code.value, comparison.how, comparison.diff]
    return {"run_lines": line_numbers, "warnings": warnings}


def _fail_for_drift(
    subject: Subject, drifted: Sequence[tuple[Quote, QuoteComparison]], observed: dict[str, Any]
) -> Result:
    findings = []
    for quote, comparison in drifted:
        findings.append(make_finding(quote, subject.root, comparison, subject.name))
    first, *others = findings
    where = f"{first.page}:{first.line}"
    if others:
        where += f" (and {plural(len(others), 'more quote')})"
    reason = f"{where}: {first.message}"
    output = "\n".join(finding.diff for finding in findings)
    return failed(Code.DRIFT, reason, output=output, findings=tuple(findings), observed=observed)


def _find_stale_known_drift(subject: Subject, worktree: Worktree, known: list[Waiver]) -> list[Finding]:
    """Return a finding for each `known_drift` entry whose quotes all match what runs."""
    needed = []
    for waiver in known:
        covered = subject.of_file if waiver.matches == subject.file else subject.quotes
        if not _all_match(covered, worktree):
            needed.append(waiver)
    return find_stale(known, needed, because="it now matches what runs")


def _all_match(quotes: Sequence[Quote], worktree: Worktree) -> bool:
    """Return whether every quote is known to match what runs."""
    if any(quote.text is None for quote in quotes):
        return False  # A quote that could not be compared may be the one that drifts.
    return all(comparison.code is not Code.DRIFT for _, comparison in _compare_all(quotes, worktree))


def _compare_all(quotes: Sequence[Quote], worktree: Worktree) -> Iterator[tuple[Quote, QuoteComparison]]:
    """Yield each quote with its comparison. All the quotes must be of one file."""
    path = worktree.run.path / quotes[0].file
    is_excused = not os.path.lexists(path) and exemption_for(worktree.build, quotes[0].file)
    for quote in quotes:
        if is_stale(quote):
            yield quote, compare_pasted(quote)
        elif is_excused:
            yield quote, QuoteComparison("exempt, and not on the run side: there is no run text to compare")
        else:
            try:
                run_text = decode(read_bytes(path), quote.selector.encoding)
                yield quote, _compare(quote, Source.of(run_text))
            except Broken as error:
                diff = hunks(normalize(quote.excerpt.split("\n")), ())
                yield quote, QuoteComparison(f"on the run side, {quote.file} {error}", Code.DRIFT, diff)


def compare_pasted(quote: Quote) -> QuoteComparison:
    """Describe how the pasted copy of a quote differs from its source. The quote must be `is_stale`."""
    pasted = normalize((quote.pasted or "").split("\n"))
    source = normalize((quote.text or "").split("\n"))
    how = f"the pasted copy differs from {quote.file}; run: arena quotes --update"
    return QuoteComparison(how, Code.DRIFT, hunks(pasted, source), against="source")


def _compare(quote: Quote, run: Source) -> QuoteComparison:
    """Compare a quote with the file that runs. Raise Broken if the region's markers there are malformed."""
    from arena.pages.dialects import select

    selector = quote.selector
    shown = _without_markers(selector, list(enumerate(quote.excerpt.split("\n"))))
    if selector.by == "lines":
        with contextlib.suppress(Broken):
            selected = _without_markers(selector, select(selector, run))
            if _normalize_texts(shown) == _normalize_texts(selected):
                how = "quoted by line number: the same text on the same lines"
                return QuoteComparison(how, run_lines=_align_line_numbers(quote, shown, selected))
        return _compare_in_order(quote, shown, run, "quoted by line number")
    try:
        selected = _without_markers(selector, select(selector, run))
    except NoMarkers:
        return _compare_in_order(quote, shown, run, "no markers on the run side")
    how = "compared as a whole file" if selector.by == "file" else "compared between markers"
    if _normalize_texts(shown) == _normalize_texts(selected):
        return QuoteComparison(f"{how}: the same text", run_lines=_align_line_numbers(quote, shown, selected))
    return QuoteComparison(
        f"{how}: the run side differs", Code.DRIFT, hunks(_normalize_texts(shown), _normalize_texts(selected))
    )


def _compare_in_order(quote: Quote, shown: Lines, run: Source, why: str) -> QuoteComparison:
    """Look for the shown lines, in their order, anywhere in the file that runs."""
    how = f"{why}, so compared line by line"
    texts = _normalize_texts(shown)
    index = run.derive(_build_index, quote.selector._replace(options=()))
    positions = index.find(texts)
    if positions is None:
        diff = hunks(texts, nearest(texts, run.lines))
        return QuoteComparison(f"{how}: the shown lines do not occur in order", Code.DRIFT, diff)
    matched = [index.lines[position] for position in positions]
    numbers = _align_line_numbers(quote, shown, matched)
    misspelt = _find_misspelt_region(quote, run, numbers)
    if misspelt:
        name, lines = misspelt
        how = f'the run side has no region "{quote.region}", but marks these lines as "{name}". Rename one'
        return QuoteComparison(how, Code.NEAR_MISS_REGION, hunks(texts, _normalize_texts(lines)), numbers)
    hidden = _find_hidden_positions(quote, shown, positions)
    if not hidden:
        return QuoteComparison(f"{how}: the shown lines occur one after the other", run_lines=numbers)
    nonblank_texts = [text for text in texts if text]
    run_texts = _normalize_texts([index.lines[position] for position in sorted(positions + hidden)])
    how = f"{how}: what runs has {plural(len(hidden), 'more line')} between the shown ones"
    return QuoteComparison(how, Code.HIDDEN_LINES, hunks(nonblank_texts, run_texts), numbers)


def _find_hidden_positions(quote: Quote, shown: Lines, positions: Sequence[int]) -> list[int]:
    """Return the positions of the lines that run between shown lines, without the reader knowing.

    `positions` says where each shown line that is not blank was found. Where a quote of several ranges
    leaves lines out by itself, the reader knows that more runs, so that gap does not count.
    """
    # Within one range, a line's number in the file and its index in the excerpt differ by a constant.
    distances = []
    for index, text in shown:
        if text.strip():
            distances.append(quote.lines[index] - index if quote.selector.by == "lines" else 0)
    hidden: list[int] = []
    neighbours = itertools.pairwise(zip(positions, distances, strict=True))
    for (position, distance), (next_position, next_distance) in neighbours:
        if distance == next_distance:
            hidden += range(position + 1, next_position)
    return hidden


def _find_misspelt_region(quote: Quote, run: Source, numbers: Sequence[int]) -> tuple[str, Lines] | None:
    """Return the region that the quote probably meant, or None.

    That is a region of the file that runs, which holds the shown lines and has a similar name.
    """
    import difflib

    from arena.pages.dialects import dialects

    markers = dialects()[quote.selector.dialect].markers
    if not quote.region or not any(numbers) or markers is None:
        return None
    first = min(filter(None, numbers))
    last = max(numbers)
    enclosing = {}
    for name, spans in run.outline(markers).spans.items():
        for span in spans:
            if span.end is not None and span.start < first and last <= span.end:
                enclosing[name] = run.take(range(span.start + 1, span.end))
    by_lower_case = {name.lower(): name for name in enclosing}
    close_names = difflib.get_close_matches(quote.region.lower(), by_lower_case, n=1, cutoff=0.75)
    if not close_names:
        return None
    name = by_lower_case[close_names[0]]
    return name, enclosing[name]


def _build_index(lines: Sequence[str], selector: Selector) -> LineIndex:
    return LineIndex(_without_markers(selector, list(enumerate(lines, 1))))


def _without_markers(selector: Selector, lines: Lines) -> Lines:
    from arena.pages.dialects import without_markers

    kept = set(without_markers(selector, [text for _, text in lines]))
    return [(number, text) for number, text in lines if text in kept]


def _normalize_texts(lines: Lines) -> list[str]:
    return normalize([text for _, text in lines])


def _align_line_numbers(quote: Quote, shown: Lines, selected: Lines) -> list[int]:
    """Return the number that each line of the excerpt has in the file that runs, or 0 if it has none.

    `shown` is numbered from 0 within the excerpt. Apart from blank lines, `selected` has the same texts.
    """
    shown_indexes = [index for index, text in shown if text.strip()]
    run_numbers = [number for number, text in selected if text.strip()]
    numbers = dict(zip(shown_indexes, run_numbers, strict=True))
    return [numbers.get(index, 0) for index in range(quote.excerpt.count("\n") + 1)]
