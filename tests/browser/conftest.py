import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TIMEOUT_MS = 120_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "install Chromium, and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, the page's own policy blocks something, or another host is asked."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
        )
        context.on(
            "request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url)
        )
        yield context.new_page()
    assert faults == []
