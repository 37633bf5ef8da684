"""Makes racing loads see the old value, or the new one, while `launch.race_replay` reruns a launch.

The run that shows old values also logs each change that a racing store makes, and the run that shows
new values reads that log. A load races with a change if no barrier comes between them. The thread
that made the change always sees memory as it is: some thread has to be the first to store.
"""

from typing import Any

from pytest_cudagrader.device.emulator.runtime import layout, pointers
from pytest_cudagrader.device.emulator.runtime.layout import LANES, Launch, Region, Site, Warp
from pytest_cudagrader.device.emulator.runtime.pointers import i64, inlined, native, noinline, peek

# The words of an element in the log's hash table. OWNER is the block for shared memory, or else -1.
# VALUE is the one value that all racing stores give it. LATEST is its latest change.
NEXT, ADDRESS, OWNER, VALUE, LATEST, ELEMENT_WORDS = range(6)
# The words of a change: the previous change, its thread and barrier counts, and the old value.
# AGAIN_* identify the last warp that stored the same value again, whose lanes must read back their
# own store.
EARLIER, BLOCK, THREAD, BARRIERS, GRID_BARRIERS, OLD, WAS_WRITTEN = range(7)
AGAIN_BLOCK, AGAIN_WARP, AGAIN_LANES, CHANGE_WORDS = range(7, 11)


@inlined
def block_number(warp: Warp) -> int:
    return pointers.block_of(warp).serial - pointers.launch_of(warp).first_serial


@inlined
def allocate(launch: Launch, words: int) -> int:
    launch.log += 8 * words
    pointers.clear(launch.log - 8 * words, 8 * words)
    return launch.log - 8 * words


@native
def find_element(warp: Warp, region: Region, address: int, create: int) -> Any:
    """The log's entry for an element. A missing one is added if `create`, and is otherwise 0."""
    launch = pointers.launch_of(warp)
    owner = block_number(warp) if region.memory == layout.Memory.SHARED else -1
    slot = (owner * 40503 + address) * 0x2545F4914F6CDD1D >> 32 & launch.log_mask
    found = i64(launch.log_buckets)[slot]
    while found and (i64(found)[ADDRESS] != address or i64(found)[OWNER] != owner):
        found = i64(found)[NEXT]
    if create and not found:
        found = allocate(launch, ELEMENT_WORDS)
        i64(found)[NEXT], i64(launch.log_buckets)[slot] = i64(launch.log_buckets)[slot], found
        i64(found)[ADDRESS], i64(found)[OWNER] = address, owner
    return found


@noinline
def log_stores(warp: Warp, site: Site, region: Region, position: int, address: int) -> None:
    """Log a racing store that is about to be made. Two values for one element fail the replay."""
    launch, rest, width = pointers.launch_of(warp), site.lanes, site.width
    ones, start = -1 if width == 8 else (1 << 8 * width) - 1, launch.log
    while rest and launch.replay == layout.Replay.OLD and region.memory != layout.Memory.LOCAL:
        if launch.log + 8 * (ELEMENT_WORDS + CHANGE_WORDS) > launch.log_end:
            launch.replay_failed = 1
            return
        lane = pointers.first_lane(rest)
        rest &= rest - 1
        place, end = position + site.delta[lane], launch.log
        value = peek(pointers.address_of(warp) + layout.DATA + lane * width, width)
        element = i64(find_element(warp, region, address + site.delta[lane], 1))
        if launch.log != end:
            element[VALUE] = value
        launch.replay_failed |= element[VALUE] != value
        old = peek(region.data + place, width)
        was_written = not region.written or peek(region.written + place, width) == ones
        change = i64(element[LATEST])
        # The stores of this request's earlier lanes have not reached memory yet.
        is_logged = element[LATEST] != 0 and element[LATEST] >= start
        if (old != value or not was_written) and not is_logged:
            earlier, element[LATEST] = element[LATEST], allocate(launch, CHANGE_WORDS)
            change = i64(element[LATEST])
            change[EARLIER], change[OLD], change[WAS_WRITTEN] = earlier, old, was_written
            change[BLOCK], change[THREAD] = block_number(warp), warp.index * LANES + lane
            change[BARRIERS] = pointers.block_of(warp).barriers
            change[GRID_BARRIERS] = launch.grid_barriers
        elif element[LATEST]:
            if change[AGAIN_BLOCK] != block_number(warp) or change[AGAIN_WARP] != warp.index:
                change[AGAIN_BLOCK], change[AGAIN_WARP] = block_number(warp), warp.index
                change[AGAIN_LANES] = 0
            change[AGAIN_LANES] |= 1 << lane


@inlined
def races_with_change(warp: Warp, lane: int, at: int) -> Any:
    change = i64(at)
    if change[BLOCK] != block_number(warp):
        return change[GRID_BARRIERS] == pointers.launch_of(warp).grid_barriers
    is_own = change[THREAD] == warp.index * LANES + lane
    return change[BARRIERS] == pointers.block_of(warp).barriers and not is_own


@noinline
def replace_loaded(warp: Warp, site: Site, region: Region, address: int) -> None:
    """Give each lane of a load that races with a change the value from before it, or after it."""
    launch, rest = pointers.launch_of(warp), site.lanes
    while rest:
        lane = pointers.first_lane(rest)
        rest &= rest - 1
        element = find_element(warp, region, address + site.delta[lane], 0)
        at = i64(element)[LATEST] if element else 0
        while at and not races_with_change(warp, lane, at):
            at = i64(at)[EARLIER]
        if not at:
            continue
        change, held = i64(at), pointers.address_of(warp) + layout.DATA + lane * site.width
        is_same_warp = (
            change[AGAIN_BLOCK] == block_number(warp) and change[AGAIN_WARP] == warp.index
        )
        if launch.replay == layout.Replay.NEW:
            pointers.poke(held, site.width, i64(element)[VALUE])
        elif not (is_same_warp and change[AGAIN_LANES] >> lane & 1):
            pointers.poke(held, site.width, change[OLD])
            launch.replay_failed |= not change[WAS_WRITTEN]
