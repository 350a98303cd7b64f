import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.cli import main
from arena.config.project import Project
from arena.config.site import Site
from arena.pages.compare import is_stale
from arena.pages.pasted import draft_copies
from arena.pages.scan import scan_pages

STALE = '```py file="a.py"\nold()\n```\n'
# What comes before a fence, the margin of its first line and of the others, and what comes after it.
PLACES = [
    ("", "", "", ""),
    ("", "  ", "  ", ""),
    ("", "- ", "  ", ""),
    ("", ">", "> ", ""),
    ("", "> 1. ", ">    ", ""),
    ("1. Step\n\n", "\t", "\t", ""),
    ('=== "Tab"\n\n', "    ", "    ", ""),
    ("````{note}\n:class: tip\n", "", "", "````\n"),
]
LINES = st.lists(st.text(" \t>-#é\x0c\u2028x", max_size=6), max_size=4).map(lambda lines: ["new()", *lines])
PROSE = st.text(" \tabé*\x0c\u2028\n", max_size=12)


def quotes_of(page):
    return scan_pages(Project(page.parent, Site(), {}), {}, None, {str(page): page.parent}).quotes


@given(
    st.lists(st.tuples(PROSE, st.sampled_from(PLACES)), min_size=1, max_size=3),
    LINES,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["", "\n", "\nEnd  "]),
)
def test_an_update_changes_only_bodies_and_only_once(fences, source, line_end, bom, ending):
    def page(body):
        parts = [
            f'P{prose}\n\n# Title\n\n{before}{first}```py file="a.py"\n'
            + "".join((margin + line if line else margin.rstrip()) + "\n" for line in body)
            + f"{margin}```\n{after}"
            for prose, (before, first, margin, after) in fences
        ]
        return (bom + "\n".join(parts).rstrip("\n") + ending).replace("\n", line_end).encode()

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "page.md"
        path.with_name("a.py").write_bytes("\n".join(source).encode())
        path.write_bytes(page(["old()", "", "  older()"]))
        for stale in (True, False):
            assert [is_stale(quote) for quote in quotes_of(path)] == [stale] * len(fences)
            draft_copies(path, quotes_of(path)).write()
            assert path.read_bytes() == page("\n".join(source).rstrip("\n").split("\n"))


def test_a_stale_copy_is_named_until_it_is_updated(folder):
    folder.write({"a.py": "new()\n", "page.md": STALE})
    assert "page.md:1: the pasted copy differs from a.py; run: arena quotes --update" in folder.arena()[2]
    assert [(quote["text"], quote["pasted"]) for quote in folder.quotes()] == [("new()", "old()\n")]
    assert folder.arena("--update")[0] == 0
    assert folder.read("page.md") == STALE.replace("old", "new")
    assert folder.arena()[2] == "1 quote in 1 page\n"


def test_empty_fences_and_fresh_copies_are_not_touched(folder):
    folder.write(
        {"a.py": "new()\n", "page.md": '```py file="a.py"\n```\n```py file="a.py"\n  new()  \n```\n'}
    )
    before = os.stat("page.md")
    assert folder.arena("--update")[0] == 0
    assert (os.stat("page.md").st_ino, os.stat("page.md").st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ('```py file="gone.py"\n```\n', "the quote on line 4 is broken"),
        ('```py file="ticks.py"\nold()\n```\n', "ticks.py would close the fence on line 4"),
        (':::{note}\n```py file="colons.py"\nold()\n```\n:::\n', "colons.py would close the fence on line 5"),
        ('```py file="a.py"\nold()\n\nThe rest of the page\n', "the fence on line 4 is never closed"),
        (
            '```py file="a.py"\nold()\n\nProse\n\n```sh\nls\n```\n',
            "the fence on line 4 runs into the one on line 9",
        ),
        ('```py file="a.py"\nold()\n\nProse\n\n```\nls\n```\n', "the fence on line 11 is never closed"),
        ('```py file="a.py"\nold()\nProse\n```\nls\n```\n ```sh\n```\n', "the fence on line 9 runs into"),
    ],
)
def test_any_error_leaves_that_whole_page_alone(folder, rest, cause):
    folder.write({"a.py": "new()\n", "ticks.py": "a\n```\nb\n", "colons.py": "a\n:::\n"})
    folder.write({"bad.md": STALE + rest, "good.md": STALE})
    status, _, err = folder.arena("--update")
    assert (status, f"bad.md: left alone: {cause}" in err) == (1, True), err
    assert (folder.read("bad.md"), folder.read("good.md")) == (STALE + rest, STALE.replace("old", "new"))


