"""Rewrites PTX that only CUDA C++ produces as simpler instructions, before a kernel is linked."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import replace

from pytest_cudagrader.device.emulator.ptx import syntax
from pytest_cudagrader.device.emulator.ptx.syntax import Address, Group, Instruction, Label, Operand
from pytest_cudagrader.system.errors import Unsupported

Item = Instruction | Label
ORDERS, SCOPES = ("relaxed", "acquire", "release", "acq_rel"), ("cta", "gpu", "sys")
# The suffix of the constant variable that holds a kernel's parameter, if its address is taken.
ADDRESSED = "@"
# The shared memory that a GPU keeps for each block. Cooperative groups' large tiles use it.
RESERVED = syntax.Variable("%reserved_smem_offset_1", "shared", 1024, 16)


def function_address(name: str) -> int:
    """The number that stands for a function's address. It is the same in every kernel."""
    return 1 << 36 | zlib.crc32(name.partition("#")[0].encode()) << 4


def _like(model: Instruction, name: str, target: Operand | None, *sources: Operand) -> Instruction:
    """A new instruction at the line of `model`, and under its guard."""
    opcode, *modifiers = name.split(".")
    targets = (target,) if target else ()
    return replace(
        model, opcode=opcode, modifiers=tuple(modifiers), targets=targets, sources=sources
    )


class Rewriter:
    """Rewrites the instructions of one kernel and its callees. It may add to `variables`."""

    def __init__(
        self, module: syntax.Module, kernel: syntax.Function, variables: dict[str, syntax.Variable]
    ) -> None:
        self._module, self._variables = module, variables
        self._parameters = {parameter.name: parameter for parameter in kernel.parameters}
        self._numbers = itertools.count()

    def rewrite(self, item: Item) -> Iterator[Item]:
        if isinstance(item, Label):
            yield item
        elif item.opcode == "call":
            yield from self._call(item)
        elif item.opcode in ("ld", "st", "atom", "red") and set(ORDERS) & set(item.modifiers):
            yield from _ordered(item)
        elif item.opcode == "cp" and "async" in item.modifiers:
            yield from self._copy(item)
        elif item.opcode not in ("prefetch", "prefetchu", "griddepcontrol"):
            yield self._with_addresses(item)

    def _with_addresses(self, item: Instruction) -> Instruction:
        """Gives an address to a function, a parameter or the reserved memory, if one is taken."""
        match item.opcode, item.sources:
            case "mov", (syntax.Symbol(name),) if name in self._module.functions:
                return replace(item, sources=(syntax.Immediate(function_address(name)),))
            case "mov", (syntax.Symbol(RESERVED.name),):
                self._variables[RESERVED.name] = RESERVED
            case "mov" | "cvta", (syntax.Symbol(name, offset),) if name in self._parameters:
                held = replace(self._parameters[name], name=name + ADDRESSED, space="const")
                self._variables[held.name] = held
                return _like(item, "mov.b64", item.targets[0], syntax.Symbol(held.name, offset))
            case ("cvta", _) | ("ld", (Address(syntax.Register()),)):
                modifiers = ("const" if m.startswith("param") else m for m in item.modifiers)
                return replace(item, modifiers=tuple(modifiers))
        return item

    def _label(self) -> syntax.Symbol:
        return syntax.Symbol(f"$rewritten {next(self._numbers)}")

    def _sizes(self, groups: list[Operand]) -> list[int]:
        symbols = (s for group in groups if isinstance(group, Group) for s in group.items)
        known = (self._variables.get(s.name) for s in symbols if isinstance(s, syntax.Symbol))
        return [variable.size for variable in known if variable]

    def _call(self, item: Instruction) -> Iterator[Item]:
        """Turns an indirect call into a chain of direct calls to the functions whose signature fits."""
        found = (k for k, source in enumerate(item.sources) if isinstance(source, syntax.Register))
        if (position := next(found, None)) is None or item.guard:
            yield item
            return
        results, pointer = list(item.sources[:position]), item.sources[position]
        arguments: list[Operand] = [s for s in item.sources[position:] if isinstance(s, Group)]
        differs, done = syntax.Register("%differs", 1), self._label()
        for name, function in self._module.functions.items():
            sizes = [variable.size for variable in (*function.results, *function.parameters)]
            if not function.is_kernel and sizes == self._sizes(results + arguments):
                other = self._label()
                yield _like(
                    item, "setp.ne.b64", differs, pointer, syntax.Immediate(function_address(name))
                )
                yield replace(_like(item, "bra", None, other), guard=differs)
                yield replace(item, sources=(*results, syntax.Symbol(name), *arguments))
                yield from (_like(item, "bra", None, done), Label(other.name))
        yield from (_like(item, "trap", None), Label(done.name))

    def _copy(self, item: Instruction) -> Iterator[Item]:
        """Turns an asynchronous copy to shared memory into a load and a store (PTX ISA, "cp.async")."""
        if {"commit_group", "wait_group", "wait_all"} & set(item.modifiers):
            return
        target, *rest = (*item.targets, *item.sources) or (None,)
        match target, rest:
            case Address(), [Address() as source, syntax.Immediate(4 | 8 | 16 as size), *given] if (
                "bulk" not in item.modifiers and given in ([], [syntax.Immediate(size)])
            ):
                words = Group(tuple(syntax.Register(f"%copied{k}", 32) for k in range(size // 4)))
                data, form = (words, f"v{size // 4}.b32") if size > 4 else (words.items[0], "b32")
                yield _like(item, f"ld.global.{form}", data, source)
                yield _like(item, f"st.shared.{form}", None, target, data)
            case _:
                raise Unsupported(f"the PTX instruction {item.name[:60]} at {item.where}")


def _ordered(item: Instruction) -> Iterator[Instruction]:
    """Rewrites an access that has a memory order as a relaxed atomic, after a fence if it releases.

    See PTX ISA, "Release and Acquire Patterns". Our own `read` and `write` are atomics that are
    counted as a load and a store.
    """
    scope = next((m for m in item.modifiers if m in SCOPES), "gpu")
    if {"release", "acq_rel"} & set(item.modifiers):
        yield _like(item, f"fence.acq_rel.{scope}", None)
    modifiers = tuple(m for m in item.modifiers if m not in ORDERS)
    if item.opcode in ("ld", "st"):
        modifiers = ("read" if item.opcode == "ld" else "write", *modifiers)
    yield replace(item, modifiers=modifiers)
