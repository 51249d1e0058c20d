"""The window's comparisons in the form that a refresh works on."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from streampref.choices import priors
from streampref.choices.fitted import Borrowed, Fitted, Settings
from streampref.choices.kernels.cache import HISTORY
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_WINNER
from streampref.choices.refresh.sweep import Chains
from streampref.core.codec import Float32, Float64, Int32, Int64, require, require_within
from streampref.core.history import Window
from streampref.core.ids import NOBODY
from streampref.items.features import Owners
from streampref.items.store import Sparse
from streampref.items.weights import Design


class Comparisons(NamedTuple):
    """User by user, each user's oldest first."""

    user: Annotated[Int32, "n"]
    a: Annotated[Int32, "n"]  # the winner's variant
    b: Annotated[Int32, "n"]
    kind: Annotated[np.ndarray, np.int8, "n"]
    weight: Annotated[Float32, "n"]
    restart: Annotated[np.ndarray, np.bool_, "n"]  # the user's taste changed here


@dataclass(frozen=True)
class Inputs:
    """All that a refresh depends on. Nothing changes it while the refresh runs."""

    settings: Settings
    clock: int
    turnover: int  # the length of the window
    thorough: bool  # asked for by `refresh()`
    urgent: bool  # brought forward by an answer that one step cannot take in
    many_changes: bool  # of taste, lately
    fitted: Fitted
    comparisons: Comparisons
    item_rows: Annotated[Int32, "variants"]  # each variant's
    offsets: Annotated[Float64, "variants, 2"]  # mean and precision
    features: Sparse  # by variant
    owners: Owners
    feature_changes: int
    described_users: Int64  # those in the window who have features
    user_features: Sparse  # theirs
    borrowed: Borrowed

    def validate(self) -> None:
        lengths = len(self.item_rows), len(self.described_users)
        require("a refresh's features", (len(self.features.spans), len(self.user_features.spans)) == lengths)
        for rows in (self.item_rows, self.comparisons.a, self.comparisons.b):
            require_within("a refresh's items", rows, len(self.item_rows) - 1)


def comparisons_of(window: Window, variants: np.ndarray, none: int = NOBODY) -> Comparisons:
    """The window as columns, without the comparisons whose item has been evicted.

    `none` is the variant of "none of these". Each pick from before it was first taken is made to beat it.
    """
    columns = {name: np.array(window.events[name]) for name in ("time", *Comparisons._fields[1:])}
    columns["user"] = np.repeat(window.users.astype(np.int32), np.diff(window.starts))
    born = np.where(variants["item_row"] > 0, variants["born"], np.iinfo(np.int64).max)
    valid = np.maximum(born[columns["a"]], born[columns["b"]]) < columns["time"]
    if not valid.all():
        columns = {name: column[valid] for name, column in columns.items()}
    times, kinds = columns.pop("time"), columns["kind"]
    if none:
        picks = np.flatnonzero((kinds == FIRST) & ~in_ranking(kinds) & (times <= born[none]))
        added = {"b": none, "kind": SAME_WINNER, "restart": False}
        for name, column in columns.items():
            columns[name] = np.insert(column, picks + 1, added.get(name, column[picks]))
    return Comparisons(**columns)


def in_ranking(kinds: np.ndarray) -> np.ndarray:
    """Which comparisons belong to an answer that says more than which one item was best."""
    answers = np.cumsum(kinds <= FIRST)
    return (np.bincount(answers, kinds >= NEXT_WINNER) > 0)[answers]


