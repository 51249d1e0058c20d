"""Learning interactions and pages: from checked values to the kernels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.core.checks import check_user
from streampref.core.refresher import next_refresh
from streampref.core.types import Described, Id
from streampref.items.catalogue import Catalogue, Shown
from streampref.online.guard import changes
from streampref.online.model import Model, are_ids, as_shown, item_key, user_key
from streampref.online.registry import Registry
from streampref.recommend import priors, sharing
from streampref.recommend.kernels import learn
from streampref.recommend.layout import Layout
from streampref.recommend.lists import Lister, Query
from streampref.recommend.refresh import Schedule


class ShownPage(NamedTuple):
    """A page, checked."""

    user: Id | None
    shown: Sequence[Any]  # all bare ids, or all `Shown`
    clicked: np.ndarray  # (shown,) 0.0 or 1.0
    weight: float
    context: Described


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
    def learn_shown(self, user: Id | None, items: Sequence[Shown], value: Any, weight: float) -> Any:
        """`value` is the interaction's worth."""
        if weight:
            self._meet = self.layout.bound.entry(learn.meet, 0, 0, 1.0, False)
            # A bare id must leave the same times as by the short way, which is closed just after a load.
            shown = [one if one.features else one.id for one in items]
            (item,), row = self._admit(shown)[0].tolist(), self.registry.admit_user(user)
            self._meet(self.layout.bound.handle, row, item, value, False)
            self.refresher.after(1)
        return 0.0, 0.0

    def _learn_rows(self, *columns: np.ndarray) -> None:
        self.layout.bound.call(learn.meet_many, *columns[:3])

    def _admit(self, items: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The item rows and the variants of bare ids, or of `Shown`."""
        catalogue = self.registry.catalogue
        if are_ids(items) and all(found := list(map(self._item_rows.get, map(str, items)))):
            rows = np.array(found, np.int64)
            return rows, catalogue.variants["current"].take(rows)
        variants = np.array(self.registry.admit_items(list(map(as_shown, items))), np.int64)
        rows = catalogue.variants["item_row"][variants].astype(np.int64)
        catalogue.variants["last_seen"][variants] = self.registry.clock
        self.layout.redescribe_items(rows)
        return rows, variants

    @changes
    def learn_context(self, item: Shown, context: Described) -> None:
        """The item was taken up in this context, and some of the latest ones in whichever they were.

        To tell it from those is to learn `log P(item | context) / P(item)`.
        """
        catalogue, latest = self.registry.catalogue, self.layout.arrays.latest
        (row,), (variant,) = self._admit([item if item.features else item.id])
        others = latest[
            (self.registry.clock + np.arange(priors.CONTRASTS) * priors.CONTRAST_STEP) % len(latest)
        ]
        rows = np.append(row, others[others > 0])
        variants = np.append(variant, catalogue.variants["current"][rows[1:]])
        items = context, catalogue.features.sparse, variants, rows
        odds = np.exp((shifts := self.layout.effects.shifts(*items)[:, 0]) - shifts.max())
        chances = odds / odds.sum()
        self.layout.effects.teach(*items, (np.arange(len(rows)) == 0) - chances, chances * (1 - chances))

    @changes
    def learn_page(self, page: ShownPage, worth: float) -> np.ndarray:
        """Returns the `out` of the kernel `learn_page`."""
        layout, registry, query = self.layout, self.registry, Query(page.user, 0, page.context)
        if not page.weight:
            slots = self.lister.slots_of(query, list(map(as_shown, page.shown)))
            return layout.pages.learn(
                registry.users.find(page.user), slots, page.clicked, 0.0, registry.clock
            )
        (rows, variants), user = self._admit(page.shown), registry.admit_user(page.user)
        if not self.refresher.count:  # so that the first page finds the features encoded
            self.refresh()
        sparse = registry.catalogue.features.sparse
        shown = () if are_ids(page.shown) else (sparse.of(variants),)
        slots = self.lister.slots_at(query, rows, page.shown, *shown)
        out = layout.pages.learn(user, slots, page.clicked, page.weight, registry.clock)
        if page.context:
            layout.effects.teach(page.context, sparse, variants, rows, out[2], out[3])
        layout.bound.call(learn.see_page, user, rows)
        for row in (clicked := rows[page.clicked > 0].tolist()):
            layout.bound.call(learn.meet, user, row, worth, True)
        self.refresher.after(1 + len(clicked))
        return out

    @changes
    def update_item(self, id_: Id, features: Described, available: bool | None) -> None:
        catalogue = self.registry.catalogue
        row = catalogue.ids.find(id_)
        if (
            row
            and features
            and not catalogue.variants["described"][row]
            and (lent := catalogue.features.get(row))
        ):
            features = {**lent, **features}
            catalogue.features.clear(np.array([row]))
        super().update_item(id_, features, available)
        self.layout.redescribe_items(row)

    @changes
    def borrow_item(self, id_: Id, source: Catalogue) -> None:
        """Know an item by the features that it has in a catalogue of the same pool. They are not copied."""
        catalogue = self.registry.catalogue
        row = catalogue.ids.find(id_) or self.registry.admit_items([Shown(id_, {})])[0]
        variant, variants = source.variants["current"].item(source.ids.find(id_)), catalogue.variants
        if not variants["described"][row] and catalogue.features.share(row, source.features, variant):
            variants["current"][row] = row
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
        ids, rows = self.registry.items.ids, self.registry.catalogue.variants["item_row"][variants].tolist()
        return self.score_shown(user, [Shown(ids[row], {}) for row in rows])

    def score_shown(self, user: int, items: Sequence[Shown]) -> np.ndarray:
        return self.layout.pages.scores(
            user, self.lister.slots_of(Query(self.registry.users.ids[user], 0, {}), items), 0.0, 0
        )
