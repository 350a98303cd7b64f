"""This module tells `init` how to run a JavaScript file, and how to install a Node package."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from arena.languages.common.recipe import (
    COMMANDS_DIRECTORY,
    HazardRule,
    Installation,
    LanguageRecipes,
    PrepareStep,
    Recipe,
    as_operand,
    step_name,
)
from arena.languages.common.source import SourceFile
from arena.languages.javascript.packages import own_packages, workspace_members

# This maps each lock file to the command that installs exactly what the file lists.
_INSTALLERS = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
}


def fields_of(package: SourceFile) -> dict[str, Any]:
    """Return the fields of a package.json, or none if it is invalid. The package manager reports that."""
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


def _workspace_root(package: SourceFile) -> SourceFile:
    """Return the package.json of the workspace that lists `package`, or else `package` itself."""
    for directory in Path(package.file).parents[1:]:
        if package.root / package.folder in workspace_members(package.root / directory):
            return SourceFile(package.root, (directory / "package.json").as_posix())
    return package


def build_steps(package: SourceFile, imported: Iterable[str]) -> tuple[PrepareStep, ...]:
    """Return the steps that build those of the `imported` packages that the worktree holds as sources."""
    top = package.root / _workspace_root(package).folder
    own = {}
    for name, directory in own_packages(top, package.root / package.folder).items():
        own[name] = SourceFile(
            package.root, (directory.relative_to(package.root) / "package.json").as_posix()
        )
    return _build_steps(own, imported)


def _build_steps(own: Mapping[str, SourceFile], names: Iterable[str]) -> tuple[PrepareStep, ...]:
    steps: list[PrepareStep] = []
    for name in sorted(own.keys() & set(names)):
        package = own[name]
        fields = fields_of(package)
        # Leaving the package out of `others` ends any cycle.
        others = {other: manifest for other, manifest in own.items() if other != name}
        needs = _build_steps(others, re.findall(r'"([^"]+)":', json.dumps(fields.get("dependencies"))))
        product = _product(package)
        if not product:
            steps += needs
            continue
        install = node_modules(package)
        step = PrepareStep(
            name=step_name("build", name),
            commands=((install.commands[0][0], "run", "build"),),
            watches=(posixpath.join(package.folder, "**/*.{ts,tsx,mts,cts,js,mjs,cjs,json}"),),
            output=package.sibling(product).file,
            cwd=package.folder or ".",
            dependencies=(install, *needs),
            installs=True,
        )
        steps.append(step)
    return tuple(steps)


def _product(package: SourceFile) -> str:
    """Return the directory or file that the package's `build` script makes, if importing it needs that."""
    fields = fields_of(package)
    entries = re.findall(
        r'"(?:\./)?(\w[^"*]*\.[cm]?js)"', json.dumps([fields.get("exports"), fields.get("main")])
    )
    if not entries or not package.has(r'"build"\s*:'):
        return ""
    top = entries[0].partition("/")[0]
    is_product = top in ("dist", "build", "out") or not package.sibling(entries[0]).exists
    is_compiled = top != "src" and (package.root / package.folder / "src").is_dir()
    return top if is_product or (is_compiled and package.sibling("tsconfig.json").exists) else ""


def node_modules(package: SourceFile) -> PrepareStep:
    """Return the step that installs the dependencies of `package`."""
    package = _workspace_root(package)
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
    steps = build_steps(package, imported)
    if steps or any(package.has(rf'"{re.escape(name)}"\s*:') for name in imported):
        return Recipe(prefix="node", run=run, steps=(node_modules(package), *steps), library=package.file)
    imports_itself = fields_of(package).get("name") in imported
    return Recipe(prefix="node", run=run, library=package.file if imports_itself else "")


def _imported_files(source: SourceFile, entry_point: SourceFile) -> Iterator[str]:
    for path in re.findall(r"""["'](\.\.?/[^"'\n\0]+)["']""", source.code):
        # TypeScript imports its own files as `.js`.
        yield source.sibling(re.sub(r"js$", "ts", path)).file
        for ending in ("", ".js", ".ts", "/index.js", "/index.ts"):
            yield source.sibling(path + ending).file


def install_for_blocks(installation: Installation, package: SourceFile, code: str) -> None:
    """Add the steps that let `code` import the project's packages and their dependencies."""
    installation.manifest = installation.manifest or package.file
    if fields_of(package).get("dependencies") or workspace_members(package.root):
        installation.add_step(node_modules(package))
    for step in build_steps(package, imported_packages(code)):
        installation.add_step(step)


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
        install_for_blocks(installation, package, code)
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


RECIPES = LanguageRecipes(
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
