"""From `serve --learn` to Kafka, and two workers behind one address."""

from contextlib import ExitStack

import httpx
import pytest

from streampref.core.errors import StateError
from streampref.web.service import start
from tests.kafka.site import ratings, running, wait_for
from tests.live.conftest import assert_same, post, saved


def test_a_state_carries_on_from_kafka_after_the_rest_of_its_journal(site):
    events = ratings(300)
    post(site.state.path, events[:100])
    post(site.state.path, events[100:200], crash=True)
    site.send(events[200:], partitions=1)
    with pytest.raises(StateError, match=r"POST /events.*--start-from"):
        site.consume()
    site.consume(start_from="earliest")
    assert_same(saved(site.state.path), events)


def test_a_standby_is_live_and_not_ready_until_it_takes_over(site):
    def probes(url):
        return [
            httpx.get(url + path, trust_env=False, timeout=120).status_code for path in ("/live", "/ready")
        ]

    site.send(ratings(10))
    first, second = (site.consumer(until_idle=None) for _ in range(2))
    with ExitStack() as stack:
        urls = [stack.enter_context(start(one, port=0, token="secret")).url for one in (first, second)]
        stack.enter_context(running(first))(lambda: probes(urls[0]) == [200, 200])
        stack.enter_context(running(second))(lambda: second.status()["healthy"])
        assert list(map(probes, urls)) == [[200, 200], [200, 503]]
        first.stop()
        wait_for(lambda: list(map(probes, urls)) == [[200, 503], [200, 200]])
