"""Tracks happens-before through fences and atomics, for the kernels that have fences.

A fence followed by an atomic write is a release, and covers the accesses made before the fence (PTX
ISA, "Release and Acquire Patterns"). An atomic read acquires every release made at its location;
unlike PTX, we do not require a fence after the read. What a thread has acquired is a set of
releases, kept as the bits of an integer. Stamps are as in `runtime.layout`.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from pytest_cudagrader.device.emulator.runtime.layout import LANES, SERIAL_SHIFT, THREAD_BITS

THREADS = 1 << THREAD_BITS


@dataclass(frozen=True)
class Moment:
    """A point in one thread's run.

    The epochs are the stamps of the block's last barrier and of the warp's last barrier.
    """

    serial: int
    thread: int
    stamp: int
    block_epoch: int
    warp_epoch: int


@dataclass(frozen=True)
class Fence:
    """A fence, as the stamps below which it covers accesses by its thread, warp and block."""

    thread: int = 0
    warp: int = 0
    block: int = 0
    whole_device: bool = False


@dataclass
class Team:
    """The ordering state of a warp or a block.

    What one member acquires or fences reaches all members at the next epoch.
    """

    epoch: int = 0
    acquired: int = 0
    acquired_next: int = 0
    fence: Fence = Fence()
    fence_next: Fence = Fence()

    def at(self, epoch: int) -> "Team":
        if epoch > self.epoch:
            self.epoch, self.acquired, self.fence = epoch, self.acquired_next, self.fence_next
        return self


@dataclass
class Thread:
    """One thread's acquired releases, latest fence, and latest release with its fences."""

    acquired: int = 0
    fence: Fence = Fence()
    release: tuple[tuple[Fence, ...], int] | None = None


@dataclass
class Resident:
    """The ordering state of one running block, with that of its warps and threads."""

    serial: int
    block: Team = field(default_factory=Team)
    warps: dict[int, Team] = field(default_factory=lambda: defaultdict(Team))
    threads: dict[int, Thread] = field(default_factory=lambda: defaultdict(Thread))


class Ordering:
    """The releases and acquisitions of one launch, which the race checker consults."""

    def __init__(self, resident_blocks: int) -> None:
        self._residents: list[Resident | None] = [None] * resident_blocks
        self._locations: dict[tuple[int, int], int] = defaultdict(int)
        # For an owner of accesses: (release, stamp below which it covers them, device-wide).
        self._covers: dict[tuple[str, int, int], list[tuple[int, int, bool]]] = defaultdict(list)
        self._releases = 0

    def _state(self, now: Moment) -> tuple[Thread, Team, Team]:
        slot = now.serial % len(self._residents)
        resident = self._residents[slot]
        if resident is None or resident.serial != now.serial:
            resident = self._residents[slot] = Resident(now.serial)
        warp = resident.warps[now.thread // LANES].at(now.warp_epoch)
        return resident.threads[now.thread], warp, resident.block.at(now.block_epoch)

    def fence(self, now: Moment, whole_device: bool) -> None:
        thread, warp, block = self._state(now)
        fence = Fence(now.stamp, now.warp_epoch, now.block_epoch, whole_device)
        thread.fence = warp.fence_next = block.fence_next = fence

    def synchronise(self, now: Moment, address: int, reads: bool, writes: bool) -> None:
        """Note an atomic at `address`: a read acquires, and a write after a fence releases."""
        thread, warp, block = self._state(now)
        location = (now.serial if address < 1 << 32 else 0, address)
        known = thread.acquired | warp.acquired | block.acquired
        if reads and (released := self._locations.get(location, 0)):
            thread.acquired |= released
            warp.acquired_next |= released
            block.acquired_next |= released
        fences = thread.fence, warp.fence, block.fence
        if not writes or not any(fence.thread for fence in fences):
            return
        if thread.release is None or thread.release[0] != fences:
            thread.release = fences, self._new_release(now, *fences)
        release, wide = thread.release[1], any(fence.whole_device for fence in fences)
        atomics = self._covers["atomic", now.serial, now.thread]
        if atomics[-1:] != [(release, now.stamp + THREADS, wide)]:
            atomics.append((release, now.stamp + THREADS, wide))
        self._locations[location] |= known | 1 << release

    def _new_release(self, now: Moment, own: Fence, warp: Fence, block: Fence) -> int:
        """Number a new release, and record the accesses that its fences cover."""
        release, self._releases = self._releases, self._releases + 1
        for owner, number, limit, fence in (
            ("thread", now.thread, own.thread, own),
            ("warp", now.thread // LANES, own.warp, own),
            ("warp", now.thread // LANES, warp.thread, warp),
            ("block", 0, own.block, own),
            ("block", 0, block.thread, block),
        ):
            if limit > now.serial << SERIAL_SHIFT:
                self._covers[owner, now.serial, number].append((release, limit, fence.whole_device))
        return release

    def is_ordered(self, now: Moment, stamp: int, atomic: bool) -> bool:
        """Whether the access with this stamp happens before what the thread does now."""
        thread, warp, block = self._state(now)
        known = thread.acquired | warp.acquired | block.acquired
        serial, other = stamp >> SERIAL_SHIFT, stamp % THREADS
        owners = [("thread", serial, other), ("warp", serial, other // LANES), ("block", serial, 0)]
        return any(
            stamp < limit and (wide or serial == now.serial) and known >> release & 1
            for owner in owners + [("atomic", serial, other)] * atomic
            for release, limit, wide in reversed(self._covers.get(owner, ()))
        )
