"""Slices a checked build down to the instructions that its index checks depend on."""

from collections import defaultdict
from collections.abc import Iterator

from pytest_cudagrader.device.emulator.ptx.blocks import WAITS, reachable
from pytest_cudagrader.device.emulator.ptx.linker import Program
from pytest_cudagrader.device.emulator.ptx.syntax import Instruction, Register, registers

SPACES = ("global", "shared", "local", "const")
READS, WRITES = {"ld", "ldu", "atom"}, {"st", "atom", "red"}
ORDERS = {"bar", "barrier", "gridsync", "membar", "fence"}

# What an instruction can depend on: a register, another instruction, or a memory by its name.
Dependency = Register | Instruction | str


def spaces_of(access: Instruction) -> list[str]:
    """The memories that an access may use: all of them, if it names none."""
    named = {modifier.partition("::")[0] for modifier in access.modifiers}
    return [space for space in SPACES if space in named] or list(SPACES)


def _producers(program: Program) -> dict[Dependency, list[Instruction]]:
    """The instructions that each register, memory and collective's result comes from."""
    producers: dict[Dependency, list[Instruction]] = defaultdict(list)
    for block in program.blocks:
        for instruction in block.instructions:
            produced: list[Dependency] = list(registers(instruction.targets))
            if instruction.opcode in WRITES:
                produced += spaces_of(instruction)
            elif instruction.opcode in ORDERS:
                produced += "global", "shared"
            for dependency in produced:
                producers[dependency].append(instruction)
        if block.last_opcode in WAITS and block.following:
            for resume in (i for i in block.following.instructions[:1] if i.opcode == "resume"):
                producers[resume].append(block.instructions[-1])
    return producers


def keep_subscripts(program: Program) -> None:
    """Drop each instruction that neither a check nor a branch depends on."""
    producers = _producers(program)

    def dependencies(dependency: Dependency) -> Iterator[Dependency]:
        yield from producers.get(dependency, ())
        if isinstance(dependency, Instruction):
            yield from registers(dependency.sources)
            yield from spaces_of(dependency) if dependency.opcode in READS else ()

    wanted: list[Dependency] = []
    for block in program.blocks:
        wanted += [i for i in block.instructions if i.opcode in ("check", "trap")]
        wanted += registers((block.condition,)) if block.condition else ()
    kept = reachable(wanted, dependencies)
    for block in program.blocks:
        block.instructions = [i for i in block.instructions if i in kept]


def drop(program: Program, *opcodes: str) -> None:
    for block in program.blocks:
        block.instructions = [i for i in block.instructions if i.opcode not in opcodes]
