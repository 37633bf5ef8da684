"""An emulated device in the test's own process, driven with PTX."""

import numpy as np

from pytest_cudagrader.device.emulator.device import EmulatedDevice
from pytest_cudagrader.device.emulator.runtime.library import load_runtime
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS
from pytest_cudagrader.records.pipes import device_protocol as protocol


class Device:
    def __init__(self, **terms):
        self.events = []
        device_config = protocol.DeviceConfig(
            **{"profile": DEVICE_SPECS["H100"], "memory_bytes": 1 << 28} | terms
        )
        self.device = EmulatedDevice(load_runtime(), device_config, self.events.append)

    def ask(self, request, payload=b""):
        reply, data = self.device.answer(request, payload)
        assert not reply.refusal, reply.refusal
        return reply, data

    def upload(self, array):
        address = self.ask(protocol.Allocate(size=array.nbytes))[0].address
        self.ask(protocol.Upload(address=address), array.tobytes())
        return address

    def download(self, address, count, dtype):
        request = protocol.Download(address=address, size=count * np.dtype(dtype).itemsize)
        return np.frombuffer(self.ask(request)[1], dtype, count)

    def load(self, ptx, entry):
        return self.ask(protocol.Load(entry=entry), ptx.encode())[0].module

    @staticmethod
    def launch_request(module, blocks, threads, arguments):
        sizes = (8,) * len(arguments)
        request = protocol.Launch(
            module=module,
            name="k",
            grid=(blocks, 1, 1),
            block=(threads, 1, 1),
            argument_sizes=sizes,
        )
        return request, np.array(arguments, np.uint64).tobytes()

    def launch(self, module, blocks, threads, *arguments):
        self.ask(*self.launch_request(module, blocks, threads, arguments))
        return self.events[-1].launch

    @property
    def findings(self):
        return [finding for event in self.events for finding in event.findings]
