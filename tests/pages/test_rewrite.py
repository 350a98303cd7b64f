import os
import subprocess
from functools import partial

import pytest

from arena.config.project import Project
from arena.config.site import Site
from arena.pages.model import Broken
from arena.pages.rewrite import LineEdit, PageDraft, read_page, rewrite
from arena.pages.scan import parse_draft


def edited(page, text, *edits):
    parse = partial(parse_draft, Project(page.parent, Site(), {}), {}, page, page.parent)
    return rewrite(text, {parse(text)[0]: edits}, parse)


@pytest.mark.parametrize(
    ("name", "before", "edit", "after"),
    [
        ("a.md", "```text\n```\n", (0, 1, ("x",)), "```text\nx\n```\n"),
        ("a.md", "> ```\r\n> a\r\n> ```", (1, 1, ("", "b")), "> ```\r\n> a\r\n>\r\n> b\r\n> ```"),
        ("a.md", "\ufeff```\ra\rb\r```\r", (0, 1, ()), "\ufeff```\rb\r```\r"),
        ("a.rst", "A::\r\n\r\n  >>> 1", (1, 1, ("1",)), "A::\r\n\r\n  >>> 1\r\n  1"),
        ("a.rst", "A::\n\n  >>> 1\n  2", (1, 2, ()), "A::\n\n  >>> 1"),
    ],
)
def test_an_edit_keeps_margins_and_line_ends(tmp_path, name, before, edit, after):
    assert edited(tmp_path / name, before, LineEdit(*edit)) == after
    assert not list(tmp_path.iterdir())


def test_new_lines_may_not_end_their_block(tmp_path):
    with pytest.raises(Broken, match="would not stay inside the block on line 1"):
        edited(tmp_path / "a.md", "```\na\n```\n", LineEdit(0, 1, ("b", "```", "c")))


@pytest.mark.parametrize("text", ["x", "a much longer text\n"])
@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_page_keeps_its_owner_mode_and_links(tmp_path, text, has_hard_link):
    real, link, twin = tmp_path / "real.md", tmp_path / "link.md", tmp_path / "twin.md"
    real.write_text("old text\n")
    if os.geteuid() == 0:
        os.chown(real, 1234, 4321)
    real.chmod(0o640)
    link.symlink_to(real)
    if has_hard_link:
        twin.hardlink_to(real)
    before = real.stat()
    PageDraft(link, read_page(link), text).write()
    after = real.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
    assert link.is_symlink()
    assert [path.read_text() for path in tmp_path.iterdir()] == [text] * (2 + has_hard_link)


def test_an_edit_that_was_saved_meanwhile_is_not_lost(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("saved later\n")
    with pytest.raises(Broken, match="edited in the meantime"):
        PageDraft(page, "old\n", "new\n").write()
    assert page.read_text() == "saved later\n"


def test_git_applies_the_diff_of_a_draft(tmp_path):
    page = tmp_path / "a.md"
    page.write_bytes(b"a\r\nb\r\nold")
    diff = PageDraft(page, read_page(page), "a\r\nc\r\nnew").diff("a.md")
    subprocess.run(["git", "apply", "-p0"], input=diff.encode(), cwd=tmp_path, check=True)
    assert page.read_bytes() == b"a\r\nc\r\nnew"
