"""Hashes a whole rubric, to tell whether a stored grade is current.

The hash is made from the text of stored formats alone, so no change to our classes can alter it.
"""

import codecs
import hashlib
from collections.abc import Iterable, Mapping

from pytest_cudagrader.grader.course.config import RATES, AssignmentConfig, Device, Limits
from pytest_cudagrader.records.formats.evidence import StoredGpu
from pytest_cudagrader.records.gpus.device_specs import DEVICE_SPECS, DeviceSpec
from pytest_cudagrader.system.notebooks import OURS

# Stored hashes were made of exactly this text. A key that is added must leave it as it is.
GPU_TEXT = (
    "Profile(name={name!r}, compute_capability={compute_capability}, sms={sms}, "
    "threads_per_sm={threads_per_sm}, blocks_per_sm={blocks_per_sm}, "
    "shared_bytes_per_sm={shared_bytes_per_sm}, shared_bytes_per_block={shared_bytes_per_block}, "
    "reserved_shared_bytes={reserved_shared_bytes}, registers_per_sm={registers_per_sm}, "
    "clock_khz={clock_khz}, memory_clock_khz={memory_clock_khz}, "
    "memory_bus_bits={memory_bus_bits}, l2_bytes={l2_bytes})"
)
# That text has these figures for any GPU that is no real model. A course's rates follow the text.
NOMINAL = {
    "clock_khz": 10**6,
    "memory_clock_khz": 10**6,
    "memory_bus_bits": 256,
    "l2_bytes": 4 << 20,
}


def _gpu_terms(gpu: DeviceSpec, own: Device | None) -> list[str]:
    is_real = gpu.name in DEVICE_SPECS and gpu.name != "lecture"
    text = GPU_TEXT.format_map(dict(StoredGpu.of(gpu)) | ({} if is_real else NOMINAL))
    rates = own.model_dump(include=set(RATES), exclude_none=True) if own else {}
    return [text, *(f"{key}={value}" for key, value in rates.items())]


def rubric_hash(
    config: AssignmentConfig,
    limits: Limits,
    gpu: DeviceSpec,
    own_device: Device | None,
    files: Iterable[str],
    provided: Mapping[str, bytes],
) -> str:
    """Hash the keys of grader.toml that are not at their defaults, the GPU, and the files' lines."""
    terms = [
        table.model_dump_json(exclude={"limits", "starters"}, exclude_defaults=True)
        for table in (config, limits)
    ]
    terms += _gpu_terms(gpu, own_device)
    terms += [line for text in files for line in text.splitlines()]
    for name, data in provided.items():
        terms += [name, hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()]
    return hashlib.sha256("\n".join(terms).encode()).hexdigest()


def starter_hash(text: bytes) -> str:
    """Stands for a starter, however it is spaced, and whether or not it is in a notebook."""
    code = OURS.sub(b"", text.removeprefix(codecs.BOM_UTF8))
    return hashlib.sha256(b"".join(code.split())).hexdigest()[:12]
