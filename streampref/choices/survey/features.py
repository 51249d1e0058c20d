"""Rows of features as a matrix: every number, label and tag as it was shown, and each embedding's axes."""

from collections import defaultdict

import numpy as np
from scipy.sparse import csr_array

from streampref.choices import priors
from streampref.items.catalogue import NONE_KEY, Catalogue
from streampref.items.names import Name, Names, key_of
from streampref.items.store import Sparse, in_full, lengths_of

NONE_WORDS = ("none", "None", "NONE", "no_choice", "nochoice", "opt_out", "optout")
"""Many surveys list "none of these" as an alternative, with such an id or such a feature set to 1."""
_LARGEST = 1e150


def matrix_of(sparse: Sparse, keys: np.ndarray | None = None) -> tuple[np.ndarray, csr_array]:
    """The keys, ascending, and the rows' values (rows, keys). A zero that a row has is stored."""
    if keys is not None and not len(keys):
        return keys, csr_array((len(sparse.spans), 0))
    spans, entries = in_full(sparse, keys)
    keys = np.unique(entries["key"]) if keys is None else keys
    values, starts = entries["value"].clip(-_LARGEST, _LARGEST), np.append(0, lengths_of(spans).cumsum())
    return keys, csr_array((values, np.searchsorted(keys, entries["key"]), starts), (len(spans), len(keys)))


def takes_nothing(catalogue: Catalogue, sparse: Sparse, item_rows: np.ndarray) -> np.ndarray:
    """(rows,) which are "none of these"."""
    flags = matrix_of(sparse, np.sort([key_of(Name(word)) for word in NONE_WORDS]))[1]
    named = [row for word in (NONE_KEY, *NONE_WORDS) if (row := catalogue.ids.find(word))]
    return np.isin(item_rows, named) | (flags.sum(1) == 1)


def sample_of(count: int) -> slice:
    return slice(0, None, 1 + count // priors.SURVEY_SAMPLE)


def keys_to_fit(names: Names, sparse: Sparse, shown: np.ndarray) -> np.ndarray:
    """The commonest keys and all coordinates, ascending. `shown` (rows,) counts each row's appearances."""
    rows = np.arange(0, len(shown), 1 + lengths_of(sparse.spans).sum() // priors.MOST_ENTRIES)
    keys, values = matrix_of(sparse.of(rows))
    listed = [names[key] for key in keys.tolist()]
    counts = np.bincount(values.indices, np.repeat(shown[rows], np.diff(values.indptr)))
    embedded = np.array([name.kind == "coordinate" for name in listed], bool)
    # Many labels that each belong to one row, such as titles, only name the items.
    lone = (np.bincount(values.indices) == 1) & ~embedded
    features = np.unique([name.feature for name in listed], return_inverse=True)[1]
    plain = np.flatnonzero(
        ~embedded & ~(lone & (np.bincount(features, lone) > priors.MOST_CONSTANTS)[features])
    )
    commonest = plain[np.argsort(-counts[plain], kind="stable")[: priors.MOST_SURVEY_COLUMNS]]
    return keys[np.union1d(commonest, np.flatnonzero(embedded))]


class Features:
    """The first columns have `names`, and go from 0 to 1 over their `spans`. The others are not reported."""

    def __init__(self, names: Names, sparse: Sparse, keys: np.ndarray) -> None:
        values, rows = matrix_of(sparse, keys)[1].tocsc(), len(sparse.spans)
        kept = np.flatnonzero(np.diff(values.indptr))
        self._keys, values = keys[kept], values[:, kept]
        self._ranges, self._fill = np.tile([0.0, 1.0], (len(kept), 1)), np.zeros(len(kept))
        self._gappy, embeddings = [], defaultdict(list)
        listed = [names[key] for key in self._keys.tolist()]
        for at, name in enumerate(listed):
            own = values.data[values.indptr[at] : values.indptr[at + 1]]
            low, high = _sane_range(own)
            if low == high:  # a label, a tag, or a number that says something only by being there
                self._ranges[at] = 0, high or 1
            else:
                self._ranges[at] = low, high
                self._fill[at] = (own.clip(low, high) - low).mean() / (high - low)
                self._gappy += [at] * (len(own) < rows and name.kind == "number")
            if name.kind == "coordinate":
                embeddings[name.feature].append(at)
        plain = (at for at, name in enumerate(listed) if name.kind != "coordinate")
        self._plain = sorted(plain, key=lambda at: listed[at].title)
        sample = self._scaled(sparse.of(np.arange(rows)[sample_of(rows)]))[0]
        self._axes = [(members, _leading_axes(sample[members])) for members in embeddings.values()]
        self.names, self.spans = [listed[at] for at in self._plain], np.diff(self._ranges[self._plain])[:, 0]
        self.embedded = sum(len(axes) for _, axes in self._axes)

    def _scaled(self, sparse: Sparse) -> tuple[np.ndarray, np.ndarray]:
        """(keys, rows): the values, and which are there. A missing or a wild number counts as the mean."""
        found = matrix_of(sparse, self._keys)[1].tocoo()
        low, high = self._ranges[found.col].T
        scaled = (found.data - low) / (high - low)
        sane = np.abs(scaled) <= priors.WILD
        values = np.repeat(self._fill.astype(np.float32)[:, None], len(sparse.spans), 1)
        values[found.col[sane], found.row[sane]] = scaled[sane].clip(-priors.REACH, 1 + priors.REACH)
        present = np.zeros(values.shape, bool)
        present[found.col, found.row] = True
        return values, present

    def encode(self, sparse: Sparse) -> np.ndarray:
        """(columns, rows) float32: the named columns, then which numbers are missing, then the axes."""
        values, present = self._scaled(sparse)
        embedded = [axes @ values[members] for members, axes in self._axes]
        return np.vstack([values[self._plain], ~present[self._gappy], *embedded])


def _sane_range(values: np.ndarray) -> tuple[float, float]:
    apart = np.abs(values - np.quantile(values, 0.5, method="lower"))
    reach = priors.FENCE * np.quantile(apart[apart > 0], 0.75, method="lower") if apart.any() else 0
    return values[apart <= reach].min(), values[apart <= reach].max()


def _leading_axes(sample: np.ndarray) -> np.ndarray:
    """(axes, coordinates), from a sample (coordinates, rows). By power steps: its Gram matrix may be huge."""
    centred = sample - sample.mean(1, keepdims=True)
    basis = np.random.default_rng(0).standard_normal((len(sample), priors.EMBEDDING_AXES), np.float32)
    for _ in range(priors.POWER_STEPS):
        basis = np.linalg.qr(centred @ (centred.T @ basis))[0]
    return basis.T
