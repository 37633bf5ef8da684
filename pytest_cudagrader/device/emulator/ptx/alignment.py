"""Works out each register's value modulo 16 (the widest access), to prove addresses aligned."""

from collections.abc import Mapping
from math import gcd
from typing import NamedTuple

from pytest_cudagrader.device.emulator.ptx import syntax
from pytest_cudagrader.device.emulator.ptx.syntax import Immediate, Instruction, Operand, Register

WIDEST = 16
MAX_PASSES = 20


class Residue(NamedTuple):
    """A value that leaves `rest` when divided by `modulus`."""

    modulus: int
    rest: int

    @classmethod
    def of(cls, rest: int, *moduli: int) -> "Residue":
        modulus = gcd(WIDEST, *moduli)
        return cls(modulus, rest % modulus)

    def plus(self, other: "Residue", sign: int = 1) -> "Residue":
        return self.of(self.rest + sign * other.rest, self.modulus, other.modulus)

    def times(self, other: "Residue") -> "Residue":
        (m, r), (n, s) = self, other
        return self.of(r * s, m * n, m * s, n * r)

    def either(self, other: "Residue") -> "Residue":
        """What is known of a value that may be this one or `other`."""
        return self.of(self.rest, self.modulus, other.modulus, self.rest - other.rest)


UNKNOWN = Residue(1, 0)


def _result(instruction: Instruction, values: list[Residue]) -> Residue:
    if any("f" in type_ for type_ in instruction.types) or {"hi", "sat"} & {*instruction.modifiers}:
        return UNKNOWN
    match instruction.opcode, values:
        case "mov" | "cvt" | "cvta", [a]:
            return a
        case "add" | "sub", [a, b]:
            return a.plus(b, 1 if instruction.opcode == "add" else -1)
        case "mul", [a, b]:
            return a.times(b)
        case "mad", [a, b, c]:
            return a.times(b).plus(c)
        case "shl", [a, _] if isinstance(amount := instruction.sources[1], Immediate):
            return a.times(Residue.of(1 << min(abs(amount.value), 4)))
        case "and", [a, b]:
            return Residue(max(gcd(*a), gcd(*b)), 0)
        case "or", [a, b]:
            return Residue.of(a.rest | b.rest, a.modulus, b.modulus)
        case "selp", [a, b, _]:
            return a.either(b)
    return UNKNOWN


class Alignment:
    """The residue of each register, found by passing over the instructions until none changes.

    `symbols` has the addresses of the variables whose place the assembler knows.
    """

    def __init__(self, instructions: list[Instruction], symbols: Mapping[str, int]) -> None:
        self._symbols = symbols
        self._known: dict[Register, Residue] = {}
        for _ in range(MAX_PASSES):
            before = dict(self._known)
            for instruction in instructions:
                result = _result(instruction, [self.of(source) for source in instruction.sources])
                targets = syntax.registers(instruction.targets)
                for target in targets:
                    value = result if len(targets) == 1 else UNKNOWN
                    self._known[target] = self._known.get(target, value).either(value)
            if before == self._known:
                return
        self._known = {}

    def of(self, operand: Operand) -> Residue:
        if isinstance(operand, Register):
            return self._known.get(operand, UNKNOWN)
        if isinstance(operand, syntax.Symbol) and operand.name in self._symbols:
            return Residue.of(self._symbols[operand.name] + operand.offset)
        return Residue.of(operand.value) if isinstance(operand, Immediate) else UNKNOWN
