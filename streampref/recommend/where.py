"""Keeping items by their features, as in `{"kind": ["boots", "sandals"], "price": {"max": 80}}`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from streampref.core.checks import brief, check_features, check_number
from streampref.core.errors import EventError
from streampref.core.jit import kernel, subkernel
from streampref.core.limits import MAX_CONDITIONS, MAX_LISTED_VALUES
from streampref.core.types import Described
from streampref.items.names import Name, key_of, names_of
from streampref.items.store import Sparse, next_entry
from streampref.items.updates import as_label

_TEST = np.dtype([("key", "i8"), ("low", "f8"), ("high", "f8"), ("condition", "i8")])


class Conditions(NamedTuple):
    """An item passes if, for each condition, some test finds its key with a value within the bounds."""

    tests: np.ndarray  # in order of key; a condition is a bit
    needed: int  # all the conditions' bits
    signatures: np.ndarray  # (conditions,) each one's keys, as `signature_of` gives them


ANYTHING = Conditions(np.zeros(0, _TEST), 0, np.zeros(0, np.int64))


def check_where(where: Any, keys: dict[str, set[int]], inline: Sequence[Described] = ()) -> Conditions:
    """`keys` are those of each feature in the catalogue, and `inline` the features that come with a query."""
    if where is None:
        return ANYTHING
    if not isinstance(where, Mapping) or not all(isinstance(name, str) for name in where):
        raise EventError(f"where must map features' names to what they may be, not {brief(where)}")
    if len(where) > MAX_CONDITIONS:
        raise EventError(f"where has {len(where)} features, more than the limit of {MAX_CONDITIONS}")
    tests, signatures, known = [], [], keys
    if named := {name for features in inline for name in names_of(features) if name.feature in where}:
        known = {name: set(keys[name]) for name in keys.keys() & where.keys()}
        for one in named:
            known.setdefault(one.feature, set()).add(key_of(one))
    for bit, (name, wanted) in enumerate(where.items()):
        if name not in known:
            close = "".join(f"; is it {one!r}?" for one in get_close_matches(name, known, 1))
            raise EventError(f"where names the feature {brief(name)}, which no item has{close}")
        own = [test for test in _tests(name, wanted, known[name]) if test[0] in known[name]]
        tests += [(*test, 1 << bit) for test in own]
        signatures.append(sum({1 << test[0] % 62 for test in own}))
    return Conditions(np.array(sorted(tests), _TEST), (1 << len(where)) - 1, np.array(signatures, np.int64))


def _tests(name: str, wanted: Any, keys: set[int]) -> Iterator[tuple[int, float, float]]:
    number = key_of(Name(name))
    if isinstance(wanted, Mapping):
        if not wanted or wanted.keys() - {"min", "max"}:
            raise EventError(f"a range for {brief(name)} has a min, a max or both, not {brief(wanted)}")
        if number not in keys:
            raise EventError(
                f"the feature {brief(name)} is not a number, so list its values instead of a range"
            )
        given = {
            end: check_number(wanted[end], f"{end} of {brief(name)}")
            for end in wanted
            if wanted[end] is not None
        }
        yield number, given.get("min", -math.inf), given.get("max", math.inf)
        return
    values: Sequence[Any] = (
        list(wanted) if isinstance(wanted, list | tuple | set | frozenset | np.ndarray) else [wanted]
    )
    if len(values) > MAX_LISTED_VALUES:
        raise EventError(f"where lists more than the limit of {MAX_LISTED_VALUES} values for {brief(name)}")
    for one in values:
        value = check_features({name: one})[name]
        if isinstance(value, float):
            yield number, value, value
            value = as_label(value)
        elif not isinstance(value, str):
            raise EventError(f"the feature {brief(name)} can be a number or a string, not {brief(one)}")
        elif keys == {number}:
            raise EventError(f"the feature {brief(name)} is a number, so it cannot be {brief(one)}")
        yield key_of(Name(name, "label", value)), 1, 1
        yield key_of(Name(name, "tag", value)), 1, 1


@kernel
def passes(conditions: Conditions, sparse: Sparse, row: int) -> bool:
    tests, met, low = conditions.tests, 0, 0
    key, value, cursor = next_entry(sparse, row, 0)
    while cursor and low < len(tests):
        high = len(tests)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if tests[middle].key < key else (low, middle)
        while low < len(tests) and tests[low].key == key:
            if tests[low].low <= value <= tests[low].high:
                met |= tests[low].condition
            low += 1
        key, value, cursor = next_entry(sparse, row, cursor)
    return met == conditions.needed


@kernel
def _write_passing(conditions: Conditions, sparse: Sparse, rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(rows)):
        out[at] = passes(conditions, sparse, rows[at])


def passing(conditions: Conditions, sparse: Sparse, rows: np.ndarray) -> np.ndarray:
    """(rows,) bool."""
    out = np.ones(len(rows), bool)
    if conditions.needed:
        _write_passing(conditions, sparse, rows.astype(np.int64), out)
    return out


@subkernel
def signature_of(sparse: Sparse, row: int) -> int:
    """A Bloom filter of a row's keys, with one bit for each. It is never 0."""
    signature = 1 << 62
    key, _, cursor = next_entry(sparse, row, 0)
    while cursor:
        signature |= 1 << key % 62
        key, _, cursor = next_entry(sparse, row, cursor)
    return signature


@subkernel
def may_pass(conditions: Conditions, signature: int) -> bool:
    for wanted in conditions.signatures:  # noqa: SIM110 (a kernel cannot run a generator)
        if not wanted & signature:
            return False
    return True
