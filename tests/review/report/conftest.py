# SPDX-License-Identifier: MIT
import os

import pytest

from browser import CHROMIUM, MISSING, open_browser


@pytest.fixture(scope="module")
def tab():
    """Not the session's: Playwright keeps an event loop running, in which other tests cannot start theirs."""
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(MISSING)
    with open_browser() as browser:
        page, trouble = browser.new_page(offline=True), []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        yield page, trouble


@pytest.fixture
def blank_page(tab):
    """Every test also shows that the page logs nothing and asks for nothing."""
    page, trouble = tab
    page.goto("about:blank")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(color_scheme="light")
    trouble.clear()
    yield page
    assert trouble == []
