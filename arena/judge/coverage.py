"""Coverage: is every quoted file run, or exempt for a reason? It needs the pages and BUILD files only.

Explained as `coverage`: What the `coverage` task counts, and when it fails.

`coverage` needs only the pages and the BUILD files. It counts files in three buckets: quoted with an
artifact, quoted with none, and unquoted although an artifact runs them. Whether an artifact passed is for its
own result to say.

Executed pages, such as doctests, are counted apart as `<worktree>:page:<path>`. An entry of `runs` is one if
it has a page's suffix, matches the worktree's `pages`, or starts with `page:`.

It fails with the first of these codes that applies: `error`, `broken-quote`, `unknown-reason`, `unaccounted`,
`stale-exemption`, `stale-known-drift`, and `drift` for a stale copy that no drift node can judge.

The result lists every problem. Three states are reported, and fail only under `--require`: a file presumed to
be run because it fits a generator whose worktree is absent, the pages of an absent worktree, and a glob that
matches no page while another does.

Quoted prose, pictures and program output go in site.toml's `not_code`, as globs relative to the project root
or to the file's worktree. They must resolve, and pasted copies of them must be fresh, but they need not run
and have no drift node. A file that an artifact runs is code, whatever `not_code` says.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from arena.config.globs import matcher
from arena.config.model import BuildFile
from arena.config.project import Project
from arena.config.waivers import Spelling, Waiver, find_mistakes, waivers_of
from arena.judge.drift import broken_finding, compare_pasted, finding_of
from arena.judge.waivers import SiteWaivers, find_stale
from arena.pages.compare import is_stale
from arena.pages.model import Quote, Scan, Unread, file_key
from arena.result import Code, Finding, Result, Severity, failed, passed
from arena.text import one_line, plural, printable
from arena.workspace.checkout import Worktree

# Where several apply, the verdict has the first.
_PRECEDENCE = (
    Code.ERROR,
    Code.BROKEN_QUOTE,
    Code.UNKNOWN_REASON,
    Code.UNACCOUNTED,
    Code.STALE_EXEMPTION,
    Code.STALE_KNOWN_DRIFT,
    Code.DRIFT,
)


def run_path(worktree: Worktree, file: str) -> str:
    """What joins a quote to an artifact: where worktrees overlap, one file has a name in each."""
    return f"{worktree.run.path}/{file}"


def fits(path: str, worktree: Worktree, test: Callable[[str], bool]) -> bool:
    """Whether a `run_path` lies in the worktree, and its name there passes `test`."""
    top = run_path(worktree, "")
    return path.startswith(top) and test(path.removeprefix(top))


class Runner(NamedTuple):
    """An artifact and the files that it runs."""

    artifact: str
    worktree: str
    runs: tuple[str, ...]
    presumed: Callable[[str], bool] | None = None
    """For a generator in an absent worktree: whether it would run a file."""


class File(NamedTuple):
    """A file that is quoted, run or both."""

    worktree: str | None
    file: str
    quotes: tuple[Quote, ...] = ()
    artifacts: tuple[str, ...] = ()
    exemptions: tuple[Waiver, ...] = ()
    """Empty unless every quote of it is excused."""
    presumed: bool = False
    is_page: bool = False

    @property
    def key(self) -> str:
        return file_key(self.worktree, f"page:{self.file}" if self.is_page else self.file)


class Coverage(NamedTuple):
    """The three buckets, what is counted apart from them, and what is wrong."""

    quoted_and_run: tuple[File, ...]
    quoted_not_run: tuple[File, ...]
    run_not_quoted: tuple[File, ...]
    executed_pages: tuple[File, ...]
    not_code: tuple[File, ...]
    unread: tuple[Unread, ...]
    findings: tuple[Finding, ...]

    @property
    def presumed(self) -> tuple[File, ...]:
        return tuple(file for file in self.quoted_and_run if file.presumed)

    @property
    def exempt(self) -> tuple[File, ...]:
        return tuple(file for file in self.quoted_not_run if file.exemptions)

    @property
    def unaccounted(self) -> tuple[File, ...]:
        return tuple(file for file in self.quoted_not_run if not file.exemptions)


def account(
    project: Project,
    worktrees: Mapping[str, Worktree],
    scan: Scan,
    runners: Iterable[Runner],
    waivers: SiteWaivers,
) -> Coverage:
    """Sort every quoted or executed file into its bucket, and find what is unaccounted for or stale."""
    excuses = {block.origin: waivers.reason_not_to_run(block) for block in scan.blocks if block.origin}
    code = _by_file(quote for quote in scan.quotes if not quote.not_code)
    files = sorted(
        _files(project, worktrees, code, list(runners), scan.suffixes, excuses), key=lambda file: file.key
    )
    findings = [*_page_findings(scan), *_quote_findings(scan, worktrees)]
    by_worktree = defaultdict(list)
    for file in files:
        by_worktree[file.worktree].append(file)
        if file.quotes and not file.artifacts and not file.exemptions:
            findings += _unaccounted(file, project, excuses)
    for name, build in project.builds.items():
        # Pages that were not read may hold the quotes that its entries speak of.
        is_whole = not any(
            u.kind == "refused" or (u.kind, u.worktree) == ("absent", name) for u in scan.unread
        )
        findings += _waiver_findings(build, by_worktree[name], _prose(scan, worktrees[name]), is_whole)
    not_code = _by_file(quote for quote in scan.quotes if quote.not_code)
    return Coverage(
        quoted_and_run=tuple(file for file in files if file.quotes and file.artifacts),
        quoted_not_run=tuple(file for file in files if file.quotes and not file.artifacts),
        run_not_quoted=tuple(file for file in files if not file.quotes and not file.is_page),
        executed_pages=tuple(file for file in files if file.is_page),
        not_code=tuple(File(*name, tuple(quotes)) for name, quotes in not_code.items()),
        unread=scan.unread,
        findings=tuple(sorted(findings, key=lambda finding: _PRECEDENCE.index(finding.code))),
    )


def _by_file(quotes: Iterable[Quote]) -> dict[tuple[str | None, str], list[Quote]]:
    files = defaultdict(list)
    for quote in quotes:
        files[quote.worktree, quote.file].append(quote)
    return dict(files)


def _files(
    project: Project,
    worktrees: Mapping[str, Worktree],
    quoted: Mapping[tuple[str | None, str], list[Quote]],
    runners: list[Runner],
    page_suffixes: tuple[str, ...],
    excuses: Mapping[Quote, Waiver | None],
) -> Iterator[File]:
    run: dict[tuple[str, str], list[str]] = defaultdict(list)
    pages = set()
    for runner in runners:
        is_listed_page = matcher(project.builds[runner.worktree].worktree.pages, folders=False)
        for written in runner.runs:
            file = written.removeprefix("page:")
            run[runner.worktree, file].append(runner.artifact)
            if file != written or file.endswith(page_suffixes) or is_listed_page(file):
                pages.add((runner.worktree, file))
    quoted_paths = {
        (name, file): run_path(worktrees[name], file) for name, file in quoted if name is not None
    }
    runners_of: dict[str, list[str]] = {path: [] for path in quoted_paths.values()}
    for (name, file), artifacts in run.items():
        if is_quoted := (path := run_path(worktrees[name], file)) in runners_of:
            runners_of[path] += artifacts
        if (name, file) in pages or not is_quoted:
            yield File(name, file, artifacts=tuple(artifacts), is_page=(name, file) in pages)
    generators = [runner for runner in runners if runner.presumed]
    for (worktree, file), quotes in quoted.items():
        path = quoted_paths.get((worktree or "", file), "")
        artifacts = runners_of.get(path, [])
        presumed = [
            r.artifact for r in generators if r.presumed and fits(path, worktrees[r.worktree], r.presumed)
        ]
        exemptions = _excuses_of_all(quotes, excuses)
        only_presumed = bool(presumed) and not artifacts
        yield File(worktree, file, tuple(quotes), tuple(artifacts or presumed), exemptions, only_presumed)


def _excuses_of_all(quotes: list[Quote], excuses: Mapping[Quote, Waiver | None]) -> tuple[Waiver, ...]:
    """Return the waivers that excuse these quotes from running, or nothing unless all of them are excused."""
    found = dict.fromkeys(excuses[quote] for quote in quotes)
    return () if None in found else tuple(filter(None, found))


def _error(code: Code, message: str, page: str = "", line: int = 0) -> Finding:
    return Finding(severity=Severity.ERROR, code=code, message=one_line(message), page=page, line=line)


def _page_findings(scan: Scan) -> Iterator[Finding]:
    for unread in scan.unread:
        if unread.kind == "refused":
            yield _error(Code.ERROR, unread.reason, unread.pages)
        elif unread.is_bad_input(scan):
            yield _error(Code.ERROR, str(unread))


def _quote_findings(scan: Scan, worktrees: Mapping[str, Worktree]) -> Iterator[Finding]:
    """Every broken quote, and the stale copies that no drift node can judge."""
    for quote in scan.quotes:
        worktree = None if quote.not_code else worktrees.get(quote.worktree or "")
        if quote.error:
            yield broken_finding(quote, scan.root)
        elif (worktree is None or worktree.run.absent) and is_stale(quote):
            is_known = worktree and waivers_of(worktree.build).covering(
                Spelling.KNOWN_DRIFT, quote.file, quote.region
            )
            if not is_known:
                yield finding_of(quote, scan.root, compare_pasted(quote), quote.key)


def _unaccounted(file: File, project: Project, excuses: Mapping[Quote, Waiver | None]) -> Iterator[Finding]:
    build = project.builds.get(file.worktree or "")
    fix = (
        f"Add an [[artifact]] or an [[exempt]] to {build.label}"
        if build
        else "No worktree contains it: declare one (arena tailor), or list it in not_code"
    )
    for quote in file.quotes:
        if not quote.error and not excuses[quote]:
            page = os.path.relpath(quote.page, project.root)
            yield _error(Code.UNACCOUNTED, f"{file.key} is neither run nor exempt. {fix}", page, quote.line)


def _prose(scan: Scan, worktree: Worktree) -> Iterator[str]:
    """The worktree's files that pages show, and that need not run: their parts, and not_code."""
    yield from (os.path.relpath(part, worktree.quoted.path) for part in scan.parts | scan.excerpted)
    yield from (quote.file for quote in scan.quotes if quote.not_code and quote.worktree == worktree.name)


