"""How an occasion's features shift the worths of items. Only hashes of their names and labels are kept."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streampref.core.arrays import grown, with_room
from streampref.core.checks import brief, check_features, check_lengths, check_list
from streampref.core.codec import dump, load
from streampref.core.errors import EventError
from streampref.core.ids import NOBODY
from streampref.core.jit import BoundArrays
from streampref.core.limits import MAX_ALTERNATIVES, MAX_CONTEXT_VALUES
from streampref.core.types import Described, State, Value
from streampref.items import context_kernels as kernels
from streampref.items import context_tables as layout
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.context_columns import FIXED_POINT
from streampref.items.context_kernels import Located
from streampref.items.context_tables import CHOICES, HABITS, PARTS, USUAL, ContextArrays, Tables
from streampref.items.names import Name, key_of, names_of
from streampref.items.packing import NO_CELLS, pack, pack_plain, words_of
from streampref.items.shown import spelling_of
from streampref.items.store import Sparse
from streampref.items.updates import labelled
from streampref.items.watch import Write

_MOST_ROWS = layout.SETS * layout.WAYS + 1
_HALF_ABSORBED = np.array([0.3, 2.0, 50.0])
"""For each part, a first guess at the answers after which a user's filter holds half of a steady effect."""
_SHARE_PRECISION = 5.0
_NO_KEYS = np.zeros(0, np.int64)
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 2048, 1024
"""Contexts, and the bytes of each one's spelling."""


class Context(dict[str, Value]):
    """Checked. Equal contexts may share one, so it is never changed."""

    __slots__ = ("packed",)
    packed: bytes  # as an item's features are


def _context_of(features: Described, packed: bytes | None = None) -> Context:
    context = Context(features)
    context.packed = packed or pack(features)
    return context


NO_CONTEXT = _context_of({}, NO_CELLS)
_remembered: dict[tuple[bytes, frozenset[str]], Context] = {}


def check_context(context: Any, catalogue: Catalogue) -> Context:
    """Features without the missing ones. None is the empty context. Most streams have few, over and over."""
    if context is None:
        return NO_CONTEXT
    categorical = catalogue.categorical
    if type(context) is dict and 0 < len(context) <= MAX_CONTEXT_VALUES:
        if known := _remembered.get(key := (spelling_of(context), categorical)):
            return known
        if 0 < len(key[0]) <= _LONGEST_REMEMBERED and (packed := pack_plain(features := context.copy())):
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            known = _remembered[key] = relabelled(_context_of(features, packed), catalogue)
            return known
    return _checked(context, categorical)


def relabelled(context: Context, catalogue: Catalogue) -> Context:
    """One that was checked for another catalogue."""
    features = labelled(context, catalogue.categorical)
    return context if features is context else _context_of(features)


def words_in(contexts: Iterable[Context]) -> np.ndarray:
    """As kernels take one, or one after another."""
    return words_of([context.packed for context in contexts])


def _checked(context: Any, categorical: frozenset[str]) -> Context:
    if not isinstance(context, dict | Mapping):
        raise EventError(f"the context must be a mapping from names to values, not {brief(context)}")
    try:
        features = labelled(check_features(context), categorical)
    except EventError as error:
        raise EventError(f"in the context, {error}") from None
    size = sum(len(value) if isinstance(value, tuple) else value is not None for value in features.values())
    if size > MAX_CONTEXT_VALUES:
        raise EventError(f"the context holds {size} values, more than the limit of {MAX_CONTEXT_VALUES}")
    return _context_of({name: value for name, value in features.items() if value not in (None, ())})


def check_contexts(contexts: Any, count: int, catalogue: Catalogue) -> list[Context] | None:
    """A column of `count` contexts, or None if all are empty."""
    if contexts is None:
        return None
    checked = [check_context(one, catalogue) for one in check_list(contexts, "contexts")]
    check_lengths(events=range(count), contexts=checked)
    return checked if any(checked) else None


def locate(catalogue: Catalogue, items: Sequence[Shown]) -> Located:
    """Any items, known or not."""
    item_rows = np.array([catalogue.ids.find(item.id) for item in items], np.int64)
    if [item for item in items if item.features]:
        sparse = catalogue.peek_many(items)[1]
        return Located(sparse, np.arange(len(items)), item_rows)
    return locate_rows(catalogue, item_rows)


