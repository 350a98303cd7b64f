"""This module watches a prepare step, a build or a lend, in such a way that watching changes no verdict.

Each result's `observed` has `asked` and `lacking`, for `TraceOptions.outdated`. A set-up adds `wrote`,
`opened` and perhaps `unaltered`. A lend adds `unopened`, and `lines` where they were asked for.
"""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.access import Accesses
from arena.removal import remove_tree
from arena.result import Code, Finding, Result, Severity, Status
from arena.run.isolation import review_trace
from arena.run.lend import Runner, lend
from arena.run.services import Example
from arena.run.tracing.lines import Env, Lines
from arena.run.tracing.missed_changes import find_suspects
from arena.run.tracing.observer import RunObserver, probes_for, unwatched_variables
from arena.run.tracing.reads import find_accesses
from arena.run.tracing.strace import why_untraceable
from arena.run.tracing.trace import Trace
from arena.text import listed

# A file of these kinds has no lines to execute: it has done its part once it is read.
_DATA = frozenset(
    {".cfg", ".conf", ".csv", ".env", ".ini", ".json", ".json5", ".jsonc", ".properties", ".tmux", ".toml"}
    | {".txt", ".xml", ".yaml", ".yml"}
)


@attrs.frozen(kw_only=True)
class Scope:
    """A scope says what to watch in one prepare step, build or lend."""

    products: Path
    """This is the arena's own directory."""
    trace: bool = True
    files: Mapping[str, Path] = attrs.field(factory=dict)
    """This maps the name that results give each file that is said to run to the file's real path."""
    lines: bool = False
    """If true, the executed lines of `files` are recorded."""
    earlier: Sequence[Result] = ()
    """These are the results of the prepare steps and the build that came before."""
    concerns: Callable[[str], bool] = lambda path: True
    """This function returns whether a path that was read or written may be the project's."""
    is_other_example: Callable[[str], bool] = lambda path: False
    """This function returns whether a path is a file that only other artifacts run."""
    is_source: Callable[[str], bool] = lambda path: False
    """This function returns whether a path is one of the files that the worktree lists."""

    def make_observer(self, cwd: Path, env: Env, **options: Any) -> RunObserver:
        files = tuple(self.files.values()) if self.lines else ()
        return RunObserver(
            products=self.products, cwd=cwd, env=env, files=files, traces=self.trace, **options
        )

    def from_earlier(self, key: str) -> list[str]:
        """Return all that the earlier results have under `key` in their `observed`."""
        values = []
        for result in self.earlier:
            values += result.observed.get(key, ())
        return values


def set_up(
    run: Callable[[RunObserver], Result],
    scope: Scope,
    observer: RunObserver,
    folder: Path,
    on_trace: Callable[[Trace], None] = lambda trace: None,
) -> Result:
    """Run a prepare step or a build. `run` is given the observer for its commands, and may be called twice.

    `on_trace` is given the trace of each such attempt.
    """
    observed: dict[str, Any] = {}

    def attempt(observer: RunObserver) -> Result:
        remove_tree(folder)
        observer.start(folder)
        with contextlib.closing(observer):
            result = run(observer)
            observer.collect()
        if observer.trace:
            on_trace(observer.trace)
        return result

    result = attempt(observer)
    hindered = bool(observer.trace and observer.trace.hindered)
    lost_tracer = bool(observer.trace and observer.trace.lost_tracer)
    if lost_tracer or (not result.passed and (hindered or observer.altered_programs)):
        if observer.altered_programs:
            observed["unaltered"] = [f"its build failed with the probe in it: {result.reason}"]
        observer = attrs.evolve(observer, files=(), traces=scope.trace and not hindered)
        result = attempt(observer)
    # Only the compiler's notes are kept, since the run's counters need them.
    if observer.altered_programs:
        for log in folder.glob("strace-*"):
            remove_tree(log)
    else:
        remove_tree(folder)
    if observer.trace:
        opened = observer.trace.opened()
        observed["wrote"] = list(filter(scope.concerns, observer.trace.products()))
        observed["opened"] = [name for name, path in scope.files.items() if str(path) in opened]
    return _attach_reads(result, scope, observer, observed)


class _WithoutControl(Runner):
    def needs_control(self, service: str) -> bool:
        return False


