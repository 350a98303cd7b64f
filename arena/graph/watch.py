"""`arena run --watch`: run again after each save. The cache decides what then executes.

File events only say when to look. What counts as a change is a survey: the stat of every file that the plan
depends on, taken before the run that reads them.

Explained as `watch`: What `arena run --watch` watches.

`arena run --watch [SELECTOR…]` runs the selection again after each save, until Ctrl-C. It lists only what is
new: the results that the save affected, and whatever still fails.

When you save an example, its verdict comes first, from the plan that is already loaded, so the size of the
project does not delay it. The whole selection is then planned anew and reported, which is why a watch always
agrees with a cold run.

The interpreter that has made a page's first imports is kept from one run to the next, until a file that it or
the page has read changes. Without a tracer it is not kept.

- It watches every input, the pages, the arena's own configuration, and the files that runs were seen to read.
  New and deleted files count. A mistake in a BUILD file is reported, and the watch goes on. A save made
  during a run starts the next one.
- It waits for file events. On a network mount or in a container that gets none, a save is seen late, unless
  you set `WATCHFILES_FORCE_POLLING=1`.
- `--html`, `--junit` and its own redirected output start no run.
- If inputs change during three runs in a row, as when an example writes into its worktree, it names them and
  waits for the next save. Pages, examples, BUILD files and files that you saved while it waited get ten runs.
- Tools are not watched, so after installing one, save any input. If the arena itself was upgraded, it then
  restarts.
- A first file that appears two or more directories below any that held an input is noticed with the next
  save.
"""

import contextlib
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
from arena.graph.survey import CLOCK_LAG, Survey, signatures
from arena.memo import signature
from arena.targets.plan import Plan
from arena.targets.session import Session
from arena.text import listed, one_line, printable
from arena.workspace.files import NEVER_LISTED

# Milliseconds without an event after which a save is over, and between calls while nothing happens.
_SAVE_MS, _IDLE_MS = 3, 20
# Seconds. A `git switch` writes in several steps, so all but a saved example or page waits for more quiet.
_QUIET, _LONGEST_BURST = 0.05, 2.0
# Surveys that find nothing, as for a growing log that git ignores, take at most this share of the time.
_FRUITLESS_SHARE = 0.05
_STAT_SHARE = 0.005
# No file says who wrote it. One that changes during this many runs in a row is taken for the run's own.
_RUNS_IN_A_ROW = 3
_RUNS_IN_A_ROW_FOR_A_SOURCE = 10


class Runs(Protocol):
    """What `watch` drives."""

    def ahead(self, plan: Plan, targets: Sequence[NodeId]) -> None:
        """Give the verdicts of some targets now. The `whole` that follows does not run them again."""

    def whole(self, plan: Plan | None) -> Session:
        """Run and report the selection, on `plan` or else on one loaded afresh."""


def watch(root: Path, runs: Runs, outputs: Iterable[Path | None] = ()) -> NoReturn:
    """Run until KeyboardInterrupt. `outputs` are the files that a run is known to write."""
    if not find_root(root):
        load_project(root)  # With no configuration and no page, this is no project to wait for.
    watcher = _Watcher(root, {os.path.realpath(path) for path in outputs if path})
    while True:
        with _errors_told():
            watcher.add_reads(runs.whole(watcher.survey.plan).read_paths())
        during_run, before = watcher.saved_during_run(), watcher.survey
        changed = during_run or watcher.wait_for_save()
        _say(f"\n{watcher.shown(changed)} changed")
        if before.plan and before.plan.code.is_replaced():
            _say("the arena was upgraded, so it starts again")
            os.execv(sys.executable, sys.orig_argv)
        if before.plan and not during_run and watcher.survey is before:
            # Only examples were saved. The loaded plan gives their verdicts, whatever the project's size.
            targets = list(dict.fromkeys(target for path in changed for target in before.examples[path]))
            with _errors_told():
                before.plan.refresh(targets)
                runs.ahead(before.plan, targets)
            watcher.look()


