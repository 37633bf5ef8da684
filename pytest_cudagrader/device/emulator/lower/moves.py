"""Copies between registers, and parameters, which linking has turned into registers."""

from functools import reduce

from pytest_cudagrader.device.emulator.lower.ir import Value
from pytest_cudagrader.device.emulator.lower.step import Family, Step
from pytest_cudagrader.device.emulator.ptx.syntax import Group, Immediate, Symbol
from pytest_cudagrader.device.emulator.runtime import layout

family = Family()


def part_bits(step: Step, group: Group) -> int:
    if len(group.items) not in (1, 2, 4) or step.bits < 8 * len(group.items):
        raise step.malformed()
    return step.bits // len(group.items)


@family("mov")
def move(step: Step) -> None:
    match step.targets, step.sources:
        case (Group(items) as group,), _:
            bits, whole = part_bits(step, group), step.same_type_operands(1)[0].as_integer()
            for k, target in enumerate(items):
                step.set_result((whole >> k * bits).resize(bits), target)
        case _, (Group(items) as group,):
            bits = part_bits(step, group)
            parts = [step.read(item, f"b{bits}").resize(step.bits) for item in items]
            step.set_result(
                reduce(Value.__or__, (part << k * bits for k, part in enumerate(parts)))
            )
        case _:
            step.set_result(step.same_type_operands(1)[0])


@family("cvta")
def convert_address(step: Step) -> None:
    """Convert an address to or from generic: a copy, as all memories share one address space."""
    step.flag("to")
    step.required("global", "shared", "local", "const")
    step.set_result(step.same_type_operands(1)[0])


@family("argument")
def kernel_argument(step: Step) -> None:
    match step.sources:
        case (Symbol(name, offset),) if (
            0 <= offset <= step.scope.arguments.get(name, (0, 0))[1] - max(step.bits // 8, 1)
        ):
            start = step.scope.arguments[name][0]
        case _:
            raise step.malformed()
    arguments = step.code.load("%launch", layout.Launch.parameters.offset, "ptr")
    value = step.code.load(arguments.name, start + offset, f"i{max(step.bits, 8)}")
    step.set_result(value.resize(step.bits), signed=step.signed)


def shift_of(step: Step) -> int:
    shift = step.sources[-1]
    if not isinstance(shift, Immediate) or not 0 <= shift.value < 64:
        raise step.malformed()
    return shift.value


@family("extract")
def read_parameter(step: Step) -> None:
    word, _ = step.operands("b64", "b64")
    step.set_result((word >> shift_of(step)).resize(step.bits), signed=step.signed)


@family("insert")
def write_parameter(step: Step) -> None:
    word, value, _ = step.operands("b64", step.type, "b64")
    kept = word & ~((1 << step.bits) - 1 << shift_of(step))
    step.set_result(kept | value.as_integer().resize(64) << shift_of(step))
    step.undefined = step.undefined_in(step.sources[1])
