"""Finding a user's filter in its slot or on the shelf, or rebuilding it from their history."""

from typing import Any

import numpy as np

from streampref.choices.kernels.arrays import ChoiceArrays, compute_vector, effect_keys, frozen_shift
from streampref.choices.kernels.cache import HISTORY, OWN, STRANGER, UNASSIGNED, VARIED
from streampref.choices.kernels.exposure import add_shown, clear_shown
from streampref.choices.kernels.filter import absorb, project, start
from streampref.choices.kernels.likelihoods import FIRST
from streampref.choices.kernels.margin import add_margins, clear_margins, widest_margin
from streampref.choices.kernels.propagation import add_to_path, fit_sites, sites_needed
from streampref.choices.kernels.shelf import holds, is_current, put_away, take_out
from streampref.core.jit import shared_kernel, subkernel
from streampref.items.features import encode_row

HOP = HISTORY // 4
"""A full history sheds this many comparisons at once, since each shedding rebuilds the filter."""


@subkernel
def is_valid(arrays: ChoiceArrays, record: Any) -> bool:
    """Whether both of an event's items are still known."""
    a, b = arrays.items.variants[record.a], arrays.items.variants[record.b]
    return a.item_row != 0 and b.item_row != 0 and record.time > max(a.born, b.born)


@subkernel
def _collect(arrays: ChoiceArrays, user: int, length: int) -> int:
    """Put those of a user's last events whose items are still known into the chain, and count them."""
    event, count = arrays.log.users[user].newest, 0
    for _ in range(length):
        record = arrays.log.events[event]
        if is_valid(arrays, record):
            compute_vector(arrays.items, record.a, arrays.scratch)
            compute_vector(arrays.items, record.b, arrays.scratch)
            arrays.chain[count] = event
            count += 1
        event = record.older
    return count


@subkernel
def _assign(arrays: ChoiceArrays, count: int) -> int:
    if count == 0:
        return UNASSIGNED
    clear_margins(arrays.cache)
    for place in range(count):
        record = arrays.log.events[arrays.chain[place]]
        shift, _ = frozen_shift(arrays, record.a, record.b)
        add_margins(arrays.prior, arrays.cache, arrays.items.vectors, record.a, record.b, record.kind, shift)
    return widest_margin(arrays.cache)


@subkernel
def _weigh(arrays: ChoiceArrays, slot: int, count: int) -> None:
    """Note the chain's kinds, and whether two or more answers all have one weight."""
    state, answers = arrays.cache.slots[slot], 0
    state.weight = 0.0
    for place in range(count):
        record = arrays.log.events[arrays.chain[place]]
        arrays.kinds[count - 1 - place], answers = record.kind, answers + (record.kind <= FIRST)
        state.weight = record.weight if place == 0 or state.weight == record.weight else VARIED
    state.sampled = state.weight > 0 and (answers > 1 or state.weight == 1)


@subkernel
def add_frozen(arrays: ChoiceArrays, j: int, a: int, b: int, kind: int) -> None:
    """Add a comparison of two variants to an answer's path, as the user's filter sees it."""
    key_a, key_b = effect_keys(arrays.items, a, b)
    add_to_path(arrays.cache, j, a, b, key_a, key_b, kind, frozen_shift(arrays, a, b)[0])


@shared_kernel
def load_filter(arrays: ChoiceArrays, user: int) -> int:
    """Bring a user's filter up to date, and return its slot."""
    prior, cache, items, person = arrays.prior, arrays.cache, arrays.items, arrays.log.users[user]
    length = min(person.span, person.count) if user else 0
    if length > HISTORY:
        length = HISTORY - HOP + 1 + (person.span - HISTORY - 1) % HOP
    slot = OWN if user else STRANGER
    state = cache.slots[slot]
    count, assigned = -1, UNASSIGNED
    if len(prior.uncertainties):
        count = _collect(arrays, user, length)
        assigned = _assign(arrays, count)
    if is_current(state, user, person.last_seen, length, assigned) and length:
        return slot
    if user and state.user != user:
        put_away(prior, cache, arrays.shelf)
    if length and holds(arrays.shelf, user, person.last_seen, length, assigned):
        take_out(prior, cache, arrays.shelf, user)
        return slot
    if count < 0:
        count = _collect(arrays, user, length)
    if len(prior.mean_by_trait):
        for t in range(len(prior.mean_by_trait)):
            arrays.scratch[t] = 0.0
        if user < len(arrays.user_features.spans) and arrays.user_features.spans[user].stop:
            encode_row(arrays.user_encoder, arrays.user_features, user, arrays.scratch)
    start(prior, cache, slot, arrays.scratch, person.changed, assigned)
    _weigh(arrays, slot, count)
    clear_shown(arrays, slot)
    for place in range(count - 1, -1, -1):
        ranked = sites_needed(arrays.kinds, count - 1 - place, count)
        if ranked:
            for j in range(ranked):
                record = arrays.log.events[arrays.chain[place - j]]
                add_frozen(arrays, j, record.a, record.b, record.kind)
            fit_sites(prior, cache, slot, items.vectors, ranked)
        record = arrays.log.events[arrays.chain[place]]
        key_a, key_b = effect_keys(items, record.a, record.b)
        shift, shift_variance = frozen_shift(arrays, record.a, record.b)
        project(prior, cache, slot, items.vectors, record.a, record.b, key_a, key_b, record.kind)
        weight = 1.0 if state.sampled else np.float64(record.weight)
        absorb(prior, cache, slot, key_a, key_b, record.kind, weight, shift, shift_variance)
        if record.kind < FIRST:
            add_shown(arrays, slot, record.a, record.b)
    state.user, state.time, state.replayed = user, person.last_seen, length
    return slot
