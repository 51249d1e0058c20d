"""The live report under `consume`, in Chromium."""

import json
import os
import re

from click.testing import CliRunner
from playwright.sync_api import expect

from streampref.cli.main import main
from tests.kafka.site import mixed, wait_for
from tests.web.browser import chromium, give_token, next_update, texts


def with_a_token_and_no_rest():
    from streampref.web import analyst

    os.environ["STREAMPREF_TOKEN"], analyst._REST_FACTOR = "secret", 0


def test_a_sharded_consumer_s_page_follows_the_topic_and_agrees_with_its_state(site):
    answers = [event for event in mixed(700) if event["type"] == "choice"]
    first, later = answers[:-1], answers[-1] | {"a": "newcomer"}
    site.create(partitions=2)
    site.send(first)
    worker = site.worker("--shards", 2, "--independent-shards", "--http", 0, prepare=with_a_token_and_no_rest)
    url = wait_for(lambda: re.search(r"Serving on (\S+)", worker.log))[1]
    with chromium() as browser:
        page = browser.new_page()
        prompts = give_token(page, "secret")
        page.clock.install()
        page.goto(url)
        assert prompts == ["streampref"]
        next_update(page, page.locator(".totals dd", has_text=str(len(first))))
        site.send([later])
        next_update(page, page.locator("#leaderboard td.name", has_text="newcomer"))
        expect(page.locator("#data")).to_have_text(f"Learned from Kafka topic {site.topic}")
        assert texts(page, ".segments h2") == ["Segments of shard 0", "Segments of shard 1"]
        shown = texts(page, "#leaderboard td.value")
        served = page.request.get(f"{url}/findings", headers={"Authorization": "Bearer secret"}).json()
        worker.terminate()
        next_update(page, page.locator("#stale", has_text="out of date"))

    line = ["inspect", "--json", "--state", str(site.state.path), "--report", str(site.folder / "page.html")]
    saved = json.loads(CliRunner().invoke(main, line, catch_exceptions=False).stdout)
    assert served.items() < saved.items()
    assert shown == [f"{one['score']:.0f}" for one in saved["leaderboard"]]
    assert f"Kafka topic {site.topic}" in (site.folder / "page.html").read_text()
