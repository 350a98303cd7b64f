"""These fixtures run blocks as one page, on a real lend."""

import sys

import pytest

from arena.judge.status import judge
from arena.run.lend import lend
from arena.run.page.protocol import Settings
from arena.run.page.runner import PageRun, run_page
from arena.run.services import Example


@pytest.fixture
def run(tmp_path):
    def run(*blocks, service="none", afresh=False, deadline=120, files=(), **settings):
        settings.setdefault("python", sys.executable)
        keys = {"proof": "witness"} if service == "tmux" else {}
        page = PageRun(
            blocks=blocks,
            settings=Settings(worktree=tmp_path, deadline=deadline, **settings),
            example=Example(name="page", cwd=tmp_path, service=service, **keys),
            files={name: tmp_path / name for name in files},
            afresh=afresh,
        )
        result, observations = run_page(page, lambda example, runner: lend(example, runner=runner))
        return result, list(map(judge, blocks, observations))

    return run


@pytest.fixture
def expect(run):
    """Run pairs of a block and its status as one page. Gives the verdicts."""

    def expect(*pairs, **settings):
        result, verdicts = run(*(block for block, _ in pairs), **settings)
        assert result.passed, result
        for (block, status), verdict in zip(pairs, verdicts, strict=True):
            assert verdict.status == status, f"{block.text}\n{verdict}"
        return verdicts

    return expect
