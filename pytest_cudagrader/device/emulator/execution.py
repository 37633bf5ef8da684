"""One launch: sets up the runtime's records, serves its requests, and keeps what it observed."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pytest_cudagrader.device.emulator.kernel import DYNAMIC_SHARED, WINDOWS, Kernel
from pytest_cudagrader.device.emulator.memory import (
    DeviceMemory,
    Region,
    aligned_table,
    region_number,
)
from pytest_cudagrader.device.emulator.ordering import Moment, Ordering
from pytest_cudagrader.device.emulator.printing import format_output
from pytest_cudagrader.device.emulator.runtime import layout
from pytest_cudagrader.device.emulator.runtime.layout import LANES, Action, Memory, Service, Status
from pytest_cudagrader.device.emulator.runtime.library import Runtime
from pytest_cudagrader.records.findings import Refused
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import ArrayLabel, Dim3
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import ProtocolError, Unsupported
from pytest_cudagrader.system.memory import reserve

SERVICE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
FOREVER = 1 << 62
# Even an empty print counts as this many bytes, so that a loop of them is cut short too.
SHORTEST_PRINT = 8


class CacheLines(NamedTuple):
    """A block's shares of L1 and L2, and the whole of L2, in lines."""

    l1_share: int
    l2_share: int
    l2_lines: int


UNBOUNDED = CacheLines(1 << 30, 1 << 30, 1 << 30)


@dataclass(frozen=True)
class Configuration:
    """A launch's shape, arguments and limits.

    `budget` bounds the warp instructions of the launch, and `block_budget` those of a block.
    """

    grid: Dim3
    block: Dim3
    arguments: tuple[bytes, ...]
    dynamic_shared_bytes: int = 0
    cooperative: bool = False
    arrays: tuple[ArrayLabel, ...] = ()
    sms: int = 1
    budget: int = FOREVER
    block_budget: int = FOREVER
    track_all_reads: bool = False
    check_locals: bool = True
    print_bytes: int = limits.PRINTED_BYTES
    # The address of the memory for a cooperative launch's barrier, if the kernel wants any.
    workspace: int = 0
    warp_synchronous: bool = False
    cache_lines: CacheLines = UNBOUNDED
    # Whether a checked build carries out its stores to global memory, and then takes them back.
    undoes: bool = False


def lanes_in(mask: int) -> Iterator[int]:
    return (lane for lane in range(LANES) if mask >> lane & 1)


@lru_cache(64)
def _threads_of_warps(block: Dim3) -> tuple[np.ndarray, np.ndarray]:
    """For each warp of a block: its mask of lanes that have a thread, and their three indices."""
    (width, height, _), first = block, np.arange(0, prod(block), LANES)
    thread = first[:, None] + np.arange(LANES)
    indices = thread % width, thread // width % height, thread // (width * height)
    return (1 << np.minimum(prod(block) - first, LANES)) - 1, np.hstack(indices)


