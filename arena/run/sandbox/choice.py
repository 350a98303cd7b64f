"""Confine a keeper with the strongest sandbox that works on this machine."""

import functools
import sys
import threading
from pathlib import Path

from arena.process import Keeper
from arena.run.sandbox import Policy, Sandbox, SandboxRefused, scratch_limit, self_test
from arena.run.sandbox.landlock import LandlockSandbox
from arena.run.sandbox.namespaces import NamespaceSandbox
from arena.run.sandbox.none import NoSandbox

SandboxClass = type[NamespaceSandbox] | type[LandlockSandbox]

STRONGEST_FIRST: tuple[SandboxClass, ...] = (NamespaceSandbox, LandlockSandbox)
_TESTING = threading.Lock()
_refusals: dict[SandboxClass, str] = {}
"""The outcome of each self-test so far. An empty text means that it passed."""


def confine(keeper: Keeper, policy: Policy, parent: Path) -> Sandbox:
    """Isolate what `keeper` starts from now on. A self-test may use `parent`. Raises SandboxRefused."""
    if sys.platform != "linux":
        raise SandboxRefused("isolation needs Linux")
    # A fixed port needs a sandbox that can count connections, so an inherited one will not do.
    inherited = _name_of_surrounding_sandbox()
    if inherited and not policy.ports:
        return NoSandbox(inherited)
    sandbox_class = _choose(parent)
    keeper.limit_folders(scratch_limit())
    return sandbox_class(keeper, policy)


@functools.cache
def _name_of_surrounding_sandbox() -> str:
    for sandbox_class in STRONGEST_FIRST:
        if sandbox_class.surrounds_this_process():
            return sandbox_class.name
    return ""


def _choose(parent: Path) -> SandboxClass:
    with _TESTING:
        for sandbox_class in STRONGEST_FIRST:
            if sandbox_class not in _refusals:
                _refusals[sandbox_class] = _run_self_test(sandbox_class, parent)
            if not _refusals[sandbox_class]:
                return sandbox_class
    reasons = "; ".join(_refusals[sandbox_class] for sandbox_class in STRONGEST_FIRST)
    raise SandboxRefused(f"no sandbox works here: {reasons}")


def _run_self_test(sandbox_class: SandboxClass, parent: Path) -> str:
    try:
        self_test.prove(sandbox_class, parent)
    except SandboxRefused as refusal:
        return str(refusal)
    return ""
