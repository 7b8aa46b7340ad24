"""Converts between JSON and the dataclasses of `quorate.types`."""

import dataclasses
import functools
import re
from datetime import datetime
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from ._errors import unreadable_answer

T = TypeVar("T")


@functools.cache
def _json_key(attribute: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), attribute.removesuffix("_"))


def to_json(value: object) -> Any:
    """Returns a command, a view or an event's data as `json.dumps` takes it, with the protocol's own keys."""
    if dataclasses.is_dataclass(value):
        return {
            _json_key(field.name): to_json(item)
            for field in dataclasses.fields(value)
            if (item := getattr(value, field.name)) is not None or field.default is not None
        }
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return value.isoformat() if isinstance(value, datetime) else value


def _expect(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, and got {type(value).__name__}")
    return value


def _convert_union(choices: tuple[Any, ...], value: object) -> Any:
    if value is None and NoneType in choices:
        return None
    # The literals of an enum stand beside `str`, which admits them too.
    others = [choice for choice in choices if choice is not NoneType and get_origin(choice) is not Literal]
    for choice in others[:-1]:
        try:
            return _convert(choice, value)
        except (TypeError, ValueError):
            continue
    return _convert(others[-1], value)


def _convert(kind: Any, value: object) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _convert_union(arguments, value)
    if origin is list:
        return [_convert(arguments[0], item) for item in _expect(list, value)]
    if origin is dict:
        return {key: _convert(arguments[1], item) for key, item in _expect(dict, value).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        given = _expect(dict, value)
        known = [field for field in dataclasses.fields(kind) if _json_key(field.name) in given]
        return kind(**{field.name: _convert(field.type, given[_json_key(field.name)]) for field in known})
    if kind is datetime:
        return datetime.fromisoformat(_expect(str, value))
    if kind is Any or (kind is float and isinstance(value, int)):
        return value
    return _expect(kind, value)


def from_json(kind: type[T], value: object) -> T:
    """Ignores the keys that `kind` lacks, since a later server may add some."""
    try:
        return cast(T, _convert(kind, value))
    except (TypeError, ValueError) as error:
        raise unreadable_answer(error) from error
