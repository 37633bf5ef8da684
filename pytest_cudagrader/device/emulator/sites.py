"""Describes a kernel's sites to the runtime: the fields of `layout.SITE` that never change."""

from collections.abc import Callable

import numpy as np

from pytest_cudagrader.device.emulator.lower.kernel import Lowered
from pytest_cudagrader.device.emulator.lower.step import Site
from pytest_cudagrader.device.emulator.ptx.dataflow import Dataflow
from pytest_cudagrader.device.emulator.ptx.syntax import Immediate, registers
from pytest_cudagrader.device.emulator.runtime.layout import Action, Atomic, Collision, Memory
from pytest_cudagrader.records.places import Location

# How strongly a repeated access that changes nothing suggests waiting; see `access.SPINNING`.
LIKELY_POLL, POSSIBLE_POLL = 64, 1
COMBINABLE = {Atomic.ADD, *range(Atomic.AND, Atomic.UNSIGNED_MAX + 1)}


def describe_sites(
    table: np.ndarray,
    lowered: Lowered,
    dataflow: Dataflow,
    later_blocks: Callable[[int], set[int]],
    fenced: bool,
) -> None:
    """Fill in `table`, which has a row for each way and a column for each site."""
    lines: dict[Location, int] = {}
    atomics = (site for site in lowered.sites if site.action == Action.ATOMIC)
    swaps = {site.block for site in atomics if Atomic.MIN <= site.operation <= Atomic.CAS}
    for row, site in zip(table[0], lowered.sites, strict=True):
        for field in ("action", "operation", "memory", "width", "offset"):
            row[field] = getattr(site, field)
        whole = site.instruction.part_of
        row["lead"] = whole.offset - site.offset if whole else 0
        row["alignment"] = max(whole.size if whole else site.width, 1) - 1
        row["line"] = lines.setdefault(site.instruction.where, len(lines))
        row["resume"] = lowered.edges[site.block][1]
        if not dataflow.used.isdisjoint(registers(site.instruction.targets)):
            row["result_used"], row["polls"] = True, _polling(site, fenced)
        if site.action == Action.ATOMIC:
            row["collision"] = _collision(site, dataflow)
            row["block_scope"] = "cta" in site.instruction.modifiers
        if swaps and site.action == Action.LOAD:
            row["precedes_swap"] = bool(swaps & {site.block, *later_blocks(site.block)})
    table[1:] = table[0]


def _collision(site: Site, dataflow: Dataflow) -> Collision:
    """How the assembler builds an atomic; measured by benchmarks/ladders/fitted/collisions.py."""
    address, *operands = site.instruction.sources
    is_native = site.width == 4 and site.operation != Atomic.FLOAT_ADD
    if site.operation >= Atomic.READ:
        return Collision.COMBINES
    if is_native and site.operation in COMBINABLE:
        counts = site.operation == Atomic.ADD and operands == [Immediate(1)]
        is_uniform = dataflow.uniform.issuperset(registers((address,)))
        if is_uniform or (counts and site.memory == Memory.SHARED):
            return Collision.COMBINES
    swaps = site.operation in (Atomic.EXCH, Atomic.CAS)
    retries = site.memory == Memory.SHARED and not is_native and not swaps
    return Collision.RETRIES if retries else Collision.QUEUES


def _polling(site: Site, fenced: bool) -> int:
    """How much a repeat of the site's access adds to a warp's polling score."""
    if site.action == Action.ATOMIC:
        extreme = Atomic.MIN <= site.operation <= Atomic.UNSIGNED_MAX
        return POSSIBLE_POLL if extreme else LIKELY_POLL
    volatile = fenced or bool({"volatile", "cv"} & set(site.instruction.modifiers))
    return LIKELY_POLL if volatile and site.memory in (Memory.GLOBAL, Memory.SHARED) else 0
