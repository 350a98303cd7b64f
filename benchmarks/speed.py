"""Measure each speed target as a ratio in one run, and print the table of docs/performance.md.

It exits 1 if a target is missed. Run it on an idle machine.
"""

import argparse
import compileall
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from arena.engine.files import PACKAGE
from benchmarks import compilers, graph, languages, lends, pages, services

MAIN = {
    "pandas": pages.cold_pandas,
    "light": pages.cold_light,
    "computing": pages.cold_computing,
    "readme": pages.cold_readme,
    "transcript": pages.cold_transcript,
    "sessions": pages.sessions,
    "warm": pages.warm,
    "watch": pages.watched_pandas,
    "lend": lends.one_lend,
    "large-graph": graph.large_graph,
}
FURTHER = {
    "small-graph": graph.small_graph,
    "clone": graph.fresh_clone,
    "databases": services.databases,
    "quotes": graph.quotes,
    "compilers": compilers.batches,
    "languages": languages.each_language,
    "tmuxp": lends.tmuxp,
}
BENCHMARKS = MAIN | FURTHER


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names_help = f"by default {', '.join(MAIN)}. There are also {', '.join(FURTHER)}"
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(MAIN), help=names_help)
    parser.add_argument("--all", action="store_true", help="run every benchmark")
    args = parser.parse_args()
    unknown = sorted(set(args.names) - set(BENCHMARKS))
    if unknown:
        parser.error(f"no such benchmark: {', '.join(unknown)}")

    # An installer does this. In a checkout, the files that only examples import would have no bytecode.
    compileall.compile_dir(PACKAGE, quiet=1)
    print(f"{_describe_machine()}\n")
    print("| work | measured | ratio | at most |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as directory:
        for name in BENCHMARKS if args.all else dict.fromkeys(args.names):
            scratch = Path(directory, name).resolve()
            scratch.mkdir()
            for row in BENCHMARKS[name](scratch):
                print(row, flush=True)
                missed = missed or not row.holds
    return int(missed)


def _describe_machine() -> str:
    tmux = subprocess.run(["tmux", "-V"], capture_output=True, text=True, check=True).stdout.strip()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{machine}, Python {platform.python_version()}, {tmux}, load {os.getloadavg()[0]:.1f} at first."


if __name__ == "__main__":
    sys.exit(main())
