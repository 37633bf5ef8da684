"""Starts each process as a new interpreter.

This module imports little, so that the processes can be started early.
"""

import contextlib
import os
import subprocess
from collections.abc import Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from pytest_cudagrader.system import cgroups
from pytest_cudagrader.system.front_ends import CHOICE, FrontEndTraits
from pytest_cudagrader.system.processes import Interpreter, Process
from pytest_cudagrader.system.resources import PACKAGE
from pytest_cudagrader.system.spawners.output import ALL_BYTES, KEPT_BYTES, Output

# The user's own settings must not change a mark, and CI's files and tokens are not the program's.
CLEARED_SETTINGS = (
    *("NUMBA_", "PYTHONWARNINGS", "PYTHONOPTIMIZE", "PYTHONINSPECT"),
    *("GITHUB_", "ACTIONS_"),
)
GRADING_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "NUMBA_DISABLE_PERFORMANCE_WARNINGS": "1",
    "NUMBA_NUM_THREADS": "16",
    "MPLBACKEND": "agg",
}


def calm_numpy() -> None:
    """Keep OpenBLAS's idle threads from spinning. Call this before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


class Started(NamedTuple):
    """A process, the grader's pipe to it, and what it prints unless that goes to the terminal."""

    process: Process
    pipe: Connection
    output: Output | None

    def close(self) -> None:
        self.process.stop()
        if self.output:
            self.output.close()


class Pair(NamedTuple):
    """A submission's process, and its device if its front end has one."""

    host: Started
    device: Started | None

    def close(self) -> None:
        # All are told first, since each takes a while to go.
        for started in filter(None, self):
            started.process.kill(started.process.family())
        for started in filter(None, self):
            started.close()


def room_of(front_end: FrontEndTraits | None) -> str:
    """The subpackage whose `server` module a process runs. A device has no front end."""
    return "submission" if front_end else "device"


class Spawner(contextlib.ExitStack):
    """Starts pairs of processes.

    If it is `interactive`, a front end that runs kernels itself has the terminal, for a debugger.
    With `script_settings` the program is not being graded, and gets these on top of the user's own.
    """

    # The layers of the sandbox that its processes are in.
    layers: tuple[str, ...] = ()

    def __init__(
        self,
        interactive: bool = False,
        script_settings: Mapping[str, str] | None = None,
        keeps_all_output: bool = False,
    ) -> None:
        super().__init__()
        self._interactive, self._script_settings = interactive, script_settings
        self._kept_bytes = ALL_BYTES if keeps_all_output else KEPT_BYTES
        self._spares: dict[str, tuple[Started, Connection]] = {}
        self.callback(self._close_spares)
        # If the container has room for a number of bytes in this range, that is the memory limit.
        self.container_limits = range(0)
        self.times_container_filled = 0

    def container_limit(self) -> int:
        """The bytes that a submission outgrew if it was just killed for memory, or else 0.

        What the container has free once the process is gone is what the process could use. The
        result is 0 unless that stands in for the course's own limit.
        """
        free = cgroups.free_memory() or 0
        if free not in self.container_limits:
            return 0
        self.times_container_filled += 1
        return free

    def _close_spares(self) -> None:
        while self._spares:
            self._spares.popitem()[1][0].close()

    def _start_host(
        self, front_end: FrontEndTraits, folder: Path | None
    ) -> tuple[Started, Connection]:
        """A submission's process, with the device's end of its link."""
        host_end, device_end = Pipe()
        return self.start_one(front_end, host_end, folder), device_end

    def prepare(self, front_end: FrontEndTraits) -> None:
        """Start the next submission's process now, to import its compiler while the grader works.

        The device is ready much sooner, and on two cores would only slow that import down.
        """
        with contextlib.suppress(OSError):  # `start` will meet it again, and report it.
            if front_end.name not in self._spares:
                self._spares[front_end.name] = self._start_host(front_end, None)

    def start(self, front_end: FrontEndTraits, folder: Path | None, on_gpu: bool) -> Pair:
        """Start a pair for the submission in `folder`. `on_gpu` gives the device the card."""
        spare = self._spares.pop(front_end.name, None)
        self._close_spares()
        host, device_end = spare or self._start_host(front_end, folder)
        if not front_end.has_device:
            return Pair(host, None)
        try:
            return Pair(host, self.start_one(None, device_end, on_gpu=on_gpu))
        except BaseException:
            host.close()
            raise

    def _is_script(self, front_end: FrontEndTraits | None) -> bool:
        return bool(front_end) and self._script_settings is not None

    def _has_terminal(self, front_end: FrontEndTraits | None) -> bool:
        debuggable = front_end is not None and not front_end.has_device
        return self._is_script(front_end) or (self._interactive and debuggable)

    def environment(self, front_end: FrontEndTraits | None) -> dict[str, str]:
        """The environment variables for a submission's process, or with no front end a device."""
        own = {CHOICE: front_end.name, **front_end.settings} if front_end else {}
        if self._is_script(front_end):
            return {**os.environ, **(self._script_settings or {}), **own}
        if not self._has_terminal(front_end):
            own["PYTHONBREAKPOINT"] = "0"
        kept = {k: v for k, v in os.environ.items() if not k.startswith(CLEARED_SETTINGS)}
        return kept | GRADING_SETTINGS | own

    def start_one(
        self,
        front_end: FrontEndTraits | None,
        link: Connection,
        folder: Path | None = None,
        on_gpu: bool = False,
    ) -> Started:
        """Start a submission's process, or with no front end a device. `link` joins the two."""
        ours, theirs = Pipe()
        output = None if self._has_terminal(front_end) else Output(self._kept_bytes)
        process = Interpreter(
            f"{PACKAGE.name}.{room_of(front_end)}.server",
            [theirs, link],
            own_group=bool(output),
            env=self.environment(front_end),
            # numba would read a .numba_config.yaml in the user's folder (numba-cuda's
            # core/config.py).
            cwd=PACKAGE if front_end and not self._is_script(front_end) else None,
            stdin=output and subprocess.DEVNULL,
            stdout=output and output.descriptor,
            stderr=output and output.descriptor,
        )
        return Started(process, ours, output)
