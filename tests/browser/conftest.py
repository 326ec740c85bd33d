import pytest
from playwright.sync_api import expect

from tests.browser import chromium

expect.set_options(timeout=30_000)


# Playwright keeps an event loop running, which must be gone before another module's tests start.
@pytest.fixture(scope="module")
def browser():
    with chromium.launch() as browser:
        yield browser
