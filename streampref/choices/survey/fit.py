"""Draws from the posterior of a window's answers, in bounded time. The same answers give the same draws."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.refresh.window import Comparisons, comparisons_of
from streampref.choices.survey.chain import ROOT_2, Chain, Draw, Tastes
from streampref.choices.survey.classes import settled
from streampref.choices.survey.columns import Columns, Effect
from streampref.choices.survey.features import keys_to_fit
from streampref.choices.survey.tasks import Tasks, since_changes, tasks_of
from streampref.core.errors import EventError
from streampref.core.history import Window
from streampref.core.ids import NOBODY
from streampref.core.refresher import one_thread
from streampref.items.catalogue import NONE_KEY
from streampref.online.registry import Registry


class Sampled(NamedTuple):
    draws: Draw
    people: np.ndarray  # (some draws, some people, columns) tastes, of people drawn by their weights
    means: np.ndarray  # (people, effects) of each person's part-worths
    variances: np.ndarray
    logit_factor: float


class Survey:
    """Valid until the model changes. Nothing is sampled before it is needed."""

    def __init__(self, registry: Registry, personal: bool, seed: int) -> None:
        self._history, self.catalogue, self._clock = registry.history, registry.catalogue, registry.clock
        self.personal, self.seed = personal, seed
        comparisons = self._comparisons(self._history.window())
        self.everyone, self._changed = tasks_of(comparisons), comparisons.user[comparisons.restart]

    def _comparisons(self, window: Window) -> Comparisons:
        return comparisons_of(window, self.catalogue.variants, self.catalogue.ids.find(NONE_KEY))

    @cached_property
    def _answered(self) -> Tasks:
        if self.everyone is None:
            raise EventError("no choice has been learned that is still in the window")
        return self.everyone

    @cached_property
    def keys(self) -> np.ndarray:
        variants, shown = np.unique(self._answered.variants, return_counts=True)
        return keys_to_fit(self.catalogue.features.names, self.catalogue.features.sparse.of(variants), shown)

    @cached_property
    def tasks(self) -> Tasks:
        """The window, or a random sample of its people. An anonymous answer comes once for each stranger."""
        tasks, names = self._answered, [self.catalogue.features.names[key] for key in self.keys.tolist()]
        coordinates = sum(name.kind == "coordinate" for name in names)
        shown = np.bincount(self.catalogue.variants["item_row"][tasks.variants]) >= priors.FEW_APPEARANCES
        columns = len(names) - coordinates + min(coordinates, priors.EMBEDDING_AXES)
        row_cost, person_cost = self._costs(columns + shown.sum() * (shown.sum() <= priors.MOST_CONSTANTS))
        row_cost += priors.CELL_COST * coordinates  # for the memory that they take
        people = min(len(tasks.users), priors.LEAST_PEOPLE)
        tasks = tasks.repeated(priors.MOST_SWEEP_COST / row_cost / people)
        strangers = np.where(tasks.users == NOBODY, np.floor(tasks.weights).clip(1), 1)
        rate = min(priors.MOST_SWEEP_COST / (strangers @ (tasks.lengths * row_cost + person_cost)), 1)
        random = np.random.default_rng(self.seed)
        order = random.permutation(len(strangers))
        copies = np.diff(np.floor(np.cumsum(np.append(0.999, rate * strangers[order])))).astype(int)
        return tasks._replace(weights=tasks.weights / strangers).of(np.sort(np.repeat(order, copies)))

    def _costs(self, columns: int) -> tuple[float, float]:
        """Of one sweep, for each row and for each person."""
        scores = self.personal * (columns + priors.TASTE_FACTORS)
        return priors.ROW_COST + priors.CELL_COST * columns, priors.SCORE_COST * scores

    @cached_property
    def columns(self) -> Columns:
        with one_thread():
            return Columns(self.catalogue, self.tasks, self.keys)

    @property
    def effects(self) -> list[Effect]:
        return [] if self.everyone is None else self.columns.effects

    @cached_property
    def sampled(self) -> Sampled:
        tasks, columns = self.tasks, self.columns
        cost = np.dot(self._costs(len(columns.x)), [len(tasks.variants), len(tasks.users)])
        sweeps = int(np.clip(priors.SAMPLING_COST / cost, priors.LEAST_SWEEPS, priors.MOST_SWEEPS))
        slow = self.personal and tasks.are_thin and sweeps > priors.LEAST_SWEEPS
        sweeps = min(sweeps * (1 + slow), priors.TINY_SWEEPS + len(tasks.variants) // 2)
        pace = 1 + 2 * (columns.items.max() // priors.OFFSETS_A_PACE)
        kept = min(priors.KEPT_TASTES // max(len(columns.x), 1), priors.KEPT_PEOPLE)
        contrasts, chances = columns.contrasts.astype(np.float32), tasks.weights / tasks.weights.sum()
        draws, people, factors, moments = [], [], [], np.zeros((2, len(contrasts), len(chances)))
        with one_thread():
            chain = Chain(tasks, columns.x, columns.items, columns.groups, self.personal, self.seed)
            chain = settled(chain, sweeps // 4)
            for sweep in range(sweeps - sweeps // 4):
                chain.sweep()
                if sweep % pace == 0:
                    draws.append([part.astype(np.float32) for part in chain.population()])
                if sweep % priors.TASTE_PACE == 0:
                    tastes = chain.tastes()
                    worths = contrasts @ tastes
                    moments += worths, np.square(worths)
                    people.append(tastes.T[chain.random.choice(len(chances), kept, p=chances)])
                if sweep % priors.FACTOR_PACE == 0:
                    factors.append(_logit_factor(tasks, chain.utilities(), chain.random))
        (means, squares), stacked = moments / len(people), Draw(*map(np.array, zip(*draws, strict=True)))
        return Sampled(
            stacked, np.array(people), means.T, (squares - means**2).clip(0).T, np.mean(factors).item()
        )

    @property
    def tails(self) -> tuple[float, float]:
        """The quantiles of a part-worth's interval."""
        return priors.THIN_TAILS if self.personal and self.tasks.are_thin else priors.TAILS

    @cached_property
    def worths(self) -> np.ndarray:
        """(draws, effects) of the population's mean."""
        return self.sampled.draws.mean @ self.columns.contrasts.T

    @cached_property
    def _typical(self) -> Draw:
        """One population that stands for all the draws: their mean, and their mean covariance."""
        draws = self.sampled.draws
        together = np.hstack(list(draws.loadings[:, :, 1:])).astype(float)
        covariance, factors = together @ together.T / len(draws.mean), draws.loadings.shape[2] - 1
        values, axes = np.linalg.eigh(covariance)
        loadings = (axes * np.sqrt(values.clip(0)))[:, ::-1][:, :factors]
        left = np.square(draws.loadings).sum(2).mean(0) - np.square(loadings).sum(1)
        loadings = np.ascontiguousarray(np.column_stack([np.sqrt(left.clip(0)), loadings]))
        return Draw(
            draws.mean.mean(0, float), loadings, draws.offsets.mean(0, float), draws.ties.mean(0, float)
        )

    def tasks_by(self, users: np.ndarray) -> Tasks | None:
        """These users' latest answers, in the window or not. None if none are held, or users are pooled."""
        tasks = tasks_of(since_changes(self._comparisons(self._history.held(users))))
        return tasks.repeated(priors.OWN_ROWS) if tasks and self.personal else None

    def follow(self, tasks: Tasks, sweeps: int) -> Iterator[np.ndarray]:
        """Draws (columns, people) of some people's tastes. All get the same noise, whatever the batch."""
        catalogue = self.catalogue
        variants, rows = np.unique(tasks.variants, return_inverse=True)
        x, items = self.columns.encode(
            catalogue.features.sparse.of(variants), catalogue.variants["item_row"][variants]
        )
        chain, lengths = Tastes(tasks, x[:, rows], items[rows], self._typical), tasks.lengths
        places = np.arange(len(rows)) - np.repeat(tasks.starts[tasks.firsts[:-1]], lengths)
        for sweep in range(-priors.OWN_SETTLING, sweeps):
            random = np.random.default_rng([self.seed, sweep + priors.OWN_SETTLING])
            noise = random.standard_normal((len(x) + len(chain.people.factors), 1), np.float32)
            uniforms = random.random((lengths.max(), 2), np.float32).T.take(places, 1)
            chain.step(uniforms, priors.BLUR, noise.repeat(len(lengths), 1))
            if sweep >= 0:
                yield chain.tastes()

    def own_worths(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances (users, effects) for ascending user rows. A stranger gets the crowd's."""
        means, variances = (
            np.tile(part, (len(users), 1)) for part in (self.worths.mean(0), self.worths.var(0))
        )
        if not self.personal:
            return means, variances
        unchanged = users[self._history.log.users["last_seen"][users] <= self._clock]
        people = np.flatnonzero(np.isin(self.tasks.users, np.setdiff1d(unchanged, self._changed)))
        known = np.searchsorted(users, self.tasks.users[people])
        means[known], variances[known] = self.sampled.means[people], self.sampled.variances[people]
        others = np.delete(users, known)
        for at in range(0, len(others), priors.OWN_BATCH):
            if tasks := self.tasks_by(others[at : at + priors.OWN_BATCH]):
                first = second = np.zeros(())
                with one_thread():
                    for tastes in self.follow(tasks, priors.OWN_SWEEPS):
                        worths = tastes.T @ self.columns.contrasts.T
                        first = first + worths / priors.OWN_SWEEPS
                        second = second + worths**2 / priors.OWN_SWEEPS
                rows = np.searchsorted(users, tasks.users)
                means[rows] = first
                variances[rows] += (second - first**2).clip(0)
        return means, variances

    def own_tastes(self, user: int) -> np.ndarray | None:
        """(draws, columns) for a user who has answers, with the doubt about the population's mean."""
        if user == NOBODY or not (tasks := self.tasks_by(np.array([user]))):
            return None
        crowd = self.sampled.draws.mean
        with one_thread():
            return np.hstack(list(self.follow(tasks, len(crowd)))).T + crowd - crowd.mean(0)


class LatestSurvey:
    """Keeps a survey until its model learns, evicts or redescribes. Forgetting and merging clear it."""

    def __init__(self, registry: Registry, personal: bool, seed: int) -> None:
        self._source = registry, personal, seed
        self.clear()

    def clear(self) -> None:
        self._kept: tuple[tuple[int, ...], Survey] | None = None

    def current(self, refit: bool = True) -> Survey:
        """Without `refit`, one that has been sampled will do for as long as its rows mean the same."""
        registry = self._source[0]
        stamp = (
            registry.users.evicted,
            registry.items.evicted,
            registry.clock,
            registry.catalogue.features.changes,
        )
        if self._kept:
            then, survey = self._kept
            if then == stamp or (not refit and then[:2] == stamp[:2] and "sampled" in vars(survey)):
                return survey
        self._kept = stamp, Survey(*self._source)
        return self._kept[1]


def _logit_factor(tasks: Tasks, utilities: np.ndarray, random: np.random.Generator) -> float:
    """The logit model's coefficient on these utilities, fitted to first places that the probit draws."""
    starts, sizes = tasks.starts[:-1], np.diff(tasks.starts)
    noisy = utilities + random.standard_normal(len(utilities)) / ROOT_2
    won = noisy == np.repeat(np.maximum.reduceat(noisy, starts), sizes)
    gaps = utilities - np.repeat(np.maximum.reduceat(utilities, starts), sizes)
    factor = priors.USUAL_FACTOR
    for _ in range(3):
        odds = np.exp(factor * gaps)
        chances = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        curvature = chances @ gaps**2 - np.square(np.add.reduceat(chances * gaps, starts)).sum()
        slope = (won - chances) @ gaps + priors.FACTOR_PRECISION * (priors.USUAL_FACTOR - factor)
        factor += slope / (curvature + priors.FACTOR_PRECISION)
    return factor
