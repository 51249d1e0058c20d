"""How alike two items are: by who meets them, by how often they are met together, and by their features."""

import math
from collections import ChainMap
from collections.abc import Mapping

import numpy as np

from streampref.core.arrays import best_first
from streampref.core.checks import brief
from streampref.core.errors import EventError
from streampref.core.jit import kernel
from streampref.core.types import Id
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.names import Name, key_of, names_of
from streampref.items.store import Sparse, in_full, next_entry
from streampref.recommend import priors
from streampref.recommend.kernels.arrays import link_unit
from streampref.recommend.layout import Layout
from streampref.recommend.where import Conditions, passing

_PART = np.dtype([("key", "i8"), ("value", "f8"), ("weight", "f8"), ("scale", "f8"), ("kind", "i8")])
_NUMBER, _LABEL, _TAG, _COORDINATE = range(4)
_KINDS = {"number": _NUMBER, "label": _LABEL, "tag": _TAG, "coordinate": _COORDINATE}
_SAMPLE = 1024


def most_like(
    layout: Layout, other: Catalogue | None, item: Shown, conditions: Conditions, k: int
) -> tuple[list[Id], np.ndarray]:
    """The available items that have anything in common with one. `other` may know of more items."""
    catalogue = layout.catalogue
    home = other if other and not catalogue.ids.find(item.id) and other.ids.find(item.id) else catalogue
    if not (item.features or home.ids.find(item.id)):
        raise EventError(f"the item {brief(item.id)} is not known; announce it, or give it with its features")
    row, rows = catalogue.ids.find(item.id), catalogue.offered()
    rows = rows[rows != row]
    spans, outsiders = _spans_of(catalogue, rows), []
    if other and (lacking := other.ids.rows.keys() - catalogue.ids.rows.keys() - {str(item.id)}):
        extra = other.offered()
        extra = extra[np.isin(extra, other.ids.find_many(list(lacking)), kind="table")]
        outsiders = [other.ids.ids[row] for row in extra.tolist()]
        spans = np.concatenate([spans, _spans_of(other, extra)])
    candidates = Sparse(spans, catalogue.features.sparse.entries)
    names = ChainMap({key_of(name): name for name in names_of(item.features)}, catalogue.features.names)
    likeness = priors.LIKENESS_OF_FEATURES * _likeness_of_features(home.peek(item)[2], names, candidates)
    likeness[: len(rows)] += _likeness_of_behaviour(layout, row)[rows]
    places = np.flatnonzero(likeness > 0)
    places = places[passing(conditions, candidates, places)]
    best = places[best_first(likeness[places], k)]
    ids = [
        catalogue.ids.ids[rows[at]] if at < len(rows) else outsiders[at - len(rows)] for at in best.tolist()
    ]
    return ids, likeness[best] / (1 + priors.LIKENESS_OF_FEATURES)


def _spans_of(catalogue: Catalogue, rows: np.ndarray) -> np.ndarray:
    return catalogue.features.sparse.spans.take(catalogue.variants["current"][rows])


