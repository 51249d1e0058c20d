"""Names for the values that cross module boundaries."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Id: TypeAlias = str | int
Features: TypeAlias = Mapping[str, Any]
Item: TypeAlias = Id | Features
"""An id, a dict of features, or a dict of features with an `id` key."""

Value: TypeAlias = float | str | tuple[float, ...] | tuple[str, ...] | None
"""A number, a label, an embedding, tags in order of text, or a missing value."""
Described: TypeAlias = Mapping[str, Value]
"""Features that have passed `check_features`."""

State: TypeAlias = dict[str, Any]
"""What a snapshot stores: NumPy arrays, JSON values and nested states."""
