"""Making a list: shortlist the catalogue, work out the cues, and score. Nothing here changes any state."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from streampref.core.arrays import best_first
from streampref.core.ids import NOBODY
from streampref.core.types import Id
from streampref.items.catalogue import Shown
from streampref.items.context import NO_CONTEXT, Context, locate, locate_rows
from streampref.items.store import Sparse, sparse_of
from streampref.recommend import priors
from streampref.recommend.blend import Blend
from streampref.recommend.kernels import shortlist
from streampref.recommend.kernels.arrays import (
    FEATURES,
    GROUP_OF_CUE,
    POPULARITY,
    STRANGERS,
    USUAL_FEATURES,
    Slots,
    blank_slots,
)
from streampref.recommend.kernels.cues import QUICK_TASTE, read_user, write_cues
from streampref.recommend.kernels.pages import FIRST_GROUP, MEAN
from streampref.recommend.layout import Layout
from streampref.recommend.liking import Favourites, Liking
from streampref.recommend.where import ANYTHING, Conditions, passing

_NO_ROWS, _NO_OUTSIDERS, AS_KNOWN = np.zeros(0, np.int64), Favourites([]), sparse_of([])


class Query(NamedTuple):
    """Checked."""

    user: Id | None
    k: int
    context: Context
    excluded: Sequence[Id] = ()
    conditions: Conditions = ANYTHING
    repeats: bool = False
    explore: bool = False


class Shortlist(NamedTuple):
    rows: np.ndarray  # those that only the choice model knows come first, as NOBODY
    outsiders: Favourites
    undrawn: int  # those that were drawn at random come after so many


class Lister:
    def __init__(self, layout: Layout, seed: int) -> None:
        self._layout, self._catalogue, self._seed = layout, layout.catalogue, seed
        self.liking: Liking | None = None

    def best(self, query: Query) -> tuple[list[Id], np.ndarray]:
        """The best of the catalogue, and their scores."""
        user = self._begin(query)
        found = self._shortlist(query, user)
        scores = self._scores(query, user, self._slots(query, found.rows, found.outsiders))
        best, ids = best_first(scores, query.k), self._catalogue.ids.ids
        listed = zip(best.tolist(), found.rows[best].tolist(), strict=True)
        return [ids[row] if row else found.outsiders.ids[at] for at, row in listed], scores[best]

    def best_of(self, query: Query, items: list[Shown]) -> tuple[np.ndarray, np.ndarray]:
        """The places of the best of some available items, and their scores."""
        rows, sparse = self.peek(items)
        user, arrays = self._begin(query, rows), self._layout.arrays
        marks = arrays.scratch.marks[rows]
        barred = marks["is_barred"] | (marks["is_met"] & (not query.repeats))
        barred &= (marks["query"] == arrays.scratch.query["number"]) & (rows > 0)
        places = np.flatnonzero(~barred)
        places = places[passing(query.conditions, sparse, places)]
        scores = self._scores(query, user, self._slots(query, rows, items=items, shown=sparse))[places]
        best = best_first(scores, query.k)
        return places[best], scores[best]

    def scores_of(
        self, user: Id | None, rows: np.ndarray, shown: Sparse = AS_KNOWN, items: Sequence[Shown] = ()
    ) -> np.ndarray:
        """Without a context or a bonus, of item rows, or of any `items` as `peek` gives them."""
        query = Query(user, 0, NO_CONTEXT)
        return self._scores(
            query, self._begin(query, rows), self._slots(query, rows, items=items, shown=shown)
        )

    def judge(self, query: Query, item: Id, learns: bool) -> tuple[tuple[int, int] | None, Blend]:
        """The places, from 0, of an item about to be taken up: in the user's list, and by popularity.

        A place is `query.k` if it is lower. There are none if the user has met the item, since no list would
        hold it. With `learns`, the blend that comes with them has learned from the event.
        """
        layout, user = self._layout, self._begin(query)
        target, own = self._catalogue.ids.find(item), layout.arrays.scratch.own
        is_met = bool(target and self._are_met(target))
        popular = self._popular_place(target, query.k)
        rows, outsiders, undrawn = self._shortlist(query, user)
        # The blend also learns how often people come back to an item.
        listed, others = len(rows), [row for row in dict.fromkeys(own.tolist()) if row]
        contending = listed + len(others)
        if target and not is_met and target not in rows:
            others.append(target)
        rows = np.concatenate([rows, np.array(others, np.int64)])
        key, named = target or str(item), rows.tolist() if target else list(map(str, outsiders.ids))
        if key not in named:  # so nothing can be learned of it
            return None if is_met else (query.k, popular), layout.blend
        slots, at = self._slots(query, rows, outsiders), named.index(key)
        scores, blend = self._scores(query, user, slots), layout.blend
        if learns and _place_of(at, scores[:contending], priors.CONTENDERS) < priors.CONTENDERS:
            best = best_first(scores[:contending], priors.CONTENDERS)
            blend = blend.taught_by_user(slots, best, best.tolist().index(at))
        if learns and target and not is_met:
            stands_for = np.ones(len(rows))
            stands_for[undrawn:listed] = max(len(self._catalogue) / priors.DRAWN, 1)
            stands_for[listed:contending] = 0
            blend = blend.taught_by_crowd(
                slots, layout.arrays.scratch.query["strangeness"].item(), stands_for, at
            )
        return None if is_met else (_place_of(at, scores[:listed], query.k), popular), blend

    def _popular_place(self, target: int, k: int) -> int:
        """By all the worth so far, among the items that the user has not met."""
        counts = self._layout.arrays.items["count"][: len(self._catalogue)]
        variants = self._catalogue.variants
        if not counts[target] or variants["withdrawn"][target]:
            return k
        rows = np.flatnonzero(counts >= counts[target])
        if len(rows) > priors.HISTORY + priors.POOL:
            rows = rows[best_first(counts[rows], priors.HISTORY + priors.POOL)]
        rows = rows[(counts[rows] > counts[target]) | (rows < target)]
        return min(k, int(np.count_nonzero(~self._are_met(rows) & ~variants["withdrawn"][rows])))

    def _are_met(self, rows: np.ndarray | int) -> np.ndarray:
        scratch = self._layout.arrays.scratch
        return scratch.marks["is_met"][rows] & (scratch.marks["query"][rows] == scratch.query.item(0)[0])

    def _begin(self, query: Query, rows: np.ndarray = _NO_ROWS) -> int:
        """Returns the user's row. Give `rows` if no others will be scored."""
        user = self._layout.history.ids.find(query.user)
        excluded = (
            self._catalogue.ids.find_many(query.excluded).astype(np.int64) if query.excluded else _NO_ROWS
        )
        self._layout.bound.call(read_user, user, rows, excluded, query.repeats)
        return user

    def _seed_for(self, query: Query) -> int:
        """It moves with the clock, so that a query changes nothing, and the next one may still differ."""
        return crc32(f"{self._seed} {self._layout.history.clock} {query.user}".encode(errors="replace")) >> 1

    def _shortlist(self, query: Query, user: int) -> Shortlist:
        layout, catalogue = self._layout, self._catalogue
        newest = np.arange(max(len(catalogue) - priors.NEWEST, 0), len(catalogue))
        chosen = np.concatenate(
            [self._ranked(query, user), layout.arrays.latest, layout.arrays.scratch.own, newest]
        )
        outsiders = _NO_OUTSIDERS
        if self.liking:
            met = 0 if query.repeats else layout.history.log.users["count"].item(user) * (user > 0)
            count = priors.FAVOURITES + query.k + met + len(query.excluded)
            ids, scores = self.liking.favourites(
                query.user, query.conditions, query.context, count, layout.history.clock
            )
            if ids:
                known, excluded = catalogue.ids.find_many(ids), set(map(str, query.excluded))
                unknown = [ids[at] for at in np.flatnonzero(known == NOBODY).tolist()]
                outsiders = Favourites([id_ for id_ in unknown if str(id_) not in excluded], scores)
                chosen = np.append(chosen, known)
        first = len(outsiders.ids)
        out = np.zeros(first + len(chosen) + priors.NEIGHBOURS + priors.DRAWN, np.int64)
        arguments = query.conditions, chosen, len(catalogue), self._seed_for(query), out[first:]
        undrawn, count = layout.bound.call(shortlist.gather, *arguments)
        return Shortlist(out[: first + count], outsiders, first + undrawn)

    def _ranked(self, query: Query, user: int) -> np.ndarray:
        """The allowed items that a rough score puts first."""
        rows, bound = len(self._catalogue), self._layout.bound
        wanted = rows if rows <= priors.WHOLE else priors.RANKED + 2 * query.k
        taste = self._taste(user) if wanted < rows else None
        is_personal = taste is not None or (wanted < rows and bool(query.context))
        room = min(priors.POOL if is_personal else wanted, priors.POOL)
        pool = self._allowed(query, self._layout.order, min(rows, priors.MOST_TRIED + room), room)
        is_short = len(pool) < min(wanted, priors.RANKED // 4 + 2 * query.k)
        if (is_short and rows > priors.MOST_TRIED + room) or wanted > priors.POOL:
            pool = self._allowed(query, _NO_ROWS, rows, rows)[::-1]
            pool = pool[best_first(self._priorities(pool), max(priors.POOL, wanted))]
        if len(pool) <= wanted:
            return pool
        rough = self._priorities(pool).astype(float)
        if taste is not None:
            bound.call(shortlist.add_fit, pool, taste, rough)
        if query.context:
            rough += self._shifts(query.context, pool)[:, MEAN]
        return pool[np.sort(best_first(rough, wanted))]

    def _allowed(self, query: Query, order: np.ndarray, tried: int, most: int) -> np.ndarray:
        out, rows = np.empty(most, np.int64), len(self._catalogue)
        return out[: self._layout.bound.call(shortlist.allowed, query.conditions, order, rows, tried, out)]

    def _priorities(self, rows: np.ndarray) -> np.ndarray:
        priorities = self._layout.fitted.priorities
        return priorities[rows * (rows < len(priorities))]

    def _taste(self, user: int) -> np.ndarray | None:
        """(WIDTH,) float32: the part of the score that is linear in an item's vector, beyond its priority."""
        layout, arrays = self._layout, self._layout.arrays
        if not len(layout.fitted.encoder.base):
            return None
        weights = layout.blend.weights * layout.pages.arrays.shared.mean[FIRST_GROUP + GROUP_OF_CUE]
        taste = weights[(POPULARITY if user else STRANGERS) + USUAL_FEATURES] * layout.fitted.usual[1]
        taste += weights[FEATURES : FEATURES + 2] @ arrays.scratch.tastes[QUICK_TASTE:]
        return (taste + layout.pages.taste(user)).astype(np.float32)

    def peek(self, items: Sequence[Shown]) -> tuple[np.ndarray, Sparse]:
        sparse, places, rows = locate(self._catalogue, items)
        return rows, sparse.of(places)

    def _shifts(self, context: Context, rows: np.ndarray, shown: Sparse = AS_KNOWN) -> np.ndarray:
        items = (
            locate_rows(self._catalogue, rows) if shown is AS_KNOWN else (shown, np.arange(len(rows)), rows)
        )
        return self._layout.effects.shifts(context, *items)

    def _slots(
        self,
        query: Query,
        rows: np.ndarray,
        outsiders: Favourites = _NO_OUTSIDERS,
        items: Sequence[Shown] = (),
        shown: Sparse = AS_KNOWN,
    ) -> Slots:
        """Of a shortlist's rows; or of `items`, with their rows and features as `peek` gives them."""
        layout, slots = self._layout, blank_slots(rows)
        if self.liking and items:
            self.liking.write_cues(query.user, items, query.context, slots.cues)
        elif self.liking and len(rows):
            self.liking.write_cues_of_rows(query.user, outsiders, query.context, slots)
        layout.bound.call(write_cues, shown, layout.blend.weights, slots)
        return slots._replace(shifts=self._shifts(query.context, rows, shown)) if query.context else slots

    def _scores(self, query: Query, user: int, slots: Slots) -> np.ndarray:
        pages = self._layout.pages
        optimism = pages.optimism(self._layout.history.clock) if query.explore else 0.0
        return pages.scores(user, slots, optimism, self._seed_for(query) if optimism else 0)


def _place_of(at: int, scores: np.ndarray, lowest: int) -> int:
    """In the order of `best_first`. It is `lowest` if it is lower, or if `at` is past the scores."""
    if at >= len(scores):
        return lowest
    ahead = np.count_nonzero(scores[:at] >= scores[at]) + np.count_nonzero(scores[at:] > scores[at])
    return min(int(ahead), lowest)
