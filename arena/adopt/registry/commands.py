"""This module rewrites a registry's commands so that they work on any machine."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import attrs

from arena.adopt.edits import command_line
from arena.adopt.registry.probe import READ_TOKEN, Effect, RegistryCommand, RegistryEntry
from arena.config.model import Argv
from arena.regex import Regex
from arena.targets.artifacts import leaves

BUILD = "{{build}}"
_READ_TOKEN_PATTERN = re.escape(READ_TOKEN).replace("@", "(?P<read>[0-9a-f]*)")
# This matches what is left of READ_TOKEN if the registry cut or changed a file's content.
_READ_REMAINS = Regex(r"arena-read|[ ,/.=\\\"'\n]\tend", re.IGNORECASE)


@attrs.frozen
class Piece:
    """A piece is part of one word of a command."""

    kind: Literal["text", "shell", "read"]
    """The kind says what `value` is: text that may hold placeholders, shell code, or a file to read."""
    value: str


@attrs.frozen
class PathRewriter:
    """A path rewriter replaces this machine's paths with placeholders or shell code."""

    folders: Mapping[str, Piece]
    """This maps each directory's absolute path to the piece that replaces it."""
    node: str
    """This is the absolute path of the node executable that ran the registry."""

    def rewrite_command(self, command: RegistryCommand) -> RegistryCommand:
        """Return a portable form of `command`. If only a shell can make one of its words, it uses `sh -c`."""
        words = []
        needs_shell = False
        for word in command.argv:
            pieces = list(self._split_word("node" if word == self.node else word))
            words.append(pieces)
            if any(piece.kind != "text" for piece in pieces):
                needs_shell = True
        argv = _wrap_in_shell(words) if needs_shell else tuple(map(_join_pieces, words))
        cwd = os.path.normpath(self.show(command.cwd).replace("{{worktree}}", "."))
        program = _join_pieces(words[0])
        tool = program if re.fullmatch(r"[\w.+-]+", program) else ""
        return RegistryCommand(cwd, argv, tool)

    def show(self, word: str) -> str:
        """Return a word with its paths rewritten, as plain text."""
        return _join_pieces(self._split_word(word))

    def _split_word(self, word: str) -> Iterator[Piece]:
        folders = "|".join(map(re.escape, sorted(self.folders, key=len, reverse=True)))
        # A directory may follow a short option, as in -I/x. It must not be the tail of a longer path.
        starts = r"(?:(?<![\w./-])|(?<=^-[A-Za-z])|(?<=file://))"
        folder = rf"{starts}(?P<folder>{folders})(?![\w.+@-])"
        braces = r"(?P<braces>\{(?=\{\s*[A-Za-z_]))"
        marked = f"{_READ_TOKEN_PATTERN}|{folder}|{braces}"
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


def _join_pieces(pieces: Iterable[Piece]) -> str:
    return "".join(piece.value for piece in pieces)


def _wrap_in_shell(words: list[list[Piece]]) -> Argv:
    """Return an `sh -c` command that builds these words and runs them as a command.

    Placeholders are passed as arguments, since their values may need quoting.
    """
    arguments: list[str] = []

    def to_shell_code(piece: Piece) -> str:
        if piece.kind == "shell":
            return piece.value
        if piece.kind == "text" and "{{" not in piece.value:
            return shlex.quote(piece.value) if piece.value else ""
        arguments.append(piece.value)
        argument = f'"${{{len(arguments)}}}"'
        return f'"$(cat {argument})"' if piece.kind == "read" else argument

    script = " ".join("".join(map(to_shell_code, word)) or "''" for word in words)
    return ("sh", "-c", f"exec {script}", "sh", *arguments)


def wrap_in_cd(command: RegistryCommand) -> Argv:
    """Return an argv that enters the command's `cwd` itself, for a build that uses several directories."""
    if command.cwd == ".":
        return command.argv
    return ("sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", command.cwd, *command.argv)


def _passes_content_on(command: RegistryCommand, path: str) -> bool:
    """Return whether the content of `path` reached the command whole, and nowhere in a changed form."""
    text = "\0".join(command.argv)
    whole = READ_TOKEN.replace("@", path.encode().hex())
    return whole in text and not _READ_REMAINS.search(re.sub(_READ_TOKEN_PATTERN, "", text))


_READ_CALLS = ("readFile", "readdir", "exists", "stat", "access")
_LOCAL_PATH = Regex(r"(?:^|(?<=[=:\s]))/(?:home|Users|root|tmp|private|var|opt|mnt|nix|srv)/[^\s:]+")
_WRITE_SCRIPT = 'mkdir -p "${1%/*}" && printf %s "$2" > "$1"'


