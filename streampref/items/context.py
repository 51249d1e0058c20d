"""How an occasion's features shift the worths of items. Only hashes of their names and labels are kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streampref.core.arrays import grown
from streampref.core.checks import brief, check_features
from streampref.core.codec import dump, load
from streampref.core.errors import EventError
from streampref.core.limits import MAX_CONTEXT_VALUES
from streampref.core.types import Described, State
from streampref.items import context_kernels as kernels
from streampref.items.catalogue import Catalogue
from streampref.items.context_tables import (
    CANDIDATE,
    CANDIDATES,
    COLUMN,
    COUNTS,
    GROUP,
    MOST_COLUMNS,
    PARTS,
    ROW,
    SETS,
    VARIANCES,
    WAYS,
    Tables,
)
from streampref.items.names import Name, entries_of, key_of, names_of
from streampref.items.store import Sparse, lengths_of


def check_context(context: Any, catalogue: Catalogue) -> Described:
    """Features without the missing ones. None is the empty context."""
    if context is None:
        return {}
    if not isinstance(context, dict | Mapping):
        raise EventError(f"the context must be a mapping from names to values, not {brief(context)}")
    try:
        features = catalogue.labelled(check_features(context))
    except EventError as error:
        raise EventError(f"in the context, {error}") from None
    size = sum(len(value) if isinstance(value, tuple) else value is not None for value in features.values())
    if size > MAX_CONTEXT_VALUES:
        raise EventError(f"the context holds {size} values, more than the limit of {MAX_CONTEXT_VALUES}")
    return {name: value for name, value in features.items() if value is not None}


def _keyed(context: Described) -> tuple[np.ndarray, np.ndarray]:
    entries = entries_of(context)
    keys = sorted((key_of(name), key_of(Name(name.feature))) for name in names_of(context))
    return np.array(keys, np.int64).reshape(-1, 2), entries["value"].copy()


class ContextEffects:
    """Rows and item rows are (n,) int64: places in `sparse`, and the catalogue's item rows or 0."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._tables: Tables | None = None

    def shifts(
        self, context: Described, sparse: Sparse, rows: np.ndarray, item_rows: np.ndarray
    ) -> np.ndarray:
        """(n, 2): the mean and the variance of each item's shift from the average context."""
        out, tables = np.zeros((len(rows), PARTS, 2)), self._tables
        if context and tables is not None:
            z, memo = np.zeros((2, PARTS, len(tables.columns))), np.zeros((len(tables.rows), 3))
            kernels.encode(tables, *_keyed(context), z[0])
            kernels.shift(tables, z[0], sparse, np.array([rows, item_rows], np.int64), z[1], memo, out)
        return out[:, 0] + out[:, 1] + out[:, 2]

    def teach(
        self,
        context: Described,
        sparse: Sparse,
        rows: np.ndarray,
        item_rows: np.ndarray,
        pulls: np.ndarray,
        informations: np.ndarray,
    ) -> None:
        """Learn from a log likelihood's slope and minus its curvature in each shift, at what `shifts` gave.

        Items whose pulls sum to zero are taken to compete.
        """
        if not context:
            return
        keys, values = _keyed(context)
        tables = self._with_room(len(rows) + int(lengths_of(sparse.spans[rows]).sum()), len(values))
        z, sums = np.zeros((PARTS, len(tables.columns))), np.zeros((len(tables.rows), 3))
        items, slopes = np.array([rows, item_rows], np.int64), np.array([pulls, informations], float)
        kernels.encode(tables, keys, values, z)
        kernels.teach(tables, z, sparse, items, slopes, sums, np.zeros((4, *tables.scores.shape)))
        kernels.see(tables, keys, values, 0)

    def _with_room(self, new_rows: int, new_columns: int) -> Tables:
        old = self._tables or _blank_tables()
        used_rows, used_columns, *_ = old.counts.item(0)
        rows = grown(old.rows, min(used_rows + new_rows, SETS * WAYS + 1))[: SETS * WAYS + 1]
        width = max(min(used_columns + new_columns, MOST_COLUMNS), len(old.columns))
        if (len(rows), width) != (len(old.rows), len(old.columns)):
            sites = np.zeros((len(rows), 2, width), np.float32)
            sites[: len(old.rows), :, : len(old.columns)] = old.sites
            columns, groups, scores = (
                grown(one, width)[:width] for one in (old.columns, old.groups, old.scores)
            )
            old = old._replace(rows=rows, columns=columns, groups=groups, scores=scores, sites=sites)
        self._tables = old
        return old

    def drop_items(self, item_rows: np.ndarray) -> None:
        if (tables := self._tables) is not None:
            rows = np.flatnonzero(np.isin(tables.rows["key"], item_rows[item_rows > 0]))
            tables.sites[rows], tables.rows["credit"][rows] = 0, 0

    def to_state(self) -> State:
        return {} if self._tables is None else dump(self._tables)

    def restore(self, state: State | None) -> None:
        self._tables = load(Tables, state) if state else None


def _blank_tables() -> Tables:
    return Tables(
        np.array([(1, 0, 0, 0)], COUNTS),
        np.zeros((SETS, WAYS), np.int64),
        np.zeros(1, ROW),
        np.zeros(CANDIDATES, CANDIDATE),
        np.zeros(1, COLUMN),
        np.zeros(1, GROUP),
        np.zeros((1, PARTS, len(VARIANCES))),
        np.zeros((1, 2, 1), np.float32),
    )
