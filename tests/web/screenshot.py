"""Retakes docs/report.png from the demonstration's simulated diners: `python -m tests.web.screenshot`."""

import tempfile
from pathlib import Path

from streampref.web.dishes import trained_learner
from streampref.web.report import write_report
from tests.web.browser import chromium

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        write_report(trained_learner(), report := Path(folder, "report.html"), data="simulated diners")
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.goto(report.as_uri())
        last = page.locator("#leaderboard").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": last["y"] + last["height"] + 12}
        page.screenshot(path=Path(__file__).parents[2] / "docs" / "report.png", full_page=True, clip=clip)
