"""This module implements `arena lock` and `arena sync`, which pin worktrees and check them out.

Explained as `pins`: How `arena lock` and `arena sync` treat git and archive worktrees.

- `arena lock`: Pins what is new or changed in the BUILD files, and drops what is gone. Other pins stay.
- `arena lock --upgrade [NAME…]`: Moves those pins, or all, to what their refs and commands give now.
- `arena lock --check`: Fails if the lock and the BUILD files disagree. It is offline and writes nothing, so a
  branch that has moved does not fail it.
- `arena sync [WORKTREE…]`: Checks out those worktrees, or all. It is offline when the commits and archives
  are already in `.arena/`. Naming a local directory that is missing fails.

A worktree that fails does not stop the others, and makes the exit status 1. An unknown name, a malformed lock
and a lock from a newer arena give 2.

worktrees.lock is TOML, sorted by name, and the same bytes on every machine. Beside `version = 1` it has a
`[worktree.NAME]` table for each, with what the BUILD file says and the pins, such as `commit` and
`quoted_commit`. If a branch and a tag share a name and differ, write `refs/heads/x` or `refs/tags/x` in
`ref`.

Each repository has one bare clone, and each side is a linked git worktree of it, on a detached `HEAD`.
Submodules are checked out the same way, recursively, unless `.gitmodules` says `update = none`. The project
can be moved or copied with its `.arena/`.

Fetching uses your git configuration: credential helpers, proxies and `insteadOf`. Git never prompts, so load
your ssh key or set a credential helper first. Writing files uses none of it, so `core.autocrlf`, filters and
hooks change no byte. `GIT_DIR` and `GIT_INDEX_FILE` are ignored, so the commands work from a pre-commit hook.
They also work in a project that another user owns, as in a container; a local repository that is fetched from
must be listed in `safe.directory`.

A pin that was force-pushed away works while the clone or the server still has the commit. After that, upgrade
it.

Git must be 2.32 or later. A clone holds every branch and tag, with full history. Git LFS files stay pointers.
A remote repository may not have a submodule on this machine's file system. Old clones, archives and checkouts
stay until you delete them.

An `archive` command runs with your rights, such as `{{python}} -m pip download --no-deps --no-binary tmuxp
tmuxp==1.76.0 -d {{out}}`. Name the package after `--no-binary`: with `:all:`, pip also builds the build
backend from source.

That command starts in the BUILD file's directory, and may also use `{{here}}` and `{{name}}`. It must leave
one tar, tar.gz, tar.xz, tar.bz2 or zip file, with the same bytes each time: one whose SHA-256 differs from
the pin is refused. A single top directory is stripped. Execute bits and links inside the directory are kept.
An archive is refused if a member would land outside the directory, links outside it, or is a device or pipe.
"""

import functools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import PurePosixPath

from arena.config.globs import matcher
from arena.config.model import BuildFile
from arena.config.placeholders import fill
from arena.config.project import LOCK_FILE, Project
from arena.disk import claimed
from arena.errors import ArenaError, describe, did_you_mean
from arena.result import Code, Result, failed, passed
from arena.text import one_line
from arena.workspace.archive import check_out_archive, pin_archive
from arena.workspace.checkout import Checkout, Role, Slot, Stamp, locate
from arena.workspace.clone import MissingCommit, find_clone
from arena.workspace.exchange import exchange, settle
from arena.workspace.linked import check_out_commit
from arena.workspace.lockfile import (
    LockEntry,
    declare_entry,
    explain_stale_entry,
    is_pinned,
    keep_valid_pins,
    read_lock,
    write_lock,
)

NamedResult = tuple[str, Result]


def check_lock(project: Project) -> Iterator[NamedResult]:
    """Yield a result for each worktree, comparing the lock with the BUILD files.

    This contacts no remote and writes nothing.
    """
    entries = read_lock(project)
    builds = find_pinned_builds(project)
    for name in sorted(entries.keys() | builds.keys()):
        if name not in builds:
            problem = f"it is in {LOCK_FILE}, but is no git or archive worktree"
        else:
            problem = explain_stale_entry(builds[name].worktree, entries.get(name))
        if problem:
            yield name, failed(Code.ERROR, f"{problem}; run: arena lock")
        else:
            yield name, passed(_describe_pins(entries[name]))