def _waiver_findings(
    build: BuildFile, files: list[File], prose: Iterable[str], saw_every_page: bool
) -> Iterator[Finding]:
    """Yield what is wrong with the exemptions and known drift of one BUILD file."""
    waivers = waivers_of(build)
    if not waivers.all:
        return
    # The paths of one entry share its reason, so a mistake in that is told once.
    for waiver in {waiver._replace(matches=""): waiver for waiver in reversed(waivers.all)}.values():
        section = "known_drift" if waiver.spelling is Spelling.KNOWN_DRIFT else "exempt"
        for mistake in find_mistakes(waiver):
            yield _error(Code.UNKNOWN_REASON, f'{section} "{waiver.matches}": {mistake}', build.label)
    needed: set[Waiver] = set()
    for file in files:
        if file.artifacts:
            contradicted = [waiver for waiver in waivers.forbidding(file.file) if waiver not in needed]
            because = f"{file.file} is now run by {file.artifacts[0]}, which does not exclude it"
            yield from find_stale(contradicted, (), because)
            needed.update(contradicted)
    for file in files:
        for region in {quote.region for quote in file.quotes}:
            for spelling in (Spelling.EXEMPT, Spelling.NOT_REACHED, Spelling.KNOWN_DRIFT):
                needed.update(waivers.covering(spelling, file.file, region))
    for path in prose:
        # Once the site is built, such a file needs no exemption. In the next fresh clone it does again.
        needed.update(waiver for waiver in waivers.forbidding(path) if waiver.code == "generated")
    if saw_every_page:
        yield from find_stale(dict.fromkeys(waivers.all).keys(), needed)


