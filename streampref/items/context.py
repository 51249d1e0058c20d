"""How an occasion's features shift the worths of items. Only hashes of their names and labels are kept."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.checks import brief, check_features, check_lengths, check_list
from streampref.core.codec import dump, load
from streampref.core.errors import EventError
from streampref.core.ids import NOBODY
from streampref.core.jit import BoundArrays
from streampref.core.limits import MAX_CONTEXT_VALUES
from streampref.core.types import Described, State, Value
from streampref.items import context_kernels as kernels
from streampref.items import context_tables as layout
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.context_columns import FIXED_POINT
from streampref.items.context_tables import CHOICES, HABITS, PARTS, USUAL, ContextArrays, Tables
from streampref.items.names import Name, key_of
from streampref.items.store import Sparse, sparse_of
from streampref.items.watch import Write

_MOST_ROWS = layout.SETS * layout.WAYS + 1
_HALF_ABSORBED = np.array([0.3, 2.0, 50.0])
"""For each part, a first guess at the answers after which a user's filter holds half of a steady effect."""
_SHARE_PRECISION = 5.0
_NO_KEYS = np.zeros(0, np.int64)


class _Context(dict[str, Value]):
    @cached_property
    def hashed(self) -> tuple[np.ndarray, np.ndarray]:
        """As kernels take it, with the constant last. Labels bypass the cache of keys."""
        keys, values = [], list[Any]()
        for name, value in self.items():
            feature = key_of(Name(name))
            for place, part in enumerate(value if isinstance(value, tuple) else (value,)):
                if isinstance(part, str):
                    key = key_of.__wrapped__(Name(name, "label", part))
                else:
                    key = key_of(Name(name, "coordinate", place)) if place else feature
                keys.append((key, feature))
                values.append(1.0 if isinstance(part, str) else part)
        return np.array([*keys, (layout.CONSTANT,) * 2], np.int64), np.array([*values, 1.0])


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
    return _Context({name: value for name, value in features.items() if value not in (None, ())})


def check_contexts(contexts: Any, count: int, catalogue: Catalogue) -> list[Described] | None:
    """A column of `count` contexts, or None if all are empty."""
    if contexts is None:
        return None
    checked = [check_context(one, catalogue) for one in check_list(contexts, "contexts")]
    check_lengths(events=range(count), contexts=checked)
    return checked if any(checked) else None


class Located(NamedTuple):
    """Items as `ContextEffects` takes them."""

    sparse: Sparse
    rows: np.ndarray  # (n,) places in `sparse`
    item_rows: np.ndarray  # (n,), and 0 for an item that is unknown or has no id


def locate(catalogue: Catalogue, items: Sequence[Shown]) -> Located:
    """Any items, known or not."""
    item_rows = np.array([catalogue.ids.find(item.id) for item in items], np.int64)
    if any(item.features for item in items):
        sparse = sparse_of([catalogue.peek(item)[2] for item in items])
        return Located(sparse, np.arange(len(items)), item_rows)
    return locate_rows(catalogue, item_rows)


def locate_rows(catalogue: Catalogue, item_rows: np.ndarray) -> Located:
    return Located(catalogue.features.sparse, catalogue.variants["current"][item_rows], item_rows)


