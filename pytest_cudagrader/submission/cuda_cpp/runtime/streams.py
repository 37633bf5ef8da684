"""Streams and events. Work is done as soon as it is queued, so a query says yes, and is a wait."""

import ctypes

from pytest_cudagrader.records.pipes.device_protocol import Order
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import Code, invalid
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Int, Runtime, api
from pytest_cudagrader.submission.link import events

NON_BLOCKING, DISABLE_TIMING = 1, 2


def _event(rt: Runtime, handle: int) -> int:
    if handle not in rt.events:
        raise invalid(
            "unknown-handle", "create-first", Code.INVALID_HANDLE, call=rt.name, thing="event"
        )
    return handle


@api("cudaStreamCreateWithPriority")
def cudaStreamCreateWithFlags(rt: Runtime, slot: int, flags: Int) -> None:
    rt.write(slot, "Q", handle := next(rt.handles))
    rt.streams.add(handle)
    if flags & NON_BLOCKING:
        rt.client.ask(Order(action="detach", stream=handle))


@api()
def cudaStreamCreate(rt: Runtime, slot: int) -> None:
    cudaStreamCreateWithFlags(rt, slot, 0)


@api()
def cudaStreamDestroy(rt: Runtime, stream: int) -> None:
    rt.streams.discard(rt.stream(stream))


@api("cudaStreamQuery")
def cudaStreamSynchronize(rt: Runtime, stream: int) -> None:
    rt.wait(Order(action="for-stream", stream=rt.stream(stream)))


@api()
def cudaDeviceSynchronize(rt: Runtime) -> None:
    rt.wait(Order(action="for-device"))


@api()
def cudaStreamWaitEvent(rt: Runtime, stream: int, event: int) -> None:
    rt.client.ask(Order(action="wait", stream=rt.stream(stream), event=_event(rt, event)))


@api()
def cudaLaunchHostFunc(rt: Runtime, stream: int, function: int, data: int) -> None:
    cudaStreamSynchronize(rt, stream)
    ctypes.CFUNCTYPE(None, ctypes.c_long)(function)(data)


@api()
def cudaStreamAddCallback(rt: Runtime, stream: int, function: int, data: int) -> None:
    cudaStreamSynchronize(rt, stream)
    ctypes.CFUNCTYPE(None, *[ctypes.c_long] * 3)(function)(stream, Code.SUCCESS, data)


@api()
def cudaDeviceGetStreamPriorityRange(rt: Runtime, least: int, greatest: int) -> None:
    for slot in filter(None, (least, greatest)):
        rt.write(slot, "i", 0)


@api()
def cudaEventCreateWithFlags(rt: Runtime, slot: int, flags: Int) -> None:
    rt.write(slot, "Q", handle := next(rt.handles))
    rt.events[handle] = None
    if flags & DISABLE_TIMING:
        rt.untimed.add(handle)


@api()
def cudaEventCreate(rt: Runtime, slot: int) -> None:
    cudaEventCreateWithFlags(rt, slot, 0)


@api()
def cudaEventDestroy(rt: Runtime, event: int) -> None:
    del rt.events[_event(rt, event)]


@api("cudaEventRecordWithFlags")
def cudaEventRecord(rt: Runtime, event: int, stream: int) -> None:
    rt.events[event] = events.record(rt.client, _event(rt, event), rt.stream(stream))


@api("cudaEventQuery")
def cudaEventSynchronize(rt: Runtime, event: int) -> None:
    rt.wait(Order(action="for-event", event=_event(rt, event)))


@api()
def cudaEventElapsedTime(rt: Runtime, slot: int, start: int, stop: int) -> None:
    first, last = (rt.events[_event(rt, event)] for event in (start, stop))
    if not rt.untimed.isdisjoint((start, stop)):
        raise invalid("event-not-timed", "", Code.INVALID_HANDLE)
    if first is None or last is None:
        raise invalid("event-not-recorded", "", Code.INVALID_HANDLE)
    rt.write(slot, "f", first.until(last))
