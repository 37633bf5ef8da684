"""The interface of a front end. `system/front_ends.py` lists the front ends."""

from importlib import import_module
from multiprocessing.connection import Connection
from typing import Protocol

from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, TraceRecord
from pytest_cudagrader.records.pipes.submission_protocol import Call, Import, Outcome, RunScript


class FrontEnd(Protocol):
    """Runs submissions in one language. `submission/NAME/front_end.py` makes it, with `create()`.

    Whatever `load`, `call`, `run_program` and `test_itself` raise is passed to `explain`.
    """

    def warm_up(self, rehearsal: bool) -> None:
        """Before forking, load what a sandbox would hide. A `rehearsal` also compiles a kernel."""

    def set_up(self, device_config: DeviceConfig, to_device: Connection) -> None:
        """Connect to the device. This comes once, before any other job."""

    def load(self, job: Import, payload: bytes) -> tuple[Outcome, bytes]:
        """Import or build the submission. What comes back is the next process's payload."""

    def call(self, job: Call, payload: bytes) -> tuple[Outcome, bytes]:
        """Run one task on the inputs in the payload. The answer's data comes back beside it."""

    def run_program(self, job: RunScript) -> Outcome:
        """Run a whole program, for `cudagrader profile`."""

    def test_itself(self) -> Outcome:
        """Run a kernel that is known to be right."""

    def explain(self, error: BaseException) -> Outcome:
        """Turn an exception into the student's finding, or into our own error."""

    def drain(self) -> tuple[TraceRecord, ...]:
        """What this process has itself observed since it was last asked."""


def front_end_named(name: str) -> FrontEnd:
    front_end: FrontEnd = import_module(f"{__package__}.{name}.front_end").create()
    return front_end
