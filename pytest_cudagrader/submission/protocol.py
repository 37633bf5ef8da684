"""The interface of a front end. `system/front_ends.py` lists the front ends."""

from importlib import import_module
from multiprocessing.connection import Connection
from typing import Protocol

from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, TraceRecord
from pytest_cudagrader.records.pipes.submission_protocol import Call, Import, Outcome, RunScript


class FrontEnd(Protocol):
    """Runs submissions in one language. `submission/NAME/front_end.py` makes it, with `create()`.

    Whatever `load`, `call`, `run_program` and `run_self_test` raise is passed to `explain`.
    """

    def warm_up(self, precompile: bool) -> None:
        """Before forking, load what a sandbox would hide. With `precompile`, compile a kernel too."""

    def set_up(self, device_config: DeviceConfig, to_device: Connection) -> None:
        """Connect to the device. Called once, before any other job."""

    def load(self, job: Import, payload: bytes) -> tuple[Outcome, bytes]:
        """Import or build the submission. The bytes are the payload of any later `load`."""

    def call(self, job: Call, payload: bytes) -> tuple[Outcome, bytes]:
        """Run one task on the inputs in the payload. The bytes are the answer's data."""

    def run_program(self, job: RunScript) -> Outcome:
        """Run a whole program, for `cudagrader profile`."""

    def run_self_test(self) -> Outcome:
        """Run a kernel that is known to be correct."""

    def explain(self, error: BaseException) -> Outcome:
        """Turn an exception into the student's finding, or into our own error."""

    def drain(self) -> tuple[TraceRecord, ...]:
        """Return and clear the trace records that this process has made itself."""


def front_end_named(name: str) -> FrontEnd:
    front_end: FrontEnd = import_module(f"{__package__}.{name}.front_end").create()
    return front_end
