"""A map from 64-bit hashes to integers other than 0, which kernels can read and write.

A table is an array (slots + 1, 2) of keys and values, searched by linear probing. Its last row counts the
keys. None is ever removed: the owner builds a new table instead.
"""

import numpy as np

from streampref.core.jit import kernel, subkernel

_LEAST_SLOTS = 64
_FULL = 0.6


@subkernel
def _slot_of(table: np.ndarray, key: int) -> int:
    mask = len(table) - 2
    slot = key & mask
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot


@subkernel
def look_up(table: np.ndarray, key: int) -> int:
    """The key's value, or 0."""
    return table[_slot_of(table, key), 1]


@subkernel
def enter(table: np.ndarray, key: int, value: int) -> None:
    slot = _slot_of(table, key)
    table[-1, 0] += table[slot, 1] == 0
    table[slot, 0], table[slot, 1] = key, value


def has_room_for(table: np.ndarray, more: int) -> bool:
    return table[-1, 0] + more <= _FULL * len(table)


fits = subkernel(has_room_for)


@kernel
def _enter_all(table: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(keys)):
        enter(table, keys[at], values[at])


def with_keys(table: np.ndarray, keys: np.ndarray, values: np.ndarray, spare: int = 0) -> np.ndarray:
    """The table with these entered and room for `spare` more. It is a new one if the old was too small."""
    more = len(keys) + spare
    if not has_room_for(table, more):
        old = table[table[:, 1] != 0]
        slots = max(_LEAST_SLOTS, 1 << int(1.5 * (len(old) + more) / _FULL).bit_length())
        table = np.zeros((slots + 1, 2), np.int64)
        keys, values = np.append(old[:, 0], keys), np.append(old[:, 1], values)
    if len(keys):
        _enter_all(table, np.array(keys, np.int64), np.array(values, np.int64))
    return table


def new_table() -> np.ndarray:
    return np.zeros((_LEAST_SLOTS + 1, 2), np.int64)
