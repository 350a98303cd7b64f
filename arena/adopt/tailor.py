"""`init` and `tailor`: from a project's pages to edits, and to a list of what only a person can settle."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from arena.adopt import edits
from arena.adopt.decide import ByHand, Decision, NotCode, Target, decide
from arena.adopt.draft import Draft, artifact_name
from arena.adopt.pages import page_target
from arena.config.model import BuildFile
from arena.config.project import SITE_FILE, read_toml
from arena.config.waivers import exemption_for
from arena.errors import ArenaError
from arena.judge.coverage import File
from arena.judge.drift import judge
from arena.languages.common.recipe import Hazard
from arena.languages.common.source import SourceFile
from arena.languages.python.project import PythonProject
from arena.pages.compare import is_stale
from arena.pages.survey import survey
from arena.result import Code, Status
from arena.targets.page.spec import PageSpec
from arena.targets.plan import Plan, load_plan
from arena.text import plural
from arena.workspace.git import git

_NEW_WORKTREE = "examples"
_DODO_IMPORT = "from arena.graph import DOIT_CONFIG, task_arena"
DODO = f'''"""The arena's tasks, for doit. Try: doit list"""

{_DODO_IMPORT}

__all__ = ["DOIT_CONFIG", "task_arena"]
'''


@attrs.define
class Proposal:
    """All that tailor would add to a project, and what only a person can settle."""

    plan: Plan
    drafts: dict[str, Draft] = attrs.field(factory=dict)
    not_code: list[str] = attrs.field(factory=list)
    to_do: list[str] = attrs.field(factory=list)

    def draft(self, build: BuildFile) -> Draft:
        if build.name not in self.drafts:
            self.drafts[build.name] = Draft(build)
        return self.drafts[build.name]

    def files(self) -> dict[str, str]:
        """The whole new text of each file to change."""
        texts = {draft.build.label: draft.text() for draft in self.drafts.values()}
        if self.not_code:
            site = self.plan.project.root / SITE_FILE
            texts[SITE_FILE] = edits.extended(
                edits.read(site) if site.exists() else "", "not_code", self.not_code
            )
        return texts

    def lines(self, verb: str) -> Iterator[str]:
        sections = {f"{verb} to {draft.build.label}": draft.said for draft in self.drafts.values()}
        sections[f"{verb} to {SITE_FILE}"] = [f"not code: {entry}" for entry in self.not_code]
        sections["left for you"] = list(dict.fromkeys(self.to_do))
        for title, lines in sections.items():
            if lines:
                yield from (f"{title}:", *(f"  {line}" for line in lines))


def scaffold(root: Path, languages: Mapping[str, str] | None = None) -> tuple[dict[str, str], list[str]]:
    """The text of the files that make `root` a project, and what to tell the user."""
    files, notes = {}, []
    dodo = root / "dodo.py"
    if not os.path.lexists(dodo):
        files["dodo.py"] = DODO
        notes.append("wrote dodo.py")
    elif dodo.is_file() and b"task_arena" in dodo.read_bytes():
        notes.append("kept dodo.py")
    else:
        notes.append(f"kept dodo.py. `arena run` works without it; for `doit`, add: {_DODO_IMPORT}")
    if not os.path.lexists(root / "targets") and (keys := PythonProject(root, "").explicit_packages()):
        files["pyproject.toml"] = edits.edited(
            edits.read(root / "pyproject.toml"),
            lambda it: it.setdefault("tool", {}).setdefault("setuptools", {}).update(keys),
        )
        notes.append(
            f"added {', '.join(keys)} to [tool.setuptools] in pyproject.toml, "
            "since setuptools would take targets/ for a package"
        )
    if os.path.lexists(root / SITE_FILE):
        return files, [*notes, f"kept {SITE_FILE}"]
    found = survey(root)
    site = found.keys | {"languages": languages or None, "strict": True, "syntax": True}
    files[SITE_FILE] = edits.table("", site, "The pages to read. `arena quotes` shows what they quote.")
    return files, [
        *notes,
        f"wrote {SITE_FILE}: {found.summary}",
        *(f"left out {it}" for it in found.left_out),
    ]


def init(root: Path) -> list[str]:
    """Make `root` a project. Gives what to tell the user."""
    files, lines = scaffold(root)
    with edits.written(root, files):
        plan = load_plan(root)
        proposal = _propose(plan)
        runs_pages = _propose_pages(proposal)
        write(root, proposal.files())
    lines += proposal.lines("added")
    scan = plan.quoted.scan
    if scan.blocks:
        inline = len(scan.blocks) - len(scan.quotes)
        lines.append(
            f"{plural(len(scan.blocks), 'block')}: {len(scan.quotes)} quoted from files, {inline} inline"
        )
    accept = ". If blocks fail that you cannot mend today: arena accept" if runs_pages else ""
    return [*lines, _next_step(proposal) + accept]


def tailor(start: Path, *, check: bool) -> tuple[list[str], bool]:
    """What to tell the user, and whether there was nothing to propose or settle. `check` writes nothing."""
    proposal = _propose(load_plan(start))
    files = proposal.files()
    if not check:
        write(proposal.plan.project.root, files)
    last = "Nothing was written. Run: arena tailor" if check and files else _next_step(proposal)
    return [*proposal.lines("would add" if check else "added"), last], not files and not proposal.to_do


def write(root: Path, files: Mapping[str, str]) -> Plan:
    """Write all of `files`, or none if the project would then not load."""
    with edits.written(root, files):
        try:
            return load_plan(root)
        except ArenaError as error:
            raise ArenaError(
                "nothing was changed, since the project would not load:", *error.problems
            ) from None


def _next_step(proposal: Proposal) -> str:
    scan = proposal.plan.quoted.scan
    if proposal.drafts or proposal.not_code:
        return "Nothing was run. Read the above, then: arena run"
    if proposal.to_do:
        return "Nothing more to propose."
    if scan.quotes:
        return f"Nothing to propose: {plural(len(scan.quotes), 'quote')}, all accounted for."
    if scan.blocks:
        return f"Nothing to propose: no quote in {plural(len(scan.pages), 'page')}. Next: arena run"
    return f'No quote in {plural(len(scan.pages), "page")} yet. One looks like: ```sh file="hello.sh"'


def _propose(plan: Plan) -> Proposal:
    proposal, coverage, generated = Proposal(plan), plan.quoted.coverage, _generated(plan)
    files = [file for file in coverage.unaccounted if not all(quote.error for quote in file.quotes)]
    _account_for([file for file in files if file.key not in generated], proposal)
    for file in generated.values():
        proposal.draft(_build_of(plan, file)).exempt(file.file, Hazard("generated", "git ignores it"))
    if not plan.quoted.scan.pages and not coverage.unread:
        proposal.to_do.append(f"no page is listed. Name yours in `pages` of {SITE_FILE}")
    settled = {(plan.project.show(it.page), it.line) for file in generated.values() for it in file.quotes}
    for finding in coverage.findings:
        if finding.code is not Code.UNACCOUNTED and (finding.page, finding.line) not in settled:
            proposal.to_do.append(str(finding))
    proposal.to_do += _drift(plan)
    return proposal


def _account_for(files: Sequence[File], proposal: Proposal) -> None:
    plan = proposal.plan
    names, paths = set(plan.artifacts), [file.file for file in files]
    by_hand = defaultdict(list)
    for file in files:
        build = _build_of(plan, file)
        match _decision(plan, file):
            case NotCode():
                proposal.not_code.append(_not_code_entry(plan, file))
            case ByHand(why):
                by_hand[_advice(file, build, why)].append(file.key)
            case Hazard() as hazard:
                proposal.draft(build).exempt(file.file, hazard)
            case Target() as target:
                names.add(name := artifact_name(target.recipe.prefix, file.file, names, paths))
                proposal.draft(build).target(file.file, name, target)
    proposal.to_do += [f"{', '.join(keys)}: {advice}" for advice, keys in by_hand.items()]


def _propose_pages(proposal: Proposal) -> bool:
    """Whether it added a `[[page]]`. A project that has one has made its own choice."""
    plan = proposal.plan
    if any(isinstance(it, PageSpec) for build in plan.project.builds.values() for it in build.artifacts):
        return False
    if target := page_target(plan.project, plan.quoted.scan):
        # A file's [defaults] are meant for its artifacts.
        whole = (tree.build for tree in plan.trees.values() if tree.root == plan.project.root)
        plain = (build for build in whole if "defaults" not in read_toml(build.path, []))
        proposal.draft(next(plain, _new_build(plan))).pages(target)
        if names := ", ".join(target.undefined):
            proposal.to_do.append(
                f"conftest.py gives its doctests {names}. Define them in the page's preamble"
            )
    return target is not None


def _generated(plan: Plan) -> dict[str, File]:
    """What pages show and git ignores, with no exemption yet: a fresh clone does not have it.

    Only in a worktree that is the whole project, since a project may also ignore another's checkout.
    """
    root = plan.project.root
    files = {file.quotes[0].path: file for file in plan.quoted.coverage.unaccounted}
    whole = next((tree.build for tree in plan.trees.values() if tree.root == root), None)
    for part in plan.quoted.scan.parts | plan.quoted.scan.excerpted:
        if not (whole and exemption_for(whole, plan.project.show(part))):
            files.setdefault(part, File(whole.name if whole else None, plan.project.show(part)))
    others = [side for tree in plan.trees.values() if (side := tree.checkout.quoted.path) != root]
    own = {
        file.file: file
        for path, file in sorted(files.items())
        if path.is_relative_to(root) and not any(map(path.is_relative_to, others))
    }
    if not own or not shutil.which("git"):
        return {}
    found = git("-c", "core.quotePath=false", "check-ignore", "--", SITE_FILE, *own, cwd=root, check=False)
    ignored = os.fsdecode(found.stdout).splitlines()
    # Another repository may ignore the whole project.
    return {} if SITE_FILE in ignored else {own[name].key: own[name] for name in ignored if name in own}


def _build_of(plan: Plan, file: File) -> BuildFile:
    """Files in no worktree get a new one, which is the whole project."""
    return _new_build(plan) if file.worktree is None else plan.project.builds[file.worktree]


def _new_build(plan: Plan) -> BuildFile:
    name = edits.unique(_NEW_WORKTREE, plan.project.builds)
    return BuildFile(name=name, path=plan.project.root / "targets" / name / "BUILD.toml")


def _decision(plan: Plan, file: File) -> Decision:
    tree = plan.trees.get(file.worktree or "")
    decision = decide(SourceFile(tree.root if tree else plan.project.root, file.file))
    if tree and tree.absent and isinstance(decision, ByHand):
        return ByHand(f"it cannot be read: {tree.absent}")
    if tree and isinstance(decision, Target) and exemption_for(tree.build, file.file):
        return ByHand("a region of it is exempt, and a file runs whole")
    return decision


def _not_code_entry(plan: Plan, file: File) -> str:
    """By its path from the root, which holds whichever worktree comes to own it."""
    path = plan.project.show(file.quotes[0].path)
    return edits.exactly(file.key if path.startswith(("../", ".arena/")) else path)


def _advice(file: File, build: BuildFile, why: str) -> str:
    new = "" if file.worktree else ' (a new file, whose [worktree] has path = "//")'
    return f"{why}. Add an [[artifact]] or an [[exempt]] to {build.label}{new}"


def _drift(plan: Plan) -> Iterator[str]:
    """Listing drift turns a gate off, so tailor only says where it would go."""
    for subject in plan.quoted.drift.values():
        tree = plan.trees[subject.worktree]
        result = judge(subject, tree.checkout)
        if result.status is not Status.FAILED or result.code is Code.BROKEN_QUOTE:
            continue
        path = subject.name.removeprefix(f"{subject.worktree}/")
        if result.code is Code.DRIFT and not any(map(is_stale, subject.quotes)):
            entry = edits.table("", {"path": path}).strip()
            advice = f"Make them match, or add a [[known_drift]] with {entry} and a why to {tree.build.label}"
            yield f"{subject.worktree}:{path} drifts: {result.reason}. {advice}"
        else:
            yield f"{subject.worktree}:{path}: {result.reason}"
