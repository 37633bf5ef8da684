"""Takes a C++ kernel's `printf` calls out, with the work that only they need, for counts that are marked."""

import re
from collections import defaultdict
from collections.abc import Iterator

from pytest_cudagrader.device.emulator.ptx.blocks import Block, reachable
from pytest_cudagrader.device.emulator.ptx.dataflow import is_pure
from pytest_cudagrader.device.emulator.ptx.linker import Program
from pytest_cudagrader.device.emulator.ptx.program_slice import READS, Dependency, spaces_of
from pytest_cudagrader.device.emulator.ptx.syntax import Instruction, registers

# nvcc puts each call, with the passing of its parameters, in a scope of its own.
CALL = re.compile(r"\{ // callseq[^{}]*\bvprintf,[^{}]*\}")
LOCAL_STORE = re.compile(r"(?m)^\s*st\.local[^;]*;")


def without_calls(ptx: str) -> str:
    """The text for the assembler, which then drops the rest itself, and so counts fewer registers."""
    text, count = CALL.subn("", ptx)
    return LOCAL_STORE.sub("", text) if count and "ld.local" not in text else text


def _is_local_store(instruction: Instruction) -> bool:
    """A print's arguments are packed in local memory."""
    return instruction.opcode == "st" and spaces_of(instruction) == ["local"]


def _can_be_dropped(instruction: Instruction) -> bool:
    is_load = instruction.opcode == "ld" and "volatile" not in instruction.modifiers
    is_arithmetic = bool(instruction.targets) and is_pure(instruction, ())
    return (
        instruction.opcode == "printf" or is_load or is_arithmetic or _is_local_store(instruction)
    )


def _past_empty(block: Block | None) -> Block | None:
    """The first block from this one on that does anything."""
    seen = set()
    while block and not (block.instructions or block.condition or block in seen):
        seen.add(block)
        block = block.following
    return block


def drop_prints(program: Program) -> None:
    every = [instruction for block in program.blocks for instruction in block.instructions]
    producers: dict[Dependency, list[Instruction]] = defaultdict(list)
    for instruction in every:
        for produced in (
            ["local"] if _is_local_store(instruction) else registers(instruction.targets)
        ):
            producers[produced].append(instruction)

    def dependencies(needed: Dependency) -> Iterator[Dependency]:
        yield from producers.get(needed, ())
        if isinstance(needed, Instruction):
            yield from registers(needed.sources)
            is_reader = needed.opcode == "printf" or (
                needed.opcode in READS and "param" not in needed.modifiers
            )
            yield from ["local"] if is_reader and "local" in spaces_of(needed) else ()

    calls = [instruction for instruction in every if instruction.opcode == "printf"]
    # nvcc copies a print's result into a register, even if nothing uses it.
    results = {register for call in calls for register in registers(call.targets)}
    unwanted: list[Dependency] = [
        *calls,
        *(i for i in every if results.intersection(registers(i.sources))),
    ]
    # Each round drops instructions, and then the branches that only chose whether to run those.
    while unwanted:
        suspects = reachable(unwanted, dependencies)
        needed: list[Dependency] = []
        for block in program.blocks:
            needed += [i for i in block.instructions if i not in suspects or not _can_be_dropped(i)]
            needed += registers((block.condition,)) if block.condition else ()
        kept, unwanted = reachable(needed, dependencies), []
        for block in program.blocks:
            block.instructions = [i for i in block.instructions if i in kept]
        for block in program.blocks:
            if block.condition and _past_empty(block.taken) is _past_empty(block.following):
                unwanted += registers((block.condition,))
                block.condition, block.taken, block.is_guard = None, None, False
        live = reachable([program.entry], lambda block: block.successors)
        program.blocks[:] = [block for block in program.blocks if block in live]
