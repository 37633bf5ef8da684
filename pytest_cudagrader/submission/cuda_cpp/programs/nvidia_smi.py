"""The toolkit's nvidia-smi: describes the emulated GPU, and answers `-L` and `--query-gpu`."""

import argparse
import sys

from pytest_cudagrader.records.pipes.device_protocol import DeviceConfig
from pytest_cudagrader.records.pipes.rendezvous import Rendezvous
from pytest_cudagrader.system.limits import MIB

# The first driver for CUDA 13.0, which is the version that our runtime reports.
DRIVER, CUDA = "580.65.06", "13.0"
UUID = "GPU-00000000-0000-0000-0000-000000000000"


def _fields(config: DeviceConfig) -> dict[str, tuple[object, str]]:
    """Each field that can be queried, with its unit."""
    gpu, memory = config.profile, (config.memory_bytes // MIB, "MiB")
    return {
        **dict.fromkeys(("name", "gpu_name"), (gpu.name, "")),
        **dict.fromkeys(("uuid", "gpu_uuid"), (UUID, "")),
        **dict.fromkeys(("memory.total", "memory.free"), memory),
        **dict.fromkeys(("clocks.sm", "clocks.max.sm"), (gpu.clock_khz // 1000, "MHz")),
        "compute_cap": ("{}.{}".format(*gpu.compute_capability), ""),
        "index": (0, ""),
        "count": (1, ""),
        "driver_version": (DRIVER, ""),
        "memory.used": (0, "MiB"),
        "utilization.gpu": (0, "%"),
    }


def _query(config: DeviceConfig, names: list[str], formats: list[str]) -> list[str]:
    answers = [_fields(config).get(name, ("[N/A]", "")) for name in names]
    units = ["" if "nounits" in formats else unit for _, unit in answers]
    header = (f"{n} [{unit}]" if unit else n for n, (_, unit) in zip(names, answers, strict=True))
    row = (f"{value} {unit}".strip() for (value, _), unit in zip(answers, units, strict=True))
    return [", ".join(header), ", ".join(row)]["noheader" in formats :]


def _table(config: DeviceConfig) -> list[str]:
    """Courses' scripts search this table for a temperature or free memory, so it has the real layout."""
    widths, memory = (41, 24, 22), f"0MiB / {config.memory_bytes // MIB}MiB"

    def row(left: str, middle: str, right: str) -> str:
        return f"| {left:<39} | {middle:>22} | {right:>20} |"

    rule = "+".join(["", *("-" * width for width in widths), ""])
    return [
        rule,
        f"| {f'NVIDIA-SMI {DRIVER}    Driver Version: {DRIVER}    CUDA Version: {CUDA}':<87} |",
        rule,
        row("GPU  Name", "Bus-Id", "Volatile Uncorr. ECC"),
        row("Fan  Temp   Perf", "Memory-Usage", "GPU-Util  Compute M."),
        rule.replace("-", "="),
        row(f"  0  {config.profile.name} (emulated)", "00000000:00:00.0", "0"),
        row("30%   35C    P0", memory, "0%      Default"),
        rule,
        f"| {'Processes:  GPU   GI   CI        PID   Type   Process name':<87} |",
        f"| {'No running processes found':<87} |",
        rule,
    ]


def describe(config: DeviceConfig, arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser("nvidia-smi", allow_abbrev=False)
    parser.add_argument("-L", "--list-gpus", action="store_true")
    parser.add_argument("--query-gpu", metavar="FIELDS")
    parser.add_argument("--format", default="csv")
    options, gpu = parser.parse_known_args(arguments)[0], config.profile
    if options.list_gpus:
        return [f"GPU 0: {gpu.name} (UUID: {UUID})"]
    if options.query_gpu:
        return _query(
            config, options.query_gpu.replace(" ", "").split(","), options.format.split(",")
        )
    return _table(config)


if __name__ == "__main__":
    if not (rendezvous := Rendezvous.inherited()):
        sys.exit("There is no GPU here. Start the command with: cudagrader run -- COMMAND")
    print(*describe(rendezvous.settings.device_config, sys.argv[1:]), sep="\n")
