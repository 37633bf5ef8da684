"""Prints the emulator's speed as ratios, both sides of each measured in this one run."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
LAUNCHES = {"vector add of 100,000": "add:100000", "tiled matmul 64^3": "tiled:64"}


def python(*arguments, **settings):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | settings
    return subprocess.run(
        command, cwd=HERE.parent, env=environment, capture_output=True, check=True
    ).stdout


def timed(*arguments):
    start = time.perf_counter()
    python(*arguments)
    return time.perf_counter() - start


def main():
    kernels, jobs = HERE / "kernels.py", LAUNCHES.values()
    ours = python("-m", "pytest_cudagrader", "profile", "--backend=emulator", kernels, 20, *jobs)
    simulated = python(kernels, 1, *jobs, NUMBA_ENABLE_CUDASIM="1")
    for name, fast, slow in zip(LAUNCHES, json.loads(ours), json.loads(simulated), strict=True):
        print(
            f"{name}: {fast * 1000:.2f} ms, {slow / fast:,.0f} times faster than numba's simulator ({slow:.1f} s)"
        )
    grading = ("-m", "pytest", "--assignment=A3", "--submission=reference/A3", "--backend=emulator")
    pairs = [(timed(*grading), timed(HERE / "floor.py")) for _ in range(5)]
    whole, floor = map(min, zip(*pairs, strict=True))
    print(
        f"pytest --assignment A3: {whole:.2f} s, {whole / floor:.2f} times the floor ({floor:.2f} s)"
    )


if __name__ == "__main__":
    main()
