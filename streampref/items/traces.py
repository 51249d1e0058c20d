"""The recent past of each numeric feature, which a kernel keeps. `items.units` judges it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import require
from streampref.core.jit import kernel, subkernel
from streampref.core.keytable import look_up, new_table, with_keys
from streampref.core.limits import MAX_FEATURES
from streampref.core.types import State
from streampref.items.names import Name, Names, key_of
from streampref.items.store import Sparse, next_entry
from streampref.items.units import (
    CALM,
    DOUBLINGS,
    ENOUGH_JUMPS,
    LARGEST,
    LEAST_ANSWERS,
    LEAST_FACTOR,
    LONGEST_RUN,
    MISS,
    ROUGHLY,
    SMALLEST,
    TAIL,
    USUAL,
    Step,
    Trace,
)

_NUMBERS = ["born", "last_seen", "changes", "previous", "low", "high", "score", "answers", "since"]
"""`previous` is the last size. The last three are of the run, which ends at a score of 0."""
_STEPS = 2 * ENOUGH_JUMPS
TRACE = np.dtype(
    [(name, "f8") for name in _NUMBERS]
    + [(name, "i8") for name in ("usual", "run", "start", "room", "steps", "jumped")]
    + [("due", "?")],
    align=True,
)
"""`sizes[start : start + room]` holds the `usual` ones, then those of the `run`. Of the latest `steps`,
`jumped` are to be judged, and so is the run if it is `due`."""
_ROOM = 3 * USUAL
_EARLY, _STRIDE = 2048, 7
_NO_KEYS = np.zeros(0, np.int64)


class TraceArrays(NamedTuple):
    places: np.ndarray  # a key table: each feature's place in `records`, from 1
    records: np.ndarray  # (features,) TRACE
    sizes: np.ndarray
    steps: np.ndarray  # (features, _STEPS, 4) rings of `Step`
    suspects: np.ndarray  # (1,) how many have a run
    scratch: np.ndarray  # (2 USUAL,)


@subkernel
def wants_repeats(traces: TraceArrays, now: int) -> bool:
    """Whether to `see` a variant that has been shown before. All are needed only early, or in a run."""
    return now < _EARLY or now % _STRIDE == 0 or traces.suspects[0] > 0


@subkernel
def _size_of(cell: np.void) -> float:
    """0 unless the cell is a number that says something."""
    size = abs(cell["value"])
    return size if cell["key"] == cell["feature"] and SMALLEST < size < LARGEST else 0.0


@subkernel
def can_see(traces: TraceArrays, cells: np.ndarray, count: int) -> bool:
    for at in range(count):
        if _size_of(cells[at]):
            trace = traces.records[look_up(traces.places, cells[at].key)]
            if trace.usual + trace.run >= trace.room:
                return False
    return True


@kernel
def see(
    traces: TraceArrays, cells: np.ndarray, count: int, sparse: Sparse, replaced: int, item_row: int, now: int
) -> bool:
    """Whether these sorted cells give something to judge. They take over from the row `replaced`, if any."""
    due = False
    key, value, cursor = next_entry(sparse, replaced, 0)
    for at in range(count):
        size = _size_of(cells[at])
        if size:
            place = look_up(traces.places, cells[at].key)
            trace = traces.records[place]
            had_run, trace.jumped = trace.run > 0, 0
            trace.due = size != trace.previous and _see_size(traces, place, size, now)
            traces.suspects[0] += int(trace.run > 0) - int(had_run)
            while cursor and key < cells[at].key:
                key, value, cursor = next_entry(sparse, replaced, cursor)
            if cursor and key == cells[at].key and SMALLEST < abs(value) < LARGEST:
                step = traces.steps[place, trace.steps % _STEPS]
                step[0], step[1], step[2], step[3] = item_row, size / abs(value), size, now
                trace.steps += 1
                trace.jumped = (
                    _agreeing(traces.steps[place], trace.steps, trace.born) if _is_jump(step[1]) else 0
                )
            due = due or trace.due or trace.jumped > 0
    return due


@subkernel
def _see_size(traces: TraceArrays, place: int, size: float, now: int) -> bool:
    """A cumulative sum test, for values beyond the range on one side. True if the run is to be judged.

    A repeat, as in a file sorted by item, is no further evidence, and is not passed on to this.
    """
    trace = traces.records[place]
    later, trace.previous, trace.last_seen = now > trace.last_seen, size, now
    traces.sizes[trace.start + trace.usual + trace.run] = size
    if trace.run or not trace.low <= size <= trace.high:
        if not trace.run:
            trace.score, trace.answers, trace.since = 0, 0, now
        rises = traces.sizes[trace.start + trace.usual] > trace.high
        trace.score += 1 if (size > trace.high if rises else size < trace.low) else -MISS
        trace.answers += later
        # A feature that keeps changing its unit more likely has several kinds of item.
        least, answers = LEAST_ANSWERS << int(min(trace.changes, DOUBLINGS)), int(trace.answers)
        if trace.score > 0 and answers <= least << DOUBLINGS and trace.run < LONGEST_RUN:
            trace.run, length = trace.run + 1, answers // least
            return later and length > 0 and answers % least == 0 and length & (length - 1) == 0
    before, trace.usual, trace.run = trace.usual, trace.usual + trace.run + 1, 0
    if trace.usual // USUAL > before // USUAL:
        _find_range(traces, place)
    return False


@kernel
def _find_range(traces: TraceArrays, place: int) -> None:
    trace, sizes, scratch = traces.records[place], traces.sizes, traces.scratch
    count, end, reach = min(trace.usual, 2 * USUAL), trace.start + trace.usual, math.sqrt(LEAST_FACTOR)
    for at in range(count):
        scratch[at] = sizes[end - count + at]
    half, tail = count // 2, int(TAIL * count)
    middle = _select(scratch, 0, count - 1, half)
    trace.low = min(_select(scratch, 0, half, tail), middle / reach)
    trace.high = max(_select(scratch, half + 1, count - 1, count - 1 - tail), middle * reach)
    for at in range(USUAL):
        sizes[trace.start + at] = sizes[end - USUAL + at]
    trace.usual = USUAL


@kernel
def _select(values: np.ndarray, low: int, high: int, place: int) -> float:
    """Hoare's way to what `place` would hold if `values[low : high + 1]` were sorted. It parts them there."""
    while low < high:
        pivot, left, right = values[place], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < place else low, right if place < left else high
    return values[place]


