"""This module has node run a site's registry, and parses the ports and artifacts that it reports."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import attrs

from arena.config.model import NAME, NAME_RULE, Argv
from arena.errors import ArenaError
from arena.process import Keeper, run, scaled
from arena.text import one_line, printable
from arena.workspace.versions import away_from_tmux

# This token stands for the content of a file that does not exist yet; "@" becomes its path in hex. It has
# every usual separator and both cases, so it comes back whole only if the registry passed it on unchanged.
READ_TOKEN = "aRena-read:@; ,/.=\\\"'\n\tEnd"
_FIELDS = ("slug", "artifact", "runs", "tools", "sources")
# The site's other scripts export these: its known drift, exemptions, quoted checkouts and fence languages.
_EXPORTS = ("KNOWN_DRIFT", "NOT_IN_THE_ARENA", "checkoutFor", "LANG_TO_PORT")
_MODULE_SUFFIXES = (".mjs", ".js", ".mts", ".ts")
_TIMEOUT_SECONDS = 300
_HINTS = {
    "ERR_MODULE_NOT_FOUND": "If that is a package, install the site's packages first.",
    "ERR_UNKNOWN_FILE_EXTENSION": "TypeScript needs node 20.6 or later, and this is {version}.",
}


@attrs.frozen
class RegistryCommand:
    """A registry command is one that `prepare()` or `run()` returned, or that stands for an effect."""

    cwd: str
    argv: Argv
    tool: str = ""
    """The command needs this program on PATH. An `sh -c` wrapper would hide the program's name."""


@attrs.frozen
class Effect:
    """An effect is something that the registry's own code did, such as writing a file."""

    call: str
    """The call is a function of node:fs, or "machine" if the code read the platform or the environment."""
    path: str
    text: str
    """The text is the content of a write, or the source path of a copy."""
    mode: str


@attrs.frozen
class RegistryEntry:
    """An entry describes one artifact of the registry."""

    slug: str
    name: str
    worktree: str
    runs: tuple[str, ...]
    tools: tuple[str, ...]
    sources: tuple[str, ...]
    prepare: tuple[RegistryCommand, ...]
    run: RegistryCommand | None
    prepare_effects: tuple[Effect, ...]
    run_effects: tuple[Effect, ...]
    unknown_keys: tuple[str, ...]
    faults: tuple[str, ...]
    """The faults say what could not be learnt about the entry. If there are any, `run` may be None."""


@attrs.frozen
class Port:
    """A port holds what the site says of one slug, apart from its artifacts."""

    run: str
    """This is the absolute path of the checkout that runs."""
    quoted: str
    """This is the path of the checkout that pages quote. It is empty if the site names none."""
    exemptions: list[dict[str, str]] = attrs.field(factory=list)
    known_drift: list[dict[str, str]] = attrs.field(factory=list)


@attrs.frozen
class Registry:
    """A registry holds all that was learnt by running a site's registry module."""

    file: str
    entries: tuple[RegistryEntry, ...]
    on_load: tuple[Effect, ...]
    build: str
    """The registry's functions were given this directory as `build`."""
    node: str
    """This node executable ran the registry."""
    ports: dict[str, Port]
    languages: dict[str, str]
    exporters: dict[str, str]
    """This maps each of the site's other lists to the module that exports it."""
    faults: tuple[tuple[str, str], ...]
    """Each fault names a list that could not be read in full, and says why."""

    @property
    def not_found(self) -> list[str]:
        return [name for name in _EXPORTS[:3] if name not in self.exporters]


def probe(file: Path, root: Path) -> Registry:
    """Run the registry in `file` for the project at `root`. Raise ArenaError if it cannot be used."""
    if not file.is_file():
        raise ArenaError(f"{file}: no such file.")
    node = shutil.which("node")
    if not node:
        raise ArenaError(f"{file} is JavaScript, and node is not on PATH. Install node 20.6 or later.")
    exporters = _find_exporters(file.resolve())
    answer, scratch = _run_node(node, file, root, exporters)
    if "error" in answer:
        hint = _HINTS.get(answer.get("code", ""), "").format(version=answer["version"])
        raise ArenaError(one_line(f"{file}: cannot load it: {answer['error'].rstrip('.')}. {hint}".strip()))
    mistakes = _check_names([entry["fields"] for entry in answer["entries"]])
    if mistakes:
        raise ArenaError(*(one_line(f"{file}: {mistake}") for mistake in mistakes))

    faults = []
    for name, export in answer["exported"].items():
        if "error" in export:
            faults.append((name, f"cannot load {os.path.relpath(exporters[name])}: {export['error']}"))
    ports = _parse_ports(answer, root, faults)
    _add_waivers(answer, ports, faults)
    return Registry(
        file=os.path.realpath(file),
        entries=tuple(_parse_entry(entry, ports, answer["folders"]) for entry in answer["entries"]),
        on_load=_parse_effects(answer["onLoad"]),
        build=str(scratch / "build"),
        node=answer["node"],
        ports=ports,
        languages=_parse_languages(answer, ports),
        exporters=exporters,
        faults=tuple(faults),
    )


