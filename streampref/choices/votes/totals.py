"""Old votes as totals, of which there is a bounded number. docs/methods.md has the reasoning."""

import numpy as np

from streampref.choices import priors
from streampref.choices.refresh.window import renumbered
from streampref.choices.votes.fit import fitted, tamed
from streampref.choices.votes.records import Votes, rows_of
from streampref.core.ids import NOBODY
from streampref.core.refresher import Work

_BINS = 64
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def in_panels(voters: np.ndarray, level: int) -> np.ndarray:
    """Voters dealt into the panels of a level, from 1. A coarser level joins whole panels."""
    return np.where(voters == NOBODY, NOBODY, 1 + ((voters - 1) & (priors.TOTALS[level].panels - 1)))


def summed(votes: Votes, level: int) -> Work[tuple[Votes, int]]:
    """At most `MOST_TOTALS` rows, and their level: the first of `TOTALS`, from this one, that they need."""
    votes = _lower_row_first(tamed(votes))
    lifts, last = _lifts(votes), len(priors.TOTALS) - 1
    yield 1
    if len(votes.a) > priors.MOST_TOTALS:
        # Where nearly every pair is new, a coarser level would only blur the voters.
        enough = max(priors.MOST_TOTALS, priors.COARSER_GAIN * _distinct(_cells(votes, lifts, last)))
        while level < last and _distinct(_cells(votes, lifts, level)) > enough:
            level += 1
            yield 1
        yield 1
    totals = _added_up(votes._replace(voter=in_panels(votes.voter, level)), lifts, level)
    yield 1
    return _thinned(totals), level


def _lower_row_first(votes: Votes) -> Votes:
    swapped = votes.a > votes.b
    return votes._replace(
        a=np.minimum(votes.a, votes.b),
        b=np.maximum(votes.a, votes.b),
        wins=np.where(swapped, votes.weight - votes.wins, votes.wins),
        controls=np.where(swapped[:, None, None], -votes.controls, votes.controls),
    )


def _lifts(votes: Votes) -> np.ndarray:
    """Roughly what the controls add to each row's log odds."""
    if not votes.controls.any():
        return np.zeros(len(votes.a))
    sample = rows_of(votes, np.arange(0, len(votes.a), 1 + len(votes.a) // priors.LIFT_SAMPLE))
    rows, number = renumbered(np.append(sample.a, sample.b), votes.b.max() + 1)
    fit = fitted(sample._replace(a=number[sample.a], b=number[sample.b]), len(rows))
    return votes.controls.reshape(len(votes.a), -1)[:, fit.varying] @ (
        fit.coefficients[len(rows) :] / fit.units
    )


def _pairs(votes: Votes) -> np.ndarray:
    return votes.a * (np.int64(votes.b.max(initial=0)) + 1) + votes.b


def _cells(votes: Votes, lifts: np.ndarray, level: int) -> np.ndarray:
    """Equal numbers for the rows that are to be one: by pair, panel and lift."""
    panels, width = priors.TOTALS[level]
    cells = _pairs(votes) * (panels + 1) + in_panels(votes.voter, level)
    if lifts.any():
        cells = cells * _BINS + (lifts / width + _BINS / 2).clip(0, _BINS - 1).astype(int)
    return cells


def _distinct(values: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))


def _added_up(votes: Votes, lifts: np.ndarray, level: int) -> Votes:
    cells, places = np.unique(_cells(votes, lifts, level), return_inverse=True)
    one_of = np.empty(len(cells), int)
    one_of[places] = np.arange(len(places))
    weight, wins, ties = (np.bincount(places, column) for column in (votes.weight, votes.wins, votes.ties))

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(places, votes.weight * values) / weight

    spread, controls = np.zeros(len(cells), "f4"), np.zeros((len(cells), *votes.controls.shape[1:]), "f4")
    if votes.controls.any():
        spread[:] = mean(votes.spread + (lifts - mean(lifts)[places]) ** 2)
        for column, part in np.argwhere(votes.controls.any(0)):
            controls[:, column, part] = mean(votes.controls[:, column, part])
    return Votes(votes.voter[one_of], votes.a[one_of], votes.b[one_of], weight, wins, ties, spread, controls)


def _thinned(totals: Votes) -> Votes:
    """A sample of the pairs, blind to who won, and much the same one each time. Rare items keep theirs."""
    if len(totals.a) <= priors.MOST_TOTALS:
        return totals
    rows = np.bincount(np.append(totals.a, totals.b))
    draws = (totals.a.astype(np.uint64) << np.uint64(32) | totals.b.astype(np.uint64)) * _SCRAMBLE
    draws = (draws ^ draws >> np.uint64(32)) * _SCRAMBLE
    order = draws.astype(float) * np.minimum(rows[totals.a], rows[totals.b])
    return rows_of(totals, order < np.partition(order, priors.MOST_TOTALS)[priors.MOST_TOTALS])
