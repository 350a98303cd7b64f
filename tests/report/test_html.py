"""The page, in real Chromium."""

import json

import pytest
from playwright.sync_api import sync_playwright

from tests.report.showcase import fence, small
from tests.toolchains import need

pytestmark = pytest.mark.slow

QUOTES = """() => Object.fromEntries([...document.querySelectorAll("#pages article .row")].map(
    (row) => [decodeURIComponent(row.id).slice("quote-".length), row.querySelector(".badge").innerText]))"""
# The lowest WCAG contrast of any text with the opaque background behind it.
CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
    .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour.startsWith("rgb(") ? colour : behind(element.parentElement);
  };
  return Math.min(...[...document.querySelectorAll("body *")].map((element) => {
    const pair = [getComputedStyle(element).color, behind(element)].map((each) => luminance(each) + 0.05);
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Every visit must load nothing else, and leave the browser with nothing to complain of."""
    surprises, pages = [], []

    def visit(file, fragment="", **options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.on("console", lambda message: surprises.append(message.text))
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("request", lambda request: request.url.startswith(file.as_uri()) or surprises.append(request))
        page.goto(file.as_uri() + fragment)
        return page

    yield visit
    for page in pages:
        page.close()
    assert surprises == []


def test_every_page_and_quote_is_there_with_its_state(shown, visit):
    page = visit(shown.html)
    blocks = json.loads(shown.on_github.stdout)["blocks"]
    assert page.evaluate(QUOTES) == {f"{block['page']}:{block['line']}": block["status"] for block in blocks}
    assert page.locator("#tasks-total").inner_text().split()[:3] == ["Run", "Failed", "in"]
    assert page.locator("#blocks-total").inner_text().split()[:5] == ["Blocks", "11", "on", "5", "pages"]
    assert page.locator(".bare li").all_text_contents() == ["docs/index.md"]
    assert page.title() == "site: failed"


def test_a_quote_leads_to_what_the_server_saw_even_of_a_cached_pass(shown, visit):
    page = visit(shown.html, "#quote-docs/start.md:6")
    page.locator("#pages").get_by_role("link", name="sh-greet").click()
    artifact = page.locator(".row:target")
    assert "cached" in artifact.locator("summary").inner_text()
    assert "wait-for shown" in artifact.inner_text()
    assert artifact.locator(".pane").inner_text() == "good morning"


def test_drift_has_its_diff_and_an_exemption_its_reason_and_gate(shown, visit):
    page = visit(shown.html)
    changes = page.locator("#pages .added, #pages .removed").all_text_contents()
    assert changes == [
        "-tmux split-window -v 'sleep 600'\n",
        "+tmux split-window -h 'sleep 600'\n",
        "-tmux rename-session next\n",
    ]
    text = page.locator("#exemptions").inner_text()
    for part in ("needs-terminal", "It attaches <b>a person</b>.", "nothing runs it", "docs/more, 100%.md:3"):
        assert part in text


def test_what_examples_print_and_pages_quote_stays_text(shown, visit):
    page = visit(shown.html)
    assert page.locator("#forged, img").count() == 0
    assert page.locator("script").count() == 1
    assert "</script><script>document.title='forged'</script>" in page.locator("#failures").text_content()


def test_long_output_opens_at_its_end(shown, visit):
    page = visit(shown.html)
    output = page.locator("#failures pre", has_text="step 30")
    assert not output.is_visible()
    page.locator("#failures summary", has_text="sh-capture").click()
    assert output.evaluate("(pre) => { pre.scrollTop = 1e6; return pre.scrollTop }") == 0
    assert output.evaluate("(pre) => { pre.scrollTop = -1e6; return pre.scrollTop }") < 0


def test_the_filter_narrows_by_state_and_text_and_a_link_gets_past_it(shown, visit):
    page = visit(shown.html)
    page.get_by_role("button", name="failed").click()
    page.get_by_role("searchbox").fill("LAYOUT.md layout.sh")
    assert page.locator(".row:visible").count() == 3
    assert page.locator("h2:visible").all_inner_texts() == ["Failures", "Pages", "Artifacts"]
    page.get_by_role("searchbox").fill("no such words")
    assert page.get_by_text("Nothing matches.").is_visible()
    page.get_by_role("link", name="Exemptions").click()
    assert page.locator("#exemptions .row").is_visible()


def test_every_link_has_one_target(shown, visit):
    counts = (
        "(links) => links.map((a) => document.querySelectorAll('#' + CSS.escape(a.hash.slice(1))).length)"
    )
    assert set(visit(shown.html).locator("a").evaluate_all(counts)) == {1}


def test_it_is_legible_light_and_dark_and_fits_a_phone(shown, visit):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(shown.html, color_scheme=scheme, viewport={"width": 360, "height": 700})
        assert page.evaluate(CONTRAST) >= 4.5
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_it_works_without_scripts(shown, visit):
    page = visit(shown.html, java_script_enabled=False)
    assert "registry is down" in page.locator("#failures").text_content()
    assert not page.locator("#filter").is_visible()


def test_executed_and_missed_lines_are_marked_by_colour_and_by_sign(site, visit):
    script = "# region: r\n# Start.\nif tmux new -d cat; then :; else\n  exit 1\nfi\n# endregion\n"
    small(site).write("targets/sh/a.sh", script)
    site.replace("targets/sh/BUILD.toml", '"off"', '"some"')
    site.write("docs/a.md", fence("a.sh", "r") + "```sh\necho inline\n```\n")
    site.passes("sh-a", "--html", "report.html")
    lines = visit(site.root / "report.html").locator(".source span")
    looks = lines.evaluate_all(
        "(lines) => lines.map((line) => [line.textContent, getComputedStyle(line, '::before').content])"
    )
    assert looks == [
        ["# Start.\n", '"2  "'],
        ["if tmux new -d cat; then :; else\n", '"3 ✓"'],
        ["  exit 1\n", '"4 ✗"'],
        ["fi\n", '"5  "'],
        ["echo inline\n", '"5  "'],
    ]
    colours = lines.evaluate_all("(lines) => lines.map((line) => getComputedStyle(line).backgroundColor)")
    assert len(set(colours)) == 3
