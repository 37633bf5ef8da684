"""The times of recorded events."""

import time
from typing import NamedTuple

from pytest_cudagrader.records.pipes.device_protocol import Order
from pytest_cudagrader.submission.link.client import Client


class Moment(NamedTuple):
    """When an event was reached, in milliseconds: on the device's clock, and on the host's."""

    device: float
    host: float

    def until(self, later: "Moment") -> float:
        """The device's time. With no work for it in between, a GPU too would time the host."""
        return later.device - self.device or later.host - self.host


def record(client: Client, event: int, stream: int) -> Moment:
    reply, _ = client.ask(Order(action="record", stream=stream, event=event))
    return Moment(reply.gpu_milliseconds or 0, 1000 * time.perf_counter())
