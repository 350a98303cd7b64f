"""How `init` runs a JavaScript file, and installs a Node package."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from arena.languages.common.recipe import (
    COMMANDS_DIRECTORY,
    HazardRule,
    Installation,
    PrepareStep,
    Recipe,
    Recipes,
    as_operand,
    step_name,
)
from arena.languages.common.source import SourceFile

# By lock file, the command that installs exactly what it lists.
_INSTALLERS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
}


def fields_of(package: SourceFile) -> dict[str, Any]:
    """Return the content of a package.json. The package manager reports what is wrong with it."""
    try:
        fields = json.loads(package.text)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def imported_packages(code: str) -> list[str]:
    packages = []
    for specifier in re.findall(r"""(?:from|import|require)\s*\(?["']([@\w][^"':]*)["']""", code):
        length = 2 if specifier.startswith("@") else 1
        packages.append("/".join(specifier.split("/")[:length]))
    return packages


def node_modules(package: SourceFile) -> PrepareStep:
    """Return the step that installs the dependencies of `package`."""
    command = "npm install --no-package-lock"
    directory = package.folder
    watches = [package.file]
    for name, installer in _INSTALLERS.items():
        lock = package.nearest(name)
        if lock:
            command = installer
            directory = lock.folder
            watches.append(lock.file)
            break
    return PrepareStep(
        name=step_name("packages", directory),
        commands=(tuple(command.split()),),
        watches=tuple(watches),
        output=posixpath.join(directory, "node_modules"),
        cwd=directory or ".",
        installs=True,
    )


def node_recipe(source: SourceFile) -> Recipe:
    run = (("node", as_operand(source.file)),)
    package = source.nearest("package.json")
    if not package:
        return Recipe(prefix="node", run=run)
    imported = imported_packages(source.code)
    if any(package.has(rf'"{re.escape(name)}"\s*:') for name in imported):
        return Recipe(prefix="node", run=run, steps=(node_modules(package),), library=package.file)
    imports_itself = fields_of(package).get("name") in imported
    return Recipe(prefix="node", run=run, library=package.file if imports_itself else "")


def _imported_files(source: SourceFile, entry_point: SourceFile) -> Iterator[str]:
    for path in re.findall(r"""["'](\.\.?/[^"'\n\0]+)["']""", source.code):
        # TypeScript imports its own files as `.js`.
        yield source.sibling(re.sub(r"js$", "ts", path)).file
        for ending in ("", ".js", ".ts", "/index.js", "/index.ts"):
            yield source.sibling(path + ending).file


def _install(installation: Installation) -> None:
    package = SourceFile(installation.root, "package.json")
    fields = fields_of(package)
    if not fields:
        return
    name = str(fields.get("name"))
    programs = fields.get("bin", {})
    if not isinstance(programs, dict):
        programs = {posixpath.basename(name): programs}
    used = {command: file for command, file in programs.items() if installation.starts(command)}
    code = installation.code.get("javascript", "")
    if code or used:
        installation.manifest = installation.manifest or package.file
        if fields.get("dependencies"):
            installation.add_step(node_modules(package))
    for command, file in used.items():
        link = f"{COMMANDS_DIRECTORY}/{command}"
        commands = (("mkdir", "-p", COMMANDS_DIRECTORY), ("ln", "-sf", f"{{{{worktree}}}}/{file}", link))
        step = PrepareStep(step_name("link", command), commands, (package.file,), link)
        installation.add_command(package.file, command, step)
    # A package that has yet to be built cannot be imported, and a preamble that fails stops its page.
    main = str(fields.get("main", "index.js"))
    is_built = any(package.sibling(main + ending).exists for ending in ("", ".js", "/index.js"))
    variable = re.sub(r"[-.](\w)", lambda found: found[1].upper(), posixpath.basename(name))
    if is_built and variable.isidentifier() and re.search(rf"\b{variable}[.(]", code):
        preamble = f"var {variable} = await import('{name}').then((it) => it.default ?? it)"
        installation.preamble["javascript"] = preamble


RECIPES = Recipes(
    for_file=node_recipe,
    imported_files=_imported_files,
    install=_install,
    launchers=("node",),
    test_files=r".*\.(test|spec)\.[cm]?[jt]s",
    obstacles=(
        HazardRule("unbounded-stream", "serves until it is stopped with", r"\b(?:app|server)\.listen(?=\()"),
    ),
    finds_beside_itself=r"\.[cm]?[jt]s$",
)
