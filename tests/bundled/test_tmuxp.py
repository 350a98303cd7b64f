"""What a green run of targets/tmuxp does not show: that its gates can fail."""

import json
import os
import re

import pytest

from tests.bundled.real_input import synced

pytestmark = pytest.mark.slow

BUILD = "targets/tmuxp/BUILD.toml"
CHECKOUT = ".arena/worktrees/tmuxp"
EXEMPT = [
    f"{stem}.{extension}"
    for stem in (".tmuxp", "examples/2-pane-synchronized", "examples/pane-shell")
    for extension in ("json", "yaml")
]


@pytest.fixture
def site(tmp_path):
    return synced(tmp_path, "tmuxp")


def test_coverage_accounts_for_every_quoted_file_and_needs_each_exemption(site):
    pages = [str(page) for page in (site.root / CHECKOUT / "docs").rglob("*.md")]
    quotes = json.loads(site.arena("quotes", "--json", "--root", CHECKOUT, *pages).stdout)
    assert (len(quotes), len({quote["path"] for quote in quotes})) == (47, 46)
    assert site.doit("coverage").returncode == 0
    assert site.nodes["coverage"]["reason"].startswith(
        "40 quoted with an artifact, 6 quoted with none (6 exempt"
    )

    build = (site.root / BUILD).read_text()
    for file in EXEMPT:
        without, count = re.subn(rf'"{re.escape(file)}", |, "{re.escape(file)}"', "", build)
        assert count == 1
        site.write(BUILD, without.encode())
        assert site.doit("coverage").returncode == 1
        assert site.nodes["coverage"]["code"] == "unaccounted"
        assert f"tmuxp:{file} is neither run nor exempt" in site.nodes["coverage"]["reason"]


@pytest.mark.skipif(os.path.exists("/usr/bin/python2"), reason="its python2 pane lives on this machine")
def test_pane_shell_fails_with_its_dead_pane_though_tmuxp_succeeds(site):
    site.replace(BUILD, ', "examples/pane-shell.*"]', "]")
    build = (site.root / BUILD).read_text()
    site.write(BUILD, re.sub(r'\[\[exempt]]\npath = \["examples/pane-shell.*\n(.+\n)+', "", build).encode())
    assert site.arena("run", "tmuxp-pane-shell-*").returncode == 1
    for extension in ("json", "yaml"):
        node = site.nodes[f"lend:tmuxp-pane-shell-{extension}"]
        assert node["code"] == "pane-died", node
        assert "Loaded workspace" in (site.root / node["log"]).read_text()


def test_a_workspace_that_loads_but_breaks_its_promise_fails(site):
    site.replace(f"{CHECKOUT}/examples/skip-send.yaml", "enter: false", "enter: true")
    site.replace(f"{CHECKOUT}/examples/window-index.yaml", "window_index: 5", "window_index: 6")
    assert site.arena(
        "run", "tmuxp-skip-send-json", "tmuxp-skip-send-yaml", "tmuxp-window-index-*"
    ).returncode
    for stem in ("skip-send", "window-index"):
        assert site.nodes[f"lend:tmuxp-{stem}-yaml"]["code"] == "expectation"
        assert site.nodes[f"lend:tmuxp-{stem}-json"]["status"] == "passed"
