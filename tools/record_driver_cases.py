"""Checks on a real GPU that the table of driver cases has what NVIDIA's driver prints.

Run it from the project's root, with nvcc on the path: python -m tools.record_driver_cases
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.driver_cases import CASES, HOST_RACE, STREAM_RACE, cpp_program, python_program


def printed(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return " ".join(done.stdout.split())


def main(folder: Path) -> int:
    source, program, script = folder / "cases.cu", folder / "cases", folder / "case.py"
    source.write_text(cpp_program())
    subprocess.run(["nvcc", "-arch=native", source, "-o", program], check=True)
    differences = 0
    for name, case in CASES.items():
        if case.symptoms in (HOST_RACE, STREAM_RACE):
            continue
        results = {"C++": printed(program, name)}
        if "callback" not in case.steps:  # numba-cuda 0.30's own `add_callback` raises.
            script.write_text(python_program(case))
            results["numba"] = printed(sys.executable, script)
        for api, result in results.items():
            differences += result != case.printed
            print("same" if result == case.printed else f"DIFFERS ({result})", api, name, sep="\t")
    return differences


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
