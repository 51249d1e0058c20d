"""The shape of each event. Values are checked when the event is learned."""

from typing import Any, Literal, TypeAlias

import msgspec

from streampref.core.types import Id

Shown: TypeAlias = Id | dict[str, Any]
OUTCOMES = {"a": 1, "b": -1, "tie": 0}


class _Event(msgspec.Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    timestamp: Any = None
    weight: float = 1.0


class _Answer(_Event, kw_only=True):
    context: dict[str, Any] | None = None


class Choice(_Answer, tag="choice", kw_only=True):
    """One of two items was preferred, or neither."""

    user: Id | None = None
    a: Shown
    b: Shown
    choice: Literal["a", "b", "tie"]


class Rating(_Answer, tag="rating", kw_only=True):
    """An item was rated, on any scale."""

    user: Id | None = None
    item: Shown
    rating: float


class Pick(_Answer, tag="pick", kw_only=True):
    """One of several items was chosen. A `chosen` of None is "none of these".

    With `worst`, the item that was liked least, it is a best-worst (MaxDiff) task.
    """

    user: Id | None = None
    chosen: Shown | None
    worst: Shown | None = None
    among: list[Shown]


class Ranking(_Answer, tag="ranking", kw_only=True):
    """Items were put in order, best first. Those only in `among` were shown too, and rank below.

    A list inside `items` holds the items that tie for that place.
    """

    user: Id | None = None
    items: list[Shown | list[Shown]]
    among: list[Shown] | None = None


class Interaction(_Answer, tag="interaction", kw_only=True):
    """An item was viewed, clicked or bought, with no record of what else was shown."""

    user: Id | None = None
    item: Shown
    kind: str | None = None


class Page(_Answer, tag="page", kw_only=True):
    """Items were shown in this order, and any number of them were clicked."""

    user: Id | None = None
    shown: list[Shown]
    clicked: list[Shown] = []


class ItemUpdate(_Event, tag="item", kw_only=True):
    """An item's features or availability changed. An `available` of None leaves it as it was."""

    item: Id
    features: dict[str, Any] = {}
    available: bool | None = None


class UserUpdate(_Event, tag="user", kw_only=True):
    """A user's features changed."""

    user: Id
    features: dict[str, Any]


class Merge(_Event, tag="merge", kw_only=True):
    """The user known as `old` is `user`."""

    old: Id
    user: Id


class Forget(_Event, tag="forget", kw_only=True):
    """A user is to be erased."""

    user: Id


Answer: TypeAlias = Choice | Rating | Pick | Ranking | Interaction | Page
Event: TypeAlias = Answer | ItemUpdate | UserUpdate | Merge | Forget


def type_name(event: Event) -> str:
    """The event's `type` field."""
    return str(event.__struct_config__.tag)
