"""This module runs a page's shell scripts and transcripts, in one bash.

Explained as `shell`: The rules for shell scripts and transcripts.

- Prompts. A block has one kind: `$`, `user@host:~$` and its like, the arrow of Starship and Pure, or under a
  shell's label `%` and `>`. In a `console` block `#` is one too. Where `#` may be a comment or `>` a
  redirection, the block is `unchecked`. A `#` or `//` comment before a prompt is no output, and nor is a
  job's `[1] 4242`. A transcript with Termynal's typed answers or HTML colours is `unchecked`.
- Every command counts, also in `a; b`, a loop, a function, a pipeline or `$(…)`. These are no failures: a
  condition, or the left side of an inner `&&`; a status that `$?` reads; status 1 from `test`, `grep`,
  `diff`, `cmp`, `command -v`, `which`, `read -d`, `let`, `expr` or `((…))`; `wait` for a killed job; a writer
  whose reader has stopped; a sourced line that the page does not show. A script's `set -e` ends with its
  block. So a lone `test` or `grep -q` is an assertion only with `set -e` or `|| exit 1`.
- Background jobs. After `server &`, the next command waits until the job listens on a socket, ends, or has
  been idle for 3 s, and for 10 s at most. The page's end waits in the same way. A job that exits non-zero
  fails, unless the page may have killed it. The page may show what a job prints, and need not.
- Terminals. Commands print to a pipe. If a transcript differs, the whole page runs again in a fresh lend,
  with the shell on a terminal of 80 columns. That try counts if it mends a block and breaks none. It is
  left out if all that failed is accepted.
- Tutorials. If a command runs `python main.py` or `node app.js`, and the last program above it has no other
  name, that program becomes the file. If its comments make claims and the command gives it no arguments, it
  also runs as a block in a further lend. Later blocks lack its names.
- Launchers. `uv run`, `poetry run`, `npx` and their like are left out, since the project is on PATH already.
  One that has options, or that `programs` names, runs as it is written.
"""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import attrs

from arena.judge.observations import Parsed, Rejected, Step, Unchecked
from arena.judge.status import FRAGMENT
from arena.languages.shell.commands import defined_names, find_commands, is_allowed, without_launchers
from arena.languages.shell.instrument import instrument, reads_previous_status
from arena.languages.shell.replies import JOBS_ARE_AWAITED, MUST_FAIL, find_missing, read_reply
from arena.languages.shell.syntax import find_placeholder, parse, shell_tree, split_script
from arena.languages.shell.transcript import split_transcript
from arena.pages.model import Block
from arena.regex import Regex
from arena.run.page.protocol import BlockSupport, NotRunnable, Settings

_SECONDS_FOR_SERVERS = 10
# Termynal, which animates transcripts, has these two conventions.
_TYPED_ANSWER = Regex(r"^# .*[:?\]] ?\$( |$)", re.MULTILINE)
_COLOURED_AS_HTML = Regex(r'<font color="#')
_WAITS_FOR_ONE_JOB = Regex(r"\bwait +[-\"$%]")


@attrs.define
class _BashRunner:
    settings: Settings
    defined: set[str] = attrs.field(factory=set)
    """The preamble, and the blocks that were found runnable, define these functions and aliases."""

    def __attrs_post_init__(self) -> None:
        preamble = self.settings.preamble.get("shell")
        if preamble:
            with contextlib.suppress(NotRunnable):
                list(find_commands(preamble, self.defined))

    def command(self, token: str) -> Sequence[str]:
        here = Path(__file__).parent
        seconds = min(_SECONDS_FOR_SERVERS, self.settings.deadline / 2)
        await_server = [self.settings.python, "-I", "-S", str(here / "await_server.py"), str(seconds)]
        return ["bash", "--norc", "-c", (here / "worker.bash").read_text(), "bash", token, *await_server]

    def steps(self, block: Block) -> list[Step]:
        written = split_transcript(block.text) if block.has_prompts else split_script(block.text)
        named = [*self.defined, *(entry.partition(" ")[0] for entry in self.settings.programs)]
        defined = set(self.defined)
        steps = []
        for step in written:
            code = without_launchers(self.settings.replaced(step.code), keep=named)
            steps.append(attrs.evolve(step, code=code))
            self._check(steps[-1], defined)
        self.defined = defined
        return _with_expectations(steps, block)

    def request(self, step: Step, name: str) -> bytes:
        return f"{name}\0{instrument(step.code)}\0".encode()

    def _check(self, step: Step, defined: set[str]) -> None:
        """Raise NotRunnable unless a step is complete, and starts only programs that the page allows."""
        shown = "\n".join([*step.shown, *step.remarks])
        if _TYPED_ANSWER.search(shown):
            raise NotRunnable("it shows a person answering a question")
        if _COLOURED_AS_HTML.search(shown) and "<html" not in shown:
            raise NotRunnable("its output is coloured with HTML, which no command prints")
        placeholder = find_placeholder(step.code)
        if placeholder:
            raise NotRunnable(f"it has the placeholder {placeholder}")
        if shell_tree(step.code).has_error:
            [diagnostic] = parse([step.code])
            if isinstance(diagnostic, Rejected):
                raise NotRunnable(attrs.evolve(diagnostic, line=step.line + diagnostic.line))
            if diagnostic != Parsed():
                raise NotRunnable(diagnostic if isinstance(diagnostic, Unchecked) else FRAGMENT)
        for words in find_commands(step.code, defined):
            if words[0] is None:
                raise NotRunnable("it starts a program whose name is not written out")
            if not is_allowed(words, self.settings.programs):
                raise NotRunnable(f"it starts {words[0]}, which is not in `programs`")


def _with_expectations(steps: Sequence[Step], block: Block) -> list[Step]:
    """Mark on each step what the rest of its block expects of its exit code."""
    marked = []
    following = None
    flags: tuple[str, ...] = (f"+{MUST_FAIL}",) if block.fails else ()
    for step in reversed(steps):
        is_read = following is not None and _reads_status(following)
        marked.append(attrs.evolve(step, status_is_shown=is_read, flags=flags))
        if _WAITS_FOR_ONE_JOB.search(step.code):
            flags = (*flags, f"+{JOBS_ARE_AWAITED}")
        following = step
    return marked[::-1]


def _reads_status(step: Step) -> bool:
    """Return whether a step looks at the exit code of the step before it.

    An exit code that a transcript prints but does not show is one that nobody has looked at.
    """
    is_unseen = step.echo and not step.shown and step.code.startswith(("echo", "printf"))
    return not is_unseen and reads_previous_status(step.code)


def _finish(name: str, seconds: float) -> bytes:
    """Return the request that ends a block, or the page if `name` is empty.

    Only the page's end waits for jobs, since a later block may yet ask how one ended.
    """
    return b"<finish>\0block\0" if name else b"<finish>\0page\0"


def _is_program(name: str, code: str) -> bool:
    """Return whether a titled block is a shell script that can run by itself.

    A script that reads its arguments or its own path has to be started by a command.
    """
    return name.endswith((".sh", ".bash")) and not re.search(r"\$\{?([\d@*#]|BASH_SOURCE)", code)


BLOCKS = BlockSupport(
    parse=parse,
    split=split_transcript,
    runner=_BashRunner,
    read_reply=read_reply,
    finish=_finish,
    tries_terminal=True,
    is_program=_is_program,
    find_missing=find_missing,
    defined_names=defined_names,
)
