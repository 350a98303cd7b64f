"""The import from start to end: a registry as BUILD files, and an account of what is left to do."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import gettempdir

import attrs

from arena.adopt import edits
from arena.adopt.decide import Target, decide
from arena.adopt.proposal import Proposal
from arena.adopt.registry.commands import (
    BUILD,
    Carried,
    Piece,
    Places,
    Sharing,
    build_paths,
    carry,
    in_folder,
    share,
    uses_build,
)
from arena.adopt.registry.probe import Command, Entry, Pin, Registry, pin_of, probe
from arena.adopt.tailor import scaffold, write
from arena.config.model import Argv, BuildFile
from arena.config.project import SITE_FILE
from arena.languages.common.recipe import TOUCH
from arena.languages.common.source import SourceFile
from arena.text import plural

_TRUST_MTIMES = frozenset({"cargo", "cmake", "dotnet", "make", "msbuild", "mvn", "ninja"})
_HOME = Piece("shell", '"$HOME"')
# Without each of the site's other lists, what the user has to do.
_IF_NOT_FOUND = {
    "KNOWN_DRIFT": "list any known drift by hand",
    "NOT_IN_THE_ARENA": "arena tailor proposes exemptions",
    "checkoutFor": "if pages quote other checkouts than those that run, set quoted_path or quoted_snapshot",
}


@attrs.frozen
class Converted:
    """One worktree."""

    slug: str
    local: str
    """Its BUILD file, for the checkouts that are on this machine."""
    pinned: str
    """The same with a pin, where the checkout has a remote."""
    pin: Pin | None
    counts: str
    notes: tuple[str, ...]
    faults: tuple[tuple[str, str], ...]
    """Each an artifact's name, and what of it did not come over."""

    @property
    def label(self) -> str:
        return f"targets/{self.slug}/BUILD.toml"


def import_registry(file: Path, root: Path, tell: Callable[[str], None], *, pin: bool = False) -> bool:
    """Whether everything came over."""
    registry = probe(file, root)
    worktrees = [_worktree(registry, slug, root) for slug in registry.ports]
    start, notes = scaffold(root, SITE_FILE, languages=registry.languages)
    new = {}
    for each in worktrees:
        path = root / each.label
        if not os.path.lexists(path):
            new[each.label] = each.pinned if pin else each.local
        # A file that has only been added to since a plain import may be pinned afterwards.
        elif pin and each.pin and edits.read(path).startswith(each.local):
            new[each.label] = each.pinned + edits.read(path).removeprefix(each.local)
    plan = write(root, start | new)
    proposal = Proposal(root, {})
    proposal.add_pages_of_ports()
    proposal.drafts = {slug: draft for slug, draft in proposal.drafts.items() if draft.build.label in new}
    if proposal.drafts:
        plan = write(root, proposal.files())
    for line in (*notes, *_site_notes(registry, root)):
        tell(line)
    faults = list(registry.faults)
    for each in worktrees:
        if each.label in new:
            absent = "" if pin and each.pin else plan.trees[each.slug].absent
            tell(f"wrote {each.label}: {each.counts}{absent and f'; {absent}'}")
            for note in (*each.notes, *_pin_notes(each.pin, is_applied=pin)):
                tell(f"  {note}")
            faults += each.faults
        else:
            tell(f"kept {each.label}: it exists")
    for line in proposal.lines("added"):
        tell(line)
    faults += _left_out(registry, plan.project.builds, set(plan.artifacts))
    for name, fault in faults:
        tell(f"not carried over: {name}: {fault}")
    count = f"{plural(len(registry.entries), 'artifact')} in {plural(len(worktrees), 'worktree')}"
    count += f", {len(dict(faults))} to finish by hand" if faults else ""
    first = "arena lock && arena sync && " if pin and any(each.pin for each in worktrees) else ""
    tell(f"{count}. Next: {first}arena tailor")
    return not faults


def _site_notes(registry: Registry, root: Path) -> Iterator[str]:
    for name, module in registry.exporters.items():
        yield f"took {name} from {os.path.relpath(module, root)}"
    for name in registry.not_found:
        yield f"note: no module near the registry exports {name}; {_IF_NOT_FOUND[name]}"
    for effect in registry.on_load:
        yield f"note: on loading, the registry changes {effect.path} ({effect.call}); that was not done"


def _pin_notes(pin: Pin | None, *, is_applied: bool) -> Iterator[str]:
    if pin:
        keys = ", ".join(edits.table("", pin.keys).splitlines())
        yield (
            f"pinned: {keys}"
            if is_applied
            else f"a fresh clone needs a pin. `arena import --pin` sets: {keys}"
        )
        yield from (f"note: {caveat}" for caveat in pin.caveats)


