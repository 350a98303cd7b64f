"""This module tells `init` how to build a Rust program, and the commands of a crate."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from arena.languages.common.recipe import (
    PROGRAM,
    TOUCH,
    Installation,
    LanguageRecipes,
    NoRecipe,
    PrepareStep,
    Recipe,
    as_operand,
    step_name,
)
from arena.languages.common.source import SourceFile


class _CargoTarget(NamedTuple):
    kind: str
    """The kind is either "example" or "bin"."""
    name: str
    features: tuple[str, ...] = ()


def _imported_files(source: SourceFile, entry_point: SourceFile) -> Iterator[str]:
    for module in re.findall(r"\bmod\s+(\w+)\s*;", source.code):
        yield source.sibling(f"{module}.rs").file
        yield source.sibling(f"{module}/mod.rs").file


def _recipe(source: SourceFile) -> Recipe:
    if not source.has(r"\bfn main\s*\("):
        raise NoRecipe("it has no fn main")
    manifest = source.nearest("Cargo.toml")
    if manifest and _package_name(manifest):
        target = _cargo_target(source, manifest)
        if target:
            return _cargo_recipe(source, manifest, target)
    build = ("rustc", "--edition", "2021", "--crate-name", "example", "-o", PROGRAM, as_operand(source.file))
    return Recipe(prefix="rust", build=(build,), run=((PROGRAM,),))


def _cargo_recipe(source: SourceFile, manifest: SourceFile, target: _CargoTarget) -> Recipe:
    # All of a crate's programs share one target directory, so that its dependencies compile once.
    directory = "{{shared}}/" + step_name("cargo", manifest.folder)
    build = ["cargo", "build", "--quiet", f"--{target.kind}", target.name, "--target-dir", directory]
    if target.features:
        build += ["--features", ",".join(target.features)]
    products = f"{directory}/debug/examples" if target.kind == "example" else f"{directory}/debug"
    crate = _package_name(manifest).replace("-", "_")
    return Recipe(
        prefix="rust",
        build=(TOUCH, tuple(build), ("cp", f"{products}/{target.name}", PROGRAM)),
        build_cwd=manifest.folder or ".",
        run=((PROGRAM,),),
        library=manifest.file if f"{crate}::" in source.code else "",
    )


def _package_name(manifest: SourceFile) -> str:
    package = manifest.table("package")
    return str(package.get("name", "")) if isinstance(package, dict) else ""


def _cargo_target(source: SourceFile, manifest: SourceFile) -> _CargoTarget | None:
    path = posixpath.relpath(source.file, manifest.folder or ".")
    implied = None
    usual = re.fullmatch(r"(examples|src/bin)/([^/]+?)(?:/main)?\.rs", path)
    if usual:
        implied = _CargoTarget("example" if usual[1] == "examples" else "bin", usual[2])
    for kind in ("example", "bin"):
        for table in manifest.table(kind):
            if not isinstance(table, dict):
                continue
            name = str(table.get("name"))
            if table.get("path") == path or _CargoTarget(kind, name) == implied:
                return _CargoTarget(kind, name, tuple(map(str, table.get("required-features", ()))))
    if path == "src/main.rs":
        return _CargoTarget("bin", _package_name(manifest))
    return implied


def _install(installation: Installation) -> None:
    manifest = SourceFile(installation.root, "Cargo.toml")
    if manifest.exists and installation.code.get("rust"):
        installation.manifest = installation.manifest or manifest.file
        if manifest.has(r"dependencies\b|^\[workspace"):
            # Cargo writes a lock file if there is none.
            lock = "" if manifest.sibling("Cargo.lock").exists else "Cargo.lock"
            fetch = (("cargo", "fetch", "--quiet"),)
            installation.add_step(PrepareStep("crates", fetch, ("**/Cargo.toml",), lock, installs=True))
    binaries = manifest.table("bin")
    if not binaries and manifest.sibling("src/main.rs").exists:
        binaries = [manifest.table("package")]
    directory = "{{shared}}/cargo"
    for table in binaries:
        name = str(table.get("name", "")) if isinstance(table, dict) else ""
        if name and installation.starts(name):
            build = ("cargo", "build", "--quiet", "--bin", name, "--target-dir", directory)
            watches = ("**/*.rs", "**/Cargo.*")
            step = PrepareStep(step_name("cargo", name), (TOUCH, build), watches, f"{directory}/debug/{name}")
            installation.add_command(manifest.file, name, step)


RECIPES = LanguageRecipes(
    for_file=_recipe,
    imported_files=_imported_files,
    install=_install,
    offline_env={"CARGO_NET_OFFLINE": "true"},
)
