"""Every speed target as a ratio in one run, printed as the table of docs/performance.md.

    python -m benchmarks.speed [noop] [scale] [lend] [databases] [tmuxp] [quotes] [pages] [compilers]

It exits 1 if a target is missed. Run it on an idle machine.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import compilers, graph, lends, pages, services

GROUPS = {
    "noop": graph.nothing_changed,
    "scale": graph.scale,
    "lend": lends.one_lend,
    "databases": services.databases,
    "tmuxp": lends.tmuxp,
    "quotes": graph.quotes,
    "compilers": compilers.batches,
    "pages": pages.beside_sybil,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all")
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := set(names) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    tmux = subprocess.run(["tmux", "-V"], capture_output=True, text=True, check=True).stdout.strip()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, {tmux}, load {os.getloadavg()[0]:.1f} at first.\n")
    print("| work | measured | ratio | at most |\n|---|---|---|---|")
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for row in GROUPS[name](Path(scratch).resolve()):
                print(row, flush=True)
                missed = missed or not row.holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
