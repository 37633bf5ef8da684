"""The runtime's error codes, and how a call fails."""

import ctypes
from enum import IntEnum
from functools import cache

from pytest_cudagrader.records.findings import Fact, Finding
from pytest_cudagrader.system.nvcc import toolkit


class Code(IntEnum):
    """Values of `cudaError_t` in driver_types.h. tests/data/h100/cpp has when an H100 gives each."""

    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_PITCH = 12
    INVALID_SYMBOL = 13
    INVALID_DIRECTION = 21
    MISSING_CONFIGURATION = 52
    INVALID_FUNCTION = 98
    INVALID_DEVICE = 101
    INVALID_HANDLE = 400
    ILLEGAL_ADDRESS = 700
    OUT_OF_RESOURCES = 701
    ASSERT = 710
    ALREADY_REGISTERED = 712
    NOT_REGISTERED = 713
    MISALIGNED = 716
    LAUNCH_FAILURE = 719
    GRID_TOO_LARGE = 720


# For the symptoms that the device reports. Any other refusal is an invalid value.
REFUSALS = {
    "device-memory-full": Code.OUT_OF_MEMORY,
    "gpu-memory-full": Code.OUT_OF_MEMORY,
    "too-many-registers": Code.OUT_OF_RESOURCES,
    "grid-not-resident": Code.GRID_TOO_LARGE,
}
# A kernel's faults, which the next wait reports, and every call after it.
STICKY = {
    **dict.fromkeys(("stray-access", "host-pointer", "null-pointer"), Code.ILLEGAL_ADDRESS),
    **dict.fromkeys(("trap", "grid-sync-refused"), Code.LAUNCH_FAILURE),
    "misaligned-access": Code.MISALIGNED,
    "assertion-fails": Code.ASSERT,
}


class CudaError(Exception):
    """A call fails with a code. Its `finding` is None if there is none, or the device made it."""

    def __init__(self, code: Code, finding: Finding | None = None) -> None:
        super().__init__(code.name)
        self.code, self.finding = code, finding


class Stop(Exception):
    """The program cannot go on. Its `finding` is None if the device has reported the reason."""

    def __init__(self, finding: Finding | None = None) -> None:
        super().__init__(str(finding))
        self.finding = finding


def invalid(
    symptom: str, remedy: str = "", code: Code = Code.INVALID_VALUE, /, **facts: Fact
) -> CudaError:
    return CudaError(code, Finding.of("invalid-call", symptom, remedy, **facts))


@cache
def text_of(function: str, code: int) -> int:
    """The address of an error's name or description, from NVIDIA's own runtime library."""
    ask = ctypes.CDLL(str(toolkit() / "lib/libcudart.so.13"))[function]
    ask.restype = ctypes.c_long
    return int(ask(code))
