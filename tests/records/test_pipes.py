"""A pipe holds each message to its limit, and nobody waits for a device that never started."""

from multiprocessing import Pipe

import pytest

from pytest_cudagrader.records.pipes.device_control import persistent_device
from pytest_cudagrader.records.pipes.submission_protocol import Shutdown
from pytest_cudagrader.records.pipes.wire import Channel
from pytest_cudagrader.system.errors import GraderError, ProtocolError
from pytest_cudagrader.system.spawners.fresh import Spawner


def test_a_payload_in_the_headers_frame_is_held_to_the_limit_too():
    ours, theirs = Pipe()
    with ours, theirs:
        sender, receiver = Channel(theirs, Shutdown), Channel(ours, Shutdown, largest=100)
        sender.send(Shutdown(), bytes(100))
        assert receiver.receive() == (Shutdown(), bytes(100))
        sender.send(Shutdown(), bytes(101))
        with pytest.raises(ProtocolError, match="too long"):
            receiver.receive()


def test_a_device_that_cannot_start_is_our_error_at_once(monkeypatch):
    def refuse(*_):
        raise OSError("no more processes")

    monkeypatch.setattr(Spawner, "start_one", refuse)
    with pytest.raises(GraderError, match="could not be started: no more processes"):
        persistent_device(None, print)
