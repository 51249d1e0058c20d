"""Features as 64-bit words, so that one kernel call can take those of many items.

An item is its number of cells `n`, then their `n` features, `n` keys and `n` values. A cell's feature is the
key that the feature would have as a number. A cell whose value is NaN says that the feature is to have no
value, and one whose key is 0 says nothing.
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import numpy as np

from streampref.core.limits import MAX_FEATURES, MAX_ID_LENGTH
from streampref.core.types import Described
from streampref.items.names import Name, key_of, names_of

NO_CELLS = bytes(8)
_MOST_LABELS = 1024


class _LabelKeys(dict[str, int]):
    def __init__(self, feature: str) -> None:
        self._feature = feature

    def __missing__(self, label: str) -> int:
        if len(label) > MAX_ID_LENGTH:
            raise OverflowError
        if len(self) >= _MOST_LABELS:
            self.clear()
        return self.setdefault(label, key_of(Name(self._feature, "label", label)))


_label_keys = lru_cache(maxsize=256)(_LabelKeys)


class _Form:
    """Packs the numbers and labels of items that have the same names, with values of the same types."""

    def __init__(self, names: Sequence[str], kinds: Sequence[type]) -> None:
        numbers = [at for at, kind in enumerate(kinds) if kind is not str]
        labels = [at for at, kind in enumerate(kinds) if kind is str]
        features = [key_of(Name(names[at])) for at in numbers + labels]
        self.whole = [name for name, kind in zip(names, kinds, strict=True) if kind in (int, bool)]
        self._numbers, self._labels = _getter(numbers), _getter(labels)
        self._keys = [_label_keys(names[at]) for at in labels]
        self._head = np.array([len(names), *features, *features[: len(numbers)]], np.int64).tobytes()
        self._pack = struct.Struct(f"={len(labels)}q{len(numbers)}d").pack
        self._tail = np.ones(len(labels)).tobytes()

    def pack(self, values: tuple[Any, ...]) -> bytes:
        """Raises `OverflowError` if a value may be past a limit."""
        numbers = self._numbers(values) if self._keys else values
        if not math.isfinite(sum(numbers, 0.0)):
            raise OverflowError
        if self._keys:
            keys = map(getitem, self._keys, self._labels(values))
            return self._head + self._pack(*keys, *numbers) + self._tail
        return self._head + self._pack(*numbers)


def _getter(places: list[int]) -> Callable[[Any], Any]:
    first = places[0] if places else 0
    return itemgetter(*places) if len(places) > 1 else itemgetter(slice(first, first + len(places)))


@lru_cache(maxsize=256)
def _form_of(*names_and_kinds: Any) -> _Form | None:
    half = len(names_and_kinds) // 2
    names, kinds = names_and_kinds[:half], names_and_kinds[half:]
    plain = all(type(name) is str and 0 < len(name) <= MAX_ID_LENGTH for name in names)
    return _Form(names, kinds) if plain and half <= MAX_FEATURES and {*kinds} <= _PLAIN else None


_PLAIN = {float, int, bool, str}


def pack_plain(features: dict[Any, Any]) -> bytes | None:
    """For unchecked features that are all sound numbers and labels, whose numbers it turns into floats."""
    values = (*features.values(),)
    if (form := _form_of(*features, *map(type, values))) is None:
        return None
    try:
        packed = form.pack(values)
    except OverflowError:
        return None
    for name in form.whole:
        features[name] = float(features[name])
    return packed


def pack(features: Described) -> bytes:
    return pack_plain(dict(features)) or _pack_any(features)


def _pack_any(features: Described) -> bytes:
    owners: list[int] = []
    keys: list[int] = []
    values: list[Any] = []
    for name, value in features.items():
        feature = key_of(Name(name))
        if isinstance(value, float) or value in (None, ()):
            keys.append(feature)
            values.append(value if isinstance(value, float) else math.nan)
        elif isinstance(value, tuple) and isinstance(value[0], float):
            keys += _coordinate_keys(name, len(value))
            values += value
        else:
            keys += map(key_of, names_of({name: value}))
            values += [1.0] * (len(keys) - len(values))
        owners += [feature] * (len(keys) - len(owners))
    return struct.pack(f"={2 * len(keys) + 1}q{len(keys)}d", len(keys), *owners, *keys, *values)


@lru_cache(maxsize=16)
def _coordinate_keys(feature: str, length: int) -> list[int]:
    return [key_of(Name(feature, "coordinate", place)) for place in range(length)]


def words_of(packed: Sequence[bytes | memoryview]) -> np.ndarray:
    """Kernels are compiled for an array that cannot be written, as this one cannot."""
    return np.frombuffer(b"".join(packed), np.int64)


class Labels(NamedTuple):
    """A column of labels. Row `i` holds `texts[codes[i]]`, and None is missing."""

    texts: Sequence[str | None]
    codes: np.ndarray


def pack_columns(columns: Mapping[str, np.ndarray | Labels], rows: int) -> np.ndarray:
    """Words (rows, 1 + 3 columns), from checked labels and numbers, of which NaN are missing."""
    words = np.empty((rows, 1 + 3 * len(columns)), np.int64)
    features, keys, values = np.split(words[:, 1:], 3, axis=1)
    words[:, 0], features[:] = len(columns), [key_of(Name(name)) for name in columns]
    for at, (name, column) in enumerate(columns.items()):
        if isinstance(column, Labels):
            known = _label_keys(name)
            keys[:, at] = np.array([0 if text is None else known[text] for text in column.texts])[
                column.codes
            ]
            values[:, at] = np.float64(1).view(np.int64)
        else:
            keys[:, at], values[:, at] = ~np.isnan(column) * features[:, at], column.view(np.int64)
    return words
