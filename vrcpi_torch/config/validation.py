"""How a setting is declared, converted to its type and checked. `config.py` holds the settings."""

import dataclasses
import functools
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Literal, Self, TypeVar

from vrcpi_torch.errors import UsageError, suggestion

T = TypeVar("T")

POSITIVE = "(0, inf)"
NOT_NEGATIVE = "[0, inf)"
KIND_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    dict: "a mapping",
    list: "a list",
}


def setting(default: T, meaning: str, interval: str | None = None) -> T:
    """A dataclass field that explains itself. `interval` is written as in mathematics: "(0, 1]"."""
    metadata = {"meaning": meaning, "interval": interval}
    if isinstance(default, dict | list):
        return typing.cast(T, dataclasses.field(default_factory=default.copy, metadata=metadata))
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Section:
    """A group of settings, checked whenever one is made."""

    prefix: ClassVar[str] = ""

    def __post_init__(self) -> None:
        for field in _settings_of(type(self)):
            key = self.prefix + field.name
            value = _convert(key, getattr(self, field.name), _types_of(type(self))[field.name])
            interval = field.metadata["interval"]
            if interval and value is not None and not _within(value, interval):
                raise UsageError(f"{key}={value} is out of range. Choose a value in {interval}.")
            object.__setattr__(self, field.name, value)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        known = [field.name for field in dataclasses.fields(cls)]
        for key in values:
            if key not in known:
                hint = suggestion(cls.prefix + str(key), cls.known_keys())
                raise UsageError(f"There is no setting {cls.prefix}{key}. {hint}")
        return cls(**values)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """From those of `values` that are this section's, which it removes."""
        return cls(**{key: values.pop(key) for key in cls.known_keys() if key in values})

    @classmethod
    def known_keys(cls) -> list[str]:
        """The dotted keys of its settings, and of those of the sections inside it."""
        parts = [part for part in (cls(), *vars(cls()).values()) if isinstance(part, Section)]
        return [key for section in parts for key, _, _ in section.explained()]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def explained(cls) -> Iterator[tuple[str, Any, str]]:
        """Each setting's key, default and meaning."""
        defaults = cls()
        for field in _settings_of(cls):
            yield cls.prefix + field.name, getattr(defaults, field.name), field.metadata["meaning"]


def overridden(nested: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `nested` with each dotted key of `values` set."""
    result = dict(nested)
    for key, value in values.items():
        head, _, rest = key.partition(".")
        inner = result.get(head)
        result[head] = (
            overridden(inner if isinstance(inner, Mapping) else {}, {rest: value})
            if rest
            else value
        )
    return result


def _settings_of(section: type) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(section) if field.metadata]


_types_of: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _convert(key: str, value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # only ever `X | None`
        return None if value is None else _convert(key, value, arguments[0])
    if origin is Literal:
        if value in arguments:
            return value
        raise UsageError(f"{key}={value} is unknown. {suggestion(str(value), map(str, arguments))}")
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if kind is float and is_number:
        return float(value)
    if kind is int and is_number and float(value).is_integer():
        return int(value)
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if kind is not int and isinstance(value, origin):
        return value
    raise UsageError(f"{key} must be {KIND_NAMES[origin]}, not {value!r}.")


def _within(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    above = value >= low if interval[0] == "[" else value > low
    below = value <= high if interval[-1] == "]" else value < high
    return above and below