def _left_out(
    registry: Registry, builds: Mapping[str, BuildFile], artifacts: set[str]
) -> Iterator[tuple[str, str]]:
    """What the BUILD files that were kept do not have."""
    lacking = [(entry.slug, entry.name) for entry in registry.entries if entry.name not in artifacts]
    for slug, port in registry.ports.items():
        for wanted, present in (
            (port.exemptions, builds[slug].exemptions),
            (port.known_drift, builds[slug].known_drift),
        ):
            paths = {path for entry in present for path in entry.path}
            lacking += [
                (slug, f"{slug}:{it['path']}")
                for it in wanted
                if not paths & {it["path"], edits.exactly(it["path"])}
            ]
    for slug, name in lacking:
        yield name, f"targets/{slug}/BUILD.toml lacks it. Add it, or move that file away and import again"


def _places(registry: Registry, entry: Entry, root: Path) -> Places:
    own = entry.worktree
    home = os.path.expanduser("~")
    folders = {home: _HOME}
    # What lies around both the project and the registry moves with them, unless it is everybody's folder.
    around = os.path.commonpath([root, registry.file])
    is_everybodys = any(Path(folder).resolve().is_relative_to(around) for folder in (home, gettempdir()))
    for near in (os.path.dirname(registry.file), str(root), *([] if is_everybodys else [around])):
        if near == str(root) or not Path(near).is_relative_to(root):
            relative = os.path.relpath(near, root)
            folders[near] = Piece("text", "{{here}}/../.." + ("" if relative == "." else f"/{relative}"))
    for other in (*(each.worktree for each in registry.entries), own):
        relative = os.path.relpath(os.path.realpath(other), os.path.realpath(own))
        piece = Piece("text", "{{worktree}}" if relative == "." else "{{worktree}}/" + relative)
        folders |= dict.fromkeys((other, os.path.realpath(other)), piece)
    folders.pop("/", None)
    return Places(folders | {registry.build: Piece("text", BUILD)}, registry.node)


def _worktree(registry: Registry, slug: str, root: Path) -> Converted:
    port = registry.ports[slug]
    entries = [carry(it, _places(registry, it, root)) for it in registry.entries if it.slug == slug]
    whole = [each for each in entries if not each.faults]
    sharing = share(
        {each.entry.name: each.prepare for each in whole}, {each.entry.name: each.run for each in whole}
    )
    names = _step_names(sharing.steps)
    lists = [each.entry.tools for each in entries]
    tools = [tool for first in lists[:1] for tool in first if all(tool in others for others in lists)]
    # The site's own supervisor lets a test file start and stop further servers.
    tables = [edits.table("[defaults]", {"own_servers": True})] if entries else []
    for step, needs in sharing.steps.items():
        shared = _in_shared_folder(step)
        keys = {
            "command": edits.commands([*[TOUCH] * _trusts_mtimes([step]), shared.argv]),
            "cwd": _unless_root(shared.cwd),
            "dependencies": [names[need] for need in needs] or None,
        }
        tables.append(edits.table(f"[prepare.{names[step]}]", keys))
    notes = {each.entry.name: [*each.notes, *_unshared(each, whole, sharing)] for each in entries}
    for each in entries:
        keys = _unfinished(each) if each.faults else _recipe(each, whole, sharing, names)
        tables.append(_artifact(each, keys, tools, notes[each.entry.name]))
    tables += [edits.table("[[exempt]]", it | {"path": edits.exactly(it["path"])}) for it in port.exemptions]
    tables += [edits.table("[[known_drift]]", it) for it in port.known_drift]

    run = Path(os.path.realpath(port.run))
    quoted = Path(os.path.realpath(port.quoted or run))
    paths = {
        "path": _from_root(run, root),
        "quoted_path": None if quoted == run else _from_root(quoted, root),
    }
    pin = pin_of(run, None if quoted == run else quoted, root)
    pins = (
        pin.keys | {"quoted_path": None if "quoted_ref" in pin.keys else paths["quoted_path"]}
        if pin
        else paths
    )
    local, pinned = (
        "\n".join(
            [
                edits.table(
                    "[worktree]",
                    {**place, "tools": tools or None},
                    "Made by `arena import`. It is yours to edit.",
                ),
                *tables,
            ]
        )
        for place in (paths, pins)
    )
    counts = {
        "artifact": entries,
        "shared step": names,
        "exemption": port.exemptions,
        "known drift": port.known_drift,
    }
    return Converted(
        slug=slug,
        local=local,
        pinned=pinned,
        pin=pin,
        counts=", ".join(plural(len(items), noun) for noun, items in counts.items() if items),
        notes=(*(f"{name}: {note}" for name in notes for note in notes[name]), *_witnessable(whole, run)),
        faults=tuple((each.entry.name, fault) for each in entries for fault in each.faults),
    )


def _from_root(folder: Path, root: Path) -> str:
    return "//" if folder == root else f"//{os.path.relpath(folder, root)}"


