"""This module writes the BUILD file for one worktree of a registry."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import gettempdir

import attrs

from arena.adopt import edits
from arena.adopt.decide import RunAsArtifact, decide
from arena.adopt.registry.commands import (
    BUILD,
    PathRewriter,
    Piece,
    PortableEntry,
    make_portable,
    wrap_in_cd,
)
from arena.adopt.registry.pins import Pin, find_pin
from arena.adopt.registry.probe import Registry, RegistryCommand, RegistryEntry
from arena.adopt.registry.sharing import find_build_paths, find_shared_steps, uses_build
from arena.languages.common.recipe import TOUCH
from arena.languages.common.source import SourceFile
from arena.text import plural

_TRUST_MTIMES = frozenset({"cargo", "cmake", "dotnet", "make", "msbuild", "mvn", "ninja"})
_HOME = Piece("shell", '"$HOME"')


@attrs.frozen
class Converted:
    """This class holds one worktree of a registry, converted to a BUILD file."""

    slug: str
    local: str
    """This text of the BUILD file names the checkouts on this machine."""
    pinned: str
    """This text pins the checkout instead. It equals `local` if there is no pin."""
    pin: Pin | None
    counts: str
    notes: tuple[str, ...]
    faults: tuple[tuple[str, str], ...]
    """Each fault pairs an artifact's name with a part of that artifact that could not be imported."""

    @property
    def label(self) -> str:
        return f"targets/{self.slug}/BUILD.toml"


def convert_worktree(registry: Registry, slug: str, root: Path) -> Converted:
    """Return the BUILD file for the worktree `slug`, in the project at `root`."""
    port = registry.ports[slug]
    artifacts = []
    for entry in registry.entries:
        if entry.slug == slug:
            artifacts.append(make_portable(entry, _make_path_rewriter(registry, entry, root)))
    writer = _TableWriter(artifacts)
    tables = writer.tables()
    for exemption in port.exemptions:
        tables.append(edits.table("[[exempt]]", exemption | {"path": edits.exactly(exemption["path"])}))
    for drift in port.known_drift:
        tables.append(edits.table("[[known_drift]]", drift))

    run_side = Path(os.path.realpath(port.run))
    quoted_side = None
    local_keys = {"path": _from_root(run_side, root)}
    if port.quoted and Path(os.path.realpath(port.quoted)) != run_side:
        quoted_side = Path(os.path.realpath(port.quoted))
        local_keys["quoted_path"] = _from_root(quoted_side, root)
    pin = find_pin(run_side, quoted_side, root)
    pinned_keys = local_keys
    if pin:
        pinned_keys = dict(pin.keys)
        if quoted_side and "quoted_ref" not in pin.keys:
            pinned_keys["quoted_path"] = local_keys["quoted_path"]

    def file_text(place: Mapping[str, object]) -> str:
        keys = {**place, "tools": writer.common_tools or None}
        return "\n".join(
            [edits.table("[worktree]", keys, "Made by `arena import`. It is yours to edit."), *tables]
        )

    notes = []
    faults = []
    for artifact in artifacts:
        notes += [f"{artifact.entry.name}: {note}" for note in writer.notes_on(artifact)]
        faults += [(artifact.entry.name, fault) for fault in artifact.faults]
    notes += _suggest_witnessing(writer.complete, run_side)
    counts = {
        "artifact": len(artifacts),
        "shared step": len(writer.step_names),
        "exemption": len(port.exemptions),
        "known drift": len(port.known_drift),
    }
    return Converted(
        slug=slug,
        local=file_text(local_keys),
        pinned=file_text(pinned_keys),
        pin=pin,
        counts=", ".join(plural(count, noun) for noun, count in counts.items() if count),
        notes=tuple(notes),
        faults=tuple(faults),
    )


def _make_path_rewriter(registry: Registry, entry: RegistryEntry, root: Path) -> PathRewriter:
    """Return the rewriter that replaces this machine's directories in the commands of `entry`."""
    home = os.path.expanduser("~")
    pieces = {home: _HOME}
    near_project = [os.path.dirname(registry.file), str(root)]
    # The directory that holds both the project and the registry is assumed to move with them, unless it is or
    # contains the home directory or the temporary directory.
    around = os.path.commonpath([root, registry.file])
    if not any(Path(shared).resolve().is_relative_to(around) for shared in (home, gettempdir())):
        near_project.append(around)
    for directory in near_project:
        if directory == str(root) or not Path(directory).is_relative_to(root):
            pieces[directory] = _relative_piece("{{here}}/../..", directory, str(root))

    own = os.path.realpath(entry.worktree)
    for other in (*registry.entries, entry):
        real = os.path.realpath(other.worktree)
        pieces[other.worktree] = pieces[real] = _relative_piece("{{worktree}}", real, own)
    pieces.pop("/", None)
    pieces[registry.build] = Piece("text", BUILD)
    return PathRewriter(pieces, registry.node)


