"""This module implements `arena run --watch`, which runs again after each save. The cache decides what runs.

File events only say when to check. What counts as a change is a snapshot: the stat of every file that the
plan depends on, taken before the run that reads them.

Explained as `watch`: What `arena run --watch` watches.

`arena run --watch [SELECTOR…]` runs the selection again after each save, until Ctrl-C. It lists only what is
new: the results that the save affected, and whatever still fails.

When you save an example, its verdict comes first, from the plan that is already loaded, so the size of the
project does not delay it. The whole selection is then planned anew and reported, which is why a watch always
agrees with a cold run.

The interpreter that has made a page's first imports is kept from one run to the next, until a file that it or
the page has read changes. Without a tracer it is not kept.

- It watches every input, the pages, the arena's own configuration, and the project's files that runs were
  seen to read. New and deleted files count. A mistake in a BUILD file is reported, and the watch goes on. A
  save made during a run starts the next one.
- It waits for file events. On a network mount or in a container that gets none, a save is seen late, unless
  you set `WATCHFILES_FORCE_POLLING=1`.
- `--html`, `--junit` and its own redirected output start no run.
- If inputs change during three runs in a row, as when an example writes into its worktree, it names them and
  waits for the next save. Pages, examples, BUILD files and files that you saved while it waited get ten runs.
- Tools, installed packages, files outside the project and new files that git ignores are not watched. After
  changing one, save any input. If the arena itself was upgraded, it then restarts.
- A first file that appears two or more directories below any that held an input is noticed with the next
  save.
"""

import contextlib
import gc
import os
import sys
import time
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn, Protocol

import watchfiles

from arena.config.project import STATE, find_root, load_project
from arena.engine.node import NodeId
from arena.errors import ArenaError, describe
from arena.graph.snapshot import CLOCK_LAG, ProjectSnapshot, signatures
from arena.memo import signature
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.text import listed, one_line, printable
from arena.workspace.files import NEVER_LISTED

# A save is over after `_SAVE_MS` without an event. While nothing happens, the watcher wakes every `_IDLE_MS`.
_SAVE_MS = 3
_IDLE_MS = 20
# These are in seconds. A `git switch` writes in several steps, so any change but a saved example or page
# waits for a longer quiet.
_QUIET = 0.05
_LONGEST_BURST = 2.0
# Snapshots that find nothing, as for a growing log that git ignores, take at most this share of the time.
_FRUITLESS_SHARE = 0.05
# Calling stat on every file takes at most this share of the time.
_STAT_SHARE = 0.005
# A file does not say who wrote it. If it changes during this many runs in a row, the runs are assumed to
# write it.
_RUNS_IN_A_ROW = 3
_RUNS_IN_A_ROW_FOR_A_SOURCE = 10


class Runs(Protocol):
    """A `Runs` object does the runs that `watch` asks for."""

    def ahead(self, plan: Plan, targets: Sequence[NodeId]) -> None:
        """Give the verdicts of some targets now. The `whole` that follows does not run them again."""

    def whole(self, plan: Plan | None) -> Session:
        """Run and report the selection, on `plan` or else on one loaded afresh."""


def watch(root: Path, runs: Runs, outputs: Iterable[Path | None] = ()) -> NoReturn:
    """Run until KeyboardInterrupt. `outputs` are the files that a run is known to write."""
    if not find_root(root):
        load_project(root)  # With no configuration and no page, this is no project to wait for.
    watcher = _FileWatcher(root, {os.path.realpath(path) for path in outputs if path})
    while True:
        with _print_errors():
            watcher.add_reads(runs.whole(watcher.snapshot.plan).read_paths())
        during_run = watcher.find_saves_during_run()
        before = watcher.snapshot
        changed = during_run or watcher.wait_for_save()
        _print_status(f"\n{watcher.format_paths(changed)} changed")
        if before.plan and before.plan.code.is_replaced(patience=0):
            _print_status("the arena was upgraded, so it starts again")
            os.execv(sys.executable, sys.orig_argv)
        if before.plan and not during_run and watcher.snapshot is before:
            # Only examples were saved. The loaded plan gives their verdicts, whatever the project's size.
            targets = []
            for path in changed:
                targets += before.examples[path]
            targets = list(dict.fromkeys(targets))
            with _print_errors():
                before.plan.refresh(targets)
                runs.ahead(before.plan, targets)
            watcher.update_snapshot()


