"""Build the project's crate with cargo, and learn the options with which rustc can link a block to it."""

import fcntl
import itertools
import os
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from arena.run.compiling.model import ToolchainFailed, Workshop
from arena.text import digest
from arena.workspace.files import list_files

# Cargo builds all that a doctest may use, and then calls this in place of rustdoc.
_RECORDER = """#!/bin/sh
printf '%s\\0' "$@" >> "$0.arguments"
env -0 > "$0.environment"
"""


class Crate(NamedTuple):
    """What a block may use. A page without a library has the defaults."""

    names: tuple[str, ...] = ()
    """The project's own crates."""
    externs: tuple[str, ...] = ()
    """Every crate that a block can name."""
    options: tuple[str, ...] = ()
    edition: str = ""
    variables: Mapping[str, str] | None = None
    """What cargo tells the `env!` macro."""


def read_table(manifest: Path, name: str) -> dict[str, Any]:
    """Return a table of a TOML file. The file's own tool reports what is wrong with it."""
    try:
        table = tomllib.loads(manifest.read_text("utf-8-sig")).get(name)
    except (OSError, ValueError):
        return {}
    return table if isinstance(table, dict) else {}


def build_crate(workshop: Workshop, manifest: Path) -> Crate:
    recorder = workshop.directory / "rustdoc"
    recorder.write_text(_RECORDER)
    recorder.chmod(0o755)
    target = workshop.cache / "cargo-for-pages"
    target.mkdir(parents=True, exist_ok=True)
    command = ["cargo", "test", "--doc", "--offline", "--quiet", "--target-dir", str(target)]
    with open(target / "arena.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _forget_if_edited(workshop.worktree, target)
        built = workshop.run(*command, cwd=manifest.parent, env={"RUSTDOC": str(recorder)})
    if not built.ok and "no library targets" not in built.output:
        hint = ". Run `cargo fetch`, by hand or in a prepare step" if "offline" in built.output else ""
        raise ToolchainFailed(f"cargo cannot build the project's crate{hint}", built.output or built.problem)
    if not recorder.with_suffix(".arguments").exists():
        return Crate(edition=str(read_table(manifest, "package").get("edition", "")).strip("{}"))
    return _read_recording(recorder)


def _forget_if_edited(worktree: Path, target: Path) -> None:
    """Make cargo rebuild the project's own crates if their text has changed, whatever their mtimes say."""
    paths = [worktree / name for name in list_files(worktree, worktree)[0]]
    sources = [path for path in paths if path.suffix == ".rs" or path.name == "Cargo.toml"]
    current = digest(repr([(path, path.read_bytes()) for path in sources if path.is_file()]))
    stamp = target / "arena.stamp"
    if stamp.exists() and stamp.read_text() == current:
        return
    packages = {read_table(path, "package").get("name") for path in sources if path.suffix == ".toml"}
    for fingerprint in target.glob("**/debug/.fingerprint/*"):
        if fingerprint.name.rpartition("-")[0] in packages:
            shutil.rmtree(fingerprint)
    stamp.write_text(current)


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
