"""The instruction that only a checked build has. `records.pipes.device_protocol` defines it."""

from pytest_cudagrader.device.emulator.lower.ir import Value
from pytest_cudagrader.device.emulator.lower.step import Family, Step, call_runtime
from pytest_cudagrader.device.emulator.ptx.syntax import Immediate
from pytest_cudagrader.device.emulator.runtime import layout
from pytest_cudagrader.device.emulator.runtime.layout import LANES, Action

family = Family()


@family("check")
def check(step: Step) -> None:
    """Compare each index with its extent, and call the runtime if any lane's is outside or wraps."""
    code, checks = step.code, step.scope.checks
    match step.sources:
        case (Immediate(number), *operands) if 0 <= number < len(checks):
            rules = checks[number].axes
        case _:
            raise step.malformed()
    if len(operands) != 2 * len(rules):
        raise step.malformed()
    values = [step.read(operand, "s64") for operand in operands]
    # A `raise` or a failed `assert` has no axes, and fails in every lane that reaches it.
    past, wraps = code.constant(not rules, "i1"), code.constant(0, "i1")
    for rule, index, extent in zip(rules, values[::2], values[1::2], strict=True):
        past |= index.compare("sge", extent)
        past |= index.compare("slt", 0 if rule == "refused" else -extent)
        if rule == "wraps":
            wraps |= index.compare("slt", 0)
    lanes = Value(code, "%mask", "i32")
    if step.undefined:
        lanes &= ~step.undefined
    masks = (wraps.as_mask() & lanes).resize(64) << LANES | (past.as_mask() & lanes).resize(64)
    site = step.add_site(Action.CHECK, number, offset=len(rules))
    code.emit(f"br {masks.compare('ne', 0)}, label %check{site}, label %checked{site}")
    with code.optional_block(f"check{site}", f"checked{site}"):
        for place, value in enumerate(values):
            start = layout.Launch.subscripts.offset + place * LANES * 8
            code.store(code.widened(value), "%launch", start)
        call_runtime(code, "check", site, masks)
