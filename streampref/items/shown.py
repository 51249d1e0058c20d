"""Items as events give them, and what is remembered of those that come again with the same features."""

import marshal
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.core.checks import brief, check_features, check_id
from streampref.core.errors import EventError
from streampref.core.types import Described, Id
from streampref.items.packing import NO_CELLS, pack, pack_plain, words_of
from streampref.items.updates import labelled

_MOST_REMEMBERED = 1 << 21
"""Bytes of spellings. Their checks take about ten times as much memory."""
_PLAIN_IDS = str, int, type(None)


class Shown(NamedTuple):
    """An item as an event or a query gave it, checked."""

    id: Id | None
    features: Described  # never changed, since one check may serve many events
    packed: bytes = b""  # the features, if that has been done
    spelling: bytes = b""  # if they are all plain numbers and labels

    def key(self) -> tuple[str, frozenset[Any]]:
        """Equal for items that are `same_as` each other."""
        return str(self.id), frozenset(self.features.items())

    def same_as(self, other: "Shown") -> bool:
        return str(self.id) == str(other.id) and self.features == other.features


def spelling_of(item: dict[Any, Any]) -> bytes:
    """An unchecked item as a key, or empty. Unlike its values, this tells 1 from `Decimal(1)` and `[1]`."""
    try:
        return marshal.dumps(item, 2)
    except ValueError:
        return b""


def words_for(items: Sequence[Shown]) -> np.ndarray:
    return words_of([item.packed or (pack(item.features) if item.features else NO_CELLS) for item in items])


class Checker:
    """Checks a plain item once, though it comes to be predicted, to be learned, and in later answers."""

    def __init__(self, categorical: frozenset[str]) -> None:
        self._categorical, self._bytes = categorical, 0
        self._known: dict[bytes, Shown] = {}

    def check(self, item: Any, role: str = "item") -> Shown:
        if type(item) is dict:
            if shown := self._known.get(key := spelling_of(item)) or self._check_plain(item, role, key):
                return shown
        elif type(item) is str or not isinstance(item, Mapping):
            return Shown(check_id(item, role), {})
        id_, given = item.get("id"), {name: value for name, value in item.items() if name != "id"}
        features = labelled(check_features(given), self._categorical)
        features = {name: value for name, value in features.items() if value is not None}
        if id_ is None and not features:
            raise EventError(f"the {role} has neither an id nor features: {brief(item)}")
        return Shown(None if id_ is None else check_id(id_, role), features, pack(features))

    def _check_plain(self, item: dict[Any, Any], role: str, spelling: bytes) -> Shown | None:
        """None unless it has features, which are all sound numbers and labels."""
        features: Any = item.copy()
        id_ = features.pop("id", None)
        if not (features and spelling and type(id_) in _PLAIN_IDS and (packed := pack_plain(features))):
            return None
        if self._categorical and (relabelled := labelled(features, self._categorical)) is not features:
            features, packed = relabelled, pack(relabelled)
        shown = Shown(None if id_ is None else check_id(id_, role), features, packed, spelling)
        if self._bytes > _MOST_REMEMBERED:
            self._known, self._bytes = {}, 0
        self._known[spelling], self._bytes = shown, self._bytes + len(spelling) + 40
        return shown


class Current:
    """Items that are spelled with the very features that their bare ids stand for."""

    def __init__(self) -> None:
        self.rows: dict[Any, int] = {}  # It stays the same object, since single calls hold it.
        self._spellings: dict[str, bytes] = {}
        self._bytes = 0

    def add(self, item: Shown, item_row: int) -> None:
        if self._bytes > _MOST_REMEMBERED:
            self.clear()
        self.release([item.id])
        self._spellings[str(item.id)], self.rows[item.spelling] = item.spelling, item_row
        self._bytes += len(item.spelling) + 40

    def release(self, ids: Iterable[Any]) -> None:
        """Before these items may come to stand for other features."""
        for key in map(str, ids) if self.rows else ():
            self.rows.pop(self._spellings.pop(key, b""), None)

    def clear(self) -> None:
        self.rows.clear()
        self._spellings, self._bytes = {}, 0
