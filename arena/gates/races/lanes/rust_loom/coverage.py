"""This module reads rustc's coverage. The line probe would add atomics that loom does not model."""

import mmap
import re
from pathlib import Path

from arena.languages.rust.probe import GRAMMAR
from arena.run.tracing.lcov import parse
from arena.run.tracing.lines import ProbeRequest, Unobservable
from arena.run.tracing.outline import outline
from arena.run.tracing.statements import by_counts, lines_of


def find_llvm(request: ProbeRequest) -> tuple[str, str]:
    """Return llvm-profdata and llvm-cov of rustc's LLVM version. Other versions refuse rustc's profiles."""
    about = dict(re.findall(r"^(.+): ([\w-]+)", request.call("rustc", "-vV"), re.MULTILINE))
    major = about.get("LLVM version", "")
    sysroot = request.call("rustc", "--print=sysroot").strip()
    versioned = [f"{sysroot}/lib/rustlib/{about.get('host', '')}/bin/llvm-%s", f"llvm-%s-{major}"]
    for pattern in (*versioned, "llvm-%s"):
        profdata = request.which(pattern.replace("%s", "profdata"))
        cov = request.which(pattern.replace("%s", "cov"))
        if (
            profdata
            and cov
            and (pattern in versioned or f"version {major}." in request.call(cov, "--version"))
        ):
            return profdata, cov
    raise Unobservable(f"it needs the tools of LLVM {major}: rustup component add llvm-tools")


def read_executed_lines(request: ProbeRequest) -> frozenset[tuple[Path, int]]:
    """Return the lines of the watched files that `request.programs` ran.

    The lines come from the profiles in `request.folder`.
    """
    profiles = sorted(request.folder.glob("*.profraw"))
    programs = [program for program in sorted(request.programs) if _has_mapping(program)]
    if not profiles or not programs:
        return frozenset()
    profdata, cov = find_llvm(request)
    merged = request.folder / "merged.profdata"
    request.call(profdata, "merge", "-sparse", "-failure-mode=all", "-o", merged, *profiles)
    others = [f"-object={program}" for program in programs[1:]]
    report = request.call(cov, "export", "-format=lcov", f"-instr-profile={merged}", programs[0], *others)
    counts = parse(report, request.cwd).counts
    executed: set[tuple[Path, int]] = set()
    for file in counts.keys() & request.files:
        found = outline(GRAMMAR, file.read_bytes())
        executed.update((file, line) for line in lines_of(found, by_counts(found, counts[file])).executed)
    return frozenset(executed)


def _has_mapping(program: str) -> bool:
    try:
        with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(b"__llvm_covmap") >= 0
    except (OSError, ValueError):
        return False
