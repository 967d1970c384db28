import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.mark.parametrize("width", [375, 1280])
@pytest.mark.slow
def test_the_page_works_alone_and_offline(browser, full_report, awkward, width, tmp_path):
    alone = tmp_path / "report.html"
    shutil.copy(full_report / "report.html", alone)
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    problems, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(alone.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")

    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    images = page.locator("figure img").evaluate_all(
        "images => images.map(i => [i.checkVisibility(), i.naturalWidth, i.offsetWidth])"
    )
    assert len(images) == len(list(full_report.glob("figures/*.png")))
    assert all(visible and decoded > 500 and shown > 300 for visible, decoded, shown in images)
    assert page.locator("script").count() == 0
    assert awkward in page.locator("header").inner_text()
    for status, count in (("diverged", "1"), ("missing", "2")):
        assert page.locator(f"#{status} b").inner_text() == count
        assert page.locator(f"#{status}").bounding_box()["y"] < 600
