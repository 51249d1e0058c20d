"""The system's Chromium, driven by Playwright, with no way out to the network."""

import os
import shutil
import time
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import Error, expect, sync_playwright

expect.set_options(timeout=60_000)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
REBOUND_NAME = "rebound.test"
"""Another site's name, which this browser takes to mean 127.0.0.1."""


@contextmanager
def chromium():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install Chromium: apt-get install chromium")
    rules = f"--host-resolver-rules=MAP {REBOUND_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[rules, "--disable-quic"])
        yield browser
        browser.close()


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def next_update(page, wanted):
    """Runs the page's installed clock on, a poll at a time, until `wanted` is in the page."""
    deadline = time.monotonic() + 120
    while not wanted.count():
        assert time.monotonic() < deadline, page.inner_text(".live")
        page.clock.run_for(5000)
        for _ in range(30):
            if not wanted.count():
                page.wait_for_timeout(50)


def give_token(page, token):
    """Answers the browser's password prompts as a person would. Gives the list of their realms."""
    session, realms = page.context.new_cdp_session(page), []

    def answer(prompt):
        realms.append(prompt["authChallenge"]["realm"])
        typed = {"response": "ProvideCredentials", "username": "anyone", "password": token}
        session.send(
            "Fetch.continueWithAuth", {"requestId": prompt["requestId"], "authChallengeResponse": typed}
        )

    def proceed(request):
        with suppress(Error):  # the page has gone elsewhere
            session.send("Fetch.continueRequest", {"requestId": request["requestId"]})

    session.on("Fetch.authRequired", answer)
    session.on("Fetch.requestPaused", proceed)
    session.send("Fetch.enable", {"handleAuthRequests": True, "patterns": [{"resourceType": "Document"}]})
    return realms


def cut_or_colliding(page):
    """The texts of the tables that are hidden, leave their cell or the screen, or touch an axis label."""
    return page.evaluate("""() => {
      const bad = [];
      for (const cell of document.querySelectorAll(".estimates :is(td, th):not(.scale)")) {
        const box = cell.getBoundingClientRect();
        if (!box.width || cell.scrollWidth > cell.clientWidth + 1 || box.right > innerWidth) bad.push(cell);
      }
      for (const axis of document.querySelectorAll("th.scale")) {
        const labels = [...axis.querySelectorAll("span")].filter((label) => label.offsetWidth);
        const boxes = labels.map((label) => label.getBoundingClientRect());
        bad.push(...labels.filter((_, at) => at && boxes[at - 1].right + 2 > boxes[at].left));
        if (labels.length < 2) bad.push(axis);
      }
      return bad.map((element) => element.textContent);
    }""")
