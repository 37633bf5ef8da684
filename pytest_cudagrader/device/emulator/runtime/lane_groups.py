"""Small tables of a warp's lanes, keyed by the basic block or the site that the lanes are at."""

from pytest_cudagrader.device.emulator.runtime import pointers
from pytest_cudagrader.device.emulator.runtime.layout import Groups, Warp
from pytest_cudagrader.device.emulator.runtime.pointers import inlined, native


@inlined
def add(groups: Groups, key: int, lanes: int) -> None:
    for k in range(groups.count):
        if groups.key[k] == key:
            groups.lanes[k] |= lanes
            return
    groups.key[groups.count], groups.lanes[groups.count] = key, lanes
    groups.count += 1


@inlined
def remove(groups: Groups, k: int) -> None:
    groups.count -= 1
    groups.key[k], groups.lanes[k] = groups.key[groups.count], groups.lanes[groups.count]


@native
def resume(warp: Warp, lanes: int) -> None:
    """Make waiting lanes ready, each at the block after the site where it waited."""
    waiting, sites = pointers.groups_at(warp.waiting, 0), pointers.launch_of(warp).sites
    for k in range(waiting.count - 1, -1, -1):
        released = waiting.lanes[k] & lanes
        if released:
            target = pointers.site_at(sites, waiting.key[k]).resume
            add(pointers.groups_at(warp.ready, 0), target, released)
            waiting.lanes[k] &= ~lanes
            if not waiting.lanes[k]:
                remove(waiting, k)


@inlined
def resume_all(warp: Warp) -> None:
    """As `resume`, for a warp whose live lanes all wait, and usually at one barrier."""
    waiting, ready = pointers.groups_at(warp.waiting, 0), pointers.groups_at(warp.ready, 0)
    if waiting.count != 1 or ready.count or waiting.lanes[0] != warp.live:
        resume(warp, warp.live)
        return
    ready.key[0] = pointers.site_at(pointers.launch_of(warp).sites, waiting.key[0]).resume
    ready.lanes[0], ready.count, waiting.count = warp.live, 1, 0
