"""Events as JSON, and back. The class's name is the event's kind."""

import json
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from augury_core import events, secrets
from augury_core.events import Event

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _names(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(cls))


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _names(value.__class__)}


_ENCODER = json.JSONEncoder(default=_fields, separators=(",", ":"))


def to_json(event: Event) -> str:
    """One line of ASCII, with the kind under ``event``."""
    return _ENCODER.encode({"event": type(event).__name__, **_fields(event)})


def from_data(data: Any) -> Event:
    """The event that ``to_json`` wrote, once parsed. Anything else is a ``ValueError``."""
    if not isinstance(data, dict) or not isinstance(data.get("event"), str):
        raise ValueError("it is not an event")
    return _adapter(data["event"]).validate_python(data)


@cache
def _adapter(kind: str) -> "TypeAdapter[Event]":
    from pydantic import TypeAdapter

    cls = getattr(events, kind, None)
    if not (isinstance(cls, type) and issubclass(cls, Event)):
        raise ValueError(f"{kind!r} is no kind of event")
    return TypeAdapter(cls)


def masked(value: T) -> T:
    """``value`` without any known secret, at any depth. It is the same object where there was none."""
    result: Any = value
    if isinstance(value, str):
        result = secrets.mask(value)
    elif isinstance(value, tuple | list):
        items = [masked(item) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            result = type(value)(items)
    elif isinstance(value, dict):
        pairs = list(value.items())
        if (clean := masked(pairs)) is not pairs:
            result = dict(clean)
    elif not (value is None or isinstance(value, int | float)) and is_dataclass(value):
        changes = {
            name: new for name, old in _fields(value).items() if old and (new := masked(old)) is not old
        }
        if changes:
            result = replace(result, **changes)
    return result  # type: ignore[no-any-return]
