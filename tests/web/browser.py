"""The system's Chromium, driven by Playwright, with no way out to the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
REBOUND_NAME = "rebound.test"
"""Another site's name, which this browser takes to mean 127.0.0.1."""


@contextmanager
def chromium():
    rules = f"--host-resolver-rules=MAP {REBOUND_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[rules, "--disable-quic"])
        yield browser
        browser.close()
