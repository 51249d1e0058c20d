"""The report as tables for a terminal. Users' text stays text."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from streampref.report import figures

if TYPE_CHECKING:  # commands that need no model print through this module too
    from streampref.report.findings import Findings
    from streampref.report.report import Report
    from streampref.report.survey import SurveyFindings

MOST_ROWS = 20
"""Longer tables are whole in --json."""


def printable(text: object) -> str:
    """With control characters escaped, so that an id cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def table(title: str, header: Sequence[str], rows: Sequence[Iterable[object]]) -> Table:
    """A heading that begins with `>` is aligned right."""
    more = f"and {len(rows) - MOST_ROWS:,} more, with --json" if len(rows) > MOST_ROWS else None
    made = Table(
        title=title,
        title_justify="left",
        title_style="bold",
        caption=more,
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        min_width=len(title),
    )
    for heading in header:
        right = heading.startswith(">")
        made.add_column(heading.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows[:MOST_ROWS]:
        made.add_row(*map(printable, row))
    return made


def headline(report: "Report") -> str:
    rate = f", {report.events_per_second:,.0f} a second" if report.events_per_second else ""
    return f"{report.events:,} events learned{rate}; {report.rejected:,} rejected"


def sections(report: "Report") -> Iterator[Table | str]:
    """The scores, and whichever findings the report has. A table may have no rows."""
    found = report.findings
    yield score_table(report)
    yield _list_scores(report.scores, "on a sample of")
    yield _list_scores(report.held_out, "held out:")
    if report.unscored:
        yield report.unscored
    yield from _board(found)
    yield from _survey(found.survey)
    yield from segment_sections(report)
    yield _best_rated(found)
    yield from _recommending(found)
    for value, (answers, own) in list(found.categories.items())[:MOST_ROWS]:
        yield f"{printable(found.by)} = {printable(value)}: {figures.counted(answers, 'answer')}"
        yield from _board(own)
        if own.is_survey():
            yield from _survey(own.survey)
        yield _best_rated(own)
        yield from _recommending(own)
    if len(found.categories) > MOST_ROWS:
        yield f"{len(found.categories) - MOST_ROWS:,} more values of {printable(found.by)} are in --json."


def score_table(report: "Report") -> Table:
    parts = {part: one for part, one in report.scores.items() if part != "lists"} | {
        f"held-out {part}": one for part, one in report.held_out.items() if part not in ("rejected", "lists")
    }
    counts = ["n", *(["ties"] if any(scores.get("ties") for scores in parts.values()) else [])]
    measures = [name for name in figures.MEASURES if any(name in scores for scores in parts.values())]
    rows = [
        [part]
        + [f"{scores[name]:,}" if name in scores else "" for name in counts]
        + [f"{scores[name]:.4f}" if name in scores else "" for name in measures]
        for part, scores in parts.items()
    ]
    header = ["", *(f">{name}" for name in counts), *(f">{figures.MEASURES[name]}" for name in measures)]
    return table("Scores, each predicted before it was learned", header, rows)


def _list_scores(parts: dict[str, Any], which: str) -> Table:
    scores = parts.get("lists", {"n": 0})
    rows = [
        [name, f"{scores[f'{prefix}hit_rate']:.4f}", f"{scores[f'{prefix}ndcg']:.4f}"]
        for name, prefix in (("recommended", ""), ("most popular", "popular_"))
        if scores["n"]
    ]
    title = f"Top 10, {which} {figures.counted(int(scores['n']), 'list')}"
    return table(title, ["", ">hit rate", ">NDCG"], rows)


def _recommending(found: "Findings") -> Iterator[Table]:
    yield table("Shown to a new visitor", [">", "item"], list(enumerate(found.recommended, 1)))
    rows = [[slot, f"{odds:.2f}"] for slot, odds in enumerate(found.position_bias, 1)]
    yield table("Position bias", [">slot", ">odds of a click"], rows if rows[1:] else [])


def _board(found: "Findings") -> Iterator[Table | str]:
    groups = len(found.groups())
    rows = [
        [place, one.item, f"{one.score:.0f}", f"{one.low:.0f} to {one.high:.0f}"]
        + [figures.ranks(one.best_rank, one.worst_rank) * bool(one.count), f"{one.count:,}"]
        + [one.group] * (groups > 1)
        for place, one in enumerate(found.leaderboard, 1)
    ]
    header = [">", "item", ">score", ">95% interval", ">ranks", ">answers"] + [">group"] * (groups > 1)
    yield table("Leaderboard", header, rows)
    if groups > 1:
        yield f"The items fall into {groups:,} groups that were never compared with each other."
    rows = [[name, *figures.estimate(effect)] for name, effect in found.controls.items()]
    yield table("Controls, left out of the scores", ["control", ">points", ">95% interval"], rows)


def _best_rated(found: "Findings") -> Table:
    ratings = [[item, figures.rating(rating)] for item, rating in found.top_rated]
    return table("Best rated, for a new user", ["item", ">rating"], ratings)


def _survey(survey: "SurveyFindings") -> Iterator[Table | str]:
    rows = [[name, *figures.share(worth)] for name, worth in survey.importances.items()]
    yield table("Importances", ["attribute", ">share", ">95% interval"], rows)
    header = ["feature", ">worth", ">95% interval", *[">spread"] * bool(survey.taste_spreads)]
    rows = [
        [survey.title_of(name), *texts][: len(header)] for name, *texts in survey.texts(survey.part_worths)
    ]
    yield table("Part-worths", header, rows)
    rows = [[survey.title_of(name), *texts[:2]] for name, *texts in survey.texts(survey.willingness_to_pay)]
    title = f"Willingness to pay, in the unit of {printable(survey.price)}"
    yield table(title, ["feature", ">would pay", ">95% interval"], rows)
    if survey.why_no_price:
        yield f"There is no willingness to pay: {printable(survey.why_no_price)}."


def segment_sections(report: "Report") -> Iterator[Table | str]:
    from streampref.report.segments import traits

    by_shard = report.findings.segments
    rows = [
        [
            f"{shard}/{one.label}" if report.sharded else one.label,
            f"{one.size:,} ({one.share:.0%})",
            "; ".join(traits(one, report.findings.survey)),
        ]
        for shard, segments in by_shard.items()
        for one in segments
    ]
    label = "shard/segment" if report.sharded else "segment"
    yield table("Segments", [label, ">users", "what sets it apart (and all users' figure)"], rows)
    if any(segments[1:] and not segments[0].found for segments in by_shard.values()):
        yield "These are slices of one crowd: the answers show no separate groups."
