"""The coverage check asks whether every quoted file is run, or else is exempt for a reason.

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
from arena.judge.drift import broken_finding, compare_pasted, make_finding
from arena.judge.waivers import SiteWaivers, find_stale
from arena.pages.compare import is_stale
from arena.pages.model import Quote, Scan, Unread, file_key
from arena.result import Code, Finding, Result, Severity, failed, passed
from arena.text import one_line, plural, printable
from arena.workspace.checkout import Worktree

# If several of these codes apply, the verdict has the first.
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
    """Return the path by which a quoted file is matched with the artifacts that run it.

    A relative name would not do, because a file has a different name in each worktree that contains it.
    """
    return f"{worktree.run.path}/{file}"


def fits(path: str, worktree: Worktree, test: Callable[[str], bool]) -> bool:
    """Return whether a `run_path` lies in the worktree and, relative to that worktree, passes `test`."""
    top = run_path(worktree, "")
    return path.startswith(top) and test(path.removeprefix(top))


class ArtifactRuns(NamedTuple):
    """An artifact's runs are the files that it says it runs, named relative to its worktree."""

    artifact: str
    worktree: str
    runs: tuple[str, ...]
    presumed: Callable[[str], bool] | None = None
    """Only a generator in an absent worktree has this function, which says whether it would run a file."""


class File(NamedTuple):
    """A file counts towards coverage if it is quoted, run or both."""

    worktree: str | None
    file: str
    quotes: tuple[Quote, ...] = ()
    artifacts: tuple[str, ...] = ()
    exemptions: tuple[Waiver, ...] = ()
    """The tuple is empty unless a waiver excuses every quote of the file from running."""
    presumed: bool = False
    is_page: bool = False

    @property
    def key(self) -> str:
        return file_key(self.worktree, f"page:{self.file}" if self.is_page else self.file)


class Coverage(NamedTuple):
    """Coverage holds the three buckets, the files that are counted apart from them, and the problems."""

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
    runners: Iterable[ArtifactRuns],
    waivers: SiteWaivers,
) -> Coverage:
    """Sort every quoted or executed file into its bucket, and find what is unaccounted for or stale."""
    excuses = {block.origin: waivers.reason_not_to_run(block) for block in scan.blocks if block.origin}
    code = _group_by_file(quote for quote in scan.quotes if not quote.not_code)
    not_code = _group_by_file(quote for quote in scan.quotes if quote.not_code)
    files = list(_list_files(project, worktrees, code, list(runners), scan.suffixes, excuses))
    files.sort(key=lambda file: file.key)

    findings = [*_check_pages(scan), *_check_quotes(scan, worktrees)]
    by_worktree = defaultdict(list)
    for file in files:
        by_worktree[file.worktree].append(file)
        if file.quotes and not file.artifacts and not file.exemptions:
            findings += _report_unaccounted(file, project, excuses)
    for name, build in project.builds.items():
        prose = _list_prose_files(scan, worktrees[name])
        findings += _check_waivers(build, by_worktree[name], prose, _saw_every_page(scan, name))
    findings.sort(key=lambda finding: _PRECEDENCE.index(finding.code))

    return Coverage(
        quoted_and_run=tuple(file for file in files if file.quotes and file.artifacts),
        quoted_not_run=tuple(file for file in files if file.quotes and not file.artifacts),
        run_not_quoted=tuple(file for file in files if not file.quotes and not file.is_page),
        executed_pages=tuple(file for file in files if file.is_page),
        not_code=tuple(File(*name, tuple(quotes)) for name, quotes in not_code.items()),
        unread=scan.unread,
        findings=tuple(findings),
    )


def _saw_every_page(scan: Scan, worktree: str) -> bool:
    """Return whether the scan read every page that may hold a quote named by the worktree's waivers."""
    for unread in scan.unread:
        if unread.kind == "refused" or (unread.kind == "absent" and unread.worktree == worktree):
            return False
    return True


def _group_by_file(quotes: Iterable[Quote]) -> dict[tuple[str | None, str], list[Quote]]:
    files = defaultdict(list)
    for quote in quotes:
        files[quote.worktree, quote.file].append(quote)
    return dict(files)


