"""Device memory: the regions that kernels can address, and the table that describes them."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from pytest_cudagrader.device.emulator.runtime import layout
from pytest_cudagrader.device.emulator.runtime.layout import Memory
from pytest_cudagrader.records.findings import Refused
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import ArrayLabel, Dim3
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import Unsupported
from pytest_cudagrader.system.memory import reserve

Bytes = NDArray[np.uint8]
WRITTEN = 0xFF
ADDRESS_ALIGNMENT = 256


def aligned_table(count: int, record: Any) -> NDArray[Any]:
    """A zeroed table that starts on a cache line. A large one takes up memory only where used."""
    size = count * np.dtype(record).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return np.ndarray(count, record, raw, start)


def _shadow(cells: int) -> NDArray[np.int64]:
    """Reserve the shadow memory in which the race detector remembers accesses.

    Most arrays use only one or two of the planes, and the rest then take up no memory.
    """
    if cells >> 24 and 16 * cells > psutil.virtual_memory().total // 2:
        raise Unsupported(f"race checks on {cells:,} elements, in this machine's memory")
    memory = reserve(layout.PLANES * 16 * cells)
    return np.frombuffer(memory, np.int64).reshape(layout.PLANES, cells, 2)


def region_number(address: int) -> int:
    """The number of the region whose range of addresses holds this one."""
    if 0 <= address < 1 << 32:
        return address >> layout.WINDOW_SHIFT
    number = address >> layout.GLOBAL_SHIFT
    return number if number >= layout.WINDOW_REGIONS else 0


def first_address(number: int) -> int:
    """A region's base address: the middle of its range, which leaves room for overruns."""
    shift = layout.WINDOW_SHIFT if number < layout.WINDOW_REGIONS else layout.GLOBAL_SHIFT
    return (2 * number + 1) << shift - 1


