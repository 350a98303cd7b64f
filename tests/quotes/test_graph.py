"""Drift and coverage as nodes, with separate quoted and run checkouts and five artifacts."""

from tests.project import Site
from tests.toolchains import need

BUILD = """
[worktree]
path = "//run"
quoted_path = "//quoted"

[[artifact]]
each = "*.sh"
name = "sh-{{stem}}"
build = "sh {{here}}/../../count.sh build"
run = "sh {{file}}"
proof = "witness"
"""


def test_an_edit_reruns_only_the_drift_of_the_region_that_it_changes(tmp_path):
    need("tmux")
    site = Site(tmp_path)
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("targets/sh/BUILD.toml", BUILD)
    site.write("page.md", "".join(f'```sh file="{name}.sh" region="start"\n```\n' for name in "abcde"))
    for name in "abcde":
        site.write(f"run/{name}.sh", "set -e\ntmux new-session -d\n")
        site.write(f"quoted/{name}.sh", "# region: start\ntmux new-session -d\n# endregion\n")
    assert site.passes() == ["build"] * 5

    site.replace("page.md", "```sh", "Prose.\n\n```sh")
    site.append("quoted/a.sh", "echo outside\n")
    assert (site.passes(), site.uncached()) == ([], {"coverage"})

    site.replace("quoted/b.sh", "-d", "-d -s other")
    assert site.arena("run").returncode == 1
    assert (site.executed(), site.uncached()) == ([], {"coverage", "drift:sh/b.sh#start", "arena:sh-b"})
    assert site.nodes["arena:sh-b"]["code"] == "drift"
