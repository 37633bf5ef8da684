"""Serialises a call's arguments and answers without pickle, keeping their types and layouts."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pytest_cudagrader.records.pipes.wire import Message
from pytest_cudagrader.system.errors import ProtocolError

NUMERIC = r"^[<|](b1|[iu][1248]|f[248]|c8|c16)$"
Size = Annotated[int, Field(ge=0, lt=1 << 40)]
Shape = Annotated[tuple[Size, ...], Field(max_length=32)]


class Member(Message):
    """One field of a structured dtype."""

    name: Annotated[str, Field(max_length=200)]
    offset: Size
    dtype: "Annotated[str, Field(pattern=NUMERIC)] | Record"
    shape: Shape = ()


class Record(Message):
    """A structured dtype, with its padding."""

    members: Annotated[tuple[Member, ...], Field(min_length=1, max_length=1000)]
    size: Size
    aligned: bool


def _describe(dtype: np.dtype[Any]) -> str | Record:
    if not dtype.fields:
        return dtype.str
    fields = ((name, *dtype.fields[name][:2]) for name in dtype.names or ())
    members = (
        Member(name=name, offset=offset, dtype=_describe(own.base), shape=own.shape)
        for name, own, offset in fields
    )
    return Record(members=tuple(members), size=dtype.itemsize, aligned=dtype.isalignedstruct)


def _rebuild(dtype: str | Record) -> np.dtype[Any]:
    if isinstance(dtype, str):
        return np.dtype(dtype)
    layout: Any = {
        "names": [member.name for member in dtype.members],
        "formats": [(_rebuild(member.dtype), member.shape) for member in dtype.members],
        "offsets": [member.offset for member in dtype.members],
        "itemsize": dtype.size,
    }
    rebuilt: np.dtype[Any] = np.dtype(layout, align=dtype.aligned)
    return rebuilt


def bytes_of(array: np.ndarray) -> bytes:
    """An array's bytes, in the order that `Array.of` describes."""
    return array.tobytes("A")


class Array(Message):
    """Describes an array of numbers, or of records of numbers, in a payload."""

    dtype: Annotated[str, Field(pattern=NUMERIC)] | Record
    shape: Shape
    order: Literal["C", "F"] = "C"

    @classmethod
    def of(cls, value: np.ndarray) -> "Array":
        """Raises ValueError for an array of anything else, such as objects or text."""
        order: Literal["C", "F"] = "F" if value.flags.fnc else "C"
        return cls(dtype=_describe(value.dtype), shape=value.shape, order=order)

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return _rebuild(self.dtype)


def read_arrays(descriptions: Sequence[Array], payload: bytes) -> Iterator[np.ndarray]:
    """Copies of the arrays that lie one after another in a payload."""
    start = 0
    for array in descriptions:
        try:
            dtype = array.numpy_dtype
            stop = start + prod(array.shape) * dtype.itemsize
            # Copying the bytes, and not the array, keeps a record's padding.
            data = np.frombuffer(payload, np.uint8, stop - start, start).copy()
            yield np.ndarray(array.shape, dtype, data, order=array.order)
        except (TypeError, ValueError, OverflowError):
            raise ProtocolError("an array does not fit its description") from None
        start = stop


class Argument(Message):
    """The structure of one argument. Each array or number in it is the payload's next array."""

    form: Literal["array", "recarray", "scalar", "number", "text", "tuple", "list"]
    text: str | None = None
    items: tuple["Argument", ...] = ()

    @classmethod
    def of(cls, value: Any, arrays: list[np.ndarray]) -> "Argument":
        """Describe a value, and append its data to `arrays`."""
        if value is None or isinstance(value, str):
            return cls(form="text", text=value)
        if isinstance(value, tuple | list):
            items = tuple(cls.of(item, arrays) for item in value)
            return cls(form="list" if isinstance(value, list) else "tuple", items=items)
        arrays.append(np.asarray(value))
        if isinstance(value, np.ndarray):
            return cls(form="recarray" if isinstance(value, np.recarray) else "array")
        return cls(form="scalar" if isinstance(value, np.generic) else "number")

    def build(self, arrays: Iterator[np.ndarray]) -> Any:
        """The value that was described, from the next of `arrays`."""
        match self.form:
            case "text":
                return self.text
            case "list":
                return [item.build(arrays) for item in self.items]
            case "tuple":
                return tuple(item.build(arrays) for item in self.items)
            case "number":
                return next(arrays).item()
            case "scalar":
                return next(arrays)[()]
            case "recarray":
                return next(arrays).view(np.recarray)
        return next(arrays)