def lock(project: Project, upgrade: Collection[str], on_wait: Callable[[str], None]) -> Iterator[NamedResult]:
    """Pin each worktree that has no valid pin or is in `upgrade`, and yield a result for each worktree.

    A worktree that cannot be pinned keeps its old entry.
    """
    builds = find_pinned_builds(project)
    local = [name for name in upgrade if name not in builds]
    if local:
        raise ArenaError(*(f'the worktree "{name}" is a local folder, and has no pin.' for name in local))
    with claimed(project.make_state(), [f":{LOCK_FILE}"], lambda _: on_wait(LOCK_FILE)):
        entries = read_lock(project)

        def pin(build: BuildFile) -> Result:
            old = entries.get(build.name)
            if build.name in upgrade:
                valid = declare_entry(build.worktree)
            else:
                valid = keep_valid_pins(build.worktree, old)
            new = _fill_in_pins(project, build, valid, on_wait)
            write_lock(project, entries | {build.name: new})
            entries[build.name] = new
            if old is None:
                change = "new"
            elif new == old:
                change = "unchanged"
            else:
                change = f"was {_describe_pins(old)}"
            return passed(f"{_describe_pins(new)} ({change})")

        for name in sorted(entries.keys() - builds.keys()):
            del entries[name]
            write_lock(project, entries)
            yield name, passed("removed: it is no git or archive worktree now")
        for name in sorted(builds):
            yield name, attempt(functools.partial(pin, builds[name]))


def find_pinned_builds(project: Project) -> dict[str, BuildFile]:
    return {name: build for name, build in project.builds.items() if is_pinned(build.worktree)}


def _fill_in_pins(
    project: Project, build: BuildFile, entry: LockEntry, on_wait: Callable[[str], None]
) -> LockEntry:
    """Return `entry` with a pin for each ref or archive that has none."""
    if entry.archive is not None:
        return entry._replace(sha256=entry.sha256 or pin_archive(project, build))
    clone = find_clone(project, build, on_wait)

    def resolve(key: str, ref: str | None) -> str | None:
        if ref is None:
            return None
        try:
            return clone.resolve(ref)
        except ArenaError as error:
            raise ArenaError(f"{build.label}: {key}: {error}") from None

    return entry._replace(
        commit=entry.commit or resolve("ref", entry.ref),
        quoted_commit=entry.quoted_commit or resolve("quoted_ref", entry.quoted_ref),
    )


def _describe_pins(entry: LockEntry) -> str:
    pins = (("sha256", entry.sha256), (entry.ref, entry.commit), (entry.quoted_ref, entry.quoted_commit))
    separator = " at " if entry.git else " "
    return ", ".join(f"{name}{separator}{pin[:12]}" for name, pin in pins if pin)


def sync(project: Project, names: Collection[str], on_wait: Callable[[str], None]) -> Iterator[NamedResult]:
    """Sync the named worktrees, or every pinned one if none is named. Yield a result for each checkout."""
    worktrees = locate(project)
    for name in names or sorted(project.builds):
        build, run, quoted = worktrees[name]
        if is_pinned(build.worktree):
            yield name, attempt(functools.partial(_sync_checkout, project, build, "run", on_wait))
        elif names:
            yield name, _check_local_folder(run)
        if build.worktree.quoted_ref is not None:
            result = attempt(functools.partial(_sync_checkout, project, build, "quoted", on_wait))
            yield f"{name} (quoted)", result
        elif names and build.worktree.quoted_path is not None:
            yield f"{name} (quoted)", _check_local_folder(quoted)


def _check_local_folder(checkout: Checkout) -> Result:
    if checkout.absent:
        return failed(Code.ABSENT_WORKTREE, checkout.absent)
    return passed("a local folder: nothing to check out")


