"""The library adapter for toygpu."""

import sys

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes import device_protocol as requests
from pytest_cudagrader.submission.driver import launch, memory, transfers
from pytest_cudagrader.submission.python.library_adapter import LibraryAdapter


class Toy(LibraryAdapter):
    packages = ("toygpu",)

    def __init__(self, context):
        assert not hasattr(sys.modules["toygpu"], "Kernel"), "the library has run already"
        self.context = context

    def configure(self):
        self.toygpu = sys.modules["toygpu"]
        self.toygpu.driver = self

    def is_kernel(self, value):
        return isinstance(value, self.toygpu.Kernel)

    def launch(self, kernel, grid, block, arguments):
        kernel(*arguments, blocks=grid, threads=block)

    def run(self, kernel, blocks, threads, buffers):
        function = launch.load(self.context, requests.Load(entry=kernel.name), kernel.ptx.encode())
        addresses = np.array([buffer.address for buffer in buffers], np.uint64).tobytes()
        config = launch.LaunchConfig((blocks, 1, 1), (threads, 1, 1))
        arguments = launch.Arguments(addresses, (8,) * len(buffers), ())
        launch.launch(self.context, function, kernel.name, config, arguments)

    def device_array(self, shape, dtype):
        return self.toygpu.Buffer(memory.allocate(self.context, np.empty(shape, dtype).nbytes), shape, dtype)

    def to_device(self, array):
        buffer = self.device_array(array.shape, array.dtype)
        transfers.upload(self.context, buffer.address, array.view(np.uint8), transfers.CopyOptions())
        return buffer

    def to_host(self, array, out=None):
        out = np.empty(array.shape, array.dtype) if out is None else out
        transfers.download(self.context, out.view(np.uint8), array.address, transfers.CopyOptions())
        return out

    def synchronize(self):
        """Every copy blocks, so there is nothing to wait for."""

    def explain(self, error, text, where):
        if isinstance(error, self.toygpu.ToyError):
            return Finding.of("invalid-launch", "block-not-integers", sides=text[4:]).at(where)
        return None


def create(context):
    return Toy(context)
