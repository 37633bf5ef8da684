"""Gives each process that a profiled script starts a device of its own.

They cannot reach the profiler's pipes, so they leave their events in a folder for it to collect.
"""

import atexit
import contextlib
import os
import queue
import subprocess
import threading
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from pydantic import ValidationError

from pytest_cudagrader import limits, system
from pytest_cudagrader.devices.protocol import Allowance, Event
from pytest_cudagrader.errors import Unsupported
from pytest_cudagrader.host.protocol import Setup
from pytest_cudagrader.host.watching import WATCH
from pytest_cudagrader.wire import Channel

FOLDER = "CUDAGRADER_EVENTS"
TERMS = "allowance.json"
STARTUP = str(Path(__file__).with_name("startup"))


def invite(folder: Path, allowance: Allowance) -> dict[str, str]:
    """In the profiler: the environment variable that lets the script's children take part."""
    (folder / TERMS).write_text(allowance.model_dump_json())
    return {FOLDER: str(folder)}


def events(folder: Path) -> Iterator[Event]:
    for path in sorted(folder.glob("*.events")):
        with contextlib.suppress(ValidationError):  # Its writer was killed in the middle of a line.
            yield from map(Event.model_validate_json, path.read_bytes().splitlines())


def pass_on_adapter() -> None:
    if FOLDER in os.environ:
        paths = filter(None, [STARTUP, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def _allowance() -> Allowance:
    if FOLDER not in os.environ:
        raise Unsupported("using the GPU from another process during grading")
    return Allowance.model_validate_json(Path(os.environ[FOLDER], TERMS).read_bytes())


def adapt() -> None:
    if FOLDER in os.environ:
        from pytest_cudagrader.host import adapter

        allowance = _allowance()
        adapter.install(
            Setup(profile=allowance.profile, device_bytes=allowance.memory_bytes), own_device
        )


def own_device() -> Connection:
    allowance, log = _allowance(), Path(os.environ[FOLDER], f"{os.getpid()}.events")
    (control_end, ours), (device_end, client_end) = Pipe(), Pipe()
    control: Channel[Event] = Channel(ours, Event, 1024 * limits.MIB)
    levels: queue.Queue[bool] = queue.Queue()

    def record(event: Event) -> None:
        with contextlib.suppress(OSError), log.open("a", encoding="utf-8") as file:
            print(event.model_dump_json(), file=file)

    def listen() -> None:
        # From this thread, since on Linux the device ends with the thread that started it.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = system.start(
            "pytest_cudagrader.devices", [control_end, device_end], True, **quiet
        )
        with contextlib.suppress(EOFError):
            while True:
                event, _ = control.receive()
                levels.put(True) if event.level else record(event)
        process.wait()
        levels.put(False)

    def level() -> None:
        with contextlib.suppress(OSError, queue.Empty):
            control.send(allowance)
            levels.get(timeout=600)

    threading.Thread(target=listen, daemon=True).start()
    level()
    atexit.register(lambda: record(Event(findings=WATCH.drain())))
    atexit.register(level)
    return client_end
