"""Streams and events. Work is done at once, but its order is kept by the emulator's own clocks."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import cuda
from numba.cuda.simulator import api

from pytest_cudagrader.device.emulator.streams.vector_clocks import Streams
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.submission.python.blame import acts_for_student, students_mistake
from pytest_cudagrader.submission.python.watched_arrays import WATCH

CLOCKS = Streams()
# What the grader is still to be told.
REPORTS: list[protocol.TraceRecord] = []
# The lowest numbers stand for default streams, as in cuda.h.
PER_THREAD_STREAM = 2
_HANDLES = itertools.count(16)


def order(action: Any, stream: int = protocol.DEFAULT_STREAM, event: int = 0) -> None:
    CLOCKS.order(protocol.Order(action=action, stream=stream, event=event))
    WATCH.settle(CLOCKS.host)


def number_of(stream: Any) -> int:
    if stream and not isinstance(stream, Stream):
        wrong = type(stream).__name__
        raise students_mistake(TypeError(f"Expected a Stream object or 0, got {wrong}"))
    return stream.handle if stream else protocol.DEFAULT_STREAM


@acts_for_student
class Stream:
    """Stands in for `Stream` (cudadrv/driver.py)."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __int__(self) -> int:
        return self.handle

    def synchronize(self) -> None:
        order("for-stream", self.handle)

    @contextmanager
    def auto_synchronize(self) -> Iterator["Stream"]:
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[..., object], arg: Any = None) -> None:
        self.synchronize()
        callback(self, 0, arg)

    async def async_done(self) -> "Stream":
        self.synchronize()
        return self


@acts_for_student
class Event:
    """Stands in for `Event` (cudadrv/driver.py). Its times say nothing about a GPU's speed."""

    def __init__(self, timing: bool = True) -> None:
        self.handle = next(_HANDLES)
        self._seconds: float | None = None

    def record(self, stream: Any = 0) -> None:
        order("record", number_of(stream), self.handle)
        before = CLOCKS.before_event(self.handle)
        REPORTS.append(protocol.TraceRecord(event_recorded=True, before_event=before))
        self._seconds = time.perf_counter()

    def wait(self, stream: Any = 0) -> None:
        order("wait", number_of(stream), self.handle)

    def synchronize(self) -> None:
        order("for-event", event=self.handle)

    def query(self) -> bool:
        """The work is done already, so this says yes, and counts as a wait."""
        self.synchronize()
        return True

    def elapsed_time(self, evtend: "Event") -> float:
        if self._seconds is None or evtend._seconds is None:
            raise RuntimeError("an event was never recorded")
        return 1000 * (evtend._seconds - self._seconds)


def publish(**replacements: Any) -> None:
    """Put these in `numba.cuda`, and in the module that it takes its functions from."""
    for module in (cuda, api):
        vars(module).update(replacements)


@acts_for_student
def install() -> None:
    """Replace the streams and events of simulator/api.py, which do nothing."""
    publish(
        stream=lambda: Stream(next(_HANDLES)),
        default_stream=lambda: Stream(protocol.DEFAULT_STREAM),
        legacy_default_stream=lambda: Stream(protocol.DEFAULT_STREAM),
        per_thread_default_stream=lambda: Stream(PER_THREAD_STREAM),
        event=Event,
        event_elapsed_time=Event.elapsed_time,
        synchronize=lambda: order("for-device"),
    )
