"""The simulator's barriers, shuffles and votes.

They follow the PTX ISA's `bar`, `shfl.sync`, `vote.sync` and `match.sync`.
"""

import sys
import traceback
from collections.abc import Iterable
from typing import Any

import numpy as np

from pytest_cudagrader.records.trace import POISON, WARP_SIZE
from pytest_cudagrader.submission.python.blame import acts_for_student
from pytest_cudagrader.submission.python.origins import is_ours
from pytest_cudagrader.submission.simulator.integers import WIDENED
from pytest_cudagrader.submission.simulator.lanes import BARRIER, SyncPoint, report_mask
from pytest_cudagrader.submission.simulator.logs import expression_at
from pytest_cudagrader.submission.simulator.threads import current

ALL_LANES = (1 << WARP_SIZE) - 1
GARBAGE = int.from_bytes(bytes([POISON] * 4), signed=True)


def _at_barrier(value: Any = None) -> Any:
    thread = current()
    thread.log.barriers += 1
    return thread.wait_at(BARRIER, value).values()


@acts_for_student
def _gather(name: str, mask: int, value: Any = None) -> dict[int, Any]:
    """The value of each lane that takes part in the collective that the caller's caller makes."""
    thread, mask = current(), int(mask) & ALL_LANES
    lane = thread.lane
    lane.where = expression_at(sys._getframe(2)).where
    if not mask >> lane.in_warp & 1:
        report_mask("caller-not-in-mask", lane, mask, lane.where)
    values: dict[int, Any] = thread.wait_at(SyncPoint(name, mask), value)
    return values


def _from_lane(values: dict[int, Any], source: int) -> Any:
    """A shuffle's result: the lane's own value if `source` is out of range, garbage if absent."""
    own = values[current().lane.in_warp]
    if not 0 <= source < WARP_SIZE:
        return own
    return values[source] if source in values else np.array(GARBAGE).astype(np.result_type(own))[()]


def _lane_bits(operand: int) -> int:
    return int(operand) % WARP_SIZE


def _as_mask(lanes: Iterable[int]) -> Any:
    """The mask of these lanes. numba types it as an int32, so lane 31 makes it negative."""
    mask = sum(1 << lane for lane in lanes)
    return WIDENED[4](mask - (mask >> 31 << 32))


def _same_bits(one: Any, other: Any) -> bool:
    """Whether two numbers have the same bits, which tells 0.0 from -0.0 and matches NaNs."""
    return bool(one == other and np.signbit(one) == np.signbit(other)) or (
        one != one and other != other
    )


@acts_for_student
class Collectives:
    """The methods that replace those of `FakeCUDAModule` (simulator/kernelapi.py)."""

    def syncthreads(self) -> None:
        _at_barrier()

    def syncthreads_count(self, predicate: Any) -> int:
        return sum(_at_barrier(bool(predicate)))

    def syncthreads_and(self, predicate: Any) -> int:
        return int(all(_at_barrier(bool(predicate))))

    def syncthreads_or(self, predicate: Any) -> int:
        return int(any(_at_barrier(bool(predicate))))

    def syncwarp(self, mask: int = ALL_LANES) -> None:
        _gather("syncwarp", mask)

    def shfl_sync(self, membermask: int, value: Any, src_lane: int) -> Any:
        return _from_lane(_gather("shfl", membermask, value), _lane_bits(src_lane))

    def shfl_up_sync(self, membermask: int, value: Any, delta: int) -> Any:
        source = current().lane.in_warp - _lane_bits(delta)
        return _from_lane(_gather("shfl_up", membermask, value), source)

    def shfl_down_sync(self, membermask: int, value: Any, delta: int) -> Any:
        source = current().lane.in_warp + _lane_bits(delta)
        return _from_lane(_gather("shfl_down", membermask, value), source)

    def shfl_xor_sync(self, membermask: int, value: Any, lane_mask: int) -> Any:
        source = current().lane.in_warp ^ _lane_bits(lane_mask)
        return _from_lane(_gather("shfl_xor", membermask, value), source)

    def all_sync(self, mask: int, predicate: Any) -> bool:
        return all(_gather("all", mask, predicate).values())

    def any_sync(self, mask: int, predicate: Any) -> bool:
        return any(_gather("any", mask, predicate).values())

    def eq_sync(self, mask: int, predicate: Any) -> bool:
        return len(set(_gather("eq", mask, bool(predicate)).values())) == 1

    def ballot_sync(self, mask: int, predicate: Any) -> Any:
        votes = _gather("ballot", mask, predicate)
        return _as_mask(lane for lane, vote in votes.items() if vote)

    def match_any_sync(self, mask: int, value: Any) -> Any:
        values = _gather("match_any", mask, value)
        return _as_mask(lane for lane, other in values.items() if _same_bits(value, other))

    def match_all_sync(self, mask: int, value: Any) -> tuple[Any, bool]:
        values = _gather("match_all", mask, value)
        agree = all(_same_bits(value, other) for other in values.values())
        return _as_mask(values if agree else ()), agree

    def activemask(self) -> Any:
        stack = traceback.walk_stack(sys._getframe(1))
        lines = [line for frame, line in stack if not is_ours(frame.f_code.co_filename)]
        lanes = current().wait_at(SyncPoint("activemask", path=tuple(reversed(lines))))
        return WIDENED[4](_as_mask(lanes) & ALL_LANES)

    def lanemask_lt(self) -> Any:
        return _as_mask(range(current().lane.in_warp))

    def nanosleep(self, _: int) -> None:
        current().pause()
