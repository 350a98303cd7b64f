"""Selectors to nodes. A selector is a name or a glob, an address, a task, a source file or a page.

Explained as `selectors`: How commands and `dependencies` name targets.

An address is `targets/go:go-capture` for one target, `:workspace` for one in the same file, or `targets/go::`
for a whole worktree. `dependencies` takes addresses of libraries and artifacts. It brings their files into
the key, and orders nothing.

`arena run`, `list`, `peek`, `why`, `graph` and `key` take selectors, narrowed by `--tag` and `--exclude`. One
that matches nothing is an error.

- `go-capture`, `'go-*'`: artifacts and conformance suites by name.
- an address, or `::` for everything: those targets; for a library, the artifacts that depend on it.
- a file or directory: the artifacts that have it among their inputs.
- a page: its own artifact, and the artifacts and drift of what it quotes; coverage too, if nothing runs some
  of that.
- `guide.md:42`: that page, up to the block at that line.
- `go`: that worktree, if nothing else has the name.
- `coverage`, `drift`, `race`, `'lend:go-*'`: tasks by kind or name.

`--exclude` with a page leaves `syntax` and `coverage` selected, since they check the other pages too. `arena
list --dependents PATH` lists the artifacts that have a file among their inputs.
"""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from fnmatch import fnmatchcase
from pathlib import Path

from arena.engine.files import FileSet
from arena.engine.freshness import reads_of_record
from arena.engine.node import CachePolicy, Node, NodeId, closure
from arena.engine.reads import WHOLE_WORKTREE
from arena.engine.tools import scripts_beside
from arena.errors import ArenaError, did_you_mean
from arena.targets.artifacts import Address, Artifact, parse_address
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of

_WILDCARD = re.compile(r"[*?\[]")


def default_selection(plan: Plan, worktree: str | None = None) -> list[NodeId]:
    """What a bare run checks. A node that another of them needs is reported through that one."""
    chosen = [node for node in plan.nodes.values() if node.default and worktree in (None, node.worktree)]
    needed = {need for node in chosen for need in node.needs}
    return [node.id for node in chosen if node.target or node.id not in needed]


