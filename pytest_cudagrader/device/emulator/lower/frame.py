"""A warp's registers: SSA values within a basic block, and slots in its frame between blocks.

Beside a register's value goes the mask of lanes in which that value is undefined, because it comes
from memory that nothing wrote. `runtime.undefined` says what becomes of such values.
"""

from collections.abc import Set

from pytest_cudagrader.device.emulator.lower.ir import Code, Value
from pytest_cudagrader.device.emulator.ptx.dataflow import Dataflow
from pytest_cudagrader.device.emulator.ptx.syntax import Register
from pytest_cudagrader.device.emulator.runtime.layout import LANES
from pytest_cudagrader.system.errors import MalformedPtx


class Frame:
    """Lays out a warp's registers in memory, and emits the code that reads and writes them.

    Kernel code has `%frame`, `%mask` (the active lanes) and `%out`, where results go. `%out` is the
    frame itself when every live lane is active. Otherwise `%out` is a second copy, from which the
    active lanes are merged in: the common case then needs no masking at all.

    A `warp_uniform` register is stored for each lane, but is read as a scalar from the first active
    lane, `%lane`.
    """

    def __init__(self, code: Code, dataflow: Dataflow, warp_uniform: Set[Register]) -> None:
        self._code, self._dataflow, self._warp_uniform = code, dataflow, warp_uniform
        self._max_bits: dict[Register, int | None] = {}
        self._slots: dict[Register, int] = {}
        self.size = 0
        for register in dataflow.persistent:
            self._slots[register] = self.size + LANES
            is_vector = register.bits > 1 and register not in dataflow.uniform
            lane_bytes = register.bits // 8 if is_vector else 1
            self.size += LANES + lane_bytes * LANES
        self._values: dict[Register, Value] = {}
        self._undefined: dict[Register, Value | None] = {}
        self._changed: dict[Register, None] = {}

    def place_of(self, register: Register) -> tuple[int, int]:
        """A register's offset, and its bytes in each lane. A predicate has 0: it is one mask."""
        return self._slots[register], register.bits // 8

    def read(self, register: Register) -> Value:
        if register not in self._values:
            if not register.bits:
                raise MalformedPtx("the PTX reads the placeholder _")
            self._values[register] = self._load(register)
        return self._values[register]

    def _load(self, register: Register) -> Value:
        code, slot, element = self._code, self._slots[register], f"i{register.bits}"
        is_warp_uniform = register in self._warp_uniform
        wide = register not in self._dataflow.uniform and not is_warp_uniform
        if register.bits == 1:
            mask = code.load("%frame", slot, "i32")
            if wide:
                return mask.as_lanes()
            return (mask & Value(code, "%mask", "i32")).compare("ne", 0)
        base = "%frame"
        if is_warp_uniform:
            base = code.pure(f"getelementptr {element}, ptr %frame, i64 %lane", "ptr").name
        return code.load(base, slot, element, wide).with_max_bits(self._max_bits.get(register))

    def undefined(self, register: Register) -> Value | None:
        """The mask of lanes in which the register is undefined, or None if there can be none."""
        if register not in self._dataflow.maybe_undefined or not register.bits:
            return None
        if register not in self._undefined:
            self._undefined[register] = self._code.load("%frame", self._slots[register] - 4, "i32")
        return self._undefined[register]

    def write(self, register: Register, value: Value, undefined: Value | None) -> None:
        if value.wide and (register in self._dataflow.uniform or register in self._warp_uniform):
            raise MalformedPtx(f"{register.name[:40]} does not hold what it is declared to")
        self._values[register], self._undefined[register] = value, undefined
        if register in self._slots:
            self._changed[register] = None
            if self._dataflow.sole_definition(register):
                self._max_bits[register] = value.max_bits

    def end_block(self, label: str) -> None:
        """Emit the stores that keep a basic block's changed registers for later blocks."""
        code, merges = self._code, []
        for register in self._changed:
            slot, value = self._slots[register], self._values[register]
            if register in self._dataflow.uniform:
                code.store(value.as_mask() if register.bits == 1 else value, "%frame", slot)
            elif register.bits == 1:
                self._merge_mask(value.as_mask(), slot)
            else:
                code.store(code.widened(value), "%out", slot)
                merges.append((register.bits, slot))
            if register in self._dataflow.maybe_undefined:
                self._merge_mask(self._undefined[register] or code.constant(0, "i32"), slot - 4)
        if merges:
            code.emit(f"br i1 %whole, label %{label}.merged, label %{label}.merge")
            code.label(f"{label}.merge")
            for bits, slot in merges:
                code.emit(f"call void @{self._merger(bits)}(ptr %frame, i64 {slot}, i32 %mask)")
            code.emit(f"br label %{label}.merged")
            code.label(f"{label}.merged")
        self._values, self._undefined, self._changed = {}, {}, {}

    def _merge_mask(self, new: Value, slot: int) -> None:
        old = self._code.load("%frame", slot, "i32")
        self._code.store(old ^ (old ^ new) & Value(self._code, "%mask", "i32"), "%frame", slot)

    def _merger(self, bits: int) -> str:
        """The name of an IR function that merges a register's active lanes into the frame."""
        name = f"merge{bits}"
        if name not in self._code.definitions:
            code = Code()
            slot = code.value("getelementptr i8, ptr %frame, i64 %slot", "ptr").name
            old, new = (code.load(slot, copy, f"i{bits}", True) for copy in (0, self.size))
            code.store(Value(code, "%mask", "i32").as_lanes().select(new, old), slot, 0)
            head = f"define internal void @{name}(ptr %frame, i64 %slot, i32 %mask) {{"
            self._code.definitions[name] = "\n".join([head, *code.lines, "ret void", "}"])
        return name
