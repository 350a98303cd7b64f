"""This module collects what workers learn about a block after its own steps have been answered."""

import attrs

from arena.judge.observations import Claim, Diagnostic, Error, Exchange, Late, LineHits, Observation, Ran


@attrs.define
class Aftermath:
    """An aftermath is the sum of all late reports about one block."""

    errors: list[Error] = attrs.field(factory=list)
    claims: dict[int, Claim] = attrs.field(factory=dict)
    """This holds the latest report on each claim, by the claim's line."""
    lines: LineHits | None = None
    diagnostic: Diagnostic | None = None

    def add(self, report: Late) -> None:
        if report.error and report.error not in self.errors:
            self.errors.append(report.error)
        for claim in report.claims:
            self.claims[claim.line] = claim
        self.lines = report.lines or self.lines
        self.diagnostic = report.diagnostic or self.diagnostic

    def complete(self, run: Ran) -> list[Observation]:
        """Return the block's observations, given the run that its own steps made."""
        exchanges = list(run.exchanges)
        for claim in self.claims.values():
            _put_claim(claim, exchanges)
        whole = attrs.evolve(
            run, exchanges=tuple(exchanges), late_errors=tuple(self.errors), lines=self.lines or run.lines
        )
        return [self.diagnostic, whole] if self.diagnostic else [whole]


def _put_claim(claim: Claim, exchanges: list[Exchange]) -> None:
    """Put a claim into the reply to the step that holds its line, replacing any earlier report on it."""
    position = 0
    for index, exchange in enumerate(exchanges):
        if exchange.step.line <= claim.line:
            position = index
    step, reply = exchanges[position].step, exchanges[position].reply
    others = [other for other in reply.claims if other.line != claim.line]
    exchanges[position] = Exchange(step, attrs.evolve(reply, claims=(*others, claim)))
