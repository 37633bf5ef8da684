"""Pinned, mapped and managed arrays. A kernel works on mapped memory itself, not on a copy."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.cuda.simulator.cudadrv import devicearray
from numpy.lib.array_utils import byte_bounds

from pytest_cudagrader.device.emulator.memory.page_migration import Crossing, Pages
from pytest_cudagrader.records.pipes.device_protocol import TraceRecord
from pytest_cudagrader.records.trace import Copy, Span
from pytest_cudagrader.submission.link.host_memory import Queued, host_bytes
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.watched_arrays import WATCH, Watched, plain
from pytest_cudagrader.submission.simulator.logs import Storage
from pytest_cudagrader.submission.simulator.streams import REPORTS, publish


@dataclass(eq=False)
class Pin:
    """A range of pinned memory. If it is mapped, it has `pages`, and `seen` is their last content."""

    start: int
    size: int
    pages: Pages | None
    seen: np.ndarray | int = 0

    def before_launch(self) -> None:
        """Note what the host has changed since the last launch."""
        assert self.pages
        now = host_bytes(self.start, self.size).copy()
        _report(self.pages.host_wrote(self.pages.holding(0, self.size, now != self.seen)))
        self.seen = now

    def after_launch(self, uses: list[tuple[np.ndarray, bool]], stream: int) -> None:
        """Note the arrays that a launch used, and whether it wrote them. All their pages count."""
        assert self.pages
        used = []
        for array, writes in uses:
            low, high = byte_bounds(array)
            used.append((self.pages.holding(low - self.start, high - self.start), writes))
        _report(self.pages.device_used(used), stream)
        if any(writes for _, writes in uses):
            _report([("download", 0)], stream)  # The emulator levels its two copies here.
        self.seen = host_bytes(self.start, self.size).copy()


_PINS: set[Pin] = set()


def _report(crossings: list[Crossing], stream: int = 0) -> None:
    for direction, size in crossings:
        copy = Copy(direction, size, stream=stream, memory="mapped", where=caller())
        REPORTS.append(TraceRecord(transfer=copy))


def _pin(array: np.ndarray, is_mapped: bool, is_managed: bool = False) -> Pin:
    low, high = byte_bounds(array)
    _PINS.add(pin := Pin(low, high - low, Pages(high - low, is_managed) if is_mapped else None))
    return pin


def _free(pin: Pin) -> None:
    _PINS.discard(pin)
    _report(pin.pages.finish() if pin.pages else [])


def finish() -> None:
    """Report the results that the run has left in managed memory."""
    for pin in list(_PINS):
        _report(pin.pages.finish() if pin.pages else [])


def pin_of(array: np.ndarray) -> Pin | None:
    address = array.ctypes.data
    return next((pin for pin in list(_PINS) if 0 <= address - pin.start < pin.size), None)


def span_of(array: np.ndarray, is_written: bool) -> Span:
    """The addresses of an array on the simulated device, which are its addresses on the host."""
    return Span(Storage.of("", array, "global").origin, *byte_bounds(array), is_written)


def note_use(array: np.ndarray, writes: bool, stream: int, sequence_number: int) -> None:
    """Note queued work on host memory, which the host must not touch until it has waited."""
    WATCH.queued.append(Queued(plain(array), writes, stream, sequence_number, caller()))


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
    memory = np.ndarray(shape, dtype, strides=strides, order=order)
    memory[...] = np.zeros((), dtype)
    pin = _pin(memory, kind is Mapped, is_managed)
    weakref.finalize(memory, _free, pin).atexit = False
    return memory.view(kind)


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
    pins = [_pin(array, is_mapped) for array in arrays]
    try:
        yield
    finally:
        _PINS.difference_update(pins)
        for array in map(plain, arrays):
            WATCH.queued = [w for w in WATCH.queued if not np.may_share_memory(w.memory, array)]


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