def find_stale_not_code(project: Project, scan: Scan) -> list[Finding]:
    """Return a note for each glob of `not_code` that matches no quoted file."""
    if scan.unread or not project.site.not_code:
        return []
    names: set[str] = set()
    for quote in scan.quotes:
        names.update((quote.file, quote.key, project.show(quote.path)))
    waivers = [
        Waiver(Spelling.NOT_CODE, glob, written_at=project.site_file) for glob in project.site.not_code
    ]
    return find_stale(waivers, [waiver for waiver in waivers if any(map(matcher((waiver.matches,)), names))])


def verdict(coverage: Coverage, *, require: bool) -> Result:
    """With `require`, what was presumed or could not be read fails too."""
    reported = set(map(str, coverage.findings))
    doubts = [
        _error(Code.ABSENT_WORKTREE if unread.kind == "absent" else Code.ERROR, f"not read: {unread}")
        for unread in coverage.unread
        if one_line(str(unread)) not in reported
    ]
    doubts += [
        _error(
            Code.ABSENT_WORKTREE, f"presumed: {file.key} fits {file.artifacts[0]}, whose worktree is absent"
        )
        for file in coverage.presumed
    ]
    findings = (*coverage.findings, *(doubts if require else ()))
    lines = [f"{it.code}: {it}\n{it.diff}".rstrip("\n") for it in coverage.findings]
    output = printable("\n".join([*lines, *(doubt.message for doubt in doubts)]))
    if not findings:
        return passed(printable(_counts(coverage)), output=output, facts=_facts(coverage))
    more = f" (and {plural(len(findings) - 1, 'more problem')})" if findings[1:] else ""
    reason = printable(f"{str(findings[0]).rstrip('.')}{more}. {_counts(coverage)}")
    code = findings[0].code or Code.ERROR
    return failed(code, reason, output=output, facts=_facts(coverage), findings=findings)


