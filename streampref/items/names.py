"""Features as entries: a key for each number, label, tag and coordinate, and what each key stands for."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from streampref.core.types import Described, Value

ENTRY = np.dtype([("key", "i8"), ("value", "f8")])


class Name(NamedTuple):
    """What a key stands for. The keys of one feature have the same `feature`.

    | kind | part | A row has | Value |
    |---|---|---|---|
    | number | None | | the number |
    | label | its text | one of the feature's | 1 |
    | tag | its text | any of the feature's | 1 |
    | coordinate | its place in the embedding, from 0 | all of the feature's | the number |
    """

    feature: str
    kind: Literal["number", "label", "tag", "coordinate"] = "number"
    part: Any = None

    @property
    def title(self) -> str:
        """As findings show it: `price`, `brand=acme` or `embedding[3]`."""
        if self.kind == "number":
            return self.feature
        return f"{self.feature}[{self.part}]" if self.kind == "coordinate" else f"{self.feature}={self.part}"


Names: TypeAlias = dict[int, Name]


@lru_cache(maxsize=1 << 14)
def key_of(name: Name) -> int:
    text = ascii((name.feature, [name.part] if name.kind == "tag" else name.part))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def names_of(features: Described) -> tuple[Name, ...]:
    return _layout(tuple(features), _split(features)[0])[2]


def entries_of(features: Described) -> np.ndarray:
    """In order of key."""
    shapes, values = _split(features)
    layout, order, _ = _layout(tuple(features), shapes)
    entries = np.frombuffer(bytearray(layout.tobytes()), ENTRY)
    entries["value"] = np.array(values)[order]
    return entries


def features_of(entries: np.ndarray, names: Mapping[int, Name]) -> dict[str, Value]:
    """The inverse of `entries_of`."""
    features: dict[str, Value] = {}
    lists: dict[str, list[tuple[Any, Any]]] = {}
    for key, value in entries.tolist():
        feature, kind, part = names[key]
        if part is None:
            features[feature] = value
        elif kind == "label":
            features[feature] = part
        else:
            lists.setdefault(feature, []).append((part, part if kind == "tag" else value))
    for feature, parts in lists.items():
        features[feature] = tuple(value for _, value in sorted(parts))
    return features


def _split(features: Described) -> tuple[tuple[Any, ...], list[Any]]:
    """What decides each feature's keys (None, a label, tags, or an embedding's length), and the values."""
    if set(map(type, features.values())) == {float}:
        return (None,) * len(features), list(features.values())
    shapes: list[Any] = []
    values: list[Any] = []
    for value in features.values():
        if not isinstance(value, tuple | None):
            shapes.append(value if isinstance(value, str) else None)
            values.append(1.0 if isinstance(value, str) else value)
        elif value and isinstance(value[0], float):
            shapes.append(len(value))
            values += value
        else:
            shapes.append(value or ())
            values += [1.0] * len(value or ())
    return tuple(shapes), values


@lru_cache(maxsize=256)
def _layout(
    features: tuple[str, ...], shapes: tuple[Any, ...]
) -> tuple[np.ndarray, np.ndarray, tuple[Name, ...]]:
    """Entries with their keys filled in, which value each takes, and the names. Rows share a few layouts."""
    names = tuple(chain.from_iterable(map(_names_in, features, shapes)))
    keys = np.array(list(map(key_of, names)), np.int64)
    entries, order = np.zeros(len(keys), ENTRY), np.argsort(keys)
    entries["key"] = keys[order]
    return entries, order, names


def _names_in(feature: str, shape: Any) -> tuple[Name, ...]:
    if isinstance(shape, int):
        return _coordinates(feature, shape)
    if isinstance(shape, tuple):
        return tuple(Name(feature, "tag", tag) for tag in shape)
    return (Name(feature) if shape is None else Name(feature, "label", shape),)


@lru_cache(maxsize=16)
def _coordinates(feature: str, length: int) -> tuple[Name, ...]:
    return tuple(Name(feature, "coordinate", place) for place in range(length))
