"""A compressed form of shadow memory, for cells that only one thread each has accessed.

In most requests, consecutive threads access consecutive cells. So a group of 32 cells starts as a
short list of such intervals, among which no race is possible. When a second thread accesses a cell,
or the list is full, the intervals are expanded into the per-cell planes that `races` uses.

A group's head is the stamp of its first access, with the list's length or EXPANDED in the thread
bits. An interval is two words: its first thread's stamp; and its cell mask, store bit and site.
"""

from typing import Any

from pytest_cudagrader.device.emulator.runtime import layout, pointers
from pytest_cudagrader.device.emulator.runtime.layout import EXPANDED, GROUP_SHIFT, LANES, WRITER
from pytest_cudagrader.device.emulator.runtime.pointers import i64, inlined, native, noinline
from pytest_cudagrader.device.emulator.runtime.stamps import IDENTITY_MASK

IS_STORE = layout.SITE_MASK + 1


@inlined
def entry(region: layout.Region, plane: int, cell: int) -> Any:
    """A pointer to the (stamp, detail) pair of one shadow cell in one plane."""
    return i64(region.shadow + (plane * region.cells + cell) * 16)


@inlined
def interval_at(region: layout.Region, slot: int, group: int) -> Any:
    return i64(region.intervals + (slot * region.groups + group) * 16)


@noinline
def expand(region: layout.Region, group: int) -> None:
    head = i64(region.heads)[group]
    for slot in range(head & EXPANDED):
        interval = interval_at(region, slot, group)
        cells = interval[1] >> LANES & layout.ALL_LANES
        stamp, number = interval[0], interval[1] & layout.SITE_MASK
        while cells:
            cell = (group << GROUP_SHIFT) + pointers.first_lane(cells)
            pair = entry(region, WRITER if interval[1] & IS_STORE else layout.FIRST_READER, cell)
            lane = stamp & LANES - 1
            writers = 1 << lane + layout.WRITERS_SHIFT if interval[1] & IS_STORE else 0
            pair[0], pair[1] = stamp, writers | number
            cells, stamp = cells & cells - 1, stamp + 1
    i64(region.heads)[group] = head | EXPANDED


@inlined
def use_planes(region: layout.Region, cell: int, current: int, oldest: int) -> None:
    """Expand the group of a cell if necessary, and make it use the planes from now on."""
    head = i64(region.heads)[cell >> GROUP_SHIFT]
    if head < oldest:
        i64(region.heads)[cell >> GROUP_SHIFT] = current | EXPANDED
    elif head & EXPANDED != EXPANDED:
        expand(region, cell >> GROUP_SHIFT)


@native
def expand_all(region: layout.Region, oldest: int) -> None:
    for group in range(region.groups):
        head = i64(region.heads)[group]
        if head >= oldest and head & EXPANDED != EXPANDED:
            expand(region, group)


@inlined
def add_interval(
    region: layout.Region, group: int, cells: int, stamp: int, detail: int, oldest: int
) -> bool:
    """Add an interval to its group, unless another thread used its cells. Returns whether it did."""
    head = i64(region.heads)[group]
    if head < oldest:
        head = stamp & ~EXPANDED
    length = place = head & EXPANDED
    if length == EXPANDED:
        return False
    owner = (stamp & IDENTITY_MASK) - pointers.first_lane(cells)
    for slot in range(length):
        interval = interval_at(region, slot, group)
        theirs = interval[1] >> LANES & layout.ALL_LANES
        if theirs & cells:
            if (interval[0] & IDENTITY_MASK) - pointers.first_lane(theirs) != owner:
                return False
            if not (interval[1] ^ detail) & IS_STORE:
                place = length if theirs & ~cells else slot
    if place == layout.INTERVAL_SLOTS:
        return False
    interval = interval_at(region, place, group)
    interval[0], interval[1] = stamp, cells << LANES | detail
    i64(region.heads)[group] = head + (place == length)
    return True


@inlined
def add_intervals(
    site: layout.Site, region: layout.Region, detail: int, position: int, thread: int, oldest: int
) -> int:
    """Record a request as intervals where possible, and return the lanes that need the planes.

    `thread` is the stamp of the warp's lane 0.
    """
    if not site.segments or site.width != 1 << region.shift:
        return site.lanes
    left = 0
    for segment in range(site.segments):
        lane, length = site.segment_lane[segment] + 0, site.segment_length[segment] + 0
        cell = position + site.delta[lane] >> region.shift
        while length:
            count = min(length, LANES - (cell & LANES - 1))
            cells = (1 << count) - 1 << (cell & LANES - 1)
            if not add_interval(region, cell >> GROUP_SHIFT, cells, thread + lane, detail, oldest):
                left |= (1 << count) - 1 << lane
            lane, length, cell = lane + count, length - count, cell + count
    return left