class _Watcher:
    def __init__(self, root: Path, outputs: Collection[str]) -> None:
        self.survey = Survey.take(root, outputs)
        self._root = root
        self._outputs = outputs
        self._reads: set[str] = set()
        self._runs_in_a_row = self._runs_with_no_source = 0
        self._written_by_runs: set[str] = set()
        self._saved_by_hand: set[str] = set()

    def look(self) -> set[str]:
        """Take a new survey, and say what differs from the last."""
        before, self.survey = self.survey, Survey.take(self._root, self._outputs, self._reads)
        return self.survey.changed_since(before)

    def add_reads(self, paths: set[str]) -> None:
        self._reads |= paths
        self.survey.add_reads(paths.difference(self._outputs))

    def saved_during_run(self) -> set[str]:
        changed = self.look() - self._written_by_runs if self.survey.touched() else set()
        self._runs_in_a_row += 1
        has_source = changed & (self.survey.sources | self._saved_by_hand)
        self._runs_with_no_source = 0 if has_source else self._runs_with_no_source + 1
        if changed and (
            self._runs_with_no_source >= _RUNS_IN_A_ROW or self._runs_in_a_row >= _RUNS_IN_A_ROW_FOR_A_SOURCE
        ):
            self._written_by_runs |= changed
            _say(
                f"{self.shown(changed)} changed again during run {self._runs_in_a_row} in a row, so the run"
                " seems to write it: list it in .gitignore or a prepare step's `outputs`."
                " If that was you, save again."
            )
            return set()
        return changed

    def wait_for_save(self) -> set[str]:
        """What changed. The survey is then a new one, unless only examples were saved."""
        _say("watching for saves; Ctrl-C stops")
        if echoes := self._written_by_runs & self.survey.files.keys():
            # With `| tee run.log`, the line that was just printed is about to change a file.
            time.sleep(3 * _QUIET)
            self.survey.files.update({path: signature(path) for path in echoes})
        changed: set[str] = set()
        rest_until = 0.0
        while not changed:
            if changed := self._next_event(rest_until):
                break
            self._wait_for_quiet()
            started = time.monotonic()
            changed = self.look()
            rest_until = started + (time.monotonic() - started) / _FRUITLESS_SHARE
        self._runs_in_a_row = self._runs_with_no_source = 0
        self._saved_by_hand |= changed
        self._written_by_runs -= changed
        return changed

    def shown(self, changed: Collection[str]) -> str:
        files = sorted(os.path.relpath(path, self._root) for path in changed if os.path.isabs(path))
        return one_line(listed(files or sorted(changed), 3))

    def _next_event(self, rest_until: float) -> set[str]:
        """Wait until there is cause to look. Returns the examples that were saved, if no other input was."""
        survey, has_cause = self.survey, False
        with contextlib.closing(self._events()) as events:
            for paths in events:
                saved = {
                    path for path in paths & survey.files.keys() if signature(path) != survey.files[path]
                }
                if saved:
                    only_examples = saved <= survey.examples.keys() and all(map(os.path.isfile, saved))
                    return saved if only_examples else set()
                has_cause = has_cause or any(map(self._may_matter, paths - survey.files.keys()))
                if has_cause and time.monotonic() >= rest_until:
                    break
        return set()

    def _events(self) -> Generator[set[str], None, None]:
        """The paths that were touched since the survey, as they come, and an empty set now and then."""
        batches = watchfiles.watch(
            *filter(os.path.isdir, self.survey.folders),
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
                if (now := time.monotonic()) > next_stat and not paths & self.survey.files.keys():
                    paths |= self.survey.touched()
                    next_stat = now + max(1, (time.monotonic() - now) / _STAT_SHARE)
                yield paths
        except FileNotFoundError:
            return
        except (OSError, RuntimeError) as error:
            raise ArenaError(f"cannot watch for saves ({error}). Set WATCHFILES_FORCE_POLLING=1.") from None

    def _may_matter(self, path: str) -> bool:
        """Whether a path that is no input may have become one, or may decide what the inputs are."""
        if path in self._outputs or not signatures([path]):
            return False
        return not NEVER_LISTED.fullmatch(os.path.basename(path)) and not _is_product(path, self._root)

    def _wait_for_quiet(self) -> None:
        touched_files = self.survey.touched() & self.survey.files.keys()
        if len(touched_files) == 1 and touched_files <= self.survey.pages and os.path.isfile(*touched_files):
            time.sleep(CLOCK_LAG / 10**9)
            return
        until = time.monotonic() + _LONGEST_BURST
        earlier, latest = None, [*map(signature, self.survey.touched())]
        while earlier != latest and time.monotonic() < until:
            time.sleep(_QUIET)
            earlier, latest = latest, [*map(signature, self.survey.touched())]


def _is_product(path: str, root: Path) -> bool:
    return os.path.dirname(path) == f"{root}/{STATE}" and os.path.basename(path) != "synced"


@contextlib.contextmanager
def _errors_told() -> Iterator[None]:
    """A run that bad input stops is told of, and the watch goes on."""
    try:
        yield
    except ArenaError as error:
        _say(printable(str(error)))
    except BrokenPipeError:
        raise
    except OSError as error:
        _say(one_line(f"arena: {describe(error)}"))


def _say(message: str) -> None:
    sys.stdout.flush()
    print(message, file=sys.stderr, flush=True)
