"""Small tables of a warp's lanes, keyed by the basic block or the site that the lanes are at."""

from pytest_cudagrader.device.emulator.runtime.layout import Groups, Warp
from pytest_cudagrader.device.emulator.runtime.pointers import (
    groups_at,
    inlined,
    launch_at,
    native,
    site_at,
)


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
    waiting, sites = groups_at(warp.waiting, 0), launch_at(warp.launch, 0).sites
    for k in range(waiting.count - 1, -1, -1):
        released = waiting.lanes[k] & lanes
        if released:
            add(groups_at(warp.ready, 0), site_at(sites, waiting.key[k]).resume, released)
            waiting.lanes[k] &= ~lanes
            if not waiting.lanes[k]:
                remove(waiting, k)


@inlined
def resume_all(warp: Warp) -> None:
    """As `resume`, for a warp whose live lanes all wait, and usually at one barrier."""
    waiting, ready = groups_at(warp.waiting, 0), groups_at(warp.ready, 0)
    if waiting.count != 1 or ready.count or waiting.lanes[0] != warp.live:
        resume(warp, warp.live)
        return
    ready.key[0] = site_at(launch_at(warp.launch, 0).sites, waiting.key[0]).resume
    ready.lanes[0], ready.count, waiting.count = warp.live, 1, 0
