"""Declares C-like records, whose fields Python, numba and generated LLVM IR all use by name."""

from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
CACHE_LINE = 64


class Field(Generic[T]):
    """An int64, or an array of `count` elements. On the class it gives its `name` and `offset`."""

    name: str
    offset: int

    def __init__(self, element: str = "i8", count: int = 0) -> None:
        self.element, self.count = np.dtype(element), count

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...
    @overload
    def __get__(self, record: "Record", owner: type) -> T: ...
    def __get__(self, record: "Record | None", owner: type) -> Any:
        if record is None:
            return self
        if self.count:
            return np.frombuffer(record.words, self.element, self.count, self.offset)
        return record.words[self.offset >> 3]

    def __set__(self, record: "Record", value: int) -> None:
        assert not self.count, "assign to an array's elements"
        record.words[self.offset >> 3] = value


Int = Pointer = Field[int]
Array = Field[NDArray[Any]]


class Record:
    """A view of one record in memory. numba code sees the same fields through `dtype`.

    A subclass is laid out as its arrays and then its integers, each in the order of declaration.
    """

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        fields = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        members = [(name, field.element, field.count or ()) for name, field in fields.items()]
        members.sort(key=lambda member: not member[2])
        size = np.dtype(members, align=True).itemsize
        # Padding to whole cache lines keeps the vectors in a table aligned. An odd number of lines
        # spreads one field of consecutive records over all the sets of the host's cache.
        padding = CACHE_LINE * (size // CACHE_LINE + 1 | 1) - size
        cls.dtype = np.dtype([*members, ("padding", "u1", padding)], align=True)
        assert cls.dtype.fields
        for name, field in fields.items():
            field.name, field.offset = name, cls.dtype.fields[name][1]

    def __init__(self, words: memoryview) -> None:
        self.words = words

    @classmethod
    def at(cls, table: NDArray[Any], index: int = 0) -> Self:
        """A view of one row of a one-dimensional table of these records."""
        return cls(table[index : index + 1].view(np.int64).data)
