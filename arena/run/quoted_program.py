"""This module runs an artifact whose quotes show its output or say that it must fail."""

from collections.abc import Sequence

import attrs

from arena.judge.observations import Error, Exchange, Ran, Reply, Step
from arena.judge.status import judge
from arena.judge.verdict import FailureKind
from arena.pages.model import Block
from arena.process import Ending
from arena.result import Code
from arena.run.lend import Attempt, Runner
from arena.run.secrets import Masker
from arena.run.services.lease import Fault, Run

_EVIDENCE = "LIBTMUX_ARENA_EVIDENCE="


class QuotedProgram(Runner):
    """This runner runs an example's commands as usual, but allows an error that one of `blocks` expects."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self.observation = Ran()
        """The observation records what the real run printed and how it ended."""

    def run(self, attempt: Attempt) -> Run:
        run = super().run(attempt)
        if attempt.withheld:
            return run
        masker = Masker(attempt.example.secrets)
        has_exited = run.ending is Ending.EXITED
        error = Error("exit", run.fault.reason) if run.fault and has_exited else None
        lines = run.stdout.decode(errors="replace").replace("\r\n", "\n").splitlines(keepends=True)
        stdout = "".join(line for line in lines if not line.startswith(_EVIDENCE))
        reply = Reply(stdout=stdout, stderr=run.stderr.decode(errors="replace"), error=error)
        if not any(block.shown_output for block in self._blocks):
            # Records are shared, so they keep only output that a page shows.
            reply = Reply(error=error)
        self.observation = Ran((Exchange(Step(code=""), masker.mask(reply)),))
        # `fails` applies only to the last command, which is the program. An error from an earlier command,
        # such as a compiler, is expected only if the page shows it.
        blocks = [block._replace(fails=block.fails and run.reached_last_command) for block in self._blocks]
        if error and _is_expected(blocks, self.observation):
            # Without stderr, the lend does not warn of the traceback that the page expects.
            return attrs.evolve(run, fault=None, stderr=b"")
        return run

    def excuses(self, fault: Fault) -> bool:
        if fault.code not in (Code.TMUX_ERROR, Code.SERVER_ERROR):
            return False
        refused = attrs.evolve(self.observation, refusals=(*self.observation.refusals, fault.reason))
        if not _is_expected(self._blocks, refused):
            return False
        self.observation = refused
        return True

    def has_mismatch(self) -> bool:
        """Return whether the real run printed something other than a quote shows."""
        failures = [
            failure for block in self._blocks for failure in judge(block, [self.observation]).failures
        ]
        return any(failure.kind is FailureKind.MISMATCH for failure in failures)


def _is_expected(blocks: Sequence[Block], run: Ran) -> bool:
    return any(judge(block, [run]).passes for block in blocks)
