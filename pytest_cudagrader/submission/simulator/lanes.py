"""Schedules a block's threads, and decides when its barriers and warp collectives are complete."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location, Thread
from pytest_cudagrader.records.trace import WARP_SIZE
from pytest_cudagrader.submission.python.watched_arrays import WATCH
from pytest_cudagrader.submission.simulator.logs import AccessLog


class SyncPoint(NamedTuple):
    """A barrier or warp collective at which a thread waits.

    A collective has a `mask`, and joins the lanes that make a call of one `name` with that mask,
    on whatever line (PTX ISA, `shfl.sync`). `activemask` has none, and joins those on one `path`:
    the lines of the calls that led to it, outermost first.
    """

    name: str
    mask: int = 0
    path: tuple[int, ...] = ()


BARRIER = SyncPoint("syncthreads")


@dataclass(eq=False, slots=True)
class Lane:
    """One CUDA thread.

    It arrives at a sync point with a `value`. On release, `value` holds those of all participants,
    by lane number, or by thread number for a barrier. `where` is the line of its last collective.
    """

    number: int
    place: Iterable[int]
    block: Iterable[int]
    log: AccessLog = field(default_factory=AccessLog)
    is_finished: bool = False
    sync_point: SyncPoint | None = None
    value: Any = None
    where: Location | None = None

    @property
    def in_warp(self) -> int:
        return self.number % WARP_SIZE

    @property
    def thread(self) -> Thread:
        return Thread(tuple(map(int, self.place)), tuple(map(int, self.block)))


def report_mask(symptom: str, lane: Lane, mask: int, where: Location) -> None:
    """Report that `lane` does not fit the mask of the collective at `where`."""
    facts: dict[str, Any] = {"lane": lane.in_warp, "mask": mask, "thread": lane.thread}
    WATCH.note(Finding.of("warp-mask", symptom, "right-mask", **facts).at(where))


def _release(lanes: list[Lane], size: int) -> None:
    values = {lane.number % size: lane.value for lane in lanes}
    for lane in lanes:
        lane.sync_point, lane.value = None, values


def _release_complete(warp: list[Lane]) -> None:
    """Release the collectives that are complete. Lanes that have ended are not waited for."""
    groups: dict[SyncPoint, list[Lane]] = defaultdict(list)
    for lane in warp:
        if lane.sync_point and lane.sync_point is not BARRIER:
            groups[lane.sync_point].append(lane)
    absent = {
        point: [n for n in warp if point.mask >> n.in_warp & 1 and n.sync_point != point]
        for point in groups
        if not point.path
    }
    for sync_point, missing in absent.items():
        if not missing:
            _release(groups[sync_point], WARP_SIZE)
    if not groups:
        return
    is_stuck = all(lane.sync_point for lane in warp)
    if unmasked := [sync_point for sync_point in groups if sync_point.path]:
        # The lanes that are furthest behind go first, so that a warp reconverges. A lane
        # that only paused may be spinning, so it is not waited for.
        if all(absent.values()):
            _release(groups[min(unmasked)], WARP_SIZE)
    elif is_stuck:
        sync_point, lanes = next(iter(groups.items()))
        where = lanes[0].where or Location()
        report_mask("lane-never-arrives", absent[sync_point][0], sync_point.mask, where)
        _release(lanes, WARP_SIZE)


def schedule(lanes: list[Lane]) -> Iterator[Lane]:
    """Yield the next thread to run, until all have ended. Each runs until it waits or pauses."""
    warps = [lanes[first : first + WARP_SIZE] for first in range(0, len(lanes), WARP_SIZE)]
    while live := [lane for warp in warps for lane in warp]:
        if all(lane.sync_point is BARRIER for lane in live):
            _release(live, len(lanes))
        for warp in warps:
            yield from (lane for lane in warp if not lane.sync_point)
            warp[:] = [lane for lane in warp if not lane.is_finished]
            _release_complete(warp)
