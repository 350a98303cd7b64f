"""A registry's commands in a portable form, and which of them become prepare steps."""

import os
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import attrs

from arena.adopt.edits import command_line
from arena.adopt.registry.probe import READ_TOKEN, Command, Effect, Entry
from arena.config.model import Argv
from arena.targets.artifacts import cycles, leaves

BUILD = "{{build}}"
_READ = re.escape(READ_TOKEN).replace("@", "(?P<read>[0-9a-f]*)")
# What is left of the token where the registry cut or changed the content.
_READ_REMAINS = re.compile(r"arena-read|[ ,/.=\\\"'\n]\tend", re.IGNORECASE)


@attrs.frozen
class Piece:
    """Part of a command's word."""

    kind: Literal["text", "shell", "read"]
    """Text that may hold placeholders, shell code, or the path of a file whose content goes here."""
    value: str


@attrs.frozen
class Places:
    """Rewrites this machine's paths."""

    folders: Mapping[str, Piece]
    """What stands for each absolute path."""
    node: str

    def command(self, command: Command) -> Command:
        """Where only a shell can make a word, `sh -c` makes it."""
        words = [list(self._pieces("node" if word == self.node else word)) for word in command.argv]
        if all(piece.kind == "text" for word in words for piece in word):
            argv = tuple("".join(piece.value for piece in word) for word in words)
        else:
            argv = _through_shell(words)
        cwd = os.path.normpath(self.show(command.cwd).replace("{{worktree}}", "."))
        program = "".join(piece.value for piece in words[0])
        return Command(cwd, argv, program if re.fullmatch(r"[\w.+-]+", program) else "")

    def show(self, word: str) -> str:
        return "".join(piece.value for piece in self._pieces(word))

    def _pieces(self, word: str) -> Iterator[Piece]:
        folders = "|".join(map(re.escape, sorted(self.folders, key=len, reverse=True)))
        # A folder may follow a short option, as in -I/x, but not the rest of a longer path.
        starts = r"(?:(?<![\w./-])|(?<=^-[A-Za-z])|(?<=file://))"
        marked = rf"{_READ}|{starts}(?P<folder>{folders})(?![\w.+@-])|(?P<braces>\{{(?=\{{\s*[A-Za-z_]))"
        position = 0
        for found in re.finditer(marked, word):
            yield Piece("text", word[position : found.start()])
            position = found.end()
            if found["folder"]:
                yield self.folders[found["folder"]]
            elif found["braces"]:
                # The registry's own "{{name}}" must not be taken for a placeholder.
                yield Piece("shell", "'{'")
            else:
                yield Piece("read", self.show(bytes.fromhex(found["read"]).decode()))
        yield Piece("text", word[position:])


def _through_shell(words: list[list[Piece]]) -> Argv:
    """Placeholders go in as arguments, since what they stand for may need quoting."""
    arguments: list[str] = []

    def code(piece: Piece) -> str:
        if piece.kind == "shell":
            return piece.value
        if piece.kind == "text" and "{{" not in piece.value:
            return shlex.quote(piece.value) if piece.value else ""
        arguments.append(piece.value)
        argument = f'"${{{len(arguments)}}}"'
        return f'"$(cat {argument})"' if piece.kind == "read" else argument

    script = " ".join("".join(map(code, word)) or "''" for word in words)
    return ("sh", "-c", f"exec {script}", "sh", *arguments)


def in_folder(command: Command) -> Argv:
    """For a build whose commands start in different folders."""
    if command.cwd == ".":
        return command.argv
    return ("sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", command.cwd, *command.argv)


def passes_on(command: Command, path: str) -> bool:
    """Whether the content of `path` reached the command, whole and nowhere else changed."""
    text = "\0".join(command.argv)
    whole = READ_TOKEN.replace("@", path.encode().hex())
    return whole in text and not _READ_REMAINS.search(re.sub(_READ, "", text))


_READS = ("readFile", "readdir", "exists", "stat", "access")
_LOCAL_PATH = re.compile(r"(?:^|(?<=[=:\s]))/(?:home|Users|root|tmp|private|var|opt|mnt|nix|srv)/[^\s:]+")
_WRITE = 'mkdir -p "${1%/*}" && printf %s "$2" > "$1"'


@attrs.frozen
class Carried:
    """An entry with portable commands."""

    entry: Entry
    runs: tuple[str, ...]
    prepare: tuple[Command, ...]
    run: Command
    notes: tuple[str, ...]
    """What came over in another form."""
    faults: tuple[str, ...]
    """What has to be finished by hand."""


def carry(entry: Entry, places: Places) -> Carried:
    notes = [f'its key "{key}" is not carried over: the arena has none like it' for key in entry.unknown_keys]
    faults = [places.show(fault) for fault in entry.faults]
    run = entry.run or Command(".", ("false",))
    before = list(_replayed("prepare", entry.prepare_effects, entry.prepare, places, notes, faults))
    after = list(_replayed("run", entry.run_effects, [run], places, notes, faults))
    *prepare, run = map(places.command, (*before, *entry.prepare, *after, run))
    for command in (*prepare, run):
        if _is_outside(command.cwd):
            faults.append(f"`{command_line(command.argv)}` starts in {command.cwd}, outside the worktree")
    prepare = [command for command in prepare if not _is_outside(command.cwd)]
    notes += [
        f"a command names {path}, which other machines may lack"
        for command in (*prepare, run)
        for word in command.argv
        for path in _LOCAL_PATH.findall(word)
    ]
    return Carried(
        entry=entry,
        runs=tuple(_runs(entry, faults)),
        prepare=tuple(prepare),
        run=run,
        notes=tuple(dict.fromkeys(notes)),
        faults=tuple(dict.fromkeys(faults)),
    )


