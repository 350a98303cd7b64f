"""This module proposes the configuration that makes a project's pages and quoted files run.

It writes nothing.
"""

import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from arena.adopt import edits
from arena.adopt.decide import ByHand, Decision, NotCode, RunAsArtifact, decide
from arena.adopt.draft import Draft, artifact_name
from arena.adopt.pages import page_target
from arena.config.model import BuildFile
from arena.config.project import parse_project
from arena.config.waivers import exemption_for
from arena.judge.coverage import File
from arena.language import all_languages, nearest_manifest
from arena.languages.common.recipe import Hazard
from arena.languages.common.source import SourceFile
from arena.memo import Memo
from arena.pages.survey import Survey
from arena.targets.page.languages import languages_that_run
from arena.targets.page.spec import PageSpec
from arena.targets.plan import Plan
from arena.workspace.checkout import locate
from arena.workspace.files import is_ignored, list_files

_NEW_WORKTREE = "examples"


def site_text(found: Survey, languages: Mapping[str, str] | None = None) -> str:
    """Return the keys of site.toml for the pages that a survey found, as TOML."""
    keys = found.keys | {"languages": languages or None}
    return edits.table("", keys, "The pages to check. `arena blocks` lists what is on them.")


class ProjectProposal:
    """A proposal holds everything that would be added to a project, and what is left for a person to do."""

    def __init__(
        self, root: Path, new_files: Mapping[str, str], *, may_install: bool = True, memo: Memo | None = None
    ) -> None:
        """Start a proposal that reads `new_files` as if they were on disk.

        Without `may_install`, no step downloads anything.
        """
        self.root = root
        self.drafts: dict[str, Draft] = {}
        self.not_code: list[str] = []
        self.to_do: list[str] = []
        self.generated: dict[str, File] = {}
        """Pages show these files and git ignores them, so each was given an exemption."""
        self._new_files = dict(new_files)
        self._may_install = may_install
        self._memo = memo

    @cached_property
    def plan(self) -> Plan:
        """The plan includes the proposed pages, but not what is proposed for quoted files."""
        project = parse_project(self.root, self.files(), self._memo)
        return Plan(project, locate(project), memo=self._memo)

    def files(self) -> dict[str, str]:
        """Return the whole new text of each file to create or change."""
        texts = self._new_files | {draft.build.label: draft.text() for draft in self.drafts.values()}
        if self.not_code:
            site_file = self.plan.project.site_file
            text = texts.get(site_file) or self._read_current_text(site_file)
            texts[site_file] = edits.extended(text, "not_code", self.not_code)
        return texts

    def lines(self, verb: str) -> Iterator[str]:
        """Yield what to tell the user. `verb` is "added" or "would add"."""
        sections: dict[str, list[str]] = defaultdict(list)
        for draft in self.drafts.values():
            sections[f"{verb} to {draft.build.label}"] += draft.notes
        for entry in self.not_code:
            sections[f"{verb} to {self.plan.project.site_file}"].append(f"not code: {entry}")
        sections["left for you"] = list(dict.fromkeys(self.to_do))
        for title, lines in sections.items():
            if lines:
                yield f"{title}:"
                for line in lines:
                    yield f"  {line}"

    def add_pages(self) -> bool:
        """Propose a `[[page]]`, and return whether there is one to propose.

        Nothing is proposed for a project that already has a `[[page]]`, since its authors have made their
        choice.
        """
        project = self.plan.project
        for build in project.builds.values():
            if any(isinstance(spec, PageSpec) for spec in build.artifacts):
                return False
        scan = self.plan.quoted.scan
        taken = self.add_pages_of_ports()
        others = []
        if taken:
            others = [name for name in languages_that_run() if name not in taken]
        target = page_target(project, scan, may_install=self._may_install, only=others)
        if target is None:
            return bool(taken)
        self._open_draft(self._build_for_pages()).add_pages(target)
        if target.undefined:
            names = ", ".join(target.undefined)
            self.to_do.append(f"conftest.py gives its doctests {names}. Define them in the page's preamble")
        if scan.quotes:
            del self.plan  # The pages may run some of the quoted files.
        return True

    def add_pages_of_ports(self) -> list[str]:
        """Propose that each worktree with a manifest checks the site's blocks in that manifest's language.

        Return the languages that such worktrees take.
        """
        plan = self.plan
        taken: list[str] = []
        for tree in plan.trees.values():
            has_pages = any(isinstance(spec, PageSpec) for spec in tree.build.artifacts)
            if tree.absent or has_pages or tree.root == self.root:
                continue
            only = []
            for name in languages_that_run():
                if name not in taken and nearest_manifest(all_languages()[name], tree.root, tree.root):
                    only.append(name)
            if not only:
                continue
            scan = plan.quoted.scan
            target = page_target(plan.project, scan, may_install=self._may_install, only=only, port=tree.root)
            if target:
                self._open_draft(tree.build).add_pages(target)
                taken += only
        return taken

    def add_quoted_files(self) -> None:
        """Propose an artifact, an exemption or a `not_code` entry for each quoted file that has none."""
        self.generated = self._find_ignored_files()
        files = []
        for file in self.plan.quoted.coverage.unaccounted:
            is_broken = all(quote.error for quote in file.quotes)
            if not is_broken and file.key not in self.generated:
                files.append(file)
        self._account_for(files)
        for file in self.generated.values():
            self._open_draft(self._build_of(file)).add_exemption(
                file.file, Hazard("generated", "git ignores it")
            )

    def _account_for(self, files: Sequence[File]) -> None:
        names = set(self.plan.artifacts)
        paths = [file.file for file in files]
        by_hand = defaultdict(list)
        for file in files:
            build = self._build_of(file)
            match self._decide(file):
                case NotCode():
                    self.not_code.append(self._not_code_entry(file))
                case ByHand(why) if not self._may_install:
                    # Without a configuration file the user has nowhere to add a recipe, so the file's quotes
                    # are reported as skipped.
                    self._open_draft(build).add_exemption(file.file, Hazard("no-recipe", why))
                case ByHand(why):
                    by_hand[_format_advice(file, build, why)].append(file.key)
                case Hazard() as hazard:
                    self._open_draft(build).add_exemption(file.file, hazard)
                case RunAsArtifact() as target:
                    name = artifact_name(target.recipe.prefix, file.file, names, paths)
                    names.add(name)
                    self._open_draft(build).add_artifact(file.file, name, target)
        for advice, keys in by_hand.items():
            self.to_do.append(f"{', '.join(keys)}: {advice}")

    def _decide(self, file: File) -> Decision:
        tree = self.plan.trees.get(file.worktree or "")
        source = SourceFile(tree.root if tree else self.root, file.file)
        decision = decide(source, may_install=self._may_install)
        if tree and tree.absent and isinstance(decision, ByHand):
            return ByHand(f"it cannot be read: {tree.absent}")
        if tree and isinstance(decision, RunAsArtifact) and exemption_for(tree.build, file.file):
            return ByHand("a region of it is exempt, and a file runs whole")
        return decision

    def _not_code_entry(self, file: File) -> str:
        """Return the `not_code` glob for `file`.

        The glob is the file's path from the project's root, which stays valid whichever worktree comes to own
        the file. A file outside the project or under `.arena/` is named by its key instead.
        """
        path = self.plan.project.show(file.quotes[0].path)
        return edits.exactly(file.key if path.startswith(("../", ".arena/")) else path)

    def _find_ignored_files(self) -> dict[str, File]:
        """Return the files that pages show, git ignores and nothing exempts. A fresh clone lacks them.

        Only the project's own files count, since a project may also ignore another's checkout.
        """
        plan = self.plan
        scan = plan.quoted.scan
        shown = {file.quotes[0].path: file for file in plan.quoted.coverage.unaccounted}
        whole = next((tree.build for tree in plan.trees.values() if tree.root == self.root), None)
        for part in scan.parts | scan.excerpted:
            name = plan.project.show(part)
            if not (whole and exemption_for(whole, name)):
                shown.setdefault(part, File(whole.name if whole else None, name))

        checkouts = {tree.checkout.quoted.path for tree in plan.trees.values()} - {self.root}
        own = {}
        for path, file in sorted(shown.items()):
            if path.is_relative_to(self.root) and not any(map(path.is_relative_to, checkouts)):
                own[file.file] = file
        if not own:
            return {}
        listed = set(list_files(self.root, self.root)[0])
        ignored = {}
        for name, file in own.items():
            if name not in listed and is_ignored(self.root, name):
                ignored[file.key] = file
        return ignored

    def _build_for_pages(self) -> BuildFile:
        """Return a BUILD file whose worktree is the whole project, preferably one without `[defaults]`."""
        for tree in self.plan.trees.values():
            document = tomllib.loads(self._read_current_text(tree.build.label).removeprefix(edits.BOM))
            is_only_choice = tree.build.label == self.plan.project.site_file
            if is_only_choice or (tree.root == self.root and "defaults" not in document):
                return tree.build
        return self._new_build()

    def _build_of(self, file: File) -> BuildFile:
        """Return the BUILD file that owns `file`.

        A file that is in no worktree gets a new BUILD file, whose worktree is the whole project.
        """
        if file.worktree is None:
            return self._new_build()
        return self.plan.project.builds[file.worktree]

    def _new_build(self) -> BuildFile:
        name = edits.unique(_NEW_WORKTREE, self.plan.project.builds)
        return BuildFile(name=name, path=self.root / "targets" / name / "BUILD.toml")

    def _open_draft(self, build: BuildFile) -> Draft:
        if build.name not in self.drafts:
            self.drafts[build.name] = Draft(build, self._read_current_text(build.label))
        return self.drafts[build.name]

    def _read_current_text(self, file: str) -> str:
        if file in self._new_files:
            return self._new_files[file]
        path = self.root / file
        return edits.read(path) if path.exists() else ""


def _format_advice(file: File, build: BuildFile, why: str) -> str:
    new = "" if file.worktree else ' (a new file, whose [worktree] has path = "//")'
    return f"{why}. Add an [[artifact]] or an [[exempt]] to {build.label}{new}"
