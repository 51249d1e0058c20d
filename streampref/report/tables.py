"""The report as flat tables, for `export`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from itertools import chain
from typing import Any

from streampref import __version__
from streampref.choices import HPref
from streampref.learner import Learner
from streampref.report.findings import Findings, choice_models
from streampref.report.report import Report
from streampref.report.spreadsheets import Rows
from streampref.report.survey import SurveyFindings, level_of

_Table = Iterator[Sequence[Any]]


def about(report: Report) -> Rows:
    survey = report.findings.survey
    facts = {
        "categories by": report.findings.by,
        "price": survey.price,
        "no willingness to pay": survey.why_no_price,
        "logit factor": survey.logit_factor,
    }
    return [
        *(["data", name] for name in report.data),
        ["events", report.events],
        *([name, value] for name, value in facts.items() if value),
        ["taken", report.taken.strftime("%Y-%m-%d %H:%M:%S UTC")],
        ["version", f"streampref {__version__}"],
    ]


def tables_of(report: Report, learners: Sequence[Learner], recommendations: Rows) -> dict[str, Rows]:
    """Those that have rows, by file name. `learners` are the report's own."""
    found = report.findings
    tables = _of_findings(found) | {
        "segments": _segments(report),
        "segment_profiles": _segment_profiles(report),
        "user_worths": _user_worths(report, learners),
        "recommendations": iter(recommendations),
    }
    tables |= {f"{name}_by_category": _by_category(found, name) for name in _of_findings(found)}
    begun = {name: (next(rows), next(rows, None), rows) for name, rows in tables.items()}
    return {f"{name}.csv": chain([head, first], rest) for name, (head, first, rest) in begun.items() if first}


def _of_findings(found: Findings) -> dict[str, _Table]:
    return {
        "leaderboard": _leaderboard(found),
        "controls": _controls(found),
        "part_worths": _part_worths(found.survey),
        "importances": _importances(found.survey),
        "willingness_to_pay": _willingness_to_pay(found.survey),
        "top_rated": _top_rated(found),
        "position_bias": iter([("slot", "odds"), *enumerate(found.position_bias, 1)]),
    }


def _by_category(found: Findings, name: str) -> _Table:
    """Each category's table, one below another. A table's optional columns come last."""
    tables = {value: _of_findings(one.findings)[name] for value, one in found.categories.items()}
    headings = max(map(next, tables.values()), key=len, default=())
    yield "category", *headings
    for value, rows in tables.items():
        yield from ((value, *row, *[None] * (len(headings) - len(row))) for row in rows)


def _controls(found: Findings) -> _Table:
    yield "control", "points", "low", "high"
    for name, effect in found.controls.items():
        yield name, *astuple(effect)


def _leaderboard(found: Findings) -> _Table:
    yield "group", "rank", "item", "score", "low", "high", "best_rank", "worst_rank", "answers"
    for group in found.groups():
        for place, one in enumerate(group, 1):
            figures = one.score, one.low, one.high, one.best_rank, one.worst_rank, one.count
            yield one.group, place, str(one.item), *figures


def _part_worths(survey: SurveyFindings) -> _Table:
    spreads = ["spread", "spread_low", "spread_high"] * bool(survey.taste_spreads)
    yield "attribute", "level", "worth", "low", "high", *spreads
    for name, worth in survey.part_worths.items():
        spread = (
            astuple(survey.taste_spreads[name]) if name in survey.taste_spreads else [None] * len(spreads)
        )
        yield *_names(survey, name), *astuple(worth), *spread


def _importances(survey: SurveyFindings) -> _Table:
    yield "attribute", "importance", "low", "high"
    for attribute, share in survey.importances.items():
        yield attribute, *astuple(share)


def _willingness_to_pay(survey: SurveyFindings) -> _Table:
    yield "attribute", "level", "willingness_to_pay", "low", "high"
    for name, worth in survey.willingness_to_pay.items():
        yield *_names(survey, name), *astuple(worth)


def _segments(report: Report) -> _Table:
    names = list(report.findings.survey.part_worths)
    headings = "segment", "users", "share", "kind", "none_share", "top_items", "favoured_items"
    yield *["shard"] * report.sharded, *headings, *names
    for shard, segments in report.findings.segments.items():
        for one in segments:
            kind = "found" if one.found else "slice" if segments[1:] else "everyone"
            items, worths = map(_listed, (one.top_items, one.favoured_items)), map(one.part_worths.get, names)
            yield (
                *[shard] * report.sharded,
                one.label,
                one.size,
                one.share,
                kind,
                one.none_share,
                *items,
                *worths,
            )


def _segment_profiles(report: Report) -> _Table:
    yield *["shard"] * report.sharded, "segment", "user_feature", "mean", "mean_of_all"
    for shard, segments in report.findings.segments.items():
        for one in segments:
            for name, means in one.user_features.items():
                yield *[shard] * report.sharded, one.label, name, *means


def _user_worths(report: Report, learners: Sequence[Learner]) -> _Table:
    names = list(report.findings.survey.part_worths)
    yield "user", *["shard"] * report.sharded, "segment", *names
    for shard, model in choice_models(dict(zip(report.timelines, learners, strict=True))).items():
        if isinstance(model, HPref):  # a pooled model has no user's own
            found = model.user_worths()
            for user, segment, means in zip(found.users, found.segments, found.means, strict=True):
                worths = dict(zip(found.names, means.tolist(), strict=True))
                yield str(user), *[shard] * report.sharded, segment, *map(worths.get, names)


def recommendations_of(learners: Sequence[Learner], top: int) -> _Table:
    """What `recommend` gives each user now. Only one user's rows exist at a time."""
    yield "user", "rank", "item", "score"
    for learner in learners:
        if top and learner.recommend(None, 1):  # a survey's alternatives have no ids
            for user in _users_of(learner):
                for place, (item, score) in enumerate(learner.recommend(user, top, scores=True), 1):
                    yield str(user), place, str(item), score


def _users_of(learner: Learner) -> Iterator[Any]:
    """Each once, whichever models know them."""
    tables = [one._model.registry.users for one in reversed(learner._models())]
    for at, table in enumerate(tables):
        for user in table.ids:
            if user is not None and not any(earlier.find(user) for earlier in tables[:at]):
                yield user


def _names(survey: SurveyFindings, name: str) -> tuple[str, str]:
    return survey.effects[name].attribute, level_of(survey.effects[name])


def _top_rated(found: Findings) -> _Table:
    yield "rank", "item", "rating"
    for place, (item, rating) in enumerate(found.top_rated, 1):
        yield place, str(item), rating


def _listed(items: Iterable[Any]) -> str:
    return " | ".join(map(str, items))
