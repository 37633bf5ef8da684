"""The library adapter for toygpu."""

import sys

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes import device_protocol as requests
from pytest_cudagrader.submission.python.library_adapter import LibraryAdapter


class Toy(LibraryAdapter):
    packages = ("toygpu",)

    def __init__(self, client):
        assert not hasattr(sys.modules["toygpu"], "Kernel"), "the library has run already"
        self.client = client

    def configure(self):
        self.toygpu = sys.modules["toygpu"]
        self.toygpu.driver = self

    def is_kernel(self, value):
        return isinstance(value, self.toygpu.Kernel)

    def launch(self, kernel, grid, block, arguments):
        kernel(*arguments, blocks=grid, threads=block)

    def run(self, kernel, blocks, threads, buffers):
        loaded, _ = self.client.ask(requests.Load(entry=kernel.name), kernel.ptx.encode())
        self.client.launch(
            np.array([buffer.address for buffer in buffers], np.uint64).tobytes(),
            module=loaded.module,
            name=kernel.name,
            grid=(blocks, 1, 1),
            block=(threads, 1, 1),
            argument_sizes=(8,) * len(buffers),
        )

    def device_array(self, shape, dtype):
        return self.toygpu.Buffer(self.client.allocate(np.empty(shape, dtype).nbytes), shape, dtype)

    def to_device(self, array):
        buffer = self.device_array(array.shape, array.dtype)
        self.client.upload(buffer.address, array.view(np.uint8), 0, "blocking")
        return buffer

    def to_host(self, array, out=None):
        out = np.empty(array.shape, array.dtype) if out is None else out
        self.client.download(out.view(np.uint8), array.address, 0, "blocking")
        return out

    def synchronize(self):
        """Every copy blocks, so there is nothing to wait for."""

    def explain(self, error, text, where):
        if isinstance(error, self.toygpu.ToyError):
            return Finding.of("invalid-launch", "block-not-integers", sides=text[4:]).at(where)
        return None


def create(client):
    return Toy(client)
