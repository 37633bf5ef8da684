"""The findings of an ordinary launch: one for each cause among its faults."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

from pytest_cudagrader.device.emulator.costs import line_counters
from pytest_cudagrader.device.emulator.costs.line_counters import OPERATIONS, operation_at
from pytest_cudagrader.device.emulator.findings import overruns
from pytest_cudagrader.device.emulator.findings.faults import FaultContext, FaultRow
from pytest_cudagrader.device.emulator.findings.overruns import Overrun
from pytest_cudagrader.device.emulator.findings.subscripts import Checked
from pytest_cudagrader.device.emulator.launch.execution import Execution
from pytest_cudagrader.device.emulator.launch.watchdog import stuck_at
from pytest_cudagrader.device.emulator.memory.regions import Region, region_number
from pytest_cudagrader.device.emulator.ptx.lines import VENDORS
from pytest_cudagrader.device.emulator.runtime import layout
from pytest_cudagrader.device.emulator.runtime.layout import Action, Fault, Memory, Site, Status
from pytest_cudagrader.records.findings import NOTE, Fact, Finding
from pytest_cudagrader.records.places import Element, Location
from pytest_cudagrader.records.trace import ArrayLabel
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import Unsupported

# The addresses that a null pointer plus a small index gives, and those of a Linux process's memory.
NULL_BYTES, HOST_ADDRESSES = 1 << 22, range(1 << 40, 1 << 48)
FILL = {Memory.SHARED: "fill-shared", Memory.LOCAL: "fill-local"}


class Examined(NamedTuple):
    """The result of examining a launch's faults.

    `found` has its findings and notes, and its dry run's. If it stopped early, the last says why.
    `pending` has, by tag, the finding for each undefined value that it only stored, or None if one
    of `found` covers that value. `used` has the tags of the stored values that it later used.
    """

    found: list[Finding]
    pending: dict[int, Finding | None]
    used: list[int]


def examine(
    execution: Execution, kernel_name: str, checked: Checked, harmless: list[FaultRow]
) -> Examined:
    """Turn a launch's faults into findings. The races in `harmless` become notes."""
    is_clean = not execution.state.fault_count and execution.status == Status.RUNNING
    is_known = execution.origins.described.issuperset(execution.stored_reads)
    if is_clean and is_known and not any(checked):
        return Examined([], {}, sorted(execution.printed_tags))
    return _Examiner(execution, kernel_name, harmless).examine(checked)


def _tag_of(fault: FaultRow) -> int:
    """The tag of a read whose value was only stored, or 0 for any other fault."""
    return fault.other_stamp if fault.kind == Fault.UNDEFINED else 0


def _counts_elements(execution: Execution, region: Region, label: ArrayLabel) -> bool:
    """Whether an allocation's bytes are the number of threads, an argument, or a product of two."""
    counts = [int.from_bytes(value, "little") for value in execution.arguments if len(value) <= 8]
    products = {one * other for one, other in combinations_with_replacement([1, *counts], 2)}
    threads = prod(execution.config.grid) * prod(execution.config.block)
    is_count = region.size in (threads, *products) and prod(label.shape) not in products
    return region.memory == Memory.GLOBAL and label.itemsize > 1 and is_count


def _was_copied_short(region: Region, label: ArrayLabel) -> bool:
    """Whether the written prefix of an array has as many bytes as the array has elements."""
    if region.memory != Memory.GLOBAL or region.written is None or label.itemsize == 1:
        return False
    copied = int((region.written[: region.size] == layout.WRITTEN).argmin())
    return copied * label.itemsize == region.size


