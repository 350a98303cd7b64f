"""This module gives a lend its environment and its sandbox, and explains the failures that they cause."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

import attrs

from arena.regex import Regex
from arena.removal import remove_tree
from arena.result import Code, Finding, Result, Severity, failed
from arena.run import environment
from arena.run.sandbox import Policy, Sandbox, SandboxRefused, scratch_limit
from arena.run.services import CannotLend, Example, Service
from arena.run.services.lease import Evidence, Fault, Root
from arena.text import listed

REFUSED_WRITES = "refused_writes"
"""This key of `Result.observed` lists the paths to pass as `must_change` when the example runs again."""

# These are the words in which programs report what a sandbox has denied them.
_DENIED = Regex("(?i)read-only file system|network is unreachable|failure in name resolution|EAI_AGAIN")
_DENIED_BY_LANDLOCK = Regex("(?i)permission denied|EACCES|protocol not supported")
_WRITE_REFUSED = Regex("(?i)read-?only (file system|database)|permission denied|EACCES|EROFS|unable to open")
# An overlay cannot rename a directory or change another user's file. On old kernels, it also cannot remove a
# directory.
_OVERLAY_FAILED = Regex("(?i)cross-device link|EXDEV|value too large for|EOVERFLOW|input/output error")
_FULL = Regex("(?i)no space left on device")


def set_up(example: Example, services: Sequence[Service], root: Root) -> Example:
    """Prepare a new root for `example`, and return the example as it will run there. Raises CannotLend."""
    (root.path / "tmp").mkdir(0o700)
    if example.base_env is not None:
        root.base_env = {"TMPDIR": str(root.path / "tmp"), **example.base_env}
        if "HOME" not in root.base_env:
            environment.make_private_home(root.path / "home")
            root.base_env = {"HOME": str(root.path / "home"), **root.base_env}
    is_isolated = example.isolate or any(service.port for service in services)
    if is_isolated or example.base_env is not None:
        caches = example.caches or root.path / "cache"
        caches.mkdir(parents=True, exist_ok=True)
        variables = environment.cache_variables(caches, move_outputs=example.worktree is None)
        # A variable that the target asks for by name wins.
        root.variables |= {
            name: value for name, value in variables.items() if name not in (example.base_env or ())
        }
        if is_isolated:
            root.sandbox = _confine(example, services, root, caches)
            root.resets.append(root.sandbox.reset)
    if example.hidden and not root.sandbox.has_own_view:
        root.variables |= environment.variables_against_stale_files()
    if example.must_change and example.worktree:
        from arena.run.worktree_copy import WorktreeCopy

        copy = WorktreeCopy(example.worktree, root.keeper.make_folder(root.path.parent), example)
        root.copies |= copy.originals
        root.resets.append(copy.restore)
        return copy.relocate(example)
    return example


def remember_private_files(root: Root) -> None:
    """Register a reset that removes whatever appears from now on in the private HOME and TMPDIR."""
    if root.base_env is None:
        return
    tops = [root.path / "home", root.path / "tmp"]
    kept = {path for top in tops for path in top.rglob("*")}

    def remove_new_files() -> None:
        folders = [top for top in tops if top.is_dir() and not top.is_symlink()]
        for folder in folders:
            for path in folder.iterdir():
                if path not in kept:
                    remove_tree(path)
                elif path.is_dir() and not path.is_symlink():
                    folders.append(path)

    root.resets.append(remove_new_files)


def find_refused_writes(
    example: Example, sandbox: Sandbox, output: str, evidence: Sequence[Evidence]
) -> list[str]:
    """Return the worktree paths at which a write was refused, as far as that shows without a trace.

    If the output or a pane reports a refusal, the working directory stands in for the unknown path.
    """
    if not _can_have_copy(example) or (sandbox.is_worktree_writable and not sandbox.has_own_view):
        return []
    refused = [path for path in sandbox.list_refused() if _is_in_worktree(path, example)]
    signs = _OVERLAY_FAILED if sandbox.is_worktree_writable else _WRITE_REFUSED
    screens = [screen for account in evidence for screen in account.panes.values()]
    if any(map(signs.search, (output, *screens))):
        refused.append(str(example.cwd))
    return refused


def review_trace(
    example: Example, result: Result, opened: Set[str], errors: Mapping[str, str], missed: Sequence[str]
) -> Result:
    """Return `result` with the refused writes that its trace shows.

    The result becomes a failure if the example read a stale file, or if a build tool overlooked changes to
    the sources in `missed`. Running again in a copy of the worktree fixes both.
    """
    sandbox = result.facts.get("sandbox")
    # The trace replaces the guess that was made from the output.
    refused = [path for path in result.observed.get(REFUSED_WRITES, ()) if path != str(example.cwd)]
    for path, error in errors.items():
        # Under an overlay, the sandbox causes only some errors. `mv` recovers from one of them by itself.
        is_by_sandbox = sandbox == "landlock" or error == "EROFS" or not (result.passed or error == "EACCES")
        if is_by_sandbox and _is_in_worktree(path, example):
            refused.append(path)
    if example.hidden and sandbox != "namespaces":
        stale = [str(path) for path in example.hidden if str(path) in opened]
        if stale:
            reason = f"it read {stale[0]}, a cached file whose source has changed since; delete that file"
            result = failed(Code.ERROR, reason, output=result.output, facts=result.facts)
            refused += stale
    if missed:
        reason = describe_missed(os.path.relpath(path, example.worktree) for path in missed)
        result = failed(Code.ERROR, reason, output=result.output, facts=result.facts)
        refused += missed
    observed = {key: value for key, value in result.observed.items() if key != REFUSED_WRITES}
    if refused and _can_have_copy(example) and sandbox != "none":
        observed[REFUSED_WRITES] = refused
    return attrs.evolve(result, observed=observed)


def describe_missed(names: Iterable[str]) -> str:
    """Return the failure reason for source files whose changes a build tool has missed."""
    return (
        f"{listed(sorted(names), 3)} changed but kept an old modification time, and no command read the new"
        " text, so an old product may have been used. Run `touch` on it"
    )


def _is_in_worktree(path: str, example: Example) -> bool:
    return example.worktree is not None and Path(path).is_relative_to(example.worktree)


def _can_have_copy(example: Example) -> bool:
    """Return whether the example can be run again in a copy of its worktree.

    A page has no commands. It needs no copy, since it runs in a private directory.
    """
    return bool(example.worktree and example.commands and not example.must_change)


def _confine(example: Example, services: Sequence[Service], root: Root, caches: Path) -> Sandbox:
    from arena.run.sandbox.choice import confine

    policy = Policy(
        readable=_needed_paths(example, services, root.environment(example.env)),
        writable=[caches, *example.writable],
        worktree=example.worktree,
        hidden=example.hidden,
        ports=[service.port for service in services if service.port],
        own_pids=not any(service.shares_pids for service in services),
    )
    try:
        return confine(root.keeper, policy, root.path.parent)
    except SandboxRefused as refusal:
        reason = str(refusal)
        if not policy.ports:
            reason += ". To run with your own rights, use --no-isolate (isolate=0 for doit)"
        raise CannotLend(reason, Code.NO_ISOLATION) from None


def _needed_paths(example: Example, services: Sequence[Service], env: Mapping[str, str]) -> list[Path]:
    """Return the paths that the example names, which must still be there even if they lie in /tmp."""
    from arena.run.sandbox.namespaces import program_folders

    mentioned = []
    for name, value in env.items():
        if name in (example.base_env or ()) or name.endswith(("PATH", "HOME", "ROOT")):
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
    """Return a hint if a failed run's output shows that the sandbox denied it something, or else ""."""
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
