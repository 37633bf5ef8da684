"""A front end for kernels written in bare PTX, whose parameters are the arrays' addresses."""

from pathlib import Path

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes import device_protocol as requests
from pytest_cudagrader.records.pipes.submission_protocol import Outcome
from pytest_cudagrader.records.pipes.wire import Channel


class Ptx:
    def warm_up(self, precompile):
        pass

    def set_up(self, device_config, to_device):
        self.device = Channel(to_device, requests.Reply)

    def ask(self, request, payload=b""):
        self.device.send(request, payload)
        return self.device.receive()

    def load(self, job, payload):
        self.text = Path(job.folder, job.file).read_bytes()
        return Outcome(), b""

    def call(self, job, payload):
        if job.function.encode() not in self.text:
            raise LookupError(job.function)
        module = self.ask(requests.Load(entry=job.function), self.text)[0].module
        source, target = (self.ask(requests.Allocate(size=len(payload)))[0].address for _ in "ab")
        self.ask(requests.Upload(address=source), payload)
        grid, block = ((side, 1, 1) for side in job.launch)
        launch = requests.Launch(
            module=module, name=job.function, grid=grid, block=block, argument_sizes=(8, 8)
        )
        self.ask(launch, source.to_bytes(8, "little") + target.to_bytes(8, "little"))
        _, data = self.ask(requests.Download(address=target, size=len(payload)))
        return Outcome(arrays=job.outputs), data[: len(payload)]

    def explain(self, error):
        return Outcome(failed=True, findings=(Finding.of("interface", "no-entry", name=str(error)),))

    def drain(self):
        return ()


def create():
    return Ptx()
