"""Pages, run by the arena and by the doc tester that a project would otherwise use."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from arena.run.tracing.strace import under_strace
from benchmarks import sites
from benchmarks.measure import ARENA, Row, call, command, compared, medians, timed, watching

# A person does not save a file and start a run within the same tick of the file system's clock.
_PAUSE = 0.1


class Contest:
    """This times the runs of one generated site, and checks that each did the work that it is timed for."""

    def __init__(self, root: Path, pages: int) -> None:
        self.root = root
        self._pages = pages
        self._peers = sites.install_peers(root.parent)
        self.env = {"VIRTUAL_ENV": str(self._peers)}
        # Both sides keep their bytecode from a first run.
        self.first_run()

    def sybil(self) -> float:
        argv = [str(self._peers / "bin/python"), "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        return timed(lambda: call(self.root, *argv))

    def cram(self) -> float:
        return timed(lambda: call(self.root, self._peers / "bin/cram", "--shell=bash", "readme.t"))

    def cold(self) -> float:
        """Time a run that finds no record."""
        for directory in ("cache", "history"):
            shutil.rmtree(self.root / ".arena" / directory, ignore_errors=True)
        return self._run(pages_to_run=self._pages)

    def first_run(self) -> float:
        """Time a cold run that also remembers nothing of the pages, as in a fresh clone."""
        shutil.rmtree(self.root / ".arena/memo", ignore_errors=True)
        return self.cold()

    def unchanged(self) -> float:
        return self._run(pages_to_run=0)

    def block_edited(self) -> float:
        sites.edit_last_block(self.root / "docs/page-7.md")
        return self._run(pages_to_run=1)

    def session_edited(self) -> float:
        sites.add_session(self.root / "docs/page-7.rst")
        return self._run(pages_to_run=1)

    def license_edited(self) -> float:
        with (self.root / "LICENSE").open("a") as file:
            file.write("Another clause.\n")
        return self._run(pages_to_run=0)

    def _run(self, pages_to_run: int) -> float:
        time.sleep(_PAUSE)
        seconds = timed(lambda: call(self.root, *ARENA, "run", "--require", env=self.env))
        nodes = json.loads((self.root / ".arena/report.json").read_text())["nodes"]
        lends = [node for node in nodes if node["name"].startswith("lend:")]
        ran = sum(not lend["cached"] for lend in lends)
        if (len(lends), ran) != (self._pages, pages_to_run):
            raise SystemExit(f"{self.root}: {ran} of {len(lends)} pages ran, not {pages_to_run}")
        return seconds


def _python_contest(scratch: Path, pages: int, blocks_of: Callable[[int], Sequence[str]]) -> Contest:
    contest = Contest(sites.make_python_site(scratch, pages, blocks_of), pages)
    contest.sybil()
    return contest


def _cold(
    contest: Contest, work: str, limit: float | None, rounds: int, peer: str = "Sybil"
) -> Iterator[Row]:
    rival = contest.sybil if peer == "Sybil" else contest.cram
    times = medians(rounds, first=contest.first_run, cold=contest.cold, peer=rival)
    yield compared(f"cold: {work}", times["cold"], times["peer"], peer, limit)
    yield compared("the same, with nothing remembered", times["first"], times["peer"], peer)


def cold_pandas(scratch: Path) -> Iterator[Row]:
    contest = _python_contest(scratch, 20, sites.pandas_page)
    yield from _cold(contest, "20 pages of 10 blocks that import pandas", 1.5, rounds=5)


def cold_light(scratch: Path) -> Iterator[Row]:
    contest = _python_contest(scratch, 200, sites.light_page)
    yield from _cold(contest, "200 pages of 10 light blocks", 2.5, rounds=5)


def cold_computing(scratch: Path) -> Iterator[Row]:
    contest = _python_contest(scratch, 20, sites.computing_page)
    yield from _cold(contest, "20 pages that each compute for 0.3 s", 0.65, rounds=1)


def cold_readme(scratch: Path) -> Iterator[Row]:
    contest = _python_contest(scratch, 1, lambda number: ["".join(sites.light_page(3)[:2])])
    yield from _cold(contest, "a README of one block", 1.5, rounds=9)


def cold_transcript(scratch: Path) -> Iterator[Row]:
    contest = Contest(sites.make_transcript_site(scratch, 100), 1)
    contest.cram()
    yield from _cold(contest, "a transcript of 100 commands", 3, rounds=7, peer="cram")
    traced = under_strace(["bash", "commands.sh"], Path(os.devnull), writes_only=False)
    times = medians(7, traced=command(scratch, "env", "LANG=C.UTF-8", *traced), cram=contest.cram)
    yield compared("its commands alone, in bash under the tracer", times["traced"], times["cram"], "cram")


def sessions(scratch: Path) -> Iterator[Row]:
    contest = Contest(sites.make_session_site(scratch, 100), 100)
    contest.sybil()
    yield from _cold(contest, "100 reStructuredText pages of 22 prompts", None, rounds=3)
    times = medians(5, edited=contest.session_edited, sybil=contest.sybil)
    yield compared("one of those pages edited", times["edited"], times["sybil"], "Sybil")


def warm(scratch: Path) -> Iterator[Row]:
    """Each round edits a block, runs again with nothing changed, and then edits the licence."""
    contest = _python_contest(scratch, 200, sites.light_page)
    times = medians(
        5,
        sybil=contest.sybil,
        edited=contest.block_edited,
        first=contest.unchanged,
        unchanged=contest.unchanged,
        license=contest.license_edited,
    )
    sybil = times["sybil"]
    yield compared("one block edited, of the 200 pages", times["edited"], sybil, "Sybil", 0.33)
    yield compared("nothing changed, with 200 pages", times["unchanged"], sybil, "Sybil", 0.1)
    yield compared("the same, straight after a run that had work", times["first"], sybil, "Sybil", 0.1)
    yield compared("only LICENSE changed, with 200 pages", times["license"], sybil, "Sybil", 0.1)


def watched_pandas(scratch: Path) -> Iterator[Row]:
    contest = _python_contest(scratch, 20, sites.pandas_page)
    with watching(contest.root, contest.env) as time_save:

        def saved() -> float:
            page = contest.root / "docs/page-7.md"
            return time_save(lambda: sites.edit_last_block(page), "PASS docs/page-7.md ")

        times = medians(5, saved=saved, sybil=contest.sybil)
    work = "`--watch`, one block edited, of the pandas pages"
    yield compared(work, times["saved"], times["sybil"], "Sybil", 0.2)
