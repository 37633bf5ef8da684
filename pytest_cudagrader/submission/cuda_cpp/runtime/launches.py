"""Launching kernels. A `dim3` that is passed by value takes two words: x and y, and then z."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import ArrayLabel, Dim3
from pytest_cudagrader.submission.cuda_cpp.declarations import Pointer, strides_of
from pytest_cudagrader.submission.cuda_cpp.runtime.allocating import share
from pytest_cudagrader.submission.cuda_cpp.runtime.client import KernelFault
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import (
    STICKY,
    Code,
    CudaError,
    Stop,
    invalid,
)
from pytest_cudagrader.submission.cuda_cpp.runtime.modules import Kernel
from pytest_cudagrader.submission.cuda_cpp.runtime.registering import share_managed_variables
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Runtime, api
from pytest_cudagrader.submission.link.host_memory import Queued
from pytest_cudagrader.system.errors import Unsupported

# Values of `cudaLaunchAttributeID`, and the size of a `cudaLaunchAttribute`.
COOPERATIVE, CLUSTER, ATTRIBUTE_BYTES = 2, 4, 72
LOW_HALF = (1 << 32) - 1


@dataclass(frozen=True)
class Configuration:
    """What stands between <<< and >>>, and the line that has them."""

    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    stream: int = 0
    cooperative: bool = False
    where: Location = field(default_factory=Location)


def _configuration(rt: Runtime, words: Sequence[int], shared: int, stream: int) -> Configuration:
    grid, block = ((xy & LOW_HALF, xy >> 32, z & LOW_HALF) for xy, z in (words[:2], words[2:]))
    return Configuration(grid, block, shared, stream, "Cooperative" in rt.name, rt.caller)


def kernel_at(rt: Runtime, function: int) -> Kernel:
    if not (kernel := rt.modules.kernels.get(function)):
        raise invalid("not-a-kernel-pointer", "", Code.INVALID_FUNCTION, call=rt.name)
    return kernel


def _label(rt: Runtime, pointer: Pointer, address: int, on_device: int) -> ArrayLabel:
    """An array as the kernel sees it: all from its pointer to the end of the allocation."""
    found, name = rt.allocations.find(address), pointer.name[:200]
    if not found or not pointer.itemsize or not (found.is_on_device or address != on_device):
        return ArrayLabel(name, address=on_device)
    found.itemsize = pointer.itemsize
    rows = (found.start + found.size - address) // (pointer.itemsize * (prod(pointer.sides) or 1))
    shape = (rows, *pointer.sides)
    return ArrayLabel(name, shape, strides_of(shape, pointer.itemsize), pointer.itemsize, on_device)


def _word(value: bytes, offset: int) -> int:
    return int.from_bytes(value[offset : offset + 8], "little")


def _arguments(rt: Runtime, kernel: Kernel, array: int) -> tuple[list[bytes], list[ArrayLabel]]:
    """The arguments as the device must see them, and a label for each pointer among them."""
    values, labels = [], []
    places = rt.read(array, f"{len(kernel.sizes)}Q")
    for place, size, pointers in zip(places, kernel.sizes, kernel.pointers, strict=True):
        (value,) = rt.read(place, f"{size}s")
        for offset in range(0, size - 7, 8) if rt.client.pinned else ():
            share(rt, _word(value, offset))
        values.append(moved := rt.client.for_device(np.frombuffer(value, np.uint8)).tobytes())
        for pointer in (pointer for pointer in pointers if pointer.offset + 8 <= size):
            words = (_word(own, pointer.offset) for own in (value, moved))
            labels.append(_label(rt, pointer, *words))
    return values, labels


def _host_uses(rt: Runtime, reply: protocol.Reply, stream: int) -> Iterator[Queued]:
    """The parts of managed and mapped memory that a launch used."""
    for mapping in rt.client.mapped.values() if reply.spans else ():
        for start, stop, writes in reply.spans:
            if 0 <= start - mapping.address < mapping.host.size:
                memory = mapping.host[start - mapping.address : stop - mapping.address]
                yield Queued(memory, writes, stream, reply.sequence_number, rt.caller)


def _send(rt: Runtime, kernel: Kernel, config: Configuration, array: int) -> None:
    client = rt.client
    share_managed_variables(rt)
    rt.modules.load(kernel)
    values, labels = _arguments(rt, kernel, array)
    request, reply = client.launch(
        b"".join(values),
        module=kernel.number,
        name=kernel.name,
        stream=rt.stream(config.stream),
        grid=config.grid,
        block=config.block,
        dynamic_shared_bytes=config.shared_bytes,
        cooperative=config.cooperative,
        argument_sizes=kernel.sizes,
        arrays=tuple(labels),
        allowed_shared_bytes=kernel.allowed_shared_bytes,
        watched=tuple(mapping.address for mapping in client.mapped.values()),
    )
    for work in _host_uses(rt, reply, request.stream):
        client.note_queued(work)
    if reply.fault:
        rt.pending, rt.has_failed = STICKY[reply.fault], True


def launch(rt: Runtime, kernel: Kernel, config: Configuration, array: int) -> None:
    """After a kernel's fault, a launch is accepted but does nothing, as on a GPU."""
    rt.place = config.where
    try:
        if not rt.pending:
            _send(rt, kernel, config, array)
    except CudaError:
        rt.unchecked.append(config.where)
        raise
    except KernelFault as fault:
        if rt.device_config.grading:
            raise Stop from None
        rt.pending, rt.has_failed = fault.code, True


