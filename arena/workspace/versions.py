"""This module asks programs for their versions.

A replay imports it too, so it imports little of the arena.
"""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from arena.language import all_languages
from arena.process import Ending, Keeper, run, scaled, scrubbed
from arena.regex import Regex
from arena.text import digest

NO_ANSWER = "unknown, since it "
"""The answer for a program that did not exit starts with this text."""
NO_VERSION = "says "
"""The answer for a program that printed no version starts with this text."""

_OTHER_VERSION_ARGUMENTS = {"tmux": "-V", "zig": "version"}
_DOTTED = Regex(r"\d\.\d")
_ABSOLUTE_PATH = Regex(r"(?<![\w.])/[^\s'\"(),:]+")
_PROBE_SECONDS = 60


def ask_version(program: str, cwd: Path, env: Mapping[str, str], base: Mapping[str, str] = os.environ) -> str:
    """Return the version that `program` reports when it runs in `cwd`, with `env` added to `base`."""
    name = os.path.basename(program)
    argv = [program, _version_argument(name.partition("-")[0])]
    with Keeper() as keeper:
        environment = away_from_tmux(keeper, {**env, "LC_ALL": "C"}, base)
        finished = run(argv, cwd=cwd, env=environment, keeper=keeper, deadline=scaled(_PROBE_SECONDS))
    if finished.ending is not Ending.EXITED:
        # There is no evidence of the version, so no key may match.
        return f"{NO_ANSWER}{finished.problem} [{os.urandom(8).hex()}]"
    if not finished.ok:
        return f"{NO_VERSION}nothing"
    lines = [_ABSOLUTE_PATH.sub("…", line).strip() for line in finished.output.splitlines()]
    versions = [line for line in lines if _DOTTED.search(line)]
    if versions:
        return "; ".join(versions[:8])[:1000]
    return NO_VERSION + digest("\n".join(lines))[:16]


def away_from_tmux(
    keeper: Keeper, env: Mapping[str, str], base: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Return `base` and `env` as an environment in which a command cannot find the user's tmux server.

    The environment is for commands that are lent no server.
    """
    return scrubbed(keeper.make_folder(Path(tempfile.gettempdir())), base) | dict(env)


def _version_argument(program: str) -> str:
    for language in all_languages().values():
        if program in language.tools:
            return language.version_argument
    return _OTHER_VERSION_ARGUMENTS.get(program, "--version")
