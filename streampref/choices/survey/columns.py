"""The regression's columns, which are the features and the alternatives' constants, and their part-worths."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.survey.features import NONE_WORDS, Features, sample_of, takes_nothing
from streampref.choices.survey.tasks import Tasks
from streampref.items.catalogue import Catalogue
from streampref.items.store import Sparse

_FEATURES, _CONSTANTS, _EMBEDDED = range(3)


class Effect(NamedTuple):
    """What a part-worth is of."""

    name: str
    attribute: str
    span: float  # the range over which it was shown; 0 for a level, of which an item has one
    is_control: bool = False
    is_none: bool = False


class Columns:
    """The features, a constant for each of a few named items, and that of taking none; those that vary.

    `x` (columns, rows) and `items` (rows,) encode the tasks. `groups` (columns,) are as `Chain` takes them.
    `contrasts` (effects, columns) turns a taste into the part-worths of `effects`.
    """

    def __init__(self, catalogue: Catalogue, tasks: Tasks, keys: np.ndarray) -> None:
        variants, rows, shown = np.unique(tasks.variants, return_inverse=True, return_counts=True)
        item_rows, sparse = catalogue.variants["item_row"][variants], catalogue.features.sparse.of(variants)
        real = np.flatnonzero(~takes_nothing(catalogue, sparse, item_rows))
        real = real if len(real) else np.zeros(1, int)
        self._catalogue = catalogue
        self._features = Features(catalogue.features.names, sparse.of(real), keys)
        counts = np.bincount(item_rows[real], shown[real] * catalogue.variants["named"][item_rows[real]])
        many = np.count_nonzero(counts) > priors.MOST_CONSTANTS
        named = np.flatnonzero(counts >= (priors.FEW_APPEARANCES if many else 1))
        self._named, self._with_offset = np.split(named, [0 if many else len(named)])
        # Where every alternative had a constant, a new one is an average one.
        self._others = 1 / len(named) if np.isin(item_rows[real], self._named).all() else 0

        products = self._of_products(sparse.of(real), item_rows[real])
        effects = self._effects(products, item_rows[real])
        levels = _levels(effects, products)
        # Taking none is measured from a product with the mean of each number and the average of the levels.
        self._nothing = products.mean(1)
        for members in levels.values():
            self._nothing[members] = 1 / len(members)
        self._nothing[-1] = 1

        self._kept, self._units = np.arange(len(products)), np.ones(len(products), np.float32)
        x, items = (part[..., rows] for part in self.encode(sparse, item_rows))
        apart = np.sqrt(np.square(tasks.centred(x)).sum(1) / (len(rows) - len(tasks.kinds)))
        self._kept = np.flatnonzero(apart > 1e-5)
        self._units = np.where(_is_binary(products), 1, 2 * apart)[self._kept]
        self.x, self.items = x[self._kept] / self._units[:, None], items
        sizes = self._features.embedded, len(self._named), 1
        kinds = [_FEATURES, _EMBEDDED, _CONSTANTS, _FEATURES]
        self.groups = np.repeat(kinds, [len(products) - sum(sizes), *sizes])[self._kept]

        contrasts = np.diag([1 / (effects[at].span or 1) if at in effects else 0.0 for at in range(len(x))])
        for attribute, members in levels.items():
            if len(varied := np.intersect1d(members, self._kept)) > 1:
                contrasts[np.ix_(varied, varied)] -= 1 / len(varied)
            effects |= {at: effects[at]._replace(attribute=attribute, span=0) for at in members}
        listed = np.intersect1d(self._kept, np.array(list(effects)))
        self.effects = [effects[at] for at in listed]
        self.contrasts = contrasts[np.ix_(listed, self._kept)] / self._units

    def _effects(self, products: np.ndarray, item_rows: np.ndarray) -> dict[int, Effect]:
        """By column. Where features never change, what is left of each item is no finding."""
        catalogue, effects, last = self._catalogue, {}, len(products) - 1
        for at, (name, span) in enumerate(
            zip(self._features.names, self._features.spans.tolist(), strict=True)
        ):
            attribute, span = (name.feature, 0) if name.kind == "label" else (name.title, span)
            effects[at] = Effect(name.title, attribute, span, name.feature in catalogue.controls)
        features = products[[at for at, one in effects.items() if not one.is_control]]
        _, first, same = np.unique(item_rows, return_index=True, return_inverse=True)
        attributes = {one.attribute for one in effects.values()}
        if not len(features) or (features != features[:, first[same]]).any():
            word = "id" if "item" in attributes else "item"
            for at, row in enumerate(self._named.tolist(), last - len(self._named)):
                effects[at] = Effect(f"{word}={catalogue.ids.ids[row]}", word, 0)
        none = next((word for word in NONE_WORDS if word in attributes), "none of these")
        return effects | {last: Effect(none, none, 1, is_none=True)}

    def _of_products(self, sparse: Sparse, item_rows: np.ndarray) -> np.ndarray:
        constants = (self._named[:, None] == item_rows).astype(np.float32)
        constants[:, ~constants.any(0)] = self._others
        return np.vstack([self._features.encode(sparse), constants, np.zeros(len(item_rows), np.float32)])

    def encode(self, sparse: Sparse, item_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Any rows' columns (columns, rows), and their places among the offsets."""
        x = self._of_products(sparse, item_rows)
        x[:, takes_nothing(self._catalogue, sparse, item_rows)] = self._nothing[:, None]
        items = (np.searchsorted(self._with_offset, item_rows) + 1) * np.isin(item_rows, self._with_offset)
        return x[self._kept] / self._units[:, None], items


def _is_binary(x: np.ndarray) -> np.ndarray:
    return ((x == 0) | (x == 1)).all(1)


def _levels(effects: dict[int, Effect], x: np.ndarray) -> dict[str, list[int]]:
    """The columns with only relative worths: an attribute's labels, or flags of which each row has one."""
    levels, flags = defaultdict(list), x[:, sample_of(x.shape[1])]
    for at, one in effects.items():
        if not one.span:
            levels[one.attribute].append(at)
    binary = _is_binary(x) & (x.min(1) < x.max(1))
    left = [at for at, one in effects.items() if one.span == 1 and binary[at]]
    if 1 < len(left) < x.shape[1] / 3:
        weights = np.linalg.lstsq(flags[left].T.astype(float), np.ones(flags.shape[1]))[0]
        left = [at for at, weight in zip(left, weights, strict=True) if weight > 1e-6]
        while left:
            members = left[:1]
            for at in left[1:]:
                if not (flags[members] @ flags[at]).any():
                    members.append(at)
            left = [at for at in left if at not in members]
            if len(members) > 1 and flags[members].any(0).all():
                levels["/".join(sorted({effects[at].name.partition("=")[0] for at in members}))] = members
    return levels