@api("__cudaPushCallConfiguration", infallible=True)
def push(
    rt: Runtime, grid: int, depth: int, block: int, layers: int, shared: int, stream: int
) -> None:
    rt.thread.configured.append(_configuration(rt, (grid, depth, block, layers), shared, stream))


@api("__cudaPopCallConfiguration", infallible=True)
def pop(rt: Runtime) -> None:
    """Leaves the configuration for the launch to take, which then knows its line too."""
    if not rt.thread.configured:
        raise Stop(Finding.of("interface", "kernel-called-plainly"))


@api("__cudaGetKernel", "cudaGetKernel", infallible=True)
def get_kernel(rt: Runtime, slot: int, function: int) -> None:
    rt.write(slot, "Q", function)


@api("__cudaLaunchKernel", infallible=True)
def launch_configured(
    rt: Runtime, function: int, _: int, __: int, ___: int, ____: int, array: int
) -> None:
    config = rt.thread.configured.pop()
    if rt.sticky:
        raise CudaError(rt.sticky)
    launch(rt, kernel_at(rt, function), config, array)


@api("cudaLaunchCooperativeKernel")
def cudaLaunchKernel(
    rt: Runtime,
    function: int,
    grid: int,
    depth: int,
    block: int,
    layers: int,
    array: int,
    shared: int,
    stream: int,
) -> None:
    config = _configuration(rt, (grid, depth, block, layers), shared, stream)
    try:
        launch(rt, kernel_at(rt, function), config, array)
    finally:
        rt.unchecked.clear()  # This call returns its error, and we cannot see whether that is read.


@api()
def cudaLaunchKernelExC(rt: Runtime, given: int, function: int, array: int) -> None:
    x, y, z, width, height, depth, shared, stream, attributes, count = rt.read(given, "6I3QI")
    settings = dict(rt.read(attributes + k * ATTRIBUTE_BYTES, "i4xi") for k in range(count))
    if settings.get(CLUSTER, 1) > 1:
        raise Unsupported("thread block clusters")
    cooperative = bool(settings.get(COOPERATIVE))
    config = Configuration(
        (x, y, z), (width, height, depth), shared, stream, cooperative, rt.caller
    )
    launch(rt, kernel_at(rt, function), config, array)
