"""What a program may ask about the device, its kernels and its errors."""

import re
import struct
from collections.abc import Mapping
from functools import cache

from pytest_cudagrader.records.gpus import device_specs
from pytest_cudagrader.records.gpus.attributes import device_attributes
from pytest_cudagrader.records.gpus.occupancy import calculate
from pytest_cudagrader.submission.cuda_cpp.runtime.allocating import PITCH_BYTES, cudaSetDevice
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import Code, invalid, text_of
from pytest_cudagrader.submission.cuda_cpp.runtime.launching import kernel_at
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Int, Runtime, api
from pytest_cudagrader.system.nvcc import toolkit

VERSION = 13_000
# `cudaFuncAttributeMaxDynamicSharedMemorySize`, and the defaults of `cudaLimit`'s first three.
MOST_DYNAMIC_SHARED, LIMITS = 8, (1024, 8_650_752, 8 << 20)
# The fields of `cudaDeviceProp` that are device attributes.
PROPERTIES = {
    "sharedMemPerBlock": "MAX_SHARED_MEMORY_PER_BLOCK",
    "regsPerBlock": "MAX_REGISTERS_PER_BLOCK",
    "warpSize": "WARP_SIZE",
    "maxThreadsPerBlock": "MAX_THREADS_PER_BLOCK",
    "totalConstMem": "TOTAL_CONSTANT_MEMORY",
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "minor": "COMPUTE_CAPABILITY_MINOR",
    "multiProcessorCount": "MULTIPROCESSOR_COUNT",
    "canMapHostMemory": "CAN_MAP_HOST_MEMORY",
    "concurrentKernels": "CONCURRENT_KERNELS",
    "asyncEngineCount": "ASYNC_ENGINE_COUNT",
    "unifiedAddressing": "UNIFIED_ADDRESSING",
    "memoryBusWidth": "GLOBAL_MEMORY_BUS_WIDTH",
    "l2CacheSize": "L2_CACHE_SIZE",
    "maxThreadsPerMultiProcessor": "MAX_THREADS_PER_MULTIPROCESSOR",
    "sharedMemPerMultiprocessor": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "regsPerMultiprocessor": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "managedMemory": "MANAGED_MEMORY",
    "concurrentManagedAccess": "CONCURRENT_MANAGED_ACCESS",
    "cooperativeLaunch": "COOPERATIVE_LAUNCH",
    "sharedMemPerBlockOptin": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "maxBlocksPerMultiProcessor": "MAX_BLOCKS_PER_MULTIPROCESSOR",
    "reservedSharedMemPerBlock": "RESERVED_SHARED_MEMORY_PER_BLOCK",
}


@cache
def _attribute_names() -> dict[int, str]:
    """The runtime numbers its attributes as the driver does."""
    header = (toolkit() / "include/cuda.h").read_text(errors="replace")
    found = re.findall(r"CU_DEVICE_ATTRIBUTE_(\w+)\s*=\s*(\d+)", header)
    return {int(number): name for name, number in reversed(found)}


def _fill(rt: Runtime, slot: int, name: str, values: Mapping[str, int | bytes]) -> None:
    """Writes one of CUDA's structs, with zeros in the fields that have no value."""
    data = bytearray(rt.stub.fields[name][1])
    for field, value in values.items():
        offset, size = rt.stub.fields[f"{name}.{field}"]
        own = value if isinstance(value, bytes) else value.to_bytes(size, "little")
        data[offset : offset + size] = own[:size].ljust(size, b"\0")
    rt.write(slot, f"{len(data)}s", bytes(data))


