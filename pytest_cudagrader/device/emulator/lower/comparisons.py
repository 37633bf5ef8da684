"""Comparison and selection instructions."""

from pytest_cudagrader.device.emulator.lower import floats, halves
from pytest_cudagrader.device.emulator.lower.ir import FLOAT_TYPES, Value
from pytest_cudagrader.device.emulator.lower.step import Family, Step
from pytest_cudagrader.device.emulator.ptx.syntax import TYPE_BITS

family = Family()
ORDER = ("lt", "le", "gt", "ge")
FLOAT_TESTS = {
    **{name: "o" + name for name in ("eq", "ne", *ORDER)},
    **{name + "u": "u" + name for name in ("eq", "ne", *ORDER)},
    **{"num": "ord", "nan": "uno"},
}
UNSIGNED_TESTS = {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}


def outcomes(step: Step, type_: str) -> list[Value]:
    """The predicates that `set` or `setp` computes.

    Packed 16-bit floats give one for each half. Other types give the comparison, and its opposite
    if there is a second target.
    """
    logic = step.choice("and", "or", "xor")
    a, b, *third = step.operands(type_, type_, "pred") if logic else step.operands(type_, type_)
    if type_ in floats.TYPES:
        test, ftz = FLOAT_TESTS[step.required(*FLOAT_TESTS)], step.flag("ftz")
        pairs = zip(floats.components(a, type_, ftz), floats.components(b, type_, ftz), strict=True)
        results = [x.compare(test, y) for x, y in pairs]
    else:
        sign = "s" if type_[0] == "s" else "u"
        tests = {"eq": "eq", "ne": "ne", **{name: sign + name for name in ORDER}, **UNSIGNED_TESTS}
        results = [a.compare(tests[step.required(*tests)], b)]
    if len(results) == 1 and len(step.targets) == 2:
        results.append(~results[0])
    return [result.apply(logic, third[0]) if logic else result for result in results]


@family("setp")
def set_predicate(step: Step) -> None:
    for k, result in enumerate(outcomes(step, step.type)):
        step.set_result(result, k)


@family("set")
def set_value(step: Step) -> None:
    if len(step.types) != 2:
        raise step.unsupported()
    target, results = step.types[0], outcomes(step, step.types[1])
    bits = TYPE_BITS[target] // len(results)
    if target in ("f32", "f64"):
        one = step.code.constant(1.0, FLOAT_TYPES[TYPE_BITS[target]])
    elif target in floats.TYPES:
        fraction, bias = halves.FORMATS[target.removesuffix("x2")]
        one = step.code.constant(bias << fraction, "i16")
    elif bits >= 16:
        one = step.code.constant(-1, f"i{bits}")
    else:
        raise step.unsupported()
    if len(results) == 2 and one.bits != 16:
        raise step.unsupported()
    step.set_result(halves.pack([result.select(one, 0) for result in results]))


def choose(step: Step, condition: Value, yes: Value, no: Value) -> None:
    """Set the target to `yes` or `no`, by lane. Only the chosen operand has to be defined."""
    step.set_result(condition.select(yes, no))
    if step.undefined:
        zero, chosen = step.undefined.like(0), condition.as_mask()
        first, second, third = (step.undefined_in(source) or zero for source in step.sources)
        step.undefined = first & chosen | second & ~chosen | third


@family("selp")
def select(step: Step) -> None:
    yes, no, condition = step.operands(step.type, step.type, "pred")
    choose(step, condition, yes, no)


@family("slct")
def select_by_sign(step: Step) -> None:
    if step.types[1:] not in (["s32"], ["f32"]):
        raise step.unsupported()
    yes, no, sign = step.operands(step.types[0], *step.types)
    sign = floats.flush(sign) if sign.is_float and step.flag("ftz") else sign
    choose(step, sign.compare("oge" if sign.is_float else "sge", 0), yes, no)
