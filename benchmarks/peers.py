"""The doc testers of the projects in real-input/, each run as its project runs it."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from benchmarks.faults import Fault, planted

_PYTEST = ("-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", "-p", "no:pretty")
# The others that attrs enables only shape its HTML, and one of them would use the network.
_SPHINX_EXTENSIONS = "extensions=myst_parser,sphinx.ext.autodoc,sphinx.ext.doctest,sphinx.ext.napoleon"
_DOCTEST = (
    "import doctest, more_itertools.more as more, more_itertools.recipes as recipes; "
    "print(doctest.testmod(more).failed + doctest.testmod(recipes).failed, 'failed')"
)


@attrs.frozen
class Peer:
    """A peer is the doc tester that a project uses."""

    name: str
    install: Sequence[str]
    """The arguments of `pip install`, which runs in the project's checkout."""
    arguments: Sequence[str]
    """The arguments of Python. `{scratch}` is a directory to write in."""
    summary: str
    """A regular expression for the end of a finished run. Its first group counts the failures, if any."""


PEERS = {
    "more-itertools": Peer("doctest", (), ("-c", _DOCTEST), r"(\d+) failed\n\Z"),
    "attrs": Peer(
        "Sphinx",
        ("attrs==26.2.0", "sphinx", "myst-parser"),
        ("-m", "sphinx", "-b", "doctest", "-D", _SPHINX_EXTENSIONS, "docs", "{scratch}/doctest"),
        r"(\d+) failures? in tests",
    ),
    "svcs": Peer(
        "Sybil",
        ("svcs==26.2.0", "--group=docs"),
        (*_PYTEST, "docs", "src", "README.md"),
        r"(?:(\d+) failed, )?\d+ passed",
    ),
    "pydantic-settings": Peer(
        "pytest-examples",
        ("pydantic-settings[azure-key-vault,toml,yaml]==2.16.4", "--group=testing"),
        (*_PYTEST, "tests/test_docs.py"),
        r"(?:(\d+) failed, )?\d+ passed",
    ),
}


class InstalledPeer:
    """This is a peer in an environment of its own."""

    def __init__(self, peer: Peer, checkout: Path, scratch: Path) -> None:
        self._peer = peer
        self._checkout = checkout
        self._scratch = scratch
        self._failures_before = self._count_failures()

    def catches(self, fault: Fault) -> bool:
        """Return whether the tester has more failures with the fault than on the unedited pages."""
        with planted(fault):
            return self._count_failures() > self._failures_before

    def _count_failures(self) -> int:
        arguments = [word.replace("{scratch}", str(self._scratch)) for word in self._peer.arguments]
        # A fault may be planted in a docstring, so the checkout's package must be the one that is imported.
        import_path = f"{self._checkout}/src:{self._checkout}"
        done = subprocess.run(
            [self._scratch / "venv/bin/python", "-B", *arguments],
            cwd=self._checkout,
            env=os.environ | {"PYTHONPATH": import_path, "RUFF_NO_CACHE": "true"},
            capture_output=True,
            text=True,
        )
        summaries = re.findall(self._peer.summary, done.stdout)
        if not summaries:
            raise SystemExit(f"{self._peer.name} did not finish:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return int(summaries[-1] or 0)


@contextlib.contextmanager
def installed(peer: Peer, checkout: Path) -> Iterator[InstalledPeer]:
    """Install a peer in a temporary environment."""
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        subprocess.run([sys.executable, "-m", "venv", scratch / "venv"], check=True)
        pip = [str(scratch / "venv/bin/python"), "-m", "pip", "install", "--quiet"]
        if peer.install:
            subprocess.run([*pip, "pip>=25.1"], check=True)  # The first release with --group.
            subprocess.run([*pip, *peer.install], cwd=checkout, check=True)
        yield InstalledPeer(peer, checkout, scratch)