class _FileWatcher:
    """A file watcher waits for saves, and tells them apart from what the runs themselves write."""

    def __init__(self, root: Path, outputs: Collection[str]) -> None:
        self.snapshot = ProjectSnapshot.take(root, outputs)
        self._root = root
        self._outputs = outputs
        self._reads: set[str] = set()
        self._runs_in_a_row = 0
        self._runs_with_no_source = 0
        self._written_by_runs: set[str] = set()
        self._saved_by_hand: set[str] = set()

    def update_snapshot(self) -> set[str]:
        """Take a new snapshot, and return what differs from the last one."""
        before = self.snapshot
        self.snapshot = ProjectSnapshot.take(self._root, self._outputs, self._reads)
        return self.snapshot.changed_since(before)

    def add_reads(self, paths: set[str]) -> None:
        self._reads |= paths
        self.snapshot.add_reads(paths.difference(self._outputs))

    def find_saves_during_run(self) -> set[str]:
        """Return what changed during the last run, unless the runs themselves seem to write it."""
        changed: set[str] = set()
        if self.snapshot.touched():
            changed = self.update_snapshot() - self._written_by_runs
        self._runs_in_a_row += 1
        if changed & (self.snapshot.sources | self._saved_by_hand):
            self._runs_with_no_source = 0
        else:
            self._runs_with_no_source += 1
        if changed and (
            self._runs_with_no_source >= _RUNS_IN_A_ROW or self._runs_in_a_row >= _RUNS_IN_A_ROW_FOR_A_SOURCE
        ):
            self._written_by_runs |= changed
            _print_status(
                f"{self.format_paths(changed)} changed again during run {self._runs_in_a_row} in a row,"
                " so the run seems to write it: list it in .gitignore or a prepare step's `outputs`."
                " If that was you, save again."
            )
            return set()
        return changed

    def wait_for_save(self) -> set[str]:
        """Wait, and return what changed. The snapshot is then a new one, unless only examples were saved."""
        gc.collect()  # Each run leaves a whole plan behind, and the arena's commands seldom collect.
        _print_status("watching for saves; Ctrl-C stops")
        echoes = self._written_by_runs & self.snapshot.files.keys()
        if echoes:
            # With `| tee run.log`, the line that was just printed is about to change a file.
            time.sleep(3 * _QUIET)
            self.snapshot.files.update({path: signature(path) for path in echoes})
        changed: set[str] = set()
        rest_until = 0.0
        while not changed:
            changed = self._wait_for_event(rest_until)
            if changed:
                break
            self._wait_for_quiet()
            started = time.monotonic()
            changed = self.update_snapshot()
            rest_until = started + (time.monotonic() - started) / _FRUITLESS_SHARE
        self._runs_in_a_row = 0
        self._runs_with_no_source = 0
        self._saved_by_hand |= changed
        self._written_by_runs -= changed
        return changed

    def format_paths(self, changed: Collection[str]) -> str:
        files = sorted(os.path.relpath(path, self._root) for path in changed if os.path.isabs(path))
        return one_line(listed(files or sorted(changed), 3))

    def _wait_for_event(self, rest_until: float) -> set[str]:
        """Wait until there is cause to check. Return the examples that were saved, if no other input was."""
        snapshot = self.snapshot
        has_cause = False
        with contextlib.closing(self._watch_events()) as events:
            for paths in events:
                saved = {
                    path for path in paths & snapshot.files.keys() if signature(path) != snapshot.files[path]
                }
                if saved:
                    only_examples = saved <= snapshot.examples.keys() and all(map(os.path.isfile, saved))
                    return saved if only_examples else set()
                has_cause = has_cause or any(map(self._may_matter, paths - snapshot.files.keys()))
                if has_cause and time.monotonic() >= rest_until:
                    break
        return set()

    def _watch_events(self) -> Generator[set[str], None, None]:
        """Yield the paths touched since the snapshot as they come, and an empty set now and then."""
        batches = watchfiles.watch(
            *filter(os.path.isdir, self.snapshot.folders),
            watch_filter=None,
            recursive=False,
            step=_SAVE_MS,
            rust_timeout=_IDLE_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        next_stat = 0.0
        try:
            for batch in batches:
                paths = {path for _, path in batch}
                # Stat finds what no event tells of: a save before the first batch, and under polling, which
                # compares whole seconds, a second save within one second.
                now = time.monotonic()
                if now > next_stat and not paths & self.snapshot.files.keys():
                    paths |= self.snapshot.touched()
                    next_stat = now + max(1, (time.monotonic() - now) / _STAT_SHARE)
                yield paths
        except FileNotFoundError:
            return
        except (OSError, RuntimeError) as error:
            raise ArenaError(f"cannot watch for saves ({error}). Set WATCHFILES_FORCE_POLLING=1.") from None

    def _may_matter(self, path: str) -> bool:
        """Return whether a path that is no input may have become one, or may decide what the inputs are."""
        if path in self._outputs or not signatures([path]):
            return False
        return not NEVER_LISTED.fullmatch(os.path.basename(path)) and not _is_product(path, self._root)

    def _wait_for_quiet(self) -> None:
        """Wait until the files stop changing. A single saved page needs only the clock to catch up."""
        touched_files = self.snapshot.touched() & self.snapshot.files.keys()
        if (
            len(touched_files) == 1
            and touched_files <= self.snapshot.pages
            and os.path.isfile(*touched_files)
        ):
            time.sleep(CLOCK_LAG / 10**9)
            return
        until = time.monotonic() + _LONGEST_BURST
        earlier = None
        latest = list(map(signature, self.snapshot.touched()))
        while earlier != latest and time.monotonic() < until:
            time.sleep(_QUIET)
            earlier = latest
            latest = list(map(signature, self.snapshot.touched()))


def _is_product(path: str, root: Path) -> bool:
    return os.path.dirname(path) == f"{root}/{STATE}" and os.path.basename(path) != "synced"


@contextlib.contextmanager
def _print_errors() -> Iterator[None]:
    """Print the error of a run that bad input stops, so that the watch can go on."""
    try:
        yield
    except ArenaError as error:
        _print_status(printable(str(error)))
    except BrokenPipeError:
        raise
    except OSError as error:
        _print_status(one_line(f"arena: {describe(error)}"))


def _print_status(message: str) -> None:
    sys.stdout.flush()
    print(message, file=sys.stderr, flush=True)
