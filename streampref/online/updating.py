"""Checking updates of items and of users, one by one or as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streampref.core.checks import brief, check_features, check_id
from streampref.core.errors import EventError
from streampref.core.ids import checked_ids
from streampref.core.types import Described
from streampref.items.updates import AS_IT_WAS, Updates
from streampref.online.frames import Frame


def check_item_updates(ids: Sequence[Any], features: Sequence[Any], available: Sequence[Any]) -> Updates:
    flags = _checked_flags(available)
    return Updates([check_id(id_, "item") for id_ in ids], _checked(features), flags)


def check_update_table(table: Any, role: str) -> Updates:
    """A data frame of the features of items or of users."""
    frame = Frame(table)
    key = "id" if role not in frame.names and "id" in frame.names else role
    ids, flags = checked_ids(frame.column(key), role), np.full(len(table), AS_IT_WAS, np.int8)
    if has_flags := role == "item" and "available" in frame.names:
        given = frame.column("available")
        flags = _checked_flags(
            [bool(one) if type(one) in (int, float) and one in (0, 1) else one for one in given]
        )
    others = {key, "id", "available" if has_flags else key}
    return Updates(ids, frame.features([name for name in frame.names if name not in others]), flags)


def _checked_flags(available: Sequence[Any]) -> np.ndarray:
    for flag in available:
        if not (flag is None or isinstance(flag, bool | np.bool_)):
            raise EventError(f"available must be true or false, not {brief(flag)}")
    return np.array([AS_IT_WAS if flag is None else flag for flag in available], np.int8)


def check_user_updates(ids: Sequence[Any], features: Sequence[Any]) -> Updates:
    return Updates([check_id(id_, "user") for id_ in ids], _checked(features))


def _checked(features: Sequence[Any]) -> list[Described]:
    return [{} if one is None else check_features(one) for one in features]
