"""The manual's links lead somewhere, and the project's own arena runs its examples."""

import itertools
import re

import pytest
from markdown_it import MarkdownIt

from arena.config.project import load_project
from arena.run.page.planning import Job, plan
from arena.targets.page.artifacts import settings_of
from arena.targets.plan import Plan
from arena.workspace.checkout import locate
from tests.project import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted(REPOSITORY.glob("docs/*.md"))]
# The other pages are about measurements, the code or a gate, or only quote examples.
NO_TRANSCRIPT = {"CONTRIBUTING", "architecture", "reference", "real-input", "performance", "recipes", "ports"}
GATES = {"races", "conformance", "harness-protocol"}
CHAPTERS = [page for page in PAGES if page.stem not in NO_TRANSCRIPT | GATES]


def links_and_anchors(page):
    """Return the targets of a page's links and pictures, and the anchors that GitHub gives its headings."""
    links, anchors = [], set()
    tokens = MarkdownIt().enable("table").parse(page.read_text())
    for previous, token in itertools.pairwise(tokens):
        if previous.type == "heading_open":
            anchors.add(re.sub(r"[^\w -]", "", token.content.lower()).replace(" ", "-"))
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                links.append(child.attrs.get("href") or child.attrs["src"])
    return links, anchors


def test_every_link_leads_to_a_file_and_a_heading_and_the_readme_lists_every_page():
    parsed = {page: links_and_anchors(page) for page in PAGES}
    broken = []
    for page, (links, _) in parsed.items():
        for link in links:
            if "://" in link:
                continue
            path, _, anchor = link.partition("#")
            target = (page.parent / (path or page.name)).resolve()
            if not target.exists() or (anchor and anchor not in parsed[target][1]):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    listed = {REPOSITORY / link for link in parsed[PAGES[0]][0]}
    assert set(PAGES[1:]) <= listed


@pytest.fixture(scope="module")
def page_artifacts():
    project = load_project(REPOSITORY)
    artifacts = Plan(project, locate(project)).artifacts.values()
    return {artifact.page: artifact for artifact in artifacts if artifact.tree.name == "docs"}


@pytest.mark.parametrize("page", CHAPTERS, ids=lambda page: page.name)
def test_every_transcript_of_the_manual_is_run_and_shows_output(page_artifacts, page):
    artifact = page_artifacts[page]
    outcomes = plan(artifact.blocks, settings_of(artifact))
    transcripts = []
    for block, outcome in zip(artifact.blocks, outcomes, strict=True):
        if block.language == "console":
            transcripts.append(outcome)
    assert len(transcripts) == page.read_text().count("```console\n") > 0
    for outcome in transcripts:
        assert isinstance(outcome, Job), outcome
        assert not outcome.omission
        assert any(step.shown for step in outcome.steps)
