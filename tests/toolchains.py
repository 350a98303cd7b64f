"""Find the programs that a test needs. A missing one skips the test, except in CI, where it fails."""

import os
import shutil

import pytest


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def need(*programs):
    """The path of the first program, once all are found."""
    for program in programs:
        if shutil.which(program) is None:
            missing(program)
    return shutil.which(programs[0])


def tmux_version(version):
    """A tmux of this version: `tmux-<version>` on PATH, as .ci/toolchains installs it."""
    return os.path.realpath(need(f"tmux-{version}"))
