"""Which fence is the output of the program before it."""

import pytest

from arena.pages.named import scan_named

PROGRAM = '```python\nprint("seven")\n```\n\n'


@pytest.mark.parametrize(
    ("between", "fence", "role"),
    [
        ("", "", "output"),
        ("", "text", "output"),
        ("Output:", "text", "output"),
        ("produces", "", "output"),
        ("which gives:", "text", "output"),
        ("It is short. The output is one word, on a line\nof its own:", "text", "output"),
        ("One paragraph.\n\nAnd another.", "output", "output"),
        ("One paragraph.", 'json title="Output"', "output"),
        ("Then put this in your notes file:", "text", "candidate"),
        ("It prints a word.\n\nThen a second paragraph.", "", "candidate"),
        ("It prints something like:", "text", "candidate"),
        ("It prints:", "json", "candidate"),
        ("", "console", "candidate"),
        ("", "diff", "candidate"),
        ("", 'text title="names.txt"', "neither"),
        ("## Output", "text", "neither"),
        ("", "toml", "neither"),
        ("", "python", "neither"),
    ],
)
def test_the_role_of_the_fence_after_a_program(tmp_path, monkeypatch, between, fence, role):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.md").write_text(f"{PROGRAM}{between}\n\n```{fence}\nseven\n```\n")
    program, block = scan_named(["a.md"]).blocks
    assert (block.follows, block.may_be_output) == (role == "output", role == "candidate")
    assert (program.shown_output is not None) == (role in ("output", "candidate"))


def test_an_indented_block_under_a_leanpub_attribute_line_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.md").write_text("Lock them:\n\n{language=shell, line-numbers=off}\n    $ tmux lock\n")
    assert [(block.line, block.text) for block in scan_named(["a.md"]).blocks] == [(4, "$ tmux lock")]


def test_an_indented_list_of_annotations_is_no_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.md").write_text(f"{PROGRAM}    1. It prints a word.\n")
    assert scan_named(["a.md"]).blocks[0].shown_output is None
