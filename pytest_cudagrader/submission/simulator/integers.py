"""Narrow integers, and the functions on an integer's bits.

Compiled code computes on narrow integers in 64 bits, where NumPy would overflow. So they are
widened as they are read, but keep their width for `clz` and similar. Arithmetic gives 64 bits.
"""

import operator
from typing import Any

import numpy as np

from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.system.errors import Unsupported

# The widened type for each narrow size in bytes.
WIDENED: dict[int, Any] = {
    size: type(f"int{8 * size}", (np.int64,), {"__slots__": (), "width": 8 * size})
    for size in (1, 2, 4)
}


@acts_for_student
def _digits(value: Any, at_least: int = 0) -> str:
    width = max(getattr(value, "width", 8 * getattr(value, "itemsize", 8)), at_least)
    return f"{operator.index(value) % (1 << width):0{width}b}"


def _needs_width(name: str, value: Any) -> None:
    """Refuse a Python int, which has no width: `threadIdx.x` has 32 bits, `grid(1)` has 64."""
    if isinstance(value, int):
        raise Unsupported(f"cuda.{name} on the simulator without a type, as in {name}(uint32(x))")


@acts_for_student
class BitIntrinsics:
    """Replaces methods of `FakeCUDAModule` (simulator/kernelapi.py) that assume 32 bits, unsigned."""

    def popc(self, value: int) -> int:
        return _digits(value).count("1")

    def ffs(self, value: int) -> int:
        return _digits(value)[::-1].find("1") + 1

    def clz(self, value: int) -> int:
        _needs_width("clz", value)
        return (_digits(value) + "1").index("1")

    def brev(self, value: int) -> Any:
        _needs_width("brev", value)
        digits = _digits(value, at_least=32)
        return (np.uint64 if len(digits) == 64 else WIDENED[4])(int(digits[::-1], 2))
