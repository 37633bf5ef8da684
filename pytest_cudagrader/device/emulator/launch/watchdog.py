"""Stops a launch as soon as one of its threads is proven to loop for ever."""

from collections.abc import Mapping

from pytest_cudagrader.device.emulator.launch.block_tables import Tables
from pytest_cudagrader.device.emulator.memory.regions import address_of
from pytest_cudagrader.device.emulator.ptx.syntax import Register
from pytest_cudagrader.device.emulator.runtime.layout import Block, Launch, Status, Warp
from pytest_cudagrader.records.places import Location

# Checks are INTERVAL warp instructions apart, or 1/32 of the block's total so far if that is more.
INTERVAL, INTERVAL_DIVISOR = 100_000, 32


class Watchdog:
    """Periodically checks a warp of a long-running block, at the end of the warp's time slice.

    A thread loops for ever if its loop has no exit, or if it returns to a basic block with the same
    values in all registers that control the loop. A block is also stopped in a `suspect` loop, one
    in which an earlier case timed out, once the block alone has used that case's whole budget.
    """

    def __init__(self, tables: Tables, suspect: Mapping[Location, int]) -> None:
        self._tables, self._suspect, self._state = tables, suspect, Launch.at(tables.launch)
        self._serial, self._since = 0, 0
        self._seen: set[tuple[int, ...]] = set()

    def _value(self, warp: Warp, lane: int, register: Register) -> int:
        place, width = self._tables.kernel.place_of(register)
        start = warp.frame - address_of(self._tables.frames) + place + lane * width
        word = int.from_bytes(self._tables.frames[start : start + (width or 4)].tobytes(), "little")
        return word if width else word >> lane & 1

    def _is_endless(self, warp: Warp) -> bool:
        loops, block = self._tables.kernel.loops, warp.last_block
        nest, lanes = loops.nest_of(block), warp.last_lanes & warp.live
        if nest and loops.has_no_exit(block):
            return True
        if not nest or nest.control_registers is None or not lanes:
            return False
        lane = (lanes & -lanes).bit_length() - 1
        values = (self._value(warp, lane, register) for register in nest.control_registers)
        state = warp.block, warp.index, lane, block, *values
        is_repeat = state in self._seen
        self._seen.add(state)
        return is_repeat

    def examine(self, warp: Warp) -> int:
        """Check a warp, and return the instruction count at which to check again."""
        executed, serial = self._state.executed, Block.at(self._tables.blocks).serial
        if serial != self._serial:
            self._serial, self._since, self._seen = serial, executed, set()
        spent = executed - self._since
        if self._is_endless(warp):
            self._state.status = Status.ENDLESS
        elif self._suspect and spent > self._suspect.get(stuck_at(self._tables, warp), spent):
            self._state.status = Status.OUT_OF_BUDGET
        return executed + max(INTERVAL, spent // INTERVAL_DIVISOR)


def stuck_at(tables: Tables, warp: Warp) -> Location:
    """The line of the loop that a warp is in."""
    return tables.kernel.loops.line_of(warp.last_block, tables.counts[:, 0].tolist())
