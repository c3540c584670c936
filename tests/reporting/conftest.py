"""One real browser for all the tests of the pages."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.reporting.pages import LAPTOP, wait_until_drawn

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_MILLISECONDS = 120_000


@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens pages offline, with one empty storage. Any script error or request fails the test."""
    context = browser.new_context(offline=True, viewport=LAPTOP)
    context.set_default_timeout(PATIENCE_MILLISECONDS)
    faults = []

    def on_request(request):
        if not request.url.startswith(("data:", "blob:")) and not request.is_navigation_request():
            faults.append(request.url)

    context.on("request", on_request)
    context.on("weberror", lambda event: faults.append(event.error))
    context.on("console", lambda line: line.type == "error" and faults.append(line.text))

    def open_page(path):
        page = context.new_page()
        page.goto(path.as_uri())
        wait_until_drawn(page)
        return page

    yield open_page
    context.close()
    assert faults == []
