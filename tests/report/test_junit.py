from pathlib import Path
from xml.etree import ElementTree

import xmlschema
from hypothesis import given
from hypothesis import strategies as st

from arena.report.junit import to_junit
from arena.report.model import Entry, Report
from arena.result import Code, Finding, Result, Severity, Status

SCHEMA = xmlschema.XMLSchema(Path(__file__).with_name("junit.xsd"))
TEXT = st.text(
    st.characters(exclude_categories=()) | st.sampled_from('\x00\x1b\r\n<&"\ufffe\udcff'), max_size=12
)
RESULTS = st.builds(
    Result,
    status=st.sampled_from(Status),
    code=st.sampled_from(Code),
    reason=TEXT,
    seconds=st.floats(0, 10**6),
    output=TEXT,
    findings=st.lists(
        st.builds(Finding, severity=st.sampled_from(Severity), message=TEXT, diff=TEXT), max_size=2
    ),
    panes=st.dictionaries(TEXT, TEXT, max_size=2),
)
ENTRIES = st.lists(
    st.builds(Entry, TEXT, RESULTS, TEXT, st.booleans(), st.just(()), quotes=st.just(())),
    max_size=3,
    unique_by=lambda e: e.name,
)


def valid(data):
    root = ElementTree.fromstring(data)
    SCHEMA.validate(root)
    for suite in (root, *root):
        assert int(suite.get("tests")) == len(suite.findall(".//testcase"))
        assert int(suite.get("failures")) == len(suite.findall(".//failure"))
    return root


def test_every_artifact_and_quote_is_a_case_and_only_a_pass_looks_like_one(shown):
    root = valid(shown.junit.read_bytes())
    cases = {case.get("name"): case[0] for case in root.iter("testcase")}
    assert [suite.get("name") for suite in root][-4:] == ["go", "sh", "zig", "project"]
    assert len([name for name in cases if name.startswith("arena:")]) == 86
    assert (cases["docs/start.md:3"].tag, cases["docs/capture.md:3"].tag) == ("system-out", "failure")
    assert cases["arena:sh-hello"].tag == "system-out"
    assert cases["arena:sh-next"].tag == cases["arena:zig-z1"].tag == "skipped"
    assert cases["arena:zig-z1"].get("message").endswith("no-such-zig; install it")
    assert cases["arena:go-g7"].get("type") == "prepare-failed"
    assert "registry is down" in cases["arena:go-g7"].text
    assert "]]></failure>" in cases["arena:sh-noisy"].text


@given(ENTRIES, st.lists(TEXT, max_size=1))
def test_any_report_is_valid_and_has_a_failure_exactly_if_it_failed(entries, problems):
    report = Report(entries=tuple(entries), problems=tuple(problems))
    assert (valid(to_junit(report).encode()).get("failures") == "0") == report.ok


def test_an_empty_selection_is_one_skipped_case():
    [case] = valid(to_junit(Report(notes=("nothing has changed",))).encode()).iter("testcase")
    assert (case.get("name"), case.findtext("skipped")) == ("the run", "nothing has changed")


def test_the_schema_rejects_a_case_with_no_name(shown):
    root = ElementTree.parse(shown.junit).getroot()
    del root.find(".//testcase").attrib["name"]
    assert not SCHEMA.is_valid(root)
