"""Drift: is the text that a page shows the text that runs?

A pass is cached, and outlives edits to the prose, so `judge` puts no page or line in it. What it learns of
each quote goes in `Result.observed`, from which `located` and `run_lines` answer for today's pages.
"""

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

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
    """What one drift node judges: every quote of one file or region."""

    worktree: str
    file: str
    region: str | None
    quotes: tuple[Quote, ...]
    of_file: tuple[Quote, ...]
    """The quotes of every region of the file."""
    root: Path

    @property
    def name(self) -> str:
        return f"{self.worktree}/{quote_name(self.file, self.region)}"


class Comparison(NamedTuple):
    """How one quote compares."""

    how: str
    """Which comparison was made, and what came of it."""
    code: Code | None = None
    """`DRIFT`, the code of a warning, or none if all is well."""
    diff: str = ""
    """Hunks, without a header."""
    run_lines: Sequence[int] = ()
    """See `run_lines`."""
    against: str = "run side"


def subjects(scan: Scan) -> dict[str, Subject]:
    """By `<worktree>/<file>[#region]`. Coverage answers for not_code, and for files in no worktree."""
    files: dict[tuple[str, str], dict[str | None, list[Quote]]] = defaultdict(lambda: defaultdict(list))
    for quote in scan.quotes:
        if quote.worktree is not None and not quote.not_code and not quote.generated:
            files[quote.worktree, quote.file][quote.region].append(quote)
    found = []
    for (worktree, file), regions in files.items():
        of_file = tuple(quote for quotes in regions.values() for quote in quotes)
        found += [Subject(worktree, file, key, tuple(regions[key]), of_file, scan.root) for key in regions]
    return {subject.name: subject for subject in found}


def key_parts(subject: Subject, worktree: Worktree) -> dict[str, str]:
    """All that the verdict depends on, but for the run file's content."""
    parts = {"shown text": _digest(subject.quotes)}
    if known := _known(subject, worktree):
        parts["known_drift"] = ascii(known)
    if any(waiver.matches == subject.file for waiver in known):
        parts["shown text of the file's other quotes"] = _digest(subject.of_file)
    if exemption_for(worktree.build, subject.file):
        parts["exempt"] = "yes"
    return parts


def _identity(quote: Quote) -> str:
    """The same for quotes that show the same text in the same way, wherever they are."""
    facts = (quote.selector, quote.text, quote.excerpt, quote.pasted, bool(quote.error), bool(quote.absent))
    return digest(ascii(facts))


def _digest(quotes: Iterable[Quote]) -> str:
    return digest(" ".join(sorted(set(map(_identity, quotes)))))


def _known(subject: Subject, worktree: Worktree) -> list[Waiver]:
    return waivers_of(worktree.build).covering(Spelling.KNOWN_DRIFT, subject.file, subject.region)


def cannot_run(subject: Subject, worktree: Worktree) -> Result | None:
    """Why it cannot be judged here."""
    absent = worktree.run.absent or next((quote.absent for quote in subject.quotes if quote.absent), "")
    return not_run(Code.ABSENT_WORKTREE, absent) if absent else None


def judge(subject: Subject, worktree: Worktree) -> Result:
    """A failure has a finding for each quote at fault. The warnings of a pass are `located`'s to add."""
    result = cannot_run(subject, worktree) or _broken(subject) or _judge(subject, worktree)
    return attrs.evolve(result, reason=printable(result.reason), output=printable(result.output))


def located(result: Result, subject: Subject) -> Result:
    """`result`, fresh or cached, with its warnings at the places that the quotes have now."""
    if not (warnings := result.observed.get("warnings")):
        return result
    findings = [finding for finding in result.findings if finding.severity is not Severity.WARNING]
    for quote in subject.quotes:
        if warning := warnings.get(_identity(quote)):
            code, how, diff = warning
            finding = finding_of(quote, subject.root, Comparison(how, Code(code), diff), subject.name)
            findings.append(attrs.evolve(finding, content=f"{subject.name}\n{diff}"))
    return attrs.evolve(result, findings=tuple(findings))


def run_lines(result: Result, quote: Quote) -> Sequence[int] | None:
    """For each line of `quote.excerpt`, its number in the file that runs, or 0 if it is blank or a marker.

    `result` is that of the quote's drift node. None means that the quote drifts, or was not compared.
    """
    numbers: Sequence[int] | None = result.observed.get("run_lines", {}).get(_identity(quote))
    return numbers


