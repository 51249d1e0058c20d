"""Checks on the values that users pass in. Each returns the value in its plain form, or raises."""

import math
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from streampref.core.errors import EventError, OptionError
from streampref.core.limits import MAX_FEATURES, MAX_ID_LENGTH, MAX_LISTED_VALUES, MAX_WEIGHT
from streampref.core.types import Id, Value

_LARGEST_EXACT_FLOAT = 2**53
USER_NAME = (
    r"(?i:users?|usr|uid|who|customer|client|account|member|visitor|person|individual|respondent|participant"
    r"|subject|voter|judge|rater|reviewer|annotator)(?i:[ _.-]?(?:id|ids|idx|uuid|key|name|no|number|hash))?"
)
"""The names under which other programs keep the user."""


def brief(value: Any) -> str:
    """A value as an error message shows it."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


def check_id(value: Any, role: str) -> Id:
    """A str or an int. A whole float counts as an int, since tables turn ints into floats."""
    if isinstance(value, str):
        if not 0 < len(value) <= MAX_ID_LENGTH:
            raise EventError(f"the {role} id has {len(value)} characters; it must have 1 to {MAX_ID_LENGTH}")
        return str(value)
    if type(value) is int and value.bit_length() <= MAX_ID_LENGTH:
        return value
    if isinstance(value, np.integer) or (
        isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT
    ):
        return int(value)
    raise EventError(f"the {role} id must be a string or an integer, not {brief(value)}")


def check_user(value: Any) -> Id | None:
    """None is the population."""
    return None if value is None else check_id(value, "user")


def refuse_misnamed_user(names: Iterable[Any]) -> None:
    """For the fields of an answer. One whose user is under another name would be learned as anonymous."""
    if "user" not in names and (name := _name_of_user(tuple(names))):
        raise EventError(
            f"there is a {name!r} but no 'user'; rename it, or add a 'user' of None for an anonymous answer"
        )


@lru_cache(maxsize=64)
def _name_of_user(names: tuple[Any, ...]) -> str | None:
    return next((name for name in names if isinstance(name, str) and re.fullmatch(USER_NAME, name)), None)


def check_number(value: Any, role: str) -> float:
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        try:
            if math.isfinite(value):
                return float(value)
        except OverflowError:
            pass
    raise EventError(f"the {role} must be a finite number, not {brief(value)}")


def check_weight(value: Any) -> float:
    weight = check_number(value, "weight")
    if not 0 <= weight <= MAX_WEIGHT:
        raise EventError(f"the weight must be from 0 to {MAX_WEIGHT:,.0f}, not {weight}")
    return weight


def check_numbers(values: Any, role: str) -> np.ndarray:
    """`check_number` on a whole column, as a float64 array."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu" and values.ndim == 1:
        if np.isfinite(values).all():
            return np.array(values, np.float64)
    elif set(map(type, values)) == {float} and math.isfinite(sum(values)):
        return np.array(values, np.float64)
    return np.array([check_number(value, role) for value in values], np.float64)


def check_weights(values: Any, count: int) -> np.ndarray:
    """A column of `count` weights, from a column, from one weight for all, or from None."""
    if values is None or isinstance(values, Real):
        return np.full(count, 1.0 if values is None else check_weight(values))
    weights = check_numbers(values, "weight")
    check_lengths(events=range(count), weights=weights)
    if count:
        check_weight(weights.min())
        check_weight(weights.max())
    return weights


def check_lengths(**columns: Any) -> None:
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column)} {name}" for name, column in columns.items())
        raise EventError(f"the columns differ in length: {lengths}")


def check_list(values: Any, role: str) -> list[Any]:
    """Any collection of ids or items but a lone id or item, which would be taken apart."""
    if type(values) is not list and (
        isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable)
    ):
        raise EventError(f"{role} must be a list, not {brief(values)}")
    return list(values)


@lru_cache(maxsize=64)
def _are_names(names: tuple[Any, ...]) -> bool:
    return all(type(name) is str and 0 < len(name) <= MAX_ID_LENGTH for name in names)


def check_features(features: Any) -> dict[str, Value]:
    """Numbers become floats, strings are labels, and lists become tuples. None stands for a missing value."""
    if not isinstance(features, dict | Mapping):
        raise EventError(f"features must be a mapping from names to values, not {brief(features)}")
    if len(features) > MAX_FEATURES:
        raise EventError(f"{len(features)} features are more than the limit of {MAX_FEATURES}")
    if (
        set(map(type, features.values())) == {float}
        and math.isfinite(sum(features.values()))
        and _are_names(tuple(features))
    ):
        return dict(features)
    plain: dict[str, Value] = {}
    room = MAX_LISTED_VALUES
    for name, value in features.items():
        if type(name) is not str or not 0 < len(name) <= MAX_ID_LENGTH:
            name = str(check_id(name, "feature"))
        if value is None or (type(value) is float and value - value == 0):
            plain[name] = value
        elif type(value) is int and value.bit_length() < 1000:
            plain[name] = float(value)
        elif isinstance(value, str):
            if len(value) > MAX_ID_LENGTH:
                raise EventError(f"the feature {brief(name)} is longer than {MAX_ID_LENGTH} characters")
            plain[name] = str(value)
        elif isinstance(value, bool | np.bool_):
            plain[name] = float(value)
        elif isinstance(value, int | Real):
            plain[name] = check_number(value, f"feature {brief(name)}")
        elif isinstance(value, list | tuple | set | frozenset) or len(getattr(value, "shape", ())) == 1:
            if (room := room - len(value)) < 0:
                raise EventError(
                    f"the features' lists hold more than the limit of {MAX_LISTED_VALUES} values"
                )
            plain[name] = _check_listed(name, value)
        else:
            raise EventError(
                f"the feature {brief(name)} must be a number, a string or a list, not {brief(value)}"
            )
    return plain


def _check_listed(name: str, given: Any) -> tuple[float, ...] | tuple[str, ...]:
    """An embedding, or tags without their order and their repeats."""
    values = given.tolist() if isinstance(given, np.ndarray) else list(given)
    kinds = set(map(type, values))
    if all(issubclass(kind, str) for kind in kinds):
        if max(map(len, values), default=0) > MAX_ID_LENGTH:
            raise EventError(f"a tag of the feature {brief(name)} is longer than {MAX_ID_LENGTH} characters")
        return tuple(sorted(set(map(str, values))))
    if isinstance(given, set | frozenset) or any(issubclass(kind, str) for kind in kinds):
        raise EventError(
            f"the feature {brief(name)} must list only numbers, in order, or only strings, not {brief(given)}"
        )
    if not kinds.isdisjoint((bool, np.bool_)):
        values = [float(value) if isinstance(value, bool | np.bool_) else value for value in values]
    return tuple(check_numbers(values, f"value in the feature {brief(name)}").tolist())


def check_count_option(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise OptionError(f"{name} must be a whole number {bounds}, not {brief(value)}")


def check_word_option(name: str, value: Any, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {brief(value)}")


def check_names_option(name: str, value: Any) -> frozenset[str]:
    """A list of feature names, or None for no names."""
    if value is None:
        return frozenset()
    if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(v, str) for v in value):
        raise OptionError(f"{name} must be a list of feature names, not {brief(value)}")
    return frozenset(value)
