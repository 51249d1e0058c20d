"""Every item seen so far, and each set of features with which it was shown.

A row is a *variant*: an item together with one set of features. An item's first row is its *item row*,
where a model keeps what it knows of the item itself. Events refer to variants, so that a later change of
price does not rewrite them. A variant stores only what it does not share with the item's others.
A dict of features with no id is an item named by those features.
"""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.checks import brief, check_features, check_id
from streampref.core.codec import dump, records_from, require_within
from streampref.core.errors import EventError
from streampref.core.ids import NOBODY, IdTable
from streampref.core.limits import MAX_ID_LENGTH
from streampref.core.types import Described, Id, State
from streampref.items.names import entries_of
from streampref.items.pool import FeatureStore


class _Variant(NamedTuple):
    """A row's record. It is written last when the row is taken, and blanked first when it is freed."""

    born: int  # an event of an earlier time refers to an evicted owner of the row
    last_seen: int  # a model's kernel sets this, on the variant and on its item row
    item_row: int  # 0 on a free row
    current: int  # on an item row: the variant that the bare id stands for
    named: bool = False  # an item row that has a user's id
    described: bool = False  # `update` has given it features
    withdrawn: bool = False
    varied: bool = False  # an item row that has had other variants


VARIANT = np.dtype(list(zip(_Variant._fields, ["i8", "i8", "i4", "i4", "?", "?", "?", "?"], strict=True)))
_ROOM = 256

NONE_KEY, _POOL_KEY = "\0none", "\0unnamed"
"""Item rows that are no user's item: "none of these", and that of all items without an id."""


class Shown(NamedTuple):
    """An item as an event or a query gave it, checked."""

    id: Id | None
    features: Described

    def key(self) -> tuple[str, frozenset[Any]]:
        """Equal for items that are `same_as` each other."""
        return str(self.id), frozenset(self.features.items())

    def same_as(self, other: "Shown") -> bool:
        return str(self.id) == str(other.id) and self.features == other.features


def _without_missing(features: Described) -> Described:
    if None in features.values():
        return {name: value for name, value in features.items() if value is not None}
    return features


def as_label(number: float) -> str:
    return str(int(number) if number.is_integer() else number)[:MAX_ID_LENGTH]


