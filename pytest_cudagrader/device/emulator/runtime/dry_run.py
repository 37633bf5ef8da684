"""Runs a checked build, which checks array indices and leaves global memory unchanged.

Most dry runs never read what they write to global memory, so their stores are skipped. One that
does is run again with an undo log, from which its stores are rolled back.
"""

from pytest_cudagrader.device.emulator.runtime import layout, pointers
from pytest_cudagrader.device.emulator.runtime.layout import LANES, Action, Fault, Launch, Warp
from pytest_cudagrader.device.emulator.runtime.pointers import first_lane, i64, native, noinline
from pytest_cudagrader.device.emulator.runtime.reporting import LARGEST, extend_bounds, fault_row
from pytest_cudagrader.system.limits import CHECKED_STORES

# An entry of `Launch.undo` is two words: an address with the width in its top byte, and a value.
WIDTH_SHIFT = 56


@native
def note_subscripts(warp: Warp, kind: int, number: int, lanes: int) -> None:
    launch = pointers.launch_of(warp)
    site = pointers.site_at(launch.sites, number)
    row = fault_row(warp, kind, number, first_lane(lanes), site.operation)
    if row < 0:
        return
    fault = pointers.fault_at(launch.faults, row)
    for axis in range(site.offset):
        indices, rest = 2 * axis * LANES, lanes
        if fault.lowest[axis] == LARGEST:
            fault.subscript[axis] = launch.subscripts[indices + first_lane(lanes)]
            fault.extent[axis] = launch.subscripts[indices + LANES + first_lane(lanes)]
        while rest:
            extend_bounds(fault, axis, launch.subscripts[indices + first_lane(rest)])
            rest &= rest - 1


@native
def check(warp: Warp, number: int, masks: int) -> int:
    """Record the lanes that fail the check at site `number`: an entry point for compiled kernels.

    The site's `operation` numbers the check, and its `offset` counts the axes. `masks` has the lanes
    that are past an axis in its low 32 bits, and those whose index wraps in its high 32.
    """
    launch, past, wraps = pointers.launch_of(warp), masks & 0xFFFFFFFF, masks >> LANES & 0xFFFFFFFF
    if launch.status == layout.Status.RUNNING:
        if past:
            axes = pointers.site_at(launch.sites, number).offset
            kind = Fault.PAST_AXIS if axes else Fault.RAISES
            note_subscripts(warp, kind, number, past)
        if wraps & ~past:
            note_subscripts(warp, Fault.WRAPS, number, wraps & ~past)
    return 0


@noinline
def should_perform(launch: Launch, site: layout.Site, region: layout.Region, position: int) -> bool:
    """Whether a dry run performs a global request. Adds what a store overwrites to the undo log."""
    if not launch.undo:
        reads = region.seen & Action.LOAD or (site.action == Action.ATOMIC and site.result_used)
        if reads and region.seen != Action.LOAD:
            launch.status = layout.Status.NEEDS_STORES
        return site.action == Action.LOAD
    if site.action == Action.LOAD:
        return True
    if launch.undo_count + LANES > CHECKED_STORES:
        launch.status = layout.Status.OUT_OF_UNDO
        return False
    rest = site.lanes
    while rest:
        address = region.data + position + site.delta[first_lane(rest)]
        rest &= rest - 1
        entry = i64(launch.undo + 16 * launch.undo_count)
        entry[0], entry[1] = site.width << WIDTH_SHIFT | address, pointers.peek(address, site.width)
        launch.undo_count += 1
    return True


@native
def roll_back(launch: Launch) -> None:
    for k in range(launch.undo_count - 1, -1, -1):
        entry = i64(launch.undo + 16 * k)
        pointers.poke(entry[0] & (1 << WIDTH_SHIFT) - 1, entry[0] >> WIDTH_SHIFT, entry[1])
