"""This module runs an artifact whose quotes say what it prints, or that it must fail."""

from collections.abc import Sequence

import attrs

from arena.judge.observations import Error, Exchange, Ran, Reply, Step
from arena.judge.status import judge
from arena.pages.model import Block
from arena.process import Ending
from arena.result import Code
from arena.run.lend import Attempt, Runner
from arena.run.secrets import Masker
from arena.run.services.lease import Fault, Run

_EVIDENCE = "LIBTMUX_ARENA_EVIDENCE="


class QuotedProgram(Runner):
    """This runs an example's commands as usual, and lets an error pass if one of `blocks` expects it."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self.observation = Ran()
        """What the real run printed, and how it ended."""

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
        if error and self._is_expected(self.observation):
            # Without stderr, the lend does not warn of the traceback that the page expects.
            return attrs.evolve(run, fault=None, stderr=b"")
        return run

    def excuses(self, fault: Fault) -> bool:
        if fault.code not in (Code.TMUX_ERROR, Code.SERVER_ERROR):
            return False
        refused = attrs.evolve(self.observation, refusals=(*self.observation.refusals, fault.reason))
        if not self._is_expected(refused):
            return False
        self.observation = refused
        return True

    def _is_expected(self, run: Ran) -> bool:
        return any(judge(block, [run]).passes for block in self._blocks)
