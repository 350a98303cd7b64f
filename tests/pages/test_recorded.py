"""Pages recorded from the real renderers: cases/README.md says how to read them."""

import json
import random
from pathlib import Path

import pytest

from arena.config.project import Project, load_project
from arena.config.site import Site
from arena.memo import Memo
from arena.pages.named import scan_named
from arena.pages.scan import scan_pages
from arena.workspace.checkout import locate

CASES = [
    pytest.param(case, id=f"{path.stem}-{case['name']}")
    for path in sorted(Path(__file__).with_name("cases").glob("*.json"))
    for case in json.loads(path.read_bytes())["cases"]
]


@pytest.mark.parametrize("case", CASES)
def test_a_page_shows_what_its_renderer_shows(folder, case):
    folder.write(case["files"])
    status, out, err = folder.arena("--json", "--root", case["root"], case["page"])
    quotes = json.loads(out)
    assert [quote["path"] for quote in quotes] == [quote["path"] for quote in case["quotes"]]
    assert status == case["broken"], err
    # `arena quotes` passes over pages with no sign of a quote, and a run reads them all.
    assert len(scan_named([case["page"]], Path(case["root"])).quotes) == len(quotes)
    if case["broken"]:
        assert all("error" in quote and "text" not in quote for quote in quotes)
        assert all(f"{quote['page']}:{quote['line']}: " in err for quote in quotes)
    elif not case.get("text_not_only_from_file"):
        assert [q["text"] for q in quotes] == [q["text"].removeprefix("\ufeff") for q in case["quotes"]]


@pytest.mark.parametrize("dialects", [(), ("native",), ("pymdownx", "autodoc", "embedme")])
def test_what_a_survey_remembers_of_a_page_changes_no_later_scan(folder, monkeypatch, dialects):
    for module in ("memo", "pages.scan"):
        monkeypatch.setattr(f"arena.{module}.is_settled", lambda signed, now: True)
    folder.write({"plain.md": "```python\nprint(1)\n```\n"})
    pages = {f"{folder.path}/plain.md": folder.path}
    for number, case in enumerate(parameter.values[0] for parameter in CASES):
        folder.write({f"{number}/{name}": text for name, text in case["files"].items()})
        pages[f"{folder.path}/{number}/{case['page']}"] = folder.path
    folder.write({"arena.toml": f"dialects = {list(dialects)}\nsource_root = '3'\n"})
    project = load_project(folder.path)
    memo = Memo(folder.path / "memo.json")
    surveyed = scan_pages(Project(folder.path, Site(), {}), {}, memo, pages, all_dialects=True)
    remembered = scan_pages(project, locate(project), memo, pages)
    assert remembered == scan_pages(project, locate(project), None, pages)
    assert remembered != surveyed
    plain = folder.path / "plain.md"
    assert remembered.documents[plain] is surveyed.documents[plain]


def test_a_bom_and_crlf_change_nothing(folder):
    for number, case in enumerate(parameter.values[0] for parameter in CASES):
        shown = []
        for start, end in (("", "\n"), ("\ufeff", "\r\n")):
            for name, text in case["files"].items():
                lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\n", end)
                folder.write({f"{number}/{name}": start + lines})
            shown.append(folder.quotes("--root", f"{number}/{case['root']}", f"{number}/{case['page']}"))
        assert shown[0] == shown[1]


def test_no_slip_in_a_page_or_its_configuration_is_a_traceback(folder):
    rng = random.Random(1)
    for number, case in enumerate(parameter.values[0] for parameter in CASES):
        for name, text in case["files"].items():
            at = rng.randrange(len(text) + 1)
            slip = rng.choice(["", "\n", "\t", "0", "-", ":", '"', "/", "\\", "[", "}", "$"])
            folder.write({f"{number}/{name}": text[:at] + slip + text[at + rng.randrange(4) :]})
        status, _, err = folder.arena(f"{number}/{case['page']}")
        assert status == 0 or f"{number}/" in err