@attrs.frozen
class PortableEntry:
    """A portable entry is a registry entry whose commands have been rewritten."""

    entry: RegistryEntry
    runs: tuple[str, ...]
    prepare: tuple[RegistryCommand, ...]
    run: RegistryCommand
    notes: tuple[str, ...]
    """The notes say what was imported in another form."""
    faults: tuple[str, ...]
    """The faults say what has to be finished by hand."""


def make_portable(entry: RegistryEntry, rewriter: PathRewriter) -> PortableEntry:
    """Return `entry` with portable commands, including any that replay its functions' changes to disk."""
    notes = [f'its key "{key}" is not carried over: the arena has none like it' for key in entry.unknown_keys]
    faults = [rewriter.show(fault) for fault in entry.faults]
    run = entry.run or RegistryCommand(".", ("false",))
    before = list(_replay_effects("prepare", entry.prepare_effects, entry.prepare, rewriter, notes, faults))
    after = list(_replay_effects("run", entry.run_effects, [run], rewriter, notes, faults))
    *prepare, run = map(rewriter.rewrite_command, (*before, *entry.prepare, *after, run))
    for command in (*prepare, run):
        if _is_outside(command.cwd):
            faults.append(f"`{command_line(command.argv)}` starts in {command.cwd}, outside the worktree")
    prepare = [command for command in prepare if not _is_outside(command.cwd)]
    for command in (*prepare, run):
        for word in command.argv:
            for path in _LOCAL_PATH.findall(word):
                notes.append(f"a command names {path}, which other machines may lack")
    return PortableEntry(
        entry=entry,
        runs=tuple(_check_runs(entry, faults)),
        prepare=tuple(prepare),
        run=run,
        notes=tuple(dict.fromkeys(notes)),
        faults=tuple(dict.fromkeys(faults)),
    )


def _is_outside(cwd: str) -> bool:
    return leaves(cwd) or cwd.startswith(("$", '"$', "{{here}}"))


def _check_runs(entry: RegistryEntry, faults: list[str]) -> Iterator[str]:
    """Yield the valid paths of an entry's `runs`, and add a fault for each of the others."""
    for key in entry.runs:
        slug, _, path = key.partition(":")
        path = posixpath.normpath(path.removeprefix("page:"))
        if slug != entry.slug or path == "." or leaves(path):
            faults.append(f'runs: "{key}" is not "{entry.slug}:" and a path in that worktree')
        elif os.path.isdir(entry.worktree) and not os.path.exists(os.path.join(entry.worktree, path)):
            faults.append(f"runs: its worktree has no {path}")
        else:
            yield path


def _replay_effects(
    call: str,
    effects: Sequence[Effect],
    returned: Sequence[RegistryCommand],
    rewriter: PathRewriter,
    notes: list[str],
    faults: list[str],
) -> Iterator[RegistryCommand]:
    """Yield commands that replay what the registry's function `call` did to the disk.

    Add a fault for each effect that no command can replay.
    """
    for effect in effects:
        path = rewriter.show(effect.path)
        if effect.call == "machine":
            notes.append(f"{call}() depends on {path}; it was imported for this machine's value")
        elif effect.call in _READ_CALLS:
            if any(_passes_content_on(command, effect.path) for command in returned):
                notes.append(f"{call}() reads {path}; `sh -c` now passes its content to the command")
            else:
                faults.append(
                    f"{call}() reads {path} ({effect.call}), and its command may depend on what it finds"
                )
        elif not path.startswith(("{{build}}", "{{worktree}}")):
            faults.append(f"{call}() changes {path} ({effect.call}), outside its build folder and worktree")
        else:
            argvs = _find_replay_argvs(effect)
            if not argvs:
                faults.append(
                    f"{call}() changes {path} ({effect.call}) in a way that the import has no command for"
                )
            elif effect.call != "mkdir":
                # The user should review a copy or a write, but a new directory needs no note.
                notes.append(f"{call}() writes {path} ({effect.call}); a command now does")
            for argv in argvs:
                yield RegistryCommand(".", argv)


def _find_replay_argvs(effect: Effect) -> list[tuple[str, ...]]:
    """Return the commands that replay a change to the disk, or an empty list if none can."""
    chmod = [("chmod", effect.mode, effect.path)] if effect.mode else []
    # A command-line argument has a limited length, and can hold only text.
    is_text = len(effect.text) < 30_000 and not {"\0", "\ufffd"} & set(effect.text)
    if effect.call == "writeFile" and is_text and "arena-read" not in effect.text.lower():
        return [("sh", "-c", _WRITE_SCRIPT, "sh", effect.path, effect.text), *chmod]
    if effect.call == "copyFile":
        return [("cp", effect.text, effect.path)]
    if effect.call == "mkdir":
        return [("mkdir", "-p", effect.path)]
    if effect.call == "chmod":
        return list(chmod)
    return []
