"""This module finds which version of a program would run.

That version stands for the toolchain in a cache key.
"""

import os
import site
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from arena.memo import Memo, signature
from arena.recorder import accounted_for, note_version
from arena.regex import Regex
from arena.workspace.files import Digests

# The version of these native programs depends only on their own file, so it can be cached by stat signature.
# Any other program may be a shim that picks a version on each call (pyenv, rustup, `go` with GOTOOLCHAIN), so
# it is asked on each run.
_SELF_CONTAINED = Regex(
    r"([\w.]+-linux-\w+-)?(tmux|(ba|da|z|k)?sh|busybox|node|python|perl|ruby|javac?|jar|cc|gcc|g\+\+|c\+\+"
    r"|clang(\+\+)?|cmake|ninja|make|git|cat|cp|echo|env|false|mkdir|sleep|touch|true)[-\d.]*"
)
_KNOWN_TOOL = Regex(
    r"([\w.]+-linux-\w+-)?(tmux|bash|zsh|node|python|perl|ruby|javac?|jar|cc|gcc|g\+\+|c\+\+|clang(\+\+)?"
    r"|cmake|ninja|g?make|git|go|cargo|rustc|dotnet|swiftc?|deno|bun)[-\d.]*"
)


class Tools:
    """This class caches programs' versions, so that a run asks each program once, from any thread."""

    def __init__(self, memo: Memo, digests: Digests) -> None:
        self._memo = memo
        self.digests = digests
        self._versions: dict[object, str] = {}
        self._locks: dict[object, threading.Lock] = {}

    def version(self, program: str, cwd: Path, env: Mapping[str, str]) -> str:
        """Return the version that `program` reports in `cwd` with `env` added, or else its digest."""
        real = os.path.realpath(program)
        is_fixed = _is_self_contained(real)
        key = real if is_fixed else (program, cwd, *env.items())
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._versions:
                if is_fixed:
                    self._versions[key] = self._recall_or_probe(real, cwd, env)
                else:
                    self._versions[key], _ = self._probe(program, cwd, env, is_fixed=False)
        return self._versions[key]

    def _recall_or_probe(self, real: str, cwd: Path, env: Mapping[str, str]) -> str:
        """Return a self-contained program's version, from the memo if its file has not changed."""
        remembered = self._memo.get(real)
        if isinstance(remembered, str):
            return remembered
        signed = signature(real)
        version, answered = self._probe(real, cwd, env, is_fixed=True)
        if answered:
            self._memo.put(real, version, {real: signed})
        return version

    def _probe(self, program: str, cwd: Path, env: Mapping[str, str], *, is_fixed: bool) -> tuple[str, bool]:
        """Return the version, and whether the program answered at all."""
        from arena.workspace.versions import NO_ANSWER, NO_VERSION, ask_version

        with accounted_for():
            answer = ask_version(program, cwd, env)
        is_answered = not answer.startswith(NO_ANSWER)
        if not (is_fixed and is_answered):
            note_version((program, str(cwd), dict(env), list(os.environ), answer))
        if answer.startswith(NO_VERSION):
            answer = f"{self.digests.of(os.path.realpath(program))}, {answer}"
        return answer, is_answered


def is_known_tool(name: str) -> bool:
    """Return whether a program of this name is a toolchain, whose version stands for all its files."""
    return bool(_KNOWN_TOOL.fullmatch(name))


def _is_self_contained(real: str) -> bool:
    return bool(_SELF_CONTAINED.fullmatch(os.path.basename(real))) and is_native(real)


def is_native(real: str) -> bool:
    """Return whether a file is a compiled program, and not a script."""
    try:
        with open(real, "rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False


def python_version() -> str:
    """Return the version of this interpreter, which is `{{python}}`."""
    return f"{sys.implementation.name} {sys.version.split()[0]}"


def python_parts() -> dict[str, str]:
    """Return the parts of a cache key for `{{python}}`: its version and its installed distributions."""
    parts = {"tool {{python}}": python_version()}
    folders = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *site.getsitepackages()]
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    for folder in filter(os.path.isdir, folders):
        for entry in sorted(os.listdir(folder)):
            stem, _, kind = entry.rpartition(".")
            if kind in ("dist-info", "egg-info"):
                name, _, version = stem.partition("-")
                part = f"distribution {name.lower()}"
                if part in parts:
                    parts[part] += f", {version}"
                else:
                    parts[part] = version
    return parts
