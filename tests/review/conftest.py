"""Fixtures of the browser tests."""

import os
import shutil
from pathlib import Path

import pytest
from browsing import VIEWPORT, Reviewer
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
        path = next(filter(None, found), playwright.chromium.executable_path)
        if not Path(path).exists():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("there is no Chromium: install it, or run `playwright install chromium`")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One tab serves all tests, as opening one takes over a second."""
    return browser.new_page(viewport=VIEWPORT)


@pytest.fixture(scope="class")
def reviewer(tab):
    reviewer = Reviewer(tab)
    yield reviewer
    reviewer.leave()


@pytest.fixture(scope="module")
def analysis_cache():
    return {}


@pytest.fixture(scope="class")
def recording(analysis_cache, tmp_path_factory):
    """Calls `build(folder)` once per module, and restores its files on each later call.

    They are restored in place, because a work folder records the paths of its sources and output.
    """

    def restore(build):
        if build not in analysis_cache:
            root = tmp_path_factory.mktemp(build.__name__)
            analysis_cache[build] = root, build(root / "live")
            shutil.copytree(root / "live", root / "saved")
        root, work = analysis_cache[build]
        shutil.rmtree(root / "live")
        shutil.copytree(root / "saved", root / "live")
        return work

    return restore
