"""The layout for `centre="item"`."""

import numpy as np

from streampref.core.arrays import grown
from streampref.core.history import Log, erase
from streampref.core.ids import NOBODY
from streampref.items.store import Sparse
from streampref.ratings.kernels.arrays import EVENT_FIELDS
from streampref.ratings.layout import NO_FEATURES, Layout


class ItemCentredLayout(Layout):
    """Items own the histories and the polynomials, and users are their subjects."""

    by_item = True

    def subject_parents(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(self.subject_rows, dtype=np.int32)
        rows[self.history.log.users["last_seen"][: len(rows)] == 0] = NOBODY
        return rows, rows

    def _log(self, owners: np.ndarray) -> Log:
        return self.history.log._replace(users=grown(owners, len(self.catalogue.variants) + 1))

    def _features(self) -> tuple[Sparse, Sparse]:
        self.user_features.reserve(len(self.history.log.users))
        return NO_FEATURES, self.user_features.sparse

    def redescribe_user(self, row: int) -> None:
        self._redescribe_subjects(np.array([row], np.int64))

    def erase_ratings(self, user: int) -> None:
        self._erase(self._events["subject"] == user)

    def drop_users(self, rows: np.ndarray) -> None:
        self._drop_subjects(rows)

    def _drop_items(self, rows: np.ndarray) -> None:
        erase(self.arrays.filters.log, rows)
        self._uncache(rows)

    def join_users(self, source: int, target: int) -> None:
        filters, events = self.arrays.filters, self._events
        subjects, both = filters.subjects, np.isin(events["subject"], [source, target])
        self._erase(both & (events["time"] <= subjects["born"][events["subject"]]))
        subjects["born"][target] = 0
        events["subject"][events["subject"] == source] = target
        if subjects["count"][target]:
            for name in ("precision", "evidence", "total_precision", "count"):
                sums = subjects[name]
                sums[target], sums[source] = sums[target] + sums[source], 0
        elif subjects["count"][source]:
            joined = subjects[[source]]
            joined["born"], joined["parent"] = 0, target
            subjects[[target]], filters.vectors[target] = joined, filters.vectors[source]
            self.arrays.traits.encoded[target] = self.arrays.traits.encoded[source]

    @property
    def _events(self) -> np.ndarray:
        return self.history.log.events[: self.history.log.pool["used"][0] + 1]

    def _erase(self, chosen: np.ndarray) -> None:
        for name, _ in EVENT_FIELDS[::-1]:  # the weight first, which marks an erased rating
            self._events[name][chosen] = 0