def _is_outside(cwd: str) -> bool:
    return leaves(cwd) or cwd.startswith(("$", '"$', "{{here}}"))


def _runs(entry: Entry, faults: list[str]) -> Iterator[str]:
    for key in entry.runs:
        slug, _, path = key.partition(":")
        path = posixpath.normpath(path.removeprefix("page:"))
        if slug != entry.slug or path == "." or leaves(path):
            faults.append(f'runs: "{key}" is not "{entry.slug}:" and a path in that worktree')
        elif os.path.isdir(entry.worktree) and not os.path.exists(os.path.join(entry.worktree, path)):
            faults.append(f"runs: its worktree has no {path}")
        else:
            yield path


def _replayed(
    call: str,
    effects: Sequence[Effect],
    returned: Sequence[Command],
    places: Places,
    notes: list[str],
    faults: list[str],
) -> Iterator[Command]:
    """Commands that do what the function did to the disk, where some can."""
    for effect in effects:
        path = places.show(effect.path)
        if effect.call == "machine":
            notes.append(f"{call}() depends on {path}; it was imported for this machine's value")
        elif effect.call in _READS:
            if any(passes_on(command, effect.path) for command in returned):
                notes.append(f"{call}() reads {path}; `sh -c` now passes its content to the command")
            else:
                faults.append(
                    f"{call}() reads {path} ({effect.call}), and its command may depend on what it finds"
                )
        elif not path.startswith(("{{build}}", "{{worktree}}")):
            faults.append(f"{call}() changes {path} ({effect.call}), outside its build folder and worktree")
        elif argvs := _replay(effect):
            # Copies and writes are worth a look; a folder that is made is not.
            if effect.call != "mkdir":
                notes.append(f"{call}() writes {path} ({effect.call}); a command now does")
            yield from (Command(".", argv) for argv in argvs)
        else:
            faults.append(
                f"{call}() changes {path} ({effect.call}) in a way that the import has no command for"
            )


def _replay(effect: Effect) -> list[tuple[str, ...]]:
    chmod = [("chmod", effect.mode, effect.path)] if effect.mode else []
    # One word of a command line holds only so much, and only text.
    is_text = len(effect.text) < 30_000 and not {"\0", "\ufffd"} & set(effect.text)
    if effect.call == "writeFile" and is_text and "arena-read" not in effect.text.lower():
        return [("sh", "-c", _WRITE, "sh", effect.path, effect.text), *chmod]
    if effect.call == "copyFile":
        return [("cp", effect.text, effect.path)]
    if effect.call == "mkdir":
        return [("mkdir", "-p", effect.path)]
    return list(chmod) if effect.call == "chmod" else []


_BUILD_PATH = re.compile(re.escape(BUILD) + r"[^\s:;,\"']*")


@attrs.frozen
class Sharing:
    lead: dict[str, int]
    """By artifact, how many of its first commands are steps."""
    steps: dict[Command, list[Command]]
    """Each step, with those that must precede it."""


def share(prepares: Mapping[str, Sequence[Command]], runs: Mapping[str, Command]) -> Sharing:
    """Steps run before builds, so only a leading run of repeated commands can move."""
    lead = {name: _without_repeat(commands) for name, commands in prepares.items()}
    while True:
        before = dict(lead)
        counts = Counter(command for name in lead for command in prepares[name][: lead[name]])
        steps: dict[Command, list[Command]] = {}
        for name, commands in prepares.items():
            lead[name] = _join(commands[: lead[name]], counts, steps)
        if lead == before:
            for name in _overwriting(prepares, runs, lead):
                lead[name] = min(lead[name], list(map(uses_build, prepares[name])).index(True))
        if lead == before:
            return Sharing(lead, steps)


def uses_build(command: Command) -> bool:
    return any(BUILD in word for word in (command.cwd, *command.argv))


def _without_repeat(commands: Sequence[Command]) -> int:
    """A command that one artifact gives twice is meant to run twice."""
    return next((n for n, command in enumerate(commands) if command in commands[:n]), len(commands))


def _join(commands: Sequence[Command], counts: Counter[Command], steps: dict[Command, list[Command]]) -> int:
    """Add commands to `steps` until one is not repeated, or another artifact wants the opposite order."""
    for number, command in enumerate(commands):
        needs = list(dict.fromkeys([*steps.get(command, ()), *commands[:number][-1:]]))
        edges = {repr(step): map(repr, after) for step, after in (steps | {command: needs}).items()}
        if counts[command] < 2 or any(cycles(edges)):
            return number
        steps[command] = needs
    return len(commands)


def _overwriting(
    prepares: Mapping[str, Sequence[Command]], runs: Mapping[str, Command], lead: Mapping[str, int]
) -> list[str]:
    """The artifacts that would build different things at one path of a folder that they share.

    The registry's own runner took them in turn. Here one may be built while another runs.
    """
    together = [name for name in lead if any(map(uses_build, prepares[name][: lead[name]]))]
    own = {name: prepares[name][lead[name] :] for name in together}

    def clash(one: str, other: str) -> bool:
        if own[one] == own[other]:
            return False
        alike = runs[one] == runs[other] and uses_build(runs[one])
        return alike or bool(
            build_paths([runs[one]]) & build_paths([runs[other]]) & build_paths([*own[one], *own[other]])
        )

    return [one for one in together if any(clash(one, other) for other in together)]


def build_paths(commands: Sequence[Command]) -> set[str]:
    return {
        path for each in commands for word in (each.cwd, *each.argv) for path in _BUILD_PATH.findall(word)
    }
