"""NVIDIA's driver, called directly: its interface is the same under CUDA 12 and CUDA 13."""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any

from pytest_cudagrader.system.errors import GraderError

# CUDA_ERROR_NOT_READY in cuda.h.
NOT_READY = 600
# Values of CUdevice_attribute in cuda.h.
MULTIPROCESSORS, MEMORY_CLOCK_KHZ, BUS_BITS, MAJOR, MINOR = 16, 36, 37, 75, 76
# CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES and CU_LIMIT_MALLOC_HEAP_SIZE in cuda.h. The runtime
# API uses the same numbers.
MAX_DYNAMIC_SHARED, HEAP_LIMIT = 8, 2


class DriverError(GraderError):
    """A driver call that failed. `code` is its CUresult."""

    def __init__(self, function: str, code: int, name: str) -> None:
        super().__init__(f"{function} gave {name}")
        self.code = code


@dataclass(frozen=True)
class Card:
    """What the driver reports about a physical GPU."""

    name: str
    compute_capability: tuple[int, int]
    driver_version: tuple[int, int]
    sms: int
    peak_gb_per_second: float


class Driver:
    """A connection to the first visible GPU, whose context is made current in this thread."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            raise GraderError("no NVIDIA driver is installed") from None
        self.call("cuInit", 0)
        self._device = self.fetch("cuDeviceGet", ctypes.c_int, 0)
        self.call(
            "cuCtxSetCurrent", self.fetch("cuDevicePrimaryCtxRetain", ctypes.c_uint64, self._device)
        )

    def call(self, function: str, *arguments: Any) -> None:
        """Call a driver function, passing integers as 64 bits. Raises `DriverError` on failure."""
        values = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        if code := getattr(self._library, function)(*values):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(code, ctypes.byref(name))
            raise DriverError(function, code, (name.value or b"an unknown error").decode())

    def fetch(self, function: str, type_: Any, *arguments: Any) -> Any:
        """Call a function whose first argument is an output pointer, and return that output."""
        result = type_()
        self.call(function, ctypes.byref(result), *arguments)
        return result.value

    def card(self) -> Card:
        def attribute(number: int) -> int:
            return int(self.fetch("cuDeviceGetAttribute", ctypes.c_int, number, self._device))

        version = self.fetch("cuDriverGetVersion", ctypes.c_int)
        return Card(
            self.fetch("cuDeviceGetName", ctypes.c_char * 256, 256, self._device).decode(),
            (attribute(MAJOR), attribute(MINOR)),
            (version // 1000, version % 1000 // 10),
            attribute(MULTIPROCESSORS),
            2 * attribute(MEMORY_CLOCK_KHZ) * attribute(BUS_BITS) / 8e6,
        )

    def close(self) -> None:
        self.call("cuDevicePrimaryCtxRelease_v2", self._device)