def _list_files(
    project: Project,
    worktrees: Mapping[str, Worktree],
    quoted: Mapping[tuple[str | None, str], list[Quote]],
    runners: list[ArtifactRuns],
    page_suffixes: tuple[str, ...],
    excuses: Mapping[Quote, Waiver | None],
) -> Iterator[File]:
    """Yield the executed pages, the files that only run, and then the quoted files."""
    artifacts_by_name: dict[tuple[str, str], list[str]] = defaultdict(list)
    pages = set()
    for artifact_runs in runners:
        is_listed_page = matcher(project.builds[artifact_runs.worktree].worktree.pages, folders=False)
        for entry in artifact_runs.runs:
            file = entry.removeprefix("page:")
            artifacts_by_name[artifact_runs.worktree, file].append(artifact_runs.artifact)
            if entry.startswith("page:") or file.endswith(page_suffixes) or is_listed_page(file):
                pages.add((artifact_runs.worktree, file))

    quoted_paths = {}
    for worktree, file in quoted:
        if worktree is not None:
            quoted_paths[worktree, file] = run_path(worktrees[worktree], file)
    artifacts_by_path: dict[str, list[str]] = {path: [] for path in quoted_paths.values()}
    for (worktree, file), artifacts in artifacts_by_name.items():
        path = run_path(worktrees[worktree], file)
        is_quoted = path in artifacts_by_path
        is_page = (worktree, file) in pages
        if is_quoted:
            artifacts_by_path[path] += artifacts
        if is_page or not is_quoted:
            yield File(worktree, file, artifacts=tuple(artifacts), is_page=is_page)

    generators = [artifact_runs for artifact_runs in runners if artifact_runs.presumed]
    for (worktree, file), quotes in quoted.items():
        path = quoted_paths.get((worktree or "", file), "")
        artifacts = artifacts_by_path.get(path, [])
        presumed = []
        for generator in generators:
            if generator.presumed and fits(path, worktrees[generator.worktree], generator.presumed):
                presumed.append(generator.artifact)
        exemptions = _find_excuses(quotes, excuses)
        only_presumed = bool(presumed) and not artifacts
        yield File(worktree, file, tuple(quotes), tuple(artifacts or presumed), exemptions, only_presumed)


def _find_excuses(quotes: list[Quote], excuses: Mapping[Quote, Waiver | None]) -> tuple[Waiver, ...]:
    """Return the waivers that excuse these quotes from running, or nothing unless all of them are excused."""
    found = dict.fromkeys(excuses[quote] for quote in quotes)
    return () if None in found else tuple(filter(None, found))


def _make_error(code: Code, message: str, page: str = "", line: int = 0) -> Finding:
    return Finding(severity=Severity.ERROR, code=code, message=one_line(message), page=page, line=line)


def _check_pages(scan: Scan) -> Iterator[Finding]:
    for unread in scan.unread:
        if unread.kind == "refused":
            yield _make_error(Code.ERROR, unread.reason, unread.pages)
        elif unread.is_bad_input(scan):
            yield _make_error(Code.ERROR, str(unread))


def _check_quotes(scan: Scan, worktrees: Mapping[str, Worktree]) -> Iterator[Finding]:
    """Yield a finding for each broken quote, and for each stale copy that no drift node can judge."""
    for quote in scan.quotes:
        worktree = None if quote.not_code else worktrees.get(quote.worktree or "")
        if quote.error:
            yield broken_finding(quote, scan.root)
        elif (worktree is None or worktree.run.absent) and is_stale(quote):
            is_known = worktree and waivers_of(worktree.build).covering(
                Spelling.KNOWN_DRIFT, quote.file, quote.region
            )
            if not is_known:
                yield make_finding(quote, scan.root, compare_pasted(quote), quote.key)


def _report_unaccounted(
    file: File, project: Project, excuses: Mapping[Quote, Waiver | None]
) -> Iterator[Finding]:
    build = project.builds.get(file.worktree or "")
    if build:
        fix = f"Add an [[artifact]] or an [[exempt]] to {build.label}"
    else:
        fix = "No worktree contains it: declare one (arena tailor), or list it in not_code"
    for quote in file.quotes:
        if not quote.error and not excuses[quote]:
            page = os.path.relpath(quote.page, project.root)
            yield _make_error(
                Code.UNACCOUNTED, f"{file.key} is neither run nor exempt. {fix}", page, quote.line
            )


def _list_prose_files(scan: Scan, worktree: Worktree) -> Iterator[str]:
    """Yield the worktree's files that pages show but that need not run: included parts, and `not_code`."""
    for part in scan.parts | scan.excerpted:
        yield os.path.relpath(part, worktree.quoted.path)
    for quote in scan.quotes:
        if quote.not_code and quote.worktree == worktree.name:
            yield quote.file


