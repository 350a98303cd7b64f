"""This module replaces a checkout with a new one, so that a kill -9 at any moment loses nothing.

1. The new checkout is made in `incoming`, and its stamp is written as `pending`.
2. The old one moves to `outgoing`. Only then is it searched for edits, so that no edit is missed.
3. `incoming` moves into place. Before this step, recovery rolls back. After it, recovery finishes the job.
4. The old checkout's extra files, which its pin did not have, move to the new one. Then `pending` becomes the
   stamp, and `outgoing` is removed.
"""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from arena.config.project import STATE
from arena.disk import read_json, write_atomically, write_json
from arena.errors import ArenaError
from arena.removal import remove_tree
from arena.workspace.checkout import Slot, Stamp, read_head, read_stamp
from arena.workspace.files import is_bytecode, list_files
from arena.workspace.linked import has_staged_changes, tidy_entries

_MAX_EDITS_SHOWN = 10
# This is the digest of a git worktree's `.git` file, whose text differs from one checkout to the next.
_GIT_LINK = "git"


def exchange(slot: Slot, stamp: Stamp, is_output: Callable[[str], bool]) -> None:
    """Do steps 1 to 3 for the checkout in `slot.incoming`. Call `settle` afterwards, whatever happens."""
    new = _digest_tree(slot.incoming)
    old_stamp = read_stamp(slot.stamp)
    old = read_json(slot.digests(old_stamp.pin))
    changed = (path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    if slot.find_problem(old_stamp.pin) or any(map(is_output, changed)):
        _invalidate_prepare_steps(slot)
    write_json(slot.digests(stamp.pin), new)
    write_json(slot.pending, stamp._asdict())
    if os.path.lexists(slot.path):
        if slot.path.is_symlink() or not slot.path.is_dir():
            raise ArenaError(
                f"{slot.path} is in the way: it is not a folder that arena sync made. Remove it."
            )
        slot.path.rename(slot.outgoing)
        edits = [
            *_find_git_edits(slot.outgoing, old_stamp, stamp),
            *find_edits(slot.outgoing, old, new, is_output),
        ]
        if edits:
            shown = edits[:_MAX_EDITS_SHOWN]
            if len(edits) > _MAX_EDITS_SHOWN:
                shown.append(f"and {len(edits) - _MAX_EDITS_SHOWN} more")
            raise ArenaError(
                f"{slot.path} has edits, so it is left as it is:",
                *(f"  {line}" for line in shown),
                f"Undo them, or move the folder away, and run: arena sync {slot.name}",
            )
        _copy_mtimes(slot, new)
    slot.incoming.rename(slot.path)


def _invalidate_prepare_steps(slot: Slot) -> None:
    """Make the prepare steps run again, since the new checkout lacks some of what they wrote."""
    write_atomically(slot.generation, os.urandom(8).hex().encode())


def _copy_mtimes(slot: Slot, new: Mapping[str, str]) -> None:
    """Give each unchanged file its old mtime, so that make and cargo rebuild only what the pin changed."""
    for path in _walk(slot.outgoing):
        old_file = slot.outgoing / path
        if path in new and _digest_file(old_file) == new[path]:
            status = old_file.lstat()
            os.utime(slot.incoming / path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _find_git_edits(root: Path, old: Stamp, new: Stamp) -> Iterator[str]:
    """Describe the commits and staged changes that the user has made in the checkout at `root`."""
    for folder, commit in (old.heads or new.heads).items():
        where = "" if folder == "." else f" in {folder}"
        head = read_head(root / folder)
        if head not in ("", commit, new.heads.get(folder)):
            yield f"committed{where}: HEAD is {head[:12]}, not {commit[:12]}"
        elif has_staged_changes(root / folder):
            yield f"staged{where}: see git diff --cached"


def settle(slot: Slot) -> list[str]:
    """Finish an exchange or roll it back, and clean up.

    Return a note for each file or commit of the user's that was moved to another place.
    """
    set_aside: list[Path] = []
    if slot.pending.exists() and slot.incoming.exists():
        if slot.outgoing.exists():
            slot.outgoing.rename(slot.path)
        slot.pending.unlink()
    elif slot.pending.exists():
        if slot.outgoing.exists():
            set_aside = _carry_over(slot)
        slot.pending.replace(slot.stamp)
    remove_tree(slot.incoming)
    remove_tree(slot.outgoing)
    saved = tidy_entries(slot)
    _tidy_records(slot)

    notes = []
    for path in set_aside:
        shown = STATE / path.relative_to(slot.state)
        notes.append(f"set aside, since the new pin has a file in its place: {shown}")
    for clone, branch in saved:
        shown = STATE / clone.relative_to(slot.state)
        notes.append(f"work from the old checkout is kept as the branch {branch} of {shown}")
    return notes


def _tidy_records(slot: Slot) -> None:
    """Write the list of files if it is missing or damaged, and drop the records of other pins."""
    pin = read_stamp(slot.stamp).pin
    listing = slot.listing(pin)
    files = sorted(read_json(slot.digests(pin)))
    data = json.dumps(files).encode()
    if not files:
        listing.unlink(missing_ok=True)
    elif not listing.is_file() or listing.read_bytes() != data:
        write_atomically(listing, data)
    current_records = {slot.stamp, slot.generation, listing, slot.digests(pin)}
    for record in set(slot.records.glob("*")) - current_records:
        record.unlink()


def _carry_over(slot: Slot) -> list[Path]:
    """Move outputs and ignored files to the new checkout.

    A file whose path is taken in the new checkout is set aside instead. Return where those files were put.
    """
    old = read_json(slot.digests(read_stamp(slot.stamp).pin))
    new = read_json(slot.digests(read_stamp(slot.pending).pin))
    folders: set[str] = set()
    for path in (*old, *new):
        folders.update(map(str, PurePosixPath(path).parents))
    aside = slot.state / "set-aside" / f"{slot.name}-{os.urandom(4).hex()}"
    set_aside = []
    for path in _walk_within(slot.outgoing, "", folders):
        source = slot.outgoing / path
        target = slot.path / path
        if (path in old or path in new) and _digest_file(source) in (old.get(path), new.get(path)):
            continue
        if os.path.lexists(target) or not _can_hold_files(target.parent):
            _invalidate_prepare_steps(slot)
            target = aside / path
            set_aside.append(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        # A read-only directory, such as Go's module cache, can be neither moved nor emptied.
        _make_writable(source.parent)
        _make_writable(source)
        source.rename(target)
    return set_aside


def _walk_within(root: Path, prefix: str, folders: Collection[str]) -> Iterator[str]:
    """Yield the paths below `root`. A directory that is not in `folders` is yielded, and not entered."""
    for entry in list(os.scandir(root / prefix)):
        path = prefix + entry.name
        if path in folders and entry.is_dir(follow_symlinks=False):
            yield from _walk_within(root, f"{path}/", folders)
        else:
            yield path


def _make_writable(folder: Path) -> None:
    mode = folder.lstat().st_mode
    if stat.S_ISDIR(mode):
        folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)


def _can_hold_files(folder: Path) -> bool:
    """Return whether `folder` is a directory or can be made one, with no link on the way to it."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return existing.is_dir() and existing.resolve() == existing


def _digest_tree(root: Path) -> dict[str, str]:
    """Return a digest of each file and link below `root`, by relative path."""
    return {path: _digest_file(root / path) for path in _walk(root)}


def find_edits(
    root: Path, before: Mapping[str, str], after: Mapping[str, str], is_output: Callable[[str], bool]
) -> list[str]:
    """Describe each change to `root` since `before` that would be lost if `after` replaced it."""
    unignored, _ = list_files(root, root)
    present = set(_walk(root)) & {*unignored, *before}
    if not present - {".git"}:
        return []
    edits = []
    for path in sorted(present | before.keys()):
        if is_output(path) or is_bytecode(path):
            continue
        if path not in present:
            if before[path] != _GIT_LINK and path in after:
                edits.append(f"deleted: {path}")
        elif _digest_file(root / path) not in (before.get(path), after.get(path)):
            change = "modified" if path in before else "untracked"
            edits.append(f"{change}: {path}")
    return edits


def _digest_file(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return "no file"
    if path.name == ".git":
        return _GIT_LINK
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    if mode & stat.S_IXUSR:
        return f"{sha256} executable"
    return sha256


def _walk(root: Path, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of everything below `root` that is not a directory."""
    for entry in list(os.scandir(root / prefix)):
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(root, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name
