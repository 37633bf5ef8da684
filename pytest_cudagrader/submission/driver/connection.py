"""The driver's connection to a device, which answers each request with one reply."""

import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Protocol

from pytest_cudagrader.records.pipes.device_protocol import Reply
from pytest_cudagrader.records.pipes.wire import Channel, Message
from pytest_cudagrader.submission.driver.errors import Code, DeviceError
from pytest_cudagrader.system import limits

# A launch's reply lists the allocations that it used, which with a kernel's `new` may be all of them.
REPLY_BYTES = 4 * limits.PAYLOAD_BYTES


class DeviceConnection(Protocol):
    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that opened the connection."""

    def send(self, request: Message, payload: bytes | memoryview) -> None: ...

    def receive(self) -> tuple[Reply, bytes]: ...


class PipeConnection:
    """A pipe to a device's process. `connect` opens it when the first request is sent."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect, self._owner = connect, 0
        self._channel: Channel[Reply] | None = None

    @property
    def is_inherited(self) -> bool:
        return self._channel is not None and os.getpid() != self._owner

    def send(self, request: Message, payload: bytes | memoryview) -> None:
        if self._channel is None:
            self._channel, self._owner = Channel(self._connect(), Reply, REPLY_BYTES), os.getpid()
        try:
            self._channel.send(request, payload)
        except OSError:
            raise DeviceError(Code.DEVICE_UNAVAILABLE) from None

    def receive(self) -> tuple[Reply, bytes]:
        assert self._channel
        try:
            return self._channel.receive()
        except (EOFError, OSError):
            raise DeviceError(Code.DEVICE_UNAVAILABLE) from None