class Catalogue:
    """A method that may grow the arrays replaces `variants` or `features.sparse`.

    Items with an id and all other rows have separate limits, so that neither evicts the other.
    """

    def __init__(
        self,
        max_items: int,
        categorical: frozenset[str] = frozenset(),
        controls: frozenset[str] = frozenset(),
        pool_unnamed: bool = False,
    ) -> None:
        """With `pool_unnamed`, items without an id share one item row, and differ by their features alone."""
        self._unnamed = _POOL_KEY if pool_unnamed else None
        self.categorical, self.controls = categorical, controls
        self.ids = IdTable(max_items)
        self.variants = np.zeros(_ROOM, VARIANT)
        self.features = FeatureStore()
        self.evicted_variants = 0

    def __len__(self) -> int:
        """One more than the highest row."""
        return len(self.ids.ids)

    @property
    def variant_room(self) -> int:
        """For rows that are no item with an id: `max_items`, and one more for each item's current variant."""
        return self.ids.limit + len(self.ids.rows) - 2 * self.ids.exempt

    @property
    def room(self) -> int:
        """How many rows of either kind are sure to fit."""
        return min(self.ids.room, self.variant_room)

    def recount(self) -> None:
        self.ids.exempt = len(self.ids) - int(np.count_nonzero(self.variants["named"][: len(self)]))

    def labelled(self, features: Described) -> Described:
        return labelled(features, self.categorical)

    def check(self, item: Any, role: str = "item") -> Shown:
        if not isinstance(item, dict | Mapping):
            return Shown(check_id(item, role), {})
        id_ = item.get("id")
        given = dict(item)
        given.pop("id", None)
        features = _without_missing(self.labelled(check_features(given)))
        if id_ is None and not features:
            raise EventError(f"the {role} has neither an id nor features: {brief(item)}")
        return Shown(None if id_ is None else check_id(id_, role), features)

    def find(self, item: Shown) -> tuple[int, int]:
        """The item row and the variant. Either is `NOBODY` if it has not been seen."""
        id_ = self._unnamed if item.id is None else item.id
        item_row = self.ids.find(id_)
        if not item.features:
            return item_row, self.variants["current"].item(item_row)
        if id_ is not None and item_row == NOBODY:
            return NOBODY, NOBODY
        variant = self.ids.find(
            self._key(item_row, item.features, entries_of(item.features), self._under(item_row))
        )
        return item_row or variant, variant

    def item_rows_of(self, items: Sequence[Shown]) -> np.ndarray:
        """The first of what `find` gives for each, without a look at their features if they have ids."""
        return np.array(
            [self.find(one)[0] if one.id is None else self.ids.find(one.id) for one in items], np.int64
        )

    def peek(self, item: Shown) -> tuple[int, int, np.ndarray]:
        """What `find` gives, and the item's entries in full."""
        item_row, variant = self.find(item)
        if not item.features:
            return item_row, variant, self.features.entries(variant)
        if under := self._under(item_row):
            return item_row, variant, self.features.entries_with(under, item.features)
        return item_row, variant, entries_of(item.features)

    def admit(self, item: Shown, now: int) -> int:
        """The variant of an item in an event after time `now`. It may take up to three new rows."""
        id_ = self._unnamed if item.id is None else item.id
        item_row = NOBODY if id_ is None else self._item_row(id_, now)
        if not item.features:
            return self.variants["current"].item(item_row)
        variant = self._variant(item_row, item.features, now, under := self._under(item_row))
        if item.id is not None and not under:
            # The catalogue knows nothing better of this item than how it was last shown.
            lasting = {name: value for name, value in item.features.items() if name not in self.controls}
            latest = variant if len(lasting) == len(item.features) else self._variant(item_row, lasting, now)
            self.variants["current"][item_row] = latest
        return variant

    def admit_missing(self, ids: Sequence[Any], item_rows: np.ndarray, times: np.ndarray) -> None:
        """Complete the result of `ids.find_many` in place. Each id comes just after its time."""
        missed = self.ids.add_missing(ids, item_rows)[::-1]  # so that an id's first time is written last
        if len(missed):
            rows, new = item_rows[missed], np.zeros(len(missed), VARIANT)
            new["born"] = new["last_seen"] = times[missed]
            new["item_row"], new["current"], new["named"] = rows, rows, True
            self.reserve()
            self.variants[rows] = new

    def update(self, id_: Id, features: Described, available: bool | None, now: int) -> list[int]:
        """Merge features into an item; None removes one. It may take up to two new rows.

        New features describe the item's past events too, while a changed value starts a new variant.
        Returns the rows whose features were rewritten.
        """
        item_row = self._item_row(id_, now)
        self.variants["last_seen"][item_row] = now
        if available is not None:
            self.variants["withdrawn"][item_row] = not available
        if not features:
            return []
        features = {name: None if value == () else value for name, value in features.items()}
        current = self.variants["current"].item(item_row)
        known = self.features.get(current) if self.variants["described"][item_row] else {}
        self.variants["described"][item_row] = True
        new = {name: features[name] for name in features if name not in known} if known else features
        added = _without_missing(new)
        rewritten = self._fill_in(item_row, added) if added else []
        if known or current != item_row:
            before = self.features.get(current)
            if (after := _without_missing({**before, **features})) != before:
                variant = self._variant(item_row, after, now)
                self.variants["current"][item_row] = variant
        return rewritten

    def _fill_in(self, item_row: int, added: Described) -> list[int]:
        """Give each of an item's variants those of the features that it lacks."""
        rows, like = [item_row], NOBODY
        if self.variants["varied"][item_row]:
            rows = self.features.alike(np.flatnonzero(self.variants["item_row"][: len(self)] == item_row))
        for row in rows:
            if row != item_row:
                self._drop_key(row)
            self.features.put(row, {**added, **self.features.get(row)}, like)
            like = row
        return rows

    def _drop_key(self, row: int) -> None:
        """Before its features are rewritten, since the key would no longer say what the variant holds."""
        self.ids.rename(row, f"\0{row}")

    def drop_keys(self) -> None:
        """Before all features are rewritten."""
        variants = self.variants[: len(self)]
        for row in np.flatnonzero((variants["item_row"] > 0) & ~variants["named"]).tolist():
            if self.ids.ids[row] not in (NONE_KEY, _POOL_KEY):
                self._drop_key(row)

    def rename_unnamed(self) -> None:
        """After that, each item that is named by its features alone can be found by its new ones."""
        variants = self.variants[: len(self)]
        for row in np.flatnonzero(
            (variants["item_row"] == np.arange(len(self))) & ~variants["named"]
        ).tolist():
            entries = self.features.entries(row)
            if len(entries) and not self.ids.find(key := self._key(NOBODY, {}, entries)):
                self.ids.rename(row, key)

    def retire_items(self, spared: np.ndarray) -> np.ndarray:
        """Blank the longest idle items but `spared`, each with all its variants, and return the rows."""
        rows = self._idle(self.variants["named"][: len(self)].copy(), spared, self.ids.room)
        self.ids.evicted += len(rows)
        return self._blank(np.flatnonzero(np.isin(self.variants["item_row"][: len(self)], rows)))

    def retire_variants(self, spared: np.ndarray) -> np.ndarray:
        """The same for sets of features that no id stands for now."""
        variants, rows = self.variants[: len(self)], np.arange(len(self))
        owners = variants["item_row"]
        in_use = variants["named"][owners] & ((owners == rows) | (variants["current"][owners] == rows))
        in_use[self.ids.find_many([NONE_KEY, _POOL_KEY])] = True
        rows = self._idle((owners > 0) & ~in_use, spared, self.variant_room)
        self.evicted_variants += len(rows)
        return self._blank(rows)

    def _idle(self, candidates: np.ndarray, spared: np.ndarray, room: int) -> np.ndarray:
        """candidates (rows,) bool is overwritten."""
        candidates[spared] = False
        rows = np.flatnonzero(candidates)
        return self.ids.longest_idle(rows, self.variants["last_seen"][rows], room)

    def _blank(self, rows: np.ndarray) -> np.ndarray:
        self.variants[rows] = np.zeros(1, VARIANT)
        return rows

    def offered(self) -> np.ndarray:
        """The item rows of the items that have an id and are available."""
        variants = self.variants[: len(self)]
        return np.flatnonzero(variants["named"] & ~variants["withdrawn"])

    def _under(self, item_row: int) -> int:
        """The variant that what is shown lies over, or NOBODY if what is shown is all there is."""
        return self.variants["current"].item(item_row) if self.variants["described"][item_row] else NOBODY

    def _key(self, item_row: int, features: Described, entries: np.ndarray, under: int = NOBODY) -> str:
        """It is all but impossible for a user's id to equal it."""
        content = item_row.to_bytes(4) + entries.tobytes()
        if under:  # an empty list has no entries, but hides some
            emptied = () in features.values() and sorted(name for name in features if features[name] == ())
            content += ascii((self.ids.ids[under], emptied)).encode()
        return "\0" + blake2b(content, digest_size=12).hexdigest()

    def _item_row(self, id_: Id, now: int) -> int:
        row = self.ids.find(id_)
        if row == NOBODY:
            row, named = self.ids.add(id_), id_ not in (NONE_KEY, _POOL_KEY)
            self.ids.exempt += not named
            self.reserve()
            self.variants[row] = _Variant(now, now, row, row, named)
        return row

    def _variant(self, item_row: int, features: Described, now: int, under: int = NOBODY) -> int:
        """The row that has these features, laid over those of `under`."""
        key = self._key(item_row, features, entries := entries_of(features), under)
        row = self.ids.find(key)
        if row == NOBODY:
            row = self.ids.add(key)
            self.ids.exempt += 1
            self.reserve()
            if under:
                self.features.put_over(row, under, features, entries)
            else:
                self.features.put(row, features, self.variants["current"].item(item_row), entries)
            self.variants["varied"][item_row] = item_row != NOBODY
            self.variants[row] = _Variant(born=now, last_seen=now, item_row=item_row or row, current=row)
        return row

    def reserve(self) -> None:
        if len(self.ids.ids) > len(self.variants):
            variants = grown(self.variants, len(self))
            self.features.reserve(len(variants))
            self.variants = variants

    def to_state(self) -> State:
        variants = dump(self.variants[: len(self)])
        return {"ids": self.ids.to_state(), "variants": variants, "evicted_variants": self.evicted_variants}

    def restore(self, state: State) -> None:
        self.ids.restore(state["ids"])
        self.variants = records_from(state["variants"], VARIANT, _ROOM)
        for field in ("item_row", "current"):
            require_within("items", self.variants[field], len(self) - 1)
        self.features.reserve(len(self.variants))
        self.evicted_variants = int(state["evicted_variants"])
        self.recount()


def labelled(features: Described, categorical: frozenset[str]) -> Described:
    """Checked features, with the numbers that are categorical as labels, or in a list as tags."""
    for name in categorical:
        if isinstance(value := features.get(name), float):
            features = {**features, name: as_label(value)}
        elif isinstance(value, tuple) and value and isinstance(value[0], float):
            features = {**features, name: tuple(sorted(set(map(as_label, map(float, value)))))}
    return features
