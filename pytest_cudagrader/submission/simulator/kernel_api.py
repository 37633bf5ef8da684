"""Replaces the parts of a simulated kernel's `cuda` that behave unlike a GPU."""

import linecache
import math
import re
import sys
from typing import Any

import numpy as np
from numba.cuda.simulator import kernel as simulated
from numba.cuda.simulator import kernelapi

from pytest_cudagrader.records.trace import POISON
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.patches import wraps
from pytest_cudagrader.submission.simulator.arrays import TracedArray
from pytest_cudagrader.submission.simulator.collectives import Collectives
from pytest_cudagrader.submission.simulator.integers import BitIntrinsics
from pytest_cudagrader.submission.simulator.logs import Storage, expression_at
from pytest_cudagrader.submission.simulator.threads import current
from pytest_cudagrader.system.errors import Unsupported

ATOMICS_PER_YIELD = 100
ASSIGNMENT = re.compile(r"\s*(\w+)\s*=")


@acts_for_student
class SharedMemory:
    """One block's shared memory, which starts as garbage, as on a GPU.

    Replaces `FakeCUDAShared` (simulator/kernelapi.py).
    """

    def __init__(self, dynamic_bytes: int) -> None:
        self._dynamic = np.full(dynamic_bytes, POISON, np.uint8)
        self._arrays: dict[object, TracedArray] = {}
        self.static_bytes = 0

    def array(self, shape: Any, dtype: Any, alignment: int | None = None) -> TracedArray:
        frame = sys._getframe(1)
        if (key := expression_at(frame)) not in self._arrays:
            known = isinstance(dtype, kernelapi.types.Type)
            dtype = np.dtype(kernelapi.numpy_support.as_dtype(dtype) if known else dtype)
            if shape == 0:
                data = np.ndarray(self._dynamic.size // dtype.itemsize, dtype, self._dynamic)
            else:
                size = int(np.prod(shape)) * dtype.itemsize
                data = np.ndarray(shape, dtype, np.full(size, POISON, np.uint8))
                self.static_bytes += size
            name = ASSIGNMENT.match(linecache.getline(frame.f_code.co_filename, frame.f_lineno))
            self._arrays[key] = TracedArray(
                data, Storage.of(name[1] if name else "array", data, "shared")
            )
        return self._arrays[key]


@acts_for_student
class Atomics:
    """`cuda.atomic`, with each operation logged as one access, not as a load and a store."""

    def __init__(self) -> None:
        self._simulated = kernelapi.FakeCUDAAtomic()

    def __getattr__(self, name: str) -> Any:
        operation = getattr(self._simulated, name)

        def atomic(array: TracedArray, *rest: Any) -> Any:
            if not array.visit(0 if name == "compare_and_swap" else rest[0], "atomic"):
                return 0
            thread = current()
            thread.log.atomics += 1
            if thread.log.atomics % ATOMICS_PER_YIELD == 0:  # It may be waiting for another thread.
                thread.pause()
            return operation(np.asarray(array), *rest)

        return atomic


def install() -> None:
    """Patch `FakeCUDAModule` (simulator/kernelapi.py), which is `cuda` inside a kernel."""
    atomics = Atomics()
    module = kernelapi.FakeCUDAModule
    module.shared = None  # Each block puts its own here.
    for name, method in (vars(Collectives) | vars(BitIntrinsics)).items():
        if not name.startswith("_"):
            setattr(module, name, method)
    module.atomic = property(lambda _: atomics)

    @wraps(kernelapi.FakeCUDALocal, "array")
    def zeroed(original: Any, local: Any, shape: Any, dtype: Any, alignment: Any = None) -> Any:
        """Zero a local array, which `FakeCUDALocal.array` (simulator/kernelapi.py) leaves unset."""
        return np.zeros_like(original(local, shape, dtype))

    def sync_one_block(_: Any) -> None:
        """Replace `GridGroup.sync` (simulator/kernelapi.py), which joins only one block."""
        inside = simulated._get_kernel_context()
        if math.prod(inside.gridDim) > 1:
            raise Unsupported("a grid sync over several blocks on the simulator")
        inside.syncthreads()

    kernelapi.GridGroup.sync = sync_one_block
