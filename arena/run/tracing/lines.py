"""Line probes share this code. A language's probe sees the lines of a file run, with no edit to that file.

Explained as `line-probes`: How each language's lines are watched, and where that fails.

- Python 3.8 or later gets a `sitecustomize` on `PYTHONPATH`, in any environment, thread or child.
- bash 4.1 or later writes `set -x` into a log, through `BASH_ENV`. For sh, bash stands in during a further
  run, and the verdict stays with `sh`.
- Node, but not Bun, gets a breakpoint on each statement. The command must keep `NODE_OPTIONS`, and what is
  compiled first needs a source map.
- Go 1.18 or later gets an overlay in which each statement leaves a mark, in test files too.
- Cargo 1.46 or later gets such a copy of the workspace's own crates, and so does `dotnet build` or `dotnet
  run` for C#.
- C and C++ get stand-ins on `PATH` and in `CC` and `CXX`, which use gcc's coverage with `gcov`, or a marked
  copy for clang.
- A JDK, 11 or later, gets an agent from a stand-in for `java` on `PATH`.
- In any other language, the run can write an LCOV report to the file that `$ARENA_LCOV` names.

Go, Rust, C#, C and C++ are watched if the artifact's own `build` or `run` compiles them. Where a prepare step
does that, or configures CMake, give C and C++ `--coverage` yourself. Swift has no probe. A configuration file
has run once it is opened.

A pass keeps the lines of every file in `runs`, so a new quote needs no rerun. The control's run counts for
nothing, and a project with no pages watches no lines. Where several artifacts run one file, a quote has to
run in only one of them: the task `lines:<worktree>/<file>` judges that, in a bare run or one of the whole
worktree.

Watching changes no verdict:

- A build that fails with a probe in it is repeated without, and its quotes are `unobserved`.
- Node runs slower under its probe. So a run that misses its deadline, or that fails and uses a clock or a
  timer, is repeated without, and its quotes are `unobserved`.
- An sh script, or one that uses `set -x`, gets its lines from a further run.
- A probe for C and C++ keeps your optimisation level, and alters no object file outside `.arena/`.
- Before Python 3.12 tracing is slow, so it stops after three million events.

A line that may or may not have run is never counted as either, and the quote's `reason` says why. That is so
for:

- the missed lines of a file that an unwatched process also opened: `python -I`, or a script that `/bin/sh`
  runs in a child;
- code that a compiler left out, as under `#ifdef` or `#[cfg]`, or by optimising;
- a `const fn`, or a `constexpr` function that was not seen to run, since the compiler may have run it;
- what follows `set +x`, or a debugger that takes Python's trace;
- the missed lines of an sh script whose further run met a file that the first run had written;
- Java that Maven or Gradle starts, and a C# member with an expression body;
- a quote that drifts, and a file that nothing opened after a build or a prepare step.

Coverage tools other than gcc's count whole blocks. So with your own LCOV report, or clang's `--coverage` in a
prepare step, the rest of a block counts as run after an exit or a caught error.
"""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from arena.disk import write_atomically
from arena.text import digest

Env = Mapping[str, str]
_TOOL_DEADLINE = 120


