"""Makes the simulator's device answer queries as the course's GPU."""

from typing import Any

from numba.cuda.simulator.cudadrv import devices

from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.submission.driver.device import attribute, reset
from pytest_cudagrader.submission.driver.memory import free_and_total_bytes
from pytest_cudagrader.submission.driver.streams import synchronize_device
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.simulator import streams
from pytest_cudagrader.submission.simulator.local_device import DEVICE
from pytest_cudagrader.system.errors import Unsupported

DRIVER_ONLY = (
    "get_active_blocks_per_multiprocessor",
    "get_max_potential_block_size",
    "deallocations",
)


@acts_for_student
class Device:
    """Stands in for `Device` (cudadrv/driver.py)."""

    id = 0
    uuid = "GPU-00000000-0000-0000-0000-000000000000"
    supports_float16 = True

    def __init__(self, gpu: DeviceSpec) -> None:
        self.name, self.compute_capability = f"{gpu.name} (simulated)", gpu.compute_capability

    def __getattr__(self, name: str) -> Any:
        if name.isupper():
            return attribute(DEVICE.context, name)
        if name in DRIVER_ONLY:
            raise Unsupported(f"{name} on the simulator")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"<CUDA device {self.id} '{self.name}'>"

    def reset(self) -> None:
        DEVICE.call(reset)


@acts_for_student
def install(gpu: DeviceSpec) -> None:
    """Patch `FakeCUDAContext` (simulator/cudadrv/devices.py), which is also each of `cuda.gpus`."""
    device = Device(gpu)

    def detect() -> bool:
        print(f"Found 1 CUDA devices\nid 0    {device.name:>20} {'[SUPPORTED]':>40}")
        print(f"{'Compute Capability':>40}: {'.'.join(map(str, gpu.compute_capability))}")
        print("Summary:\n\t1/1 devices are supported")
        return True

    context = devices.FakeCUDAContext
    context.device, context.compute_capability = device, device.compute_capability
    context.get_memory_info = lambda _: devices._MemoryInfo(*free_and_total_bytes(DEVICE.context))
    context.synchronize = lambda _: DEVICE.call(synchronize_device)
    context.__getattr__ = lambda _, name: getattr(device, name)
    streams.publish(
        get_current_device=lambda: device,
        select_device=lambda device_id: devices.gpus[device_id].device,
        detect=detect,
    )
