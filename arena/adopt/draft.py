"""This module writes the tables that are proposed for one BUILD file, and a note for the user on each."""

import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from arena.adopt import edits
from arena.adopt.decide import RunAsArtifact
from arena.adopt.library import postgres_names
from arena.adopt.pages import PageTarget
from arena.config.model import Argv, BuildFile
from arena.errors import ArenaError
from arena.languages.common.recipe import Hazard, PrepareStep, Recipe
from arena.text import plural

# A key of [defaults] may suit the file's existing artifacts but not a new one. These values override such
# keys.
_UNDO: dict[str, object] = {
    "build": [],
    "build_cwd": ".",
    "cwd": ".",
    "exclude": [],
    "expect": [],
    "overrides": {},
    "own_servers": False,
    "service": "tmux",
    "sources": [],
    "stops_server": False,
}


class Draft:
    """A draft holds the tables to append to one BUILD file."""

    def __init__(self, build: BuildFile, text: str) -> None:
        """Start a draft from `text`, the file's current content, which is empty for a new file."""
        self.build = build
        self.notes: list[str] = []
        """The notes tell the user about each added table."""
        self._text = text
        self._tables: list[str] = []
        document = tomllib.loads(text.removeprefix(edits.BOM))
        self._defaults: dict[str, Any] = document.get("defaults", {})
        self._services: dict[str, object] = document.get("service", {})
        self._step_outputs = {name: tuple(step.outputs) for name, step in build.prepare.items()}

    def add_exemption(self, file: str, hazard: Hazard) -> None:
        why = f"To review: {hazard.why}."
        keys = {"path": edits.exactly(file), "code": hazard.code, "why": why, "gate": "none"}
        self._tables.append(edits.table("[[exempt]]", keys))
        self.notes.append(f"exempt, to review: {file} ({hazard.code}): {hazard.why}")

    def add_artifact(self, file: str, name: str, target: RunAsArtifact) -> None:
        recipe = target.recipe
        proof = "adapter" if target.has_adapter else "witness"
        keys: dict[str, object] = {"name": name}
        if self._defaults_need_a_generator():
            keys["each"] = file
        keys["runs"] = [file]
        keys["inputs"] = target.inputs or None
        keys["prepare"] = self._add_steps(recipe.steps) or None
        keys |= self._command_keys(recipe)
        if target.services != ("tmux",):
            keys["service"] = self._add_services(target.services, target.code)
        if "tmux" in target.services:
            keys["proof"] = proof
        keys["own_servers"] = target.own_servers or None
        if "size" not in self._defaults:
            keys["size"] = recipe.size
        if target.stops_server:
            keys["stops_server"] = True
        else:
            keys["expect"] = recipe.expect or None
        for key, value in _UNDO.items():
            if key in self._defaults and keys.get(key) is None:
                keys[key] = value
        self._tables.append(edits.table("[[artifact]]", keys, recipe.comment))

        lent = ", ".join(target.services).replace("tmux", proof) or "no server"
        self.notes.append(f"{name} ({lent}) would run: {_describe_commands((*recipe.build, *recipe.run))}")
        if recipe.comment:
            self.notes.append(f"  {recipe.comment}")

    def _command_keys(self, recipe: Recipe) -> dict[str, object]:
        keys: dict[str, object] = {}
        if recipe.build:
            keys["build"] = edits.commands(recipe.build)
        if recipe.build_cwd != ".":
            keys["build_cwd"] = recipe.build_cwd
        keys["run"] = edits.commands(recipe.run)
        if recipe.cwd != ".":
            keys["cwd"] = recipe.cwd
        if recipe.env:
            keys["env"] = {**self._defaults.get("env", {}), **recipe.env}
        return keys

    def add_pages(self, target: PageTarget) -> None:
        usual_services = target.usual_services
        steps = self._add_steps(target.steps)
        keys: dict[str, object] = {
            "each": target.each,
            "only": target.only or None,
            "exclude": target.exclude or None,
            "service": self._add_services(usual_services, target.code) if usual_services else None,
            "prepare": steps or None,
            "path": target.path or None,
            "env": target.env or None,
            "programs": target.programs or None,
            "files": target.files or None,
            "preamble": target.preamble or None,
        }
        for key in ("build", "expect"):
            if key in self._defaults:
                keys[key] = _UNDO[key]
        overrides = {}
        for page, services in target.services.items():
            if services != usual_services:
                overrides[edits.exactly(page)] = {"service": self._add_services(services, target.code)}
            if "tmux" in services and page in target.with_own_servers:
                overrides.setdefault(edits.exactly(page), {})["own_servers"] = True
        for page, name in target.names.items():
            overrides.setdefault(edits.exactly(page), {})["name"] = name

        self._tables.append(
            edits.table("[[page]]", keys, "Each page runs isolated, in a directory of its own.")
        )
        if overrides:
            self._tables.append(edits.table("[page.overrides]", overrides))
        pages = plural(len(target.services), "page")
        self.notes.append(f"{pages} ({_describe_services(target.services)}) would run, isolated")
        if target.programs:
            self.notes.append(f"  their shell blocks may start: {', '.join(target.programs)}")

    def text(self) -> str:
        """Return the whole file, with the new tables."""
        text = self._text
        if not text and not self.build.path.exists():
            comment = "Begun by `arena tailor`, which only ever adds to it."
            text = edits.table("[worktree]", {"path": "//"}, comment)
        text = edits.appended(text, self._tables)
        try:
            tomllib.loads(text.removeprefix(edits.BOM))
        except tomllib.TOMLDecodeError as error:
            advice = "Write its inline lists of tables as [[artifact]] and [[exempt]] tables"
            raise ArenaError(
                f"{self.build.label}: tables cannot be added to it ({error}). {advice}."
            ) from None
        return text

    def _defaults_need_a_generator(self) -> bool:
        """Return whether `[defaults]` uses a generator's keys or placeholders.

        If so, a new table needs an `each`.
        """
        if self._defaults.keys() & {"each", "exclude", "overrides"}:
            return True
        inherited = {
            key: value for key, value in self._defaults.items() if key not in ("name", "run", "build")
        }
        return bool(re.search(r"\{\{\s*(file|dir|dirname|stem|ext)\s*\}\}", str(inherited)))

    def _add_services(self, services: Sequence[str], code: str) -> object:
        """Return the value of `service`, after declaring any database that `code` needs by name."""
        names = list(services) or ["none"]
        if "postgres" in names and postgres_names(code):
            names[names.index("postgres")] = self._add_database(postgres_names(code))
        return names if len(names) > 1 else names[0]

    def _add_database(self, names: Mapping[str, object]) -> str:
        """Return the name of a service with these databases and roles, after adding it if there is none."""
        keys = {"kind": "postgres", **names}
        for name, declared in self._services.items():
            if declared == keys:
                return name
        name = edits.unique("database", self._services)
        self._services[name] = keys
        self._tables.append(
            edits.table(f"[service.{name}]", keys, "Its tables can come from a `setup` command.")
        )
        return name

    def _add_steps(self, steps: Sequence[PrepareStep]) -> list[str]:
        """Add `steps` to the file, and return the value of `prepare` for a table that needs them.

        The value repeats the steps that `[defaults]` lists.
        """
        if not steps:
            return []
        return list(dict.fromkeys([*self._defaults.get("prepare", ()), *map(self._add_step, steps)]))

    def _add_step(self, step: PrepareStep) -> str:
        """Add `step`, unless the file has a step with the same output. Return the step's name there."""
        for name, outputs in self._step_outputs.items():
            if step.output in outputs or (name == step.name and not step.output):
                return name
        dependencies = [self._add_step(dependency) for dependency in step.dependencies]
        name = edits.unique(step.name, self._step_outputs)
        self._step_outputs[name] = (step.output,)
        keys = {
            "command": edits.commands(step.commands),
            "cwd": None if step.cwd == "." else step.cwd,
            "watches": step.watches,
            "outputs": [step.output] if step.output else None,
            "dependencies": dependencies or None,
            "env": step.env or None,
        }
        self._tables.append(edits.table(f"[prepare.{name}]", keys))
        self.notes.append(f"step {name} would run: {_describe_commands(step.commands)}")
        return name


