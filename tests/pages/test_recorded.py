"""Pages recorded from the real renderers: cases/README.md says how to read them."""

import json
import random
from pathlib import Path

import pytest

from arena.pages.named import scan_named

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