def _run_node(node: str, file: Path, root: Path, exporters: dict[str, str]) -> tuple[dict[str, Any], Path]:
    """Run probe.mjs. Return its answer, and the temporary directory that it used, which is gone by then."""
    with Keeper() as keeper:
        scratch = keeper.make_folder(Path(tempfile.gettempdir())).resolve()
        script = str(Path(__file__).with_name("probe.mjs"))
        argv = [node, script, os.path.abspath(file), str(scratch), sys.executable, READ_TOKEN]
        argv.append(json.dumps(exporters))
        overrides = {name: value for name, value in os.environ.items() if name.startswith("LIBTMUX_DOCS_")}
        env = away_from_tmux(keeper, overrides)
        finished = run(
            argv, cwd=root, env=env, keeper=keeper, deadline=scaled(_TIMEOUT_SECONDS), keep_tail=True
        )
        answer_file = scratch / "answer.json"
        if not answer_file.exists():
            problem = finished.problem or "exited"
            message = f"{file}: node {problem} with no answer.\n{finished.output[-2000:]}"
            raise ArenaError(printable(message.strip()))
        # Half a surrogate pair cannot be written to any file.
        text = re.sub(r"(?<!\\)\\ud[89a-f]..", "?", answer_file.read_text("utf-8"))
    return json.loads(text), scratch


def _parse_languages(answer: dict[str, Any], ports: dict[str, Port]) -> dict[str, str]:
    """Map each fence language to the slug of its port, where the two names differ."""
    slug_by_language = answer["exported"].get("LANG_TO_PORT", {}).get("value")
    if not isinstance(slug_by_language, dict):
        return {}
    languages = {}
    for language, slug in slug_by_language.items():
        if isinstance(slug, str) and slug != language and slug in ports:
            languages[language] = slug
    return languages


def _find_exporters(registry: Path) -> dict[str, str]:
    """Return the module that exports each of the site's other lists.

    This searches the text of the registry, the modules beside it and those that they import. It runs none.
    """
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


def _parse_ports(answer: dict[str, Any], root: Path, faults: list[tuple[str, str]]) -> dict[str, Port]:
    ports = {}
    slugs = {entry["fields"]["slug"] for entry in answer["entries"]}
    for slug, sides in answer["folders"].items():
        run_side = _parse_directory(sides["run"], root)
        quoted_side = _parse_directory(sides["quoted"], root)
        if "error" in sides["quoted"]:
            error = sides["quoted"]["error"]
            faults.append(("checkoutFor", f"it failed for {slug}, so set quoted_path: {error}"))
        if slug in slugs or (NAME.fullmatch(slug) and (run_side or quoted_side)):
            ports[slug] = Port(run_side or quoted_side or str(root.parent / slug), quoted_side)
    return ports


def _parse_directory(returned: dict[str, Any], root: Path) -> str:
    """Return the absolute path that a function of the registry gave, or "" if it gave none."""
    value: str = returned.get("value", "")
    if not value or not _is_string_list([value]):
        return ""
    return os.path.normpath(root / os.path.expanduser(value))


