"""This module finds the waivers that apply to a block, and holds the one check for stale waivers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from arena.config.model import BuildFile
from arena.config.waivers import Spelling, Waiver, waivers_of
from arena.pages.model import Block
from arena.result import Code, Finding, Severity
from arena.text import one_line

_QUOTE_IS_GONE = "no page quotes it any more"
# Each spelling maps to the finding's code, the usual reason that such a waiver is stale, and the fix.
_STALE = {
    Spelling.EXEMPT: (Code.STALE_EXEMPTION, _QUOTE_IS_GONE, "Remove it"),
    Spelling.NOT_REACHED: (
        Code.STALE_EXEMPTION,
        f'not-reached names one quote, as "file#region", and {_QUOTE_IS_GONE}',
        "Remove it",
    ),
    Spelling.KNOWN_DRIFT: (Code.STALE_KNOWN_DRIFT, _QUOTE_IS_GONE, "Remove it"),
    Spelling.ACCEPTED: (Code.STALE_ACCEPTED, "that finding is gone", "Run: arena accept --prune"),
    Spelling.SKIP: (Code.STALE_EXEMPTION, "no block is under that heading", "Correct it, or remove it"),
    Spelling.NOT_CODE: (Code.STALE_EXEMPTION, "it matches no quoted file", "Correct it, or remove it"),
}


@attrs.frozen
class SiteWaivers:
    """Site waivers are all the waivers of a project that apply to blocks, apart from accepted findings."""

    builds: Mapping[str, BuildFile]
    sections: Mapping[tuple[Path, int], Waiver] = attrs.field(factory=dict)
    """This maps the page and line of each block under a skipped heading to its `[[page]]` `skip` entry."""

    def of(self, block: Block) -> list[Waiver]:
        """Return the waivers that apply to `block`."""
        waivers = []
        if block.skip:
            waivers.append(Waiver(Spelling.SKIP, "", block.skip))
        if self.sections and (block.page, block.line) in self.sections:
            waivers.append(self.sections[block.page, block.line])
        quote = block.origin
        if quote and quote.not_code:
            waivers.append(Waiver(Spelling.NOT_CODE, quote.file))
        elif quote and quote.worktree and quote.worktree in self.builds:
            in_build_file = waivers_of(self.builds[quote.worktree])
            for spelling in (Spelling.EXEMPT, Spelling.NOT_REACHED):
                waivers += in_build_file.covering(spelling, quote.file, quote.region)
        return waivers

    def reason_not_to_run(self, block: Block) -> Waiver | None:
        """Return the first waiver by which `block` need not run."""
        return next((waiver for waiver in self.of(block) if waiver.effect == "do-not-run"), None)

    def is_skipped(self, block: Block) -> bool:
        return any(waiver.spelling is Spelling.SKIP for waiver in self.of(block))


def find_stale(examined: Iterable[Waiver], needed: Iterable[Waiver], because: str = "") -> list[Finding]:
    """Return a finding for each examined waiver that nothing needs, so that lists of waivers only shrink.

    A caller must pass a waiver in `examined` only if it has seen every possible use of that waiver. `because`
    replaces the usual reason in the message.
    """
    findings = []
    for waiver in (Counter(examined) - Counter(needed)).elements():
        code, usual_reason, cure = _STALE[waiver.spelling]
        message = f"{_name(waiver)}: {because or usual_reason}. {cure}"
        # An unused `not_code` glob hides nothing, and the files that it names may be generated later.
        severity = Severity.NOTE if waiver.spelling is Spelling.NOT_CODE else Severity.ERROR
        findings.append(
            Finding(severity=severity, code=code, message=one_line(message), page=waiver.written_at)
        )
    return findings


def _name(waiver: Waiver) -> str:
    if waiver.spelling is Spelling.ACCEPTED:
        return f"the accepted {waiver.code}, {waiver.why}"
    section = Spelling.EXEMPT if waiver.spelling is Spelling.NOT_REACHED else waiver.spelling
    return f'{section} "{waiver.matches}"'