def _ungated(coverage: Coverage) -> list[File]:
    return [f for f in coverage.exempt if any(entry.gate.strip().lower() == "none" for entry in f.exemptions)]


def _counts(coverage: Coverage) -> str:
    """It does not say "run": whether an artifact did is for its own result to say."""
    presumed = f" ({len(coverage.presumed)} presumed)" if coverage.presumed else ""
    exempt = f" ({len(coverage.exempt)} exempt, {len(_ungated(coverage))} with no gate)"
    counts = [
        f"{len(coverage.quoted_and_run)} quoted with an artifact{presumed}",
        f"{len(coverage.quoted_not_run)} quoted with none{exempt if coverage.exempt else ''}",
        f"{len(coverage.run_not_quoted)} unquoted",
    ]
    if coverage.executed_pages:
        counts.append(f"{plural(len(coverage.executed_pages), 'page')} with an artifact")
    if coverage.not_code:
        counts.append(f"{len(coverage.not_code)} not code")
    unread = ", ".join(unread.pages for unread in coverage.unread[:3])
    return ", ".join(counts) + (
        f"; not read: {unread}{', …' if coverage.unread[3:] else ''}" if unread else ""
    )


def _facts(coverage: Coverage) -> dict[str, object]:
    buckets = ("quoted_and_run", "quoted_not_run", "run_not_quoted", "executed_pages", "not_code")
    facts: dict[str, object] = {
        name: [file.key for file in getattr(coverage, name)] for name in (*buckets, "presumed", "unaccounted")
    }
    facts["exempt"] = {file.key: file.exemptions[0].code or "skip" for file in coverage.exempt}
    facts["no_gate"] = [file.key for file in _ungated(coverage)]
    facts["unread"] = [unread.pages for unread in coverage.unread]
    return facts
