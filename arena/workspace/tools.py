"""What version of a program would run: the part of a key that stands for a toolchain."""

import os
import re
import site
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from arena.language import all_languages
from arena.memo import Memo, signature
from arena.text import digest
from arena.workspace.files import Digests

if TYPE_CHECKING:
    from arena.process import Keeper

# Native programs whose version is fixed by their own file, so that their stat can vouch for it. Any other may
# be a shim that picks a version on each call (pyenv, rustup, `go` with GOTOOLCHAIN), and is asked on each
# run.
_SELF_CONTAINED = re.compile(
    r"([\w.]+-linux-\w+-)?(tmux|(ba|da|z|k)?sh|busybox|node|python|perl|ruby|javac?|jar|cc|gcc|g\+\+|c\+\+"
    r"|clang(\+\+)?|cmake|ninja|make|git|cat|cp|echo|env|false|mkdir|sleep|touch|true)[-\d.]*"
)
_KNOWN_TOOL = re.compile(
    r"([\w.]+-linux-\w+-)?(tmux|bash|zsh|node|python|perl|ruby|javac?|jar|cc|gcc|g\+\+|c\+\+|clang(\+\+)?"
    r"|cmake|ninja|g?make|git|go|cargo|rustc|dotnet|swiftc?|deno|bun)[-\d.]*"
)
_OTHER_VERSION_ARGUMENTS = {"tmux": "-V", "zig": "version"}
_DOTTED = re.compile(r"\d\.\d")
_ABSOLUTE_PATH = re.compile(r"(?<![\w.])/[^\s'\"(),:]+")
_PROBE_SECONDS = 60


class Tools:
    """Each question is asked once in a run, whichever thread asks."""

    def __init__(self, memo: Memo, digests: Digests) -> None:
        self._memo = memo
        self.digests = digests
        self._versions: dict[object, str] = {}
        self._asking: dict[object, threading.Lock] = {}

    def version(self, program: str, cwd: Path, env: Mapping[str, str]) -> str:
        """What `program` says of itself when run in `cwd` with `env` added, or else its digest."""
        real = os.path.realpath(program)
        fixed = _is_self_contained(real)
        question = real if fixed else (program, cwd, *env.items())
        with self._asking.setdefault(question, threading.Lock()):
            if question not in self._versions:
                version = self._memo.get(real) if fixed else None
                if not isinstance(version, str):
                    signed = signature(real)
                    version, answered = self._probe(real if fixed else program, cwd, env)
                    if fixed and answered:
                        self._memo.put(real, version, {real: signed})
                self._versions[question] = version
        return self._versions[question]

    def _probe(self, program: str, cwd: Path, env: Mapping[str, str]) -> tuple[str, bool]:
        from arena.process import Ending, Keeper, run, scaled

        name = os.path.basename(program)
        argv = [program, _version_argument(name.partition("-")[0])]
        with Keeper() as keeper:
            environment = away_from_tmux(keeper, {**env, "LC_ALL": "C"})
            finished = run(argv, cwd=cwd, env=environment, keeper=keeper, deadline=scaled(_PROBE_SECONDS))
        if finished.ending is not Ending.EXITED:
            # No evidence of the version, so no key may match.
            return f"unknown, since it {finished.problem} [{os.urandom(8).hex()}]", False
        lines = [_ABSOLUTE_PATH.sub("…", line).strip() for line in finished.output.splitlines()]
        if finished.ok and (versions := [line for line in lines if _DOTTED.search(line)]):
            return "; ".join(versions[:8])[:1000], True
        said = digest("\n".join(lines))[:16] if finished.ok else "nothing"
        return f"{self.digests.of(os.path.realpath(program))}, says {said}", True


def away_from_tmux(
    keeper: "Keeper", env: Mapping[str, str], base: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Return `base` and `env`, for a command that gets no server and must not find the user's."""
    import tempfile

    from arena.process import scrubbed

    return scrubbed(keeper.make_folder(Path(tempfile.gettempdir())), base) | dict(env)


def is_known_tool(name: str) -> bool:
    """Return whether a program of this name is a toolchain, for all of which its version stands."""
    return bool(_KNOWN_TOOL.fullmatch(name))


def _version_argument(program: str) -> str:
    for language in all_languages().values():
        if program in language.tools:
            return language.version_argument
    return _OTHER_VERSION_ARGUMENTS.get(program, "--version")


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
    """This interpreter, which is `{{python}}`, and the distributions installed for it."""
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
                parts[part] = f"{parts[part]}, {version}" if part in parts else version
    return parts
