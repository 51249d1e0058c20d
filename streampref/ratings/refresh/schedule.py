"""When the rating model is refreshed, and how the result is put to use."""

import numpy as np

from streampref.core.arrays import with_room
from streampref.core.codec import copied
from streampref.core.jit import BoundArrays, kernel
from streampref.core.jit.simd import aligned_zeros
from streampref.core.refresher import next_refresh
from streampref.core.types import State
from streampref.ratings import priors
from streampref.ratings.basis import BIAS
from streampref.ratings.kernels.arrays import RatingArrays
from streampref.ratings.kernels.subjects import assign_vector
from streampref.ratings.kernels.watch import is_apart, review_run
from streampref.ratings.layout import Layout, new_traits, owner_traits, with_rows
from streampref.ratings.refresh.changes import changed_scale
from streampref.ratings.refresh.fit import Fit
from streampref.ratings.refresh.order import judge
from streampref.ratings.refresh.refit import Refit
from streampref.ratings.refresh.rescaling import Conversion, refit
from streampref.ratings.refresh.tuning import Tuning


class Schedule:
    """The rating model's policy for a `Refresher`."""

    def __init__(self, layout: Layout, window: int | None, refresh_every: int | None, seed: int) -> None:
        self._layout, self._window, self._seed = layout, window, seed
        usual = window and max(window // priors.REFRESHES_A_WINDOW, priors.LEAST_GAP)
        self._longest_gap = refresh_every or usual

    def is_due(self, clock: int, next_start: int) -> bool:
        """A change of scale is followed at once, and calls for a refresh."""
        if scale := changed_scale(self._layout.arrays):
            filters = (arrays := self._copied()).filters
            filters.subjects[: self._layout.subject_rows][["rare_odds", "run_count", "apart"]] = 0
            # What was measured since the change is wrong.
            filters.hyper["tallied"] = filters.hyper["misfit"] = arrays.watch["suspicion"] = 0
            filters.hyper["remeasure"] = True
            self._layout.tuning.write_settings(arrays, self._layout.basis)
            self._layout.bound = BoundArrays(arrays._replace(filters=filters._replace(scale=scale)))
        return bool(scale) or clock >= next_start

    def begin(self, number: int) -> tuple[Refit, int]:
        """The first refreshes come as the stream doubles; less often if a large catalogue makes them slow."""
        clock, slow = self._layout.history.clock, (self._layout.subject_rows - priors.QUICK_ROWS) // 2
        gap = priors.LEAST_GAP
        least = min(clock, gap) if slow <= gap else min(priors.SLOW_GROWTH * clock, slow)
        running = Refit.begin(self._layout, self._window, [self._seed, number])
        return running, next_refresh(clock, priors.GROWTH, least, self._longest_gap)

    def advance(self, running: Refit) -> Fit | None:
        return running.advance(priors.SLICE_COST)

    def pause(self, running: Refit | None, ahead: int) -> int:
        return max(
            min(ahead // priors.SLICES, priors.MOST_PACE) if running else min(ahead, priors.LONGEST_PAUSE), 1
        )

    def install(self, running: Refit, fit: Fit | None) -> None:
        """The work is done on copies, which then replace the layout's arrays in one step."""
        if fit is None or running.job is None:
            return
        layout, progress, old = self._layout, running.progress, self._layout.arrays.filters
        rows, fitted, room = layout.subject_rows, len(fit.vectors), len(old.subjects)
        arrays = self._copied()
        owners = owner_traits(old.owners.sparse, progress.sums.owners.encoder, fit.owner_effects)
        filters = arrays.filters._replace(vectors=with_rows(fit.vectors, room), owners=owners)
        traits = new_traits(progress.encoder, fit.weighing, room, layout.basis.width)
        tuning = copied(layout.tuning)
        filters.vectors[fitted:rows] = old.vectors[fitted:rows]
        traits.encoded[:fitted], traits.effects[:] = progress.encoded, fit.effects
        bound = BoundArrays(arrays := arrays._replace(filters=filters, traits=traits))

        unordered = judge(arrays, self._window)
        conversion = refit(arrays, unordered)
        if conversion.slope and unordered == old.hyper["unordered"][0]:
            tuning.step(layout.arrays, arrays, layout.basis)
        else:
            tuning = Tuning.first(arrays, layout.basis, tuning.drifting, unordered)
        parents = running.surviving(running.job.inputs.parents)
        filters.subjects["weighed"][:fitted] = fit.weighed
        bound.call(_adopt, parents, fit.offsets, fit.total_precision, rows)
        subjects, most = filters.subjects[:rows], priors.MOST_BIAS_PRECISION
        if old.hyper["remeasure"][0]:
            found, kept = running.job.inputs, np.flatnonzero(parents)
            subjects["precision"][kept] = found.precision[kept]
            subjects["evidence"][kept] = found.evidence[kept]
            subjects["total_precision"][kept] = fit.total_precision[kept]
        filters.hyper["remeasure"] = not conversion.slope and layout.history.clock > priors.LEAST_GAP
        if tuning.drifting and subjects["total_precision"].max() > most:
            kept = most / np.maximum(subjects["total_precision"], most)[subjects["parent"]]
            for name in ("precision", "evidence", "total_precision"):
                subjects[name] *= kept
        if conversion != (1, 0):
            _convert(arrays, rows, conversion)
        new = bound, tuning, fit.power_basis, progress.changes
        layout.bound, layout.tuning, layout.power_basis, layout.encoded_changes = new

    def _copied(self) -> RatingArrays:
        """The layout's arrays, to be changed: with no filter cached, nothing tallied and no settings."""
        arrays, old = self._layout.arrays, self._layout.arrays.filters
        filters = old._replace(
            scale=copied(old.scale),
            hyper=old.hyper.copy(),
            subjects=with_room(old.subjects[: self._layout.subject_rows], len(old.subjects)),
            per_term=aligned_zeros(*old.per_term.shape),
            tags=np.zeros(len(old.tags), old.tags.dtype),
        )
        small = "correction", "tallies", "correction_tallies"
        blank: State = {name: aligned_zeros(*getattr(arrays, name).shape) for name in small}
        return arrays._replace(filters=filters, watch=arrays.watch.copy(), moves=arrays.moves.copy(), **blank)

    def dump_running(self, running: Refit) -> State:
        return running.to_state()

    def load_running(self, state: State) -> Refit:
        return Refit.from_state(self._layout, state)


@kernel
def _adopt(
    arrays: RatingArrays, parents: np.ndarray, offsets: np.ndarray, precision: np.ndarray, rows: int
) -> None:
    """Bring the subjects' records in line with the fit. Those that it missed get a vector as new ones do."""
    filters, subjects = arrays.filters, arrays.filters.subjects
    for row in range(1, len(parents)):
        if parents[row]:
            subjects[row].parent, subjects[row].offset, subjects[row].shift = parents[row], offsets[row], 0
            subjects[row].uncertainty = 1 / (1 / filters.hyper[0].bias_variance + precision[parents[row]])
    for row in range(1, rows):
        review_run(filters.scale, subjects[row])
    for row in range(1, rows):
        subjects[row].apart = is_apart(subjects[subjects[row].parent])
    # A missed row is marked by a negative parent, so that no other is derived from its stale vector.
    for row in range(1, rows):
        if subjects[row].parent and (row >= len(parents) or not parents[row]):
            subjects[row].parent, subjects[row].shift = -subjects[row].parent, subjects[row].offset
    for row in range(1, rows):
        if subjects[row].parent < 0:
            assign_vector(filters, arrays.traits, arrays.sparse, row, np.int64(-subjects[row].parent))


def _convert(arrays: RatingArrays, rows: int, conversion: Conversion) -> None:
    """Restate the biases on a new scale. After a break, all that was measured of them is dropped."""
    subjects, biases = arrays.filters.subjects[:rows], arrays.filters.vectors[:rows, BIAS]
    slope, offset = conversion
    for part in ("", "unshared_"):
        subjects[f"{part}evidence"] *= slope
        subjects[f"{part}evidence"] += offset * subjects[f"{part}precision"]
    biases[:] = slope * biases + offset
    arrays.traits.effects[:, BIAS] *= slope
    arrays.filters.owners.effects[:] *= slope
    arrays.traits.weighing.weights[:] *= slope
    arrays.traits.weighing.centre[:] *= slope
    subjects["last"] = slope * subjects["last"] + offset if slope else np.nan
    for name in ("offset", "shift", "surprise", "weighed"):
        subjects[name] *= slope
    if slope == 0:
        subjects["precision"] = subjects["total_precision"] = subjects["unshared_precision"] = 0
        subjects["uncertainty"] = arrays.filters.hyper["bias_variance"][0]