def _add_waivers(answer: dict[str, Any], ports: dict[str, Port], faults: list[tuple[str, str]]) -> None:
    """Add the site's known drift and exemptions to their ports."""
    for name, keys in (("KNOWN_DRIFT", ("why",)), ("NOT_IN_THE_ARENA", ("code", "why", "gate"))):
        waivers = answer["exported"].get(name, {}).get("value") or {}
        if not isinstance(waivers, dict):
            # The loop below then reports the value as one malformed item.
            waivers = {"": waivers}
        for key, value in waivers.items():
            slug, _, path = key.partition(":")
            fields = value if isinstance(value, dict) else {"why": value}
            table: dict[str, Any] = {"path": path}
            for field in keys:
                table[field] = fields.get(field)
            if not path or not _is_string_list(list(table.values())):
                found = json.dumps({key: value})
                faults.append((name, f'expected "slug:path" with {", ".join(keys)}, found {found}'))
            elif slug not in ports:
                faults.append((name, f'"{key}": the site names no checkout of {slug}'))
            elif name == "KNOWN_DRIFT":
                ports[slug].known_drift.append(table)
            else:
                ports[slug].exemptions.append(table)


def _check_names(entries: list[dict[str, Any]]) -> list[str]:
    """Return a message for each missing or invalid slug or artifact name, and for each repeated name."""
    if not entries:
        return ["ARTIFACTS is empty."]
    mistakes = []
    earlier_names = []
    for number, fields in enumerate(entries, 1):
        for key in ("slug", "artifact"):
            value = fields.get(key)
            if not isinstance(value, str) or not NAME.fullmatch(value):
                mistakes.append(f"entry {number}: {key}: expected {NAME_RULE}, found {json.dumps(value)}.")
        name = fields.get("artifact")
        if name and name in earlier_names:
            mistakes.append(f"entry {number}: an earlier entry is named {json.dumps(name)} too.")
        earlier_names.append(name)
    return mistakes


def _parse_entry(answer: dict[str, Any], ports: dict[str, Port], folders: dict[str, Any]) -> RegistryEntry:
    fields = answer["fields"]
    faults = []
    for call in ("prepare", "run"):
        if "error" in answer[call]:
            faults.append(f"{call}() failed: {answer[call]['error']}")
    returned = folders[fields["slug"]]["run"]
    worktree = returned.get("value")
    if not isinstance(worktree, str) or not worktree:
        faults.append(f"arenaWorktree() gave no folder, so set `path` ({returned.get('error', 'empty')})")
    steps = answer["prepare"].get("value", [])
    if not isinstance(steps, list):
        faults.append(f"prepare() returned {json.dumps(steps)}, not a list")
        steps = []
    runs = _parse_string_list(fields, "runs", faults)
    tools = _parse_string_list(fields, "tools", faults)
    sources = _parse_string_list(fields, "sources", faults)
    prepare = []
    for step in steps:
        command = _parse_command(step, "prepare", faults)
        if command:
            prepare.append(command)
    run_command = None
    if "value" in answer["run"]:
        run_command = _parse_command(answer["run"]["value"], "run", faults)
    return RegistryEntry(
        slug=fields["slug"],
        name=fields["artifact"],
        worktree=ports[fields["slug"]].run,
        runs=runs,
        tools=tools,
        sources=sources,
        prepare=tuple(prepare),
        run=run_command,
        prepare_effects=_parse_effects(answer["prepare"]["effects"]),
        run_effects=_parse_effects(answer["run"]["effects"]),
        unknown_keys=tuple(key for key in answer["keys"] if key not in _FIELDS),
        faults=tuple(faults),
    )


def _parse_string_list(fields: dict[str, Any], key: str, faults: list[str]) -> tuple[str, ...]:
    value = fields.get(key) or []
    if not _is_string_list(value):
        faults.append(f"{key} is {json.dumps(value)}, not a list of strings")
        return ()
    return tuple(value)


def _parse_command(value: Any, call: str, faults: list[str]) -> RegistryCommand | None:
    given = value if isinstance(value, dict) else {}
    cwd = given.get("cwd", ".")
    argv = given.get("command")
    if not (argv and _is_string_list(argv) and argv[0] and _is_string_list([cwd])):
        faults.append(f"{call}() gave {json.dumps(value)}, not {{cwd, command}} with a list of words")
        return None
    for key in given:
        if key not in ("cwd", "command"):
            faults.append(f'{call}() gave "{key}": {json.dumps(given[key])}, which the import does not know')
    return RegistryCommand(cwd, tuple(argv))


def _is_string_list(value: object) -> bool:
    """Return whether `value` is a list of strings that a command line can hold."""
    return isinstance(value, list) and all(isinstance(word, str) and "\0" not in word for word in value)


def _parse_effects(answers: list[dict[str, str]]) -> tuple[Effect, ...]:
    return tuple(Effect(**answer) for answer in answers)
