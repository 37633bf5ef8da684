"""Adds each basic block's cost to its thread block, and times each warp as if it ran alone.

A warp has two clocks, in cycles. `time` takes each load's latency from the cache model. Marks use
`plain_time`, which gives all loads the same latency, so that an extra load can never shorten it.
"""

from pytest_cudagrader.device.emulator.runtime import layout, pointers
from pytest_cudagrader.device.emulator.runtime.layout import L1_CYCLES, L2_CYCLES, Launch, Warp
from pytest_cudagrader.device.emulator.runtime.pointers import count_lanes, i64, inlined, native

# What each further pass through L1 adds to a request's wait.
PASS_CYCLES = 2


@native
def charge(warp: Warp, number: int, masks: int) -> int:
    """Account for one run of basic block `number`: the entry point for compiled kernels.

    `masks` has the active lanes in its low 32 bits, and those that take the branch in its high 32.
    """
    launch, block = pointers.launch_of(warp), pointers.block_of(warp)
    cost = pointers.cost_at(launch.costs, number)
    counts = i64(launch.counts + 8 * layout.COUNTS * number)
    lanes, taking = masks & layout.ALL_LANES, masks >> layout.LANES & layout.ALL_LANES
    counts[0] += 1
    counts[1] += count_lanes(lanes)
    counts[2] += taking != 0 and taking != lanes
    for resource in range(layout.RESOURCES):
        block.demand[resource] += cost.demand[resource]
    if cost.awaits_loads:
        warp.time = max(warp.time, warp.loaded_at)
        warp.plain_time = max(warp.plain_time, warp.plain_loaded_at)
    # Independent loads are in flight together, so the warp waits only for the slowest.
    missed = min(warp.misses, cost.load_rounds * warp.slowest_miss)
    warp.time += cost.cycles + cost.load_rounds * L1_CYCLES + missed
    warp.plain_time += cost.cycles + cost.load_rounds * L2_CYCLES
    if cost.leaves_loads:
        warp.loaded_at = max(warp.loaded_at, warp.time + L1_CYCLES + warp.slowest_miss)
        warp.plain_loaded_at = warp.plain_time + L2_CYCLES
    warp.misses = warp.slowest_miss = 0
    return 0


@inlined
def wait_for_miss(warp: Warp, cycles: int) -> None:
    """Note that a load of the current basic block takes `cycles`, having missed L1."""
    warp.misses += cycles - L1_CYCLES
    warp.slowest_miss = max(warp.slowest_miss, cycles - L1_CYCLES)


@inlined
def wait_for_passes(warp: Warp, passes: int) -> None:
    warp.time += (passes - 1) * PASS_CYCLES
    warp.plain_time += (passes - 1) * PASS_CYCLES


@native
def synchronise_clocks(launch: Launch, block: layout.Block) -> None:
    """Set the clocks of a block's warps to the latest of them, as a barrier does."""
    first, time, plain_time = block.slot * launch.warps_per_block, 0, 0
    for index in range(first, first + launch.warps_per_block):
        warp = pointers.warp_at(launch.warps, index)
        time, plain_time = max(time, warp.time), max(plain_time, warp.plain_time)
    for index in range(first, first + launch.warps_per_block):
        warp = pointers.warp_at(launch.warps, index)
        warp.time, warp.plain_time = time, plain_time


@native
def finish_block(launch: Launch, block: layout.Block) -> None:
    """Add a block's time and demands to the launch's, and leave its slot ready for the next."""
    first, time, plain_time = block.slot * launch.warps_per_block, 0, 0
    for index in range(first, first + launch.warps_per_block):
        warp = pointers.warp_at(launch.warps, index)
        time, plain_time = max(time, warp.time), max(plain_time, warp.plain_time)
        warp.time = warp.loaded_at = warp.plain_time = warp.plain_loaded_at = 0
    launch.working_warps = max(launch.working_warps, count_lanes(block.working))
    block.working = 0
    launch.total_time += time
    launch.total_plain_time += plain_time
    launch.longest_time = max(launch.longest_time, time)
    launch.longest_plain_time = max(launch.longest_plain_time, plain_time)
    instructions = float(block.demand[layout.Resource.INSTRUCTIONS.value])
    launch.squares[0] += instructions * instructions
    for resource in range(layout.RESOURCES):
        launch.heaviest[resource] = max(launch.heaviest[resource], block.demand[resource])
        block.demand[resource] = 0
