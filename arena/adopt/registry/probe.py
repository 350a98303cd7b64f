"""What a site says of its ports: node runs its registry, and git knows where the checkouts came from."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs

from arena.config.model import NAME, NAME_RULE, Argv
from arena.errors import ArenaError
from arena.process import Keeper, run, scaled
from arena.text import one_line, printable
from arena.workspace.git import git
from arena.workspace.versions import away_from_tmux

# Stands for the content of a file that does not exist yet; "@" becomes its path in hex. It has every usual
# separator and both cases, so it comes back whole only if the registry passed the content on unchanged.
READ_TOKEN = "aRena-read:@; ,/.=\\\"'\n\tEnd"
_FIELDS = ("slug", "artifact", "runs", "tools", "sources")
# What the site's other scripts export: its known drift, exemptions, quoted checkouts and fence languages.
_EXPORTS = ("KNOWN_DRIFT", "NOT_IN_THE_ARENA", "checkoutFor", "LANG_TO_PORT")
_MODULE_SUFFIXES = (".mjs", ".js", ".mts", ".ts")
_DEADLINE = 300
_HINTS = {
    "ERR_MODULE_NOT_FOUND": "If that is a package, install the site's packages first.",
    "ERR_UNKNOWN_FILE_EXTENSION": "TypeScript needs node 20.6 or later, and this is {version}.",
}


@attrs.frozen
class Command:
    cwd: str
    argv: Argv
    tool: str = ""
    """The program that it needs on PATH, which a `sh -c` around it would hide."""


@attrs.frozen
class Effect:
    """Something that the registry's own code did."""

    call: str
    """A function of node:fs, or "machine" for a look at the platform or the environment."""
    path: str
    text: str
    """What it writes, or the path that it copies."""
    mode: str


@attrs.frozen
class Entry:
    """One artifact."""

    slug: str
    name: str
    worktree: str
    runs: tuple[str, ...]
    tools: tuple[str, ...]
    sources: tuple[str, ...]
    prepare: tuple[Command, ...]
    run: Command | None
    prepare_effects: tuple[Effect, ...]
    run_effects: tuple[Effect, ...]
    unknown_keys: tuple[str, ...]
    faults: tuple[str, ...]
    """What could not be learnt of it. `run` may then be None."""


@attrs.frozen
class Port:
    """What the site says of one slug, beside its artifacts."""

    run: str
    """The checkout that runs. Absolute."""
    quoted: str
    """The checkout that pages quote, or empty if the site names none."""
    exemptions: list[dict[str, str]] = attrs.field(factory=list)
    known_drift: list[dict[str, str]] = attrs.field(factory=list)


@attrs.frozen
class Registry:
    file: str
    entries: tuple[Entry, ...]
    on_load: tuple[Effect, ...]
    build: str
    """The folder that its functions were given."""
    node: str
    """The program that ran them."""
    ports: dict[str, Port]
    languages: dict[str, str]
    exporters: dict[str, str]
    """The module in which each of the site's other lists was found."""
    faults: tuple[tuple[str, str], ...]
    """What of those lists could not be read: the list's name, and why."""

    @property
    def not_found(self) -> list[str]:
        return [name for name in _EXPORTS[:3] if name not in self.exporters]


def probe(file: Path, root: Path) -> Registry:
    if not file.is_file():
        raise ArenaError(f"{file}: no such file.")
    if not (node := shutil.which("node")):
        raise ArenaError(f"{file} is JavaScript, and node is not on PATH. Install node 20.6 or later.")
    exporters = _exporters(file.resolve())
    with Keeper() as keeper:
        scratch = keeper.make_folder(Path(tempfile.gettempdir())).resolve()
        script = str(Path(__file__).with_name("probe.mjs"))
        argv = [node, script, os.path.abspath(file), str(scratch), sys.executable, READ_TOKEN]
        argv.append(json.dumps(exporters))
        env = away_from_tmux(keeper, {k: v for k, v in os.environ.items() if k.startswith("LIBTMUX_DOCS_")})
        finished = run(argv, cwd=root, env=env, keeper=keeper, deadline=scaled(_DEADLINE), keep_tail=True)
        if not (scratch / "answer.json").exists():
            problem = finished.problem or "exited"
            raise ArenaError(
                printable(f"{file}: node {problem} with no answer.\n{finished.output[-2000:]}".strip())
            )
        # Half a surrogate pair can be written to no file.
        answer = json.loads(
            re.sub(r"(?<!\\)\\ud[89a-f]..", "?", (scratch / "answer.json").read_text("utf-8"))
        )
    if "error" in answer:
        hint = _HINTS.get(answer.get("code"), "").format(version=answer["version"])
        raise ArenaError(one_line(f"{file}: cannot load it: {answer['error'].rstrip('.')}. {hint}".strip()))
    if mistakes := _mistakes([entry["fields"] for entry in answer["entries"]]):
        raise ArenaError(*(one_line(f"{file}: {mistake}") for mistake in mistakes))
    exported = answer["exported"]
    faults = [
        (name, f"cannot load {os.path.relpath(exporters[name])}: {it['error']}")
        for name, it in exported.items()
        if "error" in it
    ]
    ports = _ports(answer, root, faults)
    slugs = exported.get("LANG_TO_PORT", {}).get("value")
    languages = slugs.items() if isinstance(slugs, dict) else ()
    return Registry(
        file=os.path.realpath(file),
        entries=tuple(_entry(entry, ports, answer["folders"]) for entry in answer["entries"]),
        on_load=_effects(answer["onLoad"]),
        build=str(scratch / "build"),
        node=answer["node"],
        ports=ports,
        languages={language: slug for language, slug in languages if slug != language and slug in [*ports]},
        exporters=exporters,
        faults=tuple(faults),
    )