class ContextEffects:
    """Takes items as the fields of a `Located`.

    A model whose users' filters learn as if there were no context gives the user's row. The share of the
    effect that such a filter already holds, because the user is usually in that context, is then left out.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.with_constant = False
        """For a model whose pooled fit is not its fit to the average context, as with chances."""
        self._bound: BoundArrays[ContextArrays] | None = None

    @property
    def _tables(self) -> Tables | None:
        return self._bound.arrays.tables if self._bound else None

    def _hashed(self, context: Described) -> tuple[np.ndarray, np.ndarray]:
        keys, values = (context if isinstance(context, _Context) else _Context(context)).hashed
        return (keys, values) if self.with_constant else (keys[:-1], values[:-1])

    def shifts(
        self,
        context: Described,
        sparse: Sparse,
        rows: np.ndarray,
        item_rows: np.ndarray,
        user: int = NOBODY,
        with_controls: bool = True,
    ) -> np.ndarray:
        """(n, 2): the mean and the variance of each item's shift from the average context."""
        out, controls, skipped = np.zeros((len(rows), 2)), self._catalogue.controls, _NO_KEYS
        if context and self._bound:
            if controls and not with_controls:
                names = self._catalogue.features.names
                skipped = np.array([key for key, name in names.items() if name.feature in controls], np.int64)
            items = np.array([rows, item_rows], np.int64)
            self._bound.call(kernels.shift, *self._hashed(context), user, sparse, items, skipped, out)
        return out

    def teach(
        self,
        context: Described,
        sparse: Sparse,
        rows: np.ndarray,
        item_rows: np.ndarray,
        pulls: Any,
        informations: Any,
        user: int = NOBODY,
        weight: float = 1.0,
        times: tuple[int, int] | None = None,
    ) -> None:
        """Learn from a log likelihood's slope and minus its curvature in each shift, at what `shifts` gave.

        Items whose pulls sum to zero are taken to compete. `times` are a clock before and after the answer.
        If it counts those without a context too, a label that is only sometimes sent has an effect.
        """
        if not (context and weight):
            return
        keys, values = self._hashed(context)
        entries = sum(stop - start + end - base for base, end, start, stop in sparse.spans[rows].tolist())
        bound = self._with_room(len(rows) + entries, len(values), user)
        if times is None:
            times = (now := bound.arrays.tables.counts["clock"].item()), now + 1
        items, slopes = np.array([rows, item_rows], np.int64), np.array([pulls, informations], float)
        work = np.zeros((len(rows), 2))
        bound.call(kernels.teach, keys, values, user, sparse, items, slopes, float(weight), times, work)

    def _with_room(self, new_rows: int, new_columns: int, user: int) -> BoundArrays[ContextArrays]:
        old = self._tables or _blank_tables()
        rows, width, *_ = old.counts.item(0)
        rows = min(rows + new_rows, _MOST_ROWS)
        width = max(min(width + new_columns, layout.MOST_COLUMNS), len(old.columns))
        if not self._bound or rows > len(old.rows) or width > len(old.columns) or user >= len(old.answers):
            wider = [(0, 0), (0, 0), (0, width - len(old.columns))]
            sites, habits = (np.pad(one, wider) if wider[2][1] else one for one in (old.sites, old.habits))
            by_column = {name: grown(getattr(old, name), width)[:width] for name in _BY_COLUMN}
            self._bound = _bound(
                old._replace(
                    rows=grown(old.rows, rows)[:_MOST_ROWS],
                    sites=grown(sites, rows)[:_MOST_ROWS],
                    answers=grown(old.answers, user + 1),
                    habits=grown(habits, user + 1),
                    **by_column,
                )
            )
        return self._bound

    def unknown(self, context: Described) -> list[str]:
        """The names that have no effect to look up, since their values have not come often enough."""
        known = self._column_keys()
        keyed = {name: _Context({name: value}).hashed[0][:-1, 0].tolist() for name, value in context.items()}
        return [name for name, keys in keyed.items() if set(keys).isdisjoint(known)]

    def habits_of(self, user: int) -> dict[str, Any]:
        """A user's mean context and their recent one, standardised, by the hash of each name or label."""
        if not ((tables := self._tables) and user < len(tables.answers) and tables.answers[user]):
            return {}
        names = [f"{key % 2**64:016x}" for key in self._column_keys()]
        usual, lately = (
            dict(zip(names, one, strict=False)) for one in (tables.habits[user] / FIXED_POINT).tolist()
        )
        return {"answers": tables.answers.item(user), "usual": usual, "lately": lately}

    def _column_keys(self) -> list[int]:
        tables = self._tables
        return tables.columns["key"][: tables.counts["columns"].item()].tolist() if tables else []

    def drop_items(self, item_rows: np.ndarray) -> None:
        if tables := self._tables:
            rows = np.flatnonzero(np.isin(tables.rows["key"], item_rows[item_rows > 0]))
            tables.sites[rows], tables.rows["credit"][rows] = 0, 0

    def drop_users(self, users: np.ndarray) -> None:
        if tables := self._tables:
            users = users[users < len(tables.answers)]
            tables.habits[users], tables.answers[users] = 0, 0

    def join_users(self, source: int, target: int) -> None:
        """The target takes on the source's habits, in proportion to their answers."""
        if (tables := self._tables) and source < len(tables.answers) and tables.answers[source]:
            tables, both = self._with_room(0, 0, target).arrays.tables, [source, target]
            answers = tables.answers[both].astype(int)
            tables.habits[target] = np.average(tables.habits[both], 0, answers)
            tables.answers[target] = min(answers.sum(), layout.MOST_ANSWERS)

    def knows(self, feature: str) -> bool:
        """Whether contexts have had a feature of this name, with a value that came back."""
        return bool((tables := self._tables) and key_of(Name(feature)) in tables.groups["key"])

    def restatement(self, feature: str) -> list[Write]:
        """For a change in the unit of an item's number. Standardised anew, it has the same effects."""
        if not (tables := self._tables):
            return []
        rows = np.flatnonzero(tables.rows["key"] == key_of(Name(feature)))
        return [(tables.rows[name], rows, 0) for name in ("count", "sized", "run")]

    def to_state(self) -> State:
        if not (tables := self._tables):
            return {}
        rows, users = tables.counts["rows"].item(), np.flatnonzero(tables.answers).max(initial=0) + 1
        used = {"rows": rows, "sites": rows, "answers": users, "habits": users}
        return dump(tables._replace(**{name: getattr(tables, name)[:end] for name, end in used.items()}))

    def restore(self, state: State | None) -> None:
        self._bound = _bound(load(Tables, state)) if state else None


