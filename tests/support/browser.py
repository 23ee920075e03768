"""A real Chromium, found on PATH and driven by Playwright. Tests ask for `page`, or `browser` for several users."""

import pytest
from processes import PATIENCE_SECONDS
from programs import program

NO_BACKGROUND_TRAFFIC = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")  # Playwright keeps an event loop running in the main thread for as long as it is open
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *NO_BACKGROUND_TRAFFIC])


@pytest.fixture
def page(browser):
    """A tab without cookies. An uncaught error in its scripts fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert errors == []


def hurry(page):
    """A second passes whenever the page reads its clock. The labelling page takes no answer at a test's pace."""
    page.add_init_script("let ticks = 0; performance.now = () => 1000 * ++ticks")
