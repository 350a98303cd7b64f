"""This module works out, without running them, whether blocks parse and whether they can run.

Explained as `blocks`: The edge cases of parsing and running a page's blocks.

The `syntax:<language>` tasks parse each inline block, and run none. They use the arena's own Python for
Python, JSON, TOML and YAML, and otherwise `bash -n`, `node` or `tsc`.

Of a session or a transcript, only the input is parsed. A fragment is `parsed`: an indented body, a lone
decorator, an `except` clause, a method or some members of an object, or `...` among arguments. A block is
`unchecked`, and says why, if its syntax is newer than the parser, if it has a placeholder, or if it does not
parse and the page never named its language. Without its parser a block is `not-run`.

A page's key holds its blocks and not its prose, so editing a sentence runs nothing. Its default name comes
from its path: `docs/api/index.md` gives `docs-api-index`. Python blocks use the `python3` in `path`, and
otherwise `{{python}}`, whose directory comes last on PATH.

A block that misses its deadline is interrupted, and the page goes on. If the interpreter does not answer the
interrupt, or has exited, the next block gets a new one, with the preamble run again.

With a `service`, a command that the server refuses fails the block that sent it, unless the block shows an
error, is marked `fails`, or `tolerates` matches. If a passing block made contact, the page runs once more
with the server withheld, and some block that had passed must fail. Otherwise the page fails with
`fails-open`. A page whose blocks make no contact passes with `"proved": "exit"`.

- A block that became a file is `unobserved` once a passing block has read it, and otherwise `unchecked`.
  Reads are seen by the file's access time. On a `noatime` mount, it is enough that the block names the file.
- A quoted file that a later block names joins the page's `runs`. If no passing block then reads it, the page
  fails with `never-ran`.
- A matching page none of whose blocks can run is no artifact. The task `page:<worktree>` reports why, and
  fails if that holds for a whole table.
- What blocks read is traced, as for any artifact. Set `trace = false` for a page that starts a debugger or a
  sanitizer.
- `programs` is checked by reading the shell code. It does not limit what a listed program, or a Python or
  JavaScript block, starts in turn; isolation does. `eval`, `source` and `trap` can start anything, so they
  must be listed too.
- A block that exits with status 0 before its last statement is `partly-ran`. `os._exit` is not seen in this
  way.
- In a session, `<BLANKLINE>` works, and a blank line does not end the output. But after an assignment that
  prints nothing, a blank line and a comment open a note, which is not compared.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from arena.judge.observations import (
    Diagnostic,
    Observation,
    Parsed,
    Ran,
    Rejected,
    Skipped,
    Step,
    Unavailable,
    Unchecked,
)
from arena.judge.status import FRAGMENT, judge
from arena.language import all_languages
from arena.pages.code import file_name_of, find_language, holds_commands, language_of
from arena.pages.model import Block, BlockKind
from arena.regex import Regex
from arena.run.page.protocol import BlockRunner, NotRunnable, Settings, support_of
from arena.run.page.titled import is_unused_program

# In a block with no language, `key = value` or `some-name` may parse without being a program.
_LOOKS_LIKE_CODE = Regex(r"^\s*(import|from|def|class) |\w\(", re.MULTILINE)
_SHOWS_SYNTAX_ERROR = Regex(r"(syntax|indentation) ?error", re.IGNORECASE)
_SKIP_FLAG = "doctest: +SKIP"


@attrs.frozen
class Job:
    """A job is a block that will be compiled, run, or written as a file."""

    index: int
    block: Block
    steps: Sequence[Step] = ()
    file: str = ""
    """The block becomes a file of this name. Such a job has steps only if no later block uses the file."""
    omission: str = ""
    """This reason says why some of the block's steps are left out."""
    compiles: bool = False
    """If true, the block goes to a compiler. A job with no steps then runs the compiled program."""

    @property
    def only_writes(self) -> bool:
        """This is true if the block becomes a file, and is neither compiled nor run."""
        return bool(self.file) and not (self.steps or self.compiles)

    @property
    def language(self) -> str:
        return language_of(self.block)


def blocks_to_parse(blocks: Sequence[Block]) -> list[Block]:
    """Return the inline blocks that have a parser.

    A quote may be any slice of its file, so it is checked by running that file.
    """
    return [block for block in blocks if not block.origin and support_of(language_of(block)).parse]


