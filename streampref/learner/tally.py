"""Kernels that add scores up in stream order, so that the sums do not depend on the batch size.

A *curve* is an array `(SPANS + 1, 5)`. Each row is a span of consecutive events: their count, the sums of
two measures, and the same two for the pooled baseline. When all rows are full, neighbours are added
together, so the size is fixed however long the stream. The last row holds the number of the span that is
being filled, and the length of a full span.
"""

import math

import numpy as np

from streampref.core.jit import kernel, subkernel

SPANS = 256
FIRST_SPAN = 8
BINS = 20
LEAST_PROBABILITY = 1e-15


def new_curve() -> np.ndarray:
    curve = np.zeros((SPANS + 1, 5))
    curve[SPANS, 1] = FIRST_SPAN
    return curve


@kernel
def add(curve: np.ndarray, first: float, second: float, pooled_first: float, pooled_second: float) -> None:
    """Add one event's measures to `curve`."""
    row = int(curve[SPANS, 0])
    if curve[row, 0] >= curve[SPANS, 1]:
        row += 1
        if row == SPANS:
            row = SPANS // 2
            for span in range(SPANS):
                for column in range(5):
                    pair = curve[2 * span, column] + curve[2 * span + 1, column] if span < row else 0.0
                    curve[span, column] = pair
            curve[SPANS, 1] *= 2
        curve[SPANS, 0] = row
    curve[row, 0] += 1
    curve[row, 1] += first
    curve[row, 2] += second
    curve[row, 3] += pooled_first
    curve[row, 4] += pooled_second


@kernel
def add_choice(curve: np.ndarray, bins: np.ndarray, p_a: float, pooled: float, a_won: bool) -> None:
    """Add log loss and hits to `curve`, and the count, `p_a` and outcome to a row of `bins` `(BINS, 3)`."""
    row = min(max(int(p_a * BINS), 0), BINS - 1)
    bins[row, 0] += 1
    bins[row, 1] += p_a
    bins[row, 2] += a_won
    own, base = (p_a, pooled) if a_won else (1 - p_a, 1 - pooled)
    add(
        curve,
        -math.log(max(own, LEAST_PROBABILITY)),
        0.5 if p_a == 0.5 else 1.0 * ((p_a > 0.5) == a_won),
        -math.log(max(base, LEAST_PROBABILITY)),
        0.5 if pooled == 0.5 else 1.0 * ((pooled > 0.5) == a_won),
    )


@kernel
def add_choices(
    curve: np.ndarray, bins: np.ndarray, p_a: np.ndarray, pooled: np.ndarray, outcomes: np.ndarray
) -> int:
    """`add_choice` for arrays `(n,)`. Returns the number of ties, which are not scored."""
    ties = 0
    for event in range(len(outcomes)):
        if outcomes[event] == 0:
            ties += 1
        else:
            add_choice(curve, bins, p_a[event], pooled[event], outcomes[event] > 0)
    return ties


@kernel
def add_rating(curve: np.ndarray, error: float, pooled_error: float) -> None:
    """Add the squared and the absolute error to `curve`."""
    add(curve, error * error, abs(error), pooled_error * pooled_error, abs(pooled_error))


@kernel
def add_ratings(curve: np.ndarray, errors: np.ndarray, pooled_errors: np.ndarray) -> None:
    """`add_rating` for arrays `(n,)`."""
    for event in range(len(errors)):
        add_rating(curve, errors[event], pooled_errors[event])


@subkernel
def _loss_and_hit(shares: np.ndarray, won: np.ndarray) -> tuple[float, float]:
    """Each of several winners counts in equal part, and so does each of several favourites."""
    best, favourites, winners, loss, hits = 0.0, 0, 0.0, 0.0, 0.0
    for share in shares:
        best = max(best, share)
    for at in range(len(shares)):
        favourites += shares[at] == best
        if won[at]:
            loss -= math.log(max(shares[at], LEAST_PROBABILITY))
            winners, hits = winners + 1, hits + (shares[at] == best)
    return loss / winners, hits / (favourites * winners)


@kernel
def add_shares(curve: np.ndarray, rows: np.ndarray) -> None:
    """Add the log loss and hits of some events, which lie side by side, to `curve`.

    rows (4 or more, n): the shares, the pooled ones, who won, and which is the last of its event.
    """
    start = 0
    for stop in range(1, rows.shape[1] + 1):
        if rows[3, stop - 1]:
            won = rows[2, start:stop]
            own, pooled = _loss_and_hit(rows[0, start:stop], won), _loss_and_hit(rows[1, start:stop], won)
            add(curve, own[0], own[1], pooled[0], pooled[1])
            start = stop