def test_a_page_keeps_its_link_and_its_mode(folder):
    folder.write({"a.py": "new()\n", "real.txt": STALE})
    os.chmod("real.txt", 0o640)
    os.symlink("real.txt", "page.md")
    assert folder.arena("--update", "page.md")[0] == 0
    assert (os.readlink("page.md"), os.stat("real.txt").st_mode & 0o777) == ("real.txt", 0o640)
    assert "new()" in folder.read("real.txt")


def test_a_copy_may_hold_fences_that_cannot_close_its_own(folder):
    page = '````md file="a.md"\n```sh\nold\n```\n~~~~sh\n````\n'
    folder.write({"a.md": "new\n", "page.md": page})
    assert folder.arena("--update", "page.md")[0] == 0
    assert folder.read("page.md") == '````md file="a.md"\nnew\n````\n'


def test_an_empty_source_does_not_erase_a_copy_that_could_never_be_refilled(folder):
    folder.write({"a.py": "\n", "page.md": STALE})
    status, _, said = folder.arena("--update")
    assert (status, folder.read("page.md")) == (1, STALE)
    assert "left alone: a.py is empty" in said


def test_a_page_with_two_names_is_updated_once(folder):
    folder.write({"a.py": "new()\n", "page.md": STALE})
    (folder.path / "link.md").symlink_to("page.md")
    status, _, said = folder.arena("--update")
    assert (status, "left alone" in said) == (0, False)
    assert folder.read("page.md") == STALE.replace("old", "new")


def copy_of(file, body, ticks=4, region=None):
    named = f' region="{region}"' if region else ""
    return f'{"`" * ticks}md file="{file}"{named}\n{body}{"`" * ticks}\n'


def marked(text):
    return f"<!-- region: part -->\n{text}<!-- endregion -->\n"


FRESH = STALE.replace("old", "new")


@pytest.mark.parametrize("names", [*itertools.permutations(["a.md", "b.md", "c.md"])])
@pytest.mark.parametrize("body", ["x\n", STALE], ids=["stale", "fresh-until-then"])
def test_one_update_settles_a_chain_of_copies(folder, names, body):
    inner, middle, outer = names
    folder.write({"a.py": "new()\n", inner: STALE, middle: copy_of(inner, body)})
    folder.write({outer: copy_of(middle, "x\n", 5)})
    status, _, said = folder.arena("--update")
    assert (status, said.count("updated 1 pasted quote")) == (0, 3)
    assert folder.read(outer) == copy_of(middle, copy_of(inner, FRESH), 5)
    assert folder.arena("--update") == (0, "", "3 quotes in 3 pages\n")


@pytest.mark.parametrize("quoted", [("a.md", "b.md"), ("b.md", "a.md")], ids=["own", "each-other"])
def test_regions_that_do_not_hold_their_copies_are_no_cycle(folder, quoted):
    pages = dict(zip(("a.md", "b.md"), quoted, strict=True))
    folder.write({page: copy_of(file, "x\n", region="part") + marked(STALE) for page, file in pages.items()})
    folder.write({"a.py": "new()\n"})
    assert folder.arena("--update")[0] == 0
    for page, file in pages.items():
        assert folder.read(page) == copy_of(file, FRESH, region="part") + marked(FRESH)


