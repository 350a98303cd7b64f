"""This module turns selectors into nodes. A selector is a name, a glob, an address, a task, a file or a page.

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
from collections.abc import Iterable, Iterator, Sequence, Set
from fnmatch import fnmatchcase
from pathlib import Path

from arena.engine.files import FileSet, WorktreeFiles
from arena.engine.freshness import reads_of_record
from arena.engine.node import CachePolicy, Node, NodeId, closure
from arena.engine.reads import WHOLE_WORKTREE
from arena.engine.tools import scripts_beside
from arena.errors import ArenaError, did_you_mean
from arena.pages.model import Quote
from arena.regex import Regex
from arena.targets.artifacts import Address, Artifact, parse_address
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.targets.work import artifact_of, quotes_of

_WILDCARD = Regex(r"[*?\[]")


def default_selection(plan: Plan, worktree: str | None = None) -> list[NodeId]:
    """Return what a run without selectors checks. A node that another needs is reported through that one."""
    chosen = [node for node in plan.nodes.values() if node.default and worktree in (None, node.worktree)]
    needed: set[NodeId] = set()
    for node in chosen:
        needed.update(node.needs)
    return [node.id for node in chosen if node.target or node.id not in needed]


def select(
    plan: Plan, selectors: Sequence[str] = (), *, tags: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[NodeId]:
    """Return the nodes that `selectors` match and `exclude` does not.

    With `tags`, only the artifacts that have one of them are kept. A selector or tag that matches nothing is
    an error.
    """
    problems: list[str] = []
    if selectors:
        selected = [node.id for _, node in _match_all(plan, selectors, problems)]
    else:
        selected = default_selection(plan)
    # An unsynced worktree's generator has one stand-in. Keep it if a selector could match a generated name,
    # and unless the whole generator is excluded, so that the run reports not-run.
    for selector in selectors:
        selected += _match_stand_ins_by_glob(plan, selector)

    excluded: set[Artifact | NodeId] = set()
    for selector, node in _match_all(plan, exclude, problems):
        if _covers_whole_generator(plan, selector, node) and not _checks_other_pages(plan, selector, node):
            excluded.add(artifact_of(node) or node.id)
    if tags:
        problems += _check_tags(plan, tags)
    if problems:
        raise ArenaError(*problems)

    kept = []
    for node_id in dict.fromkeys(selected):
        node = plan.nodes[node_id]
        artifact = artifact_of(node)
        if (artifact or node.id) in excluded:
            continue
        if not tags or _has_a_tag(artifact, tags):
            kept.append(node.id)
    if selectors or tags or exclude:
        return _adjust_joint_verdicts(plan, kept, excluded)
    return kept


def _match_all(plan: Plan, selectors: Sequence[str], problems: list[str]) -> Iterator[tuple[str, Node]]:
    """Yield each selector with each node that it matches. Add to `problems` for one that matches nothing."""
    for selector in selectors:
        node_ids = _match(plan, selector)
        # A kind may have no node yet, as when a hook asks a site with no quote for `coverage drift`.
        may_be_empty = selector in plan.kinds and len(selectors) > 1
        if not node_ids and not may_be_empty:
            problems.append(_explain_no_match(plan, selector))
        for node_id in node_ids:
            yield selector, plan.nodes[node_id]


def _explain_no_match(plan: Plan, selector: str) -> str:
    if selector and _find_path(plan, selector):
        return f'"{selector}" matches nothing: it has no block or file that the arena checks.'
    names = [node.target for node in plan.targets if node.default]
    if ":" in selector:
        names.extend(plan.nodes)
    return matches_nothing(selector, names)


def _check_tags(plan: Plan, tags: Sequence[str]) -> Iterator[str]:
    """Yield a message for each of `tags` that no artifact has."""
    known_tags = set()
    for artifact in plan.artifacts.values():
        known_tags.update(_list_tags(artifact))
    for tag in tags:
        if tag not in known_tags:
            yield f'no artifact has the tag "{tag}".{did_you_mean(tag, known_tags)}'


def keep_to_named_pages(plan: Plan, selectors: Sequence[str], selected: Sequence[NodeId]) -> None:
    """Limit the `syntax:` tasks that only paths have selected, so that another page cannot fail them."""
    parsers = [node_id for node_id in selected if node_id.kind == "syntax"]
    if not (parsers and selectors):
        return
    paths = []
    named: set[NodeId] = set()
    for selector in selectors:
        path = _find_path(plan, selector)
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


def _adjust_joint_verdicts(plan: Plan, selected: list[NodeId], excluded: Set[object]) -> list[NodeId]:
    """Return `selected`, with the nodes that judge several artifacts together added or removed.

    Such a node is added if all of its artifacts are selected. It is removed if one of them is excluded, since
    it would start that one.
    """
    artifacts_judged_by: dict[NodeId, set[Artifact]] = {}
    for node in plan.nodes.values():
        if node.cache is CachePolicy.DERIVED and node.default and not node.target:
            artifacts_judged_by[node.id] = set(artifacts_in(plan, node.needs))
    selected_targets = [node_id for node_id in selected if plan.nodes[node_id].target]
    selected_artifacts = set(artifacts_in(plan, selected_targets))

    candidates = list(selected)
    for node_id, artifacts in artifacts_judged_by.items():
        if artifacts <= selected_artifacts and node_id not in excluded:
            candidates.append(node_id)
    kept = []
    for node_id in dict.fromkeys(candidates):
        if excluded.isdisjoint(artifacts_judged_by.get(node_id, ())):
            kept.append(node_id)
    return kept


def matches_nothing(selector: str, names: Iterable[str]) -> str:
    """Return the message for a selector that matches nothing, with the nearest of `names` as a hint."""
    return f'"{selector}" matches nothing.{did_you_mean(selector, names)}'


def artifacts_in(plan: Plan, ids: Iterable[NodeId]) -> list[Artifact]:
    """Return the artifacts that these nodes build, run or judge, each once."""
    artifacts = []
    for node_id in ids:
        artifact = artifact_of(plan.nodes[node_id])
        if artifact:
            artifacts.append(artifact)
    return list(dict.fromkeys(artifacts))


def stand_ins(plan: Plan, pattern: str) -> list[Node]:
    """Return the stand-ins of absent worktrees whose generators might make a name that `pattern` matches."""
    literal_start = _WILDCARD.split(pattern)[0]
    is_name_glob = literal_start != pattern and "/" not in pattern
    found = []
    for node in plan.targets:
        artifact = artifact_of(node)
        if artifact and artifact.generator:
            prefix = artifact.generator.name.partition("{{")[0]
            if literal_start.startswith(prefix) or (is_name_glob and prefix.startswith(literal_start)):
                found.append(node)
    return found


def input_paths(plan: Plan, node: Node) -> set[str]:
    """Return the absolute path of each file that `node` declares or might read."""
    paths = set(map(str, scripts_of(plan, node)))
    for file_set in node.inputs.files:
        if not file_set.tree.absent:
            paths.update(file_set.located)
    return paths


def scripts_of(plan: Plan, node: Node) -> set[Path]:
    """Return the tools of `node` that are scripts of the project."""
    if not node.inputs.tools:
        return set()
    return scripts_beside(plan.trees[node.worktree], node.inputs.tools)


def dependents(plan: Plan, paths: Sequence[Path]) -> list[Node]:
    """Return the default targets that depend on one of these files, or on a file in one of these directories.

    A record that is still valid says which files its node reads. Without one, every file that the node might
    read counts.
    """
    freshness = Session(plan).freshness
    targets = [target for target in plan.targets if target.default]
    needed = closure(plan.nodes, [target.id for target in targets])
    freshness.look_up(node_id for node_id in needed if plan.nodes[node_id].inputs.presumed)

    relative_paths: dict[WorktreeFiles, set[str]] = {}
    for tree in plan.trees.values():
        relative_paths[tree] = set()
        for path in paths:
            relative = tree.path_of(path)
            if relative is not None:
                relative_paths[tree].add(relative)

    @functools.cache
    def contains_a_path(file_set: FileSet) -> bool:
        if file_set.tree.absent:
            return False
        wanted = relative_paths[file_set.tree]
        if not wanted:
            return False
        if "." in wanted:
            return bool(file_set.files)
        directories = tuple(f"{path}/" for path in wanted)
        return any(file in wanted or file.startswith(directories) for file in file_set.files)

    def reads_a_path(node: Node) -> bool:
        artifact = artifact_of(node)
        if artifact and artifact.tree.absent:
            return any(map(artifact.might_run, relative_paths[artifact.tree]))
        further_files = scripts_of(plan, node)
        file_sets = node.inputs.files
        record = None
        if node.inputs.presumed:
            record = freshness.stored(node.id)
        if record:
            questions = reads_of_record(record)
            further_files.update(map(Path, freshness.answers.project_files(questions)))
            if freshness.hit(node.id) and not any(name.startswith(WHOLE_WORKTREE) for name in questions):
                file_sets = node.inputs.keyed_files
        if any(map(contains_a_path, file_sets)):
            return True
        return any(_has_file_below(further_files, path) for path in paths)

    found = []
    for target in targets:
        if any(reads_a_path(plan.nodes[node_id]) for node_id in closure(plan.nodes, [target.id])):
            found.append(target)
    return found


def _has_file_below(files: Iterable[Path], path: Path) -> bool:
    """Return whether one of `files` is `path` itself or lies below it."""
    return any(file.is_relative_to(path) for file in files)


def _match(plan: Plan, selector: str) -> list[NodeId]:
    """Return the nodes that `selector` matches. Its first meaning that matches anything wins."""
    if not selector:
        return []
    exact = [node.id for node in plan.targets if artifact_of(node) and node.target == selector]
    if exact:
        return exact
    if selector in plan.nodes:
        return [NodeId(selector)]
    address = parse_address(selector)
    if address is not None:
        return _match_address(plan, address)

    found = _match_name(plan, selector)
    if not found and ":" in selector:
        found = [node_id for node_id in plan.nodes if fnmatchcase(node_id, selector)]
    if not found:
        found = _match_path(plan, selector)
    if not found:
        found = [node.id for node in stand_ins(plan, selector.removeprefix("arena:"))]
    if not found:
        found = [node_id for node_id in plan.nodes if node_id.kind == selector]
    if not found and selector in plan.trees:
        found = default_selection(plan, selector)
    return found


def _match_name(plan: Plan, pattern: str, worktree: str | None = None) -> list[NodeId]:
    """Return the targets whose name matches. One that does not run by default needs its exact address."""
    found = []
    for node in plan.targets:
        if worktree not in (None, node.worktree):
            continue
        if node.default:
            is_match = fnmatchcase(node.target, pattern)
        else:
            is_match = bool(worktree) and node.target == pattern
        if is_match:
            found.append(node.id)
    return found


def _match_address(plan: Plan, address: Address) -> list[NodeId]:
    """Return the targets at `address`. The address of a library matches the artifacts that depend on it."""
    if address.name is None:
        return default_selection(plan, address.worktree)
    worktree = address.worktree or _find_current_worktree(plan)
    library_users = []
    for node in plan.targets:
        artifact = artifact_of(node)
        if artifact is None:
            continue
        for needed in plan.dependencies.closure(artifact.address):
            if needed.kind == "library" and needed.tree.name == worktree and needed.name == address.name:
                library_users.append(node.id)
    generated = [node.id for node in stand_ins(plan, address.name) if node.worktree == worktree]
    return _match_name(plan, address.name, worktree) or library_users or generated


def _find_current_worktree(plan: Plan) -> str | None:
    """Return the worktree whose BUILD.toml is in the current directory."""
    current_directory = Path.cwd()
    for name, tree in plan.trees.items():
        if tree.here == current_directory:
            return name
    return None


def _match_path(plan: Plan, selector: str) -> list[NodeId]:
    """Return the nodes that declare, read or show the file or directory that `selector` names."""
    path = _find_path(plan, selector)
    if path is None:
        return []
    found = []
    for name, tree in plan.trees.items():
        if path in (tree.here, tree.here / "BUILD.toml"):
            found += default_selection(plan, name)
    for node in dependents(plan, [path]):
        found.append(node.id)

    page_checks = {node.id: node for node in plan.nodes.values() if _checks_page_or_quote(node, path)}
    for node in plan.targets:
        if page_checks.keys() & {node.id, *node.needs}:
            found.append(node.id)
    for node in page_checks.values():
        if node.default:
            found.append(node.id)

    # Only a node that reads the whole site sees a refused page, or a quote that nothing runs.
    has_page = plan.has_pages and _has_file_below(plan.quoted.scan.pages, path)
    if has_page and not _are_all_quotes_run(plan, path):
        for node in plan.nodes.values():
            if node.inputs.site and not node.worktree:
                found.append(node.id)
    return found


def _checks_page_or_quote(node: Node, path: Path) -> bool:
    """Return whether `node` checks a page or a quoted file that is at or below `path`."""
    for quote in quotes_of(node):
        if quote.page.is_relative_to(path) or quote.path.is_relative_to(path):
            return True
    return _has_file_below(node.inputs.pages, path)


def _find_path(plan: Plan, selector: str) -> Path | None:
    """Return the existing path that `selector` names, from the current directory or else the project root."""
    for start in (Path.cwd(), plan.project.root):
        path = Path(os.path.realpath(start / selector.removeprefix("//")))
        if os.path.lexists(path):
            return path
    return None


def _are_all_quotes_run(plan: Plan, path: Path) -> bool:
    """Return whether every page at or below `path` could be read, and quotes only files that are run."""
    for unread in plan.quoted.scan.unread:
        if unread.kind == "refused":
            page = Path(os.path.normpath(plan.project.root / unread.pages))
            if page.is_relative_to(path):
                return False
    run_quotes: set[Quote] = set()
    for file in plan.quoted.coverage.quoted_and_run:
        run_quotes.update(file.quotes)
    return all(quote in run_quotes for quote in plan.quoted.scan.quotes if quote.page.is_relative_to(path))


def _match_stand_ins_by_glob(plan: Plan, selector: str) -> list[NodeId]:
    """Return the nodes of the stand-ins that `selector` might cover, if it is a glob of names."""
    kind, _, pattern = selector.rpartition(":")
    if not _WILDCARD.search(pattern) or "/" in pattern:
        return []
    address = parse_address(selector)
    found = []
    for node in stand_ins(plan, pattern):
        if address:
            if address.worktree in (None, node.worktree):
                found.append(node.id)
        elif not kind:
            found.append(node.id)
        elif NodeId(kind, node.target) in plan.nodes:
            found.append(NodeId(kind, node.target))
    return found


def _covers_whole_generator(plan: Plan, selector: str, node: Node) -> bool:
    """Return False if `node` is a stand-in, and `selector` matches only part of what its generator makes."""
    artifact = artifact_of(node)
    if artifact is None or artifact.generator is None or selector in (*plan.kinds, artifact.tree.name):
        return True
    pattern = selector.rpartition(":")[2] or "*"
    return (
        pattern == artifact.name
        or fnmatchcase(artifact.generator.name, pattern)
        or _find_path(plan, selector) in (artifact.tree.here, artifact.tree.here / "BUILD.toml")
    )


def _checks_other_pages(plan: Plan, selector: str, node: Node) -> bool:
    """Return whether `node` checks the whole site, and `selector` is only the path of some pages."""
    if node.id.kind not in ("syntax", "coverage") or selector in (node.id, node.id.kind):
        return False
    return _find_path(plan, selector) is not None


def _list_tags(artifact: Artifact) -> list[str]:
    """Return the artifact's tags. A stand-in also has those of every override, with placeholders unfilled."""
    tags = list(artifact.spec.tags)
    if artifact.generator:
        for override in artifact.generator.overrides.values():
            tags.extend(override.get("tags", ()))
    return tags


def _has_a_tag(artifact: Artifact | None, tags: Sequence[str]) -> bool:
    """Return whether `artifact` has one of `tags`. A stand-in's tag with a placeholder matches any tag."""
    if artifact is None:
        return False
    return any(tag in tags or (artifact.generator and "{{" in tag) for tag in _list_tags(artifact))
