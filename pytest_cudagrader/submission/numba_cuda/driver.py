"""The CUDA driver's functions that numba calls, answered by our device and the GPU's profile."""

import itertools
import mmap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver as binding
from numba.cuda.cudadrv.driver import CudaAPIError

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.gpus.attributes import device_attributes
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.gpus.occupancy import calculate
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.link import events
from pytest_cudagrader.submission.link.host_memory import Unwritten, host_bytes
from pytest_cudagrader.submission.numba_cuda.client import Client
from pytest_cudagrader.submission.python.blame import acts_for_student, students_mistake
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.watched_arrays import WATCH
from pytest_cudagrader.system.errors import Unsupported

CONTEXT, LEGACY_STREAM = binding.CUcontext(1), int(binding.CU_STREAM_LEGACY)
DRIVER_VERSION, FIRST_HANDLE = 13_000, 16
# Driver calls that do nothing here, and that a driver does not refuse as numba makes them.
WITHOUT_EFFECT = {
    *("cuInit", "cuProfilerStart", "cuProfilerStop", "cuDevicePrimaryCtxRelease"),
    *("cuStreamDestroy", "cuEventDestroy"),
}


def refusal(code: Any, message: str, finding: Finding | None = None) -> Exception:
    """The error with which the real driver turns a call down. `finding` says why, if it ends the run."""
    error: Exception = CudaAPIError(code, message)
    return students_mistake(error, finding)


def refuse_destroyed(thing: str, reset_at: Location | None) -> None:
    """Turn down the use of a kernel, stream or event, if a reset has destroyed it."""
    if reset_at is not None:
        kind = "invalid-launch" if thing == "kernel" else "invalid-call"
        finding = Finding.of(
            kind, "used-after-reset", "do-not-reset", thing=thing, other_place=reset_at
        )
        raise refusal(
            binding.CUresult.CUDA_ERROR_INVALID_HANDLE, "invalid resource handle", finding
        )


class _PerThread(threading.local):
    """One host thread's stack of contexts, and the unwritten downloads that it is collecting."""

    def __init__(self) -> None:
        self.contexts: list[Any] = []
        self.unwritten: list[Unwritten] | None = None