def finding_of(quote: Quote, root: Path, comparison: Comparison, other_name: str) -> Finding:
    is_error = comparison.code in (Code.DRIFT, Code.BROKEN_QUOTE)
    return Finding(
        severity=Severity.ERROR if is_error else Severity.WARNING,
        code=comparison.code,
        message=one_line(comparison.how),
        page=os.path.relpath(quote.page, root),
        line=quote.line,
        diff=printable(_diff(comparison, place(quote, root), other_name)),
    )


def _diff(comparison: Comparison, shown_name: str, other_name: str) -> str:
    return comparison.diff and f"--- {shown_name}\n+++ {other_name} ({comparison.against})\n{comparison.diff}"


def broken_finding(quote: Quote, root: Path) -> Finding:
    return finding_of(quote, root, Comparison(quote.error or "", Code.BROKEN_QUOTE), "")


def _broken(subject: Subject) -> Result | None:
    findings = tuple(broken_finding(quote, subject.root) for quote in subject.quotes if quote.error)
    if not findings:
        return None
    first, *others = map(str, findings)
    return failed(Code.BROKEN_QUOTE, first, output="\n".join(others), findings=findings)


def _judge(subject: Subject, worktree: Worktree) -> Result:
    compared = list(_compare_all(subject.quotes, worktree))
    drifted = [(quote, comparison) for quote, comparison in compared if comparison.code is Code.DRIFT]
    sound = {_identity(quote): each for quote, each in compared if each.code is not Code.DRIFT}
    known = _known(subject, worktree)
    observed = {
        "run_lines": {key: list(each.run_lines) for key, each in sound.items() if each.run_lines},
        "warnings": {key: [each.code.value, each.how, each.diff] for key, each in sound.items() if each.code},
    }
    if drifted and not known:
        findings = tuple(finding_of(quote, subject.root, each, subject.name) for quote, each in drifted)
        more = f" (and {plural(len(drifted) - 1, 'more quote')})" if drifted[1:] else ""
        reason = f"{findings[0].page}:{findings[0].line}{more}: {findings[0].message}"
        output = "\n".join(finding.diff for finding in findings)
        return failed(Code.DRIFT, reason, output=output, findings=findings, observed=observed)
    if drifted:
        diffs = sorted({_diff(comparison, "shown", subject.name) for _, comparison in drifted})
        why = " ".join(" ".join(waiver.why for waiver in known).split())
        return Result(
            Status.KNOWN, Code.DRIFT, f"known drift: {why}", output="\n".join(diffs), observed=observed
        )
    needed = []
    for waiver in known:
        if not _all_match(subject.of_file if waiver.matches == subject.file else subject.quotes, worktree):
            needed.append(waiver)
    stale = find_stale(known, needed, because="it now matches what runs")
    if stale:
        return failed(Code.STALE_KNOWN_DRIFT, str(stale[0]), findings=tuple(stale))
    return passed("; ".join(sorted({each.how for each in sound.values()})), observed=observed)


def _all_match(quotes: Sequence[Quote], worktree: Worktree) -> bool:
    """A quote that could not be compared may be the one that drifts."""
    return all(quote.text is not None for quote in quotes) and all(
        comparison.code is not Code.DRIFT for _, comparison in _compare_all(quotes, worktree)
    )


def _compare_all(quotes: Sequence[Quote], worktree: Worktree) -> Iterator[tuple[Quote, Comparison]]:
    """`quotes` are of one file."""
    path = worktree.run.path / quotes[0].file
    is_excused = not os.path.lexists(path) and exemption_for(worktree.build, quotes[0].file)
    for quote in quotes:
        if is_stale(quote):
            yield quote, compare_pasted(quote)
        elif is_excused:
            yield quote, Comparison("exempt, and not on the run side: there is no run text to compare")
        else:
            try:
                yield quote, _compare(quote, Source.of(decode(read_bytes(path), quote.selector.encoding)))
            except Broken as error:
                diff = hunks(normalize(quote.excerpt.split("\n")), ())
                yield quote, Comparison(f"on the run side, {quote.file} {error}", Code.DRIFT, diff)


def compare_pasted(quote: Quote) -> Comparison:
    """For a quote that `is_stale`."""
    pasted, source = (normalize((text or "").split("\n")) for text in (quote.pasted, quote.text))
    how = f"the pasted copy differs from {quote.file}; run: arena quotes --update"
    return Comparison(how, Code.DRIFT, hunks(pasted, source), against="source")


