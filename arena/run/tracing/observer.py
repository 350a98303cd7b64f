"""This module observes the commands of one prepare step, build or lend, with the tracer and the probes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import attrs

from arena.language import all_languages, load
from arena.process.keeper import find_program
from arena.run.services.lease import Observer, Root
from arena.run.tracing import lcov
from arena.run.tracing.lines import Env, Lines, Probe, ProbeRequest, StandIn, Unobservable, interpreter
from arena.run.tracing.reads import Tracer
from arena.run.tracing.strace import why_untraceable
from arena.run.tracing.trace import Process, Trace


def probes_for(file: Path) -> list[Probe]:
    """Return the probes that may have data for a file. The one that takes any file comes last."""
    probes: list[Probe] = [load(language.probe) for language in all_languages().values() if language.probe]
    program = interpreter(file)
    by_program = [probe for probe in probes if re.fullmatch(probe.interpreters, program)]
    by_suffix = [probe for probe in probes if file.suffix.lower() in probe.suffixes]
    return [*(by_program or by_suffix), lcov.PROBE]


def unwatched_variables(files: Iterable[Path]) -> dict[str, str]:
    """Return the environment variables that keep what was built from `files` from leaving counters behind."""
    variables: dict[str, str] = {}
    for file in files:
        for probe in probes_for(file):
            variables.update(probe.idle)
    return variables


@attrs.define(kw_only=True, eq=False)
class RunObserver(Observer):
    """A run observer finds out which files some commands read, and which lines they executed.

    Give it to `lend`, or else call `start`, then `edit` for each command, then `collect`.
    """

    products: Path
    """This is the arena's own directory."""
    cwd: Path
    env: Env
    """The commands add these environment variables to `base_env`."""
    base_env: Env = os.environ
    files: tuple[Path, ...] = ()
    """These are the real paths of the files whose lines are wanted."""
    traces: bool = True
    writes_only: bool = False
    """If true, the trace may leave out reads, which makes it cheaper."""
    building: bool = False
    """If true, only the probes that alter a build are armed."""
    is_further_run: bool = False
    """If true, the probes' stand-ins replace the interpreters that cannot be traced."""

    trace: Trace | None = attrs.field(default=None, init=False)
    lines: dict[Path, Lines] = attrs.field(factory=dict, init=False)
    silent: dict[Path, str] = attrs.field(factory=dict, init=False)
    """This maps each file that is not in `lines` to the reason why it has no data."""
    lacking: dict[str, str] = attrs.field(factory=dict, init=False)
    """This maps each missing program that would have shown more to a message for the user."""
    altered_programs: bool = attrs.field(default=False, init=False)
    """If true, a compiler may have put a probe into what it made."""

    _copies: dict[str, str] = attrs.field(factory=dict, init=False)
    _folder: Path | None = attrs.field(default=None, init=False)
    _tracer: Tracer | None = attrs.field(default=None, init=False)
    _requests: dict[Probe, ProbeRequest] = attrs.field(factory=dict, init=False)
    _variables: list[Env] = attrs.field(factory=list, init=False)
    _programs: set[str] = attrs.field(factory=set, init=False)

    def start(self, folder: Path) -> None:
        """Arm the tracer and the probes. `folder` must not exist yet, and the commands write there."""
        folder.mkdir(parents=True)
        self._folder = folder = folder.resolve()
        if self.traces and not why_untraceable():
            self._tracer = Tracer(folder, writes_only=self.writes_only, is_build=self.building)
        claimed: dict[Probe, list[Path]] = {}
        for file in self.files:
            for probe in probes_for(file):
                if probe.compiled or not self.building:
                    claimed.setdefault(probe, []).append(file)
        env = {**self.base_env, **self.env}
        for probe, files in claimed.items():
            request = ProbeRequest(
                files=tuple(files),
                folder=folder,
                products=self.products,
                cwd=self.cwd,
                env=env,
                is_further_run=self.is_further_run,
            )
            try:
                self._variables.append(probe.arm(self._relocate_to_copies(probe, request)))
                self._requests[probe] = request
            except (Unobservable, OSError) as trouble:
                self._record_failure(request, trouble)

    def edit(self, argv: list[str], env: dict[str, str]) -> None:
        """Change, in place, a command that is about to start in `cwd`."""
        program = os.path.join(self.cwd, find_program(argv[0], self.cwd, env) or "")
        # The error for a program that cannot start stays the usual one.
        if not os.path.isfile(program) or not os.access(program, os.X_OK):
            return
        self._programs.add(program)
        for variables in self._variables:
            for name, value in variables.items():
                own = env.get(name, os.defpath if name == "PATH" else "")
                env[name] = value + os.pathsep + own if name.endswith("PATH") and own else value
        for probe in self._requests:
            if self.is_further_run and probe.stand_in:
                argv[:] = probe.stand_in.redirect(argv, program)
        if self._tracer:
            argv[:] = self._tracer.wrap(argv, self.cwd, env)

    def end_trace(self) -> None:
        """Take the trace. This must come before the tracers are killed, or they would count as lost."""
        self.trace = self._tracer.read() if self._tracer else None
        if self.trace:
            for request in self._requests.values():
                self.trace.marked_copies.update(request.marked_copies)

    def collect(self) -> None:
        self.end_trace()
        ours = (f"{self._folder}/", f"{self.products}/observe/")
        used = not self.trace or any(path.startswith(ours) for path in self.trace.opened())
        self.altered_programs = used and any(probe.compiled for probe in self._requests)
        reporting, mute = self._split_processes()
        requests = {} if self.building else self._requests
        for probe, request in requests.items():
            request.programs = {process.program for process in reporting} if self.trace else self._programs
            request.executed = request.programs | {process.program for process in mute}
            try:
                moved = self._relocate_to_copies(probe, request)
                originals = dict(zip(moved.files, request.files, strict=True))
                found = {originals.get(file, file): lines for file, lines in probe.read(moved).items()}
            except (Unobservable, OSError, ValueError, LookupError) as trouble:  # The data may be damaged.
                self._record_failure(request, trouble)
                continue
            for file in request.files:
                if file not in found:
                    if probe is probes_for(file)[0]:
                        self.silent[file] = probe.silence
                elif file not in self.lines:
                    self.lines[file] = _doubt_missed_lines(found[file], file, probe, request, mute)
        self.silent = {file: why for file, why in self.silent.items() if file not in self.lines}

    def restart(self) -> None:
        """Start a new trace of the commands that are still running. Call this after `collect`."""
        if self._tracer:
            self._tracer.restart()

    def close(self) -> None:
        """Release the tracer's pipes, whether or not anything was collected."""
        if self._tracer:
            self._tracer.close()

    def further_runs(self) -> list[tuple[StandIn, tuple[Path, ...]]]:
        """Return each stand-in that is needed, with its files.

        A stand-in is needed if an interpreter that cannot be traced by line has run one of those files, or
        may have.
        """
        needed = []
        for probe, request in self._requests.items():
            if probe.stand_in and self._ran_untraced(probe.stand_in, request.files):
                needed.append((probe.stand_in, request.files))
        return needed

    def _ran_untraced(self, stand_in: StandIn, files: Iterable[Path]) -> bool:
        if not self.trace:
            return any(file not in self.lines for file in files)
        _, mute = self._split_processes()
        untraced = [process for process in mute if _get_program_name(process) in stand_in.replaces]
        paths = set(map(str, files))
        return any(process.opened.keys() & paths for process in untraced)

    def _split_processes(self) -> tuple[list[Process], list[Process]]:
        """Split the traced processes into those that wrote line coverage data, and those that did not."""
        if not self.trace:
            return [], []
        data_prefix = f"{self._folder}/"
        reporting = []
        mute = []
        for process in self.trace.processes:
            if any(path.startswith(data_prefix) for path in process.wrote):
                reporting.append(process)
            else:
                mute.append(process)
        return reporting, mute

    def _relocate_to_copies(self, probe: Probe, request: ProbeRequest) -> ProbeRequest:
        """Return `request` with the paths that an interpreter sees. A compiler's notes name the originals."""
        if probe.compiled or not self._copies:
            return request
        files = []
        for file in request.files:
            for copy, original in self._copies.items():
                if file.is_relative_to(original):
                    file = Path(copy, file.relative_to(original)).resolve()
                    break
            files.append(file)
        return attrs.evolve(request, files=tuple(files))

    def _record_failure(self, request: ProbeRequest, trouble: Exception) -> None:
        self.silent |= dict.fromkeys(request.files, str(trouble))
        if isinstance(trouble, Unobservable):
            self.lacking |= dict.fromkeys(trouble.lacking, str(trouble))

    def command(self, root: Root, argv: list[str], env: dict[str, str]) -> None:
        self._copies = root.copies
        if not self._folder:
            self.start(root.path / "observed")
        if self._tracer:
            self._tracer.copies = root.copies
        self.edit(argv, env)


def _get_program_name(process: Process) -> str:
    return interpreter(process.program) or os.path.basename(process.program)


def _doubt_missed_lines(
    lines: Lines, file: Path, probe: Probe, request: ProbeRequest, mute: Iterable[Process]
) -> Lines:
    """Return `lines`, with the missed ones unknown if a process that left no data may have run the file."""
    if not probe.suffixes:
        return lines
    for process in mute:
        ran_the_program = probe.compiled and process.program in request.programs
        opened_the_script = not probe.compiled and str(file) in process.opened
        if ran_the_program or opened_the_script:
            return lines.doubted(
                f"{_get_program_name(process)} may have run more of it, and was not watched to its end"
            )
    return lines
