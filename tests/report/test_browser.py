import pytest
from playwright.sync_api import sync_playwright

from tests.programs import program
from tests.report.runs import domain, report
from uvr_core.evaluation.overview import CountryRow, fleet_overview
from uvr_core.evaluation.results import Evaluation

MARKUP = """"><script>document.title = 'ran'</script><img src="picture.png">{{ 7 * 7 }}"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture
def page():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        yield browser.new_page(offline=True, viewport={"width": 420, "height": 800})


def test_pages_show_text_as_text_load_nothing_and_fit_a_narrow_pane(page, tmp_path):
    marked = domain(blocks=[MARKUP], warnings=[MARKUP], feature=MARKUP)
    rows = [CountryRow("FIN", "blocked", MARKUP, Evaluation(domains=[marked])), CountryRow("DNK", MARKUP, "", None)]
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for name, html, quotes in [("run", report(tmp_path, [marked], MARKUP), 6), ("fleet", fleet_overview(rows), 3)]:
        path = tmp_path / f"{name}.html"
        path.write_text(html, encoding="utf-8")
        requests.clear()
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("script, img").count() == 0
        assert page.inner_text("body").count(MARKUP) == quotes
        assert page.evaluate("document.documentElement.scrollWidth") == 420
        # A Flyte Deck pastes the page into its own, which these rules must leave alone.
        selectors = page.evaluate("[...document.styleSheets[0].cssRules].flatMap(rule => rule.selectorText.split(','))")
        assert all(selector.strip().startswith(".uvr") for selector in selectors)
