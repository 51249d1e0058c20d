"""Which pairs to put to the crowd, so that the leaderboard's error falls fastest."""

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from streampref.choices import priors
from streampref.choices.layout import Layout
from streampref.choices.queries.posterior import crowd_utilities, whitened
from streampref.choices.votes.archive import Archive
from streampref.items.catalogue import Shown

_STEPS, _LONGEST_STEP, _SETTLED = 50, 2.0, 1e-2


class Dealer:
    """Hands out pairs. It remembers those since the last vote, which is neither learned nor saved."""

    def __init__(self, layout: Layout, archive: Archive) -> None:
        self._layout, self._archive = layout, archive
        self._dealt: deque[tuple[object, object]] = deque(maxlen=priors.PAIRS_IN_FLIGHT)
        self._dealt_at = self._calls = 0
        # Item rows, their wins over each other up to a clock, and what must stay the same for those to hold.
        self._tally: tuple[np.ndarray, np.ndarray, int, object] = np.zeros(0, int), np.zeros((0, 0)), 0, None

    def chance(self) -> np.random.Generator:
        """New for each call, and the same for equal models that were asked equally often since a vote."""
        if self._dealt_at != (clock := self._layout.history.clock):
            self._dealt.clear()
            self._dealt_at, self._calls = clock, 0
        self._calls += 1
        return np.random.default_rng([self._layout.settings.seed, clock, self._calls])

    def pairs(self, shown: Sequence[Shown], k: int, random: np.random.Generator) -> list[tuple[int, int]]:
        """Places in `shown`."""
        keys = [item.key() for item in shown]
        place, waiting = {key: at for at, key in enumerate(keys)}, np.zeros((len(keys), len(keys)))
        for (one, other), count in Counter(self._dealt).items():
            if one in place and other in place:
                waiting[place[one], place[other]] += count
        (scores, covariance), waiting = self._belief(shown), waiting + waiting.T
        # To match rivals by scores that are partly luck would stretch the board, so gaps count once firm.
        noise = np.median((covariance - covariance.mean(0)).diagonal())
        reliability = max(1 - noise / (scores.var() + 1e-12), 0)
        scores = scores * priors.MOST_MATCHING * reliability**priors.MATCHING_CAUTION
        if waiting.any():  # The pairs that are out with voters count as answered.
            links = waiting * _information(scores[:, None] - scores)
            covariance = np.linalg.solve(
                np.eye(len(keys)) + covariance @ (np.diag(links.sum(1)) - links), covariance
            )
        pairs = drawn(scores, covariance, waiting, k, random)
        self._dealt.extend((keys[one], keys[other]) for one, other in pairs)
        return pairs

    def _belief(self, shown: Sequence[Shown]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of scores in log odds: the votes' own, or else the online model's."""
        catalogue, ids = self._layout.catalogue, [item.id for item in shown]
        item_rows = catalogue.variants["item_row"][: len(catalogue)]
        rows = np.flatnonzero(item_rows == np.arange(len(item_rows)))[1:]
        if len(rows) > priors.MOST_TALLIED or len({str(id_) for id_ in ids if id_ is not None}) < len(ids):
            belief = crowd_utilities(self._layout, *whitened(self._layout, shown, with_controls=False))
            unit = priors.LOGIT_PER_PROBIT
            return unit * belief.means[0], unit**2 * belief.covariances[0]
        found = catalogue.ids.find_many(ids)
        places = np.where(found > 0, np.searchsorted(rows, found), len(rows) + np.cumsum(found == 0) - 1)
        scores, covariance = bradley_terry(np.pad(self._wins(rows), (0, int((found == 0).sum()))))
        return scores[places], covariance[np.ix_(places, places)]

    def _wins(self, rows: np.ndarray) -> np.ndarray:
        """Only the votes since the last call are read."""
        known, wins, since, edition = self._tally
        now = self._archive.erasures, self._layout.catalogue.variants["born"][rows].tobytes()
        votes = (
            self._archive.votes_after(since)
            if since and edition == now and np.array_equal(known, rows)
            else None
        )
        if votes is None:
            votes, wins = self._archive.all_votes(), np.zeros((len(rows), len(rows)))
        a, b = np.searchsorted(rows, votes.a), np.searchsorted(rows, votes.b)
        cells = np.append(a * len(rows) + b, b * len(rows) + a)
        counts = np.append(votes.wins, votes.weight - votes.wins)
        wins = wins + np.bincount(cells, counts, wins.size).reshape(wins.shape)
        self._tally = rows, wins, self._layout.history.clock, now
        return wins


def bradley_terry(wins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough scores and their covariance, from a small matrix of wins: far faster than the board's fit."""
    votes, won, prior = wins + wins.T, wins.sum(1), 1 / priors.SCORE_VARIANCE
    scores = np.zeros(len(wins))
    for _ in range(_STEPS):
        chances = expit(scores[:, None] - scores)
        curvatures = votes * chances * chances.T
        precision = np.diag(curvatures.sum(1) + prior) - curvatures
        step = np.linalg.solve(precision, won - (votes * chances).sum(1) - prior * scores)
        scores += step / max(1, (longest := np.abs(step).max()) / _LONGEST_STEP)
        if longest < _SETTLED:
            break
    return scores, np.linalg.inv(precision)


def _information(gaps: np.ndarray) -> np.ndarray:
    return expit(gaps) * expit(-gaps) + 1e-12


def drawn(
    scores: np.ndarray, covariance: np.ndarray, asked: np.ndarray, k: int, random: np.random.Generator
) -> list[tuple[int, int]]:
    """Up to `k` different pairs, each with its sides at random.

    A vote on the gap d = eᵢ − eⱼ, of information w, takes |C d|² / (1/w + d'C d) off the summed variance
    of the centred scores. Pairs are drawn by a high power of that, which spreads voters over the good ones.
    asked (items, items): how often each pair has been asked. Those that were asked least come first.
    """
    first, second = np.triu_indices(len(scores), 1)

    def of_gaps(matrix: np.ndarray) -> np.ndarray:
        return (own := matrix.diagonal())[first] + own[second] - 2 * matrix[first, second]

    information, repeats = _information(scores[first] - scores[second]), asked[first, second]
    pairs = []
    for _ in range(min(k, len(first))):
        centred, variances = covariance - covariance.mean(0), 1 / information + of_gaps(covariance)
        gains = priors.GREED * np.log((of_gaps(centred.T @ centred) / variances).clip(1e-300))
        best = np.where(repeats == repeats.min(), gains + random.gumbel(size=len(gains)), -np.inf).argmax()
        link, repeats[best] = covariance[first[best]] - covariance[second[best]], np.inf
        covariance = covariance - np.outer(link, link) / variances[best]
        pair = int(first[best]), int(second[best])
        pairs.append(pair if random.random() < 0.5 else (pair[1], pair[0]))
    return pairs