@pytest.mark.parametrize(
    ("pages", "cycle"),
    [
        ({"a.md": '> ~~~md file="a.md"\n> x\n> ~~~\n'}, "a.md:1 -> a.md:1"),
        ({"a.md": copy_of("b.md", "x\n"), "b.md": '~~~md file="a.md"\nx\n~~~\n'}, "a.md:1 -> b.md:1"),
        ({"a.md": marked(copy_of("a.md", "x\n", region="part"))}, "a.md:2 -> a.md:2"),
    ],
)
def test_a_cycle_is_named_and_its_pages_are_left_alone(folder, pages, cycle):
    pages = {page: text + STALE for page, text in pages.items()}
    folder.write({"a.py": "new()\n", "other.md": copy_of("a.md", "x\n", 5), **pages})
    status, _, said = folder.arena("--update")
    assert (status, cycle in said, said.count("would hold itself")) == (1, True, len(pages)), said
    assert {page: folder.read(page) for page in pages} == pages
    assert folder.read("other.md") == copy_of("a.md", pages["a.md"], 5)


def test_a_copy_of_a_page_that_is_left_alone_shows_it_as_it_stays(folder):
    inner = STALE + '```py file="gone.py"\n```\n'
    folder.write({"a.py": "new()\n", "z.md": inner, "b.md": copy_of("z.md", "x\n")})
    assert folder.arena("--update")[0] == 1
    assert (folder.read("z.md"), folder.read("b.md")) == (inner, copy_of("z.md", inner))


@pytest.mark.parametrize(
    ("source", "cause"),
    [("~~~\n", "z.md would close the fence on line 4"), (marked("x\n"), 'opens region "part" twice')],
)
def test_an_error_that_only_the_updated_source_shows_leaves_the_page_alone(folder, source, cause):
    outer = STALE + '~~~md file="z.md" region="part"\nx\n~~~\n'
    folder.write({"a.py": "new()\n", "s.txt": source, "b.md": outer, "z.md": marked(copy_of("s.txt", "x\n"))})
    status, _, said = folder.arena("--update")
    assert (status, cause in said, folder.read("b.md")) == (1, True, outer), said


@pytest.mark.parametrize("state", [".arena", "../state"])
def test_a_page_in_a_pinned_checkout_is_left_alone_wherever_the_state_is(folder, state):
    page = f"{state}/worktrees/lib/page.md"
    folder.write({"a.py": "new()\n", "targets/site.toml": "", page: STALE, "own.md": STALE})
    if state != ".arena":
        os.symlink(state, ".arena")
    status, _, said = folder.arena("--update", page, "own.md")
    assert (status, "it is in a pinned checkout" in said) == (1, True), said
    assert (folder.read(page), folder.read("own.md")) == (STALE, FRESH)


def test_a_quote_that_the_update_mends_is_updated_in_the_same_run(folder):
    folder.write({"s.txt": marked("new\n"), "z.md": copy_of("s.txt", "x\n")})
    folder.write({"b.md": copy_of("z.md", "x\n", region="part")})
    assert folder.arena("--update")[0] == 0
    assert folder.read("b.md") == copy_of("z.md", "new\n", region="part")


def test_run_update_refreshes_the_copies_of_the_selected_pages(folder):
    build = (
        '[worktree]\npath = "//"\n\n[[exempt]]\npath = "a.py"\ncode = "generated"\nwhy = "x"\ngate = "none"\n'
    )
    folder.write({"targets/py/BUILD.toml": build, "targets/site.toml": 'pages = ["*.md"]\n'})
    folder.write({"a.py": "new()\n", "a.md": STALE, "b.md": STALE})
    main(["run", "--update"])
    assert (folder.read("a.md"), folder.read("b.md")) == (FRESH, FRESH)
    folder.write({"a.md": STALE, "b.md": STALE.replace("a.py", "b.py"), "b.py": "new()\n"})
    main(["run", "--update", "a.md"])
    assert (folder.read("a.md"), "old()" in folder.read("b.md")) == (FRESH, True)
