import attrs
import pytest

from tests.project import Site


@attrs.frozen
class Docs:
    """A project that runs its pages."""

    site: Site

    def declare(self, keys="", **pages):
        table = f'[worktree]\npath = "//"\n\n[[page]]\neach = "*.md"\ntrace = false\n{keys}\n'
        self.site.write("targets/docs/BUILD.toml", table)
        for name, text in pages.items():
            self.site.write(f"{name}.md", text.encode())

    def read(self, name):
        return (self.site.root / f"{name}.md").read_bytes().decode()

    def status(self, *arguments):
        return self.site.arena(*arguments).returncode

    @property
    def statuses(self):
        return {(block["page"], block["line"]): block["status"] for block in self.site.report["blocks"]}


@pytest.fixture
def docs(site):
    return Docs(site)