def renumbered(rows: np.ndarray, bound: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of `rows`, and a table from each to its place among them. No sort is needed."""
    used = np.zeros(bound, bool)
    used[rows] = True
    return np.flatnonzero(used), np.cumsum(used, dtype=np.int32) - 1


@dataclass(frozen=True)
class Data:
    """The window, with its variants and their item rows numbered from 0."""

    settings: Settings
    chains: Chains
    recent: np.ndarray  # (chains,) 1 for a known user's latest chain, else 0
    vectors: np.ndarray  # (variants, dims) float32
    effect_keys: np.ndarray  # (variants,) the name of the item's item effect, or 0
    item_rows: np.ndarray  # (variants,)
    centres: np.ndarray  # (item rows, dims) float32: the mean vector of each item row's variants
    centre_gram: np.ndarray  # (dims, dims)
    mean: np.ndarray  # (dims,) of the vectors, over appearances
    spread: np.ndarray  # (dims, dims) their covariance
    features: np.ndarray  # (features, dims) bool: the coordinates of each, if they have their own
    design: Design | None = None  # of the window's variants, if features have weights
    sampled: np.ndarray | None = None  # which of those these are, in a sample
    complexity_weight: float = priors.COMPLEXITY_WEIGHT

    @classmethod
    def of(
        cls,
        settings: Settings,
        chains: Chains,
        recent: np.ndarray,
        vectors: np.ndarray,
        effect_keys: np.ndarray,
        item_rows: np.ndarray,
        features: np.ndarray,
    ) -> Self:
        shown = np.bincount(np.append(chains.a, chains.b), minlength=len(item_rows))
        totals = np.bincount(item_rows, shown)
        if len(totals) == len(item_rows):
            centres = vectors[np.argsort(item_rows)]
        else:
            weights = (shown / totals[item_rows]).astype(np.float32)
            centres = csr_array((weights, (item_rows, np.arange(len(item_rows))))) @ vectors
        share = (shown / shown.sum()).astype(np.float32)
        rooted = (vectors - share @ vectors) * np.sqrt(share)[:, None]
        precise = centres.astype(float)
        gram, spread = precise.T @ precise, (rooted.T @ rooted).astype(float)
        return cls(
            settings,
            chains,
            recent,
            vectors,
            effect_keys,
            item_rows,
            centres,
            gram,
            share @ vectors,
            spread,
            features,
        )

    def sample(self, comparisons: int, random: np.random.Generator) -> Self:
        """The ends of some chains, about this many comparisons in all. Long ones say most of clusters."""
        chains = self.chains
        if len(chains.a) <= comparisons:
            return self
        lengths = np.minimum(np.diff(chains.starts), priors.SAMPLED_LENGTH)
        odds = lengths**2 * (self.recent + priors.FORMER_TASTE_ODDS)
        order = np.argsort(random.exponential(size=len(lengths)) / odds)
        chosen = np.sort(order[: 1 + np.searchsorted(np.cumsum(lengths[order]), comparisons)])
        ends = chains.starts[chosen + 1]
        whole = _answer_starts(chains.kinds, ends - lengths[chosen], priors.MOST_RANKED)
        lengths = ends - np.maximum(whole, chains.starts[chosen])
        starts = np.append(0, np.cumsum(lengths))
        events = np.repeat(ends - starts[1:], lengths) + np.arange(starts[-1])
        variants, number = renumbered(np.append(chains.a[events], chains.b[events]), len(self.item_rows))
        a, b, kinds, weights = (part[events] for part in (chains.a, chains.b, chains.kinds, chains.weights))
        counts, traits = chains.counts[chosen], chains.traits[chosen]
        return replace(
            self,
            chains=Chains(starts, number[a], number[b], kinds, weights, counts, traits),
            complexity_weight=max(priors.LEAST_SAMPLE_WEIGHT, len(a) / len(chains.a))
            * self.complexity_weight,
            recent=self.recent[chosen],
            vectors=self.vectors[variants],
            effect_keys=self.effect_keys[variants],
            item_rows=self.item_rows[variants],
            sampled=variants,
        )


def _answer_starts(kinds: np.ndarray, places: np.ndarray, most: int) -> np.ndarray:
    """Where the answer at each place begins, if that is at most `most` before it, and else the place."""
    starts = np.append(0, np.flatnonzero(kinds <= FIRST))
    begins = starts[np.searchsorted(starts, places, "right") - 1]
    return np.where(places - begins <= most, begins, places)


def _chain_starts(users: np.ndarray, comparisons: Comparisons) -> np.ndarray:
    first = np.append(True, users[1:] != users[:-1]) | comparisons.restart
    first |= (users == NOBODY) & (comparisons.kind <= FIRST)
    starts = np.flatnonzero(first)
    lengths = np.diff(starts, append=len(users))
    if lengths.max() <= HISTORY:
        return starts
    # A piece leaves room for the start of the answer that its cut would fall in.
    answers = np.diff(np.flatnonzero(first | (comparisons.kind <= FIRST)), append=len(users))
    slack = min(answers.max() - 1, priors.MOST_RANKED - 1)
    pieces = np.where(lengths > HISTORY, -(-lengths // (HISTORY - slack)), 1)
    piece = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    starts = np.repeat(starts, pieces)
    cuts = starts + piece * np.repeat(lengths, pieces) // np.repeat(pieces, pieces)
    return np.unique(np.maximum(_answer_starts(comparisons.kind, cuts, slack), starts))


def chains_of(
    comparisons: Comparisons, number: np.ndarray, personal: bool
) -> tuple[Chains, np.ndarray, np.ndarray, float]:
    """Cut the comparisons into chains with no traits.

    Also returns each chain's user, `Data.recent`, and the mean of the users' sampling weights.
    """
    users = comparisons.user if personal else np.zeros_like(comparisons.user)
    starts = _chain_starts(users, comparisons)
    owners, weights = users[starts], comparisons.weight.astype(float)
    counts, usual = _people(owners, starts, weights)
    recent = (np.append(owners[1:] != owners[:-1], True) & (owners != NOBODY)).astype(float)
    a, b = number[comparisons.a], number[comparisons.b]
    starts, traits = np.append(starts, len(users)), np.zeros((len(starts), 0))
    return Chains(starts, a, b, comparisons.kind, weights, counts, traits), owners, recent, usual


def _people(owners: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """How many people each chain stands for, and the mean sampling weight. Weights so used are set to one.

    An answer without a user is a stranger's, so its weight counts strangers. A weight that all of a user's
    answers share is a sampling weight, of which only the ratio to the others' matters.
    """
    if (weights == 1).all():
        return np.ones(len(starts)), 1.0
    named, lengths = owners != NOBODY, np.diff(starts, append=len(weights))
    is_first = np.append(True, owners[1:] != owners[:-1]) | ~named
    firsts, person = starts[is_first], np.cumsum(is_first) - 1
    constant = (np.minimum.reduceat(weights, firsts) == np.maximum.reduceat(weights, firsts))[person]
    counts, sampled, usual = np.where(constant, weights[starts], 1.0), constant & named, 1.0
    if sampled.any():
        counts[sampled] = _bounded(counts[sampled], lengths[sampled])
        usual = float(counts[sampled & is_first].mean())
        counts[sampled] /= usual
    if counts.max() > priors.MOST_STRANGERS:
        # Vote totals keep their ratios, but no one answer outweighs a whole stream.
        counts[~named] /= max(np.median(counts[~named]) / priors.USUAL_TOTAL, 1) if (~named).any() else 1
    if named.any():
        counts = _bounded(counts, lengths)
    weights[np.repeat(constant, lengths)] = 1
    return np.minimum(counts, priors.MOST_STRANGERS), usual


def _bounded(counts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """So that a few heavy answers cannot outweigh all the rest."""
    common = np.quantile(counts, 1 - priors.FEW_HEAVY, weights=lengths, method="inverted_cdf")
    return np.minimum(counts, priors.HEAVY * common)