@dataclass(eq=False)
class Region:
    """An allocation or a variable. `data` holds copies of it, `stride` bytes apart."""

    number: int
    memory: Memory
    base: int
    size: int
    stride: int
    data: Bytes
    written: Bytes | None
    label: ArrayLabel | None = None
    shadow: NDArray[np.int64] | None = None
    shift: int = 0
    # The cache model's stamps and buckets, once a kernel has used the region.
    lines: NDArray[np.int64] | None = None
    freed: bool = False
    on_heap: bool = False
    # Whether it is the host's way to a variable in constant memory.
    is_constant: bool = False
    allocated_at: Location = field(default_factory=Location)
    # The line, and the grid and block, of the last launch that was given the region.
    last_launch: Location = field(default_factory=Location)
    launch_shape: tuple[Dim3, Dim3] | None = None

    @classmethod
    def blank(cls, number: int, memory: Memory, base: int, size: int, copies: int = 1) -> "Region":
        stride = -(-max(size, 1) // 16) * 16
        data, written = (np.zeros(stride * copies, np.uint8) for _ in range(2))
        return cls(number, memory, base, size, stride, data, written)

    def fit_shadow(self, width: int) -> None:
        """Have shadow cells no wider than `width` bytes, keeping what the old ones knew."""
        shift = width.bit_length() - 1
        if self.shadow is None:
            self.shadow, self.shift = _shadow(self.data.size >> shift), shift
        elif shift < self.shift:
            old, self.shadow = self.shadow, _shadow(self.data.size >> shift)
            for known, plane in zip(old, self.shadow, strict=True):
                if known.any():
                    plane.reshape(len(known), -1, 2)[:] = known[:, None]
            self.shift = shift

    def add_lines(self) -> None:
        """Make room for the cache model. A merged request may reach a line past either end."""
        count = self.line_count + (self.size >> layout.BUCKET_SHIFT) + 1
        self.lines = np.frombuffer(reserve(8 * count), np.int64)

    @property
    def line_count(self) -> int:
        return (self.size >> layout.LINE_SHIFT) + 3

    def note_if_complete(self) -> None:
        """Stop tracking which bytes are written, once all of them are."""
        if self.written is not None and self.written[: self.size].view(np.bool_).all():
            self.written = None

    def mark_written(self, start: int, stop: int) -> None:
        if stop - start == self.size:
            self.written = None
        elif self.written is not None:
            self.written[start:stop] = WRITTEN


class DeviceMemory:
    """All regions by number, and the `table` through which native code finds them."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self.table = aligned_table(layout.REGIONS, layout.REGION)
        self.regions: dict[int, Region] = {}
        self.next_serial = 1
        # Numbers are reused as late as possible, so that a stale pointer finds its freed region.
        self._unused = deque(range(layout.WINDOW_REGIONS, layout.REGIONS))

    def allocate(self, size: int, where: Location) -> Region:
        taken = _footprint(size)
        if self.used + taken > self.capacity:
            raise Refused(
                "out-of-memory",
                "device-memory-full",
                "check-shape",
                size=size,
                free=self.capacity - self.used,
                capacity=self.capacity,
            )
        if layout.REGIONS - layout.WINDOW_REGIONS - len(self._unused) >= limits.ALLOCATIONS:
            raise Unsupported(f"more than {limits.ALLOCATIONS:,} device arrays at once")
        number = self._unused[0]
        region = Region.blank(number, Memory.GLOBAL, first_address(number), size)
        region.allocated_at = where
        self._unused.popleft()
        self.used += taken
        self.install(region)
        return region

    def free(self, region: Region) -> None:
        self.used -= _footprint(region.size)
        region.freed, region.size = True, 0
        region.data = np.zeros(0, np.uint8)
        region.written = region.shadow = region.lines = None
        self.install(region)
        self._unused.append(region.number)

    def install(self, region: Region) -> None:
        """Copy the region's current state into the table that native code reads."""
        self.regions[region.number] = region
        row = self.table[region.number]
        row["base"], row["size"], row["stride"] = region.base, region.size, region.stride
        row["memory"], row["data"] = region.memory, region.data.ctypes.data
        row["written"] = 0 if region.written is None else region.written.ctypes.data
        row["shadow"] = 0 if region.shadow is None else region.shadow.ctypes.data
        row["shift"], row["cells"] = region.shift, region.data.size >> region.shift
        if region.lines is not None:
            start = region.lines.ctypes.data
            row["lines"], row["buckets"] = start + 8, start + 8 * region.line_count

    def remove(self, region: Region) -> None:
        del self.regions[region.number]
        self.table[region.number] = np.zeros((), layout.REGION)

    def find(self, address: int) -> Region | None:
        return self.regions.get(region_number(address))

    def is_address(self, number: int) -> bool:
        region = self.find(number)
        return region is not None and 0 <= number - region.base <= region.size

    def addresses_in(self, data: bytes) -> NDArray[np.intp]:
        """Which of the data's aligned 8-byte words point into an allocation."""
        words = np.frombuffer(data, np.int64, len(data) // 8)
        numbers = words >> layout.GLOBAL_SHIFT
        places = np.flatnonzero((numbers >= layout.WINDOW_REGIONS) & (numbers < layout.REGIONS))
        bases, sizes = (self.table[field][numbers[places]] for field in ("base", "size"))
        inside = (bases > 0) & (bases <= words[places]) & (words[places] <= bases + sizes)
        return np.compress(inside, places)

    def span(self, address: int, size: int) -> tuple[Region, int]:
        """The allocation that holds all of these bytes, and their offset in it."""
        region = self.find(address)
        if region and region.freed:
            raise Refused("use-after-free", "copy-after-free")
        offset = address - region.base if region else -1
        if (
            region is None
            or region.memory != Memory.GLOBAL
            or not 0 <= offset <= region.size - size
        ):
            raise Refused("out-of-bounds", "copy-outside-array", "check-both-shapes", size=size)
        return region, offset

    def restart_serials(self) -> None:
        """Number blocks from 1 again, dropping the shadows and stamps that hold the old numbers."""
        self.next_serial = 1
        for region in self.regions.values():
            region.shadow = region.lines = None
            self.install(region)


def _footprint(size: int) -> int:
    return -(-size // ADDRESS_ALIGNMENT) * ADDRESS_ALIGNMENT
