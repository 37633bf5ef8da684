"""The device under the driver on the simulator. It lives in this process, and only orders work.

Kernels and copies run as Python on NumPy's arrays, so they take their place on a stream directly.
"""

from collections.abc import Callable, Iterable
from typing import Any

from pytest_cudagrader.device.emulator.streams.vector_clocks import Streams
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, Reply, TraceRecord
from pytest_cudagrader.records.trace import Span, StreamPosition
from pytest_cudagrader.submission.driver import streams
from pytest_cudagrader.submission.driver.context import Context
from pytest_cudagrader.submission.driver.errors import CudaError
from pytest_cudagrader.submission.python.blame import students_mistake
from pytest_cudagrader.submission.python.cuda_context import python_context


class LocalDevice:
    """A `DeviceConnection` that answers stream requests with the emulator's own vector clocks."""

    is_inherited = False
    context: Context

    def __init__(self) -> None:
        self.clocks = Streams()
        # What the grader is still to be told.
        self.records: list[TraceRecord] = []
        self._reply = Reply()

    def open(self, config: DeviceConfig) -> None:
        self.context = python_context(config, self)

    def call(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of the driver's operations on the context."""
        try:
            return self.context.call(operation, self.context, *arguments)
        except CudaError as error:
            raise students_mistake(error, error.finding) from None

    def wait_for_callbacks(self, handle: int) -> int:
        """Wait until a stream's next work may run, and return the stream's number."""
        stream: int = self.call(streams.resolve, handle)
        self.call(Context.wait_for_callbacks, stream)
        return stream

    def enqueue(self, handle: int, spans: Iterable[Span] = ()) -> StreamPosition:
        """Give a launch or a copy its place on a stream."""
        self.clocks.enqueue(stream := self.wait_for_callbacks(handle))
        return self.clocks.position(stream, spans)

    def send(self, request: object, payload: bytes | memoryview) -> None:
        assert isinstance(request, protocol.StreamRequest)
        self._reply = self.clocks.answer(request, self.records.append)

    def receive(self) -> tuple[Reply, bytes]:
        # Nothing predicts times here, so events are timed by the host's clock.
        return self._reply.model_copy(update={"gpu_milliseconds": None}), b""


DEVICE = LocalDevice()