def watched_lend(
    example: Example,
    scope: Scope,
    *,
    keep: Callable[[str, Result], None] | None = None,
    runner: Callable[[], Runner] | None = None,
    has_mismatch: Callable[[], bool] = lambda: False,
) -> Result:
    """Run `lend` under an observer. If a part of the observer may have caused a failure, rerun without it.

    `runner` makes a new runner for each attempt.

    `has_mismatch` says whether a run that passed has printed something other than its page shows.
    """
    variables = unwatched_variables(scope.files.values())
    example = attrs.evolve(example, env=variables | dict(example.env))
    first = scope.make_observer(example.cwd, example.env)
    if example.base_env is not None:
        # The probes ask toolchains outside the sandbox, where the private HOME does not exist yet.
        first.base_env = {"HOME": os.path.expanduser("~"), **example.base_env}

    def keep_unless_repeated(how: str, result: Result) -> None:
        if keep and not _make_second_observer(first, result):
            keep(how, result)

    with contextlib.closing(first):
        result = lend(example, keep=keep and keep_unless_repeated, observer=first, runner=runner and runner())
    observer = _make_second_observer(first, result, result.passed and has_mismatch())
    if observer:
        with contextlib.closing(observer):
            result = lend(example, keep=keep, observer=observer, runner=runner and runner())
    return conclude_lend(example, result, scope, observer or first)


def conclude_lend(example: Example, result: Result, scope: Scope, observer: RunObserver) -> Result:
    """Return the result of a lend with all that `observer` has learnt of it."""
    if result.status is Status.NOT_RUN:
        return result
    if observer.trace:
        missed = _find_missed_changes(example, scope, observer.trace)
        result = review_trace(example, result, observer.trace.opened(), observer.trace.refused, missed)
    if result.passed:
        for stand_in, files in observer.further_runs():
            further = _run_further(example, observer, stand_in.name, files, result.seconds)
            result = attrs.evolve(result, seconds=result.seconds + further)
    # A failure keeps its reads too: it is stored if it has been accepted.
    result = _attach_reads(result, scope, observer, _describe_files(scope, observer) if result.passed else {})
    return attrs.evolve(
        result, facts={**result.facts, "reads": "checked" if observer.trace else "not checked"}
    )


def _find_missed_changes(example: Example, scope: Scope, trace: Trace) -> list[str]:
    """Return the sources whose change a build tool in the example's own commands may have missed."""
    if not example.commands:
        return []
    shared = tuple(f"{folder}/" for folder in example.writable)
    suspects = find_suspects(
        trace, scope.is_source, lambda path: scope.concerns(path) or path.startswith(shared)
    )
    # In a copy of the worktree, the files of `must_change` have new modification times.
    refreshed = set(map(str, example.must_change))
    return [path for path in suspects if path not in refreshed and not scope.is_other_example(path)]


def _make_second_observer(
    first: RunObserver, result: Result, has_mismatch: bool = False
) -> RunObserver | None:
    """Return an observer without the part of `first` that may have caused a failure, or None if none did."""
    if (has_mismatch or not result.passed) and _may_have_been_slowed(first, result):
        second = attrs.evolve(first, files=())
        second.silent = dict.fromkeys(first.files, "it failed under the line probe, which slows it down")
        return second
    if result.code in (Code.DEADLINE, Code.INTERRUPTED):
        return None
    if result.passed and not (first.trace and first.trace.lost_tracer):
        return None
    if first.trace and first.trace.hindered:
        return attrs.evolve(first, traces=False)
    # The run itself compiled with a probe, and no program came of it.
    if first.altered_programs and not first.lines:
        return attrs.evolve(first, files=())
    return None


def _may_have_been_slowed(observer: RunObserver, result: Result) -> bool:
    """Return whether a slow probe watched a run that missed its deadline, or whose code uses a clock."""
    for file in observer.lines:
        clocks = probes_for(file)[0].clocks
        if clocks and (result.code is Code.DEADLINE or re.search(clocks, file.read_text(errors="replace"))):
            return result.code is not Code.INTERRUPTED
    return False


def _run_further(
    example: Example, observer: RunObserver, stand_in: str, scripts: tuple[Path, ...], seconds: float
) -> float:
    """Give `observer` the lines of `scripts` from a run under `stand_in`, and return how long that took.

    That run has no say in the verdict.
    """
    further = attrs.evolve(observer, files=scripts, is_further_run=True)
    hasty = attrs.evolve(example, deadline=min(example.deadline, 10 + 5 * seconds))
    with contextlib.closing(further):
        result = lend(hasty, observer=further, runner=_WithoutControl())
    observer.lacking |= further.lacking
    if not result.passed:
        why = f"its lines come from a further run under {stand_in}, which failed: {result.reason}"
        observer.silent |= dict.fromkeys(scripts, why)
        return result.seconds
    observer.silent |= further.silent
    left = further.trace.found.keys() & observer.trace.products() if observer.trace and further.trace else ()
    met = sorted(os.path.basename(path) for path in left if not path.startswith(("/dev/", "/proc/")))
    for file, lines in further.lines.items():
        doubt = f"the further run under {stand_in} met what the first run had written: {listed(met, 3)}"
        observer.lines[file] = lines.doubted(doubt) if met else lines
    return result.seconds


