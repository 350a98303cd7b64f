"""This module describes how the `go` command treats files."""

import os
from pathlib import Path

from arena.run.tracing.habits import Habits


def _steady(env: dict[str, str]) -> None:
    """Switch off two features that tie a program to more than its sources.

    Version stamping has git look at every file, and puts the commit into the program. The package index
    trusts a source's size and modification time, and so can build an old program.
    """
    flags = env.get("GOFLAGS") or _configured_flags(env)
    if "-buildvcs" not in flags:
        env["GOFLAGS"] = f"{flags} -buildvcs=false".strip()
    env["GODEBUG"] = f"{env.get('GODEBUG', '')},goindex=0".lstrip(",")


def _configured_flags(env: dict[str, str]) -> str:
    """Return what `go env -w` has stored for GOFLAGS, which the environment variable would hide."""
    config_home = env.get("XDG_CONFIG_HOME") or os.path.join(env.get("HOME", "/"), ".config")
    try:
        settings = Path(env.get("GOENV") or f"{config_home}/go/env").read_text(errors="replace")
    except OSError:
        return ""
    for line in settings.splitlines():
        if line.startswith("GOFLAGS="):
            return line.removeprefix("GOFLAGS=")
    return ""


HABITS = Habits(
    browses="go", indexed=r"\.go$", caches=r"/pkg/mod/|/go-build\d*/|/go/telemetry/", steady=_steady
)
