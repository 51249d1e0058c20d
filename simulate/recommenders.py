"""The usual top-10 recommenders, dense and plain. Each scores every item for each setting of its grid."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse

from simulate.next_items import Task, scores

Scores: TypeAlias = Iterator[tuple[str, np.ndarray]]
REFIT = 5000


class Popular:
    """The items met most often."""

    def __init__(self, items: int) -> None:
        self.counts = np.zeros(items)

    def learn(self, user: int, item: int, history: list[int]) -> None:
        """`history` holds the user's earlier items, the oldest first."""
        self.counts[item] += 1

    def scores(self, history: list[int]) -> Scores:
        yield "", self.counts


class Trending:
    """Popularity that fades."""

    HALF_LIVES = (100, 300, 1000, 3000, 10_000, 30_000)  # in events

    def __init__(self, items: int) -> None:
        self.faded = np.zeros((len(self.HALF_LIVES), items))
        self.increment, self.growth = np.ones(len(self.faded)), 2 ** (1 / np.array(self.HALF_LIVES))

    def learn(self, user: int, item: int, history: list[int]) -> None:
        self.increment *= self.growth  # raising the new is cheaper than fading all the old
        self.faded[:, item] += self.increment
        if self.increment[0] > 1e6:
            self.faded /= self.increment[:, None]
            self.increment[:] = 1

    def scores(self, history: list[int]) -> Scores:
        for half_life, faded in zip(self.HALF_LIVES, self.faded, strict=True):
            yield f"half-life {half_life:,}", faded

    def tie_breaks(self) -> np.ndarray:
        """Too small to matter unless a peer has nothing to go by, as with a stranger."""
        return 1e-9 * self.faded[2] / self.increment[2]


class Neighbours:
    """The items that others met within 10 steps of this user's last 100, the nearer and later the more."""

    FADES, REACH, DEPTH, SHRINKAGE = (0.5, 0.8, 0.9, 0.98), 10, 100, 20

    def __init__(self, items: int) -> None:
        self.links, self.totals = np.zeros((items, items), np.float32), np.zeros(items, np.float32)

    def learn(self, user: int, item: int, history: list[int]) -> None:
        for steps, earlier in enumerate(reversed(history[-self.REACH :]), 1):
            for source, target, weight in ((earlier, item, steps**-0.5), (item, earlier, steps**-0.5 / 2)):
                self.links[source, target] += weight
                self.totals[source] += weight

    def scores(self, history: list[int]) -> Scores:
        recent = history[-self.DEPTH :]
        recency = _recency(self.FADES, len(recent)) / (self.totals[recent] + self.SHRINKAGE)
        return zip((f"fade {fade}" for fade in self.FADES), recency @ self.links[recent], strict=True)


class _Refitted:
    """Fitted afresh every `REFIT` events, to who has met what. A user's history is always up to date."""

    FADES = (0.6, 0.8, 0.9, 0.98, 1.0)

    def __init__(self, items: int) -> None:
        self.items = items
        self.met: list[tuple[int, int]] = []
        self.fits: dict[str, Any] = {}
        self.fitted_to = 0

    def learn(self, user: int, item: int, history: list[int]) -> None:
        self.met.append((user, item))

    def scores(self, history: list[int]) -> Scores:
        due = len(self.met) // REFIT * REFIT or self.fitted_to or len(self.met)
        if due != self.fitted_to:
            users, items = np.array(self.met[:due], np.int32).T
            met = sparse.csr_matrix((np.ones(due, np.float32), (users, items)), (users.max() + 1, self.items))
            self.fits, self.fitted_to = dict(self.fit(met.sign())), due
        recency = _recency(self.FADES, len(history))
        for setting, fit in self.fits.items():
            names = (f"{setting}, fade {fade}" for fade in self.FADES)
            yield from zip(names, self.score(fit, np.array(history, np.int32), recency), strict=True)

    def fit(self, met: sparse.csr_matrix) -> Iterator[tuple[str, Any]]:
        raise NotImplementedError

    def score(self, fit: Any, history: np.ndarray, recency: np.ndarray) -> np.ndarray:
        """(fades, items) from `recency`, which is (fades, history)."""
        raise NotImplementedError


