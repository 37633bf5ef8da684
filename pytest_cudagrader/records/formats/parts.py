"""The base of all stored models, and the parts that several files share."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, TypeAdapter

R = TypeVar("R")


# Building an adapter takes far longer than using it.
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Stored(BaseModel):
    """A stored file, or a part of one. Unknown keys, which a later release may add, are ignored.

    A field's name is its key in the file. Its alias, if it has one, is its name in the record.
    """

    model_config = ConfigDict(frozen=True, defer_build=True, populate_by_name=True)

    @classmethod
    def of(cls, record: object) -> Self:
        """The stored form of a record, read from its attributes at every depth."""
        return cls.model_validate(record, from_attributes=True)

    def as_record(self, record_type: type[R]) -> R:
        """The record with these values. Its fields that are not stored get their defaults."""
        return cast(R, _adapter(record_type).validate_python(self.model_dump(by_alias=True)))


class StoredLine(Stored):
    file: str
    line: int


class StoredFinding(Stored):
    kind: str
    file: str
    lines: tuple[int, ...]
    message: str


class StoredKernelTime(Stored):
    kernel: str
    launches: int
    median_ms: float
    fastest_ms: float
    slowest_ms: float
    gb_per_second: float


class StoredTiming(Stored):
    case: str
    card: str
    peak_gb_per_second: float
    kernels: tuple[StoredKernelTime, ...]
    kernel_ms: float
    copy_ms: float
    copied_bytes: int
    problem: str = ""
