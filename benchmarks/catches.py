"""Plant one fault at a time in the passing blocks of real-input/, and count how many the arena catches.

    python -m benchmarks.catches [--faults 300] [--seed 0] [--accepted] [WORKTREE...]
    python -m benchmarks.catches --peers [--faults 25] [WORKTREE...]

The faults go into the synced checkouts, and are taken out again. It exits 1 if under 98% are caught.
With --accepted they go into the other statements of blocks that already fail, and whose failures are listed.
With --peers it plants that many faults in each project that has a doc tester of its own, in passing blocks
and all others, and runs that tester too. It then exits 1 if a tester catches a fault that the arena misses.
"""

import argparse
import json
import random
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from arena.result import BlockStatus
from benchmarks.faults import Fault, Kind, find_faults, find_output_faults, locate, planted, read_library
from benchmarks.measure import ARENA
from benchmarks.peers import PEERS, installed

REAL_INPUT = Path(__file__).parents[1] / "real-input"
TARGET = 0.98
_PASSING = ("matched", "ran", "partly-ran", "compiled")
_FAILING = ("failed", "blocked")


@attrs.frozen
class Project:
    """This is an arena project whose worktrees are synced, with the blocks of its run on unedited pages."""

    root: Path
    blocks: Sequence[dict[str, Any]]
    findings: Sequence[dict[str, Any]] = ()

    def sample_faults(self, count: int, seed: int, statuses: Sequence[str] = _PASSING) -> list[Fault]:
        """Choose a passing block, then a kind of fault that fits it, and then a place. No block comes twice.

        Each block has a random generator of its own. So a smaller sample is the start of a larger one, and a
        block that starts or stops passing does not change the other choices.
        """
        chosen = []
        for faults in self._faults_of_each_block(statuses):
            rng = random.Random(f"{seed} {faults[0].page.relative_to(self.root)}:{faults[0].block_line}")
            rank = rng.random()
            kind = rng.choice(sorted({fault.kind for fault in faults}))
            chosen.append((rank, rng.choice([fault for fault in faults if fault.kind is kind])))
        chosen.sort(key=lambda pair: pair[0])
        return [fault for _, fault in chosen[:count]]

    def is_caught(self, fault: Fault) -> bool:
        """Return whether the planted fault fails the run, at a block that did not fail or get accepted."""
        page = str(fault.page.relative_to(self.root))
        failed_before = sum(block["page"] == page and block["status"] in _FAILING for block in self.blocks)
        with planted(fault):
            # The first run stops at the block, which is quicker. Its fault may also show in a later one.
            report = _ask(self.root, "run", f"{page}:{fault.block_line}")
            for block in report["blocks"]:
                if (block["page"], block["line"]) == (page, fault.block_line) and block["status"] in _FAILING:
                    return not report["ok"]
            report = _ask(self.root, "run", page)
        failed = sum(block["page"] == page and block["status"] in _FAILING for block in report["blocks"])
        return failed > failed_before and not report["ok"]

    def sample_faults_beside_accepted(self, count: int, seed: int) -> list[Fault]:
        """Choose faults in known blocks, but not in a statement that fails already, or in its output."""
        failing = {(self.root / finding["page"], finding["line"]) for finding in self.findings}
        faults = []
        for in_block in self._faults_of_each_block(("known",)):
            lines = in_block[0].page.read_text().split("\n")
            for fault in in_block:
                prompts = [
                    line for line in range(fault.block_line, fault.line + 1) if ">>> " in lines[line - 1]
                ]
                statement = range(prompts[-1] if prompts else fault.line, fault.line + 1)
                # A deleted line would move the accepted statements, which is new whatever else happens.
                if fault.text is not None and failing.isdisjoint((fault.page, line) for line in statement):
                    faults.append(fault)
        return random.Random(seed).sample(faults, min(count, len(faults)))

    def is_new_beside_accepted(self, fault: Fault) -> bool:
        """Return whether the fault gives a failure that the entries for the unedited block do not describe.

        Any edit of a block ends its entries, so the verdict would tell nothing. A change in the library would
        leave them in force, and this compares what they hold.
        """
        page = str(fault.page.relative_to(self.root))
        with planted(fault):
            report = _ask(self.root, "run", f"{page}:{fault.block_line}")
        return bool(_symptoms(report["findings"], page) - _symptoms(self.findings, page))

    def _faults_of_each_block(self, statuses: Sequence[str] = _PASSING) -> Iterator[list[Fault]]:
        passing = {}
        for block in self.blocks:
            if block["status"] in statuses and "path" not in block:
                passing[block["page"], block["line"]] = block["status"]
        listed = _ask(self.root, "blocks", *sorted({page for page, _ in passing}))
        for block, below in zip(listed, [*listed[1:], None], strict=True):
            status = passing.get((block["page"], block["line"]))
            page = self.root / block["page"]
            excerpt = locate(page, block["line"], block["language"], block["text"])
            if not (status and excerpt) or block["kind"] == "output":
                continue
            faults = find_faults(excerpt, read_library(worktree_of(page)))
            if below and (block["kind"], below["kind"], below["page"]) == (
                "program",
                "output",
                block["page"],
            ):
                output = locate(page, below["line"], below["language"], below["text"])
                if output and status == "matched":
                    output = attrs.evolve(output, line=block["line"])
                    faults += find_output_faults(output, range(len(output.lines)), may_be_empty=True)
            if faults:
                yield faults