def _sync_checkout(project: Project, build: BuildFile, role: Role, on_wait: Callable[[str], None]) -> Result:
    slot = Slot(project.make_state().resolve(), build.name, role)
    with claimed(project.state, [build.name], on_wait):
        # Locate the worktree again, because the pin may have moved while this process waited.
        worktree = locate(project)[build.name]
        checkout = worktree.run if role == "run" else worktree.quoted
        if checkout.absent and not checkout.pin:
            raise ArenaError(checkout.absent)
        if checkout.override:
            return passed(f"not checked out: {checkout.override} puts {checkout.path} in its place")
        pin = checkout.pin
        notes = settle(slot)
        state = "up to date"
        if slot.find_problem(pin):
            state = "checked out"
            try:
                stamp = check_out(project, build, slot, pin, on_wait)
                exchange(slot, stamp, is_output=matcher(_list_prepare_outputs(build)))
            finally:
                notes += settle(slot)
        problem = slot.find_problem(pin)
        if problem:
            raise ArenaError(f"{pin[:12]} gives nothing to use: {problem}")
    return passed(f"{pin[:12]} in {project.show(slot.path)} ({state})", output="\n".join(notes))


def _list_prepare_outputs(build: BuildFile) -> tuple[str, ...]:
    """Return the prepare steps' outputs, relative to the checkout.

    An output that starts with a placeholder other than `{{worktree}}` lies elsewhere.
    """
    outputs = []
    for name, step in build.prepare.items():
        for output in step.outputs:
            filled = fill(output, {"worktree": ".", "name": name})
            outputs.append(PurePosixPath(filled).as_posix())
    return tuple(outputs)


def check_out(
    project: Project, build: BuildFile, slot: Slot, pin: str, on_wait: Callable[[str], None]
) -> Stamp:
    """Fill `slot.incoming` with the files of `pin`."""
    if build.worktree.archive:
        check_out_archive(project, build, pin, slot.incoming)
        return Stamp(pin, {})
    try:
        return Stamp(pin, check_out_commit(find_clone(project, build, on_wait), pin, slot))
    except MissingCommit as error:
        advice = f"If it was force-pushed away, run: arena lock --upgrade {build.name}"
        raise ArenaError(*error.problems, advice) from None


def attempt(action: Callable[[], Result]) -> Result:
    """Call `action` and turn an error into a failed result, so that one failure does not stop the rest."""
    try:
        return action()
    except ArenaError as error:
        return failed(Code.ERROR, error.problems[0], output="\n".join(error.problems[1:]))
    except OSError as error:
        return failed(Code.ERROR, describe(error))


def parse_worktree_names(project: Project, names: Iterable[str]) -> list[str]:
    """Return the worktrees that the user named, without repeats. Raise ArenaError for an unknown one.

    A directory such as `targets/go/` means its worktree.
    """
    chosen = list(dict.fromkeys(name.rstrip("/:").removeprefix("targets/") for name in names))
    unknown = [name for name in chosen if name not in project.builds]
    if unknown:
        raise ArenaError(
            *(f'unknown worktree "{name}".{did_you_mean(name, project.builds)}' for name in unknown)
        )
    return chosen


def print_results(results: Iterable[NamedResult], if_none: str) -> int:
    """Print each result as it comes, with failures on stderr, and return the exit code."""
    exit_code = 0
    printed_any = False
    for name, result in results:
        printed_any = True
        if result.passed:
            heading = f"ok   {name}  {result.reason}"
            stream = sys.stdout
        else:
            heading = f"FAIL {name}  {result.reason}"
            stream = sys.stderr
            exit_code = 1
        details = [f"     {line}" for line in result.output.splitlines()]
        print("\n".join(map(one_line, [heading, *details])), file=stream, flush=True)
    if not printed_any:
        print(if_none)
    return exit_code


def print_waiting(name: str) -> None:
    print(one_line(f"waiting for another arena that is using {name}"), file=sys.stderr, flush=True)
