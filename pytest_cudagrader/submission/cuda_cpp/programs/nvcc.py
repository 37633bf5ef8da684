"""The toolkit's nvcc: runs NVIDIA's, with the emulated GPU as the target and with line information.

    nvcc.py TOOLKIT NVIDIAS_NVCC ARGUMENTS...

It starts for every file of a build, so it imports next to nothing.
"""

import os
import re
import sys

# The options that choose the target, which is ours to choose, and those that would hide the PTX.
DROPPED_WITH_VALUE = re.compile(
    r"--?(arch|code|gencode|gpu-architecture|gpu-code|generate-code|compress-mode|Xfatbin|fatbin-options)"
)
DROPPED = re.compile(
    r"--?(G|device-debug|d?lto|dlink-time-opt|lineinfo|generate-line-info|no-compress)"
)
# These need machine code, which the emulator itself does not.
NEEDS_ASSEMBLER = re.compile(r"--?(Xptxas|ptxas-options|res-usage|resource-usage)(=.*)?")
OLD_STANDARD = re.compile(r"--?std=(c|gnu)\+\+(98|03|0x|11|14)")
# For the build of a project that was configured under `cudagrader run`, but is built outside it.
DEFAULT_TARGET = "80"


def _without_target(arguments: list[str]) -> list[str]:
    kept, rest = [], iter(arguments)
    for word in rest:
        if DROPPED_WITH_VALUE.fullmatch(word):
            next(rest, None)
        elif word in ("-std", "--std", "-maxrregcount", "--maxrregcount"):
            kept.append(f"{word}={next(rest, '')}")
        elif not (DROPPED_WITH_VALUE.fullmatch(word.partition("=")[0]) or DROPPED.fullmatch(word)):
            kept.append(word)
    return kept


def nvcc_arguments(arguments: list[str], target: str) -> list[str]:
    kept, virtual = _without_target(arguments), f"compute_{target}"
    code = f"[sm_{target},{virtual}]" if any(map(NEEDS_ASSEMBLER.fullmatch, kept)) else virtual
    code = code if {"-cubin", "--cubin"}.isdisjoint(kept) else f"sm_{target}"
    # Thrust would take our stand-in for NVTX for the whole library.
    ours = ["-lineinfo", "--no-compress", "-DCCCL_DISABLE_NVTX"]
    return ["-gencode", f"arch={virtual},code={code}", *ours, *kept]


def _attempts(arguments: list[str]) -> list[list[str]]:
    """Thrust and CUB refuse a standard before C++17, so that is tried first, and then the old one."""
    newer = ["-std=c++17" if OLD_STANDARD.fullmatch(word) else word for word in arguments]
    return [newer] if newer == arguments else [newer, arguments]


def main(toolkit: str, nvcc: str, *given: str) -> int:
    arguments = nvcc_arguments(list(given), os.environ.get("CUDAGRADER_TARGET", DEFAULT_TARGET))
    if limit := re.search(r"-maxrregcount=(\d+)", " ".join(arguments)):
        os.environ["CUDAGRADER_MAX_REGISTERS"] = limit[1]
    # nvcc looks for its headers, libraries and programs beside the name that it is called by.
    name, attempts = f"{toolkit}/bin/nvcc", _attempts(arguments)
    if not attempts[1:]:
        os.execv(nvcc, [name, *attempts[0]])
    import subprocess

    results = []
    for own in attempts:
        results.append(subprocess.run([name, *own], executable=nvcc, stderr=subprocess.PIPE))
        if not results[-1].returncode:
            break
    shown = results[0] if results[-1].returncode else results[-1]
    sys.stderr.buffer.write(shown.stderr)
    return shown.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
