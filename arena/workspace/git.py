"""This module runs git without prompts, and apart from the caller's repository and settings."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from arena.errors import ArenaError
from arena.process import Finished, run, scaled

_TIMEOUT_SECONDS = 1800.0
_OUTPUT_LIMIT = 256 * 2**20
# These variables point git at a repository, as they do inside a hook, so they are removed. Those for
# credentials and proxies are kept.
_REPOSITORY_VARIABLES = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX", "GIT_NAMESPACE"),
    *("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_REPLACE_REF_BASE", "GIT_CONFIG", "GIT_ATTR_SOURCE"),
)
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
}
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
# Pass this as `env` when git writes files, so that the user's core.autocrlf, filters and attributes cannot
# change their bytes.
WITHOUT_USER_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_CONFIG_COUNT": "0",
    "GIT_ATTR_NOSYSTEM": "1",
    "XDG_CONFIG_HOME": os.devnull,
}


def git(*arguments: str, cwd: Path, check: bool = True, env: Mapping[str, str] | None = None) -> Finished:
    """Run git in `cwd`, with `env` added. With `check`, a failure raises ArenaError with git's message.

    Put `--` or `--end-of-options` before any argument that a user wrote.
    """
    settings = []
    for setting in _SETTINGS:
        settings += ["-c", setting]
    finished = run(
        ["git", *settings, *arguments],
        cwd=cwd,
        env={**unattended_environment(), **(env or {})},
        deadline=scaled(_TIMEOUT_SECONDS),
        limit=_OUTPUT_LIMIT,
    )
    if check and not finished.ok:
        raise ArenaError(describe_failure(finished))
    return finished


def merge_base(folder: Path, ref: str) -> str | None:
    """Return the commit where HEAD diverged from `ref`, or None if they share none, as in a shallow clone.

    Raise ArenaError with git's own message if `ref` is not a commit or `folder` is not in a repository.
    """
    found = git("merge-base", "--end-of-options", ref, "HEAD", cwd=folder, check=False)
    if not found.ok and found.returncode != 1:
        raise ArenaError(describe_failure(found))
    return found.stdout.decode().strip() or None


def tracked_files(repository: Path) -> list[str] | None:
    """Return the paths in the index of the repository at `repository`, or None if git is not installed."""
    if not shutil.which("git"):
        return None
    # Naming the repository with --git-dir makes this work whoever owns it. Listing runs no hook, filter or
    # fetch.
    listed = git(
        "-c", "protocol.allow=never", "--git-dir=.git", "ls-files", "-z", cwd=repository, check=False
    )
    if not listed.ok:
        raise ArenaError(f"cannot tell which files {repository} tracks: {describe_failure(listed)}")
    return os.fsdecode(listed.stdout).split("\0")[:-1]


def unattended_environment() -> dict[str, str]:
    """Return the caller's environment, made safe for any command that may start git."""
    environment = dict(os.environ)
    for name in _REPOSITORY_VARIABLES:
        environment.pop(name, None)
    return environment | _UNATTENDED


def describe_failure(finished: Finished) -> str:
    """Return why git failed, on one line."""
    stderr = " ".join(finished.stderr.decode(errors="replace").split())
    if not stderr:
        return f"git {finished.problem}"
    return f"git {finished.problem}: {stderr[-600:]}"
