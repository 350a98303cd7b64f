"""This module gives examples and builds a fixed environment.

That way, no environment variable of the caller can change a result unnoticed.

Explained as `environment`: The variables that examples and builds get.

- An example, a page or a service gets `PATH`; a private `HOME` and `TMPDIR`; `SHELL` (bash), `LANG=C.UTF-8`,
  `TZ=UTC`, `PS1`, `TERM`, `PYTHONHASHSEED=0` and `OPENBLAS_THREAD_TIMEOUT=20`; its service's variables; what
  `env`, `env_inputs` and `secrets` name; and what finds a toolchain, such as `JAVA_HOME`, `VIRTUAL_ENV` and
  `LD_LIBRARY_PATH`.
- A `build` gets the same, but with your `HOME`, and your proxy, certificate and registry settings. Variables
  that change a product, such as `CC` and `GOFLAGS`, are passed and keyed.
- A prepare step, `arena lend`, the Python API and the two gates get your environment. There, libtmux cannot
  read tmux's answers under `LC_ALL=C`. A prepare step is keyed on the same variables as a build.

What rustup, pyenv, Go or `pip install --user` keeps in your home directory is still found; each language
lists its variables in `arena/languages/*/environment.py`. `keep_home = true` gives an example your `HOME`,
which a sandbox keeps read-only. `XDG_CACHE_HOME`, `GOCACHE`, `npm_config_cache` and `CARGO_TARGET_DIR` point
into `{{shared}}`.

A secret is masked in logs, reports, records and pages that `--update` rewrites, and before output is
compared. That covers its usual quoted forms, but not an encoding such as base64. A variable of yours that
`secrets` does not name is masked in logs and reports if it looks like a credential: its name has a word such
as TOKEN, PASSWORD or KEY, or it holds a URL with a password. From 16 characters on it is masked as a secret.

Python trusts a source's size and time, which a checkout can leave unchanged. So examples ignore the project's
`__pycache__`, and keep bytecode in `{{shared}}/.cache`, checked against the source's whole text. `python -I`
and `-E` skip that, so namespaces also hide stale files. Under Landlock an artifact that reads one runs again
in a copy, and with no sandbox it fails. None is deleted.
"""

import contextlib
import fnmatch
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from arena.plugins import cached
from arena.toolchain import all_toolchains

_FIXED = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "TZ": "UTC",
    "PS1": "$ ",
    "TERM": "xterm",
}
_LOCATIONS = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH")
_BUILD_SETTINGS = (
    *("HOME", "USER", "LOGNAME", "TMPDIR", "XDG_*_HOME"),
    *("*_PROXY", "*_proxy", "NETRC", "SSH_AUTH_SOCK", "GIT_SSH*", "GIT_SSL_*", "GIT_ASKPASS", "GIT_CONFIG_*"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NIX_SSL_CERT_FILE"),
)
_BUILD_INPUTS = ("SOURCE_DATE_EPOCH",)
_XDG_DEFAULTS = {"data": "~/.local/share", "config": "~/.config", "cache": "~/.cache"}


def for_example(passed: Iterable[str], *, keep_home: bool = False) -> dict[str, str]:
    """Return an example's base environment. `passed` names further variables to copy from the caller."""
    env = _default_locations() | _common()
    if keep_home:
        env |= _from_caller(("HOME", "XDG_*_HOME"))
    return env | {name: os.environ[name] for name in passed if name in os.environ}


def for_build(passed: Iterable[str]) -> dict[str, str]:
    """Return a build's base environment, which keeps the caller's HOME and network settings."""
    patterns = [*_BUILD_SETTINGS]
    for toolchain in all_toolchains():
        patterns += toolchain.build_settings
    env = _common() | _from_caller(tuple(patterns))
    return env | {
        name: os.environ[name] for name in (*keyed_build_variables(), *passed) if name in os.environ
    }


def keyed_build_variables() -> tuple[str, ...]:
    """Return the names of those variables of the caller that are set and may change a build's product."""
    patterns = [*_BUILD_INPUTS]
    for toolchain in all_toolchains():
        patterns += toolchain.build_inputs
    return tuple(sorted(_from_caller(tuple(patterns))))


def cache_variables(caches: Path, *, move_outputs: bool) -> dict[str, str]:
    """Return the environment variables that point each toolchain at its own directory in `caches`."""
    folders = {"XDG_CACHE_HOME": ""}
    for toolchain in all_toolchains():
        folders |= toolchain.caches
        if move_outputs:
            folders |= toolchain.outputs
    return {name: str(caches / folder) for name, folder in folders.items()}


def with_startup_folders(env: Mapping[str, str]) -> dict[str, str]:
    """Return `env` with the arena's own directories first in the toolchains' search paths."""
    result = dict(env)
    for toolchain in all_toolchains():
        for name, folder in toolchain.startup.items():
            result[name] = os.pathsep.join(filter(None, (folder, env.get(name))))
    return result


def make_private_home(home: Path) -> None:
    home.mkdir(0o700)
    for toolchain in all_toolchains():
        for name in toolchain.home_files:
            with contextlib.suppress(OSError):
                shutil.copyfile(os.path.expanduser(f"~/{name}"), home / name)


def find_stale_files(top: Path) -> list[Path]:
    """Return the cached files below `top` that a toolchain would run in place of changed sources."""
    found: list[Path] = []
    for toolchain in all_toolchains():
        if toolchain.find_stale_files:
            found += toolchain.find_stale_files(top)
    return found


def variables_against_stale_files() -> dict[str, str]:
    variables: dict[str, str] = {}
    for toolchain in all_toolchains():
        variables |= toolchain.ignore_stale_files
    return variables


def _common() -> dict[str, str]:
    env = {"SHELL": shutil.which("bash") or "/bin/sh", **_FIXED}
    patterns = [*_LOCATIONS]
    for toolchain in all_toolchains():
        env |= toolchain.fixed
        patterns += toolchain.locations
        patterns += toolchain.defaults
    return env | _from_caller(tuple(patterns))


def _default_locations() -> dict[str, str]:
    """Return the variables that lead to what toolchains have installed in the caller's HOME."""
    bases = {}
    for name, default in _XDG_DEFAULTS.items():
        bases[name] = os.environ.get(f"XDG_{name.upper()}_HOME") or default
    locations = {}
    for toolchain in all_toolchains():
        for name, template in toolchain.defaults.items():
            path = os.path.expanduser(template.format_map(bases))
            if os.path.exists(path):
                locations[name] = path
    return locations


def _from_caller(patterns: tuple[str, ...]) -> dict[str, str]:
    matches = _compile(patterns).match
    return {name: os.environ[name] for name in os.environ if matches(name)}


@cached
def _compile(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))
