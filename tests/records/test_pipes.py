"""A pipe holds each message to its limit, and nobody waits for a device that never started."""

from multiprocessing import Pipe

import pytest

from pytest_cudagrader.records.pipes.submission_protocol import Leave
from pytest_cudagrader.records.pipes.wire import Channel
from pytest_cudagrader.system.errors import ProtocolError


def test_a_payload_in_the_headers_frame_is_held_to_the_limit_too():
    ours, theirs = Pipe()
    with ours, theirs:
        sender, receiver = Channel(theirs, Leave), Channel(ours, Leave, largest=100)
        sender.send(Leave(), bytes(100))
        assert receiver.receive() == (Leave(), bytes(100))
        sender.send(Leave(), bytes(101))
        with pytest.raises(ProtocolError, match="too long"):
            receiver.receive()