def _describe_commands(commands: Sequence[Argv]) -> str:
    return "; ".join(map(edits.command_line, commands))


def _describe_services(services_by_page: Mapping[str, Sequence[str]]) -> str:
    """Return a phrase such as "tmux, 2 with redis". A service that all pages get has no count."""
    users: Counter[str] = Counter()
    for services in services_by_page.values():
        users.update(services)
    phrases = []
    for name, count in users.items():
        phrases.append(name if count == len(services_by_page) else f"{count} with {name}")
    return ", ".join(phrases) or "no server"


def artifact_name(language: str, file: str, taken: Collection[str], all_files: Collection[str]) -> str:
    """Return an unused name for the artifact of `file`.

    The name includes the file's suffix if nothing else tells the file from another in `all_files`.
    """
    path, suffix = posixpath.splitext(file)
    directory, stem = posixpath.split(path)
    parent = posixpath.basename(directory.removesuffix("/src"))
    if stem in ("main", "index", "__main__") and parent:
        stem = parent
    if any(other != file and posixpath.splitext(other)[0] == path for other in all_files):
        stem += suffix
    name = _as_name(f"{language}-{stem}")
    if name in taken:
        name = _as_name(f"{language}-{parent}-{stem}")
    return edits.unique(name, taken)


def _as_name(text: str) -> str:
    return re.sub(r"[^\w+@]+", "-", text).strip("-")
