"""The arrays of several owners in one tuple, for a kernel that needs them all."""

from collections.abc import Callable
from operator import is_
from typing import Any, Generic

from streampref.core.jit.bound import Arrays, BoundArrays


class Joined(Generic[Arrays]):
    def __init__(self, join: Callable[..., Arrays]) -> None:
        self._join = join
        self._last: tuple[tuple[Any, ...], BoundArrays[Arrays]] | None = None

    def of(self, *parts: Any) -> BoundArrays[Arrays]:
        """`join(*parts)`, bound. That is done again only when a part has been replaced."""
        last = self._last
        if not (last and all(map(is_, parts, last[0]))):
            last = self._last = parts, BoundArrays(self._join(*parts))
        return last[1]