def locate_rows(catalogue: Catalogue, item_rows: np.ndarray) -> Located:
    rows = catalogue.variants["current"][item_rows].astype(np.int64)
    return Located(catalogue.features.sparse, rows, item_rows)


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

    def shifts(
        self,
        context: Context,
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
            items = _for_kernel(sparse, rows, item_rows)
            self._bound.call(kernels.shift, words_in([context]), user, items, skipped, out)
        return out

    @property
    def arrays(self) -> ContextArrays:
        """For a kernel that only reads them, or that asks `has_room` before it teaches."""
        return (self._bound or self.with_room(0)).arrays

    def run(self, count: int, learn_from: Callable[[int], int]) -> None:
        """Run a kernel over `count` events. It returns the first for which `has_room` has said no."""
        done = 0
        while (done := learn_from(done)) < count:
            self.with_room(*self.arrays.wanted.tolist())

    def with_room(self, new_columns: int, user: int = NOBODY) -> BoundArrays[ContextArrays]:
        """For a kernel that may teach a context of so many values."""
        bound = self._bound
        old = bound.arrays.tables if bound else _blank_tables()
        needed, width = old.counts.item(0)[1] + new_columns + self.with_constant, len(old.columns)
        if not bound or (needed > width and width < layout.MOST_COLUMNS) or user >= len(old.answers):
            rows, width = old.counts["rows"].item(), max(min(needed, layout.MOST_COLUMNS), width)
            by_column = {name: grown(getattr(old, name), width)[:width] for name in _BY_COLUMN}
            answers = grown(old.answers, user + 1)
            sites, habits = _widened(old.sites[:rows], rows, width), _widened(old.habits, len(answers), width)
            bound = self._bound = _bound(
                old._replace(sites=sites, answers=answers, habits=habits, **by_column), self.with_constant
            )
        return bound

    def unknown(self, context: Described) -> list[str]:
        """The names that have no effect to look up, since their values have not come often enough."""
        known = set(self._column_keys())
        return [
            name for name, value in context.items() if known.isdisjoint(map(key_of, names_of({name: value})))
        ]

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
            keys = tables.rows["key"][: tables.counts["rows"].item()]
            rows = np.flatnonzero(np.isin(keys, item_rows[item_rows > 0]))
            tables.sites[rows], tables.rows["credit"][rows] = 0, 0

    def drop_users(self, users: np.ndarray) -> None:
        if tables := self._tables:
            users = users[users < len(tables.answers)]
            tables.habits[users], tables.answers[users] = 0, 0

    def join_users(self, source: int, target: int) -> None:
        """The target takes on the source's habits, in proportion to their answers."""
        if (tables := self._tables) and source < len(tables.answers) and tables.answers[source]:
            tables, both = self.with_room(0, target).arrays.tables, [source, target]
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
        if not ((tables := self._tables) and tables.counts["taught"].item()):
            return {}
        rows, users = tables.counts["rows"].item(), np.flatnonzero(tables.answers).max(initial=0) + 1
        used = {"rows": rows, "sites": rows, "answers": users, "habits": users}
        return dump(tables._replace(**{name: getattr(tables, name)[:end] for name, end in used.items()}))

    def restore(self, state: State | None) -> None:
        self._bound = _bound(load(Tables, state), self.with_constant) if state else None


_BY_COLUMN = "columns", "groups", "scores", "choices"


def _for_kernel(sparse: Sparse, rows: np.ndarray, item_rows: np.ndarray) -> Located:
    return Located(sparse, np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(item_rows, np.int64))


def _widened(array: np.ndarray, length: int, width: int) -> np.ndarray:
    """A copy of (rows, 2, columns), padded with zeros."""
    wider = np.zeros((length, 2, width), array.dtype)
    wider[: len(array), :, : array.shape[2]] = array
    return wider


def _bound(tables: Tables, with_constant: bool) -> BoundArrays[ContextArrays]:
    """With all the rows that there can be, which take no memory until they are written."""
    used, width = tables.counts["rows"].item(), len(tables.columns)
    rows, sites = (with_room(one[:used], _MOST_ROWS) for one in (tables.rows, tables.sites))
    (z, habit, priors), (memo, sums) = np.zeros((3, PARTS, width)), np.zeros((2, _MOST_ROWS, 3))
    return BoundArrays(
        ContextArrays(
            tables=tables._replace(rows=rows, sites=sites),
            occasion=np.zeros((1 + HABITS, width)),
            given=np.zeros(width, bool),
            z=z,
            habit=habit,
            priors=priors,
            memo=memo,
            sums=sums,
            trial=np.zeros((4, width, PARTS, CHOICES)),
            slopes=np.zeros((2, MAX_ALTERNATIVES + 1)),
            work=np.zeros((MAX_ALTERNATIVES + 1, 2)),
            wanted=np.zeros(2, np.int64),
            with_constant=with_constant,
        )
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
