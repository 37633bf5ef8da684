"""The submission's ends of its pipes, with the test at the other end."""

import os
import signal
import sys
import threading
from multiprocessing import Pipe

import numpy as np
import pytest
from pytest_cudagrader.submission.numba_cuda.client import Client, CudaDriverError, DeviceRefusal

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.device_protocol import Allocate, AnyRequest, Reply
from pytest_cudagrader.records.pipes.wire import Channel
from pytest_cudagrader.submission.simulator.compiler import Compiler
from pytest_cudagrader.system import processes

ROUTINE = Reply(is_routine=True)
REFUSED = Reply(refusal=Finding.of("crash", "no-result"))


@pytest.fixture
def ends():
    ours, theirs = Pipe()
    with ours, theirs:
        yield Client(lambda: ours), Channel(theirs, AnyRequest), theirs


def launch(client):
    shape = {"grid": (1, 1, 1), "block": (1, 1, 1), "dynamic_shared_bytes": 0}
    client.launch(b"", False, module=1, name="k", cooperative=False, argument_sizes=(), **shape)


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_request_after_ctrl_c_gets_its_own_reply(ends, monkeypatch):
    client, device, _ = ends
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Channel, "receive", interrupt)
        launch(client)
    device.send(REFUSED)
    device.send(Reply(address=512))
    assert client.ask(Allocate(size=8))[0].address == 512


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_ctrl_c_does_not_cut_an_upload_in_half(ends):
    client, device, pipe = ends
    data, received = np.full(4 << 20, 7, np.uint8), []

    def serve():
        pipe.poll(60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        received.append(device.receive()[1])
        device.send(Reply())

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            client.upload(512, data, 0, "blocking")
    finally:
        signal.signal(signal.SIGINT, usual)
    assert received == [data.tobytes()]


def test_a_launch_that_was_run_ahead_of_is_refused_once(ends):
    client, device, _ = ends
    client.runs_ahead = True
    device.send(ROUTINE)
    launch(client)
    launch(client)
    device.send(REFUSED)
    with pytest.raises(DeviceRefusal):
        client.catch_up()
    device.send(Reply(address=512))
    assert client.ask(Allocate(size=8))[0].address == 512


def test_a_fork_is_refused_even_if_another_thread_was_in_a_request(ends, monkeypatch):
    client, device, _ = ends
    device.send(ROUTINE)
    launch(client)
    with client._turn, monkeypatch.context() as patch, pytest.raises(CudaDriverError):
        patch.setattr(os, "getpid", lambda: -1)
        client.ask(Allocate(size=8))


def test_a_kernel_after_ctrl_c_gets_its_own_verdict_from_the_compiler(monkeypatch):
    pipes = []
    monkeypatch.setattr(processes, "Interpreter", lambda _, given, *__, **___: pipes.extend(given))
    compiler = Compiler()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(pipes[0]), "recv", interrupt)
        compiler.check(abs, [], (8, 0))
    pipes[0].send(REFUSED.refusal)
    pipes[0].send(True)
    assert compiler.check(abs, [], (8, 0)) is True
