"""Put one lend in a sandbox, and explain the failures that the sandbox caused."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from arena.result import Code, Finding, Severity
from arena.run.sandbox import Policy, Sandbox, SandboxRefused, scratch_limit
from arena.run.services import CannotLend, Example, Service
from arena.run.services.lease import Fault, Root

# Where toolchains write by default is read-only under isolation.
_CACHES = {
    "XDG_CACHE_HOME": "",
    "GOCACHE": "go-build",
    "CARGO_TARGET_DIR": "cargo",
    "npm_config_cache": "npm",
}
# These are the words in which programs report what a sandbox has denied them.
_DENIED = re.compile("(?i)read-only file system|network is unreachable|failure in name resolution|EAI_AGAIN")
_DENIED_BY_LANDLOCK = re.compile("(?i)permission denied|EACCES|protocol not supported")
_FULL = re.compile("(?i)no space left on device")


def is_isolated(example: Example, services: Sequence[Service]) -> bool:
    return bool(example.isolate) or any(service.port for service in services)


def isolate(example: Example, services: Sequence[Service], root: Root) -> Sandbox:
    """Confine the root's keeper, and point toolchains at caches that they can write. Raises CannotLend."""
    from arena.run.sandbox.choice import confine

    caches = example.caches or root.path / "cache"
    caches.mkdir(parents=True, exist_ok=True)
    policy = Policy(
        readable=_needed_paths(example, services, root.environment(example.env)),
        writable=[caches, *example.writable],
        worktree=example.worktree,
        hidden=example.hidden,
        ports=[service.port for service in services if service.port],
        own_pids=not any(service.shares_pids for service in services),
    )
    try:
        sandbox = confine(root.keeper, policy, root.path.parent)
    except SandboxRefused as refusal:
        reason = str(refusal)
        if not policy.ports:
            reason += ". To run with your own rights, use --no-isolate (isolate=0 for doit)"
        raise CannotLend(reason, Code.NO_ISOLATION) from None
    root.variables |= {name: str(caches / folder) for name, folder in _CACHES.items()}
    return sandbox


def _needed_paths(example: Example, services: Sequence[Service], env: Mapping[str, str]) -> list[Path]:
    """Return the paths that the example names, which must still be there even if they lie in /tmp."""
    from arena.run.sandbox.namespaces import program_folders

    mentioned = []
    for name, value in env.items():
        if name.endswith(("PATH", "HOME", "ROOT", "_DIR", "BASE", "CACHE")):
            mentioned += value.split(os.pathsep)
    programs = []
    for argv in example.commands:
        programs.append(argv[0])
        mentioned += filter(os.path.isfile, argv)
    for service in services:
        for tool in service.tools:
            program = tool.require()
            programs += [program, os.path.realpath(program)]
    return [
        example.cwd,
        *example.readable,
        *map(Path, filter(os.path.isabs, mentioned)),
        *program_folders([*map(os.path.dirname, programs), *os.get_exec_path(env)]),
    ]


def overflow_faults(root: Root) -> list[Fault]:
    if root.keeper.has_overflowed():
        return [Fault(Code.OUTPUT_LIMIT, f"was killed, since {_scratch_rule()}")]
    return []


def explain_denial(sandbox: Sandbox, output: str) -> str:
    """Return a hint if the output of a failed run shows that it ran into the sandbox, or else ""."""
    if sandbox.name == "none":
        return ""
    if _FULL.search(output):
        return _scratch_rule()
    if _DENIED.search(output) or (sandbox.name == "landlock" and _DENIED_BY_LANDLOCK.search(output)):
        return "it is isolated, with no network and only its own folders to write"
    return ""


def weakness_notes(sandbox: Sandbox) -> list[Finding]:
    if sandbox.weakness:
        return [Finding(severity=Severity.NOTE, message=sandbox.weakness)]
    return []


def _scratch_rule() -> str:
    return f"its scratch space is limited to {scratch_limit() // 2**20} MiB (set ARENA_SCRATCH_MIB for more)"