def open_project(root: Path, worktrees: Sequence[str] = ()) -> Project:
    """Run a project's unedited pages, or those of some of its worktrees."""
    report = _ask(root, "run", *(f"targets/{name}::" for name in worktrees))
    if report["problems"]:
        raise SystemExit("\n".join(report["problems"]))
    return Project(root, report["blocks"], report["findings"])


def _symptoms(findings: Sequence[dict[str, Any]], page: str) -> set[tuple[int, str]]:
    """Return the line of each failure on a page, and how it failed."""
    on_the_page = [finding for finding in findings if finding["page"] == page and "symptom" in finding]
    return {(finding["line"], finding["symptom"]["failure"]) for finding in on_the_page}


def worktree_of(page: Path) -> Path:
    return next(folder for folder in page.parents if folder.parent.name == "worktrees")


def _ask(root: Path, *arguments: str) -> Any:
    done = subprocess.run([*ARENA, *arguments, "--json"], cwd=root, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(f"arena {' '.join(arguments)} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def compare_with_peers(root: Path, worktrees: Sequence[str], count: int, seed: int) -> int:
    """Print what each project's own tester catches beside the arena, and return the exit code."""
    rows = []
    missed = 0
    for name in worktrees:
        project = open_project(root, [name])
        own = [block for block in project.blocks if f"/worktrees/{name}/" in block["page"]]
        known = {(root / block["page"], block["line"]) for block in own if block["status"] == "known"}
        outcomes: Counter[tuple[bool, bool]] = Counter()
        with installed(PEERS[name], root / ".arena/worktrees" / name) as tester:
            for fault in attrs.evolve(project, blocks=own).sample_faults(count, seed, tuple(BlockStatus)):
                by_tester = tester.catches(fault)
                is_in_known_block = (fault.page, fault.block_line) in known
                by_arena = (
                    project.is_new_beside_accepted(fault) if is_in_known_block else project.is_caught(fault)
                )
                outcomes[by_tester, by_arena] += 1
                print(f"tester={by_tester} arena={by_arena}", name, fault, flush=True)
        missed += outcomes[True, False]
        counts = (outcomes.total(), *(outcomes[key] for key in ((True, True), (False, True), (True, False))))
        rows.append(f"| {name} | {PEERS[name].name} | {' | '.join(map(str, counts))} |")
    print("\n| project | its tester | planted | both catch | only the arena | only the tester |")
    print("|---" * 6 + "|", *rows, sep="\n")
    return int(missed > 0)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("worktrees", nargs="*", metavar="WORKTREE", help="the default is all of them")
    parser.add_argument("--faults", type=int, default=300, help="how many faults to plant")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--project", type=Path, default=REAL_INPUT, help="a project with synced worktrees")
    parser.add_argument("--accepted", action="store_true", help="plant them in blocks with accepted failures")
    parser.add_argument("--peers", action="store_true", help="compare with each project's own doc tester")
    args = parser.parse_args()
    if args.peers:
        return compare_with_peers(
            args.project.resolve(), args.worktrees or list(PEERS), args.faults, args.seed
        )

    project = open_project(args.project.resolve(), args.worktrees)
    sample: Callable[[int, int], list[Fault]] = project.sample_faults
    check = project.is_caught
    if args.accepted:
        sample, check = project.sample_faults_beside_accepted, project.is_new_beside_accepted
    faults = sample(args.faults, args.seed)
    if len(faults) < args.faults:
        raise SystemExit(f"Only {len(faults)} faults can be planted.")
    outcomes: dict[Kind, Counter[bool]] = defaultdict(Counter)
    for fault in faults:
        is_caught = check(fault)
        outcomes[fault.kind][is_caught] += 1
        print("caught" if is_caught else "MISSED", worktree_of(fault.page).name, fault, flush=True)

    print("\n| fault | planted | caught |\n|---|---|---|")
    for kind in Kind:
        print(f"| {kind} | {outcomes[kind].total()} | {outcomes[kind][True]} |")
    caught = sum(counts[True] for counts in outcomes.values())
    print(f"| all | {len(faults)} | {caught} ({caught / len(faults):.1%}) |")
    return int(caught < TARGET * len(faults))


if __name__ == "__main__":
    raise SystemExit(main())