def blocks_to_run(blocks: Sequence[Block]) -> list[Block]:
    """Return the blocks of a page that run or become files."""
    return [block for block in blocks if file_name_of(block) or _is_runnable(block)]


def _is_runnable(block: Block) -> bool:
    language = find_language(block)
    if block.origin or not language or not (language.compiler or support_of(language.name).runner):
        return False
    if block.has_prompts:
        return True
    return not block.guessed or bool(_LOOKS_LIKE_CODE.search(block.text))


def split_block(block: Block) -> list[Step]:
    """Return the pieces of code in a block: what follows each prompt, or else its whole text."""
    split = support_of(language_of(block)).split
    steps = split(block.text) if split and block.has_prompts else [Step(code=block.text)]
    return [step for step in steps if step.code.strip()]


def check_syntax(blocks: Sequence[Block]) -> list[Observation]:
    """Parse each block. A parser is started once, and sees each text once."""
    steps_of_blocks = [[] if block.skip else split_block(block) for block in blocks]
    texts: dict[str, dict[str, None]] = defaultdict(dict)
    for block, steps in zip(blocks, steps_of_blocks, strict=True):
        for step in steps:
            texts[language_of(block)][step.code] = None
    diagnostics: dict[str, dict[str, Diagnostic]] = defaultdict(dict)
    for language, codes in texts.items():
        parse = support_of(language).parse
        assert parse
        diagnostics[language] = dict(zip(codes, parse(list(codes)), strict=True))
    observations = []
    for block, steps in zip(blocks, steps_of_blocks, strict=True):
        observations.append(_combine(block, steps, diagnostics[language_of(block)]))
    return observations


def _combine(block: Block, steps: Sequence[Step], by_code: dict[str, Diagnostic]) -> Observation:
    """Return the diagnostic of a block's worst step."""
    if block.skip:
        return Skipped(block.skip)
    if not steps:
        return Unchecked(_why_no_steps(block))
    output = block.shown_output.text if block.shown_output else ""
    for step in steps:
        diagnostic = by_code[step.code]
        if isinstance(diagnostic, Rejected):
            is_expected = bool(_SHOWS_SYNTAX_ERROR.search("\n".join(step.shown) + output))
            return attrs.evolve(diagnostic, line=step.line + diagnostic.line, is_expected=is_expected)
    diagnostics = [by_code[step.code] for step in steps]
    for diagnostic in diagnostics:
        if isinstance(diagnostic, Unchecked):
            return diagnostic
    return Parsed(is_fragment=Parsed(is_fragment=True) in diagnostics)


def _why_no_steps(block: Block) -> str:
    if not block.has_prompts:
        return "it has no code"
    sign = re.match(r"\s*([#>]) ", block.text)
    if sign:
        return f"it is not clear that its `{sign[1]}` is a prompt"
    return "it has no prompt"


def explain_syntax_error(job: Job, run: Ran) -> Unchecked | None:
    """Return the parser's reason to leave unchecked a block that raised SyntaxError, such as newer syntax."""
    errors = [exchange.reply.error for exchange in run.exchanges]
    if not (job.steps and errors[0] and errors[0].type == "SyntaxError" and support_of(job.language).parse):
        return None
    statement = job.block._replace(language=job.language, text=job.steps[0].code, kind=BlockKind.PROGRAM)
    [diagnostic] = check_syntax([statement])
    is_expected = job.block.fails or _SHOWS_SYNTAX_ERROR.search("\n".join(job.steps[0].shown))
    return diagnostic if isinstance(diagnostic, Unchecked) and not is_expected else None


def make_runner(language: str, settings: Settings) -> BlockRunner:
    runner = support_of(language).runner
    assert runner
    return runner(settings)


