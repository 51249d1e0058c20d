"""The state of a choice model, and the order in which events and refreshes change it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streampref.choices import stream
from streampref.choices.filter import HISTORY, new_bench, width_for
from streampref.choices.fitted import Fitted
from streampref.choices.likelihoods import LAPSE
from streampref.choices.refresh import Refreshed, refresh
from streampref.choices.window import Settings, comparisons_of
from streampref.choices.world import CALIBRATION, OFFSET, SCOUTS, Items, Live, World
from streampref.core.compiled import bind
from streampref.core.history import History
from streampref.core.ids import NOBODY
from streampref.core.lanes import aligned_zeros, padded
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.schedule import Job, next_refresh
from streampref.core.tables import columns_of, grown, records_from
from streampref.core.types import Id, State
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.store import Described, FeatureStore, sparse_from, sparse_state, take

_GROWTH = 1.3
_UPHEAVAL = 10
"""This many recent changes of taste bring the next refresh forward."""
_TICK = 2048
"""Comparisons between checks that the arrays have room."""
_JOB_TICK = 128
"""Comparisons between the slices of a refresh."""
_DESK_FLOATS = 16 << 20
_UNBORN = 1 << 62
"""A birth time that the kernel lowers to that of the item's first event, whatever the batch size."""


class Engine:
    """Takes checked values only."""

    def __init__(
        self, settings: Settings, history: History, catalogue: Catalogue, refresh_every: int | None
    ) -> None:
        self.settings, self.history, self.catalogue = settings, history, catalogue
        self.refresh_every = refresh_every or (history.size and max(history.size // 3, 1))
        self.user_features = FeatureStore()
        self.fitted = Fitted.blank(settings.personal)
        self.offsets = np.zeros(len(catalogue.profiles), OFFSET)
        self.borrowed: State = {}
        self.calibration = np.array([(1.0, LAPSE, 0.0, 0.0, 0.0)], CALIBRATION)
        self.refreshes = 0
        self.until_tick = 1
        self._refresh_at = self._hurry_at = 1
        self._job: Job[Refreshed] | None = None
        self._desk_memory = aligned_zeros(_DESK_FLOATS)
        self._serve()

    def call(self, kernel: Any, *arguments: Any) -> Any:
        """Run a kernel on the world. Its arguments must have the same types on every call."""
        return self.entry_point(kernel, *arguments)(self.world, *arguments)

    def entry_point(self, kernel: Any, *example: Any) -> Any:
        if kernel not in _ENTRY_POINTS:
            _ENTRY_POINTS[kernel] = bind(kernel, self.world, *example)
        return _ENTRY_POINTS[kernel]

    # Events

    def user_row(self, user: Id | None) -> int:
        row = self.history.ids.find(user)
        if row or user is None:
            return row
        if self.history.ids.room <= 0:
            self.user_features.clear(self.history.make_room())
            self._clear_desks()
        row = self.history.add(user)
        if self.history.log is not self.world.log:
            self._assemble()
        return row

    def profiles_of(self, items: Sequence[Shown]) -> list[int]:
        catalogue = self.catalogue
        if catalogue.ids.room < 3 * len(items):
            self._make_room_for(items)
        profiles = [catalogue.admit(item, self.history.clock) for item in items]
        self._follow_catalogue()
        return profiles

    def _make_room_for(self, items: Sequence[Shown]) -> None:
        catalogue = self.catalogue
        known = [catalogue.peek(item)[:2] for item in items]
        needed = sum(
            (not home) + (not profile and bool(item.features) and item.id is not None)
            for item, (home, profile) in zip(items, known, strict=True)
        )
        spared = np.array(known).ravel()
        while catalogue.ids.room < needed and len(rows := catalogue.make_room(spared)):
            self.offsets[rows] = np.zeros(1, OFFSET)
            self.world.items.ready[rows] = False
            places = self.fitted.embedding.places
            places[rows[rows < len(places)]] = 0
            if self.borrowed:
                kept = ~np.isin(self.borrowed["homes"], rows)
                self.borrowed = self.borrowed | {
                    name: self.borrowed[name][kept] for name in ("homes", "columns")
                }
            self._clear_desks()

    def learn(
        self,
        user: Id | None,
        items: Sequence[Shown],
        comparisons: Sequence[tuple[int, int, int]],
        weight: float,
    ) -> None:
        """Learn (winner, loser, kind) comparisons between places in `items`."""
        profiles, row = self.profiles_of(items), self.user_row(user)
        for winner, loser, kind in comparisons:
            self.call(stream.learn, row, profiles[winner], profiles[loser], kind, weight, False)
        self.advance(len(comparisons))

    def learn_pair(
        self, user: Id | None, a: Shown, b: Shown, outcome: int, weight: float
    ) -> tuple[float, float]:
        first, second = self.profiles_of((a, b))
        chances = self.call(stream.learn_pair, self.user_row(user), first, second, outcome, weight, False)
        self.advance(1)
        return chances

    def learn_ids(
        self,
        users: Sequence[Any],
        a: Sequence[Any],
        b: Sequence[Any],
        outcomes: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        """Learn pairs of bare ids with weights above zero. Returns (n, 2) predictions."""
        out, at = np.empty((len(a), 2)), 0
        people, catalogue = self.history.ids, self.catalogue
        while at < len(a):
            stop = min(at + self.until_tick, len(a))
            who, sides = users[at:stop], [None] * (2 * (stop - at))
            sides[::2], sides[1::2] = a[at:stop], b[at:stop]
            rows, homes = people.find_many(who), catalogue.ids.find_many(sides)
            count = min(people.fitting(rows), catalogue.ids.fitting(homes) // 2)
            if count == 0:
                out[at] = self.learn_pair(
                    users[at], Shown(a[at], {}), Shown(b[at], {}), int(outcomes[at]), weights[at]
                )
                at += 1
                continue
            rows, homes, part = rows[:count], homes[: 2 * count], slice(at, at + count)
            people.add_missing(who, rows)
            catalogue.admit_missing(sides, homes, _UNBORN)
            self.history.reserve(count)
            self._follow_catalogue()
            self.call(stream.learn_pairs, rows, homes, outcomes[part], weights[part], out[part])
            self.advance(count)
            at += count
        return out

    def update_item(self, id_: Id, features: Described, available: bool) -> None:
        if self.catalogue.ids.room < 2:
            self._make_room_for([Shown(id_, features)])
        rewritten = self.catalogue.update(id_, features, available, self.history.clock)
        self._follow_catalogue()
        if rewritten and self.world.items.ready[rewritten]:
            self.world.items.ready[rewritten] = False
            self._clear_desks()

    def borrow(self, ids: Sequence[Id], columns: np.ndarray) -> None:
        """Keep columns (items, k) for the next refresh. The items join the catalogue while there is room."""
        homes = self.catalogue.ids.find_many(ids)
        count = self.catalogue.ids.fitting(homes)
        self.catalogue.admit_missing(ids, homes[:count], self.history.clock)
        self._follow_catalogue()
        edition = self.borrowed.get("edition", 0) + 1
        self.borrowed = {
            "homes": homes[homes > 0],
            "columns": columns[homes > 0].astype(np.float32),
            "edition": edition,
        }

    def update_user(self, user: Id, features: Described) -> None:
        row = self.user_row(user)
        self.user_features.put(row, {**self.user_features.get(row), **features})
        desks = self.world.bench.desks
        desks["time"][[0, 1 + row % (len(desks) - 1)]] = -1
        if self.user_features.sparse is not self.world.user_features:
            self._assemble()

    def forget(self, row: int) -> None:
        self._finish_job()
        self.history.forget(row)
        self.user_features.clear(np.array([row]))
        self._clear_desks()

    def merge(self, source: int, user: Id) -> None:
        features, records = self.user_features.get(source), self.history.log.users
        if self.history.ids.find(user):
            target = self.history.ids.find(user)
            records["span"][target] += records["span"][source]
            self.history.merge(source, target)
            self.user_features.clear(np.array([source]))
            if features:
                self.update_user(user, {**features, **self.user_features.get(target)})
        else:
            self.history.ids.remove(source)
            self.history.ids.add(user)  # takes the row that was freed last
        self._clear_desks()

    # Refreshes

    def advance(self, count: int) -> None:
        self.until_tick -= count
        if self.until_tick <= 0:
            self.tick()

    def tick(self) -> None:
        clock = self.history.clock
        if self._job is None and (
            clock >= self._refresh_at or (clock >= self._hurry_at and self._upheaval())
        ):
            self._start_job(thorough=False)
        if self._job is not None and (result := self._job.advance()):
            self._publish(result)
        self.until_tick = _JOB_TICK if self._job else min(max(self._refresh_at - clock, 1), _TICK)
        self.history.reserve(self.until_tick + MAX_ALTERNATIVES + 1)
        self._follow_catalogue()

    def _upheaval(self) -> bool:
        return bool(self.calibration["alarms"][0] > _UPHEAVAL)

    def refresh_now(self) -> None:
        self._job = None
        self._start_job(thorough=True)
        self._finish_job()
        self.tick()

    def _finish_job(self) -> None:
        if self._job is not None:
            self._publish(self._job.finish())

    def _start_job(self, thorough: bool) -> None:
        self._refresh_at = next_refresh(
            self.history.clock, _GROWTH, min(self.history.clock + 8, 150), self.refresh_every
        )
        self._hurry_at = self.history.clock + (self._refresh_at - self.history.clock) // 4
        self.history.trim()
        inputs = self._inputs(thorough)
        if len(inputs["comparisons"]["a"]):
            self._job = Job(refresh, inputs)

    def _inputs(self, thorough: bool) -> State:
        history, catalogue, size = self.history, self.catalogue, len(self.catalogue)
        window = history.window()
        spans = self.user_features.sparse.spans
        described = window.users[window.users < len(spans)]
        described = described[spans["stop"][described] > 0]
        fitted = replace(
            self.fitted,
            embedding=self.fitted.embedding._replace(places=self.fitted.embedding.places.copy()),
            population=self.population(),
        )
        comparisons = comparisons_of(window, catalogue.profiles[:size])
        return {
            "settings": self.settings._asdict(),
            "clock": history.clock,
            "thorough": thorough,
            "turnover": history.size or _UNBORN,
            "upheaval": self._upheaval(),
            "fitted": fitted.to_state(),
            "comparisons": comparisons,
            "homes": catalogue.profiles["home"][:size].copy(),
            "offsets": np.column_stack([self.offsets["mean"][:size], self.offsets["precision"][:size]]),
            "spans": catalogue.features.sparse.spans[:size].copy(),
            "entries": catalogue.features.sparse.entries,
            "feature_changes": catalogue.features.changes + self.user_features.changes,
            "described_users": described,
            "user_features": sparse_state(take(self.user_features.sparse, described)),
            "borrowed": self.borrowed,
        }

    def _publish(self, result: Refreshed) -> None:
        assert self._job is not None
        profiles, began = self.catalogue.profiles, self._job.inputs["clock"]
        self.fitted, self._job = result.fitted, None
        # A row that was evicted while the refresh ran may belong to another item by now.
        places = self.fitted.embedding.places
        gone = (profiles["born"][: len(places)] > began) | (profiles["home"][: len(places)] == NOBODY)
        places[gone] = 0
        kept = (profiles["born"][result.homes] < began) & (profiles["home"][result.homes] != NOBODY)
        offsets = self.offsets[: len(self.catalogue)]
        offsets["mean"][result.homes[kept]] += result.offset_changes[kept, 0]
        offsets["precision"][result.homes[kept]] += result.offset_changes[kept, 1]
        offsets["frozen_mean"], offsets["frozen_precision"] = offsets["mean"], offsets["precision"]
        self.refreshes += 1
        self._serve()

    # What the kernels see

    def population(self) -> Any:
        """The last refresh's population, with its means as they have moved since."""
        population = self.fitted.population
        return replace(
            population, means=population.means + self.world.live.moves[:, : population.dims] @ self.root.T
        )

    def _serve(self) -> None:
        population = self.fitted.population
        dims, width = population.dims, width_for(population.dims)
        # Doubt about a cluster's mean is shared by all of one user's choices, just as their own deviation is.
        doubt = np.tensordot(population.shares, population.covariances, 1)
        self.root = np.linalg.cholesky(population.root @ population.root.T + doubt + 1e-9 * np.eye(dims))
        unroot = np.linalg.inv(self.root)
        prior = population.as_prior(unroot, self.settings.by_margin)
        covariances = aligned_zeros(population.clusters, padded(dims), padded(dims))
        covariances[:, :dims, :dims] = unroot @ population.covariances @ unroot.T
        root = aligned_zeros(dims, width)
        root[:, :dims] = self.root
        rows = len(self.catalogue.profiles)
        self.world = World(
            self.history.log,
            Items(
                self.catalogue.profiles,
                self.catalogue.features.sparse,
                self.fitted.embedding,
                root,
                aligned_zeros(rows, width),
                np.zeros(rows, bool),
            ),
            Live(self.offsets, aligned_zeros(population.clusters, width), covariances, self.calibration),
            prior,
            new_bench(prior, self._desk_memory),
            self.user_features.sparse,
            self.fitted.user_encoder,
            np.zeros(width + len(prior.mean_by_trait)),
            np.zeros(HISTORY, np.int64),
            np.zeros(SCOUTS, np.int64),
            1 / float(population.offset),
            self.settings.personal,
        )

    def _follow_catalogue(self) -> None:
        world, catalogue = self.world, self.catalogue
        if (
            world.log is not self.history.log
            or world.items.profiles is not catalogue.profiles
            or world.items.sparse is not catalogue.features.sparse
        ):
            self._assemble()

    def _assemble(self) -> None:
        """Point the world at arrays that have grown."""
        world, profiles = self.world, self.catalogue.profiles
        items = world.items._replace(profiles=profiles, sparse=self.catalogue.features.sparse)
        if len(items.ready) < len(profiles):
            items = items._replace(
                vectors=aligned_zeros(len(profiles), items.vectors.shape[1]),
                ready=np.zeros(len(profiles), bool),
            )
            self._clear_desks()
        self.offsets = grown(self.offsets, len(profiles))
        self.world = world._replace(
            log=self.history.log,
            items=items,
            live=world.live._replace(offsets=self.offsets),
            user_features=self.user_features.sparse,
        )

    def _clear_desks(self) -> None:
        self.world.bench.desks["time"] = -1

    def to_state(self) -> State:
        job = self._job and self._job.to_state()
        if job:
            inputs = job["inputs"]
            job["inputs"] = inputs | {
                "spans": columns_of(inputs["spans"]),
                "entries": columns_of(inputs["entries"][: inputs["spans"]["stop"].max()]),
            }
        return {
            "history": self.history.to_state(),
            "catalogue": self.catalogue.to_state(),
            "user_features": self.user_features.to_state(),
            "fitted": self.fitted.to_state(),
            "offsets": columns_of(self.offsets[: len(self.catalogue)]),
            "moves": self.world.live.moves,
            "covariances": self.world.live.covariances,
            "calibration": columns_of(self.calibration),
            "borrowed": self.borrowed,
            "refreshes": self.refreshes,
            "until_tick": self.until_tick,
            "refresh_at": self._refresh_at,
            "hurry_at": self._hurry_at,
            "job": job,
        }

    def restore(self, state: State) -> None:
        self.history.restore(state["history"])
        self.history.reserve(_TICK + MAX_ALTERNATIVES + 1)
        self.catalogue.restore(state["catalogue"])
        self.user_features.restore(state["user_features"])
        self.fitted = Fitted.from_state(state["fitted"])
        self.offsets = records_from(state["offsets"], OFFSET)
        self.calibration = records_from(state["calibration"], CALIBRATION)[:1].copy()
        self.borrowed, self.refreshes = state["borrowed"], state["refreshes"]
        self.until_tick, self._refresh_at, self._hurry_at = (
            state["until_tick"],
            state["refresh_at"],
            state["hurry_at"],
        )
        self._serve()
        self.world.live.moves[:], self.world.live.covariances[:] = state["moves"], state["covariances"]
        if job := state["job"]:
            sparse = sparse_from(job["inputs"])
            self._job = Job(refresh, job["inputs"] | sparse._asdict(), job["parts"])


_ENTRY_POINTS: dict[Any, Any] = {}