def _median(values: np.ndarray) -> float:
    """Several times quicker than NumPy's."""
    ordered = np.sort(values)
    return (ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2


def _likeness_of_behaviour(layout: Layout, item: int) -> np.ndarray:
    """(rows,) up to one: the mean of the factors' cosine and the links' share of the strongest link."""
    arrays, likeness = layout.arrays, np.zeros(len(layout.catalogue))
    few = priors.FEW_LINKS * (unit := link_unit(layout.history.clock))
    places, vectors = arrays.factors.places, arrays.factors.vectors
    if item < len(places) and places[item]:
        # The vector of an item that few have met is short, and its direction is chance.
        squares = np.einsum("ij,ij->i", vectors, vectors)
        lengths = np.sqrt(squares + _median(squares) + 1e-12)
        likeness[: len(places)] = (
            (vectors @ vectors[places[item]] / lengths)[places] / lengths[places[item]] / 2
        )
    owner = arrays.items[item]
    links = arrays.links[owner["start"] : owner["start"] + owner["size"]]
    if len(links := links[links["item"] > 0]):
        # Only the weight beyond chance counts, or the most popular items would be like everything.
        totals = arrays.items["total"][links["item"]]
        chance, sizes = owner["total"] * totals / (arrays.items["total"].sum() + few), np.sqrt(totals + few)
        excess = np.maximum(links["weight"] - chance - np.sqrt(chance * unit), 0) / sizes
        strongest = (links["weight"] / sizes).max()
        likeness[links["item"]] += excess / strongest * owner["total"] / (owner["total"] + few) / 2
    return likeness


def _likeness_of_features(entries: np.ndarray, names: Mapping[int, Name], candidates: Sparse) -> np.ndarray:
    """(candidates,) up to one: Gower's similarity, in which a rare label or tag counts for more."""
    out = np.zeros(len(candidates.spans))
    if not (len(entries) and len(out)):
        return out
    parts, listed = np.zeros(len(entries), _PART), [names[key] for key in entries["key"].tolist()]
    parts["key"], parts["value"] = entries["key"], entries["value"]
    parts["kind"] = [_KINDS[name.kind] for name in listed]
    spans = candidates.spans[:: len(out) // _SAMPLE + 1]
    found = in_full(Sparse(spans, candidates.entries), parts["key"]).entries
    places = parts["key"].searchsorted(found["key"])
    counts = np.bincount(places, minlength=len(parts))
    for place in np.flatnonzero(parts["kind"] == _NUMBER).tolist():
        gaps = np.abs(found["value"][places == place] - parts["value"][place])
        parts["scale"][place] = _median(gaps[gaps > 0]) if gaps.any() else 1
    feature = np.unique([name.feature for name in listed], return_inverse=True)[1]
    rarities = np.log((len(spans) + 2) / (counts + 1))
    parts["weight"] = np.choose(
        parts["kind"], [1, rarities, rarities / np.sqrt(np.bincount(feature)[feature]), 0]
    )
    if (embedded := parts["kind"] == _COORDINATE).any():
        # Several embeddings are joined, each in the unit that gives this item's a length of one.
        lengths = np.sqrt(np.bincount(feature[embedded], parts["value"][embedded] ** 2))
        parts["scale"][embedded] = np.where(lengths > 0, lengths, 1)[feature[embedded]]
        parts["value"][embedded] /= parts["scale"][embedded]
        parts["weight"][embedded] = priors.EMBEDDING_WORTH / np.sqrt(np.count_nonzero(lengths) or 1)
    _write_likeness(parts, candidates, out)
    return out / (parts["weight"][~embedded].sum() + priors.EMBEDDING_WORTH * embedded.any())


@kernel
def _write_likeness(parts: np.ndarray, candidates: Sparse, out: np.ndarray) -> None:
    """parts: one item's entries, in order of key. out (candidates,) is overwritten."""
    for row in range(len(out)):
        at, length, plain, tags, product, square = 0, 0, 0.0, 0.0, 0.0, 1e-300
        key, value, cursor = next_entry(candidates, row, 0)
        while cursor:
            while at < len(parts) - 1 and parts[at].key < key:
                at += 1
            part, length = parts[at], length + 1
            if part.key == key:
                if part.kind == _NUMBER:
                    plain += part.weight * math.exp(-abs(value - part.value) / part.scale)
                elif part.kind == _LABEL:
                    plain += part.weight
                elif part.kind == _TAG:
                    tags += part.weight
                else:
                    value /= part.scale
                    product, square = product + part.weight * part.value * value, square + value * value
            key, value, cursor = next_entry(candidates, row, cursor)
        # An item with every tag is not like every other.
        out[row] = (
            plain + tags * math.sqrt(len(parts) / max(length, len(parts))) + product / math.sqrt(square)
        )
