"""Compiles the runtime with numba, and writes its object code to standard output."""

import sys

import llvmlite.binding as llvm

from pytest_cudagrader.device.emulator.runtime import (
    access,
    clocks,
    counting,
    events,
    scheduler,
    trials,
    warps,
)
from pytest_cudagrader.device.emulator.runtime.library import target_machine

# Each takes a record's address and two integers, and returns an integer.
EXPORTS = {
    "cudagrader_price": counting.price_alone,
    "cudagrader_run": scheduler.run,
    "cudagrader_request": access.request,
    "cudagrader_check": trials.check,
    "cudagrader_charge": clocks.charge,
    "cudagrader_execute": warps.execute,
    "cudagrader_use_undefined": events.use_undefined,
}
# Adapts a C call to numba's calling convention. The runtime raises no exceptions.
WRAPPER = """
declare i32 @"{inner}"(ptr, ptr, ptr, i64, i64)
define i64 @{name}(ptr %record, i64 %a, i64 %b) {{
  %result = alloca i64
  %exception = alloca ptr
  call i32 @"{inner}"(ptr %result, ptr %exception, ptr %record, i64 %a, i64 %b)
  %value = load i64, ptr %result
  ret i64 %value
}}
"""


def build() -> bytes:
    machine = target_machine(3, portable=True)
    compiled = {name: next(iter(f.overloads.values())) for name, f in EXPORTS.items()}  # type: ignore[attr-defined]
    wrappers = [WRAPPER.format(name=n, inner=c.fndesc.llvm_func_name) for n, c in compiled.items()]
    module = llvm.parse_assembly("".join(wrappers))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for result in compiled.values():
        module.link_in(llvm.parse_assembly(result.library.get_llvm_str()))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in EXPORTS:
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(build())
