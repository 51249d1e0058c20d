"""Typed events and their JSON form. `events.files` reads them from tables and JSON Lines."""

from streampref.events.codec import decode, encode, parse
from streampref.events.schema import (
    Choice,
    Event,
    Forget,
    Interaction,
    ItemUpdate,
    Merge,
    Page,
    Pick,
    Ranking,
    Rating,
    UserUpdate,
    type_name,
)

__all__ = [
    "Choice",
    "Event",
    "Forget",
    "Interaction",
    "ItemUpdate",
    "Merge",
    "Page",
    "Pick",
    "Ranking",
    "Rating",
    "UserUpdate",
    "decode",
    "encode",
    "parse",
    "type_name",
]