class Unobservable(Exception):
    """This exception says why a probe has no data. It never fails a run."""

    def __init__(self, reason: str, lacking: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.lacking = tuple(lacking)
        """Installing any one of these programs would help."""


@attrs.frozen
class Lines:
    """`Lines` sorts each executable line of one file into one of three sets."""

    executed: frozenset[int] = frozenset()
    missed: frozenset[int] = frozenset()
    unknown: frozenset[int] = frozenset()
    reason: str = ""
    """The reason says why the unknown lines are unknown."""

    def doubted(self, reason: str) -> "Lines":
        """Return a copy whose missed lines are unknown. A miss is no evidence if some of a run was unseen."""
        if not self.missed:
            return self
        return Lines(self.executed, frozenset(), self.unknown | self.missed, reason)


@attrs.define(kw_only=True)
class ProbeRequest:
    """A probe request tells one probe what to watch in one build or run."""

    files: tuple[Path, ...]
    """These are the files to watch, with symlinks resolved."""
    folder: Path
    """This directory starts empty, and all probes of the run leave their data in it."""
    products: Path
    """This is the arena's own directory. Nothing that a probe alters may be left outside it."""
    cwd: Path
    env: Env
    """A toolchain's own programs run in `cwd`, with this environment."""
    is_further_run: bool = False
    """If true, the probe's `StandIn` is in place. Such a run has no say in the verdict."""
    programs: set[str] = attrs.field(factory=set)
    """These programs may have left data, as far as is known. The set is filled in before `Probe.read`."""
    executed: set[str] = attrs.field(factory=set)
    """These are all the programs that ran, whether or not they left data."""
    marked_copies: dict[str, str] = attrs.field(factory=dict)
    """This maps each marked copy that a compiler is given to its source file. `Probe.arm` fills it in."""

    def call(self, *argv: str | Path) -> str:
        """Run a tool and return its stdout."""
        from arena.process import run, scaled

        words = list(map(str, argv))
        finished = run(words, cwd=self.cwd, env=self.env, deadline=scaled(_TOOL_DEADLINE), limit=2**28)
        if not finished.ok:
            said = finished.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise Unobservable(f"{os.path.basename(words[0])} {finished.problem}: {said}")
        return os.fsdecode(finished.stdout)

    def which(self, *names: str) -> str | None:
        """Return the path of the first of these programs that is installed."""
        for name in names:
            path = shutil.which(name, path=self.env.get("PATH", os.defpath))
            if path:
                return path
        return None

    def stand_ins(self, scripts: Mapping[str, str]) -> Path:
        """Return a directory of these shell scripts. It is kept, since a build system may remember it."""
        folder = self.products / "observe" / "bin" / digest(repr(sorted(scripts.items())))[:16]
        for program, script in scripts.items():
            if not os.access(folder / program, os.X_OK):
                write_atomically(folder / program, os.fsencode(f"#!/bin/sh\n{script}\n"))
                (folder / program).chmod(0o755)
        return folder


@attrs.frozen(kw_only=True)
class StandIn:
    """A stand-in is an interpreter that can be traced by line. It replaces others in a further run."""

    name: str
    replaces: tuple[str, ...]
    """These programs may have run a file without recording its lines."""
    redirect: Callable[[Sequence[str], str], Sequence[str]]
    """Given a command and the path of its program, this function returns the command for the stand-in."""


@attrs.frozen(kw_only=True, eq=False)
class Probe:
    """A probe finds out which lines of one language's files were executed."""

    suffixes: tuple[str, ...]
    """The probe watches files with these suffixes. If there are none, it is offered every file."""
    interpreters: str = "(?!)"
    """The probe also watches a file with any suffix if this pattern matches the program in its `#!` line."""
    arm: Callable[[ProbeRequest], Env]
    """This function returns the environment variables that switch the probe on.

    If a variable's name ends in PATH, its value goes before the command's own value.
    """
    read: Callable[[ProbeRequest], Mapping[Path, Lines]]
    """This function returns the lines of each file that has data. It and `arm` may raise `Unobservable`."""
    silence: str
    """This message gives the likely cause when there is no data for a file."""
    compiled: bool = False
    """If true, the probe alters what a compiler makes, and so must be armed in the build too."""
    idle: Env = attrs.field(factory=dict)
    """These environment variables are for a run that the probe does not watch, such as the control."""
    stand_in: StandIn | None = None
    clocks: str = ""
    """If the probe slows a program down, this pattern matches the code that may notice."""


def interpreter(file: str | Path) -> str:
    """Return the name of the program in a script's `#!` line, or "" if there is none."""
    try:
        with open(file, "rb") as script:
            line = os.fsdecode(script.readline(256))
    except OSError:
        return ""
    if not line.startswith("#!"):
        return ""
    for word in line[2:].split():
        name = os.path.basename(word)
        if not word.startswith("-") and "=" not in word and name != "env":
            return name
    return ""


def quoted(*words: str | Path) -> str:
    return shlex.join(map(str, words))
