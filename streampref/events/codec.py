"""Events from JSON and from mappings, and back to JSON."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, get_args

import msgspec
import numpy as np

from streampref.core.checks import check_id, refuse_misnamed_user
from streampref.core.errors import EventError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.schema import OUTCOMES, Event, Page

TYPES = {kind.__struct_config__.tag: kind for kind in get_args(Event)}
_CLASSES = frozenset(TYPES.values())
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError)
_LONGEST_REASON = 200
_ID_FIELDS = {"user", "old", "item", "a", "b", "chosen", "worst", "among", "items", "shown", "clicked"}
_USER_ID = re.compile(r"user[ _-]?id|uid", re.IGNORECASE)
_USER_ID_FIELD = re.compile(rb'"(?:%s)"' % _USER_ID.pattern.encode(), re.IGNORECASE)
_CLICKS = re.compile(r"clicks?|click(ed)?[ _-]?(items?|ids?)|chosen", re.IGNORECASE)
_CLICKS_FIELD = re.compile(rb'"(?:%s)"' % _CLICKS.pattern.encode(), re.IGNORECASE)

_decode = msgspec.json.Decoder(Event).decode
raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"an event cannot hold a value of type {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_from_numpy).encode


def encode(event: Event) -> bytes:
    """One line of JSON, without the line end."""
    return _encode(event)


def decode(data: bytes) -> Event:
    """The event in one JSON object. Raises `EventError` if there is none."""
    if len(data) > MAX_EVENT_BYTES:
        raise EventError(f"the event is larger than the limit of {MAX_EVENT_BYTES:,} bytes")
    try:
        try:
            event = _decode(data)
        except msgspec.ValidationError:
            return _parse_loosely(msgspec.json.decode(data))
        if getattr(event, "user", "") is None and _USER_ID_FIELD.search(data):
            _refuse_user_id(raw_fields(data))
        if type(event) is Page and not event.clicked and _CLICKS_FIELD.search(data):
            _refuse_misnamed_clicks(raw_fields(data))
        return event
    except _UNREADABLE as error:
        raise _refusal("not valid JSON", error) from None


def parse(event: Mapping[str, Any] | Event | bytes) -> Event:
    """The event that a mapping or JSON bytes describe. Raises `EventError` if there is none."""
    if type(event) is dict:
        if "user" not in event and event.get("type") != "item":
            _refuse_user_id(event)
        if "shown" in event and event.get("type") == "page":
            _refuse_misnamed_clicks(event)
        try:
            # Ten times faster than converting to the union, which msgspec would analyse on every call.
            return msgspec.convert(event, TYPES[event["type"]])
        except (KeyError, TypeError, AttributeError, *_UNREADABLE):  # the third is for NumPy values
            return _parse_loosely(event)
    if type(event) in _CLASSES:
        return event  # type: ignore[return-value]
    return decode(event) if isinstance(event, bytes) else _parse_loosely(event)


def parse_each(events: Sequence[Any]) -> list[Event | EventError]:
    """`parse` for many. A bad event's place holds its error."""
    try:
        if set(map(type, events)) == {bytes} and max(map(len, events)) <= MAX_EVENT_BYTES:
            parsed: list[Event | EventError] = list(map(_decode, events))
            anonymous = None in map(getattr, parsed, repeat("user"), repeat(""))
            suspects = [_USER_ID_FIELD] * anonymous + [_CLICKS_FIELD] * (Page in map(type, parsed))
            if not any(field.search(b"".join(events)) for field in suspects):
                return parsed
    except _UNREADABLE:
        pass
    return list(map(_parse_or_error, events))


def _parse_or_error(event: Any) -> Event | EventError:
    try:
        return parse(event)
    except EventError as error:
        return error.with_traceback(None)


def _refuse_user_id(names: Iterable[Any]) -> None:
    """Other unknown fields are ignored, and one such as `client` need not be the user."""
    refuse_misnamed_user([name for name in names if name == "user" or _USER_ID.fullmatch(str(name))])


def _refuse_misnamed_clicks(fields: Mapping[Any, Any]) -> None:
    """The page would be learned as one with no click."""
    for name in () if "clicked" in fields else fields:
        if _CLICKS.fullmatch(str(name)):
            raise EventError(f"there is a {name!r} but no 'clicked'; rename it")


def _parse_loosely(fields: Any) -> Event:
    """The slow path: labels in any case, numbers as text, float ids, NumPy values, and the best message."""
    if not isinstance(fields, Mapping):
        found = "null" if fields is None else f"a value of type {type(fields).__name__}"
        raise EventError(f"an event is an object with a type, not {found}")
    plain = {
        name: _plain(value, name in _ID_FIELDS) for name, value in fields.items() if isinstance(name, str)
    }
    name = plain["type"] = _label(plain, "type", TYPES)
    if name != "item":
        _refuse_user_id(plain)
    if name == "choice":
        plain["choice"] = _label(plain, "choice", OUTCOMES)
    if name == "page":
        _refuse_misnamed_clicks(plain)
    for optional in ("weight", "clicked"):
        if plain.get(optional) is None:
            plain.pop(optional, None)
    if "features" in plain and plain["features"] is None:
        plain["features"] = {}
    try:
        for number in plain.keys() & {"rating", "weight"}:
            plain[number] = _number(plain[number])
        return msgspec.convert(plain, TYPES[name])
    except _UNREADABLE as error:
        raise _refusal(f"bad {name} event", error) from None


def _label(fields: dict[str, Any], name: str, allowed: Mapping[Any, Any]) -> str:
    value = fields.get(name)
    if isinstance(value, str) and (label := value.strip().lower()) in allowed:
        return label
    found = f"{value!r:.60}" if isinstance(value, str | float | bool) else _describe(value)
    raise EventError(f"the field `{name}` is {found}; it must be one of {', '.join(allowed)}")


def _describe(value: Any) -> str:
    if value is None:
        return "missing"
    return str(value) if isinstance(value, int) and abs(value) < 1e9 else f"of type {type(value).__name__}"


def _number(value: Any) -> Any:
    """Text is read here, not by msgspec's lax mode, which would also take "null" for None."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _plain(value: Any, is_id: bool, depth: int = 2) -> Any:
    """Python's own types for NumPy's, down to the lists of tied items inside a ranking."""
    if depth and (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)):
        return [_plain(element, is_id, depth - 1) for element in value]
    value = value.item() if isinstance(value, np.generic) else value
    if is_id and isinstance(value, float):
        with suppress(EventError):  # the conversion names the field
            return check_id(value, "")
    return value


def _refusal(what: str, error: Exception) -> EventError:
    reason = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return EventError(f"{what}: {reason.replace('`$.', '`')[:_LONGEST_REASON]}")
