"""Prints an emulated device's resident memory over 1,000 launches of each kind.

From the project's root: python -m benchmarks.memory
"""

from concurrent.futures import ProcessPoolExecutor

import psutil

from tests.device.launch_kinds import BODIES, launcher
from tests.support.device import Device

SAMPLES = 1, 100, 500, 1000
# The last launch's tables are too large for the emulator to cache.
LAUNCHES = [*((kind, 4, 64) for kind in BODIES), ("cooperative", 192, 1024)]


def megabytes(kind, blocks, threads):
    device, resident = Device(), []
    launch = launcher(device, kind, blocks, threads)
    for number in range(1, SAMPLES[-1] + 1):
        launch(number)
        device.events.clear()  # A device's process sends these on.
        if number in SAMPLES:
            resident.append(psutil.Process().memory_info().rss / 1e6)
    return resident


if __name__ == "__main__":
    print(f"{'MB after launch':30}", *(f"{number:7,}" for number in SAMPLES))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for kind, blocks, threads in LAUNCHES:
            resident = pool.submit(megabytes, kind, blocks, threads).result()
            name = kind if kind == "changing shapes" else f"{kind}, {blocks} x {threads}"
            print(f"{name:30}", *(f"{size:7.1f}" for size in resident), flush=True)