def _exporters(registry: Path) -> dict[str, str]:
    """Searches the text of the registry, the modules beside it and what those import. Runs none of them."""
    modules = [registry, *sorted(path for path in registry.parent.iterdir() if path != registry)]
    found: dict[str, str] = {}
    for module in modules:
        if module.suffix in _MODULE_SUFFIXES and module.is_file():
            text = module.read_text("utf-8", "replace")
            for name in re.findall(r"\bexport\s+(?:const|function)\s+(\w+)", text):
                if name in _EXPORTS:
                    found.setdefault(name, str(module))
            imports = re.findall(r"""\bfrom\s*["'](\.\.?/[^"'\n\0]+)""", text)
            modules += sorted({(module.parent / path).resolve() for path in imports} - set(modules))
    return found


def _ports(answer: dict[str, Any], root: Path, faults: list[tuple[str, str]]) -> dict[str, Port]:
    def folder(given: dict[str, Any]) -> str:
        value = given.get("value")
        return os.path.normpath(root / os.path.expanduser(value)) if value and _are_words([value]) else ""

    ports = {}
    slugs = {entry["fields"]["slug"] for entry in answer["entries"]}
    for slug, sides in answer["folders"].items():
        run, quoted = folder(sides["run"]), folder(sides["quoted"])
        if "error" in sides["quoted"]:
            faults.append(
                ("checkoutFor", f"it failed for {slug}, so set quoted_path: {sides['quoted']['error']}")
            )
        if slug in slugs or (NAME.fullmatch(slug) and (run or quoted)):
            ports[slug] = Port(run or quoted or str(root.parent / slug), quoted)
    for name, keys in (("KNOWN_DRIFT", ("why",)), ("NOT_IN_THE_ARENA", ("code", "why", "gate"))):
        listed = answer["exported"].get(name, {}).get("value") or {}
        for key, value in listed.items() if isinstance(listed, dict) else [("", listed)]:
            slug, _, path = key.partition(":")
            fields = value if isinstance(value, dict) else {"why": value}
            table: dict[str, Any] = {"path": path, **{field: fields.get(field) for field in keys}}
            if not path or not _are_words([*table.values()]):
                faults.append(
                    (name, f'expected "slug:path" with {", ".join(keys)}, found {json.dumps({key: value})}')
                )
            elif slug not in ports:
                faults.append((name, f'"{key}": the site names no checkout of {slug}'))
            else:
                (ports[slug].known_drift if name == "KNOWN_DRIFT" else ports[slug].exemptions).append(table)
    return ports


def _mistakes(entries: list[dict[str, Any]]) -> list[str]:
    """What leaves an entry with no place or name to be written under."""
    mistakes = [] if entries else ["ARTIFACTS is empty."]
    for number, fields in enumerate(entries, 1):
        for key in ("slug", "artifact"):
            if not isinstance(value := fields.get(key), str) or not NAME.fullmatch(value):
                mistakes.append(f"entry {number}: {key}: expected {NAME_RULE}, found {json.dumps(value)}.")
        if (name := fields.get("artifact")) and any(
            name == each.get("artifact") for each in entries[: number - 1]
        ):
            mistakes.append(f"entry {number}: an earlier entry is named {json.dumps(name)} too.")
    return mistakes


