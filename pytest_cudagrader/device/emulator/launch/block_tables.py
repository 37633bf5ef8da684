"""The tables in which the runtime runs a kernel's blocks of one shape. Launches use them again."""

from math import prod
from typing import Any

import numpy as np

from pytest_cudagrader.device.emulator.launch.configuration import Shape
from pytest_cudagrader.device.emulator.memory.regions import (
    Region,
    Regions,
    address_of,
    aligned_table,
)
from pytest_cudagrader.device.emulator.modules.kernel import DYNAMIC_SHARED, WINDOWS, Kernel
from pytest_cudagrader.device.emulator.runtime import layout
from pytest_cudagrader.device.emulator.runtime.layout import LANES, Memory
from pytest_cudagrader.records.trace import Dim3
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import Unsupported


def _threads_of_warps(block: Dim3) -> tuple[np.ndarray, np.ndarray]:
    """For each warp of a block: its mask of lanes that have a thread, and their three indices."""
    (width, height, _), first = block, np.arange(0, prod(block), LANES)
    thread = first[:, None] + np.arange(LANES)
    indices = thread % width, thread // width % height, thread // (width * height)
    return (1 << np.minimum(prod(block) - first, LANES)) - 1, np.hstack(indices)


def _spans(*arrays: np.ndarray) -> np.ndarray:
    return np.array([(address_of(array), array.nbytes) for array in arrays], np.int64)


class Tables:
    """A launch's record, its warps, its variables and its counters.

    `pointers` has the fields of that record which lead to them. `size` is roughly their bytes.
    """

    def __init__(self, kernel: Kernel, shape: Shape) -> None:
        self.kernel, self.shape = kernel, shape
        self.warps_per_block = -(-prod(shape.block) // LANES)
        warps = shape.resident * self.warps_per_block
        self.size = warps * (kernel.frame_bytes + layout.WARP.itemsize)
        self._take(0)
        self.launch = aligned_table(1, layout.LAUNCH)
        self.windows = Regions(layout.WINDOW_REGIONS)
        own = self._open_windows()
        self.blocks = aligned_table(shape.resident, layout.BLOCK)
        self.warps = aligned_table(warps, layout.WARP)
        self.frames = aligned_table(warps * kernel.frame_bytes, np.uint8)
        self._lay_out_warps()
        slots = len(kernel.sites) * layout.TALLIES_PER_SITE
        self.tallies, self.tallied = aligned_table(slots, layout.TALLY), np.zeros(slots, np.int64)
        self.counts = np.zeros((len(kernel.edge_table), layout.COUNTS), np.int64)
        self.faults = aligned_table(layout.MOST_FAULTS, layout.FAULT)
        self.parameters = np.zeros(kernel.parameter_bytes, np.uint8)
        self.tracked = np.zeros(len(kernel.written_arguments or ()), np.int64)
        self.touched = np.empty(layout.REGIONS, np.int64)
        names = (
            "blocks",
            "warps",
            "tallies",
            "tallied",
            "counts",
            "faults",
            "parameters",
            "tracked",
            "touched",
        )
        self._kept: dict[str, Any] = {name: getattr(self, name) for name in names} | {
            "windows": self.windows.table,
            "sites": kernel.site_table,
            "stages": kernel.stages,
            "edges": kernel.edge_table,
            # What is cleared for each block, and for each launch.
            "cleared": _spans(*(region.written for region in own if region.written is not None)),
            "zeroed": _spans(self.counts, self.frames, *(region.data for region in own)),
        }
        if not kernel.checks:
            self._kept["costs"] = kernel.costs.table
        if shape.resident == 1 and kernel.only_barriers_order:
            self._kept["deferred"] = np.empty(
                layout.DEFERRED_WORDS * layout.MOST_DEFERRED, np.int64
            )
        self.pointers = {name: address_of(table) for name, table in self._kept.items()}
        self.pointers |= {
            f"{name}_count": len(self._kept[name]) for name in ("cleared", "zeroed", "tracked")
        }

    def _take(self, size: int) -> None:
        self.size += size
        if self.size > limits.RESIDENT_BYTES:
            raise Unsupported("a launch whose resident threads need so much memory")

    def _open_windows(self) -> list[Region]:
        """Give the kernel's variables memory. Returns those that each launch finds blank."""
        own, shape = [], self.shape
        for number, (variable, base) in self.kernel.windows.items():
            memory = WINDOWS[variable.space]
            size = shape.dynamic_shared_bytes if number == DYNAMIC_SHARED else variable.size
            per_block = self.warps_per_block * LANES if memory == Memory.LOCAL else 1
            copies = shape.resident * per_block
            self._take(2 * size * copies)
            if not (region := self.kernel.constants.get(number)):
                own.append(region := Region.blank(number, memory, base, size, copies))
            region.label = self.kernel.label_of(variable)
            if memory == Memory.LOCAL and not shape.check_locals:
                region.written = None
            self.windows.install(region)
        return own

    def _lay_out_warps(self) -> None:
        blocks, warps, numbers = self.blocks, self.warps, np.arange(len(self.warps))
        self._groups = aligned_table(3 * len(warps), layout.GROUPS)
        blocks["slot"] = np.arange(len(blocks))
        slots, warps["index"] = divmod(numbers, self.warps_per_block)
        warps["launch"] = address_of(self.launch)
        warps["block"] = address_of(blocks) + slots * layout.BLOCK.itemsize
        warps["frame"] = address_of(self.frames) + numbers * self.kernel.frame_bytes
        for k, name in enumerate(("ready", "parked", "waiting")):
            warps[name] = address_of(self._groups) + (3 * numbers + k) * layout.GROUPS.itemsize
        by_block = warps.reshape(len(blocks), -1)
        by_block["threads"], by_block["tid"] = _threads_of_warps(self.shape.block)
        if self.kernel.fenced:
            self._teams = aligned_table(len(warps) + len(blocks), layout.TEAM)
            places = address_of(self._teams) + np.arange(len(self._teams)) * layout.TEAM.itemsize
            warps["team"], blocks["team"] = places[: len(warps)], places[len(warps) :]

    def warp_at(self, address: int) -> Any:
        return self.warps[(address - self.pointers["warps"]) // layout.WARP.itemsize]

    def block_of(self, warp: Any) -> Any:
        return self.blocks[(warp["block"] - self.pointers["blocks"]) // layout.BLOCK.itemsize]
