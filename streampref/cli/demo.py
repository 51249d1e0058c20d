"""`streampref demo`."""

import os
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streampref.cli.common_options import json_option, report_option
from streampref.cli.serving import require_http

if TYPE_CHECKING:
    from streampref.learner import Learner
    from streampref.report.report import Report
    from streampref.simulation import Simulation

_CURVE_ROWS = 10
_BAR_WIDTH = 30
_EVENTS_AT_ONCE = 2000


@click.command("demo", short_help="Learn from a simulated population and show the result.")
@click.option("--events", type=click.IntRange(200), default=6000, show_default=True)
@click.option("--clusters", type=click.IntRange(1, 20), default=3, show_default=True, help="True tastes.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@report_option
@click.option(
    "--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Then answer pairs in a browser."
)
@json_option
def command(
    events: int, clusters: int, seed: int, report: Path | None, port: int | None, as_json: bool
) -> None:
    """Learn from simulated people who choose between pairs of items, and show what was found."""
    from streampref.cli.output import save_page, show_report
    from streampref.report.report import Report
    from streampref.simulation import simulate

    if port is not None:
        require_http()
    stream = simulate("clusters", events, seed, clusters=clusters)
    learner, rate = _learn(stream)
    found = replace(
        Report.of([learner]).with_findings([learner]), data=["a simulated population"], events_per_second=rate
    )
    if as_json:
        show_report(found, as_json)
    else:
        _show(stream, learner, found)
    save_page(found, report)
    if port is not None:
        from streampref.web.demo import serve_demo

        serve_demo(port, os.environ.get("STREAMPREF_TOKEN"))


def _learn(stream: "Simulation") -> tuple["Learner", int]:
    from streampref.cli.progress import progress_bar
    from streampref.core.jit.timing import Stopwatch
    from streampref.learner import Learner

    learner, events, stopwatch = Learner(), iter(stream), Stopwatch()
    with progress_bar() as progress:
        task = progress.add_task("Learning", total=len(stream))
        while block := list(islice(events, _EVENTS_AT_ONCE)):
            with stopwatch.running():
                learner.process_many(block)
            progress.advance(task, len(block))
        learner.refresh()
    return learner, round(learner.events / stopwatch.seconds)


def _show(stream: "Simulation", learner: "Learner", found: "Report") -> None:
    from streampref.cli.output import results, show_sections
    from streampref.report.terminal import headline, score_table, segment_sections, table

    scenario, curve, segments = stream.scenario, found.curve("choices", _CURVE_ROWS), found.findings.segments
    results.print(
        f"{scenario.users} simulated people with {scenario.clusters} hidden taste(s) choose between pairs of "
        f"{scenario.items} items.\nEach choice is predicted first, then learned.\n"
    )
    header = [">choices", ">pooled", ">personal", "personal accuracy, from 50% to 100%"]
    block = "#" if results.options.ascii_only else "█"
    rows = [
        [f"{n:,}", f"{pooled:.1%}", f"{own:.1%}", block * round(2 * (own - 0.5) * _BAR_WIDTH)]
        for n, own, pooled in zip(curve.n, *curve.measures["accuracy"], strict=True)
    ]
    results.print(table("Learning curve: accuracy on the latest choices", header, rows))
    results.print()
    results.print(headline(found))
    show_sections([score_table(found), *segment_sections(found)])
    results.print(
        f"\nFound {len(segments.get(0, []))} cluster(s) where there are {scenario.clusters}.\n"
        f"{_purity(stream, learner):.0%} of the people have the same true taste as most of their cluster."
    )


def _purity(stream: "Simulation", learner: "Learner") -> float:
    model: Any = learner.choices
    tastes: dict[int, Counter[int]] = {}
    for row, taste in enumerate(stream.truth.clusters().tolist()):
        membership = model.membership(f"u{row}")
        tastes.setdefault(max(membership, key=membership.get), Counter())[taste] += 1
    return sum(max(counts.values()) for counts in tastes.values()) / stream.scenario.users
