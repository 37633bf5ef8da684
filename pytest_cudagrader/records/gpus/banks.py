"""The bank model of shared memory: how many wavefronts a request takes.

The grader's advice calls these functions as Python, and the emulator's runtime compiles them with
numba. So they use only integers, and allocate nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pytest_cudagrader.records.trace import BANK_ROW_BYTES, WARP_SIZE


class Pattern(NamedTuple):
    """A request's addresses. The runtime passes its `layout.Site`, which has the same fields."""

    request_size: int  # The bytes for each lane.
    lanes: int  # A mask of the active lanes.
    active: int  # Their number.
    delta: Sequence[int]  # Each lane's distance from a start address.
    order: Sequence[int]  # The active lanes, sorted by address.


def deepest_bank(pattern: Pattern, start: int, lanes: int) -> int:
    """The most distinct words that `lanes` ask of one bank."""
    word = max(pattern.request_size, 4)
    banks, depth = BANK_ROW_BYTES // word, 0
    while lanes:
        taken = previous = 0
        for k in range(pattern.active):
            lane = pattern.order[k]
            if lanes >> lane & 1:
                index = (start + pattern.delta[lane]) // word
                if index == previous or not taken >> (index & banks - 1) & 1:
                    taken |= 1 << (index & banks - 1)
                    lanes &= ~(1 << lane)
                    previous = index
        depth += 1
    return depth


def shares_with_partner(pattern: Pattern, distance: int) -> bool:
    """Whether every two active lanes `k` and `k ^ distance` use the same address."""
    for lane in range(WARP_SIZE):
        partner = lane ^ distance
        both_active = pattern.lanes >> lane & pattern.lanes >> partner & 1
        if both_active and pattern.delta[lane] != pattern.delta[partner]:
            return False
    return True


def wavefronts(pattern: Pattern, start: int, is_load: bool) -> tuple[int, int]:
    """A request's wavefronts, and the fewest that its lanes could take.

    A wavefront carries 128 bytes, so wide accesses are served a half or quarter warp at a time. Two
    such groups share one wavefront in a load where lanes pair up on their addresses. Measured on an
    H100: tests/data/h100/more_programs/shared_patterns.py.
    """
    group, cost = min(BANK_ROW_BYTES // pattern.request_size, WARP_SIZE), 0
    paired = shares_with_partner(pattern, 1) or shares_with_partner(pattern, 2)
    for first in range(0, WARP_SIZE, 2 * group):
        low = pattern.lanes & (1 << group) - 1 << first
        high = pattern.lanes & (1 << group) - 1 << first + group if group < WARP_SIZE else 0
        both = deepest_bank(pattern, start, low) + deepest_bank(pattern, start, high)
        if both == 2 and paired and is_load:
            both = deepest_bank(pattern, start, low | high)
        cost += both
    return cost, min(cost, (pattern.active + group - 1) // group)
