"""Signs that a program gave a number of elements where CUDA wanted bytes."""

from itertools import combinations_with_replacement
from math import prod

from pytest_cudagrader.device.emulator.launch.execution import Execution
from pytest_cudagrader.device.emulator.memory.regions import Region
from pytest_cudagrader.device.emulator.runtime.layout import WRITTEN, Memory
from pytest_cudagrader.records.trace import ArrayLabel


def counts_elements(execution: Execution, region: Region, label: ArrayLabel) -> bool:
    """Whether an allocation's size is the number of threads, an argument, or a product of two."""
    counts = [int.from_bytes(value, "little") for value in execution.arguments if len(value) <= 8]
    products = {one * other for one, other in combinations_with_replacement([1, *counts], 2)}
    threads = prod(execution.config.grid) * prod(execution.config.block)
    is_count = region.size in (threads, *products) and prod(label.shape) not in products
    return region.memory == Memory.GLOBAL and label.itemsize > 1 and is_count


def was_copied_short(region: Region, label: ArrayLabel) -> bool:
    """Whether the written prefix of an array has as many bytes as the array has elements."""
    if region.memory != Memory.GLOBAL or region.written is None or label.itemsize == 1:
        return False
    copied = int((region.written[: region.size] == WRITTEN).argmin())
    return copied * label.itemsize == region.size
