"""The speeds that the project has set itself, and which rows each is judged on."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import NamedTuple

from simulate.speed.timing import Row
from simulate.tables import verdict


class Bar(NamedTuple):
    """`level` is the least ratio to the peer or the least rate, or else the most seconds by the clock."""

    name: str
    kinds: tuple[str, ...]
    ways: tuple[str, ...]
    level: float
    measure: str = "ratio"
    forms: tuple[str, ...] = ("id",)
    length: str = "long"

    def covers(self, kind: str, form: str, way: str) -> bool:
        return kind in self.kinds and form in self.forms and way in self.ways


BARS = (
    Bar("Pairs of ids, one by one", ("pair",), ("call",), 2),
    Bar("Picks of 4 and 20, `process_pick` and `Learner`", ("pick",), ("call", "learner"), 2),
    Bar("Pairs with inline features", ("pair",), ("call",), 2, forms=("inline",)),
    Bar("Ratings, one by one", ("rating",), ("call",), 3),
    Bar("Replay of CSV", ("pair", "rating"), ("csv",), 2),
    Bar("Replay of JSON Lines", ("pair", "rating"), ("jsonl",), 2),
    Bar("Replay of a million choices, 50 a user", ("pair",), ("csv", "jsonl"), 2, length="huge"),
    Bar("Kafka: choices, picks and pages", ("pair", "pick", "page"), ("kafka",), 2),
    Bar("Interactions", ("interaction",), ("learner",), 2),
    Bar("Pages", ("page",), ("learner",), 2),
    Bar("Items from a table", ("item",), ("frame", "csv"), 500_000, "rate"),
    Bar("`produce`", ("pair", "pick"), ("produce",), 0.8),
    Bar("A predictions topic", ("pair",), ("predictions",), 0.8),
    Bar("A `Learner` that also recommends", ("pair", "pick", "rating"), ("recommending",), 0.75),
    Bar("A command's start", ("start-up",), ("command",), 1, "seconds", ("replay", "inspect"), "short"),
    Bar("The first start", ("first-start",), ("command",), 20, "seconds", ("replay",), "short"),
)


def _judged(bar: Bar, rows: list[Row]) -> tuple[str, str]:
    if bar.measure == "seconds":
        cpu, wall = max((row.ours for row in rows), key=lambda cost: cost.wall)
        return f"{wall:.2f} s; {cpu:.2f} s of CPU", verdict(f"{bar.level} s", wall < bar.level)
    if bar.measure == "rate":
        rate = min(row.rate for row in rows)
        return f"{rate:,.0f} a second", verdict(f"{bar.level:,}", rate >= bar.level)
    ratios = [row.ratio or 0.0 for row in rows]
    mean, lowest = geometric_mean(ratios), min(ratios)
    wall = geometric_mean(row.wall_ratio or 0.0 for row in rows)
    met = mean >= bar.level and lowest >= min(1, bar.level)
    return f"{mean:.2f}×; lowest {lowest:.2f}×; by the clock {wall:.2f}×", verdict(f"{bar.level}×", met)


def verdicts(rows: list[Row]) -> Iterator[list[object]]:
    """For each bar that has any rows. A ratio is their geometric mean, and none may be under 1×."""
    for bar in BARS:
        if its := [
            row for row in rows if bar.covers(row.kind, row.form, row.way) and row.length == bar.length
        ]:
            yield [bar.name, len(its), *_judged(bar, its)]
