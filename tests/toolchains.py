"""Find the programs that a test needs. A missing one skips the test, except in CI, where it fails."""

import functools
import os
import shutil
import sys

import pytest

from arena.process import Keeper
from arena.run.sandbox import Policy, SandboxRefused
from arena.run.sandbox.namespaces import NamespaceSandbox

IN_CI = bool(os.environ.get("CI"))


def cannot_test(why):
    (pytest.fail if IN_CI else pytest.skip)(why)


def missing(what):
    cannot_test(f"{what} is not installed")


def need(*programs):
    """The path of the first program, once all are found."""
    for program in programs:
        if shutil.which(program) is None:
            missing(program)
    return shutil.which(programs[0])


def tmux_version(version):
    """A tmux of this version: `tmux-<version>` on PATH, as .ci/toolchains installs it."""
    return os.path.realpath(need(f"tmux-{version}"))


def need_isolation(sandbox_class=NamespaceSandbox):
    if refusal := _isolation_refusal(sandbox_class):
        cannot_test(refusal)


@functools.cache
def _isolation_refusal(sandbox_class):
    if sys.platform != "linux":
        return "isolation needs Linux"
    with Keeper() as keeper:
        try:
            sandbox_class(keeper, Policy())
        except SandboxRefused as refusal:
            return str(refusal)
    return ""
