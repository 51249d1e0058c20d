"""Learning interactions and pages: from checked values to the kernels."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.core.checks import check_user
from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES, MAX_WEIGHT
from streampref.core.refresher import next_refresh
from streampref.core.types import Id
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.context import NO_CONTEXT, Context, check_context, words_in
from streampref.items.shown import spelling_of
from streampref.items.store import Sparse
from streampref.items.updates import Updates
from streampref.online.guard import changes
from streampref.online.model import Model, are_ids, as_shown, item_key, user_key
from streampref.online.registry import Registry
from streampref.recommend import priors, sharing
from streampref.recommend.kernels import events, learn
from streampref.recommend.kernels.pages import OUTPUTS
from streampref.recommend.layout import Layout
from streampref.recommend.lists import AS_KNOWN, Lister, Query
from streampref.recommend.refresh import Schedule


class ShownPage(NamedTuple):
    """A page, checked."""

    user: Id | None
    shown: Sequence[Any]  # all bare ids, or all `Shown`
    clicked: list[int]  # places in `shown`
    weight: float
    context: Context


def _ticks(clicked: list[int]) -> int:
    """How far a page moves the clock."""
    return 1 + len(set(clicked))


class RecommendModel(Model):
    def __init__(self, registry: Registry, seed: int) -> None:
        self.layout = Layout(registry)
        self.lister, self._schedule = Lister(self.layout, seed), Schedule(self.layout, seed)
        super().__init__(registry, self.layout, self._schedule)
        self._meet: Any = None

    def learn_known(self, user: Any, given: Any, worth: float) -> bool:
        """The short way for a known item, without the lock: see `online.guard`. False if it is closed."""
        key = user if type(user) is str else user_key(user)
        item = given if type(given) is str else item_key(given)
        guard, users = self._guard, self._user_rows
        items = self._item_rows if type(item) is str else self._spelled_rows
        if (guard.lock.holder or guard.changing) and not guard.allows():
            return False
        meet, refresher = self._meet, self.refresher
        if not (meet and item in items and refresher.countdown > 0):
            return False
        if key not in users and user is not None:
            return bool(self._from_new_user(check_user(user), self.learn_known, given, worth))
        refresher.countdown -= 1
        meet(self.layout.bound.handle, users[key] if key else 0, items[item], worth, False)
        if refresher.countdown <= 0:
            self._tick()
        return True

    def known_row(self, item: Any) -> int:
        """Of an unchecked id, or of an item that is spelled with the features that it has now. Else 0."""
        key = item if type(item) is str else item_key(item)
        return (self._item_rows if type(key) is str else self._spelled_rows).get(key, 0)

    def known_rows(self, items: Sequence[Any]) -> list[int] | None:
        """If each has a `known_row`. Those after a string or a dict are only sought as that one is."""
        try:
            if type(items[0]) is str:
                return [*map(self._item_rows.__getitem__, items)]
            if type(items[0]) is dict:
                return [*map(self._spelled_rows.__getitem__, map(spelling_of, items))]
        except (KeyError, TypeError, IndexError):
            return None
        rows = [*map(self.known_row, items)]
        return None if 0 in rows else rows

    @changes
    def learn_shown(
        self,
        user: Id | None,
        items: Sequence[Shown],
        value: Any,
        weight: float,
        context: Context = NO_CONTEXT,
    ) -> Any:
        """`value` is the interaction's worth."""
        if weight:
            (row,), variants = self._admit(items)
            self.learn_variant(user, row if variants is None or not context else variants[0], value, context)
        return 0.0, 0.0

    @changes
    def learn_variant(self, user: Id | None, variant: int, worth: float, context: Context) -> None:
        """An interaction. With no context, `variant` must be an item row."""
        layout, row = self.layout, self.registry.admit_user(user)
        if context:
            words = words_in([context])
            while not layout.parts().call(events.meet_in_context, row, variant, worth, words):
                layout.effects.with_room(words.item(0))
        else:
            self._meet = layout.bound.entry(learn.meet, 0, 0, 1.0, False)
            self._meet(layout.bound.handle, row, variant, worth, False)
        self.refresher.after(1)

    def _learn_rows(self, contexts: Sequence[Context] | None, *columns: np.ndarray) -> None:
        layout, columns = self.layout, columns[:3]
        if contexts:
            words, kernel = words_in(contexts), events.meet_in_contexts
            layout.effects.run(len(contexts), lambda at: layout.parts().call(kernel, at, words, *columns))
        else:
            layout.bound.call(learn.meet_many, *columns)

    def _learn_variants(
        self, items: Sequence[Shown], contexts: Sequence[Context] | None, *columns: np.ndarray
    ) -> None:
        rows = self.registry.catalogue.variants["item_row"][columns[1]]
        self.layout.redescribe_items(rows)
        self._learn_rows(contexts, columns[0], rows, columns[2])

    def _admit(self, items: Sequence[Any]) -> tuple[list[int], list[int] | None]:
        """The item rows of bare ids, or of `Shown`, and their variants unless all are as they were known."""
        ids, spelled, catalogue = self._item_rows, self._spelled_rows, self.registry.catalogue
        if are_ids(items):
            rows = [ids.get(str(item), 0) for item in items]
        else:
            rows = [
                spelled.get(one.spelling, 0) if one.features else ids.get(str(one.id), 0) for one in items
            ]
        if all(rows):
            return rows, None
        variants = self.registry.admit_items(list(map(as_shown, items)))
        if catalogue.ids.room < 0:  # the next items with features must evict, as they would after a load
            catalogue.current.clear()
        rows = list(map(catalogue.variants["item_row"].item, variants))
        self.layout.redescribe_items(rows)
        return rows, variants

    @changes
    def learn_page(self, page: ShownPage, worth: float) -> np.ndarray:
        """Returns the `out` of the kernel `take_pages`. With no weight it only predicts."""
        (user, items, clicked, weight, context), layout, registry = page, self.layout, self.registry
        if weight:
            (rows, variants), user_row = self._admit(items), registry.admit_user(user)
            if not self.refresher.count:  # so that the first page finds the features encoded
                self.refresh()
            sparse = registry.catalogue.features.sparse
            shown = AS_KNOWN if variants is None else sparse.of(np.array(variants))
        else:
            items, user_row = list(map(as_shown, items)), registry.users.find(user)
            found, shown = self.lister.peek(items)
            rows = found.tolist()
        layout.pages.reach(max(rows), user_row if weight else 0)
        if (liking := self.lister.liking) and liking.has_answers():
            liking.write_cues(user, items, context, layout.parts().arrays.slots.cues)
        numbers = [user_row, weight, len(rows), len(clicked), *rows, *clicked]
        out = self._take_pages(numbers, [context], len(rows), shown, worth)
        if weight:
            self.refresher.after(_ticks(clicked))
        return out

    @changes
    def learn_known_pages(self, pages: Iterable[Any], until_sample: int, worth: float) -> np.ndarray | None:
        """`learn_page` for the first of these unchecked events, while all that they show is as it was known.

        It stops at a bad one, at the refresher's next tick, and at a click that is to be sampled.
        """
        registry, liking = self.registry, self.lister.liking
        if not self.refresher.count or (liking and liking.has_answers()):
            return None
        numbers: list[float] = []
        contexts: list[Context] = []
        ticks = slots = last_item = last_user = 0
        for page in pages:
            if ticks >= self.refresher.countdown or not (known := self.known_page(page)):
                break
            user, rows, clicked, context = known
            if clicked and ticks >= until_sample:
                break
            if not (row := registry.users.find(user)) and user is not None:
                if registry.users.room <= 0 and contexts:  # who is evicted depends on the pages before
                    break
                row = registry.admit_user(user)
            numbers += (row, page.weight, len(rows), len(clicked), *rows, *clicked)
            contexts.append(context)
            ticks, slots = ticks + (_ticks(clicked) if clicked else 1), slots + len(rows)
            last_item, last_user = max(last_item, *rows), max(last_user, row)
        if not contexts:
            return None
        self.layout.pages.reach(last_item, last_user)
        out = self._take_pages(numbers, contexts, slots, AS_KNOWN, worth)
        self.refresher.after(ticks)
        return out

    def known_page(self, page: Any) -> tuple[Id | None, list[int], list[int], Context] | None:
        """An unchecked event's user, `known_rows`, places of clicks and context, if it is sound."""
        shown, clicked, weight = page.shown, page.clicked, page.weight
        if not (
            type(shown) is type(clicked) is list
            and len(shown) <= MAX_ALTERNATIVES >= len(clicked)
            and type(weight) is float
            and 0 < weight <= MAX_WEIGHT
            and (rows := self.known_rows(shown))
        ):
            return None
        try:
            places = [rows.index(self.known_row(item)) for item in clicked] if clicked else clicked
            return check_user(page.user), rows, places, check_context(page.context, self.registry.catalogue)
        except (ValueError, EventError):
            return None

    def _take_pages(
        self, numbers: list[float], contexts: list[Context], slots: int, shown: Sparse, worth: float
    ) -> np.ndarray:
        layout, out = self.layout, np.zeros((OUTPUTS, slots + len(contexts)))
        arguments = np.array(numbers, float), shown, words_in(contexts), layout.blend.weights, worth, out
        layout.effects.run(len(contexts), lambda at: layout.parts().call(events.take_pages, at, *arguments))
        return out

    @changes
    def update_items(self, updates: Updates) -> None:
        self.layout.redescribe_items(self.registry.update_items(updates))

    @changes
    def borrow_items(self, ids: Sequence[Id], source: Catalogue, writes: int, restated: bool) -> None:
        """Know items by the features that they have in a catalogue of the same pool. They are not copied.

        It has just made so many `writes`. If it has `restated` a feature, all its items are taken anew.
        """
        catalogue, find, taken = self.registry.catalogue, self.registry.items.find, []
        if new := [id_ for id_ in ids if not find(id_)]:
            self.registry.admit_items([Shown(id_, {}) for id_ in ids])
        if restated:
            ids = [source.ids.ids[row] for row in np.flatnonzero(source.variants["named"][: len(source)])]
        catalogue.current.release(ids)
        catalogue.features.changes += writes + len(new)
        spans, shown = source.features.sparse.spans, source.variants["current"]
        described, current = catalogue.variants["described"], catalogue.variants["current"]
        for id_ in dict.fromkeys(ids):
            span = spans.item(shown.item(source.ids.find(id_)))
            if span[-1] and (row := find(id_)) and not described.item(row):
                catalogue.features.sparse.spans[row], current[row] = span, row
                taken.append(row)
        self.layout.follow()  # the source may have moved the entries
        self.layout.redescribe_items(taken)

    @changes
    def adopt_items(self, source: Catalogue) -> None:
        """`borrow_items` for all that it has and this lacks, with what updates have said of them."""
        rows = np.flatnonzero(source.variants["named"][: len(source)])
        ids, variants = [source.ids.ids[row] for row in rows.tolist()], source.variants[rows]
        is_new = self.registry.items.find_many(ids) == 0
        own, catalogue = self.registry.admit_spare(ids), self.registry.catalogue
        own, variants = own[is_new & (own > 0)], variants[is_new & (own > 0)]
        catalogue.features.sparse.spans[own] = source.features.sparse.spans[variants["current"]]
        catalogue.features.changes += int(np.count_nonzero(catalogue.features.sparse.spans["stop"][own]))
        for flag in ("described", "withdrawn"):
            catalogue.variants[flag][own] = variants[flag]

    @changes
    def sample(self, query: Query, item: Id, learns: bool) -> tuple[int, int] | None:
        """Before an event: see `Lister.judge`."""
        layout, rows = self.layout, len(self.registry.catalogue)
        places, blend = self.lister.judge(query, item, learns)
        most = max(priors.MOST_SAMPLE_GAP, rows // priors.ITEMS_A_SAMPLE_GAP)
        due = next_refresh(self.registry.clock, priors.SAMPLE_GROWTH, priors.LEAST_SAMPLE_GAP, most)
        layout.blend = blend._replace(next_sample=due)
        return places

    @changes
    def refresh(self) -> None:
        refresher, layout = self.refresher, self.layout
        layout.fitted = layout.fitted._replace(next_factors=0)
        refresher.running, refresher.next_start = self._schedule.begin(refresher.count)
        refresher.finish()
        refresher.plan()

    @changes
    def add_digest(self, digest: sharing.Digest, share: float) -> None:
        if sharing.add_digest(self.layout, self.registry, digest, share):
            self.refresh()

    @changes
    def forget(self, user: int) -> None:
        self.layout.bound.call(learn.unlearn, user)
        super().forget(user)

    def score_variants(self, user: int, variants: np.ndarray) -> np.ndarray:
        rows = self.registry.catalogue.variants["item_row"][variants].astype(np.int64)
        return self.lister.scores_of(self.registry.users.ids[user], rows)

    def score_shown(self, user: int, items: Sequence[Shown]) -> np.ndarray:
        return self.lister.scores_of(self.registry.users.ids[user], *self.lister.peek(items), items)
