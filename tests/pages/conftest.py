import json
from pathlib import Path

import attrs
import pytest

from arena.cli import main
from arena.config.project import load_project
from arena.judge import coverage, drift
from arena.judge.waivers import SiteWaivers
from arena.pages.scan import scan_site
from arena.workspace.checkout import locate


@attrs.frozen
class Folder:
    """The current folder, and what the arena says of it."""

    path: Path
    capsys: pytest.CaptureFixture

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def arena(self, *arguments):
        return main(["quotes", *arguments]), *self.capsys.readouterr()

    def quotes(self, *arguments):
        return json.loads(self.arena("--json", *arguments)[1])

    def shown(self, *arguments):
        """The text of each quote, or its error."""
        return [quote.get("text", quote.get("error")) for quote in self.quotes(*arguments)]

    def scan(self, memo=None, **options):
        project = load_project(self.path)
        return scan_site(project, locate(project), memo, **options)

    def each_subject(self, function):
        checkouts = locate(load_project(self.path))
        return {
            name: function(it, checkouts[it.worktree]) for name, it in drift.subjects(self.scan()).items()
        }

    def drift(self):
        return self.each_subject(
            lambda subject, tree: drift.attach_page_lines(drift.judge(subject, tree), subject)
        )

    def account(self, *runners):
        project = load_project(self.path)
        return coverage.account(project, locate(project), self.scan(), runners, SiteWaivers(project.builds))

    def coverage(self, *runners, require=False):
        return coverage.verdict(self.account(*runners), require=require)


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    path = tmp_path.resolve() / "project"
    path.mkdir()
    monkeypatch.chdir(path)
    return Folder(path, capsys)
