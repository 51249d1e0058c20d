"""The report as Prometheus gauges. This needs the http extra."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily as Gauge

from streampref.report.report import Report

_RECENT_STRETCHES = 50
_BASELINES = {"pages": "position", "lists": "popular"}


def gauges(report: Report) -> Iterator[Gauge]:
    yield Gauge("streampref_state_events", "Events learned in the held shards' life.", report.events)
    yield Gauge("streampref_state_rejected", "Events refused in their life.", report.rejected)
    meaning = "Names in controls and categorical that no feature has had."
    yield Gauge("streampref_unmatched_options", meaning, len(report.unmatched_options))
    yield _scores(report, "score", "Prequential scores over the state's whole life.", 1)
    yield _scores(report, "recent_score", "The same over about the last 2% of answers.", _RECENT_STRETCHES)
    scored = Gauge("streampref_scored", "The answers or lists that each score rests on.", labels=["part"])
    for part in report.scored_parts():
        scored.add_metric([part], report.scores[part]["n"])
    yield scored
    for name in ("users", "items"):
        family = Gauge(f"streampref_{name}", f"{name.capitalize()} held.", labels=["model"])
        for model, counts in report.counts.items():
            family.add_metric([model], counts[name])
        yield family


def _scores(report: Report, name: str, meaning: str, stretches: int) -> Gauge:
    """Those of the last of so many stretches."""
    family = Gauge(f"streampref_{name}", meaning, labels=["part", "measure", "model"])
    for part in report.scored_parts():
        for measure, (personal, pooled) in report.curve(part, stretches).measures.items():
            family.add_metric([part, measure, "personal"], personal[-1])
            family.add_metric([part, measure, _BASELINES.get(part, "pooled")], pooled[-1])
    return family
