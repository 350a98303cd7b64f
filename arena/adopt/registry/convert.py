"""This module runs an import from start to end, and reports what is left to do."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from arena.adopt import edits
from arena.adopt.proposal import ProjectProposal
from arena.adopt.registry.build_file import Converted, convert_worktree
from arena.adopt.registry.pins import Pin
from arena.adopt.registry.probe import Registry, probe
from arena.adopt.tailor import scaffold, write
from arena.config.project import SITE_FILE
from arena.targets.plan import Plan
from arena.text import plural

# This says what the user has to do if one of the site's other lists is not found.
_IF_NOT_FOUND = {
    "KNOWN_DRIFT": "list any known drift by hand",
    "NOT_IN_THE_ARENA": "arena tailor proposes exemptions",
    "checkoutFor": "if pages quote other checkouts than those that run, set quoted_path or quoted_snapshot",
}


def import_registry(file: Path, root: Path, tell: Callable[[str], None], *, pin: bool = False) -> bool:
    """Write the BUILD files for the registry in `file`, and return whether everything was imported."""
    registry = probe(file, root)
    worktrees = [convert_worktree(registry, slug, root) for slug in registry.ports]
    site_files, lines = scaffold(root, SITE_FILE, languages=registry.languages)
    build_files = _files_to_write(worktrees, root, pin)
    plan = write(root, site_files | build_files)

    proposal = ProjectProposal(root, {})
    proposal.add_pages_of_ports()
    for slug, draft in list(proposal.drafts.items()):
        if draft.build.label not in build_files:
            del proposal.drafts[slug]
    if proposal.drafts:
        plan = write(root, proposal.files())

    lines += _describe_site(registry, root)
    faults = list(registry.faults)
    for worktree in worktrees:
        if worktree.label in build_files:
            lines += _describe_worktree(worktree, plan, pin)
            faults += worktree.faults
        else:
            lines.append(f"kept {worktree.label}: it exists")
    lines += proposal.lines("added")
    faults += _find_left_out(registry, plan)
    lines += [f"not carried over: {name}: {fault}" for name, fault in faults]

    summary = f"{plural(len(registry.entries), 'artifact')} in {plural(len(worktrees), 'worktree')}"
    if faults:
        summary += f", {len(dict(faults))} to finish by hand"
    next_step = "arena tailor"
    if pin and any(worktree.pin for worktree in worktrees):
        next_step = f"arena lock && arena sync && {next_step}"
    for line in (*lines, f"{summary}. Next: {next_step}"):
        tell(line)
    return not faults


def _files_to_write(worktrees: Sequence[Converted], root: Path, pin: bool) -> dict[str, str]:
    """Return the text of each BUILD file that is missing, or that can be pinned without losing an edit."""
    files = {}
    for worktree in worktrees:
        path = root / worktree.label
        if not os.path.lexists(path):
            files[worktree.label] = worktree.pinned if pin else worktree.local
        elif pin and worktree.pin and edits.read(path).startswith(worktree.local):
            # The file has only been added to since a plain import.
            files[worktree.label] = worktree.pinned + edits.read(path).removeprefix(worktree.local)
    return files


def _describe_site(registry: Registry, root: Path) -> Iterator[str]:
    for name, module in registry.exporters.items():
        yield f"took {name} from {os.path.relpath(module, root)}"
    for name in registry.not_found:
        yield f"note: no module near the registry exports {name}; {_IF_NOT_FOUND[name]}"
    for effect in registry.on_load:
        yield f"note: on loading, the registry changes {effect.path} ({effect.call}); that was not done"


def _describe_worktree(worktree: Converted, plan: Plan, pin: bool) -> Iterator[str]:
    line = f"wrote {worktree.label}: {worktree.counts}"
    absent = plan.trees[worktree.slug].absent
    if absent and not (pin and worktree.pin):
        line += f"; {absent}"
    yield line
    notes = list(worktree.notes)
    if worktree.pin:
        notes += _describe_pin(worktree.pin, is_applied=pin)
    for note in notes:
        yield f"  {note}"


def _describe_pin(pin: Pin, *, is_applied: bool) -> Iterator[str]:
    keys = ", ".join(edits.table("", pin.keys).splitlines())
    if is_applied:
        yield f"pinned: {keys}"
    else:
        yield f"a fresh clone needs a pin. `arena import --pin` sets: {keys}"
    for caveat in pin.caveats:
        yield f"note: {caveat}"


def _find_left_out(registry: Registry, plan: Plan) -> Iterator[tuple[str, str]]:
    """Yield each artifact, exemption or known drift that an existing BUILD file lacks, with advice."""
    for entry in registry.entries:
        if entry.name not in plan.artifacts:
            yield entry.name, _advice(entry.slug)
    for slug, port in registry.ports.items():
        build = plan.project.builds[slug]
        for wanted, present in ((port.exemptions, build.exemptions), (port.known_drift, build.known_drift)):
            listed = {path for table in present for path in table.path}
            for table in wanted:
                if not _is_listed(table["path"], listed):
                    yield f"{slug}:{table['path']}", _advice(slug)


def _is_listed(path: str, listed: Collection[str]) -> bool:
    return path in listed or edits.exactly(path) in listed


def _advice(slug: str) -> str:
    return f"targets/{slug}/BUILD.toml lacks it. Add it, or move that file away and import again"
