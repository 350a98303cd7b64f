"""A worktree in which every prepare step, build and lend leaves a line in the site's count."""

import os

from tests import outbox
from tests.toolchains import need

NAMES = ("a", "b", "c", "d")
BUILD = "targets/sh/BUILD.toml"
TARGETS = """
[prepare.setup]
command = [["sh", "{{here}}/../../count.sh", "prepare"], ["cp", "deps.txt", "{{shared}}/deps.txt"]]
watches = ["deps.txt"]
outputs = ["{{shared}}/deps.txt"]

[[library]]
name = "extra"
files = ["extra/**"]

[[artifact]]
each = "examples/*.sh"
name = "sh-{{stem}}"
prepare = ["setup"]
proof = "witness"
build = [["sh", "{{here}}/../../count.sh", "build", "{{stem}}"], ["cp", "{{file}}", "{{build}}/example"]]
run = "sh lib.sh {{build}}/example {{stem}}"
overrides."examples/d.sh" = { dependencies = [":extra"] }
"""
# The control's tmux call fails, so only the lend itself is counted.
LIBRARY = """
set -e
tmux new-session -d cat
sh ../../count.sh lend "$2"
. "$1"
"""


def declare(site):
    need("tmux")
    site.write(BUILD, TARGETS)
    site.write("targets/sh/lib.sh", LIBRARY)
    site.write("targets/sh/deps.txt", "one\n")
    site.write("targets/sh/extra/data.txt", "one\n")
    for name in NAMES:
        site.write(example(name), "true \n")
    return site


def example(name):
    return f"targets/sh/examples/{name}.sh"


def ran(*names, prepare=False, build=True):
    """The count after these artifacts were lent."""
    kinds = ("build", "lend") if build else ("lend",)
    return sorted(
        [*(f"{kind} {name}" for kind in kinds for name in names), *(["prepare"] if prepare else [])]
    )


def gate(site, name):
    """Shell lines that say `name` was reached, then wait until the test writes `<name>.go`."""
    # Through /proc, since a file that it looked for would count as an input that changed during the run.
    opened = f"[ -e /proc/self/root{site.root}/{name}.go ]"
    reached = outbox.append_command(site.root / f"{name}.reached", "")
    return f"{reached}; until {opened}; do sleep 0.02; done\n"


def install(site, name, text):
    """Put a script first on the site's PATH."""
    site.env["PATH"] = f"{site.root}/bin:{os.environ['PATH']}"
    return site.write(f"bin/{name}", f"#!/bin/sh\n{text}\n", mode=0o755)
