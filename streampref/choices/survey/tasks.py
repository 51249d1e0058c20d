"""Comparisons as the tasks that they came from: a row for each alternative, with its place."""

from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, SAME_WINNER
from streampref.choices.refresh.window import Comparisons
from streampref.core.ids import NOBODY


def _spans(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of some runs, one after another, and where each begins among them."""
    begins = np.append(0, np.cumsum(lengths))
    return np.repeat(starts - begins[:-1], lengths) + np.arange(begins[-1]), begins


class Tasks(NamedTuple):
    """A person is a user, or the stranger behind one anonymous answer."""

    users: np.ndarray  # (people,) rows
    weights: np.ndarray  # (people,) their sampling weights
    firsts: np.ndarray  # (people + 1,) their answers
    kinds: np.ndarray  # (answers,) TIE, WIN or FIRST
    repeats: np.ndarray  # (answers,) the weight, over the person's
    starts: np.ndarray  # (answers + 1,) their rows
    variants: np.ndarray  # (rows,)
    places: np.ndarray  # (rows,) from 0, ascending within an answer

    @property
    def lengths(self) -> np.ndarray:
        """(people,) in rows."""
        return np.diff(self.starts[self.firsts])

    @property
    def are_thin(self) -> bool:
        """Whether people answer so seldom that the spread of tastes trades against the scale."""
        return len(self.kinds) < priors.THIN_ANSWERS * len(self.users)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Values (..., rows), less their mean over each answer."""
        sizes = np.diff(self.starts)
        means = np.add.reduceat(values, self.starts[:-1], -1) / sizes.astype(values.dtype)
        return values - np.repeat(means, sizes, -1)

    def of(self, people: np.ndarray) -> "Tasks":
        answers, firsts = _spans(self.firsts[people], np.diff(self.firsts)[people])
        return self._with(answers, firsts)._replace(users=self.users[people], weights=self.weights[people])

    def repeated(self, most_rows: float) -> "Tasks":
        """Each answer as often as it counts, rounded, and of those each person's latest."""
        owners = np.repeat(np.arange(len(self.users)), np.diff(self.firsts))
        totals = np.cumsum(self.repeats)
        totals -= (totals - self.repeats)[self.firsts[:-1]][owners]
        copies = np.floor(totals + 0.5).astype(int) - np.floor(totals - self.repeats + 0.5).astype(int)
        rows = np.cumsum(copies * np.diff(self.starts))
        copies *= rows[self.firsts[1:] - 1][owners] - rows < most_rows
        firsts = np.append(0, np.cumsum(copies))[self.firsts]
        return self._with(np.repeat(np.arange(len(copies)), copies), firsts)

    def _with(self, answers: np.ndarray, firsts: np.ndarray) -> "Tasks":
        rows, starts = _spans(self.starts[answers], np.diff(self.starts)[answers])
        by_answer = self.kinds[answers], self.repeats[answers], starts
        return Tasks(self.users, self.weights, firsts, *by_answer, self.variants[rows], self.places[rows])


def since_changes(comparisons: Comparisons) -> Comparisons:
    """Without what each user answered before their taste last changed."""
    users, changes = comparisons.user, np.cumsum(comparisons.restart)
    current = changes == changes[np.searchsorted(users, users, "right") - 1]
    return Comparisons(*(column[current] for column in comparisons))


def tasks_of(comparisons: Comparisons) -> Tasks | None:
    """None if there are none. An answer that the window or an eviction has cut counts as its parts."""
    if not len(comparisons.a):
        return None
    users, a, b, kinds = comparisons.user, comparisons.a, comparisons.b, comparisons.kind
    new_user = np.append(True, users[1:] != users[:-1])
    kept, before = np.where(kinds == SAME_LOSER, b, a), np.where(kinds == SAME_WINNER, *np.roll([a, b], 1, 1))
    first = new_user | (kinds <= FIRST) | (kept != before)
    answers, begins = np.cumsum(first) - 1, np.flatnonzero(first)
    passed = np.cumsum((kinds == NEXT_WINNER) & ~first)
    passed -= passed[begins][answers]
    # A winner is new only in the first place; in any other it was a loser before.
    new = np.append(first | ((kinds == SAME_LOSER) & (passed == 0)), first | (kinds != SAME_LOSER))
    owners, places = np.tile(answers, 2)[new], np.append(passed, passed + 1)[new]
    order = np.argsort(owners, kind="stable")

    firsts = np.flatnonzero((new_user | (users == NOBODY))[begins])
    counts, weights = np.diff(firsts, append=len(begins)), comparisons.weight[begins].astype(float)
    people = np.repeat(np.arange(len(firsts)), counts)
    typical = weights[np.lexsort((weights, people))][firsts + (counts - 1) // 2]
    return Tasks(
        users=users[begins[firsts]],
        weights=typical,
        firsts=np.append(firsts, len(begins)),
        kinds=np.minimum(kinds[begins], FIRST),
        repeats=np.minimum(weights / typical[people], priors.MOST_REPEATS),
        starts=np.append(0, np.cumsum(np.bincount(owners))),
        variants=np.append(a, b)[new][order],
        places=places[order],
    )
