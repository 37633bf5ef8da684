"""A folder in which a profiled script's child processes leave their trace records.

They cannot reach the profiler's pipes, so it collects these files at the end.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig, TraceRecord

FOLDER = "CUDAGRADER_EVENTS"
CONFIG_FILE = "device_config.json"


def prepare(folder: Path, device_config: DeviceConfig) -> dict[str, str]:
    """Write the device's config to the folder, and return the environment that children need."""
    (folder / CONFIG_FILE).write_text(device_config.model_dump_json())
    return {FOLDER: str(folder)}


def trace_records(folder: Path) -> Iterator[TraceRecord]:
    for path in sorted(folder.glob("*.events")):
        with contextlib.suppress(ValidationError):  # Its writer was killed in the middle of a line.
            yield from map(TraceRecord.model_validate_json, path.read_bytes().splitlines())
