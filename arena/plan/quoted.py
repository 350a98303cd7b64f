"""What the pages quote, joined to the artifacts that run it."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from arena.cache.memo import Memo
from arena.plan.generators import Resolved
from arena.quotes.coverage import Coverage, Runner, account, exemption_for
from arena.quotes.drift import Subject, subjects
from arena.quotes.model import Quote, Scan
from arena.quotes.scan import scan_site
from arena.targets.globs import is_glob
from arena.targets.project import Project
from arena.worktrees.checkout import Checkout

# doit reads these in a task's name as a variable or a wildcard.
_ESCAPES = {ord(mark): f"%{ord(mark):02X}" for mark in "%=*["}


class Quoted:
    """`drift` holds the subject of each drift node, by the node's name."""

    def __init__(
        self,
        project: Project,
        checkouts: Mapping[str, Checkout],
        artifacts: Mapping[str, Resolved],
        memo: Memo,
    ) -> None:
        self._project = project
        self._checkouts = checkouts
        self._artifacts = artifacts
        self.scan = scan_site(project, checkouts, memo)
        if project.site.not_code:
            self.scan = _run_files_as_code(self.scan, artifacts.values())
        self.drift: dict[str, Subject] = {}
        self._by_file: dict[str, dict[str, list[str]]] = {}
        for subject in subjects(self.scan).values():
            name = f"drift:{subject.name.translate(_ESCAPES)}"
            self.drift[name] = subject
            self._by_file.setdefault(subject.worktree, {}).setdefault(subject.file, []).append(name)

    def drift_of(self, artifact: Resolved) -> list[str]:
        """The drift nodes of the files that `artifact` runs."""
        quoted = self._by_file.get(artifact.tree.name, {})
        files = filter(artifact.might_run, quoted) if artifact.tree.absent else self._runs(artifact)
        return [name for file in files for name in quoted.get(file, ())]

    def quotes_of(self, artifact: Resolved) -> list[Quote]:
        return [quote for name in self.drift_of(artifact) for quote in self.drift[name].quotes]

    @cached_property
    def coverage(self) -> Coverage:
        return account(self._project, self._checkouts, self.scan, map(self._runner, self._artifacts.values()))

    def _runner(self, artifact: Resolved) -> Runner:
        if artifact.generator or (artifact.tree.absent and any(map(is_glob, artifact.spec.runs))):
            return Runner(artifact.name, artifact.tree.name, (), artifact.might_run)
        return Runner(artifact.name, artifact.tree.name, self._runs(artifact))

    def _runs(self, artifact: Resolved) -> tuple[str, ...]:
        return artifact.resolved_runs() if artifact.tree.name in self._unaccounted else artifact.spec.runs

    @cached_property
    def _unaccounted(self) -> set[str]:
        """The worktrees with a quoted file that no `runs` names. Only there are links worth following."""
        run = {(each.tree.name, file) for each in self._artifacts.values() for file in each.spec.runs}
        return {
            worktree
            for worktree, files in self._by_file.items()
            for file in files
            if (worktree, file) not in run and not exemption_for(self._project.builds[worktree], file)
        }


def _run_files_as_code(scan: Scan, artifacts: Iterable[Resolved]) -> Scan:
    """A wide `not_code` glob must not hide the drift of a file that an artifact runs."""
    run = {(artifact.tree.name, file) for artifact in artifacts for file in artifact.spec.runs}
    quotes = (
        quote._replace(not_code=False) if (quote.worktree, quote.file) in run else quote
        for quote in scan.quotes
    )
    return scan._replace(quotes=tuple(quotes))
