"""Writes LLVM IR as text. One definition of an operation serves scalars and warp-wide vectors."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_cudagrader.device.emulator.runtime.layout import LANES

FLOAT_BITS = {"float": 32, "double": 64}
FLOAT_TYPES = {32: "float", 64: "double"}
# The arguments of llvm.set.rounding.
ROUNDING = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}


def vector(element: str) -> str:
    return f"<{LANES} x {element}>"


@dataclass(frozen=True, eq=False)
class Value:
    """An LLVM value: a vector with one element per lane if `wide`, else one scalar for all lanes.

    Its operators and methods emit instructions into `code`.
    """

    code: "Code"
    name: str
    element: str
    wide: bool = False

    @property
    def type(self) -> str:
        return vector(self.element) if self.wide else self.element

    @property
    def is_float(self) -> bool:
        return self.element in FLOAT_BITS

    @property
    def bits(self) -> int:
        return FLOAT_BITS.get(self.element) or int(self.element[1:])

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, number: "Value | float") -> "Value":
        """A number as a constant of this value's element type. A `Value` is returned unchanged."""
        return number if isinstance(number, Value) else self.code.constant(number, self.element)

    def apply(self, operation: str, other: "Value | float", result: str = "") -> "Value":
        a, b = self.code.matched(self, self.like(other))
        return self.code.value(f"{operation} {a}, {b.name}", result or a.element, a.wide)

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply("fadd" if self.is_float else "add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.apply("fdiv", other)

    def __and__(self, other: "Value | int") -> "Value":
        return self.apply("and", other)

    def __or__(self, other: "Value | int") -> "Value":
        return self.apply("or", other)

    def __xor__(self, other: "Value | int") -> "Value":
        return self.apply("xor", other)

    def __lshift__(self, other: "Value | int") -> "Value":
        return self.apply("shl", other)

    def __rshift__(self, other: "Value | int") -> "Value":
        return self.apply("lshr", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        if self.is_float:
            return self.code.value(f"fneg {self}", self.element, self.wide)
        return self.like(0) - self

    def compare(self, predicate: str, other: "Value | float") -> "Value":
        return self.apply(f"{'fcmp' if self.is_float else 'icmp'} {predicate}", other, "i1")

    def select(self, yes: "Value | float", no: "Value | float") -> "Value":
        model = yes if isinstance(yes, Value) else no
        assert isinstance(model, Value)
        a, b = self.code.matched(model.like(yes), model.like(no))
        if self.wide:
            a, b = self.code.widened(a), self.code.widened(b)
        return self.code.value(f"select {self}, {a}, {b}", a.element, a.wide)

    def cast(self, operation: str, element: str) -> "Value":
        target = vector(element) if self.wide else element
        return self.code.value(f"{operation} {self} to {target}", element, self.wide)

    def resize(self, bits: int, signed: bool = False) -> "Value":
        if bits == self.bits:
            return self
        if self.is_float:
            return self.cast("fptrunc" if bits < self.bits else "fpext", FLOAT_TYPES[bits])
        return self.cast("trunc" if bits < self.bits else "sext" if signed else "zext", f"i{bits}")

    def as_integer(self) -> "Value":
        return self.cast("bitcast", f"i{self.bits}") if self.is_float else self

    def as_float(self) -> "Value":
        return self.cast("bitcast", FLOAT_TYPES[self.bits])

    def intrinsic(self, name: str, *others: "Value | float", flag: bool = False) -> "Value":
        """Call `llvm.<name>`. `flag` appends the `i1 false` that says no input is poison."""
        values = self.code.matched(self, *map(self.like, others))
        suffix = (
            ("v32" if values[0].wide else "") + ("f" if self.is_float else "i") + str(self.bits)
        )
        extra = [self.code.constant(0, "i1")] if flag else []
        return self.code.call(
            f"llvm.{name}.{suffix}", self.element, values[0].wide, *values, *extra
        )

    def as_mask(self) -> "Value":
        """A predicate as one bit per lane."""
        if self.wide:
            return self.code.value(f"bitcast {self} to i32", "i32")
        return self.resize(32, signed=True)

    def as_lanes(self) -> "Value":
        """A mask of one bit per lane as a vector of predicates: the inverse of `as_mask`."""
        return self.code.value(f"bitcast {self} to {vector('i1')}", "i1", True)


class Code:
    """The body of one LLVM function, and the module-level definitions that it needs."""

    def __init__(self, definitions: dict[str, str] | None = None) -> None:
        self.definitions = {} if definitions is None else definitions
        self.lines: list[str] = []
        self._splats: dict[str, Value] = {}

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def label(self, name: str) -> None:
        self._splats.clear()
        self.emit(f"{name}:")

    @contextmanager
    def aside(self, name: str, then: str) -> Iterator[None]:
        """Emit a basic block that may be skipped, and that leads on to the block `then`."""
        splats = dict(self._splats)
        self.emit(f"{name}:")
        yield
        self.emit(f"br label %{then}\n{then}:")
        self._splats = splats

    def value(self, expression: str, element: str, wide: bool = False) -> Value:
        name = f"%v{len(self.lines)}"
        self.emit(f"{name} = {expression}")
        return Value(self, name, element, wide)

    def constant(self, number: float, element: str) -> Value:
        if element in FLOAT_BITS:
            return Value(self, "0x" + struct.pack(">d", number).hex(), element)
        half = 1 << int(element[1:]) - 1
        return Value(self, str((int(number) + half) % (2 * half) - half), element)

    def widened(self, value: Value) -> Value:
        """The value as a vector, with a scalar repeated in every lane."""
        if value.wide:
            return value
        if not value.name.startswith("%"):
            return Value(self, f"splat ({value})", value.element, True)
        if value.name not in self._splats:
            type_ = vector(value.element)
            one = self.value(f"insertelement {type_} poison, {value}, i32 0", value.element, True)
            spread = f"shufflevector {one}, {type_} poison, {vector('i32')} zeroinitializer"
            self._splats[value.name] = self.value(spread, value.element, True)
        return self._splats[value.name]

    def matched(self, *values: Value) -> list[Value]:
        """The values, all widened if any of them is a vector."""
        wide = any(value.wide for value in values)
        return [self.widened(value) if wide else value for value in values]

    def call(self, name: str, element: str, wide: bool, *arguments: Value) -> Value:
        result = vector(element) if wide else element
        parameters = ", ".join(argument.type for argument in arguments)
        self.definitions.setdefault(name, f"declare {result} @{name}({parameters})")
        return self.value(f"call {result} @{name}({', '.join(map(str, arguments))})", element, wide)

    def pointer(self, base: str, offset: int) -> str:
        return self.value(f"getelementptr i8, ptr {base}, i64 {offset}", "ptr").name

    def load(self, base: str, offset: int, element: str, wide: bool = False) -> Value:
        type_ = vector(element) if wide else element
        return self.value(f"load {type_}, ptr {self.pointer(base, offset)}, align 1", element, wide)

    def store(self, value: Value, base: str, offset: int) -> None:
        self.emit(f"store {value}, ptr {self.pointer(base, offset)}, align 1")

    def per_lane(
        self, key: str, function: Callable[..., Value], *arguments: Value, rounding: str = "rn"
    ) -> Value:
        """Apply a scalar function to each active lane, out of line.

        For operations that LLVM would otherwise unroll 32 times, or that need a rounding mode.
        """
        name = ".".join(["lane", key, rounding, *(argument.element for argument in arguments)])
        if name not in self.definitions:
            self._define_per_lane(name, function, [a.element for a in arguments], rounding)
        element = self.definitions[name].split()[2]
        if not any(argument.wide for argument in arguments):
            return self.call(name, element, False, *arguments)
        for k, argument in enumerate(arguments):
            self.store(self.widened(argument), "%scratch", k * LANES * 8)
        self.emit(f"call void @{name}.all(ptr %scratch, i32 %mask)")
        return self.load("%scratch", len(arguments) * LANES * 8, element, True)

    def _define_per_lane(
        self, name: str, function: Callable[..., Value], elements: list[str], rounding: str
    ) -> None:
        """Define the scalar function `name`, and `name.all`, which loops over the active lanes."""

        def define(name: str, body: Callable[..., Value]) -> str:
            code = Code(self.definitions)
            parameters = [Value(code, f"%p{k}", element) for k, element in enumerate(elements)]
            result = body(*parameters)
            head = f"define internal {result.type} @{name}({', '.join(map(str, parameters))}) {{"
            self.definitions[name] = "\n".join([head, *code.lines, f"ret {result}", "}"])
            return result.type

        def with_rounding(*parameters: Value) -> Value:
            # The call keeps the arithmetic between the two changes of mode.
            code, element = parameters[0].code, define(f"{name}.inner", function)
            code.definitions["llvm.set.rounding"] = "declare void @llvm.set.rounding(i32)"
            code.emit(f"call void @llvm.set.rounding(i32 {ROUNDING[rounding]})")
            result = code.call(f"{name}.inner", element, False, *parameters)
            code.emit(f"call void @llvm.set.rounding(i32 {ROUNDING['rn']})")
            return result

        result = define(name, function if rounding == "rn" else with_rounding)
        loop = Code(self.definitions)
        lane = Value(loop, "%rest", "i32").intrinsic("cttz", flag=True)
        slots = [
            loop.value(f"getelementptr {e}, ptr {loop.pointer('%s', k * LANES * 8)}, {lane}", "ptr")
            for k, e in enumerate([*elements, result])
        ]
        inputs = [loop.load(slot.name, 0, e) for slot, e in zip(slots, elements, strict=False)]
        loop.store(loop.call(name, result, False, *inputs), slots[-1].name, 0)
        self.definitions[f"{name}.all"] = "\n".join(
            [
                f"define internal void @{name}.all(ptr %s, i32 %mask) {{",
                "start:\nbr label %loop\nloop:",
                "%rest = phi i32 [%mask, %start], [%next, %loop]",
                *loop.lines,
                "%less = sub i32 %rest, 1\n%next = and i32 %rest, %less",
                "%more = icmp ne i32 %next, 0\nbr i1 %more, label %loop, label %done",
                "done:\nret void\n}",
            ]
        )
