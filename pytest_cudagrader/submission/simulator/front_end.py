"""The front end for numba's simulator, which runs kernels as Python in this process."""

from multiprocessing.connection import Connection

from pytest_cudagrader.device.emulator.runtime.library import load_runtime
from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, TraceRecord
from pytest_cudagrader.submission.protocol import FrontEnd
from pytest_cudagrader.submission.python.front_end import PythonFrontEnd, set_up_python
from pytest_cudagrader.submission.simulator import (
    device,
    device_arrays,
    host_arrays,
    kernel_api,
    names,
    streams,
)
from pytest_cudagrader.submission.simulator.launches import Simulator
from pytest_cudagrader.submission.simulator.local_device import DEVICE


class Simulated(PythonFrontEnd):
    """Runs a submission on numba's simulator, with no device process."""

    def warm_up(self, precompile: bool) -> None:
        load_runtime()  # It counts sectors and bank conflicts.

    def set_up(self, device_config: DeviceConfig, to_device: Connection) -> None:
        DEVICE.open(device_config)
        set_up_python(DEVICE.context)
        for part in (kernel_api, names, streams, host_arrays, device_arrays):
            part.install()
        device.install(device_config.profile)
        self._simulator = Simulator(device_config.profile)

    def drain(self) -> tuple[TraceRecord, ...]:
        host_arrays.finish()
        reports, DEVICE.records[:] = tuple(DEVICE.records), []
        DEVICE.clocks.start_afresh()
        return *reports, *super().drain()


def create() -> FrontEnd:
    return Simulated()
