"""Prometheus metrics: the source's figures as of each scrape, and the service's own answer times."""

import time
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streampref.report.metrics import gauges
from streampref.web.sources import Source
from streampref.web.totals import LiveTotals

_STATUS = {
    "healthy": ("healthy", "1 if /health answers 200."),
    "lag": ("lag_messages", "Kafka messages, or posted requests, that wait."),
    "events_per_second": ("events_per_second", "Messages or posted events, in the last few seconds."),
    "checkpoint_age_seconds": ("checkpoint_age_seconds", "Of the shard that was saved longest ago."),
}
_COUNTERS: dict[str, tuple[str, list[str]]] = {
    "events": ("Events learned.", []),
    "rejected": ("Events refused.", []),
    "answers": ("Answers scored.", ["part"]),
    "evicted_users": ("Idle users dropped to stay under max_users.", ["model"]),
    "evicted_items": ("Idle items dropped to stay under max_items.", ["model"]),
    "evicted_variants": ("Idle sets of features dropped, with the answers that showed them.", ["model"]),
    "scale_changes": ("Changes followed in a feature's unit or in the rating scale.", ["model", "of"]),
    "refreshes": ("Refreshes finished.", ["model"]),
}
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


def registry_of(source: Source, totals: LiveTotals) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_SourceCollector(source, totals))
    ProcessCollector(registry=registry)
    return registry


class _SourceCollector:
    def __init__(self, source: Source, totals: LiveTotals) -> None:
        self._source, self._totals = source, totals

    def collect(self) -> Iterator[Metric]:
        status = self._source.status()
        for key, (name, meaning) in _STATUS.items():
            if status[key] is not None:
                yield Gauge(f"streampref_{name}", meaning, float(status[key]))
        yield from _counters(self._source.totals())
        if (report := self._totals.now()).timelines:
            yield from gauges(report)


def _counters(totals: Mapping[tuple[str, ...], int]) -> Iterator[Metric]:
    families = {
        name: Counter(f"streampref_{name}", meaning, labels=labels)
        for name, (meaning, labels) in _COUNTERS.items()
    }
    for (name, *labels), count in totals.items():
        families[name].add_metric(labels, count)
    yield from families.values()


class Timed:
    """ASGI middleware that counts and times requests. Labels come from the routes, never from the caller."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "streampref_http_request_seconds",
            "From a request's arrival to its answer.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            route = scope["route"].path if "route" in scope else "none"
            self._seconds.labels(route, status).observe(time.perf_counter() - started)