class _Examiner(FaultContext):
    """Interprets one launch's faults, with a method for each kind."""

    def __init__(self, execution: Execution, kernel_name: str, harmless: list[FaultRow]) -> None:
        super().__init__(execution)
        self.kernel_name = kernel_name
        self.used_tags = [f.other_stamp for f in self.faults if f.kind == Fault.USES_TAG]
        # A read whose value was stored is described like one whose value was used, but has a tag.
        self.faults = [f for f in self.faults if f.kind != Fault.USES_TAG] + [
            FaultRow(Fault.UNDEFINED, site, storing_site, serial, thread, tag, address)
            for tag, (site, storing_site, serial, thread, address) in execution.stored_reads.items()
        ]
        self.early_returns = [
            f for f in self.faults if f.kind == Fault.SKIPPED and not self.ran_past_site(f)
        ]
        self.faults = [
            fault
            for fault in self.faults
            if fault not in self.early_returns
            and not self.in_vendor_library(fault)
            and not self.is_warp_synchronous(fault)
        ]
        self.harmless = [fault for fault in self.faults if fault in harmless]
        self.faults = [fault for fault in self.faults if fault not in harmless]

    def in_vendor_library(self, fault: FaultRow) -> bool:
        """Whether a fault lies wholly within one call of NVIDIA's libraries, which are assumed correct.

        A bad address never does, since the caller supplied it.
        """
        if fault.kind in (Fault.OUT_OF_BOUNDS, Fault.MISALIGNED, Fault.WRONG_MEMORY):
            return False
        one = self.sites[fault.site].instruction
        if fault.kind != Fault.RACE:
            is_global = fault.kind == Fault.UNDEFINED and fault.address >> 32
            return one.in_vendor_library and (not is_global or bool(VENDORS.search(one.where.file)))
        other = self.sites[fault.other_site].instruction
        in_library = all(VENDORS.search(i.where.file) for i in (one, other))
        return (
            one.in_vendor_library
            and other.in_vendor_library
            and (in_library or one.where == other.where)
        )

    def is_volatile_in_warp(self, fault: FaultRow) -> bool:
        """Whether a race is between volatile accesses of one warp, as in the classic reduction."""
        sites = (self.sites[site].instruction for site in fault.sites)
        warps = {(side.serial, side.thread // layout.LANES) for side in (fault, fault.other)}
        return len(warps) == 1 and any("volatile" in site.modifiers for site in sites)

    def is_warp_synchronous(self, fault: FaultRow) -> bool:
        allowed = self.execution.config.warp_synchronous and fault.kind == Fault.RACE
        return allowed and self.is_volatile_in_warp(fault)

    def examine(self, checked: Checked) -> Examined:
        causes = self.root_causes()
        described = [self.describe(fault) for fault in causes if not _tag_of(fault)]
        stored = {_tag_of(fault): self.undefined(fault) for fault in causes if _tag_of(fault)}
        others = [each for each in described if isinstance(each, Finding)]
        # A more specific finding on the same line, such as a use after free, takes precedence.
        known = {each.where for each in others if each.kind in ("out-of-bounds", "use-after-free")}
        outside_accesses = [each for each in checked.overruns if each.where not in known]
        outside_accesses += [each for each in described if isinstance(each, Overrun)]
        reads = (each for each in (*others, *stored.values()) if each.kind == "uninitialised")
        unwritten = {array for each in reads for array in each.arrays}
        found = [note for note in checked.notes if unwritten.isdisjoint(note.arrays)]
        found += (
            replace(self.race(each), kind=NOTE, symptom="harmless-race", remedy="")
            for each in self.harmless
        )
        found += overruns.explain(
            outside_accesses, self.execution.config.grid, self.execution.config.block
        )
        # A store that misses its array leaves the element that it was meant for unwritten.
        missed = {each.element.array for each in outside_accesses if each.operation == "store"}

        def is_root_cause(finding: Finding) -> bool:
            return finding.kind != "uninitialised" or missed.isdisjoint(finding.arrays)

        found += filter(is_root_cause, others)
        if self.execution.status != Status.RUNNING:
            found.append(self.stopped())
        pending: dict[int, Finding | None] = dict.fromkeys(self.execution.stored_reads)
        pending |= {k: self.with_provided_line(f) for k, f in stored.items() if is_root_cause(f)}
        used = self.used_tags + sorted(self.execution.printed_tags)
        return Examined(list(map(self.with_provided_line, found)), pending, used)

    def with_provided_line(self, finding: Finding) -> Finding:
        """The finding, with a line of the course's if the instructions at fault came from one."""
        instructions = []
        for fault in self.faults:
            where = self.where(fault.site)
            if where.file == finding.file and where.line in finding.lines:
                instructions += [self.sites[site].instruction for site in fault.sites]
        provided = [each.provided_line for each in instructions if each.provided_line]
        if not provided:
            return finding
        fact = "in_provided" if len(provided) == len(instructions) else "partly_in_provided"
        return replace(finding, facts=finding.facts | {fact: provided[0]})

    def describe(self, fault: FaultRow) -> Finding | Overrun:
        methods: dict[int, Callable[[FaultRow], Finding | Overrun]] = {
            Fault.OUT_OF_BOUNDS: self.out_of_bounds,
            Fault.MISALIGNED: self.misaligned,
            Fault.WRONG_MEMORY: self.wrong_memory,
            Fault.RACE: self.race,
            Fault.UNDEFINED: self.undefined,
            Fault.BARRIER_MISMATCH: self.barrier_mismatch,
            Fault.SKIPPED: self.skipped,
            Fault.NOT_IN_MASK: self.not_in_mask,
            Fault.NEVER_ARRIVES: self.never_arrives,
        }
        return methods[fault.kind](fault)

    def root_causes(self) -> list[FaultRow]:
        """Leave out faults that only follow from others, so that one bug is reported once."""
        divergences = [f for f in self.faults if f.kind >= Fault.BARRIER_MISMATCH]
        races = [f for f in self.faults if f.kind == Fault.RACE]
        racy = {self.where(site) for f in races for site in f.sites}
        follows = {Fault.RACE, Fault.UNDEFINED} if divergences else set()
        return divergences[:1] + [
            fault
            for fault in self.faults
            if fault.kind < Fault.BARRIER_MISMATCH
            and fault.kind not in follows
            and not (fault.kind == Fault.UNDEFINED and self.where(fault.site) in racy)
            and ((first := self.with_same_cause(fault)[0]) is fault or _tag_of(first))
        ]

    def with_same_cause(self, fault: FaultRow) -> list[FaultRow]:
        """The uninitialised reads that share this fault's cause, or else the fault alone."""

        def cause(each: FaultRow) -> object:
            if each.kind != Fault.UNDEFINED or self.sites[each.site].action not in OPERATIONS:
                return id(each)
            return self.early_return(each) or ("region", region_number(each.address))

        wanted = cause(fault)
        return [each for each in self.faults if cause(each) == wanted]

    def early_return(self, read: FaultRow) -> Location | None:
        """The line where threads returned before a barrier, if that left shared memory unwritten."""
        region = self.execution.find(read.address)
        for left in self.early_returns if region and region.memory == Memory.SHARED else ():
            last = self.kernel.program.blocks[left.other_site]
            is_barrier = self.sites[left.site].action == Action.BARRIER
            is_before = self.sites[left.site].block in self.kernel.later_blocks(left.other_site)
            if is_barrier and is_before and last.condition and left.serial <= read.serial:
                return last.where
        return None

    def ran_past_site(self, fault: FaultRow) -> bool:
        """Whether an exited thread skipped the site and ran on, as opposed to returning early."""
        site = self.sites[fault.site]
        if (site.action, site.operation) == (Action.COLLECTIVE, layout.Collective.SYNC):
            return False  # A warp barrier exchanges nothing, and library reductions skip one.
        waited, last = site.block, fault.other_site
        later = self.kernel.later_blocks
        if last not in later(waited) or waited in later(last):
            return False
        # A store without a line of its own may be two returns' stores, merged by the optimiser.
        block = self.kernel.program.blocks[last]
        stores = (s.instruction for s in self.sites if s.block == last and s.action in OPERATIONS)
        return block.condition is not None or any(
            store.opcode != "ld" and "local" not in store.modifiers and not store.merged
            for store in stores
        )

    def finding(
        self, fault: FaultRow, kind: str, symptom: str, remedy: str, /, **facts: Fact
    ) -> Finding:
        """A finding at the fault's site, with the thread at fault among its facts."""
        facts["thread"] = self.thread(fault.serial, fault.thread)
        return Finding.of(kind, symptom, remedy, **facts).at(self.where(fault.site))

    def access(
        self, fault: FaultRow, kind: str, symptom: str, remedy: str, /, **facts: Fact
    ) -> Finding:
        """A finding about a load, store or atomic, with its element among the facts."""
        facts["operation"] = operation_at(self.sites[fault.site])
        element = self.element(fault.address)
        finding = self.finding(fault, kind, symptom, remedy, element=element, **facts)
        return finding.about(element.array) if element.array else finding

    def out_of_bounds(self, fault: FaultRow) -> Finding | Overrun:
        region = self.execution.find(fault.address)
        outside = partial(self.access, fault, "out-of-bounds")
        if region is None:
            return self.bad_pointer(fault) or outside("stray-access", "check-index")
        if region.freed:
            return self.access(fault, "use-after-free", "access-after-free", "keep-owner")
        variable = self.kernel.windows.get(region.number)
        if variable and 0 <= fault.address - region.base - region.size < variable[0].frame_size:
            raise Unsupported(f"recursion more than {limits.RECURSION_DEPTH} calls deep")
        if variable and variable[0].external:
            return outside("outside-dynamic-shared", "pass-dynamic-bytes", size=region.size)
        label = line_counters.label_for(self.execution, region, fault.address)
        if not label.shape:
            byte = fault.address - region.base
            return outside("outside-allocation", "check-index", byte=byte, size=region.size)
        if self.kernel.is_cpp and _counts_elements(self.execution, region, label):
            facts: dict[str, Fact] = {"array": label.name, "shape": label.shape}
            facts |= {"size": region.size, "allocation": region.allocated_at}
            return outside("outside-shape", "allocate-bytes", **facts)
        element = self.element(fault.address)
        if len(element.index) != len(label.shape):
            return outside("outside-shape", "check-index", array=label.name, shape=label.shape)
        return Overrun(
            self.where(fault.site),
            operation_at(self.sites[fault.site]),
            self.thread(fault.serial, fault.thread),
            element,
            label.shape,
            label.index(fault.lowest[0] - label.address),
            label.index(fault.highest[0] - label.address),
            is_shared=region.memory == Memory.SHARED,
        )

    def bad_pointer(self, fault: FaultRow) -> Finding | None:
        """The finding for an access through a null pointer, or one into the host's memory."""
        if not self.kernel.is_cpp:
            return None
        find, given = self.execution.find, self.execution.config.arrays
        outside_accesses = [
            a for a in given if not find(a.address) and abs(fault.address - a.address) >> 31 == 0
        ]
        label = min(outside_accesses, key=lambda a: abs(fault.address - a.address), default=None)
        if not label and not (0 <= fault.address < NULL_BYTES or fault.address in HOST_ADDRESSES):
            return None
        is_null = not label.address if label else fault.address < NULL_BYTES
        symptom, remedy = (
            ("null-pointer", "allocate-first") if is_null else ("host-pointer", "copy-first")
        )
        return self.finding(
            fault,
            "bad-pointer",
            symptom,
            remedy,
            operation=operation_at(self.sites[fault.site]),
            element=Element(label.name if label else ""),
        )

    def misaligned(self, fault: FaultRow) -> Finding:
        site = self.sites[fault.site]
        width = site.instruction.part_of.size if site.instruction.part_of else site.width
        return self.access(fault, "misaligned", "misaligned-access", "align-data", width=width)

    def wrong_memory(self, fault: FaultRow) -> Finding:
        region = self.execution.find(fault.address)
        writes = self.sites[fault.site].action != Action.LOAD
        if region and region.memory == Memory.CONSTANT and writes:
            return self.access(fault, "out-of-bounds", "writes-constant", "pass-as-argument")
        return self.access(fault, "out-of-bounds", "reaches-other-array", "guard-index")

    def race(self, fault: FaultRow) -> Finding:
        """The finding for two unordered accesses, placed at a store if either is one."""
        sides = fault, fault.other
        one, two = sorted(sides, key=lambda f: self.sites[f.site].action != Action.STORE)
        is_volatile = self.is_volatile_in_warp(fault)
        remedy = "volatile-orders-nothing" if is_volatile else self.race_remedy(one, two)
        return self.access(
            one,
            "race",
            "unordered-accesses",
            remedy,
            other_place=self.where(two.site),
            other_operation=operation_at(self.sites[two.site]),
            other_thread=self.thread(two.serial, two.thread),
        ).at(self.where(one.site), self.where(two.site))

    def race_remedy(self, one: FaultRow, two: FaultRow) -> str:
        same_line = self.where(one.site) == self.where(two.site)
        same_warp = one.thread // layout.LANES == two.thread // layout.LANES
        if all(self.sites[side.site].action == Action.ATOMIC for side in (one, two)):
            return "widen-scope"
        waited = [self.follows_volatile_flag(side.site) for side in (one, two)]
        if any(waited) and (one.serial != two.serial or not all(waited)):
            return "fence-the-flag"
        if same_line and self.updates_in_place(one.site, two.site):
            return "use-atomic"
        if same_line and all(self.sites[side.site].action != Action.LOAD for side in (one, two)):
            return "own-element"
        all_blocks_reach = one.address >> 32 != 0 and self.execution.config.grid != (1, 1, 1)
        if one.serial != two.serial or (same_line and all_blocks_reach):
            return "separate-blocks"
        if same_line:
            return "read-then-write-in-warp" if same_warp else "read-then-write"
        return "barrier-between-in-warp" if same_warp else "barrier-between"

    def follows_volatile_flag(self, number: int) -> bool:
        """Whether a site comes after the volatile read of a flag."""
        flags = (self.sites[k] for k in self.kernel.site_table[0][Site.is_flag.name].nonzero()[0])
        later = self.kernel.later_blocks
        return any(
            s.action == Action.LOAD and self.sites[number].block in later(s.block) for s in flags
        )

    def updates_in_place(self, store: int, other: int) -> bool:
        """Whether two sites are the store and load of an update like `x[i] += 1`, or its store."""
        written = self.sites[store].instruction
        return self.sites[other].instruction.sources[0] == written.sources[0] and any(
            site.action == Action.LOAD
            and (site.instruction.where, site.instruction.sources)
            == (written.where, written.sources[:1])
            for site in self.sites
        )

    def undefined(self, fault: FaultRow) -> Finding:
        if self.sites[fault.site].action in OPERATIONS:
            region = self.execution.find(fault.address)
            remedy = FILL.get(region.memory if region else Memory.GLOBAL, "fill-global")
            label = region and line_counters.label_for(self.execution, region, fault.address)
            if self.kernel.is_cpp and region and label and _was_copied_short(region, label):
                remedy = "copy-bytes"
            alike, left_at = self.with_same_cause(fault), self.early_return(fault)
            places = [self.where(each.site) for each in (fault, *alike)]
            facts: dict[str, Fact] = {}
            if left_at:
                remedy, facts["other_place"] = "no-early-return", left_at
                places.append(left_at)
            finding = self.access(fault, "uninitialised", "reads-unwritten", remedy, **facts)
            return finding.at(*places).about(*(self.element(each.address).array for each in alike))
        use = self.where(fault.other_site)
        return self.finding(
            fault,
            "warp-mask",
            "shuffles-from-absent-lane",
            "all-lanes-call",
            lane=fault.address,
            other_place=use,
        ).at(self.where(fault.site), use)

    def barrier_mismatch(self, fault: FaultRow) -> Finding:
        here, there = self.where(fault.site), self.where(fault.other_site)
        symptom = "waits-in-other-round" if here == there else "waits-at-other-barrier"
        return self.finding(
            fault, "barrier-divergence", symptom, "same-barrier", other_place=there
        ).at(here, there)

    def skipped(self, fault: FaultRow) -> Finding:
        if self.sites[fault.site].action == Action.COLLECTIVE:
            return self.wrong_mask(fault, "skips-collective")
        return self.finding(fault, "barrier-divergence", "skips-barrier", "same-barrier")

    def wrong_mask(self, fault: FaultRow, symptom: str, /, **facts: Fact) -> Finding:
        lane = fault.thread % layout.LANES
        return self.finding(fault, "warp-mask", symptom, "right-mask", lane=lane, **facts)

    def not_in_mask(self, fault: FaultRow) -> Finding:
        return self.wrong_mask(fault, "caller-not-in-mask", mask=fault.address)

    def never_arrives(self, fault: FaultRow) -> Finding:
        return self.wrong_mask(fault, "lane-never-arrives", mask=fault.address)

    def stopped(self) -> Finding:
        """Why the launch did not run to its end."""
        execution, config = self.execution, self.execution.config
        warp = execution.tables.warp_at(execution.state.stopped_warp)
        block = self.block(execution.tables.block_of(warp).serial)
        last = self.kernel.program.blocks[warp.last_block]
        if execution.status == Status.TRAPPED:
            trap = Finding.of("crash", "trap", kernel=self.kernel_name, block=block)
            if self.kernel.is_cpp and self.sites[execution.trap_site].instruction.sources:
                trap = replace(trap, symptom="assertion-fails")
            elif self.kernel.has_grid_barrier and not config.cooperative:
                trap = Finding.of("invalid-launch", "grid-sync-refused", "launch-cooperatively")
            return trap.at(self.where(execution.trap_site))
        if execution.status == Status.OUT_OF_BUDGET and not self.kernel.loops.exist:
            return Finding.of(
                "timeout",
                "too-much-work",
                "launch-less",
                kernel=self.kernel_name,
                block=block,
                grid=config.grid,
            ).at(last.where)
        if execution.status in (Status.OUT_OF_BUDGET, Status.ENDLESS):
            only_waits = not last.instructions and last.following is last
            return Finding.of(
                "timeout",
                "never-ends" if execution.status == Status.ENDLESS else "out-of-instructions",
                "end-the-wait" if only_waits else "end-the-loop",
                kernel=self.kernel_name,
                block=block,
                instructions=execution.state.executed,
            ).at(stuck_at(execution.tables, warp))
        all_running = config.cooperative or config.grid == (1, 1, 1)
        remedy = "release-locks" if all_running else "no-waiting-for-blocks"
        return Finding.of("deadlock", "waits-for-ever", remedy, block=block).at(last.where)
