"""Learning interactions and pages: from checked values to the kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from streampref.core.checks import check_user
from streampref.core.refresher import next_refresh
from streampref.core.types import Id
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.context import NO_CONTEXT, Context, words_in
from streampref.items.updates import Updates
from streampref.online.guard import changes
from streampref.online.model import Model, are_ids, as_shown, item_key, user_key
from streampref.online.registry import Registry
from streampref.recommend import priors, sharing
from streampref.recommend.kernels import events, learn
from streampref.recommend.kernels.pages import OUTPUTS, WON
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


class RecommendModel(Model):
    def __init__(self, registry: Registry, seed: int) -> None:
        self.layout = Layout(registry)
        self.lister, self._schedule = Lister(self.layout, seed), Schedule(self.layout, seed)
        super().__init__(registry, self.layout, self._schedule)
        self._meet: Any = None

    def learn_known(self, user: Any, item: Any, worth: float) -> bool:
        """The short way for a known id, without the lock: see `online.guard`. False if it does not apply."""
        key = user if type(user) is str else user_key(user)
        item = item if type(item) is str else item_key(item)
        guard, users, items = self._guard, self._user_rows, self._item_rows
        if (guard.lock.holder or guard.changing) and not guard.allows():
            return False
        meet, refresher = self._meet, self.refresher
        if not (meet and item in items and refresher.countdown > 0):
            return False
        if key not in users and user is not None:
            return bool(self._from_new_user(check_user(user), self.learn_known, item, worth))
        refresher.countdown -= 1
        meet(self.layout.bound.handle, users[key] if key else 0, items[item], worth, False)
        if refresher.countdown <= 0:
            self._tick()
        return True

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
        if context and value and weight:
            self.learn_context(user, items[0] if items[0].features else items[0].id, value, context)
        elif weight:
            self._meet = self.layout.bound.entry(learn.meet, 0, 0, 1.0, False)
            # A bare id must leave the same times as by the short way, which is closed just after a load.
            shown = [one if one.features else one.id for one in items]
            ((item,), _), row = self._admit(shown), self.registry.admit_user(user)
            self._meet(self.layout.bound.handle, row, item, value, False)
            self.refresher.after(1)
        return 0.0, 0.0

    def _learn_rows(self, contexts: Sequence[Context] | None, *columns: np.ndarray) -> None:
        self.layout.bound.call(learn.meet_many, *columns[:3])

    def _learn_variants(
        self, items: Sequence[Shown], contexts: Sequence[Context] | None, *columns: np.ndarray
    ) -> None:
        users, variants, *others = columns
        records = self.registry.catalogue.variants
        rows = records["item_row"][variants]
        described = np.flatnonzero([bool(item.features) for item in items])
        records["last_seen"][variants[described]] = self.registry.clock + described
        self.layout.redescribe_items(rows)
        self._learn_rows(contexts, users, rows, *others)

    def _admit(self, items: Sequence[Any]) -> tuple[list[int], np.ndarray | None]:
        """The item rows of bare ids, or of `Shown`, and their variants unless all are as they were known."""
        if are_ids(items) and all(found := list(map(self._item_rows.get, map(str, items)))):
            return cast(list[int], found), None
        catalogue = self.registry.catalogue
        variants = np.array(self.registry.admit_items(list(map(as_shown, items))), np.int64)
        rows = catalogue.variants["item_row"][variants].tolist()
        catalogue.variants["last_seen"][variants] = self.registry.clock
        self.layout.redescribe_items(rows)
        return rows, variants

    @changes
    def learn_context(self, user: Id | None, item: Any, worth: float, context: Context) -> None:
        """An interaction of some worth. `item` is a bare id, or `Shown` with features."""
        ((row,), variants), user_row = self._admit([item]), self.registry.admit_user(user)
        words = words_in([context])
        variant = 0 if variants is None else variants.item()
        parts = self.layout.parts(words.item(0))
        parts.call(events.meet_in_context, user_row, row, variant, worth, words)
        self.refresher.after(1)

    @changes
    def learn_page(self, page: ShownPage, worth: float) -> np.ndarray:
        """Returns the `out` of the kernel `take_page`. With no weight it only predicts."""
        (user, items, clicked, weight, context), layout, registry = page, self.layout, self.registry
        if weight:
            (found, variants), user_row = self._admit(items), registry.admit_user(user)
            if not self.refresher.count:  # so that the first page finds the features encoded
                self.refresh()
            layout.pages.reach(max(found), user_row)
            rows = np.array(found, np.int64)
            shown = AS_KNOWN if variants is None else registry.catalogue.features.sparse.of(variants)
        else:
            items, user_row = list(map(as_shown, items)), registry.users.find(user)
            rows, shown = self.lister.peek(items)
            layout.pages.reach(rows.max(), 0)
        words = words_in([context])
        parts, out = layout.parts(words.item(0) if weight else 0), np.zeros((OUTPUTS, len(items) + 1))
        for place in clicked or [-1]:
            out[WON, place] = 1
        if self.lister.liking:
            self.lister.liking.write_cues(user, items, context, parts.arrays.slots.cues)
        arguments = user_row, rows, shown, words, layout.blend.weights, weight, worth, out
        if ticks := parts.call(events.take_page, *arguments):
            self.refresher.after(ticks)
        return out

    @changes
    def update_items(self, updates: Updates) -> None:
        self.layout.redescribe_items(self.registry.update_items(updates))

    @changes
    def borrow_item(self, id_: Id, source: Catalogue) -> None:
        """Know an item by the features that it has in a catalogue of the same pool. They are not copied."""
        catalogue = self.registry.catalogue
        row = catalogue.ids.find(id_) or self.registry.admit_items([Shown(id_, {})])[0]
        variant, variants = source.variants["current"].item(source.ids.find(id_)), catalogue.variants
        if not variants["described"][row] and catalogue.features.share(row, source.features, variant):
            variants["current"][row] = row
            self.layout.follow()  # the source may have moved the entries
            self.layout.redescribe_items(row)

    @changes
    def adopt_items(self, source: Catalogue) -> None:
        """`borrow_item` for all that it has and this lacks, with what updates have said of them."""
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