@api()
def cudaGetDeviceProperties(rt: Runtime, slot: int, device: Int) -> None:
    cudaSetDevice(rt, device)
    known = device_attributes(rt.device_config.profile)
    values: dict[str, int | bytes] = {field: known[name] for field, name in PROPERTIES.items()}
    values |= {
        "name": rt.device_config.profile.name.encode()[:255],
        "totalGlobalMem": rt.device_config.memory_bytes,
        "memPitch": (1 << 31) - 1,
        "textureAlignment": PITCH_BYTES,
        "maxThreadsDim": struct.pack("3i", *device_specs.MAX_BLOCK),
        "maxGridSize": struct.pack("3i", *device_specs.MAX_GRID),
    }
    _fill(rt, slot, "cudaDeviceProp", values)


@api()
def cudaDeviceGetAttribute(rt: Runtime, slot: int, attribute: Int, device: Int) -> None:
    """An attribute that the profile lacks is a feature that our device lacks, and so 0."""
    cudaSetDevice(rt, device)
    known = device_attributes(rt.device_config.profile)
    rt.write(slot, "i", known.get(_attribute_names().get(attribute, ""), 0))


@api(infallible=True)
def cudaGetDeviceCount(rt: Runtime, slot: int) -> None:
    rt.write(slot, "i", 1)


@api("cudaChooseDevice", "cudaGetDeviceFlags", infallible=True)
def cudaGetDevice(rt: Runtime, slot: int) -> None:
    rt.write(slot, "i", 0)


@api("cudaDriverGetVersion", infallible=True)
def cudaRuntimeGetVersion(rt: Runtime, slot: int) -> None:
    rt.write(slot, "i", VERSION)


@api()
def cudaDeviceGetLimit(rt: Runtime, slot: int, limit: Int) -> None:
    rt.write(slot, "Q", LIMITS[limit] if 0 <= limit < len(LIMITS) else 0)


@api()
def cudaFuncGetAttributes(rt: Runtime, slot: int, function: int) -> None:
    kernel = kernel_at(rt, function)
    needs, most = rt.modules.load(kernel), device_specs.MAX_STATIC_SHARED_BYTES
    values = {
        "sharedSizeBytes": needs.shared_bytes,
        "constSizeBytes": needs.constant_bytes,
        "localSizeBytes": needs.local_bytes,
        "maxThreadsPerBlock": needs.max_threads,
        "numRegs": needs.registers,
        "ptxVersion": kernel.unit.target,
        "binaryVersion": kernel.unit.target,
        "maxDynamicSharedSizeBytes": kernel.allowed_shared_bytes or most - needs.shared_bytes,
    }
    _fill(rt, slot, "cudaFuncAttributes", values)


@api()
def cudaFuncSetAttribute(rt: Runtime, function: int, attribute: Int, value: Int) -> None:
    kernel = kernel_at(rt, function)
    if attribute == MOST_DYNAMIC_SHARED:
        most = (
            rt.device_config.profile.shared_bytes_per_block - rt.modules.load(kernel).shared_bytes
        )
        if not 0 <= value <= most:
            raise invalid("opts-in-too-much", "smaller-tiles", size=value, most=most)
        kernel.allowed_shared_bytes = value


@api("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def cudaOccupancyMaxActiveBlocksPerMultiprocessor(
    rt: Runtime, slot: int, function: int, threads: Int, shared: int
) -> None:
    needs, blocks = rt.modules.load(kernel_at(rt, function)), 0
    if 0 < threads <= needs.max_threads:
        shared += needs.shared_bytes
        blocks = calculate(rt.device_config.profile, threads, needs.registers, shared).blocks_per_sm
    rt.write(slot, "i", blocks)


@api(infallible=True)
def cudaPeekAtLastError(rt: Runtime) -> int:
    rt.unchecked.clear()
    return rt.sticky or rt.thread.last_error


@api(infallible=True)
def cudaGetLastError(rt: Runtime) -> int:
    code = cudaPeekAtLastError(rt)
    rt.thread.last_error = Code.SUCCESS
    return code


@api("cudaGetErrorName", infallible=True)
def cudaGetErrorString(rt: Runtime, code: Int) -> int:
    return text_of(rt.name, code)
