"""The two forms in which votes are kept: answers one by one, and weighted pairs that can be summed."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeVar

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, TIE
from streampref.choices.refresh.window import in_ranking
from streampref.core.codec import Float32, Float64, Int32, Int64
from streampref.core.ids import NOBODY


class Answers(NamedTuple):
    """Comparisons as the history has them, but of item rows. Those of one answer lie together."""

    time: Annotated[Int64, "n"]  # of the answer's first comparison
    voter: Annotated[Int32, "n"]
    a: Annotated[Int32, "n"]  # the winner
    b: Annotated[Int32, "n"]
    kind: Annotated[np.ndarray, np.int8, "n"]
    weight: Annotated[Float32, "n"]
    controls: Annotated[Float32, "n, columns, 2"]  # a's value and b's; NaN where a side has none


class Votes(NamedTuple):
    """Each row is one or more votes between two items."""

    voter: Annotated[Int32, "n"]
    a: Annotated[Int32, "n"]
    b: Annotated[Int32, "n"]
    weight: Annotated[Float64, "n"]
    wins: Annotated[Float64, "n"]  # the weight that went to a, with half that of the ties
    ties: Annotated[Float64, "n"]
    spread: Annotated[Float32, "n"]  # the variance, among the row's votes, of the log odds that controls add
    controls: Annotated[Float32, "n, columns, 2"]  # the mean of a's less b's: in value, and in having one


Table = TypeVar("Table", Answers, Votes)


def no_answers() -> Answers:
    columns = (np.zeros(0, dtype) for dtype in ("i8", "i4", "i4", "i4", "i1", "f4"))
    return Answers._make([*columns, np.zeros((0, 0, 2), np.float32)])


def rows_of(table: Table, rows: np.ndarray) -> Table:
    """By their places, or by a mask."""
    if rows.dtype == bool:
        if rows.all():
            return table
        rows = np.flatnonzero(rows)
    return type(table)(*(column.take(rows, 0) for column in table))


def joined(tables: Sequence[Table]) -> Table:
    """End to end. An earlier table may lack the control columns that came since."""
    if len(tables) == 1:
        return tables[0]
    width, absent = max(one.controls.shape[1] for one in tables), np.nan if type(tables[0]) is Answers else 0
    controls = np.full((sum(len(one.a) for one in tables), width, 2), absent, np.float32)
    for one, stop in zip(tables, np.cumsum([len(one.a) for one in tables]), strict=True):
        controls[stop - len(one.a) : stop, : one.controls.shape[1]] = one.controls
    return type(tables[0])(*[*map(np.concatenate, list(zip(*tables, strict=True))[:-1]), controls])


def appearances(answers: Answers, rows: int) -> np.ndarray:
    """In how many answers each item row took part."""
    winners, losers = answers.a, answers.b
    if (answers.kind > FIRST).any():
        winners, losers = winners[_new_winners(answers.kind)], losers[answers.kind != SAME_LOSER]
    return np.bincount(winners, minlength=rows) + np.bincount(losers, minlength=rows)


def votes_of(answers: Answers) -> Votes:
    """Pairs as they are. A pick or a ranking becomes pairs that together weigh what Luce's model gives it.

    Those with an item that is `NOBODY`, since it has been evicted, are left out.
    """
    voter, a, b, weight = answers.voter, answers.a, answers.b, answers.weight.astype(float)
    ties, ours, theirs = weight * (answers.kind == TIE), answers.controls[..., 0], answers.controls[..., 1]
    if (answers.kind > FIRST).any():
        winners, losers, shares = _pairs_within(answers.kind)
        items, values = np.column_stack([a, b]).ravel(), answers.controls.transpose(0, 2, 1)
        own = winners // 2
        voter, a, b, weight, ties = voter[own], items[winners], items[losers], weight[own] * shares, ties[own]
        ours, theirs = values[own, winners % 2], values[losers // 2, losers % 2]
    controls = np.stack(
        [np.nan_to_num(ours - theirs), 1.0 * np.isnan(theirs) - np.isnan(ours)], 2, dtype="f4"
    )
    votes = Votes(voter, a, b, weight, weight - ties / 2, ties, np.zeros(len(a), np.float32), controls)
    return rows_of(votes, (a != NOBODY) & (b != NOBODY))


def _places(kinds: np.ndarray) -> np.ndarray:
    """The place of each comparison's winner in its answer, from 0."""
    passed = np.cumsum(kinds == NEXT_WINNER)
    return passed - np.maximum.accumulate(passed * (kinds <= FIRST))


def _new_winners(kinds: np.ndarray) -> np.ndarray:
    return (kinds <= FIRST) | ((kinds == SAME_LOSER) & (_places(kinds) == 0))


def _pairs_within(kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's winner and loser, and its share of its answer's weight.

    Comparison i has the sides 2i, which won it, and 2i + 1.
    """
    answers, ranked = np.cumsum(kinds <= FIRST), in_ranking(kinds)
    plain = np.flatnonzero(~ranked)
    parts = [(2 * plain, 2 * plain + 1, 2 / (np.bincount(answers) + 1)[answers[plain]])]
    sides = np.flatnonzero(np.column_stack([_new_winners(kinds), kinds != SAME_LOSER]) & ranked[:, None])
    ranks, owners = (_places(kinds)[sides // 2] + 1) * (sides % 2), answers[sides // 2]
    sizes = np.bincount(owners)[owners]
    for size in np.unique(sizes).tolist():
        side, rank = (column[sizes == size].reshape(-1, size) for column in (sides, ranks))
        one, other = np.triu_indices(size, 1)
        share = 4 / (size + 2)
        if len(one) > (most := priors.RANKED_RIVALS * size):
            # Any pairs of places will do, if all are equally likely.
            drawn = np.random.default_rng(size).integers(len(one), size=(len(side), most))
            one, other, share = one[drawn], other[drawn], share * len(one) / most
        rows = np.arange(len(side))[:, None]
        first, second = rank[rows, one], rank[rows, other]
        better, worse = np.where(first < second, one, other), np.where(first < second, other, one)
        decided = first != second
        parts.append((side[rows, better][decided], side[rows, worse][decided], np.full(decided.sum(), share)))
    winners, losers, shares = map(np.concatenate, zip(*parts, strict=True))
    return winners, losers, shares
