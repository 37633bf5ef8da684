"""Runs one warp for a turn, always at the first basic block that any of its lanes is at."""

from pytest_cudagrader.device.emulator.runtime import collectives, groups
from pytest_cudagrader.device.emulator.runtime.access import SPINNING
from pytest_cudagrader.device.emulator.runtime.events import ask
from pytest_cudagrader.device.emulator.runtime.layout import (
    ALL_LANES,
    EXIT,
    LANES,
    NO_BLOCK,
    Action,
    Service,
    Status,
)
from pytest_cudagrader.device.emulator.runtime.pointers import (
    Record,
    address_of,
    block_at,
    call3,
    count_lanes,
    edge_at,
    groups_at,
    inlined,
    launch_at,
    native,
    site_at,
)

# The instructions that a warp may run in one turn.
QUANTUM = 100_000


@native("warp int int")
def execute(warp: Record, number: int, lanes: int) -> int:
    """Have Python carry out a rare instruction. Once output is cut, a print is passed over."""
    launch = launch_at(warp.launch, 0)
    action = site_at(launch.sites, number).action
    is_idle = launch.muted if action == Action.PRINT else launch.on_trial and action == Action.FENCE
    if not is_idle:
        ask(warp, Service.EXECUTE, number, lanes)
    return 0


@inlined("warp int int int")
def send(warp: Record, source: int, target: int, lanes: int) -> None:
    """Move lanes from basic block `source` to `target`, which may be EXIT.

    Spinning lanes that branch backwards are parked until the warp's next turn.
    """
    if target == EXIT:
        warp.live &= ~lanes
        launch_at(warp.launch, 0).changes += 1
        for lane in range(LANES):
            warp.exit_block[lane] = source if lanes >> lane & 1 else warp.exit_block[lane]
        if warp.at_collective:
            collectives.settle(warp, 0)
    elif warp.polls >= SPINNING and target <= source:
        groups.add(groups_at(warp.parked, 0), target, lanes)
        warp.polls = 0
    else:
        groups.add(groups_at(warp.ready, 0), target, lanes)


@native("warp")
def take_turn(warp: Record) -> bool:
    """Run until every lane waits, spins or has exited, or the quantum is spent.

    Returns whether the warp has more to do before the block's next barrier.
    """
    launch = launch_at(warp.launch, 0)
    ready, parked = groups_at(warp.ready, 0), groups_at(warp.parked, 0)
    for k in range(parked.count):
        groups.add(ready, parked.key[k], parked.lanes[k])
    parked.count, warp.fuel, warp.turn_fills = 0, QUANTUM, launch.l1_fills
    while warp.fuel > 0 and launch.status == Status.RUNNING:
        if not ready.count:
            if parked.count or not warp.at_collective:
                break
            collectives.settle(warp, 1)
        first, horizon = 0, NO_BLOCK
        for k in range(1, ready.count):
            horizon = min(horizon, max(ready.key[k], ready.key[first]))
            first = k if ready.key[k] < ready.key[first] else first
        block, lanes = ready.key[first], ready.lanes[first]
        groups.remove(ready, first)
        warp.horizon = -1 if warp.polls >= SPINNING else horizon

        # Low 32 bits: the last basic block run. High 32: the lanes whose branch condition held.
        outcome = call3(launch.kernel, address_of(warp), block, lanes)
        block, held = outcome & ALL_LANES, outcome >> LANES & lanes
        warp.last_block, edge = block, edge_at(launch.edges, block)
        if edge.site < 0:
            if held:
                send(warp, block, edge.taken, held)
            if lanes != held:
                send(warp, block, edge.following, lanes & ~held)
        elif site_at(launch.sites, edge.site).action == Action.COLLECTIVE:
            collectives.arrive(warp, edge.site, lanes)
        else:
            block_at(warp.block, 0).votes += count_lanes(held)
            warp.at_barrier |= lanes
            groups.add(groups_at(warp.waiting, 0), edge.site, lanes)
    launch.executed += QUANTUM - warp.fuel
    return bool(warp.live != warp.at_barrier)
