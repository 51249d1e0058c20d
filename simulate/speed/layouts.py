"""A workload as the table that a user would have."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from simulate.speed.workloads import UPDATES, Workload
from streampref.simulation.shop import Event


def has_table(workload: Workload) -> bool:
    """Tables of ratings, interactions and rankings hold no features."""
    return workload.form != "inline" or workload.kind not in ("rating", "interaction", "ranking")


def catalogue(workload: Workload) -> pd.DataFrame:
    return pd.DataFrame([{"item": item, **features} for item, features in workload.catalogue.items()])


def _cells(item: Any, column: str = "item", suffix: str = "") -> dict[str, Any]:
    if not isinstance(item, dict):
        return {column: item}
    return {column if name == "id" else name + suffix: value for name, value in item.items()}


def _rows(number: int, event: Event) -> Iterator[dict[str, Any]]:
    match event["type"]:
        case "choice":
            yield _cells(event["a"], "a", "_a") | _cells(event["b"], "b", "_b") | {"choice": event["choice"]}
        case "pick":
            for item in event["among"]:
                flag = (item == event["chosen"]) - (item == event.get("worst"))
                yield {"task": number, "chosen": flag} | _cells(item)
        case "ranking":
            for rank, item in enumerate(event["items"], 1):
                yield {"task": number, "rank": rank} | _cells(item)
        case "page":
            for position, item in enumerate(event["shown"], 1):
                clicked = int(item in event["clicked"])
                yield {"page": number, "position": position, "clicked": clicked} | _cells(item)
        case _:
            yield {name: event[name] for name in ("item", "rating", "kind") if name in event}


def table(workload: Workload) -> tuple[pd.DataFrame, list[str]]:
    """With the options that `replay` needs for it."""
    kind, events = workload.kind, workload.events
    if kind in UPDATES:
        return pd.DataFrame([{kind: event[kind], **event["features"]} for event in events]), []
    rows = []
    for number, event in enumerate(events):
        context = {f"context.{name}": value for name, value in event.get("context", {}).items()}
        rows += [{"user": event["user"], **row, **context} for row in _rows(number, event)]
    if kind == "page" and workload.form == "inline":  # a log's other columns are features only if named
        features = (f"{name}={name}" for name in events[0]["shown"][0] if name != "id")
        return pd.DataFrame(rows), ["--columns", ",".join(features)]
    return pd.DataFrame(rows), []
