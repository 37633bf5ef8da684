"""Finds data races: accesses that conflict and that nothing orders, whatever values they saw.

Each cell of shadow memory keeps its last writer, two readers and two atomic accesses. Each pair is
the oldest access that is not yet ordered, and the newest. The definition of a race follows PTX ISA,
"Conflict and Data-races", with the exceptions that docs/sanitizer.md lists.
"""

from pytest_cudagrader.device.emulator.runtime import happens_before, stamps
from pytest_cudagrader.device.emulator.runtime.layout import (
    DEFERRED_WORDS,
    FIRST_ATOMIC,
    FIRST_READER,
    LANES,
    LAST_ATOMIC,
    LAST_READER,
    MAX_DEFERRED,
    SERIAL_SHIFT,
    SITE_MASK,
    WRITER,
    WRITERS_SHIFT,
    Action,
    Atomic,
    Fault,
    Launch,
    Memory,
    Region,
    Site,
    Warp,
)
from pytest_cudagrader.device.emulator.runtime.pointers import (
    address_of,
    block_at,
    first_lane,
    i64,
    inlined,
    launch_at,
    native,
    noinline,
    region_at,
    site_at,
    warp_at,
)
from pytest_cudagrader.device.emulator.runtime.reporting import is_known, report
from pytest_cudagrader.device.emulator.runtime.shadow_intervals import (
    add_intervals,
    entry,
    use_planes,
)
from pytest_cudagrader.device.emulator.runtime.stamps import IDENTITY_MASK, is_synchronised

LOADED, STORED, UPDATED = int(Action.LOAD), int(Action.STORE), int(Action.ATOMIC)


@noinline
def races_with(
    warp: Warp, region: Region, number: int, current: int, cell: int, plane: int
) -> bool:
    """Whether the access stamped `current` races with the one in a shadow plane. Reports any race."""
    launch, earlier = launch_at(warp.launch, 0), entry(region, plane, cell)
    stamp, other = earlier[0], earlier[1] & SITE_MASK
    if is_synchronised(warp, current, stamp, stamps.oldest_stamp(warp, region)):
        return False
    mine, theirs = site_at(launch.sites, number), site_at(launch.sites, other)
    # The plain read before a compare-and-swap is only a guess, which the swap then verifies.
    if mine.precedes_cas and plane >= FIRST_ATOMIC and theirs.operation >= Atomic.MIN:
        return False
    if theirs.precedes_cas and mine.operation >= Atomic.MIN:
        return False
    are_strong = mine.is_strong and theirs.is_strong
    if are_strong and (mine.is_flag or theirs.is_flag):
        return False
    lane = current & LANES - 1
    same_warp = (stamp ^ current) & IDENTITY_MASK < LANES
    # A lane may read back a value that it and other lanes of its warp all stored.
    if mine.action == Action.LOAD and same_warp and earlier[1] >> WRITERS_SHIFT + lane & 1:
        return False
    if is_known(launch, Fault.RACE, number, other):
        return True
    # A volatile flag may be cleared by the thread that has seen it set.
    is_atomic = plane >= FIRST_ATOMIC or (are_strong and mine.action == theirs.action)
    if launch.fenced and happens_before.is_ordered(warp, lane, stamp, int(is_atomic)):
        return False
    address = region.base + (cell << region.shift) % region.stride
    report(warp, Fault.RACE, number, lane, address, other, stamp)
    return True


@noinline
def check_atomics(warp: Warp, region: Region, number: int, current: int, cell: int) -> None:
    """Check a plain load or store against the cell's earlier atomics."""
    if races_with(warp, region, number, current, cell, LAST_ATOMIC):
        return
    # A thread may reset a counter if its own atomic's result showed that it arrived last.
    last = entry(region, LAST_ATOMIC, cell)
    if not site_at(launch_at(warp.launch, 0).sites, last[1] & SITE_MASK).result_used:
        races_with(warp, region, number, current, cell, FIRST_ATOMIC)


@noinline
def note_loads(warp: Warp, site: Site, region: Region, number: int, position: int) -> None:
    """Check a warp's loads for races, and record them in shadow memory.

    When several lanes read one address, only the first and the last are recorded.
    """
    thread, oldest = stamps.now(warp) + warp.index * LANES, stamps.oldest_stamp(warp, region)
    lanes = site.lanes
    if not launch_at(warp.launch, 0).keeps_cells:
        lanes = add_intervals(site, region, number, position, thread, oldest)
    lanes, shift, seen = lanes & site.edge_lanes, region.shift, region.seen
    cells, shadow, plane = site.width >> shift, region.shadow, 16 * region.cells
    recent, mine = block_at(warp.block, 0).epoch, thread & IDENTITY_MASK
    while lanes:
        lane = first_lane(lanes)
        lanes &= lanes - 1
        current, first = thread + lane, position + site.delta[lane] >> shift
        for cell in range(first, first + cells):
            use_planes(region, cell, current, oldest)
            at = shadow + 16 * cell
            if seen & STORED and i64(at + WRITER * plane)[0] >= oldest:
                races_with(warp, region, number, current, cell, WRITER)
            if seen & UPDATED and i64(at + FIRST_ATOMIC * plane)[0] >= oldest:
                check_atomics(warp, region, number, current, cell)
            reader = i64(at + FIRST_READER * plane)
            other_warp = (
                reader[0] >= recent
                and LANES <= reader[0] & IDENTITY_MASK ^ mine <= stamps.THREAD_MASK
            )
            if other_warp or not is_synchronised(warp, current, reader[0], oldest):
                reader = i64(at + LAST_READER * plane)
            reader[0], reader[1] = current, number


