"""The simulator's streams and events, which are the driver's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numba import cuda
from numba.cuda.simulator import api

from pytest_cudagrader.submission.driver import events, streams
from pytest_cudagrader.submission.driver.errors import Code, CudaError
from pytest_cudagrader.submission.python.blame import acts_for_student, students_mistake
from pytest_cudagrader.submission.simulator.local_device import DEVICE


def handle_of(stream: Any) -> int:
    if stream and not isinstance(stream, Stream):
        wrong = type(stream).__name__
        raise students_mistake(TypeError(f"Expected a Stream object or 0, got {wrong}"))
    return int(stream or 0)


@acts_for_student
class Stream:
    """Stands in for `Stream` (cudadrv/driver.py)."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __int__(self) -> int:
        return self.handle

    def synchronize(self) -> None:
        DEVICE.call(streams.synchronize, self.handle)

    @contextmanager
    def auto_synchronize(self) -> Iterator["Stream"]:
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[..., object], arg: Any = None) -> None:
        DEVICE.call(streams.add_callback, self.handle, partial(callback, self, 0, arg))

    async def async_done(self) -> "Stream":
        self.synchronize()
        return self


@acts_for_student
class Event:
    """Stands in for `Event` (cudadrv/driver.py). Its times say nothing about a GPU's speed."""

    def __init__(self, timing: bool = True) -> None:
        self.handle = DEVICE.call(events.create, 0 if timing else events.DISABLE_TIMING)

    def record(self, stream: Any = 0) -> None:
        DEVICE.call(events.record, self.handle, handle_of(stream))

    def wait(self, stream: Any = 0) -> None:
        DEVICE.call(events.make_stream_wait, handle_of(stream), self.handle)

    def synchronize(self) -> None:
        DEVICE.call(events.synchronize, self.handle)

    def query(self) -> bool:
        try:
            DEVICE.call(events.query, self.handle)
        except CudaError as error:
            if error.code != Code.NOT_READY:
                raise
            return False
        return True

    def elapsed_time(self, evtend: "Event") -> Any:
        return DEVICE.call(events.elapsed_milliseconds, self.handle, evtend.handle)


def publish(**replacements: Any) -> None:
    """Put these in `numba.cuda`, and in the module that it takes its functions from."""
    for module in (cuda, api):
        vars(module).update(replacements)


@acts_for_student
def install() -> None:
    """Replace the streams and events of simulator/api.py, which do nothing."""
    publish(
        stream=lambda: Stream(DEVICE.call(streams.create)),
        default_stream=lambda: Stream(0),
        legacy_default_stream=lambda: Stream(streams.LEGACY_STREAM),
        per_thread_default_stream=lambda: Stream(streams.PER_THREAD_STREAM),
        event=Event,
        event_elapsed_time=Event.elapsed_time,
        synchronize=lambda: DEVICE.call(streams.synchronize_device),
    )
