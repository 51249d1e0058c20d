"""An estimator's state in format 1, restated in the present format."""

from typing import Any

import numpy as np

from streampref.core.codec import dump
from streampref.core.ids import IdTable
from streampref.core.types import State
from streampref.items.admission import NONE_KEY, POOL_KEY
from streampref.items.cells import CELL, hash_cells
from streampref.items.features import empty_encoder
from streampref.items.names import Name, key_of
from streampref.items.weights import no_columns

_CHOICE_KEYS = {
    "homes": "item_rows",
    "quirk": "item_effect",
    "tie_shrug": "tie_lapse",
    "upheaval": "many_changes",
}
_RATING_KEYS = {
    "home": "parent",
    "homes": "parents",
    "doubt": "uncertainty",
    "home_precision": "total_precision",
    "knobs": "hyper",
    "reach": "widening",
    "head": "correction",
    "head_sums": "correction_sums",
    "head_tallies": "correction_tallies",
}
_NO_COLUMN = np.zeros(0, np.int64)
_NO_UNITS = {"features": [], "values": np.zeros(0), "lengths": _NO_COLUMN, "changes": 0}
_NO_WEIGHTS = {"columns": dump(no_columns()), "variances": np.zeros(1), "beliefs": np.zeros((0, 2, 2))}
_NO_FEATURES = {
    "rows": _NO_COLUMN,
    "spans": {"start": _NO_COLUMN, "stop": _NO_COLUMN},
    "entries": {"key": _NO_COLUMN, "value": _NO_COLUMN},
    "names": [],
    "changes": 0,
}


def upgraded(state: State) -> State:
    """Any state in the present format. Pickles have no version, so the keys tell the formats apart."""
    if "registry" in state:
        return state
    if "tables" in state:
        return _ratings(_renamed(state, _RATING_KEYS))
    return _choices(_renamed(state, _CHOICE_KEYS))


def _choices(old: State) -> State:
    if job := old["job"]:
        inputs = job["inputs"]
        features = {"features": _sparse(inputs), "user_features": _sparse(inputs["user_features"])}
        keys = np.unique(inputs["entries"]["key"])
        owners = {"keys": keys, "features": keys, "in_list": np.zeros(len(keys), bool)}
        job = job | {"inputs": inputs | features | _fit(inputs) | {"owners": owners}}
    added = "own_share", "own_share_evidence", "exposure", "exposure_evidence"
    calibration = old["calibration"] | dict.fromkeys(added, np.zeros(1))
    users = old["history"]["users"]
    users = users | dict.fromkeys(("sharpness_slope", "sharpness_evidence"), np.zeros_like(users["surprise"]))
    due = old["history"]["pool"]["clock"][0] + old["until_tick"]
    return {
        **{name: old[name] for name in ("options", "urgent", "hurry_at")},
        **_registry(old["history"] | {"users": users}, old["catalogue"], old["user_features"]),
        "archive": None,
        "context": {"power": 1.0, "evidence": 0.0},
        "layout": old | _fit(old) | {"weights": _NO_WEIGHTS["beliefs"], "calibration": calibration},
        "refresher": {"count": old["refreshes"], "next_start": old["refresh_at"], "due": due, "running": job},
    }


def _ratings(old: State) -> State:
    tables, (count, encoded_changes, next_start, due) = old["tables"], old["schedule"]
    history, items = tables["users"], dict.fromkeys(tables["users"]["users"], _NO_COLUMN)
    if "items" in tables:  # centred on items, whose histories had a pool of events to themselves
        items = tables["items"]["users"]
        history = tables["items"] | {"ids": history["ids"], "users": history["users"]}
    if old["running"]:  # its sums are of another kind now, so it starts again
        next_start = 0
    clock = history["pool"]["clock"]
    tuning = old["tuner"] | {"drifting": old["options"]["window"] is not None}
    others = {"encoded_changes": encoded_changes, "tuning": tuning, "item_histories": items}
    return {
        "options": old["options"],
        "context": {"left": 0.0, "whole": 0.0},
        **_registry(history, tables["catalogue"], _NO_FEATURES),
        "layout": _watched(tables | tables["arrays"] | others | {"rule": old["rule"]}, clock),
        "refresher": {"count": count, "next_start": next_start, "due": due, "running": None},
    }


