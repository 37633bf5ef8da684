"""Gives each process that a profiled script starts a device of its own.

Such processes cannot reach the profiler's pipes, so they write their trace records to a folder.
"""

import atexit
import contextlib
import os
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, TraceRecord
from pytest_cudagrader.records.pipes.event_files import CONFIG_FILE, FOLDER
from pytest_cudagrader.submission.python.watched_arrays import WATCH
from pytest_cudagrader.system.errors import Unsupported

TIMEOUT_SECONDS = 600
STARTUP = str(Path(__file__).with_name("startup"))


def install_shim_in_children() -> None:
    """When profiling, make new interpreters run `startup/sitecustomize.py`."""
    if FOLDER in os.environ:
        paths = filter(None, [STARTUP, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def _device_config() -> DeviceConfig:
    if FOLDER not in os.environ:
        raise Unsupported("using the GPU from another process during grading")
    return DeviceConfig.model_validate_json(Path(os.environ[FOLDER], CONFIG_FILE).read_bytes())


def install_shim() -> None:
    """Install the shim in this process, if it descends from a profiled script."""
    if FOLDER in os.environ:
        from pytest_cudagrader.submission.numba_cuda import shim

        shim.install(_device_config(), own_device)


def own_device() -> Connection:
    """Start a device for this process, log its trace to a file, and return the pipe to it."""
    # Imported late: few programs get here, and every submission's process would pay for them.
    from pytest_cudagrader.records.pipes.device_control import persistent_device

    device_config = _device_config().model_copy(update={"reports_at_once": True})
    log = Path(os.environ[FOLDER], f"{os.getpid()}.events")
    device_end, client_end = Pipe()

    def record(trace_record: TraceRecord) -> None:
        with contextlib.suppress(OSError), log.open("a", encoding="utf-8") as file:
            print(trace_record.model_dump_json(), file=file)

    def flush() -> None:
        record(
            TraceRecord(error=device.flush(device_config, TIMEOUT_SECONDS), findings=WATCH.drain())
        )

    device = persistent_device(device_end, record)
    flush()
    atexit.register(flush)
    return client_end
