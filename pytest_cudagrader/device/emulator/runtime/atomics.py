"""The arithmetic of atomic operations and of warp reductions."""

from typing import Any

import numpy as np

from pytest_cudagrader.device.emulator.runtime.layout import Atomic
from pytest_cudagrader.device.emulator.runtime.pointers import native

SIGN = -(1 << 63)


@native
def flush_subnormal(bits: Any) -> Any:
    return bits if bits & 0x7F800000 else bits & 0x80000000


@native
def add_floats(old: int, value: int, width: int, flush: int) -> Any:
    """Add two floats that are given as bits, flushing 32-bit subnormals to zero if `flush`.

    `atom.add.f32` flushes in global memory, but not in shared memory (PTX ISA, "atom").
    """
    if width == 8:
        return np.float64(np.int64(old).view(np.float64) + np.int64(value).view(np.float64)).view(
            np.int64
        )
    if flush:
        old, value = flush_subnormal(old), flush_subnormal(value)
    total = np.float32(np.uint32(old).view(np.float32) + np.uint32(value).view(np.float32))
    bits = np.int64(total.view(np.uint32))
    return flush_subnormal(bits) if flush else bits


@native
def widened(bits: Any, is_half: int) -> Any:
    """The bits of the float32 that equals a float16 or a bfloat16."""
    if not is_half:
        return bits << 16
    if bits & 0x7C00 == 0x7C00:
        return bits >> 15 << 31 | 0x7F800000 | (bits & 0x3FF) << 13
    scaled = np.uint32(bits >> 15 << 31 | (bits & 0x7FFF) << 13).view(np.float32)
    return np.int64(np.float32(scaled * np.float32(2.0**112)).view(np.uint32))


@native
def add_halves(old: int, value: int, is_half: int) -> int:
    """Add two pairs of float16 or bfloat16, given as bits. Rounding via float32 adds no error."""
    result, dropped = 0, 13 if is_half else 16
    for shift in (0, 16):
        one, other = old >> shift & 0xFFFF, value >> shift & 0xFFFF
        wide = add_floats(widened(one, is_half), widened(other, is_half), 4, 0)
        total = np.uint32(wide).view(np.float32)
        # After this scaling, a float32 has a float16's exponent bits, even for subnormals.
        bits = np.int64(np.float32(total * np.float32(2.0**-112 if is_half else 1)).view(np.uint32))
        size = bits & 0x7FFFFFFF
        rounded = size + (1 << dropped - 1) - 1 + (size >> dropped & 1) >> dropped
        narrow = min(rounded, 0x7C00 if is_half else 0x7F80) | bits >> 31 << 15
        result |= int(narrow if total == total else 0x7FFF) << shift
    return result


@native
def combine(operation: int, width: int, old: int, value: int, replacement: int) -> int:
    """The value that an integer atomic leaves in memory (PTX ISA, "atom").

    Operands are zero-extended, and only the low `width` bytes of the result count.
    """
    unused_bits = 64 - 8 * width
    below = old << unused_bits < value << unused_bits
    unsigned_below = old ^ SIGN < value ^ SIGN
    if operation == Atomic.ADD:
        return old + value
    if operation == Atomic.INC:
        return old + 1 if unsigned_below else 0
    if operation == Atomic.DEC:
        return value if old == 0 or value ^ SIGN < old ^ SIGN else old - 1
    if operation == Atomic.AND:
        return old & value
    if operation == Atomic.OR:
        return old | value
    if operation == Atomic.XOR:
        return old ^ value
    if operation == Atomic.MIN or operation == Atomic.MAX:
        return old if below == (operation == Atomic.MIN) else value
    if operation == Atomic.UNSIGNED_MIN or operation == Atomic.UNSIGNED_MAX:
        return old if unsigned_below == (operation == Atomic.UNSIGNED_MIN) else value
    if operation == Atomic.CAS:
        return replacement if old == value else old
    return old if operation == Atomic.READ else value
