"""The folder through which a command's processes get their devices, and report their own findings.

Those processes cannot inherit our pipes, since shells and Python close what they do not know. An
environment variable names this folder instead.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Literal, Self

from pydantic import ValidationError

from pytest_cudagrader.records.findings import our_failure
from pytest_cudagrader.records.pipes import fifos
from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, TraceRecord
from pytest_cudagrader.records.pipes.wire import Message
from pytest_cudagrader.system.errors import GraderError
from pytest_cudagrader.system.resources import STARTUP
from pytest_cudagrader.system.toolchain import package_folders
from pytest_cudagrader.system.toolkit import prepended

FOLDER = "CUDAGRADER_GPU"
# What a program's own timers show: see submission/cuda_cpp/native/toolkit/clocks.c.
Clocks = Literal["real", "predicted", "fixed"]


class Settings(Message):
    """What each process needs to know. `address` is a socket's; without one, FIFOs are used."""

    device_config: DeviceConfig
    address: str = ""
    # See `Call.silent`.
    is_silent: bool = False


class Rendezvous:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._bytes_read: dict[Path, int] = {}

    @classmethod
    def inherited(cls) -> Self | None:
        """The folder that this process's environment names, if any."""
        return cls(Path(os.environ[FOLDER])) if FOLDER in os.environ else None

    def publish(self, settings: Settings) -> None:
        (self.folder / "settings.json").write_text(settings.model_dump_json(), encoding="utf-8")

    def environment(self, clocks: Clocks) -> dict[str, str]:
        """The variables that lead a new process here, when it first uses CUDA."""
        ours = dict.fromkeys([STARTUP.parents[3], *package_folders()])
        return {
            FOLDER: str(self.folder),
            "CUDAGRADER_CLOCKS": clocks,
            "CUDAGRADER_PATH": os.pathsep.join(map(str, ours)),
            "CUDAGRADER_PYTHON": sys.executable,
            **prepended(os.environ, PYTHONPATH=STARTUP),
        }

    @cached_property
    def settings(self) -> Settings:
        return Settings.model_validate_json((self.folder / "settings.json").read_bytes())

    def connect(self) -> Connection:
        """Ask for a device for this process, and return the pipe to it."""
        address = self.settings.address
        return Client(address) if address else fifos.connect(self.folder, "device")

    def report(self, record: TraceRecord) -> None:
        """Leave a record at once, since this process may end in any way."""
        log = self.folder / f"{os.getpid()}.records"
        with contextlib.suppress(OSError), log.open("a", encoding="utf-8") as file:
            print(record.model_dump_json(), file=file)

    def new_records(self) -> Iterator[TraceRecord]:
        """What processes have reported since the last call."""
        for path in sorted(self.folder.glob("*.records")):
            with path.open("rb") as file:
                file.seek(start := self._bytes_read.get(path, 0))
                whole, ending, _ = file.read().rpartition(b"\n")
            self._bytes_read[path] = start + len(whole + ending)
            with contextlib.suppress(ValidationError):
                yield from map(TraceRecord.model_validate_json, whole.splitlines())
        # libcudart writes this file if it cannot reach Python.
        if (failure := self.folder / "failure").is_file():
            reason = failure.read_text(errors="replace")[:500]
            failure.unlink()
            yield TraceRecord(error=our_failure(GraderError(reason.strip())))