def _check_waivers(
    build: BuildFile, files: list[File], prose: Iterable[str], saw_every_page: bool
) -> Iterator[Finding]:
    """Yield what is wrong with the exemptions and known drift of one BUILD file."""
    waivers = waivers_of(build)
    if not waivers.all:
        return
    # The paths of one entry share its reason, so a mistake in the reason is reported only once.
    first_of_entry = {waiver._replace(matches=""): waiver for waiver in reversed(waivers.all)}
    for waiver in first_of_entry.values():
        section = "known_drift" if waiver.spelling is Spelling.KNOWN_DRIFT else "exempt"
        for mistake in find_mistakes(waiver):
            yield _make_error(Code.UNKNOWN_REASON, f'{section} "{waiver.matches}": {mistake}', build.label)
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
        # A generated file needs no exemption once the site is built, but needs one again in a fresh clone.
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
    waivers = []
    needed = []
    for glob in project.site.not_code:
        waiver = Waiver(Spelling.NOT_CODE, glob, written_at=project.site_file)
        waivers.append(waiver)
        matches = matcher((glob,))
        if any(map(matches, names)):
            needed.append(waiver)
    return find_stale(waivers, needed)


def verdict(coverage: Coverage, *, require: bool) -> Result:
    """Return the result of the check. With `require`, what was presumed or could not be read fails too."""
    doubts = _find_doubts(coverage)
    lines = []
    for finding in coverage.findings:
        lines.append(f"{finding.code}: {finding}\n{finding.diff}".rstrip("\n"))
    for doubt in doubts:
        lines.append(doubt.message)
    output = printable("\n".join(lines))
    findings = coverage.findings
    if require:
        findings += tuple(doubts)
    if not findings:
        return passed(printable(_format_counts(coverage)), output=output, facts=_collect_facts(coverage))
    first, *others = findings
    problem = str(first).rstrip(".")
    if others:
        problem += f" (and {plural(len(others), 'more problem')})"
    reason = printable(f"{problem}. {_format_counts(coverage)}")
    return failed(
        first.code or Code.ERROR, reason, output=output, facts=_collect_facts(coverage), findings=findings
    )


def _find_doubts(coverage: Coverage) -> list[Finding]:
    """Return a finding for each unread page that is not reported yet, and for each presumed file."""
    reported = set(map(str, coverage.findings))
    doubts = []
    for unread in coverage.unread:
        if one_line(str(unread)) not in reported:
            code = Code.ABSENT_WORKTREE if unread.kind == "absent" else Code.ERROR
            doubts.append(_make_error(code, f"not read: {unread}"))
    for file in coverage.presumed:
        message = f"presumed: {file.key} fits {file.artifacts[0]}, whose worktree is absent"
        doubts.append(_make_error(Code.ABSENT_WORKTREE, message))
    return doubts


def _find_ungated(coverage: Coverage) -> list[File]:
    """Return the exempt files whose exemption says that nothing else checks them."""
    ungated = []
    for file in coverage.exempt:
        if any(exemption.gate.strip().lower() == "none" for exemption in file.exemptions):
            ungated.append(file)
    return ungated


def _format_counts(coverage: Coverage) -> str:
    """Summarise the buckets. The word "run" is avoided: only an artifact's own result can say that."""
    summary = f"{len(coverage.quoted_and_run)} quoted with an artifact"
    if coverage.presumed:
        summary += f" ({len(coverage.presumed)} presumed)"
    summary += f", {len(coverage.quoted_not_run)} quoted with none"
    if coverage.exempt:
        summary += f" ({len(coverage.exempt)} exempt, {len(_find_ungated(coverage))} with no gate)"
    summary += f", {len(coverage.run_not_quoted)} unquoted"
    if coverage.executed_pages:
        summary += f", {plural(len(coverage.executed_pages), 'page')} with an artifact"
    if coverage.not_code:
        summary += f", {len(coverage.not_code)} not code"
    first_unread = ", ".join(unread.pages for unread in coverage.unread[:3])
    if first_unread:
        summary += f"; not read: {first_unread}"
        if len(coverage.unread) > 3:
            summary += ", …"
    return summary


def _collect_facts(coverage: Coverage) -> dict[str, object]:
    buckets = ("quoted_and_run", "quoted_not_run", "run_not_quoted", "executed_pages", "not_code")
    facts: dict[str, object] = {}
    for name in (*buckets, "presumed", "unaccounted"):
        facts[name] = [file.key for file in getattr(coverage, name)]
    facts["exempt"] = {file.key: file.exemptions[0].code or "skip" for file in coverage.exempt}
    facts["no_gate"] = [file.key for file in _find_ungated(coverage)]
    facts["unread"] = [unread.pages for unread in coverage.unread]
    return facts
