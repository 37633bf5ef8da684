"""Turns a launch's raw counters into figures per source line and array."""

from dataclasses import replace

import numpy as np

from pytest_cudagrader.emulator.execution import Execution
from pytest_cudagrader.emulator.memory import Region, region_number
from pytest_cudagrader.emulator.runtime.layout import LANES, TALLIES_PER_SITE, Action, Memory
from pytest_cudagrader.records import Access, ArrayLabel, Operation, Space, merge_accesses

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
    found = []
    for slot in np.flatnonzero(execution.tallies["region"]):
        tally, site = execution.tallies[slot], execution.kernel.sites[slot // TALLIES_PER_SITE]
        region = execution.touched[int(tally["region"])]
        lanes, addresses = int(tally["worst_lanes"]), tally["worst"].tolist()
        label = label_for(execution, region, addresses[lanes.bit_length() - 1])
        worst = [addresses[k] - label.address if lanes >> k & 1 else None for k in range(LANES)]
        found.append(
            Access(
                site.instruction.where,
                replace(label, address=0),
                SPACES[region.memory],
                OPERATIONS[site.action],
                execution.kernel.prices[slot // TALLIES_PER_SITE].size,
                *(int(tally[name]) for name in ("requests", "sparse_requests", "lanes", "cost", "needed")),
                worst=tuple(worst),
            )
        )
    return merge_accesses(found)