def select(
    plan: Plan, selectors: Sequence[str] = (), *, tags: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[NodeId]:
    """With `tags`, only artifacts that have one of them. Anything given that matches nothing is an error."""
    problems: list[str] = []

    def matches(texts: Sequence[str]) -> Iterator[tuple[str, Node]]:
        for text in texts:
            found = _match(plan, text)
            # A kind may have no node yet, as when a hook asks a site with no quote for `coverage drift`.
            if not found and (text not in plan.kinds or len(texts) == 1):
                names = [node.target for node in plan.targets if node.default]
                if text and _existing(plan, text):
                    problems.append(
                        f'"{text}" matches nothing: it has no block or file that the arena checks.'
                    )
                else:
                    problems.append(matches_nothing(text, [*names, *(plan.nodes if ":" in text else ())]))
            yield from ((text, plan.nodes[node_id]) for node_id in found)

    selected = [node.id for _, node in matches(selectors)] if selectors else default_selection(plan)
    # An unsynced worktree's generator has one stand-in. Keep it if a selector could match a generated name,
    # and unless the whole generator is excluded, so that the run reports not-run.
    selected += [node_id for text in selectors for node_id in _stand_ins_of_a_glob(plan, text)]
    left_out = []
    for text, node in matches(exclude):
        if _is_all_of(plan, text, node) and not _checks_other_pages(plan, text, node):
            left_out.append(node)
    known_tags = set()
    for artifact in plan.artifacts.values() if tags else ():
        known_tags.update(_tags(artifact))
    unknown = (tag for tag in tags if tag not in known_tags)
    problems += [f'no artifact has the tag "{tag}".{did_you_mean(tag, known_tags)}' for tag in unknown]
    if problems:
        raise ArenaError(*problems)
    unwanted = {artifact_of(node) or node.id for node in left_out}
    nodes = (plan.nodes[node_id] for node_id in dict.fromkeys(selected))
    kept = [
        node.id
        for node in nodes
        if (artifact_of(node) or node.id) not in unwanted
        and (not tags or _has_a_tag(artifact_of(node), tags))
    ]
    return _with_joint_verdicts(plan, kept, unwanted) if selectors or tags or exclude else kept


def keep_to_named_pages(plan: Plan, selectors: Sequence[str], selected: Sequence[NodeId]) -> None:
    """Limit the `syntax:` tasks that only paths have selected, so that another page cannot fail them."""
    parsers = [node_id for node_id in selected if node_id.kind == "syntax"]
    if not (parsers and selectors):
        return
    paths = []
    named: set[NodeId] = set()
    for selector in selectors:
        path = _existing(plan, selector)
        pages = [page for page in plan.quoted.scan.documents if path and page.is_relative_to(path)]
        if path and pages:
            paths.append(path)
        else:
            named.update(_match(plan, selector))
    shown: set[Path] = set()
    for page, blocks in plan.quoted.scan.documents.items():
        if any(map(page.is_relative_to, paths)):
            shown.update(block.page for block in blocks)
    for node_id in parsers:
        if node_id not in named and not shown.issuperset(plan.nodes[node_id].inputs.pages):
            plan.only_pages[node_id] = shown
            plan.partial.add(node_id)


def _with_joint_verdicts(plan: Plan, selected: list[NodeId], unwanted: Set[object]) -> list[NodeId]:
    """A node that judges several artifacts together comes with all of them, and starts no excluded one."""
    joint = {
        node.id: {artifact_of(plan.nodes[need]) for need in node.needs} - {None}
        for node in plan.nodes.values()
        if node.cache is CachePolicy.DERIVED and node.default and not node.target
    }
    judged = {artifact_of(plan.nodes[node_id]) for node_id in selected if plan.nodes[node_id].target}
    added = (name for name, artifacts in joint.items() if artifacts <= judged and name not in unwanted)
    return [name for name in dict.fromkeys([*selected, *added]) if unwanted.isdisjoint(joint.get(name, ()))]


def matches_nothing(selector: str, names: Iterable[str]) -> str:
    return f'"{selector}" matches nothing.{did_you_mean(selector, names)}'


def artifacts_in(plan: Plan, ids: Iterable[NodeId]) -> list[Artifact]:
    """The artifacts that these nodes build, run or judge."""
    return list(dict.fromkeys(filter(None, (artifact_of(plan.nodes[node_id]) for node_id in ids))))


def stand_ins(plan: Plan, pattern: str) -> list[Node]:
    """The targets that stand in for an absent worktree's generators, where those might make such a name."""
    start = _WILDCARD.split(pattern)[0]
    is_open = start != pattern and "/" not in pattern
    found = []
    for node in plan.targets:
        artifact = artifact_of(node)
        if artifact and artifact.generator:
            prefix = artifact.generator.name.partition("{{")[0]
            if start.startswith(prefix) or (is_open and prefix.startswith(start)):
                found.append(node)
    return found


def input_paths(plan: Plan, node: Node) -> set[str]:
    """The absolute path of each file that `node` declares or might read."""
    paths = {path for files in node.inputs.files if not files.tree.absent for path in files.located}
    return paths.union(map(str, scripts_of(plan, node)))


def scripts_of(plan: Plan, node: Node) -> set[Path]:
    """The tools of `node` that are scripts of the project."""
    return scripts_beside(plan.trees[node.worktree], node.inputs.tools) if node.inputs.tools else set()


def dependents(plan: Plan, paths: Sequence[Path]) -> list[Node]:
    """Return the targets of a bare run that depend on one of these files, or a file in one of these folders.

    A record that holds says which files its node reads. Without one, every file that it might read counts.
    """
    freshness = Session(plan).freshness
    targets = [target for target in plan.targets if target.default]
    below = [plan.nodes[node_id] for node_id in closure(plan.nodes, [target.id for target in targets])]
    freshness.look_up(node.id for node in below if node.inputs.presumed)
    wanted = {
        tree: {file for path in paths if (file := tree.path_of(path)) is not None}
        for tree in plan.trees.values()
    }

    @functools.cache
    def holds(files: FileSet) -> bool:
        if files.tree.absent or not (own := wanted[files.tree]):
            return False
        folders = tuple("" if path == "." else f"{path}/" for path in own)
        return any(file in own or file.startswith(folders) for file in files.files)

    def reads(node: Node) -> bool:
        artifact = artifact_of(node)
        if artifact and artifact.tree.absent:
            return any(map(artifact.might_run, wanted[artifact.tree]))
        further_files = scripts_of(plan, node)
        file_sets = node.inputs.files
        record = freshness.stored(node.id) if node.inputs.presumed else None
        if record:
            questions = reads_of_record(record)
            further_files.update(map(Path, freshness.answers.project_files(questions)))
            if freshness.hit(node.id) and not any(name.startswith(WHOLE_WORKTREE) for name in questions):
                file_sets = node.inputs.keyed_files
        if any(map(holds, file_sets)):
            return True
        return any(file.is_relative_to(path) for file in further_files for path in paths)

    return [
        target
        for target in targets
        if any(reads(plan.nodes[each]) for each in closure(plan.nodes, [target.id]))
    ]


def _match(plan: Plan, selector: str) -> list[NodeId]:
    if not selector:
        return []
    if exact := [node.id for node in plan.targets if artifact_of(node) and node.target == selector]:
        return exact
    if selector in plan.nodes:
        return [NodeId(selector)]
    if (address := parse_address(selector)) is not None:
        return _by_address(plan, address)
    return (
        _by_name(plan, selector)
        or [node_id for node_id in plan.nodes if ":" in selector and fnmatchcase(node_id, selector)]
        or list(_by_path(plan, selector))
        or [node.id for node in stand_ins(plan, selector.removeprefix("arena:"))]
        or [node_id for node_id in plan.nodes if node_id.kind == selector]
        or (default_selection(plan, selector) if selector in plan.trees else [])
    )


def _by_name(plan: Plan, pattern: str, worktree: str | None = None) -> list[NodeId]:
    """A target that a bare run leaves out takes its exact address, and no glob."""
    return [
        node.id
        for node in plan.targets
        if worktree in (None, node.worktree)
        and (fnmatchcase(node.target, pattern) if node.default else worktree and node.target == pattern)
    ]


def _by_address(plan: Plan, address: Address) -> list[NodeId]:
    if address.name is None:
        return default_selection(plan, address.worktree)
    here = Path.cwd()
    worktree = address.worktree or next(
        (name for name, tree in plan.trees.items() if tree.here == here), None
    )
    library_users = []
    for node in plan.targets:
        artifact = artifact_of(node)
        for found in plan.dependencies.closure(artifact.address) if artifact else ():
            if (found.kind, found.tree.name, found.name) == ("library", worktree, address.name):
                library_users.append(node.id)
    generated = [node.id for node in stand_ins(plan, address.name) if node.worktree == worktree]
    return _by_name(plan, address.name, worktree) or library_users or generated


def _by_path(plan: Plan, selector: str) -> Iterator[NodeId]:
    if (path := _existing(plan, selector)) is None:
        return
    for name, tree in plan.trees.items():
        if path in (tree.here, tree.here / "BUILD.toml"):
            yield from default_selection(plan, name)
    yield from (node.id for node in dependents(plan, [path]))
    showing = {
        node.id: None
        for node in plan.nodes.values()
        if any(
            quote.page.is_relative_to(path) or quote.path.is_relative_to(path) for quote in quotes_of(node)
        )
        or any(page.is_relative_to(path) for page in node.inputs.pages)
    }
    yield from (node.id for node in plan.targets if showing.keys() & {node.id, *node.needs})
    yield from (node_id for node_id in showing if plan.nodes[node_id].default)
    # Only a node that reads the whole site sees a refused page, or a quote that nothing runs.
    is_page = plan.has_pages and any(page.is_relative_to(path) for page in plan.quoted.scan.pages)
    if is_page and not _all_run(plan, path):
        yield from (node.id for node in plan.nodes.values() if node.inputs.site and not node.worktree)


def _existing(plan: Plan, selector: str) -> Path | None:
    """From the current folder or, failing that, from the project root."""
    starts = (Path.cwd(), plan.project.root)
    paths = [Path(os.path.realpath(start / selector.removeprefix("//"))) for start in starts]
    return next(filter(os.path.lexists, paths), None)


def _all_run(plan: Plan, page: Path) -> bool:
    refused = (unread.pages for unread in plan.quoted.scan.unread if unread.kind == "refused")
    if any(Path(os.path.normpath(plan.project.root / name)).is_relative_to(page) for name in refused):
        return False
    run = {quote for file in plan.quoted.coverage.quoted_and_run for quote in file.quotes}
    return all(quote in run for quote in plan.quoted.scan.quotes if quote.page.is_relative_to(page))


def _stand_ins_of_a_glob(plan: Plan, selector: str) -> list[NodeId]:
    kind, _, pattern = selector.rpartition(":")
    found = stand_ins(plan, pattern) if _WILDCARD.search(pattern) and "/" not in pattern else []
    if address := parse_address(selector):
        return [node.id for node in found if address.worktree in (None, node.worktree)]
    ids = (NodeId(kind, node.target) if kind else node.id for node in found)
    return [node_id for node_id in ids if node_id in plan.nodes]


def _is_all_of(plan: Plan, selector: str, node: Node) -> bool:
    """False where `selector` matches a stand-in for only some of what its generator makes."""
    artifact = artifact_of(node)
    if artifact is None or artifact.generator is None or selector in (*plan.kinds, artifact.tree.name):
        return True
    pattern = selector.rpartition(":")[2] or "*"
    return (
        pattern == artifact.name
        or fnmatchcase(artifact.generator.name, pattern)
        or _existing(plan, selector) in (artifact.tree.here, artifact.tree.here / "BUILD.toml")
    )


def _checks_other_pages(plan: Plan, selector: str, node: Node) -> bool:
    """Return whether `node` checks the whole site, and `selector` is only the path of some pages."""
    if node.id.kind not in ("syntax", "coverage") or selector in (node.id, node.id.kind):
        return False
    return _existing(plan, selector) is not None


def _tags(artifact: Artifact) -> list[str]:
    """A stand-in has those of every override, with their placeholders."""
    overrides = artifact.generator.overrides.values() if artifact.generator else ()
    return [*artifact.spec.tags, *(tag for fields in overrides for tag in fields.get("tags", ()))]


def _has_a_tag(artifact: Artifact | None, tags: Sequence[str]) -> bool:
    if artifact is None:
        return False
    return any(own in tags or (artifact.generator and "{{" in own) for own in _tags(artifact))
