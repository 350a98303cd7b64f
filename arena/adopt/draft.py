"""The tables that tailor appends to one BUILD file, and what it tells the user of each."""

import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from arena.adopt import edits
from arena.adopt.decide import Target
from arena.adopt.library import postgres_names
from arena.adopt.pages import PageTarget
from arena.config.model import BuildFile
from arena.errors import ArenaError
from arena.languages.common.recipe import Hazard, PrepareStep
from arena.text import plural

# What undoes a key of [defaults] that describes the file's other artifacts, and would not fit a new one.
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
    """The tables to append to one BUILD file."""

    def __init__(self, build: BuildFile, text: str) -> None:
        """`text` is what the file holds so far, which is nothing for a new file."""
        self._text = text
        self.build = build
        self.tables: list[str] = []
        self.said: list[str] = []
        """A line for the user about each table."""
        document = tomllib.loads(text.removeprefix(edits.BOM))
        self._defaults: dict[str, Any] = document.get("defaults", {})
        self._services: dict[str, object] = document.get("service", {})
        self._outputs = {name: tuple(step.outputs) for name, step in build.prepare.items()}

    def exempt(self, file: str, hazard: Hazard) -> None:
        keys = {
            "path": edits.exactly(file),
            "code": hazard.code,
            "why": f"To review: {hazard.why}.",
            "gate": "none",
        }
        self.tables.append(edits.table("[[exempt]]", keys))
        self.said.append(f"exempt, to review: {file} ({hazard.code}): {hazard.why}")

    def target(self, file: str, name: str, target: Target) -> None:
        recipe, proof = target.recipe, "adapter" if target.has_adapter else "witness"
        steps = [*self._defaults.get("prepare", ()), *map(self._step, recipe.steps)] if recipe.steps else None
        keys: dict[str, object] = {
            "name": name,
            "each": self._each(file),
            "runs": [file],
            "inputs": list(target.inputs) or None,
            "prepare": steps and list(dict.fromkeys(steps)),
            "build": edits.commands(recipe.build) if recipe.build else None,
            "build_cwd": None if recipe.build_cwd == "." else recipe.build_cwd,
            "run": edits.commands(recipe.run),
            "cwd": None if recipe.cwd == "." else recipe.cwd,
            "env": {**self._defaults.get("env", {}), **recipe.env} if recipe.env else None,
            "service": None if target.services == ("tmux",) else self._service(target.services, target.code),
            "proof": proof if "tmux" in target.services else None,
            "own_servers": target.own_servers or None,
            "size": None if "size" in self._defaults else recipe.size,
            "stops_server": target.stops_server or None,
            "expect": None if target.stops_server else recipe.expect or None,
        }
        keys |= {
            key: value for key, value in _UNDO.items() if key in self._defaults and keys.get(key) is None
        }
        self.tables.append(edits.table("[[artifact]]", keys, recipe.comment))
        would_run = "; ".join(map(edits.command_line, (*recipe.build, *recipe.run)))
        lent = ", ".join(proof if service == "tmux" else service for service in target.services)
        self.said.append(f"{name} ({lent or 'no server'}) would run: {would_run}")
        if recipe.comment:
            self.said.append(f"  {recipe.comment}")

    def pages(self, target: PageTarget) -> None:
        usual, names = target.usual_services, [self._step(step) for step in target.steps]
        if names:
            names = list(dict.fromkeys([*self._defaults.get("prepare", ()), *names]))
        keys: dict[str, object] = {
            "name": target.name,
            "each": target.each,
            "only": target.only or None,
            "exclude": target.exclude or None,
            "service": self._service(usual, target.code) if usual else None,
            "prepare": names or None,
            "path": target.path or None,
            "env": target.env or None,
            "programs": target.programs or None,
            "files": target.files or None,
            "preamble": target.preamble or None,
        }
        keys |= {key: _UNDO[key] for key in ("build", "expect") if key in self._defaults}
        others = {page: services for page, services in target.services.items() if services != usual}
        overrides = {
            edits.exactly(page): {"service": self._service(it, target.code)} for page, it in others.items()
        }
        comment = "Each page runs isolated, in a directory of its own."
        self.tables.append(edits.table("[[page]]", keys, comment))
        if overrides:
            self.tables.append(edits.table("[page.overrides]", overrides))
        count, users = len(target.services), Counter(name for it in target.services.values() for name in it)
        lent = ", ".join(name if n == count else f"{n} with {name}" for name, n in users.items())
        self.said.append(f"{plural(count, 'page')} ({lent or 'no server'}) would run, isolated")
        if target.programs:
            self.said.append(f"  their shell blocks may start: {', '.join(target.programs)}")

    def text(self) -> str:
        """The whole file, with the new tables."""
        build = self.build
        opening = edits.table(
            "[worktree]", {"path": "//"}, "Begun by `arena tailor`, which only ever adds to it."
        )
        is_new = not self._text and not build.path.exists()
        text = edits.appended(opening if is_new else self._text, self.tables)
        try:
            tomllib.loads(text.removeprefix(edits.BOM))
        except tomllib.TOMLDecodeError as error:
            advice = "Write its inline lists of tables as [[artifact]] and [[exempt]] tables"
            raise ArenaError(f"{build.label}: tables cannot be added to it ({error}). {advice}.") from None
        return text

    def _service(self, services: Sequence[str], code: str) -> object:
        """The value of `service`. A database with names of its own is declared in this file, unless it is."""
        if "postgres" in services and (names := postgres_names(code)):
            keys = {"kind": "postgres", **names}
            name = next((name for name, there in self._services.items() if there == keys), None)
            if name is None:
                self._services[name := edits.unique("database", self._services)] = keys
                self.tables.append(
                    edits.table(f"[service.{name}]", keys, "Its tables can come from a `setup` command.")
                )
            services = [name if each == "postgres" else each for each in services]
        return services if len(services) > 1 else next(iter(services), "none")

    def _each(self, file: str) -> str | None:
        """Defaults that speak of a generator's match need one."""
        inherited = str(
            {key: value for key, value in self._defaults.items() if key not in ("name", "run", "build")}
        )
        needs_match = re.search(r"\{\{\s*(file|dir|dirname|stem|ext)\s*\}\}", inherited)
        return file if needs_match or self._defaults.keys() & {"each", "exclude", "overrides"} else None

    def _step(self, step: PrepareStep) -> str:
        """Return the step's name in this file, after adding it unless a step there makes the same output."""
        for name, outputs in self._outputs.items():
            if step.output in outputs or (name == step.name and not step.output):
                return name
        dependencies = [self._step(dependency) for dependency in step.dependencies]
        name = edits.unique(step.name, self._outputs)
        self._outputs[name] = (step.output,)
        keys = {
            "command": edits.commands(step.commands),
            "cwd": None if step.cwd == "." else step.cwd,
            "watches": step.watches,
            "outputs": [step.output] if step.output else None,
            "dependencies": dependencies or None,
            "env": step.env or None,
        }
        self.tables.append(edits.table(f"[prepare.{name}]", keys))
        self.said.append(f"step {name} would run: {'; '.join(map(edits.command_line, step.commands))}")
        return name


def artifact_name(language: str, file: str, taken: Collection[str], twins: Collection[str]) -> str:
    """`twins` are all the files that are being named: two that differ in their suffix both carry it."""
    path, suffix = posixpath.splitext(file)
    folder, stem = posixpath.split(path)
    parent = posixpath.basename(folder.removesuffix("/src"))
    if stem in ("main", "index", "__main__") and parent:
        stem = parent
    if any(other != file and posixpath.splitext(other)[0] == path for other in twins):
        stem += suffix
    choices = [f"{language}-{stem}", f"{language}-{parent}-{stem}"]
    plain, longer = (re.sub(r"[^\w+@]+", "-", choice).strip("-") for choice in choices)
    return edits.unique(longer if plain in taken else plain, taken)
