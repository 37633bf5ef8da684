"""Finds the loads that only affect control flow: those that are compared, and those in spin loops."""

from pytest_cudagrader.device.emulator.ptx.blocks import WAITS, Block, reachable
from pytest_cudagrader.device.emulator.ptx.dataflow import IMPURE, Dataflow
from pytest_cudagrader.device.emulator.ptx.linker import Program
from pytest_cudagrader.device.emulator.ptx.syntax import Instruction, Register, registers

COMPARISONS = ("setp", "set")


def feeds_only_branches(load: Instruction, dataflow: Dataflow) -> bool:
    """Whether a load's result reaches stores, addresses and other threads only via comparisons.

    A select on a comparison counts as a branch, since the compiler turns a short `if` into one.
    """

    def uses(instruction: Instruction) -> list[Instruction]:
        found = (use for target in registers(instruction.targets) for use in dataflow.uses(target))
        return [use for use in found if use.opcode not in COMPARISONS]

    return all(use.targets and use.opcode not in IMPURE for use in reachable(uses(load), uses))


def innermost_loop(program: Program, number: int) -> list[Block]:
    """The blocks of the innermost loop that contains block `number`. They are contiguous."""
    numbers = {block: k for k, block in enumerate(program.blocks)}
    loops = [
        (numbers[head], numbers[latch])
        for latch in program.blocks[number:]
        for head in latch.successors
        if numbers[head] <= number
    ]
    first, last = max(loops, default=(0, -1))
    return program.blocks[first : last + 1]


def decides_exit(load: Instruction, loop: list[Block], dataflow: Dataflow) -> bool:
    """Whether a load's result affects a loop's exit condition, directly or through a vote."""
    results = {
        block.instructions[-1]: block.following.instructions[0]
        for block in loop
        if block.last_opcode in WAITS and block.following and block.following.instructions
        if block.following.instructions[0].opcode == "resume"
    }

    def computed_from(register: Register) -> list[Register]:
        uses = (results.get(use, use) for use in dataflow.uses(register))
        return [target for use in uses for target in registers(use.targets)]

    derived = reachable(registers(load.targets), computed_from)
    return any(
        block.condition
        and not derived.isdisjoint(registers((block.condition,)))
        and not (block.taken in loop and block.following in loop)
        for block in loop
    )


def has_fixed_address(load: Instruction, loop: list[Block]) -> bool:
    changed = {r for block in loop for each in block.instructions for r in registers(each.targets)}
    return changed.isdisjoint(registers(load.sources[:1]))
