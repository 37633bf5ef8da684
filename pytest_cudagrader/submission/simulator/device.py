"""Makes the simulator's device answer queries as the course's GPU."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numba.cuda.simulator.cudadrv import devices

from pytest_cudagrader.records.gpus.attributes import device_attributes
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.simulator import streams
from pytest_cudagrader.system.errors import Unsupported

DRIVER_ONLY = (
    "get_active_blocks_per_multiprocessor",
    "get_max_potential_block_size",
    "deallocations",
)
# The memory of each device array that is still in use, by its `id`.
ALLOCATED: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


@acts_for_student
class Device:
    """Stands in for `Device` (cudadrv/driver.py)."""

    id = 0
    uuid = "GPU-00000000-0000-0000-0000-000000000000"
    supports_float16 = True

    def __init__(self, gpu: DeviceSpec) -> None:
        self.name, self.compute_capability = f"{gpu.name} (simulated)", gpu.compute_capability
        vars(self).update(device_attributes(gpu))

    def __getattr__(self, name: str) -> Any:
        if name.isupper():
            raise Unsupported(f"the device attribute {name}")
        if name in DRIVER_ONLY:
            raise Unsupported(f"{name} on the simulator")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"<CUDA device {self.id} '{self.name}'>"

    def reset(self) -> None:
        streams.order("for-device")


@acts_for_student
def install(gpu: DeviceSpec, memory_bytes: int) -> None:
    """Patch `FakeCUDAContext` (simulator/cudadrv/devices.py), which is also each of `cuda.gpus`."""
    device = Device(gpu)

    def memory_info(_: Any) -> Any:
        used = sum(array.nbytes for array in list(ALLOCATED.values()))
        return devices._MemoryInfo(max(memory_bytes - used, 0), memory_bytes)

    def detect() -> bool:
        print(f"Found 1 CUDA devices\nid 0    {device.name:>20} {'[SUPPORTED]':>40}")
        print(f"{'Compute Capability':>40}: {'.'.join(map(str, gpu.compute_capability))}")
        print("Summary:\n\t1/1 devices are supported")
        return True

    context = devices.FakeCUDAContext
    context.device, context.compute_capability = device, device.compute_capability
    context.get_memory_info = memory_info
    context.synchronize = lambda _: streams.order("for-device")
    context.__getattr__ = lambda _, name: getattr(device, name)
    streams.publish(
        get_current_device=lambda: device,
        select_device=lambda device_id: devices.gpus[device_id].device,
        detect=detect,
    )
