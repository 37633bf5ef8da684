"""Device arrays, and the copies to and from them (simulator/cudadrv/devicearray.py)."""

import weakref
from typing import Any

import numpy as np
from numba.cuda.simulator.cudadrv import devicearray

from pytest_cudagrader.records import trace
from pytest_cudagrader.records.pipes.device_protocol import TraceRecord
from pytest_cudagrader.records.trace import POISON, Copy, DeviceCopy, HostMemory, Span
from pytest_cudagrader.submission.driver.allocations import Allocation
from pytest_cudagrader.submission.driver.transfers import copy_mode
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.patches import wraps
from pytest_cudagrader.submission.python.watched_arrays import plain
from pytest_cudagrader.submission.simulator import streams
from pytest_cudagrader.submission.simulator.host_arrays import Mapped, note_use, span_of
from pytest_cudagrader.submission.simulator.local_device import DEVICE

DeviceArray = devicearray.FakeCUDAArray


def _memory(array: Any) -> np.ndarray:
    memory: np.ndarray = array._ary if isinstance(array, DeviceArray) else plain(array)
    return memory


def _part(array: Any, key: Any) -> np.ndarray:
    """The memory that a subscript names, even if that is a single element."""
    key = key if isinstance(key, tuple) else (key,)
    part: np.ndarray = array._ary[key if any(own is ... for own in key) else (*key, ...)]
    return part


def _wait_for_callbacks(stream: Any) -> None:
    DEVICE.wait_for_callbacks(streams.handle_of(stream))


def _enqueue(stream: Any, *spans: Span) -> trace.StreamPosition:
    return DEVICE.enqueue(streams.handle_of(stream), spans)


def _record_within(target: np.ndarray, source: Any, stream: Any) -> None:
    """Put a copy within the device on its stream."""
    if target.size:
        position = _enqueue(stream, span_of(_memory(source), False), span_of(target, True))
        copy = DeviceCopy("copy", target.nbytes, position.stream, caller(), position)
        DEVICE.records.append(TraceRecord(device_copy=copy))


def _record(direction: Any, size: int, on_device: np.ndarray, host: Any, stream: Any) -> None:
    """Put a copy between host and device on its stream."""
    if not size:
        return
    is_upload, pointer = (
        direction == "upload",
        host.ctypes.data if isinstance(host, np.ndarray) else 0,
    )
    position = _enqueue(stream, span_of(on_device, is_upload))
    mode = copy_mode(DEVICE.context, pointer, bool(stream), is_upload)
    memory: HostMemory = "pinned" if mode == "queued" else "pageable"
    if mode == "queued":
        note_use(host, not is_upload, position)
    else:
        DEVICE.clocks.wait_for(position.stream, is_guaranteed=mode == "blocking")
        DEVICE.context.pending.complete(DEVICE.clocks.host)
    copy = Copy(
        direction,
        int(size),
        stream=position.stream,
        memory=memory,
        where=caller(),
        position=position,
    )
    DEVICE.records.append(TraceRecord(transfer=copy))


def _adopt(array: Any, stream: Any) -> Any:
    array.stream = stream
    allocation = Allocation(array._ary.ctypes.data, array._ary.nbytes, "device", caller())
    DEVICE.context.allocations.add(allocation)
    weakref.finalize(array._ary, setattr, allocation, "kind", "released").atexit = False
    return array


def _poison(array: Any) -> None:
    if array._ary.flags.forc:
        array._ary.ravel("K").view(np.uint8)[:] = POISON


@acts_for_student
def install() -> None:
    """Record copies, and fill new arrays with garbage. An array's own stream is its default."""

    @wraps(devicearray, "to_device")
    def upload(original: Any, obj: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Any:
        if to is not None:
            if copy:
                to.copy_to_device(obj, stream)
            return to
        if isinstance(obj, DeviceArray | Mapped):
            return obj
        _wait_for_callbacks(stream)
        array = _adopt(original(plain(obj)), stream)
        if copy:
            _record("upload", array.nbytes, array._ary, obj, stream)
        else:
            _poison(array)
        return array

    @wraps(DeviceArray, "copy_to_device")
    def refill(original: Any, array: Any, ary: Any, stream: Any = 0) -> None:
        _wait_for_callbacks(stream or array.stream)
        original(array, plain(ary))
        if isinstance(ary, DeviceArray | Mapped):
            _record_within(array._ary, ary, stream or array.stream)
        else:
            _record("upload", array.nbytes, array._ary, ary, stream or array.stream)

    @wraps(DeviceArray, "copy_to_host")
    def download(original: Any, array: Any, ary: Any = None, stream: Any = 0) -> Any:
        _wait_for_callbacks(stream or array.stream)
        result = original(array, plain(ary))
        _record("download", array.nbytes, array._ary, ary, stream or array.stream)
        return result if ary is None else ary

    @wraps(DeviceArray, "__getitem__")
    def fetch(original: Any, array: Any, key: Any) -> Any:
        if not isinstance(item := original(array, key), DeviceArray):
            _record("download", array.itemsize, _part(array, key), None, array.stream)
        return item

    @wraps(DeviceArray, "__setitem__")
    def assign(original: Any, array: Any, key: Any, value: Any) -> None:
        original(array, key, value)
        if isinstance(value, DeviceArray | Mapped):
            _record_within(_part(array, key), value, array.stream)
        else:
            _record("upload", np.asarray(value).nbytes, _part(array, key), None, array.stream)

    def device_array(
        shape: Any, dtype: Any = float, strides: Any = None, order: Any = "C", stream: Any = 0
    ) -> Any:
        array = DeviceArray(np.ndarray(shape, dtype, strides=strides, order=order))
        _poison(array)
        return _adopt(array, stream)

    @wraps(devicearray, "device_array_like")
    def on_stream(original: Any, ary: Any, stream: Any = 0) -> Any:
        return _adopt(original(ary), stream)

    devicearray.device_array = device_array
    names = "to_device", "device_array", "device_array_like"
    streams.publish(**{name: getattr(devicearray, name) for name in names})
