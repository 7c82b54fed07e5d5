"""Chromium, restricted to loopback and local files."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import require


@contextmanager
def open_page(**options):
    """Yield a page in a new browser. `options` are those of Playwright's `new_page`."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    require(executable, "Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable).new_page(**options)
        page.route(is_external, lambda route: route.abort())
        yield page


def is_external(url):
    return urlsplit(url).hostname not in (None, "127.0.0.1")


@pytest.fixture
def page():
    with open_page() as page:
        yield page