def _compare(quote: Quote, run: Source) -> Comparison:
    """Raises Broken if the run side marks the region, but badly."""
    from arena.pages.dialects import select

    selector = quote.selector
    shown = _without_markers(selector, list(enumerate(quote.excerpt.split("\n"))))
    if selector.by == "lines":
        with contextlib.suppress(Broken):
            there = _without_markers(selector, select(selector, run))
            if _texts(shown) == _texts(there):
                how = "quoted by line number: the same text on the same lines"
                return Comparison(how, run_lines=_aligned(quote, shown, there))
        return _compare_in_order(quote, shown, run, "quoted by line number")
    try:
        there = _without_markers(selector, select(selector, run))
    except NoMarkers:
        return _compare_in_order(quote, shown, run, "no markers on the run side")
    how = "compared as a whole file" if selector.by == "file" else "compared between markers"
    if _texts(shown) == _texts(there):
        return Comparison(f"{how}: the same text", run_lines=_aligned(quote, shown, there))
    return Comparison(f"{how}: the run side differs", Code.DRIFT, hunks(_texts(shown), _texts(there)))


def _compare_in_order(quote: Quote, shown: Lines, run: Source, why: str) -> Comparison:
    how, texts = f"{why}, so compared line by line", _texts(shown)
    index = run.derive(_index, quote.selector._replace(options=()))
    positions = index.find(texts)
    if positions is None:
        diff = hunks(texts, nearest(texts, run.lines))
        return Comparison(f"{how}: the shown lines do not occur in order", Code.DRIFT, diff)
    matched = [index.lines[position] for position in positions]
    numbers, filled = _aligned(quote, shown, matched), [text for text in texts if text]
    if twin := _misspelt_twin(quote, run, numbers):
        name, lines = twin
        how = f'the run side has no region "{quote.region}", but marks these lines as "{name}". Rename one'
        return Comparison(how, Code.NEAR_MISS_REGION, hunks(texts, _texts(lines)), numbers)
    # Where a quote of several ranges itself leaves lines out, the reader knows that more runs.
    indexes = [index for index, text in shown if text.strip()]
    skipped = [quote.lines[index] - index if quote.selector.by == "lines" else 0 for index in indexes]
    between = [
        position
        for (before, was), (after, now) in itertools.pairwise(zip(positions, skipped, strict=True))
        for position in range(before + 1, after)
        if was == now
    ]
    if not between:
        return Comparison(f"{how}: the shown lines occur one after the other", run_lines=numbers)
    there = _texts([index.lines[position] for position in sorted(positions + between)])
    how = f"{how}: what runs has {plural(len(between), 'more line')} between the shown ones"
    return Comparison(how, Code.HIDDEN_LINES, hunks(filled, there), numbers)


def _misspelt_twin(quote: Quote, run: Source, numbers: Sequence[int]) -> tuple[str, Lines] | None:
    """A region of the run side that holds the shown lines, under nearly the quoted name."""
    import difflib

    from arena.pages.dialects import dialects

    markers = dialects()[quote.selector.dialect].markers
    if not quote.region or not any(numbers) or markers is None:
        return None
    first, last = min(filter(None, numbers)), max(numbers)
    around = {
        name: run.take(range(span.start + 1, span.end))
        for name, spans in run.outline(markers).spans.items()
        for span in spans
        if span.end is not None and span.start < first and last <= span.end
    }
    names = {name.lower(): name for name in around}
    near = difflib.get_close_matches(quote.region.lower(), names, n=1, cutoff=0.75)
    return (names[near[0]], around[names[near[0]]]) if near else None


def _index(lines: Sequence[str], selector: Selector) -> LineIndex:
    return LineIndex(_without_markers(selector, list(enumerate(lines, 1))))


def _without_markers(selector: Selector, lines: Lines) -> Lines:
    from arena.pages.dialects import without_markers

    kept = set(without_markers(selector, [text for _, text in lines]))
    return [(number, text) for number, text in lines if text in kept]


def _texts(lines: Lines) -> list[str]:
    return normalize([text for _, text in lines])


def _aligned(quote: Quote, shown: Lines, there: Lines) -> list[int]:
    """`shown` is numbered from 0 within the excerpt. But for blank lines, `there` has the same texts."""
    sides = ([number for number, text in side if text.strip()] for side in (shown, there))
    numbers = dict(zip(*sides, strict=True))
    return [numbers.get(index, 0) for index in range(quote.excerpt.count("\n") + 1)]