class Ease(_Refitted):
    """Steck's item-to-item regression, B = I - P / diag(P) with P = (X'X + penalty I)^-1, on top items."""

    PENALTIES, MOST_ITEMS = (100, 1000, 5000), 3000

    def fit(self, met: sparse.csr_matrix) -> Iterator[tuple[str, Any]]:
        counts = met.getnnz(axis=0)
        kept = np.argsort(-counts, kind="stable")[: min(self.MOST_ITEMS, np.count_nonzero(counts))]
        gram, eye = (met[:, kept].T @ met[:, kept]).toarray(), np.eye(len(kept), dtype=np.float32)
        places = np.full(self.items, -1)
        places[kept] = np.arange(len(kept))
        for penalty in self.PENALTIES:
            inverse = linalg.inv(gram + penalty * eye)
            yield (
                f"penalty {penalty}",
                (kept, places, np.ascontiguousarray(eye - inverse / inverse.diagonal())),
            )

    def score(self, fit: Any, history: np.ndarray, recency: np.ndarray) -> np.ndarray:
        kept, places, weights = fit
        found, rows = np.zeros((len(recency), self.items), np.float32), places[history]
        found[:, kept] = recency[:, rows >= 0] @ weights[rows[rows >= 0]]
        return found


class Als(_Refitted):
    """`implicit`'s alternating least squares, with the user's factors solved again for every list."""

    FACTORS, PENALTIES, CONFIDENCE = (16, 64), (10, 60), 5.0

    def fit(self, met: sparse.csr_matrix) -> Iterator[tuple[str, Any]]:
        from implicit.cpu.als import AlternatingLeastSquares

        for factors, penalty in product(self.FACTORS, self.PENALTIES):
            model = AlternatingLeastSquares(factors, penalty, self.CONFIDENCE, num_threads=1, random_state=0)
            model.fit(met, show_progress=False)
            yield f"{factors} factors, penalty {penalty}", model

    def score(self, fit: Any, history: np.ndarray, recency: np.ndarray) -> np.ndarray:
        starts = len(history) * np.arange(len(recency) + 1, dtype=np.int32)
        rows = sparse.csr_matrix(
            (recency.flatten(), np.tile(history, len(recency)), starts), (len(recency), self.items)
        )
        rows.sum_duplicates()
        return fit.recalculate_user(np.arange(len(recency)), rows) @ fit.item_factors.T


def _recency(fades: tuple[float, ...], length: int) -> np.ndarray:
    """(fades, length) the weight of each item of a history, where the last has 1."""
    return np.array(fades, np.float32)[:, None] ** np.arange(length, dtype=np.float32)[::-1]


PEERS: dict[str, Any] = {
    "popular": Popular,
    "trending": Trending,
    "neighbours": Neighbours,
    "ease": Ease,
    "als": Als,
}


def grid_scores(task: Task, name: str) -> dict[str, tuple[float, float]]:
    """A peer's hit rate and NDCG for each setting. It names no retired item, and none that is met."""
    rows = {item: row for row, item in enumerate(dict.fromkeys(event["item"] for event in task.events))}
    peer, trending, on_offer = PEERS[name](len(rows)), Trending(len(rows)), np.zeros(len(rows), bool)
    users: dict[str, int] = {}
    histories: dict[str, list[int]] = defaultdict(list)
    places: dict[str, list[Any]] = defaultdict(list)
    for events, target in task.stretches():
        for event in events:
            row = rows[event["item"]]
            if event["type"] == "item":
                on_offer[row] &= event.get("available", True)
                continue
            for learner in (peer, trending):
                learner.learn(users.setdefault(event["user"], len(users)), row, histories[event["user"]])
            histories[event["user"]].append(row)
            on_offer[row] = True
        history, row = histories[target["user"]], rows[target["item"]]
        offsets = np.where(on_offer, trending.tie_breaks(), -np.inf)
        offsets[history] = -np.inf
        for setting, found in peer.scores(history):
            found = found + offsets
            places[setting].append(np.count_nonzero(found >= found[row]) if found[row] > -np.inf else np.inf)
    return {setting: scores(found) for setting, found in places.items()}
