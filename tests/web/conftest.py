"""A real server on loopback for the test's workspace, and the parties that talk to it."""

import shutil
from contextlib import ExitStack

import pytest

from tests.support.dashboard import CHROMIUM_FLAGS, Site


@pytest.fixture
def site(workspace):
    with ExitStack() as stack:
        yield Site(workspace, stack)


@pytest.fixture
def api(site):
    return site.client(site.token("admin", admin=True))


@pytest.fixture
def forms(site):
    return site.forms()


@pytest.fixture(scope="module")
def chromium():
    # Not for the session: while Playwright runs, this thread counts as being in an event loop.
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(chromium, site):
    """A tab that followed the one-time link. A script error or a CSP violation fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    context = chromium.new_context(base_url=site.url)
    context.set_default_timeout(60_000)
    complaints = []
    context.on("weberror", lambda failure: complaints.append(failure.error))
    context.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
    page = context.new_page()
    page.goto(site.link)
    yield page
    context.close()
    assert not complaints
