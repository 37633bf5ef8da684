"""Calls that only tune caches, sizes and the placing of pages. All that counts is if they are valid."""

from pytest_cudagrader.submission.cuda_cpp.runtime.errors import invalid
from pytest_cudagrader.submission.cuda_cpp.runtime.launching import kernel_at
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Int, Runtime, api

# `cudaDeviceMask`, and the number of values in `cudaFuncCache` and `cudaLimit` (driver_types.h).
DEVICE_FLAGS, CACHE_CONFIGS, LIMITS = 0xFF, 4, 7


def _require(rt: Runtime, is_valid: bool) -> None:
    if not is_valid:
        raise invalid("no-such-setting", call=rt.name)


@api()
def cudaSetDeviceFlags(rt: Runtime, flags: Int) -> None:
    _require(rt, not flags & ~DEVICE_FLAGS)


@api("cudaDeviceSetSharedMemConfig")
def cudaDeviceSetCacheConfig(rt: Runtime, config: Int) -> None:
    _require(rt, 0 <= config < CACHE_CONFIGS)


@api("cudaFuncSetSharedMemConfig")
def cudaFuncSetCacheConfig(rt: Runtime, function: int, config: Int) -> None:
    kernel_at(rt, function)
    cudaDeviceSetCacheConfig(rt, config)


@api()
def cudaDeviceSetLimit(rt: Runtime, limit: Int) -> None:
    _require(rt, 0 <= limit < LIMITS)


@api("cudaMemPrefetchAsync")
def cudaMemAdvise(rt: Runtime, pointer: int, size: int) -> None:
    """The host's ordinary memory is let pass, since some systems allow it (CUDA Runtime API)."""
    found = rt.allocations.find(pointer)
    if size and (not pointer or (found and found.is_on_device)):
        raise invalid("not-managed", call=rt.name)


@api()
def cudaStreamAttachMemAsync(rt: Runtime, stream: int, pointer: int) -> None:
    rt.stream(stream)
    cudaMemAdvise(rt, pointer, 1)
