"""How a setting is declared, and how what pydantic says of a value becomes one line."""

import dataclasses
import functools
import itertools
import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Annotated, Any, ClassVar, Self, cast, dataclass_transform, get_args

from vrcpi_torch.errors import UsageError, suggestion

POSITIVE = "(0, inf)"
NOT_NEGATIVE = "[0, inf)"
BOUNDS = {"(": "gt", "[": "ge", ")": "lt", "]": "le"}
KINDS = {  # by the first word of pydantic's type of error
    "bool": "true or false",
    "int": "a whole number",
    "finite": "a whole number",
    "float": "a number",
    "string": "text",
    "dict": "a mapping",
    "list": "a list",
}


def setting[T](default: T, meaning: str, interval: str | None = None) -> T:
    """A field that explains itself. `interval` is written as in mathematics: "(0, 1]"."""
    metadata = {"meaning": meaning, "interval": interval}
    if isinstance(default, dict | list):
        return cast(T, dataclasses.field(default_factory=default.copy, metadata=metadata))
    return dataclasses.field(default=default, metadata=metadata)


def unlisted[T](default: T) -> T:
    """A field that is no setting, and is neither stored, shown nor compared."""
    return dataclasses.field(default_factory=lambda: default, compare=False, repr=False)


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Section:
    """A group of settings. A subclass is a frozen dataclass, checked whenever one is made."""

    prefix: ClassVar[str] = ""
    given: frozenset[str] = unlisted(frozenset())  # the fields that are more than defaults

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def __new__(cls, /, **values: Any) -> Self:
        self = super().__new__(cls)
        # `replace` passes its caller's keywords first, and then the other fields from `given` on.
        vars(self)["_named"] = list(itertools.takewhile(lambda name: name != "given", values))
        return self

    def __post_init__(self) -> None:
        state = vars(self)
        named = state.pop("_named")
        state["given"] = self.given.union(named)
        for name, declared in self._settings().items():
            if state[name] is not self._default(name):
                interval = declared.metadata["interval"]
                state[name] = _validated(self.prefix + name, state[name], declared.type, interval)
        self.refuse_idle(self.prefix + name for name in named)

    def filled(self, defaults: Mapping[str, Any]) -> Self:
        """A copy whose settings, unless they were given, are from `defaults` or else its own."""
        given = {name: getattr(self, name) for name in self.given}
        found = {n: defaults[self.prefix + n] for n in self.names() if self.prefix + n in defaults}
        return type(self)(given=self.given, **found | given)

    def idle(self) -> dict[str, str]:
        """The settings that have no effect beside the others, and what would give them one."""
        return {}

    def refuse_idle(self, keys: Iterable[str]) -> None:
        idle = self.idle()
        for key in filter(idle.__contains__, keys):
            group, name = key.split(".")
            section = getattr(self, group, self)
            if getattr(section, name) != section._default(name):
                raise UsageError(f"{key} has no effect without {idle[key]}. Leave it out.")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        require_known((cls.prefix + name for name in values), cls.known_keys())
        return cls(**values)

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """From those of `values` that are this section's, which it removes."""
        return cls(**{key: values.pop(key) for key in cls.known_keys() if key in values})

    def to_dict(self) -> dict[str, Any]:
        pairs = ((name, getattr(self, name)) for name in self.names())
        return {k: v.to_dict() if isinstance(v, Section) else deepcopy(v) for k, v in pairs}

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if field.compare]

    @classmethod
    def known_keys(cls) -> list[str]:
        return [cls.prefix + name for name in cls.names()]

    @classmethod
    def explained(cls) -> Iterator[tuple[str, Any, str]]:
        """Each setting's key, default and meaning."""
        for name, declared in cls._settings().items():
            yield cls.prefix + name, cls._default(name), declared.metadata["meaning"]

    @classmethod
    def _settings(cls) -> dict[str, dataclasses.Field[Any]]:
        """Each as it was declared, since a subclass may give one just another default."""
        fields = (field for base in cls.__mro__[-2::-1] for field in dataclasses.fields(base))
        return {field.name: field for field in fields if field.metadata}

    @classmethod
    def _default(cls, name: str) -> Any:
        field = cls.__dataclass_fields__[name]
        return field.default_factory() if callable(field.default_factory) else field.default


def overridden(nested: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `nested` with each dotted key of `values` set."""
    result = dict(nested)
    for key, value in values.items():
        head, _, rest = key.partition(".")
        inner = result[head] if isinstance(result.get(head), Mapping) else {}
        result[head] = overridden(inner, {rest: value}) if rest else value
    return result


def require_known(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise UsageError(f"There is no setting {key}. {suggestion(key, known)}")


def _validated(key: str, value: Any, kind: Any, interval: str | None) -> Any:
    from pydantic import ValidationError  # which --help need not wait for

    plain = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, bool) and kind is not bool:
        plain = (value,)  # pydantic would take true for 1
    elif interval and isinstance(value, str) and not value.isdigit():
        with suppress(ValueError):
            plain = float(value)  # pydantic does not read "1e5" as a whole number
    try:
        return _adapter(kind, interval).validate_python(plain)
    except ValidationError as error:
        cause = error.errors()[0]["type"].partition("_")[0]
    if cause == "literal":
        choices = re.findall(r"'(\w+)'", str(kind))
        raise UsageError(f"{key}={value} is unknown. {suggestion(str(value), choices)}")
    if cause in ("greater", "less"):
        value = float(value) if kind is float else value
        raise UsageError(f"{key}={value} is out of range. Choose a value in {interval}.")
    raise UsageError(f"{key} must be {KINDS.get(cause, 'a mapping')}, not {value!r}.")


@functools.cache
def _adapter(kind: Any, interval: str | None) -> Any:
    from pydantic import Field, TypeAdapter

    bounds: dict[str, Any] = {}
    if interval:
        ends = zip(interval[0] + interval[-1], interval[1:-1].split(","), strict=True)
        bounds = {BOUNDS[bracket]: float(end) for bracket, end in ends}
        if int in (kind, *get_args(kind)):  # pydantic wants whole bounds for these
            bounds = {name: int(end) for name, end in bounds.items() if end < math.inf}
    return TypeAdapter(Annotated[kind, Field(**bounds)], config={"coerce_numbers_to_str": True})
