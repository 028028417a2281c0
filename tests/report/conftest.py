import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """Open a file, and fail the test if the page asks for anything else or reports an error."""
    context = chromium.new_context(offline=True)
    trouble = []

    def open_page(path, width=1280):
        path = path.resolve()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:")) or trouble.append(r.url))
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []
