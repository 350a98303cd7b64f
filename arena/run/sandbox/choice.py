"""This module confines a keeper with the strongest sandbox that works on this machine.

Explained as `sandbox`: What each sandbox stops.

Under `namespaces` (Linux 5.12):

- The worktree is copy-on-write, and changes vanish before the control too. Other files are read-only.
- `/tmp`, `/var/tmp` and `/run` are empty, but for the project and the directories that PATH and `env` name.
- The network is a private loopback, so a service's port is always free. No socket file that another process
  had open can be reached.
- Your processes are unseen, unless tmux is lent, whose evidence holds process ids.

Under `landlock` (Linux 5.19):

- Files are read-only, but for `TMPDIR`, `/dev/shm` and extended attributes. It reaches only its own socket
  files. A literal `/tmp/x` is refused, and a page that writes into its worktree fails.
- TCP reaches the lent ports and the example's own listeners, which take this machine's ports. UDP is refused.
  A service's port is lent only if it is free, to one lend at a time.
- Your processes are seen, and before Linux 6.12 they can be signalled.

The arena takes the first that proves to stop a planted write and a planted connection. A privileged container
allows namespaces, and on Ubuntu so does `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. An arena
that is started inside a sandbox inherits it. A pass under `--no-isolate` never counts for an isolated run.
`arena lend` isolates only with `--isolate`, or with a service that has a port.

An example can write `{{build}}` and `{{shared}}`. An artifact that is refused a write in its worktree runs
again in a private copy, at another path. The trace shows the refusal; without one, its output must. A
directory of over 16 MiB in which nothing was refused is linked, not copied. The copy also covers a worktree
which cannot be overlaid, as when it holds a mount, and the renaming of a directory.

Scratch space is 1 GiB on disk (`HOME`, `TMPDIR`, a page's directory, a copy) and 1 GiB in memory (`/tmp`,
changes to the worktree). `ARENA_SCRATCH_MIB` sets another limit.

Each lend has a keeper, a process that is the parent of both the server and the example and adopts whatever
they detach. When the lend ends, or the arena dies, even by `kill -9`, the keeper kills them all and then
removes the root.

Only Linux is tested. macOS has no subreaper: there the keeper kills process groups, which misses daemons, and
stray tmux servers are found only by their sockets in `TMUX_TMPDIR`.
"""

import functools
import sys
import threading
from pathlib import Path

from arena.process import Keeper
from arena.run.sandbox import Policy, Sandbox, SandboxRefused, parent_folder, scratch_limit, self_test
from arena.run.sandbox.landlock import LandlockSandbox
from arena.run.sandbox.namespaces import NamespaceSandbox
from arena.run.sandbox.none import NoSandbox

SandboxClass = type[NamespaceSandbox] | type[LandlockSandbox]

STRONGEST_FIRST: tuple[SandboxClass, ...] = (NamespaceSandbox, LandlockSandbox)
_TESTING = threading.Lock()
_refusals: dict[SandboxClass, str] = {}
"""This holds the outcome of each self-test so far. An empty string means that the test passed."""


def confine(keeper: Keeper, policy: Policy, parent: Path) -> Sandbox:
    """Isolate what `keeper` starts from now on. Raises SandboxRefused.

    A self-test may make temporary directories in `parent`.
    """
    if sys.platform != "linux":
        raise SandboxRefused("isolation needs Linux")
    # A fixed port needs a sandbox that can count connections, so an inherited one will not do.
    inherited = _name_of_surrounding_sandbox()
    if inherited and not policy.ports:
        return NoSandbox(inherited)
    sandbox_class = _choose(parent)
    keeper.limit_folders(scratch_limit())
    return sandbox_class(keeper, policy)


def prove_in_advance() -> None:
    """Choose the sandbox now, so that `confine` need not wait for a self-test. Raises SandboxRefused."""
    if sys.platform == "linux" and not _name_of_surrounding_sandbox():
        _choose(parent_folder())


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
