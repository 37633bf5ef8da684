"""Turns a launch's raw counters into figures per source line and array."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np

from pytest_cudagrader.emulator.execution import Execution
from pytest_cudagrader.emulator.memory import Region, region_number
from pytest_cudagrader.emulator.runtime.layout import LANES, TALLIES_PER_SITE, Action, Memory
from pytest_cudagrader.records import (
    BANK_ROW_BYTES,
    TOTALS,
    Access,
    ArrayLabel,
    Location,
    Operation,
    Space,
    merge_accesses,
)

SPACES: dict[Memory, Space] = {
    Memory.GLOBAL: "global",
    Memory.SHARED: "shared",
    Memory.LOCAL: "local",
    Memory.CONSTANT: "constant",
}
OPERATIONS: dict[Action, Operation] = {
    Action.LOAD: "load",
    Action.STORE: "store",
    Action.ATOMIC: "atomic",
}


def label_for(execution: Execution, region: Region, address: int) -> ArrayLabel:
    """The array that an address in a region belongs to. Several arguments may be views of one."""
    views = [a for a in execution.config.arrays if region_number(a.address) == region.number]
    for view in views:
        if address - view.address in view.extent:
            return view
    if views:
        return min(views, key=lambda view: abs(address - view.address))
    label = region.label or ArrayLabel(f"<{SPACES[region.memory]} array>")
    return label if label.address else replace(label, address=region.base)


def accesses(execution: Execution) -> tuple[Access, ...]:
    """An unrolled loop has many sites for one line, so they are added up before anything else."""
    kernel, slots = execution.kernel, np.flatnonzero(execution.tallies["region"])
    tallies = execution.tallies[slots]
    totals = np.column_stack([tallies[name] for name in TOTALS])
    groups: dict[tuple[Location, Action, Region, ArrayLabel], list[int]] = defaultdict(list)
    label_of = cache(partial(label_for, execution))
    for row, (slot, number, lanes) in enumerate(
        zip(
            slots.tolist(), tallies["region"].tolist(), tallies["worst_lanes"].tolist(), strict=True
        )
    ):
        site, region = kernel.sites[slot // TALLIES_PER_SITE], execution.touched[number]
        inside = (
            tallies["worst"][row, lanes.bit_length() - 1] if region.memory == Memory.GLOBAL else 0
        )
        groups[site.instruction.where, site.action, region, label_of(region, int(inside))].append(
            row
        )
    found = []
    for (where, action, region, label), rows in groups.items():
        row = rows[tallies["worst_excess"][rows].argmax()]
        lanes, offsets = (
            int(tallies["worst_lanes"][row]),
            (tallies["worst"][row] - label.address % (1 << 63)).tolist(),
        )
        found.append(
            Access(
                where,
                replace(label, address=label.address % BANK_ROW_BYTES),
                SPACES[region.memory],
                OPERATIONS[action],
                kernel.prices[slots[row] // TALLIES_PER_SITE].size,
                worst=tuple(offsets[lane] if lanes >> lane & 1 else None for lane in range(LANES)),
                **dict(zip(TOTALS, totals[rows].sum(axis=0).tolist(), strict=True)),
            )
        )
    return merge_accesses(found)
