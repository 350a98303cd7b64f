"""What a green run of targets/libtmux does not show: no page is forgotten, and the others cannot pass."""

import json
import re
import tomllib

import pytest

from tests.bundled.real_input import synced
from tests.project import REPOSITORY
from tests.toolchains import tmux_version

pytestmark = pytest.mark.slow

BUILD = "targets/libtmux/BUILD.toml"
CHECKOUT = ".arena/worktrees/libtmux"
NO_CONTACT = "no test that passed sent the lent server a command"
LEFT_OUT = {
    "docs/api/libtmux.neo.md": "a test failed",
    "docs/api/testing/pytest-plugin/usage.md": NO_CONTACT,
    "docs/quickstart.md": "a test failed",
    "docs/topics/context_managers.md": NO_CONTACT,
    "docs/topics/floating_panes.md": NO_CONTACT,
}
SHORT_PAGE = "docs/api/testing/pytest-plugin/fixtures.md"


@pytest.fixture
def site(tmp_path):
    return synced(tmp_path, "libtmux")


def add_artifact(site, name, pages, *options):
    run = ["{{shared}}/venv/bin/pytest", "-p", "arena_pytest", *options, *pages]
    keys = {"name": name, "runs": pages, "sources": pages, "run": run}
    site.append(BUILD, "\n[[artifact]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()))


def add_page(site, name, doctest):
    site.write(f"{CHECKOUT}/docs/{name}.md", f"# Title\n\n```python\n{doctest}\n```\n")
    return f"docs/{name}.md"


def log_of(site, artifact):
    return (site.root / site.nodes[f"lend:{artifact}"]["log"]).read_text()


def test_every_doctest_page_is_run_or_listed_with_its_reason(site):
    checkout = site.root / CHECKOUT
    pages = [checkout / "README.md", *checkout.glob("docs/**/*.md")]
    pages = [page for page in pages if re.search(r"^\s*>>> ", page.read_text(), re.MULTILINE)]
    artifacts = tomllib.loads((site.root / BUILD).read_text())["artifact"]
    # A page in `runs` alone would count as executed with no record to show for it.
    assert [artifact["runs"] for artifact in artifacts] == [artifact["sources"] for artifact in artifacts]
    run = [page for artifact in artifacts for page in artifact["runs"]]
    assert sorted([*run, *LEFT_OUT]) == sorted(page.relative_to(checkout).as_posix() for page in pages)
    manual = (REPOSITORY / "docs" / "real-input.md").read_text()
    assert [page for page in LEFT_OUT if f"`{page}`" not in manual] == []


def test_the_pages_that_are_left_out_earn_no_record(site):
    # floating_panes.md needs tmux 3.7.
    site.env["LIBTMUX_DOCS_ARENA_TMUX"] = tmux_version("3.6a")
    add_artifact(site, "left-out", list(LEFT_OUT), "--reruns=0", "--tb=no")
    assert site.arena("run", "left-out").returncode == 1
    assert dict(re.findall(r"arena: no record for '(.*)': (.*)", log_of(site, "left-out"))) == LEFT_OUT


def test_a_page_is_judged_by_what_it_did_to_the_server(site):
    kills = add_page(site, "kills", ">>> server.kill()")
    skips = add_page(site, "skips", ">>> server.sessions  # doctest: +SKIP")
    # The option outlives the first attempt, so that the rerun passes.
    flaky = add_page(site, "flaky", ">>> len(server.cmd('set', '-go', '@tried', '1').stderr)\n1")
    add_artifact(site, "kills", [kills, SHORT_PAGE])
    add_artifact(site, "idle", [SHORT_PAGE, skips, "docs/topics/architecture.md"])
    add_artifact(site, "flaky", [flaky])
    assert site.arena("run", "kills", "idle", "flaky").returncode == 1

    assert site.nodes["lend:kills"]["code"] == "server-stopped"
    assert "kills.md[0] lost the lent server" in log_of(site, "kills")
    assert site.nodes["lend:idle"]["reason"] == 'no record for "docs/skips.md", "docs/topics/architecture.md"'
    assert site.nodes["lend:flaky"]["status"] == "passed"
    assert "1 rerun" in log_of(site, "flaky")