@noinline
def flush_deferred_loads(launch: Launch) -> None:
    """Check and record the loads that `defer_loads` has listed, and empty the list."""
    for k in range(launch.deferred_count):
        load = i64(launch.deferred + 8 * DEFERRED_WORDS * k)
        warp, region, number = warp_at(load[0], 0), region_at(load[1], 0), load[2]
        note_loads(warp, site_at(load[4], 0), region, number, load[3])
    launch.deferred_count = 0


@inlined
def defer_loads(warp: Warp, site: Site, region: Region, number: int, position: int) -> bool:
    """List a load from shared memory for checking later, if that is safe. Returns whether it was.

    A load from an array that is unchanged since the last barrier can race only with a later store.
    So the next barrier discards the list, and a store first calls `flush_deferred_loads`. This is
    exact as long as only barriers advance the clock and the site keeps its pattern. A launch with
    fences, warp barriers or grid barriers defers nothing.
    """
    launch, epoch = launch_at(warp.launch, 0), block_at(warp.block, 0).epoch
    if region.memory != Memory.SHARED or region.changed_epoch == epoch or not launch.deferred:
        return False
    if launch.deferred_count == MAX_DEFERRED:
        flush_deferred_loads(launch)
    load = i64(launch.deferred + 8 * DEFERRED_WORDS * launch.deferred_count)
    load[0], load[1], load[2], load[3] = address_of(warp), address_of(region), number, position
    load[4] = address_of(site)
    launch.deferred_count += 1
    site.deferred_epoch = epoch
    return True


@inlined
def check_readers(
    warp: Warp, region: Region, number: int, current: int, cell: int, oldest: int
) -> None:
    """Check a store or an atomic against the cell's earlier loads."""
    if region.seen & LOADED and region.tracked:
        for plane in (FIRST_READER, LAST_READER):
            if entry(region, plane, cell)[0] >= oldest:
                races_with(warp, region, number, current, cell, plane)


@inlined
def note_atomic(
    warp: Warp, region: Region, number: int, current: int, cell: int, oldest: int
) -> None:
    """Check one lane's atomic for races, and record it in shadow memory."""
    use_planes(region, cell, current, oldest)
    if region.seen & STORED and entry(region, WRITER, cell)[0] >= oldest:
        races_with(warp, region, number, current, cell, WRITER)
    check_readers(warp, region, number, current, cell, oldest)
    first, latest = entry(region, FIRST_ATOMIC, cell), entry(region, LAST_ATOMIC, cell)
    if latest[0] >= oldest and (latest[0] ^ current) >> SERIAL_SHIFT:
        # An atomic of a block's scope is a plain access to other blocks (PTX ISA, "Morally Strong").
        sites = launch_at(warp.launch, 0).sites
        if site_at(sites, number).block_scope or site_at(sites, latest[1] & SITE_MASK).block_scope:
            races_with(warp, region, number, current, cell, LAST_ATOMIC)
    if is_synchronised(warp, current, first[0], oldest):
        first[0], first[1] = current, number
    latest[0], latest[1] = current, number


@native
def is_unlock(warp: Warp, region: Region, cell: int, oldest: int) -> bool:
    """Whether a plain store to this cell releases a lock, as an atomic would.

    A lock is a word whose latest atomic was an exchange or a compare-and-swap, in a kernel that has
    fences.
    """
    launch, latest = launch_at(warp.launch, 0), entry(region, LAST_ATOMIC, cell)
    if not launch.fenced or latest[0] < oldest:
        return False
    return site_at(launch.sites, latest[1] & SITE_MASK).operation >= Atomic.EXCH


@inlined
def note_store(
    warp: Warp, region: Region, number: int, current: int, cell: int, oldest: int, unchanged: int
) -> None:
    """Check one lane's store for races, and record it in shadow memory.

    A store that leaves the value `unchanged` does not race with the cell's last store.
    """
    use_planes(region, cell, current, oldest)
    writer, writers = entry(region, WRITER, cell), 1 << (current & LANES - 1)
    if region.seen & UPDATED and entry(region, FIRST_ATOMIC, cell)[0] >= oldest:
        if is_unlock(warp, region, cell, oldest):
            address = region.base + (cell << region.shift) % region.stride
            happens_before.synchronise(warp, current & LANES - 1, address, 0, 1)
            latest = entry(region, LAST_ATOMIC, cell)
            latest[0] = current
            return
        check_atomics(warp, region, number, current, cell)
    if is_synchronised(warp, current, writer[0], oldest):
        check_readers(warp, region, number, current, cell, oldest)
    elif not unchanged:
        if not races_with(warp, region, number, current, cell, WRITER):
            check_readers(warp, region, number, current, cell, oldest)
    elif (writer[0] ^ current) & IDENTITY_MASK < LANES:
        writers |= writer[1] >> WRITERS_SHIFT
    writer[0], writer[1] = current, writers << WRITERS_SHIFT | number