def _relative_piece(placeholder: str, directory: str, start: str) -> Piece:
    """Return `directory` as a path relative to `start`, with `placeholder` standing for `start`."""
    relative = os.path.relpath(directory, start)
    return Piece("text", placeholder if relative == "." else f"{placeholder}/{relative}")


def _from_root(directory: Path, root: Path) -> str:
    return "//" if directory == root else f"//{os.path.relpath(directory, root)}"


class _TableWriter:
    """A table writer writes the steps and artifacts of one worktree.

    A command that several artifacts repeat becomes a step.
    """

    def __init__(self, artifacts: Sequence[PortableEntry]) -> None:
        self._artifacts = artifacts
        self.complete = [artifact for artifact in artifacts if not artifact.faults]
        """These artifacts were imported without a fault."""
        prepares = {artifact.entry.name: artifact.prepare for artifact in self.complete}
        runs = {artifact.entry.name: artifact.run for artifact in self.complete}
        self._sharing = find_shared_steps(prepares, runs)
        self.step_names = _name_steps(self._sharing.steps)
        self.common_tools: list[str] = []
        for tool in artifacts[0].entry.tools if artifacts else ():
            if all(tool in artifact.entry.tools for artifact in artifacts):
                self.common_tools.append(tool)

    def tables(self) -> list[str]:
        if not self._artifacts:
            return []
        # The site's own supervisor lets a test file start and stop further servers.
        tables = [edits.table("[defaults]", {"own_servers": True})]
        tables += map(self._step_table, self._sharing.steps)
        tables += map(self._artifact_table, self._artifacts)
        return tables

    def notes_on(self, artifact: PortableEntry) -> list[str]:
        """Return notes for the user on how `artifact` was imported."""
        notes = list(artifact.notes)
        if artifact.faults:
            return notes
        _, own_commands = self._split_prepare(artifact)
        for command in dict.fromkeys(own_commands):
            if any(command in other.prepare for other in self.complete if other is not artifact):
                notes.append(
                    f"others repeat `{edits.command_line(command.argv)[:80]}`; it stays in this build, "
                    "since sharing it would change the order or mix their outputs"
                )
        return notes

    def _split_prepare(
        self, artifact: PortableEntry
    ) -> tuple[Sequence[RegistryCommand], Sequence[RegistryCommand]]:
        """Return the commands of an artifact that became shared steps, and those that are its own."""
        shared_count = self._sharing.shared_counts[artifact.entry.name]
        return artifact.prepare[:shared_count], artifact.prepare[shared_count:]

    def _step_table(self, step: RegistryCommand) -> str:
        command = _in_shared_folder(step)
        argvs = [TOUCH, command.argv] if _trusts_mtimes([step]) else [command.argv]
        keys = {
            "command": edits.commands(argvs),
            "cwd": _unless_root(command.cwd),
            "dependencies": [self.step_names[need] for need in self._sharing.steps[step]] or None,
        }
        return edits.table(f"[prepare.{self.step_names[step]}]", keys)

    def _artifact_table(self, artifact: PortableEntry) -> str:
        keys: dict[str, object] = {
            "name": artifact.entry.name,
            "runs": artifact.runs or None,
            "sources": artifact.entry.sources or None,
            "tools": [tool for tool in _tools_of(artifact) if tool not in self.common_tools] or None,
        }
        if artifact.faults:
            return _unfinished_table(artifact, keys)
        comment = "".join(f"In the registry, {note}. " for note in self.notes_on(artifact))
        return edits.table("[[artifact]]", keys | self._recipe_keys(artifact), comment)

    def _recipe_keys(self, artifact: PortableEntry) -> dict[str, object]:
        steps, build = self._split_prepare(artifact)
        run = artifact.run
        # An incremental build tool keeps compiled dependencies in the build directory, so that directory must
        # outlive the build.
        is_incremental = _trusts_mtimes((*build, run))
        if any(map(uses_build, steps)) or (is_incremental and not self._would_be_overwritten(artifact)):
            build = [_in_shared_folder(command) for command in build]
            run = _in_shared_folder(run)
        if is_incremental:
            build = [RegistryCommand(build[0].cwd if build else ".", TOUCH), *build]
        return {"prepare": [self.step_names[step] for step in steps] or None, **_command_keys(build, run)}

    def _would_be_overwritten(self, artifact: PortableEntry) -> bool:
        """Return whether another artifact builds something else at a path that this one runs."""
        paths = find_build_paths([artifact.run])
        for other in self.complete:
            if other.prepare != artifact.prepare and find_build_paths([other.run]) & paths:
                return True
        return False