@subkernel
def _is_jump(ratio: float) -> bool:
    return not 1 / LEAST_FACTOR < ratio < LEAST_FACTOR


@subkernel
def _agreeing(ring: np.ndarray, steps: int, born: float) -> int:
    """How far back the steps mostly agree with the last, or 0 if those are surely too few."""
    ratio, held = ring[(steps - 1) % _STEPS, 1], min(steps, _STEPS)
    score = best = length = 0
    for back in range(1, held + 1):
        score += 1 if ratio / ROUGHLY <= ring[(steps - back) % _STEPS, 1] <= ratio * ROUGHLY else -MISS
        best, length = (score, back) if score > best else (best, length)
    for back in range(length + 1, held + 1):
        if _is_jump(ring[(steps - back) % _STEPS, 1]):
            born = max(born, ring[(steps - back) % _STEPS, 3])
    calm = ring[(steps - length) % _STEPS, 3] - born >= CALM
    return length if length >= (2 if calm else ENOUGH_JUMPS) else 0


class Traces:
    """Growing replaces `arrays`. The first record is no feature's, and has no room."""

    arrays: TraceArrays
    places: dict[str, int]
    _used: int  # of `sizes`

    def __init__(self) -> None:
        self.restore({"features": [], "values": np.zeros(0), "lengths": _NO_KEYS})

    def prepare(self, cells: np.ndarray, names: Names, now: int) -> None:
        """Make room to `see` these. Idle traces go first, so that none of theirs does meanwhile."""
        if len(self.places) >= 2 * MAX_FEATURES:
            last_seen = self.arrays.records["last_seen"]
            kept = sorted(self.places, key=lambda name: last_seen[self.places[name]])[MAX_FEATURES:]
            self.restore(self.to_state(kept))
        for key, value, feature in cells.tolist():
            if key == feature and SMALLEST < abs(value) < LARGEST:
                if (name := names[key].feature) not in self.places:
                    self._add(name, now)
                trace = self.arrays.records[self.places[name]]
                if trace["usual"] + trace["run"] >= trace["room"]:
                    self._move(self.places[name], self._sizes(trace), 4 * int(trace["room"]))

    def _add(self, name: str, now: int) -> None:
        place, arrays = len(self.places) + 1, self.arrays
        records, steps = grown(arrays.records, place + 1), grown(arrays.steps, place + 1)
        self.arrays = arrays._replace(records=records, steps=steps)
        records[place] = _blank(now)
        self._move(place, np.zeros(0), _ROOM)
        self.places[name] = place
        self._index(self.arrays.places, [name])

    def _move(self, place: int, sizes: np.ndarray, room: int) -> None:
        start, self._used = self._used, self._used + room
        self.arrays = self.arrays._replace(sizes=grown(self.arrays.sizes, self._used))
        self.arrays.sizes[start : start + len(sizes)] = sizes
        self.arrays.records[["start", "room"]][place] = start, room

    def _index(self, table: np.ndarray, names: Iterable[str]) -> None:
        pairs = np.array([(key_of(Name(name)), self.places[name]) for name in names], np.int64)
        self.arrays = self.arrays._replace(places=with_keys(table, *pairs.reshape(-1, 2).T))

    def _sizes(self, trace: np.void) -> np.ndarray:
        return self.arrays.sizes[trace["start"] : trace["start"] + trace["usual"] + trace["run"]]

    def _steps(self, place: int) -> np.ndarray:
        steps = self.arrays.records["steps"][place]
        return self.arrays.steps[place, np.arange(max(steps - _STEPS, 0), steps) % _STEPS]

    def take_due(self) -> dict[str, Trace]:
        """Copies of those that `see` has just found to be worth judging."""
        records, names, due = self.arrays.records, list(self.places), {}
        for place in np.flatnonzero(records["due"] | records["jumped"]).tolist():
            trace = records[place]
            sizes, steps = self._sizes(trace).tolist(), self._steps(place).tolist()
            usual, run = sizes[: trace["usual"]], sizes[trace["usual"] :]
            numbers = (trace[name].item() for name in Trace._fields[3:])
            due[names[place - 1]] = Trace(usual, run, list(map(Step._make, steps)), *numbers)
            trace["due"] = trace["jumped"] = 0
        return due

    def after_change(self, name: str, now: int) -> tuple[np.ndarray, int, np.ndarray]:
        """The array, the place and the record that follow a change of unit."""
        records, place, blank = self.arrays.records, self.places[name], _blank(now)
        blank["start"], blank["room"] = records["start"][place], records["room"][place]
        blank["last_seen"], blank["changes"] = now, records["changes"][place] + 1
        return records, place, blank

    def recover(self) -> None:
        self._index(new_table(), self.places)
        records = self.arrays.records
        records["due"] = records["jumped"] = 0
        self.arrays.suspects[0] = np.count_nonzero(records["run"])

    def to_state(self, names: Iterable[str] | None = None) -> State:
        names, packed = list(self.places if names is None else names), []
        for place in map(self.places.__getitem__, names):
            trace = self.arrays.records[place]
            numbers = trace[["usual", "run", *_NUMBERS]].item()
            packed.append(np.concatenate([numbers, self._sizes(trace), self._steps(place).ravel()]))
        values, lengths = np.concatenate([np.zeros(0), *packed]), np.array(list(map(len, packed)), np.int64)
        return {"features": names, "values": values, "lengths": lengths}

    def restore(self, state: State) -> None:
        parts = np.split(state["values"], np.cumsum(state["lengths"]))[:-1]
        records, steps = np.zeros(len(parts) + 1, TRACE), np.zeros((len(parts) + 1, _STEPS, 4))
        sizes, used = np.zeros(len(state["values"]) + _ROOM * len(parts)), 0
        for place, part in enumerate(parts, 1):
            usual, run = map(int, part[:2])
            numbers, own, ring = np.split(part[2:], [len(_NUMBERS), len(_NUMBERS) + usual + run])
            require("units", min(usual, run) >= 0 and len(own) == usual + run and numbers[2] >= 0)
            records[place] = (*numbers, usual, run, used, len(own) + _ROOM, len(ring) // 4, 0, False)
            sizes[used : used + len(own)], steps[place, : len(ring) // 4] = own, ring.reshape(-1, 4)
            used += len(own) + _ROOM
        arrays = TraceArrays(new_table(), records, sizes, steps, np.zeros(1, np.int64), np.zeros(2 * USUAL))
        places = dict(zip(state["features"], range(1, len(records)), strict=True))
        self.arrays, self.places, self._used = arrays, places, used
        self.recover()


def _blank(now: int) -> np.ndarray:
    record = np.zeros((), TRACE)
    record["born"], record["high"] = now, math.inf
    return record
