import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.ci.projects import clone, commit_all, counting, local, pinned, quote
from tests.ci.runner import Runner, run_step
from tests.project import REPOSITORY
from tests.toolchains import need

pytestmark = pytest.mark.slow

PAGE = (REPOSITORY / "docs/ci.md").read_text()
ONE_JOB, SHARED_STORE = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
WORKFLOW = (REPOSITORY / "docs/sharded.yml").read_text()


def lint(text):
    return subprocess.run([need("actionlint"), "-"], input=text, capture_output=True, text=True).stdout


def test_one_job_checks_a_repository_with_no_configuration_and_reuses_its_passes(site):
    assert len(ONE_JOB.splitlines()) <= 20
    assert "sudo" not in ONE_JOB
    *_, cache, step = yaml.safe_load(ONE_JOB)["jobs"]["docs"]["steps"]
    site.write("README.md", "```pycon\n>>> 6 * 7\n42\n```\n")
    commit_all(site.root)
    first, second = clone(site, "first"), clone(site, "second")
    assert run_step(step, first, {"CI": "true"}) is not None
    shutil.copytree(first.root / cache["with"]["path"], second.root / cache["with"]["path"])
    assert run_step(step, second, {"CI": "true"}) is not None
    assert second.nodes["lend:README"]["cached"]
    second.replace("README.md", "42", "41")
    assert run_step(step, second, {"CI": "true"}) is None


def test_actionlint_accepts_the_documented_workflows():
    assert lint(ONE_JOB) == ""
    assert lint(WORKFLOW) == ""
    assert "matirx" in lint(WORKFLOW.replace("needs.plan.outputs.matrix", "needs.plan.outputs.matirx"))


def test_actionlint_accepts_its_form_for_a_shared_store():
    workflow, [replacement] = yaml.safe_load(WORKFLOW), yaml.safe_load(SHARED_STORE)
    workflow["on"] = workflow.pop(True)  # YAML 1.1 reads that key as a boolean.
    steps = workflow["jobs"]["shard"]["steps"]
    steps[:] = [step for step in steps if "cache" not in step.get("uses", step.get("run"))]
    [step] = (step for step in steps if step.get("run") == replacement["run"])
    step.update(replacement)
    assert lint(yaml.safe_dump(workflow)) == ""


def test_a_pull_request_that_touches_one_example_costs_one_example(site):
    log = site.root / "executed.log"
    for name in ("go", "rs"):
        step = f"[prepare.setup]\ncommand = {counting(log, f'prepare {name}')}\n"
        pinned(site, name, "ab", head=step, more=f'prepare = ["setup"]\nbuild = {counting(log, "{{name}}")}')
    local(site, "sh", "abc", more=f"build = {counting(log, '{{name}}')}")
    site.write("targets/site.toml", 'pages = ["page.md"]')
    site.write("page.md", quote("examples/a.sh", "rust"))
    artifacts = ["go-a", "go-b", "rs-a", "rs-b", "sh-a", "sh-b", "sh-c"]
    commit_all(site.root)
    runner = Runner(yaml.safe_load(WORKFLOW), site)

    jobs = runner.run()
    assert all(passed for _, passed in jobs.values())
    assert site.executed() == sorted([*artifacts, "prepare go", "prepare rs"])
    synced = [sorted(path.name for path in jobs[k][0].root.glob(".arena/worktrees/*")) for k in (1, 2, 3)]
    assert synced == [["go", "rs"], ["rs"], []]
    nodes = json.loads((jobs["verdict"][0].root / "report.json").read_text())["nodes"]
    assert {"coverage", *(f"arena:{name}" for name in artifacts)} <= {node["name"] for node in nodes}

    site.append("targets/sh/examples/b.sh", "true\n")
    commit_all(site.root)
    assert all(passed for _, passed in runner.run().values())
    assert site.executed() == ["sh-b"]

    jobs = runner.run(lost=[2])
    assert [name for name, (_, passed) in jobs.items() if not passed] == ["verdict"]
    assert site.executed() == []