def plan(blocks: Sequence[Block], settings: Settings) -> Iterator[Job | Observation]:
    """Yield each block's job, or the reason why it has none."""
    runner_for = functools.cache(lambda language: make_runner(language, settings))
    for index, block in enumerate(blocks):
        if block.run_as and not block.origin and not _is_started(block.run_as, blocks[index + 1 :], settings):
            block = block._replace(run_as="")
        language = language_of(block)
        compiles = _is_compiled(block, settings)
        if block.skip:
            yield Skipped(block.skip)
        elif file_name_of(block):
            job = Job(index, block, file=file_name_of(block), compiles=compiles)
            if language not in settings.unavailable and is_unused_program(block, blocks[index + 1 :]):
                job = _with_steps(job, runner_for(language))
            yield job
        elif not (compiles or support_of(language).runner or language in settings.manifests):
            yield Unchecked(_why_not_compiled(language))
        elif language in settings.unavailable:
            yield Unavailable(settings.unavailable[language])
        elif support_of(language).runner:
            yield _plan_code(index, block, runner_for(language), compiles)
        elif block.text.strip():
            yield Job(index, block, compiles=True)
        else:
            yield Unchecked("it has no code")


def _is_started(name: str, later_blocks: Sequence[Block], settings: Settings) -> bool:
    """Return whether the first later block of commands that names the program will run.

    If that block will not run, the program runs as an ordinary block.
    """
    commands = [block for block in later_blocks if holds_commands(block)]
    for block, planned in zip(commands, plan(commands, settings), strict=True):
        if name in block.text:
            return isinstance(planned, Job)
    return False


def _with_steps(job: Job, runner: BlockRunner) -> Job:
    """Give a file's job the steps that run its block, if it has any."""
    planned = _plan_code(job.index, job.block, runner, compiles=False)
    if not isinstance(planned, Job):
        return job
    return attrs.evolve(job, steps=[attrs.evolve(step, file=job.file) for step in planned.steps])


def with_programs_postponed(jobs: Sequence[Job]) -> list[Job]:
    """Split each job that is both a file and a program, so that one job writes it and a later one runs it.

    The program waits for the next code in its language, or for its file's next version. By then the files
    that it imports are there, and a command in between may have used it.
    """
    ordered: list[Job] = []
    waiting: list[Job] = []
    for job in jobs:
        if job.file:
            is_due = any(program.file == job.file for program in waiting)
        else:
            is_due = any(program.language == job.language for program in waiting)
        if is_due:
            ordered += waiting
            waiting = []
        if job.file and job.steps:
            waiting.append(attrs.evolve(job, compiles=False))
            job = attrs.evolve(job, steps=())
        ordered.append(job)
    return ordered + waiting


def _is_compiled(block: Block, settings: Settings) -> bool:
    language = language_of(block)
    if block.origin or language not in settings.manifests or language in settings.unavailable:
        return False
    return bool(all_languages()[language].compiler)


def _why_not_compiled(name: str) -> str:
    manifests = " or ".join(all_languages()[name].manifests) or "manifest for it"
    return f'the worktree has no {manifests}, and `only` does not name "{name}"'


def _plan_code(index: int, block: Block, runner: BlockRunner, compiles: bool) -> Job | Observation:
    if block.has_doubtful_language:
        [diagnostic] = check_syntax([block])
        if diagnostic == Parsed(is_fragment=True):
            return Unchecked(FRAGMENT)
        if diagnostic != Parsed():
            return diagnostic
    try:
        steps = runner.steps(block)
    except NotRunnable as refusal:
        if compiles and refusal.can_compile:
            return Job(index, block, compiles=True)
        return refusal.observation
    if not steps:
        return Unchecked(_why_no_steps(block))
    testing = block.testing
    if testing.flags:
        steps = [attrs.evolve(step, flags=testing.flags + step.flags) for step in steps]
    candidates = steps[1:] if testing.skip_first_step else steps
    wanted = [step for step in candidates if not step.has_flag("SKIP")]
    omission = (testing.skip_first_step or _SKIP_FLAG) if len(wanted) < len(steps) else ""
    if not wanted:
        return Skipped(omission)
    return Job(index, block, wanted, omission=omission, compiles=compiles)


def observe_if_idle(blocks: Sequence[Block], settings: Settings) -> list[Observation] | None:
    """Return why each block does not run, or None if any of them would run or fail.

    Raises FileNotFoundError if a parser is missing.
    """
    observations: list[Observation] = []
    for block, planned in zip(blocks, plan(blocks, settings), strict=True):
        if isinstance(planned, Job) and planned.only_writes:
            observations.append(Unchecked("it would become a file, but no block of its page can run"))
        elif isinstance(planned, Job) or judge(block, [planned]).failures:
            return None
        else:
            observations.append(planned)
    return observations
