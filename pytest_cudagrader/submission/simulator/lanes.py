"""Decides whose turn it is in a block, and when its barriers and warp collectives are complete."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location, Thread
from pytest_cudagrader.records.trace import WARP_SIZE
from pytest_cudagrader.submission.python.watched_arrays import WATCH
from pytest_cudagrader.submission.simulator.logs import Log


class Meeting(NamedTuple):
    """What a thread waits at.

    A collective has a `mask`, and joins the lanes that make a call of one `name` with that mask,
    on whatever line (PTX ISA, `shfl.sync`). `activemask` has none, and joins those on one `path`:
    the lines of the calls that led to it, outermost first.
    """

    name: str
    mask: int = 0
    path: tuple[int, ...] = ()


BARRIER = Meeting("syncthreads")


@dataclass(eq=False, slots=True)
class Lane:
    """One CUDA thread.

    It brings a `value` to a meeting, and leaves with those of all who came, by their numbers in
    the warp, or at a barrier in the block. `where` is the line of its last collective.
    """

    number: int
    place: Iterable[int]
    block: Iterable[int]
    log: Log = field(default_factory=Log)
    is_finished: bool = False
    meeting: Meeting | None = None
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
        lane.meeting, lane.value = None, values


def _settle(warp: list[Lane]) -> None:
    """Release the collectives that are complete. Lanes that have ended are not waited for."""
    groups: dict[Meeting, list[Lane]] = defaultdict(list)
    for lane in warp:
        if lane.meeting and lane.meeting is not BARRIER:
            groups[lane.meeting].append(lane)
    absent = {
        meeting: [n for n in warp if meeting.mask >> n.in_warp & 1 and n.meeting != meeting]
        for meeting in groups
        if not meeting.path
    }
    for meeting, missing in absent.items():
        if not missing:
            _release(groups[meeting], WARP_SIZE)
    if not groups:
        return
    is_stuck = all(lane.meeting for lane in warp)
    if unmasked := [meeting for meeting in groups if meeting.path]:
        # The lanes that are furthest behind go first, so that a warp comes together again. A lane
        # that only paused may be spinning, so it is not waited for.
        if all(absent.values()):
            _release(groups[min(unmasked)], WARP_SIZE)
    elif is_stuck:
        meeting, lanes = next(iter(groups.items()))
        where = lanes[0].where or Location()
        report_mask("lane-never-arrives", absent[meeting][0], meeting.mask, where)
        _release(lanes, WARP_SIZE)


def turns(lanes: list[Lane]) -> Iterator[Lane]:
    """Each thread as its turn comes, until all have ended. It runs until it waits or pauses."""
    warps = [lanes[first : first + WARP_SIZE] for first in range(0, len(lanes), WARP_SIZE)]
    while live := [lane for warp in warps for lane in warp]:
        if all(lane.meeting is BARRIER for lane in live):
            _release(live, len(lanes))
        for warp in warps:
            yield from (lane for lane in warp if not lane.meeting)
            warp[:] = [lane for lane in warp if not lane.is_finished]
            _settle(warp)
