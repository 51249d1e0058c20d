"""When the choice model is refreshed, what a refresh is given, and how its result is put to use."""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from streampref.choices import priors
from streampref.choices.layout import Layout
from streampref.choices.refresh.refit import Refreshed, refit, restarted
from streampref.choices.refresh.window import Inputs, comparisons_of
from streampref.choices.votes.archive import Archive
from streampref.core.arrays import with_room
from streampref.core.codec import copied, dump, load
from streampref.core.ids import NOBODY
from streampref.core.refresher import Job, next_refresh
from streampref.core.types import State
from streampref.items.catalogue import NONE_KEY
from streampref.items.features import owners_of
from streampref.items.store import Sparse, take

Refit: TypeAlias = Job[Inputs, Refreshed]
_NEVER = 1 << 62


class Schedule:
    """The choice model's policy for a `Refresher`."""

    def __init__(self, layout: Layout, refresh_every: int | None, archive: Archive) -> None:
        self._archive = archive
        self._layout, window = layout, layout.history.size
        self._longest_gap = refresh_every or (window and max(window // priors.REFRESHES_A_WINDOW, 1))
        self.urgent = False  # whether the next refresh is to run many rounds, and soon
        self.hurry_at = 1  # the clock from which many changes of taste start it

    def is_due(self, clock: int, next_start: int) -> bool:
        return clock >= next_start or (clock >= self.hurry_at and self._many_changes())

    def begin(self, number: int, thorough: bool = False) -> tuple[Refit | None, int]:
        history, clock = self._layout.history, self._layout.history.clock
        growth = max(factor for length, factor in priors.GROWTHS if clock >= length)
        least = min(clock + priors.FIRST_GAP, priors.LEAST_GAP)
        next_start = next_refresh(clock, growth, least, self._longest_gap)
        self._archive.before_trim()
        history.trim()
        inputs = self._inputs(thorough)
        self.urgent, self.hurry_at = False, clock + (next_start - clock) // priors.HURRY
        return Job(refit, inputs) if len(inputs.comparisons.a) else None, next_start

    def advance(self, running: Refit) -> Refreshed | None:
        if running.parts:  # not in the call that began the refresh, which is long enough
            self._archive.work_ahead()
        budget = priors.URGENT_SLICE_COST if running.inputs.urgent else priors.SLICE_COST
        return running.advance(math.inf if running.inputs.thorough else budget)

    def pause(self, running: Refit | None, ahead: int) -> int:
        if running is None:
            return min(max(ahead, 1), priors.TICK)
        hurried = running.inputs.many_changes or running.inputs.urgent
        pace = ahead // (priors.HURRIED_SLICES if hurried else priors.SLICES)
        return min(max(pace, priors.LEAST_PACE), priors.MOST_PACE)

    def install(self, running: Refit, result: Refreshed | None) -> None:
        layout, began = self._layout, running.inputs.clock
        fitted, item_rows, changes = result or restarted(running.inputs.fitted)
        variants, places = layout.catalogue.variants, fitted.embedding.places
        # A row that was evicted while the refresh ran may belong to another item by now.
        free, born = variants["item_row"] == NOBODY, variants["born"]
        places[(born[: len(places)] > began) | free[: len(places)]] = 0
        kept = (born[item_rows] < began) & ~free[item_rows]
        offsets = with_room(layout.offsets, len(variants))
        live = offsets[: len(layout.catalogue)]
        live["mean"][item_rows[kept]] += changes[kept, 0]
        live["precision"][item_rows[kept]] += changes[kept, 1]
        live["frozen_mean"], live["frozen_precision"] = live["mean"], live["precision"]
        layout.serve(fitted, offsets, layout.arrays.live.calibration)

    def dump_running(self, running: Refit) -> State:
        features = running.inputs.features
        packed = take(features, np.arange(len(features.spans)))
        return {"inputs": dump(replace(running.inputs, features=packed)), "parts": running.parts}

    def load_running(self, state: State) -> Refit:
        return Job(refit, load(Inputs, state["inputs"]), int(state["parts"]))

    def _many_changes(self) -> bool:
        return bool(self._layout.arrays.live.calibration["alarms"][0] > priors.MANY_CHANGES)

    def _inputs(self, thorough: bool) -> Inputs:
        layout, history, catalogue = self._layout, self._layout.history, self._layout.catalogue
        window, variants = history.window(), catalogue.variants[: len(catalogue)]
        (spans, entries), people = catalogue.features.sparse, layout.registry.user_features
        described = window.users[window.users < len(people.sparse.spans)]
        described = described[people.sparse.spans["stop"][described] > 0]
        weights = layout.fitted.weights._replace(beliefs=layout.arrays.live.weights)
        return Inputs(
            settings=layout.settings,
            clock=history.clock,
            turnover=history.size or _NEVER,
            thorough=thorough,
            urgent=self.urgent,
            many_changes=self._many_changes(),
            fitted=copied(replace(layout.fitted, population=layout.population(), weights=weights)),
            comparisons=comparisons_of(window, variants, catalogue.ids.find(NONE_KEY)),
            item_rows=variants["item_row"].copy(),
            offsets=np.column_stack([layout.offsets["mean"], layout.offsets["precision"]]),
            features=Sparse(spans[: len(variants)].copy(), entries),
            owners=owners_of(catalogue.features.names),
            feature_changes=catalogue.features.changes + people.changes,
            described_users=described,
            user_features=take(people.sparse, described),
            borrowed=layout.borrowed,
        )