def _watched(layout: State, clock: np.ndarray) -> State:
    """With nothing odd seen so far, and no features of users."""
    scale, zero, rows = layout["scale"], np.zeros(1), len(layout["subjects"]["born"])
    runs = dict.fromkeys(
        ["rare_odds", "run_mean", "run_variance", "run_count", "apart", "weighed"], np.zeros(rows)
    )
    fields = scale["fields"] | {"code": zero + np.inf, "since": zero, "changes": zero}
    eras = dict.fromkeys(["until", "centre", "spread"], np.zeros(8))
    counters = ["suspicion", "suspect_since", "sorted", "ordered_share", "last_parent", "stays", "returns"]
    return layout | {
        "subjects": layout["subjects"] | runs | {"last": np.full(rows, np.nan)},
        "scale": scale | {"fields": fields, "eras": eras},
        "hyper": layout["hyper"] | {"unordered": zero, "remeasure": zero},
        "watch": dict.fromkeys(counters, zero) | {"usual_share": zero + 1, "judged": clock},
        "moves": np.zeros((2, 2)),
        "weighing": {"columns": dump(no_columns()), "weights": np.zeros((0, 2, 2)), "centre": zero},
        "owner_encoder": dump(empty_encoder()),
        "owner_effects": np.zeros((0, layout["vectors"].shape[1])),
    }


def _registry(history: State, catalogue: State, user_features: State) -> State:
    variants = _renamed(catalogue["profiles"], {"home": "item_row", "parent": "item_row"})
    rows = _keyed(catalogue["ids"], variants, catalogue["features"])
    parts = {"history": history, "catalogue": rows | {"variants": variants, "evicted_variants": 0}}
    registry = parts | {"user_features": _store(user_features), "units": _NO_UNITS, "context": None}
    return {"registry": registry, "item_features": _store(catalogue["features"])}


def _keyed(old_ids: State, variants: State, features: State) -> State:
    """A variant had a hash of its features for an id."""
    ids, keys = IdTable(0), np.zeros(len(variants["item_row"]), np.int64)
    ids.restore(old_ids)
    cells = np.zeros(len(features["entries"]["key"]), CELL)
    cells["key"], cells["value"] = features["entries"]["key"], features["entries"]["value"]
    bounds = (features["spans"][bound].tolist() for bound in ("start", "stop"))
    spans = dict(zip(features["rows"].tolist(), map(slice, *bounds), strict=True))
    for row in np.flatnonzero((variants["item_row"] > 0) & ~variants["named"]).tolist():
        if ids.ids[row] not in (NONE_KEY, POOL_KEY):
            own, item_row = cells[spans.get(row, slice(0))], int(variants["item_row"][row])
            ids.ids[row], keys[row] = "", hash_cells(own, len(own), 0 if item_row == row else item_row, 0)
    return {"ids": ids.to_state(), "keys": keys}


def _store(old: State) -> State:
    """Only the rows that had features were listed."""
    spans = {bound: np.zeros(old["rows"].max(initial=-1) + 1, np.int64) for bound in old["spans"]}
    for bound, column in spans.items():
        column[old["rows"]] = old["spans"][bound]
    names = [[name, "number" if label is None else "label", label] for name, label in old["names"]]
    names.sort(key=lambda name: key_of(Name._make(name)))
    keys = np.array([key_of(Name._make(name)) for name in names], np.int64)
    entries = {"name": np.searchsorted(keys, old["entries"]["key"]), "value": old["entries"]["value"]}
    return {"spans": [_without_base(spans)], "entries": entries, "names": names, "changes": [old["changes"]]}


def _sparse(old: State) -> State:
    return {"spans": _without_base(old["spans"]), "entries": old["entries"]}


def _without_base(spans: State) -> State:
    return spans | dict.fromkeys(("base_start", "base_stop"), np.zeros_like(spans["stop"]))


def _fit(old: State) -> State:
    """What a choice model and its running refresh both hold."""
    borrowed = old["borrowed"] or {"item_rows": _NO_COLUMN, "columns": np.zeros((0, 0)), "edition": 0}
    population = old["fitted"]["population"]
    ones = np.ones(len(population["kinds"]))
    population = population | {"relevances": ones, "shown_mean": 0 * ones, "shown_spread": np.diag(0 * ones)}
    fitted = old["fitted"] | {"population": population, "weights": _NO_WEIGHTS, "usual_weight": 1.0}
    return {"borrowed": borrowed, "fitted": fitted}


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {names.get(key, key): _renamed(entry, names) for key, entry in value.items()}