def _describe_files(scope: Scope, observer: RunObserver) -> dict[str, Any]:
    """Return which of the files that are said to run were never opened, and their lines if wanted."""
    opened = observer.trace.opened() if observer.trace else set()
    used = {name for name, path in scope.files.items() if path in observer.lines or str(path) in opened}
    unopened = [name for name, path in scope.files.items() if name not in used and _is_missed(path, observer)]
    if not scope.lines:
        return {"unopened": unopened}
    used.update(scope.from_earlier("opened"))
    lines = {name: _describe_lines(path, name in used, scope, observer) for name, path in scope.files.items()}
    return {"unopened": unopened, "lines": lines}


def _is_data(file: Path) -> bool:
    return (file.suffix or file.name).lower() in _DATA


def _is_missed(file: Path, observer: RunObserver) -> bool:
    """Return whether it means anything that no command was seen to open `file`."""
    if not observer.trace or observer.trace.is_incomplete:
        return False
    # A command such as `cargo run` only stats the sources of a program that it has built before.
    probe = probes_for(file)[0]
    may_be_compiled = probe.compiled or not (probe.suffixes or _is_data(file))
    return not (may_be_compiled and str(file) in observer.trace.found)


def _describe_lines(file: Path, was_used: bool, scope: Scope, observer: RunObserver) -> dict[str, Any]:
    """Return the fields of the file's `Lines`, or only the reason why it has none."""
    if file in observer.lines:
        return _as_json(observer.lines[file])
    if _is_data(file) and was_used:
        return _as_json(Lines())
    if _is_data(file):
        return {"reason": "nothing was seen to open it" if observer.trace else "its reads were not checked"}
    probe = probes_for(file)[0]
    unaltered = scope.from_earlier("unaltered")
    if probe.compiled and unaltered:
        return {"reason": unaltered[0]}
    return {"reason": observer.silent.get(file, probe.silence)}


def _as_json(lines: Lines) -> dict[str, Any]:
    fields = attrs.asdict(lines, recurse=False)
    return {name: sorted(value) if isinstance(value, frozenset) else value for name, value in fields.items()}


def accesses_of(trace: Trace, scope: Scope, observer: RunObserver) -> Accesses:
    is_build = observer.building
    made_earlier = scope.from_earlier("wrote")
    accesses = find_accesses(
        trace, is_build=is_build, made_earlier=made_earlier, is_other_example=scope.is_other_example
    )
    # A build that never looks at its example may have handed the work to a daemon that was already running.
    saw_example = observer.altered_programs or any(
        str(file) in accesses.files for file in scope.files.values()
    )
    if is_build and scope.files and not saw_example:
        return accesses._replace(has_blind_spot=True)
    return accesses


def _attach_reads(result: Result, scope: Scope, observer: RunObserver, observed: dict[str, Any]) -> Result:
    """Return `result` with the observer's reads, and with a note for whatever could not be watched."""
    lacking = set(observer.lacking)
    notes = []
    reads = None
    if lacking:
        notes += [f"lines were not watched: {why}" for why in dict.fromkeys(observer.lacking.values())]
    if observer.trace:
        if not observer.writes_only:
            reads = accesses_of(observer.trace, scope, observer)
    elif scope.trace and why_untraceable():
        why = why_untraceable()
        lacking.add("strace")
        notes.append(
            f"reads were not checked, so any edit reruns, and one outside the worktree may not: {why}"
        )
    elif scope.trace and not observer.traces:
        notes.append("reads were not checked: it does not work under a tracer, and was repeated without one")
    asked = {"trace": scope.trace, "lines": list(scope.files) if scope.lines else []}
    return attrs.evolve(
        result,
        reads=reads,
        observed={**result.observed, **observed, "asked": asked, "lacking": sorted(lacking)},
        findings=(*result.findings, *(Finding(severity=Severity.NOTE, message=note) for note in notes)),
    )
