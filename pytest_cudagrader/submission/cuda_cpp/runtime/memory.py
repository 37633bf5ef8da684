"""Allocating and freeing device, pinned and managed memory."""

import mmap

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.device_protocol import Order
from pytest_cudagrader.submission.cuda_cpp.runtime.addresses import (
    VISIBLE_TO_BOTH,
    Allocation,
    Kind,
)
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import Code, CudaError, invalid
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Int, Runtime, api
from pytest_cudagrader.submission.link.host_memory import host_bytes

PITCH_BYTES = 512
# Values of `cudaMemoryType`.
MEMORY_TYPES = {"pinned": 1, "registered": 1, "device": 2, "symbol": 2, "managed": 3}
FREED_BY = {"device": "cudaFree", "managed": "cudaFree", "pinned": "cudaFreeHost"}


def pin_new(rt: Runtime, size: int, kind: Kind) -> Allocation:
    """Host memory on pages of its own, so that it can be guarded."""
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        finding = Finding.of("out-of-memory", "host-memory-full", "check-shape", size=size)
        raise CudaError(Code.OUT_OF_MEMORY, finding) from None
    memory = np.frombuffer(pages, np.uint8)
    rt.client.pinned[memory.ctypes.data] = memory
    if kind == "managed":
        rt.client.managed.add(memory.ctypes.data)
    return rt.allocations.add(Allocation(memory.ctypes.data, size, kind, rt.caller))


def share(rt: Runtime, pointer: int) -> None:
    """Gives pinned memory its twin on the device: with unified addresses, any kernel may use it."""
    found = rt.allocations.find(pointer)
    if found and found.kind in VISIBLE_TO_BOTH and found.start not in rt.client.mapped:
        rt.client.map(found.start, found.size)


def allocate(rt: Runtime, size: int) -> int:
    address = rt.client.allocate(size)
    return rt.allocations.add(Allocation(address, size, "device", rt.caller)).start


def release(rt: Runtime, allocation: Allocation) -> None:
    if allocation.kind == "device":
        rt.client.freed.append(allocation.start)
        allocation.kind, allocation.where = "freed", rt.caller
    else:
        rt.client.release(allocation.start)
        rt.allocations.remove(allocation)


@api("cudaMallocAsync")
def cudaMalloc(rt: Runtime, slot: int, size: int) -> None:
    rt.write(slot, "Q", 0)
    rt.write(slot, "Q", allocate(rt, size) if size else 0)


@api()
def cudaMallocPitch(rt: Runtime, slot: int, pitch_slot: int, width: int, height: int) -> None:
    pitch = -(-width // PITCH_BYTES) * PITCH_BYTES
    rt.write(pitch_slot, "Q", pitch)
    cudaMalloc(rt, slot, pitch * height)


@api("cudaHostAlloc")
def cudaMallocHost(rt: Runtime, slot: int, size: int) -> None:
    rt.write(slot, "Q", 0)
    rt.write(slot, "Q", pin_new(rt, size, "pinned").start if size else 0)


@api()
def cudaMallocManaged(rt: Runtime, slot: int, size: int) -> None:
    rt.write(slot, "Q", 0)
    if size:
        allocation = pin_new(rt, size, "managed")
        try:
            share(rt, allocation.start)
        except CudaError:
            release(rt, allocation)
            raise
        rt.write(slot, "Q", allocation.start)


def _to_free(rt: Runtime, pointer: int, call: str) -> Allocation:
    found = rt.allocations.find(pointer)
    if found and found.kind == "freed":
        raise invalid("frees-twice", "free-once", call=rt.name, other_place=found.where)
    if found and FREED_BY.get(found.kind, call) != call:
        raise invalid("frees-with-other-call", call=rt.name, right=FREED_BY[found.kind])
    if not found or found.kind not in FREED_BY:
        raise invalid("frees-unallocated", "free-own-way", call=rt.name)
    if found.start != pointer:
        raise invalid("frees-inside", call=rt.name, offset=pointer - found.start)
    return found


@api()
def cudaFree(rt: Runtime, pointer: int) -> None:
    """Freeing waits for the device (CUDA Runtime API, "cudaFree")."""
    if pointer:
        allocation = _to_free(rt, pointer, "cudaFree")
        rt.wait(Order(action="for-device"))
        release(rt, allocation)


@api()
def cudaFreeAsync(rt: Runtime, pointer: int) -> None:
    if pointer:
        release(rt, _to_free(rt, pointer, "cudaFree"))


@api()
def cudaFreeHost(rt: Runtime, pointer: int) -> None:
    if pointer:
        allocation = _to_free(rt, pointer, "cudaFreeHost")
        rt.wait(Order(action="for-device"))
        release(rt, allocation)


@api()
def cudaHostRegister(rt: Runtime, pointer: int, size: int) -> None:
    if (found := rt.allocations.find(pointer)) and found.kind in VISIBLE_TO_BOTH:
        raise invalid("pinned-already", "", Code.ALREADY_REGISTERED)
    rt.require_host(pointer, size, False)
    rt.client.pinned[pointer] = host_bytes(pointer, size)
    rt.allocations.add(Allocation(pointer, size, "registered", rt.caller))


@api()
def cudaHostUnregister(rt: Runtime, pointer: int) -> None:
    found = rt.allocations.find(pointer)
    if not found or (found.kind, found.start) != ("registered", pointer):
        raise invalid("not-pinned", "pin-first", Code.NOT_REGISTERED, call=rt.name)
    rt.wait(Order(action="for-device"))
    release(rt, found)


@api()
def cudaHostGetDevicePointer(rt: Runtime, slot: int, pointer: int) -> None:
    if not (found := rt.allocations.find(pointer)) or found.kind not in VISIBLE_TO_BOTH:
        raise invalid("not-pinned", "pin-first", call=rt.name)
    share(rt, pointer)
    rt.write(slot, "Q", pointer)


@api()
def cudaPointerGetAttributes(rt: Runtime, slot: int, pointer: int) -> None:
    found = rt.allocations.find(pointer)
    kind = MEMORY_TYPES.get(found.kind, 0) if found else 0
    on_host = not (found and found.is_on_device)
    rt.write(
        slot, "iiQQ", kind, 0 if kind else -2, pointer if kind else 0, pointer if on_host else 0
    )


def bytes_in_use(rt: Runtime) -> int:
    return sum(allocation.size for allocation in rt.allocations.of_kind("device", "managed"))


@api()
def cudaMemGetInfo(rt: Runtime, free: int, total: int) -> None:
    """Either pointer may be null, as on a GPU."""
    if free:
        rt.write(free, "Q", max(rt.device_config.memory_bytes - bytes_in_use(rt), 0))
    if total:
        rt.write(total, "Q", rt.device_config.memory_bytes)


@api()
def cudaSetDevice(rt: Runtime, device: Int) -> None:
    if device:
        raise invalid("no-such-device", "", Code.INVALID_DEVICE, call=rt.name, device=device)


@api(infallible=True)
def cudaDeviceReset(rt: Runtime) -> None:
    rt.client.ask(Order(action="for-device"))
    rt.show_printed()
    for allocation in rt.allocations.of_kind("device"):
        release(rt, allocation)
    rt.streams.clear()
    rt.events.clear()
    rt.pending = rt.sticky = rt.thread.last_error = Code.SUCCESS