def _entry(answer: dict[str, Any], ports: dict[str, Port], folders: dict[str, Any]) -> Entry:
    fields = answer["fields"]
    faults = [
        f"{call}() failed: {answer[call]['error']}" for call in ("prepare", "run") if "error" in answer[call]
    ]
    if (
        not isinstance(worktree := (given := folders[fields["slug"]]["run"]).get("value"), str)
        or not worktree
    ):
        faults.append(f"arenaWorktree() gave no folder, so set `path` ({given.get('error', 'empty')})")
    if not isinstance(steps := answer["prepare"].get("value", []), list):
        faults.append(f"prepare() returned {json.dumps(steps)}, not a list")
        steps = []
    lists = {key: fields.get(key) or [] for key in ("runs", "tools", "sources")}
    faults += [
        f"{key} is {json.dumps(value)}, not a list of strings"
        for key, value in lists.items()
        if not _are_words(value)
    ]
    return Entry(
        slug=fields["slug"],
        name=fields["artifact"],
        worktree=ports[fields["slug"]].run,
        **{key: tuple(value) if _are_words(value) else () for key, value in lists.items()},
        prepare=tuple(filter(None, [_command(step, "prepare", faults) for step in steps])),
        run=_command(answer["run"]["value"], "run", faults) if "value" in answer["run"] else None,
        prepare_effects=_effects(answer["prepare"]["effects"]),
        run_effects=_effects(answer["run"]["effects"]),
        unknown_keys=tuple(key for key in answer["keys"] if key not in _FIELDS),
        faults=tuple(faults),
    )


def _command(value: Any, call: str, faults: list[str]) -> Command | None:
    given = value if isinstance(value, dict) else {}
    cwd, argv = given.get("cwd", "."), given.get("command")
    if not (argv and _are_words(argv) and argv[0] and _are_words([cwd])):
        faults.append(f"{call}() gave {json.dumps(value)}, not {{cwd, command}} with a list of words")
        return None
    faults += [
        f'{call}() gave "{key}": {json.dumps(given[key])}, which the import does not know'
        for key in given
        if key not in ("cwd", "command")
    ]
    return Command(cwd, tuple(argv))


def _are_words(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) and "\0" not in word for word in value)


def _effects(answers: list[dict[str, str]]) -> tuple[Effect, ...]:
    return tuple(Effect(**answer) for answer in answers)


@attrs.frozen
class Pin:
    keys: dict[str, str]
    """For `[worktree]`."""
    caveats: list[str]
    """Why the pin would not give the files that are here."""


def pin_of(run: Path, quoted: Path | None, root: Path) -> Pin | None:
    """None unless `run` is the top of a repository, other than the project's own, that has a remote."""
    if root.is_relative_to(run) or not (origin := _origin(run, root)):
        return None
    keys, caveats = {"git": origin.url, "ref": origin.ref}, list(origin.caveats)
    if quoted and (other := _origin(quoted, root)) and other.url == origin.url:
        keys["quoted_ref"] = other.ref
        caveats += other.caveats
    return Pin(keys, caveats)


@attrs.frozen
class _Origin:
    url: str
    ref: str
    caveats: tuple[str, ...]


def _origin(folder: Path, root: Path) -> _Origin | None:
    def ask(*arguments: str) -> str:
        finished = git(*arguments, cwd=folder, check=False)
        return finished.stdout.decode(errors="replace").strip() if finished.ok else ""

    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    branch, remotes = ask("symbolic-ref", "--quiet", "--short", "HEAD"), ask("remote").split()
    remote = ask("config", f"branch.{branch}.remote")
    upstream = ask("config", f"branch.{branch}.merge").removeprefix("refs/heads/")
    if remote not in remotes:
        remote, upstream = "origin" if "origin" in remotes else next(iter(remotes), ""), ""
    if not (url := ask("config", f"remote.{remote}.url")) or not (commit := ask("rev-parse", "HEAD")):
        return None
    # A branch that was made from origin/main tracks that, and is pushed under its own name.
    names = [
        name for name in (branch, upstream) if ask("rev-parse", f"refs/remotes/{remote}/{name}") == commit
    ]
    ref = names[0] if names else branch or commit
    shown = os.path.relpath(folder, root)
    caveats = (
        [f"{shown} is not at what {remote} has as {ref}: push or pull first"] if branch and not names else []
    )
    if ask("status", "--porcelain", "--untracked-files=no"):
        caveats.append(f"{shown} has edits that are not committed")
    return _Origin(_portable(url, folder, root), ref, tuple(caveats))


def _portable(url: str, folder: Path, root: Path) -> str:
    """With no token in it, and a path on this machine as one from the project's root."""
    if url.startswith(("https://", "http://")):
        parts = urlsplit(url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    is_path = ":" not in url.partition("/")[0]
    return "//" + os.path.relpath(os.path.realpath(folder / url), root) if is_path else url
