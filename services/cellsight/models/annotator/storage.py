"""Frozen records as plain named arrays, which is how a sample's plan is stored."""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from itertools import count, takewhile
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

from cellsight.core.arrays import Array

Record = TypeVar("Record")
# Says that a record is there even if all of its fields are None.
_PRESENT = np.array(True)


def to_arrays(value: Any, name: str = "plan") -> dict[str, Array]:
    """A dataclass of arrays, numbers, text, None, lists and other dataclasses, under dotted names."""
    if value is None:
        return {}
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, list):
        parts = {str(position): item for position, item in enumerate(value)}
    else:
        return {name: np.asarray(value)}
    arrays = {name: _PRESENT}
    for part, item in parts.items():
        arrays |= to_arrays(item, f"{name}.{part}")
    return arrays


def from_arrays(record: type[Record], arrays: Mapping[str, Array]) -> Record:
    """The record that `to_arrays` was given, rebuilt by its fields' annotations."""
    return cast(Record, _rebuilt(record, arrays, "plan"))


def _rebuilt(annotation: Any, arrays: Mapping[str, Array], name: str) -> Any:
    if name not in arrays:
        return None
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (option for option in get_args(annotation) if option is not NoneType)
    if get_origin(annotation) is list:
        names = takewhile(arrays.__contains__, (f"{name}.{position}" for position in count()))
        return [_rebuilt(get_args(annotation)[0], arrays, item) for item in names]
    if isinstance(annotation, type) and is_dataclass(annotation):
        hints = get_type_hints(annotation)
        parts = {part: _rebuilt(hint, arrays, f"{name}.{part}") for part, hint in hints.items()}
        # A field that wasn't stored has its default, if it has one.
        defaults = {f.name: f.default for f in fields(annotation) if f.default is not MISSING}
        absent = {part: value for part, value in defaults.items() if parts[part] is None}
        return annotation(**parts | absent)
    return arrays[name].item() if annotation in (bool, int, float, str) else arrays[name]
