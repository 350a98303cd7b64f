"""This module builds the project's crate with cargo, and learns the rustc options that link a block to it."""

import itertools
import os
import re
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arena.languages.common.library import locked_build, project_files, read_source
from arena.run.compiling.model import ToolchainFailed, Workshop

# Cargo builds all that a doctest may use, and then calls this script in place of rustdoc.
_RECORDER = """#!/bin/sh
printf '%s\\0' "$@" >> "$0.arguments"
env -0 > "$0.environment"
"""


class Crate(NamedTuple):
    """A crate describes what a block may use. A page without a library gets the defaults."""

    names: tuple[str, ...] = ()
    """These are the names of the project's own crates."""
    externs: tuple[str, ...] = ()
    """A block can name any of these crates."""
    options: tuple[str, ...] = ()
    edition: str = ""
    variables: Mapping[str, str] | None = None
    """Cargo sets these environment variables for the `env!` macro."""


def read_table(manifest: Path, name: str) -> dict[str, Any]:
    """Return a table of a TOML file, or else an empty one. The file's own tool reports any fault in it."""
    try:
        table = tomllib.loads(manifest.read_text("utf-8-sig")).get(name)
    except (OSError, ValueError):
        return {}
    return table if isinstance(table, dict) else {}


def exported_names(manifest: Path) -> set[str]:
    """Return a crate's macros, and the types and traits that its root declares or exports by name."""
    root = manifest.parent / str(read_table(manifest, "lib").get("path", "src/lib.rs"))
    code = read_source(root) if root.is_file() else ""
    names = set(re.findall(r"(?m)^pub (?:struct|enum|trait|type) (\w+)", code))
    for statement in re.findall(r"(?m)^pub use [^;]*;", code):
        names.update(re.findall(r"\b([A-Z]\w*)\s*[,};]", statement))
    for path in root.parent.glob("*.rs"):
        names.update(re.findall(r"#\[macro_export\]\s*(?:#.*\s*)*macro_rules! (\w+)", read_source(path)))
    return names


def build_crate(workshop: Workshop, manifest: Path) -> Crate:
    recorder = workshop.directory / "rustdoc"
    recorder.write_text(_RECORDER)
    recorder.chmod(0o755)
    target = workshop.cache / "cargo-for-pages"
    sources = project_files(workshop.worktree, (".rs", "Cargo.toml"))
    command = ["cargo", "test", "--doc", "--offline", "--quiet", "--target-dir", str(target)]
    with locked_build(target, sources) as is_stale:
        if is_stale:
            _forget_own_crates(sources, target)
        built = workshop.run(*command, cwd=manifest.parent, env={"RUSTDOC": str(recorder)})
    if not built.ok and "no library targets" not in built.output:
        hint = ". Run `cargo fetch`, by hand or in a prepare step" if "offline" in built.output else ""
        raise ToolchainFailed(f"cargo cannot build the project's crate{hint}", built.output or built.problem)
    if not recorder.with_suffix(".arguments").exists():
        return Crate(edition=str(read_table(manifest, "package").get("edition", "")).strip("{}"))
    return _read_recording(recorder)


def _forget_own_crates(sources: Sequence[Path], target: Path) -> None:
    """Make cargo rebuild the project's own crates, since it would trust their mtimes."""
    packages = {read_table(path, "package").get("name") for path in sources if path.suffix == ".toml"}
    for fingerprint in target.glob("**/debug/.fingerprint/*"):
        if fingerprint.name.rpartition("-")[0] in packages:
            shutil.rmtree(fingerprint)


def _read_recording(recorder: Path) -> Crate:
    words = os.fsdecode(recorder.with_suffix(".arguments").read_bytes()).split("\0")
    names = []
    externs: dict[str, str] = {}
    options = []
    edition = ""
    for word, value in itertools.pairwise(words):
        if word == "--crate-name":
            names.append(value)
        elif word == "--extern":
            externs.setdefault(value.partition("=")[0], value)
        elif word in ("-L", "--cfg"):
            options += [word, value]
        elif word.startswith("--edition="):
            edition = word.partition("=")[2]
    options += [f"--extern={value}" for value in externs.values()]
    variables = {}
    for entry in os.fsdecode(recorder.with_suffix(".environment").read_bytes()).split("\0"):
        name, _, value = entry.partition("=")
        if name.startswith(("CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_CRATE_")):
            variables[name] = value
    return Crate(tuple(names), tuple(externs), tuple(options), edition, variables)