_BY_COLUMN = "columns", "groups", "scores", "choices"


def _bound(tables: Tables) -> BoundArrays[ContextArrays]:
    rows, _, width = tables.sites.shape
    (z, habit, priors), (memo, sums) = np.zeros((3, PARTS, width)), np.zeros((2, rows, 3))
    occasion, trial = np.zeros((1 + HABITS, width)), np.zeros((4, width, PARTS, CHOICES))
    return BoundArrays(
        ContextArrays(tables, occasion, np.zeros(width, bool), z, habit, priors, memo, sums, trial)
    )


def _blank_tables() -> Tables:
    absorbed = np.zeros((layout.STAGES, HABITS, PARTS, 2))
    answers = 1.5 * 2.0 ** np.arange(layout.STAGES)[:, None] - 0.5
    absorbed[:, USUAL, :, 0], absorbed[..., 1] = answers / (answers + _HALF_ABSORBED), _SHARE_PRECISION
    return Tables(
        counts=np.array([(1, 0, 0, 0, 0, 0.0)], layout.COUNTS),
        lookup=np.zeros((layout.SETS, layout.WAYS), np.int64),
        rows=np.zeros(1, layout.ROW),
        candidates=np.zeros(layout.CANDIDATES, layout.CANDIDATE),
        columns=np.zeros(1, layout.COLUMN),
        groups=np.zeros(1, layout.GROUP),
        scores=np.zeros((1, PARTS, CHOICES)),
        choices=np.zeros((1, PARTS), np.int64),
        sites=np.zeros((1, 2, 1), np.float32),
        answers=np.zeros(1, np.uint8),
        habits=np.zeros((1, HABITS, 1), np.int16),
        absorbed=absorbed,
    )