class Execution:
    """One launch on the emulator, as a context manager.

    Entering runs the kernel. The regions that it touched can be examined until the exit.
    """

    def __init__(
        self, runtime: Runtime, memory: DeviceMemory, kernel: Kernel, config: Configuration
    ) -> None:
        self._runtime, self.memory, self.kernel, self.config = runtime, memory, kernel, config
        self._warps_per_block = -(-prod(config.block) // LANES)
        self._resident = prod(config.grid) if config.cooperative else 1
        self._parameters = self._pack_arguments()
        self._tracked = self._regions_written()
        self._ordering = Ordering(self._resident)
        self._failure: BaseException | None = None
        self._windows: list[Region] = []
        self.touched: dict[int, Region] = {}
        self.printed = bytearray()
        self.print_room, self.trap_site = config.print_bytes, -1
        self._launch = aligned_table(1, layout.LAUNCH)
        self.state = self._launch[0]
        self.costs = np.zeros(0, layout.COST) if kernel.checks else kernel.costs.table.copy()
        self.faults = aligned_table(layout.MOST_FAULTS, layout.FAULT)
        self.tallies = aligned_table(len(kernel.sites) * layout.TALLIES_PER_SITE, layout.TALLY)

    def __enter__(self) -> "Execution":
        try:
            self._run()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for region in self.touched.values():
            row = self.memory.table[region.number]
            row["seen"] = row["prepared"] = row["tracked"] = 0
            if region.memory == Memory.GLOBAL and self.kernel.checks:
                self.memory.install(region)
            elif region.memory == Memory.GLOBAL and region.written is not None:
                region.note_if_complete()
                self.memory.install(region)
        for region in self._windows:
            self.memory.remove(region)

    def _pack_arguments(self) -> Any:
        places, given = list(self.kernel.arguments.values()), self.config.arguments
        if len(places) != len(given):
            raise ProtocolError(f"the kernel takes {len(places)} parameters, not {len(given)}")
        packed = bytearray(sum(places[-1] if places else ()) + 8)
        for (start, size), value in zip(places, given, strict=True):
            packed[start : start + size] = value.ljust(size, b"\0")[:size]
        return np.frombuffer(packed, np.uint8)

    def _regions_written(self) -> set[int] | None:
        """The regions that the kernel may write through its arguments, or None to track all."""
        places = self.kernel.written_arguments
        if places is None or self.config.track_all_reads:
            return None
        words = (self._parameters[place : place + 8].tobytes() for place in places)
        return {region_number(int.from_bytes(word, "little")) for word in words}

    def _open_windows(self) -> list[int]:
        """Give the kernel's variables memory. Returns the spans to clear for each block."""
        cleared: list[int] = []
        total = self.kernel.frame_bytes * self._resident * self._warps_per_block
        for number, (variable, base) in self.kernel.windows.items():
            memory = WINDOWS[variable.space]
            size = self.config.dynamic_shared_bytes if number == DYNAMIC_SHARED else variable.size
            copies = self._resident * (
                self._warps_per_block * LANES if memory == Memory.LOCAL else 1
            )
            total += 2 * size * copies
            if total > limits.RESIDENT_BYTES:
                raise Unsupported("a launch whose resident threads need so much memory")
            region = self.kernel.constants.get(number)
            region = region or Region.blank(number, memory, base, size, copies)
            region.label = self.kernel.label_of(variable)
            if memory == Memory.LOCAL and not self.config.check_locals:
                region.written = None
            self.memory.install(region)
            self._windows.append(region)
            if region.written is not None:
                cleared += region.written.ctypes.data, region.written.size
        return cleared

    def _lay_out_warps(self) -> list[Any]:
        """Fill in the records of resident blocks and warps.

        Returns the tables that the warps point into, which the caller must keep alive.
        """
        count = self._resident * self._warps_per_block
        if count * (self.kernel.frame_bytes + layout.WARP.itemsize) > limits.RESIDENT_BYTES:
            raise Unsupported("a launch whose resident threads need so much memory")
        self._blocks = aligned_table(self._resident, layout.BLOCK)
        self._blocks["slot"] = np.arange(self._resident)
        frames = aligned_table(count * self.kernel.frame_bytes, np.uint8)
        groups = aligned_table(3 * count, layout.GROUPS)
        self._warps = warps = aligned_table(count, layout.WARP)
        numbers = np.arange(count)
        slots, warps["index"] = divmod(numbers, self._warps_per_block)
        warps["launch"] = self._launch.ctypes.data
        warps["block"] = self._blocks.ctypes.data + slots * layout.BLOCK.itemsize
        warps["frame"] = frames.ctypes.data + numbers * self.kernel.frame_bytes
        for k, name in enumerate(("ready", "parked", "waiting")):
            warps[name] = groups.ctypes.data + (3 * numbers + k) * layout.GROUPS.itemsize
        by_block = warps.reshape(self._resident, -1)
        by_block["threads"], by_block["tid"] = _threads_of_warps(self.config.block)
        return [frames, groups]

    def _run(self) -> None:
        config, kernel, memory, state = self.config, self.kernel, self.memory, self.state
        if memory.next_serial > layout.LAST_SERIAL // 2:
            memory.restart_serials()
        kernel.hold_arguments(self._parameters)
        cleared = np.array(self._open_windows(), np.int64)
        tables, service = self._lay_out_warps(), SERVICE(self._serve)
        for name, table in {
            "regions": memory.table,
            "sites": kernel.site_table,
            "edges": kernel.edge_table,
            "costs": self.costs,
            "tallies": self.tallies,
            "faults": self.faults,
            "parameters": self._parameters,
            "blocks": self._blocks,
            "warps": self._warps,
            "cleared": cleared,
        }.items():
            state[name] = table.ctypes.data
        if self._resident == 1 and kernel.only_barriers_order:
            tables.append(np.empty(layout.DEFERRED_WORDS * layout.MOST_DEFERRED, np.int64))
            state["deferred"] = tables[-1].ctypes.data
        state["kernel"], state["entry"] = kernel.function_address, kernel.entry
        state["service"] = ctypes.cast(service, ctypes.c_void_p).value
        kernel.site_table["deferred_in"] = 0
        state["cleared_count"], state["on_trial"] = cleared.size // 2, bool(kernel.checks)
        state["fenced"] = kernel.fenced and not kernel.checks
        if config.undoes:
            tables.append(np.frombuffer(reserve(16 * limits.CHECKED_STORES), np.uint8))
            state["undo"] = tables[-1].ctypes.data
        state["warps_per_block"], state["resident"] = self._warps_per_block, self._resident
        state["total_blocks"], state["first_serial"] = prod(config.grid), memory.next_serial
        state["muted"] = self.print_room <= 0
        state["start"] = memory.next_serial << layout.SERIAL_SHIFT
        state["block_budget"] = min(config.block_budget, FOREVER // self._resident)
        for name in ("grid", "block", "sms", "budget", "dynamic_shared_bytes", "workspace"):
            state[name] = getattr(config, name)
        state["l1_share"], state["l2_share"], state["l2_lines"] = config.cache_lines

        self._runtime.run(self._launch.ctypes.data)
        del tables
        memory.next_serial = max(memory.next_serial, int(self._blocks["serial"].max()) + 1)
        if self._failure:
            raise self._failure
        if self.status == Status.OUT_OF_STAMPS:
            raise Unsupported("a launch with more than 16 million blocks or 100 million barriers")

    @property
    def status(self) -> Status:
        return Status(self.state["status"])

    def warp_at(self, address: int) -> Any:
        return self._warps[(address - self._warps.ctypes.data) // layout.WARP.itemsize]

    def block_of(self, warp: Any) -> Any:
        return self._blocks[(warp["block"] - self._blocks.ctypes.data) // layout.BLOCK.itemsize]

    def _serve(self, service: int, warp_address: int, first: int, second: int) -> int:
        """Answer a call from native code. The meaning of `first` and `second` is the service's."""
        try:
            if service == Service.PREPARE_REGION:
                self._prepare(self.memory.regions[first], abs(second), second < 0)
                return 0
            warp = self.warp_at(warp_address)
            if service == Service.IS_ORDERED:
                atomic, lane = divmod(second, LANES)
                return self._ordering.is_ordered(self._moment(warp, lane), first, bool(atomic))
            if service == Service.SYNCHRONISE:
                reads, writes = second & layout.ALL_LANES, second >> LANES & layout.ALL_LANES
                for lane in lanes_in(reads | writes):
                    now = self._moment(warp, lane)
                    self._ordering.synchronise(now, first, bool(reads), bool(writes))
            else:
                self._execute(warp, first, second)
        except BaseException as failure:  # It cannot unwind through native frames.
            self._failure, self.state["status"] = failure, Status.SERVICE_FAILED
        return 0

    def _prepare(self, region: Region, width: int, for_writing: bool) -> None:
        """Ready a region for accesses of `width` bytes, with a shadow if races are tracked."""
        self.touched[region.number] = region
        row = self.memory.table[region.number]
        if self.kernel.checks:
            row["prepared"], row["shift"] = 1, 0
            if (
                region.memory == Memory.GLOBAL
            ):  # Its unwritten bytes are the ordinary build's concern.
                row["written"] = 0
            return
        expected = self._tracked is None or region.number in self._tracked
        if region.memory == Memory.SHARED or (
            region.memory == Memory.GLOBAL and (for_writing or expected)
        ):
            row["tracked"] = 1
        if region.memory == Memory.GLOBAL and region.lines is None:
            region.add_lines()
            self.memory.install(region)
        if row["tracked"] or region.shadow is not None:
            region.fit_shadow(width)
            self.memory.install(region)
        row["prepared"] = 1

    def _moment(self, warp: Any, lane: int) -> Moment:
        """Where a lane stands in the launch's order of events."""
        block = self.block_of(warp)
        stamp = int(block["start"] | self.state["clock"] << layout.THREAD_BITS)
        synced = max(warp["epoch"], warp["synced"][lane * LANES + lane])
        thread = int(warp["index"]) * LANES + lane
        return Moment(int(block["serial"]), thread, stamp, int(block["epoch"]), int(synced))

    def _execute(self, warp: Any, number: int, lanes: int) -> None:
        """Carry out a trap, fence, malloc, free or printf at site `number`, for a mask of lanes."""
        site, data = self.kernel.sites[number], warp["data"]
        if site.action == Action.TRAP:
            self.trap_site, self.state["status"] = number, Status.TRAPPED
            return
        self.state["clock"] += site.action == Action.FENCE
        for lane in lanes_in(lanes):
            first, data[lane] = int(data[lane]), 0
            if site.action == Action.FENCE:
                self._ordering.fence(self._moment(warp, lane), bool(site.operation))
            elif site.action == Action.MALLOC:
                data[lane] = self._malloc(first, site.instruction.where)
            elif site.action == Action.FREE:
                region = self.memory.find(first)
                if region and region.base == first and region.on_heap and not region.freed:
                    self.memory.free(region)
            elif self.print_room > 0:
                thread = (
                    self.block_of(warp)["slot"] * self._warps_per_block + warp["index"]
                ) * LANES
                self._print(int(thread) + lane, first, int(data[LANES + lane]))
        # These are charged extra: Python is slow, and the budget must still end a loop.
        warp["fuel"] -= 1000 * lanes.bit_count() * (site.action in (Action.MALLOC, Action.FREE))

    def _malloc(self, size: int, where: Location) -> int:
        try:
            region = self.memory.allocate(size % (1 << 64), where)
        except (Refused, Unsupported):
            return 0
        region.on_heap = True
        return region.base

    def _print(self, thread: int, template: int, arguments: int) -> None:
        def read(address: int, size: int) -> bytes:
            region = self.memory.find(address)
            if region is None or not 0 <= (offset := address - region.base) < region.size:
                return b""
            copy = {Memory.LOCAL: thread, Memory.SHARED: thread // LANES // self._warps_per_block}
            start = copy.get(region.memory, 0) * region.stride
            return region.data[start + offset : start + min(offset + size, region.size)].tobytes()

        text = format_output(read, template, arguments)
        self.printed += text[: self.print_room]
        self.print_room -= max(len(text), SHORTEST_PRINT)
        if self.print_room <= 0:
            self.printed += b"\n[the rest of the kernels' output is cut]\n"
            self.state["muted"] = 1