class Driver:
    """A stand-in for libcuda. Each `cu` method is the CUDA Driver API function of that name."""

    def __init__(self, client: Client, gpu: DeviceSpec, memory_bytes: int, grading: bool) -> None:
        self.client, self.gpu, self.grading = client, gpu, grading
        self.thread = _PerThread()
        self._memory_bytes = memory_bytes
        self._sizes: dict[int, int] = {}
        self._handles = itertools.count(FIRST_HANDLE)
        self._event_times: dict[int, events.Moment] = {}
        self._untimed: set[int] = set()
        # The handles that the last reset of the device destroyed, and its line.
        self._destroyed, self._reset_at = range(0), Location()

    def function(self, name: str) -> Any:
        """Look up a driver function by name, or raise `Unsupported`."""
        if name in WITHOUT_EFFECT:
            return lambda *_: None
        if not name.startswith("cu"):
            raise students_mistake(AttributeError(name))
        if not hasattr(self, name):
            raise Unsupported(f"the CUDA driver call {name}")
        return getattr(self, name)

    @contextmanager
    def collecting_unwritten(self) -> Iterator[list[Unwritten]]:
        """Collect this thread's downloads of unwritten elements, instead of reporting them."""
        before, self.thread.unwritten = self.thread.unwritten, []
        try:
            yield self.thread.unwritten
        finally:
            self.thread.unwritten = before

    def _live(self, thing: str, handle: Any) -> int:
        number = int(handle or 0)
        refuse_destroyed(thing, self._reset_at if number in self._destroyed else None)
        return number

    def stream_number(self, handle: Any) -> int:
        """Our number for a stream's handle. Both 0 and CU_STREAM_LEGACY mean the default stream."""
        number = self._live("stream", handle)
        return protocol.DEFAULT_STREAM if number == LEGACY_STREAM else number

    def cuDevicePrimaryCtxReset(self, _: int) -> None:
        self._destroyed, self._reset_at = range(FIRST_HANDLE, next(self._handles)), caller()

    def cuLibraryUnload(self, kernel: Any) -> None:
        kernel.unloaded_at = caller()

    def cuKernelSetCacheConfig(self, kernel: Any, *_: Any) -> None:
        refuse_destroyed("kernel", kernel.unloaded_at)

    def cuKernelSetAttribute(self, _: Any, __: int, kernel: Any, ___: int) -> None:
        refuse_destroyed("kernel", kernel.unloaded_at)

    def cuDriverGetVersion(self) -> int:
        return DRIVER_VERSION

    def cuDeviceGetCount(self) -> int:
        return 1

    def cuDeviceGetAttribute(self, attribute: Any, _: int) -> int:
        name = attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        known = device_attributes(self.gpu)
        if name not in known:
            raise Unsupported(f"the device attribute {name}")
        return known[name]

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(
        self, kernel: Any, threads: int, shared: int
    ) -> int:
        needs = kernel.resources
        return calculate(
            self.gpu, threads, needs.registers, needs.shared_bytes + shared
        ).blocks_per_sm

    def cuCtxGetCurrent(self) -> Any:
        return self.thread.contexts[-1] if self.thread.contexts else binding.CUcontext(0)

    def cuCtxGetDevice(self) -> int:
        return 0

    def cuCtxPushCurrent(self, context: Any) -> None:
        self.thread.contexts.append(context)

    def cuCtxPopCurrent(self) -> Any:
        return self.thread.contexts.pop()

    def cuMemGetInfo(self) -> tuple[int, int]:
        return self._memory_bytes - sum(list(self._sizes.values())), self._memory_bytes

    def cuMemAlloc(self, size: int) -> Any:
        address = self.client.allocate(size)
        self._sizes[address] = size
        return binding.CUdeviceptr(address)

    def cuMemFree(self, pointer: Any) -> None:
        if int(pointer) in self.client.pinned:
            self.client.release(int(pointer))
        else:
            del self._sizes[int(pointer)]
            self.client.freed.append(int(pointer))

    def cuMemGetAddressRange(self, pointer: int) -> tuple[int, int]:
        for address, size in list(self._sizes.items()):
            if 0 <= pointer - address < size:
                return address, size
        raise refusal(binding.CUresult.CUDA_ERROR_NOT_FOUND, "not a device allocation")

    @acts_for_student
    def cuMemHostAlloc(self, size: int, _: int) -> int:
        try:
            memory = np.frombuffer(mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY), np.uint8)
        except (OSError, OverflowError):
            raise MemoryError(f"cannot pin {size:,} bytes") from None
        self.client.pinned[memory.ctypes.data] = memory
        return int(memory.ctypes.data)

    def cuMemAllocManaged(self, size: int, flags: int) -> int:
        pointer: int = self.cuMemHostAlloc(size, flags)
        self.client.managed.add(pointer)
        return pointer

    def cuMemHostRegister(self, pointer: int, size: int, _: int) -> None:
        if pointer in self.client.pinned:
            code = binding.CUresult.CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
            raise refusal(code, "the array is pinned already")
        self.client.pinned[pointer] = host_bytes(pointer, size)

    def cuMemHostGetDevicePointer(self, pointer: int, _: int) -> Any:
        return binding.CUdeviceptr(self.client.map(pointer, self.client.pinned[pointer].size))

    def cuMemFreeHost(self, pointer: int) -> None:
        self.client.release(pointer)

    cuMemHostUnregister = cuMemFreeHost

    def cuMemcpyHtoD(self, address: Any, pointer: int, size: int, stream: Any = None) -> None:
        client, address = self.client, int(address or 0)
        data, mode = host_bytes(pointer, size), client.mode(pointer, stream, is_upload=True)
        with client.device_work():
            client.upload(address, data, self.stream_number(stream), mode)
            client.pull_mapped(address)

    def cuMemcpyDtoH(self, pointer: int, address: Any, size: int, stream: Any = None) -> None:
        client, target = self.client, host_bytes(pointer or 0, size)
        mode = client.mode(pointer, stream, is_upload=False)
        with client.device_work():
            unwritten = client.download(target, int(address or 0), self.stream_number(stream), mode)
        # In grading, the returned array shows whether unwritten elements matter.
        if unwritten and not self.grading:
            if self.thread.unwritten is None:
                WATCH.note(unwritten.finding)
            else:
                self.thread.unwritten.append(unwritten)

    def cuMemcpyDtoD(self, target: Any, source: Any, size: int, stream: Any = None) -> None:
        self._change(
            protocol.CopyWithin(
                target=int(target or 0),
                source=int(source or 0),
                size=size,
                stream=self.stream_number(stream),
            )
        )

    def cuMemsetD8(self, address: Any, value: int, size: int, stream: Any = None) -> None:
        self._change(
            protocol.Fill(
                address=int(address or 0),
                value=value & 255,
                size=size,
                stream=self.stream_number(stream),
            )
        )

    def _change(self, request: protocol.CopyWithin | protocol.Fill) -> None:
        """Send a request that writes device memory, keeping mapped memory in step."""
        if request.size:
            with self.client.device_work():
                self.client.pull_mapped(*self.client.ask(request)[0].written)

    cuMemcpyHtoDAsync, cuMemcpyDtoHAsync = cuMemcpyHtoD, cuMemcpyDtoH
    cuMemcpyDtoDAsync, cuMemsetD8Async = cuMemcpyDtoD, cuMemsetD8

    def cuStreamCreate(self, _: int) -> Any:
        return binding.CUstream(next(self._handles))

    def cuEventCreate(self, flags: int) -> Any:
        handle = next(self._handles)
        if flags & binding.CUevent_flags.CU_EVENT_DISABLE_TIMING:
            self._untimed.add(handle)
        return binding.CUevent(handle)

    def cuCtxSynchronize(self) -> None:
        self.client.ask(protocol.Order(action="for-device"))

    def cuStreamSynchronize(self, stream: Any) -> None:
        self.client.ask(protocol.Order(action="for-stream", stream=self.stream_number(stream)))

    def cuStreamWaitEvent(self, stream: Any, event: int, _: int) -> None:
        waiting, event = self.stream_number(stream), self._live("event", event)
        self.client.ask(protocol.Order(action="wait", stream=waiting, event=event))

    def cuEventRecord(self, event: int, stream: Any) -> None:
        event = self._live("event", event)
        self._event_times[event] = events.record(self.client, event, self.stream_number(stream))

    def cuEventSynchronize(self, event: Any) -> None:
        self.client.ask(protocol.Order(action="for-event", event=self._live("event", event)))

    # Work is finished as soon as it is asked for, so a query says yes, and counts as a wait.
    cuEventQuery = cuEventSynchronize

    def cuEventElapsedTime(self, start: int, end: int) -> float:
        both, invalid = {start, end}, binding.CUresult.CUDA_ERROR_INVALID_HANDLE
        if both & self._untimed:
            raise refusal(
                invalid, "an event is not timed", Finding.of("invalid-call", "event-not-timed")
            )
        if not both <= self._event_times.keys():
            finding = Finding.of("invalid-call", "event-not-recorded")
            raise refusal(invalid, "an event was never recorded", finding)
        return self._event_times[start].until(self._event_times[end])
