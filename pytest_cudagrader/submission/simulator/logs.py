"""The record of each simulated access: its place in the source, and the memory that it uses."""

from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType

import numpy as np

from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import ArrayLabel, Operation, Space
from pytest_cudagrader.submission.python.origins import caller


@dataclass(frozen=True, eq=False)
class Storage:
    """The memory behind a traced array, shared by all of its views.

    Addresses are counted from `origin`, which a GPU would have aligned.
    """

    label: ArrayLabel
    space: Space
    origin: int

    @classmethod
    def of(cls, name: str, array: np.ndarray, space: Space) -> "Storage":
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        start = array.ctypes.data - owner.ctypes.data
        label = ArrayLabel(name, array.shape, array.strides, array.itemsize, start)
        return cls(label, space, owner.ctypes.data)


@dataclass(frozen=True, eq=False)
class Expression:
    """One expression in a kernel's source. Two on the same line are distinct."""

    where: Location


# An access site: the expression, the line that called its function, the operation, the memory,
# and the width in bytes.
Site = tuple[Expression, int, Operation, Storage, int]
_EXPRESSIONS: dict[tuple[CodeType, object], Expression] = {}
# Hashing a code object is slow, so the key is its `id`, and the value keeps it alive.
_AT_OFFSET: dict[tuple[int, int], tuple[Expression, CodeType]] = {}


def expression_at(frame: FrameType) -> Expression:
    """The source expression that a frame is evaluating.

    Python changes `f_lasti` as it specialises code, but always within the same expression.
    """
    code, offset = frame.f_code, frame.f_lasti
    if (id(code), offset) not in _AT_OFFSET:
        span = next(islice(code.co_positions(), offset // 2, None))
        expression = _EXPRESSIONS.setdefault((code, span), Expression(caller()))
        _AT_OFFSET[id(code), offset] = expression, code
    return _AT_OFFSET[id(code), offset][0]


@dataclass
class AccessLog:
    """One thread's addresses at each site, in each interval between barriers."""

    barriers: int = 0
    atomics: int = 0
    addresses: dict[tuple[Site, int], list[int]] = field(default_factory=dict)
