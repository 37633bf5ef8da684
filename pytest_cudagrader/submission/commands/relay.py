"""Passes the requests of a graded command's processes on to the one device, and the replies back."""

import contextlib
import itertools
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from pytest_cudagrader.records.pipes import fifos
from pytest_cudagrader.records.pipes.device_protocol import SwitchProcess
from pytest_cudagrader.records.pipes.wire import frames_of, receive_frames


class Relay:
    def __init__(self, to_device: Connection, folder: Path) -> None:
        self._device, self._folder = to_device, folder
        self._lock, self._numbers, self._current = threading.Lock(), itertools.count(1), 0
        self._connected: list[threading.Thread] = []

    def _send(self, frames: list[bytes | memoryview]) -> None:
        for frame in frames:
            self._device.send_bytes(frame)

    def _ask(self, number: int, request: list[bytes | memoryview]) -> list[bytes | memoryview]:
        with self._lock:
            if number != self._current:
                self._send(frames_of(SwitchProcess(number=number)))
            self._current = number
            self._send(request)
            return receive_frames(self._device)

    def _serve(self, name: str) -> None:
        number, process = next(self._numbers), fifos.accept(self._folder, name)
        self._connected.append(threading.current_thread())
        # A request is read whole before it is sent, since its process may be killed at any time.
        with contextlib.suppress(EOFError, OSError):
            while True:
                for frame in self._ask(number, receive_frames(process)):
                    process.send_bytes(frame)
        process.close()
        with self._lock, contextlib.suppress(EOFError, OSError):
            self._send(frames_of(SwitchProcess(number=number, has_ended=True)))
            self._current = 0
            receive_frames(self._device)

    def add(self, name: str) -> None:
        """Serve the process that has made the pipes of this name."""
        threading.Thread(target=self._serve, args=(name,), daemon=True).start()

    def wait(self) -> None:
        """Once the processes have ended, wait until the device knows."""
        while self._connected:
            self._connected.pop().join()
