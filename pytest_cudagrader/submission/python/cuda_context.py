"""The driver's context for a Python program."""

import sys

from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig
from pytest_cudagrader.submission.driver.connection import DeviceConnection
from pytest_cudagrader.submission.driver.context import Context, Host
from pytest_cudagrader.submission.python.origins import caller
from pytest_cudagrader.submission.python.watched_arrays import WATCH


def _show(printed: bytes) -> None:
    if hasattr(sys.stdout, "set_parent"):  # A notebook's cell shows only this stream.
        sys.stdout.write(printed.decode(errors="replace"))
        return
    with open(1, "wb", closefd=False) as output:
        output.write(printed)


def python_context(config: DeviceConfig, device: DeviceConnection) -> Context:
    """The context of a Python program, whose watched arrays check its pending accesses."""
    host = Host(caller, lambda finding: WATCH.note(finding.at(caller())), _show)
    return Context(config, device, host, WATCH.pending)
