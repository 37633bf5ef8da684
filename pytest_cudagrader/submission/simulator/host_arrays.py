"""Pinned, mapped and managed arrays. A kernel works on mapped memory itself, not on a copy."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.cuda.simulator.cudadrv import devicearray
from numpy.lib.array_utils import byte_bounds

from pytest_cudagrader.device.emulator.memory.page_migration import Crossing, Pages
from pytest_cudagrader.records.pipes.device_protocol import TraceRecord
from pytest_cudagrader.records.trace import Copy, Span, StreamPosition
from pytest_cudagrader.submission.driver import memory
from pytest_cudagrader.submission.driver.allocations import Allocation
from pytest_cudagrader.submission.driver.host_memory import AsyncAccess, host_bytes
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.watched_arrays import Watched, plain
from pytest_cudagrader.submission.simulator.local_device import DEVICE
from pytest_cudagrader.submission.simulator.logs import Storage
from pytest_cudagrader.submission.simulator.streams import publish


@dataclass(eq=False)
class MappedPages:
    """The pages of a mapped or managed allocation. `seen` is their content after the last launch."""

    start: int
    size: int
    pages: Pages
    seen: np.ndarray | int = 0

    def before_launch(self) -> None:
        """Note what the host has changed since the last launch."""
        now = host_bytes(self.start, self.size).copy()
        _report(self.pages.host_wrote(self.pages.holding(0, self.size, now != self.seen)))
        self.seen = now

    def after_launch(self, uses: list[tuple[np.ndarray, bool]], stream: int) -> None:
        """Note the arrays that a launch used, and whether it wrote them. All their pages count."""
        used = []
        for array, writes in uses:
            low, high = byte_bounds(array)
            used.append((self.pages.holding(low - self.start, high - self.start), writes))
        _report(self.pages.device_used(used), stream)
        if any(writes for _, writes in uses):
            _report([("download", 0)], stream)  # The emulator updates the host's copy here.
        self.seen = host_bytes(self.start, self.size).copy()


_MAPPED: dict[Allocation | None, MappedPages] = {}


def _report(crossings: list[Crossing], stream: int = 0) -> None:
    for direction, size in crossings:
        copy = Copy(direction, size, stream=stream, memory="mapped", where=caller())
        DEVICE.records.append(TraceRecord(transfer=copy))


def _pin(array: np.ndarray, is_mapped: bool, is_managed: bool = False) -> Allocation:
    low, high = byte_bounds(array)
    allocation: Allocation = DEVICE.call(memory.register, low, high - low)
    if is_mapped:
        _MAPPED[allocation] = MappedPages(low, high - low, Pages(high - low, is_managed))
    return allocation


def _unpin(allocation: Allocation) -> None:
    memory.release(DEVICE.context, allocation)
    if mapped := _MAPPED.pop(allocation, None):
        _report(mapped.pages.finish())


def finish() -> None:
    """Report the results that the run has left in managed memory."""
    for mapped in list(_MAPPED.values()):
        _report(mapped.pages.finish())


def mapped_pages_of(array: np.ndarray) -> MappedPages | None:
    return _MAPPED.get(DEVICE.context.allocations.find(array.ctypes.data))


def span_of(array: np.ndarray, is_written: bool) -> Span:
    """The addresses of an array on the simulated device, which are its addresses on the host."""
    return Span(Storage.of("", array, "global").origin, *byte_bounds(array), is_written)


def note_use(array: np.ndarray, writes: bool, position: StreamPosition) -> None:
    """Note queued work on host memory, which the host must not touch until it has waited."""
    access = AsyncAccess(plain(array), writes, position.stream, position.sequence_number, caller())
    DEVICE.context.pending.add(access)


@acts_for_student
class Mapped(Watched):
    """A host array that is also a device array, like `MappedNDArray` (cudadrv/devicearray.py)."""

    __cuda_ndarray__ = True

    @property
    def on_device(self) -> Any:
        return devicearray.FakeCUDAArray(plain(self))

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        return self.on_device.copy_to_host(ary, stream)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        self.on_device.copy_to_device(ary, stream)


@acts_for_student
def _allocate(
    kind: type[Watched], shape: Any, dtype: Any, strides: Any, order: Any, is_managed: bool = False
) -> Any:
    array = np.ndarray(shape, dtype, strides=strides, order=order)
    array[...] = np.zeros((), dtype)
    weakref.finalize(array, _unpin, _pin(array, kind is Mapped, is_managed)).atexit = False
    return array.view(kind)


@acts_for_student
def pinned_array(shape: Any, dtype: Any = float, strides: Any = None, order: str = "C") -> Any:
    return _allocate(Watched, shape, dtype, strides, order)


@acts_for_student
def mapped_array(
    shape: Any, dtype: Any = float, strides: Any = None, order: str = "C", *_: Any, **__: Any
) -> Any:
    return _allocate(Mapped, shape, dtype, strides, order)


@acts_for_student
def managed_array(
    shape: Any, dtype: Any = float, strides: Any = None, order: str = "C", *_: Any, **__: Any
) -> Any:
    return _allocate(Mapped, shape, dtype, strides, order, is_managed=True)


@acts_for_student
def _layout(array: Any) -> tuple[Any, ...]:
    strides = devicearray._contiguous_strides_like_array(array)
    return tuple(array.shape), array.dtype, strides, devicearray._order_like_array(array)


@contextmanager
@acts_for_student
def _pinning(arrays: tuple[np.ndarray, ...], is_mapped: bool) -> Iterator[None]:
    """Pin arrays for a while. Unpinning counts as waiting for the queued work that uses them."""
    with ExitStack() as unpinning:
        for array in arrays:
            unpinning.callback(_unpin, _pin(array, is_mapped))
        yield


@contextmanager
@acts_for_student
def mapped(*arrays: np.ndarray, stream: Any = 0) -> Iterator[Any]:
    with _pinning(arrays, is_mapped=True):
        views = [devicearray.FakeCUDAArray(plain(array), stream) for array in arrays]
        yield views[0] if len(views) == 1 else views


@acts_for_student
def install() -> None:
    """Replace the host arrays of simulator/cudadrv/devicearray.py, which are ordinary ones."""
    publish(
        pinned=lambda *arrays: _pinning(arrays, is_mapped=False),
        pinned_array=pinned_array,
        pinned_array_like=lambda ary: pinned_array(*_layout(ary)),
        mapped=mapped,
        mapped_array=mapped_array,
        mapped_array_like=lambda ary, *_, **__: mapped_array(*_layout(ary)),
        managed_array=managed_array,
    )