def _witnessable(entries: Sequence[Carried], folder: Path) -> Iterator[str]:
    """The examples that are whole programs, and whose adapter is in another file, such as a test."""
    names: dict[bool, list[str]] = {False: [], True: []}
    for each in entries:
        decision = decide(SourceFile(folder, each.runs[0])) if len(each.runs) == 1 else None
        if isinstance(decision, Target) and "tmux" in decision.services and not decision.has_adapter:
            names[decision.own_servers].append(each.entry.name)
    for own_servers, found in names.items():
        if found:
            yield (
                f"could drop their adapter and be witnessed{' with own_servers' if own_servers else ''}: "
                f"{', '.join(found)}. Remove such an [[artifact]], and arena tailor proposes the new one"
            )


def _trusts_mtimes(commands: Iterable[Command]) -> bool:
    """Any word of a command may name such a tool, since a launcher may come first."""
    return any(os.path.basename(word) in _TRUST_MTIMES for command in commands for word in command.argv)


def _artifact(
    each: Carried, recipe: Mapping[str, object], common_tools: Sequence[str], notes: Sequence[str]
) -> str:
    keys = {
        "name": each.entry.name,
        "runs": each.runs or None,
        "sources": each.entry.sources or None,
        "tools": [tool for tool in _tools(each) if tool not in common_tools] or None,
    }
    if not each.faults:
        return edits.table(
            "[[artifact]]", keys | dict(recipe), "".join(f"In the registry, {note}. " for note in notes)
        )
    known = edits.table("", _commands(each.prepare, each.run)).splitlines()
    comment = f"TODO, not carried over: {'; '.join(each.faults)}. What is known of its commands is below."
    return edits.table("[[artifact]]", keys | dict(recipe), comment) + "".join(
        f"# {line}\n" for line in known
    )


def _tools(each: Carried) -> list[str]:
    """The arena counts each command's first word as a tool, but cannot see into `sh -c`."""
    wrapped = len({command.cwd for command in each.prepare}) > 1
    hidden = [c.tool for c in each.prepare if wrapped and c.cwd != "." and c.tool != "sh"]
    hidden += [c.tool for c in (*each.prepare, each.run) if c.tool != c.argv[0] == "sh"]
    return list(dict.fromkeys(filter(None, [*each.entry.tools, *hidden])))


def _unfinished(each: Carried) -> dict[str, object]:
    """It fails until it is finished, so that nobody takes it for covered."""
    message = f"not imported whole: finish it in targets/{each.entry.slug}/BUILD.toml"
    return {"run": ["sh", "-c", 'echo "$1" >&2; exit 1', "sh", message]}


def _recipe(
    each: Carried, whole: Sequence[Carried], sharing: Sharing, names: Mapping[Command, str]
) -> dict[str, object]:
    lead = sharing.lead[each.entry.name]
    steps, own, run = each.prepare[:lead], each.prepare[lead:], each.run
    # Such a tool keeps compiled dependencies in the build folder, so that must outlive the build.
    is_incremental = _trusts_mtimes((*own, run))
    overwrites = any(
        other.prepare != each.prepare and build_paths([other.run]) & build_paths([run]) for other in whole
    )
    if any(map(uses_build, steps)) or (is_incremental and not overwrites):
        own, run = tuple(map(_in_shared_folder, own)), _in_shared_folder(run)
    if is_incremental:
        own = (Command(own[0].cwd if own else ".", TOUCH), *own)
    return {"prepare": [names[step] for step in steps] or None, **_commands(own, run)}


def _commands(build: Sequence[Command], run: Command) -> dict[str, object]:
    folders = {command.cwd for command in build}
    argvs: list[Argv] = [in_folder(command) if len(folders) > 1 else command.argv for command in build]
    return {
        "build": edits.commands(argvs) if argvs else None,
        "build_cwd": _unless_root(build[0].cwd) if len(folders) == 1 else None,
        "run": edits.commands([run.argv]),
        "cwd": _unless_root(run.cwd),
    }


def _unshared(each: Carried, whole: Sequence[Carried], sharing: Sharing) -> Iterator[str]:
    for command in () if each.faults else dict.fromkeys(each.prepare[sharing.lead[each.entry.name] :]):
        if any(command in other.prepare for other in whole if other is not each):
            yield (
                f"others repeat `{edits.command_line(command.argv)[:80]}`; it stays in this build, "
                "since sharing it would change the order or mix their outputs"
            )


def _in_shared_folder(command: Command) -> Command:
    cwd, *argv = (word.replace(BUILD, "{{shared}}") for word in (command.cwd, *command.argv))
    return Command(cwd, tuple(argv))


def _unless_root(cwd: str) -> str | None:
    return None if cwd == "." else cwd


def _step_names(steps: Iterable[Command]) -> dict[Command, str]:
    """The program and its first plain word, as in `bun-install`. A launcher before `--` is skipped."""
    names: dict[Command, str] = {}
    for step in steps:
        argv = step.argv[step.argv.index("--") + 1 :] if "--" in step.argv[:-1] else step.argv
        words = [
            Path(argv[0]).name,
            *(Path(word).stem for word in argv[1:] if re.fullmatch(r"\w[\w./-]*", word)),
        ]
        stem = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(list(dict.fromkeys(words))[:2])).strip("-") or "step"
        names[step] = edits.unique(stem, names.values())
    return names
