import attrs
import pytest

from tests.project import Site
from tests.report.showcase import showcase
from tests.toolchains import need


@attrs.frozen
class Shown:
    site: Site
    piped: object
    on_github: object
    summary: str
    junit: object
    html: object


@pytest.fixture(autouse=True, scope="session")
def _tmux():
    need("tmux")


@pytest.fixture(scope="session")
def shown(tmp_path_factory):
    """The showcase, run twice: cold into a pipe, then under GitHub Actions with every format asked for."""
    folder = tmp_path_factory.mktemp("shown").resolve()
    site = showcase(Site(folder / "site"))
    piped = site.arena("run")
    summary, junit, html = (folder / name for name in ("summary.md", "junit.xml", "report.html"))
    summary.write_text("an earlier command's summary\n\n")
    site.env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    on_github = site.arena("run", "--json", "--junit", junit, "--html", html)
    site.env = {}
    return Shown(site, piped, on_github, summary.read_text(), junit, html)