def _unfinished_table(artifact: PortableEntry, keys: dict[str, object]) -> str:
    """Return a table that fails until a person finishes it, so that nobody thinks the artifact is covered."""
    message = f"not imported whole: finish it in targets/{artifact.entry.slug}/BUILD.toml"
    failing = ["sh", "-c", 'echo "$1" >&2; exit 1', "sh", message]
    comment = f"TODO, not carried over: {'; '.join(artifact.faults)}. What is known of its commands is below."
    table = edits.table("[[artifact]]", keys | {"run": failing}, comment)
    for line in edits.table("", _command_keys(artifact.prepare, artifact.run)).splitlines():
        table += f"# {line}\n"
    return table


def _tools_of(artifact: PortableEntry) -> list[str]:
    """Return the tools to list. The arena sees each command's first word, but cannot see into `sh -c`."""
    tools = list(artifact.entry.tools)
    if len({command.cwd for command in artifact.prepare}) > 1:
        # Commands that start in different directories are each wrapped in a shell.
        tools += [command.tool for command in artifact.prepare if command.cwd != "." and command.tool != "sh"]
    for command in (*artifact.prepare, artifact.run):
        if command.argv[0] == "sh" and command.tool != "sh":
            tools.append(command.tool)
    return list(dict.fromkeys(filter(None, tools)))


def _command_keys(build: Sequence[RegistryCommand], run: RegistryCommand) -> dict[str, object]:
    keys: dict[str, object] = {}
    directories = {command.cwd for command in build}
    if len(directories) == 1:
        keys["build"] = edits.commands([command.argv for command in build])
        keys["build_cwd"] = _unless_root(build[0].cwd)
    elif directories:
        keys["build"] = edits.commands([wrap_in_cd(command) for command in build])
    keys["run"] = edits.commands([run.argv])
    keys["cwd"] = _unless_root(run.cwd)
    return keys


def _suggest_witnessing(artifacts: Sequence[PortableEntry], run_side: Path) -> Iterator[str]:
    """Yield notes on the examples that could be witnessed.

    These are whole programs whose adapter is in another file.
    """
    plain = []
    with_own_servers = []
    for artifact in artifacts:
        if len(artifact.runs) != 1:
            continue
        decision = decide(SourceFile(run_side, artifact.runs[0]))
        if not isinstance(decision, RunAsArtifact) or "tmux" not in decision.services or decision.has_adapter:
            continue
        if decision.own_servers:
            with_own_servers.append(artifact.entry.name)
        else:
            plain.append(artifact.entry.name)
    for how, names in (("witnessed", plain), ("witnessed with own_servers", with_own_servers)):
        if names:
            yield (
                f"could drop their adapter and be {how}: {', '.join(names)}. "
                "Remove such an [[artifact]], and arena tailor proposes the new one"
            )


def _trusts_mtimes(commands: Iterable[RegistryCommand]) -> bool:
    """Return whether any command starts a tool that relies on modification times, even through a launcher."""
    programs: set[str] = set()
    for command in commands:
        # A word may be the script of `sh -c`.
        words = re.findall(r"[^\s;&|()'\"]+", " ".join(command.argv))
        programs.update(map(os.path.basename, words))
    return bool(programs & _TRUST_MTIMES)


def _in_shared_folder(command: RegistryCommand) -> RegistryCommand:
    argv = tuple(word.replace(BUILD, "{{shared}}") for word in command.argv)
    return RegistryCommand(command.cwd.replace(BUILD, "{{shared}}"), argv)


def _unless_root(cwd: str) -> str | None:
    return None if cwd == "." else cwd


def _name_steps(steps: Iterable[RegistryCommand]) -> dict[RegistryCommand, str]:
    """Name each step by its program and its first plain word, as in `bun-install`."""
    names: dict[RegistryCommand, str] = {}
    for step in steps:
        argv = step.argv
        if "--" in argv[:-1]:
            argv = argv[argv.index("--") + 1 :]  # The words before "--" are a launcher.
        words = [Path(argv[0]).name]
        words += [Path(word).stem for word in argv[1:] if re.fullmatch(r"\w[\w./-]*", word)]
        first_two = list(dict.fromkeys(words))[:2]
        name = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(first_two)).strip("-")
        names[step] = edits.unique(name or "step", names.values())
    return names
