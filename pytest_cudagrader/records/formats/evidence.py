"""What a student's page draws, as a batch folder of format 1 stores it beside their grade."""

from typing import Literal, Self

from pydantic import Field

from pytest_cudagrader.records.evidence import Evidence, WrongMap
from pytest_cudagrader.records.formats.parts import Stored, StoredLine
from pytest_cudagrader.records.formats.times import StoredBottleneck
from pytest_cudagrader.records.gpus.device_specs import DeviceSpec
from pytest_cudagrader.records.trace import Access, ArrayLabel, Launch


class StoredGpu(Stored):
    name: str
    compute_capability: tuple[int, int]
    sms: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_bytes_per_sm: int
    shared_bytes_per_block: int
    reserved_shared_bytes: int
    registers_per_sm: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int
    l2_bytes: int

    @classmethod
    def of(cls, gpu: DeviceSpec) -> Self:
        return cls(
            name=gpu.name,
            compute_capability=gpu.compute_capability,
            sms=gpu.sms,
            threads_per_sm=gpu.threads_per_sm,
            blocks_per_sm=gpu.blocks_per_sm,
            shared_bytes_per_sm=gpu.shared_bytes_per_sm,
            shared_bytes_per_block=gpu.shared_bytes_per_block,
            reserved_shared_bytes=gpu.reserved_shared_bytes,
            registers_per_sm=gpu.registers_per_sm,
            clock_khz=gpu.clock_khz,
            memory_clock_khz=gpu.memory_clock_khz,
            memory_bus_bits=gpu.memory_bus_bits,
            l2_bytes=gpu.l2_bytes,
        )

    def record(self) -> DeviceSpec:
        return DeviceSpec(
            name=self.name,
            compute_capability=self.compute_capability,
            sms=self.sms,
            threads_per_sm=self.threads_per_sm,
            blocks_per_sm=self.blocks_per_sm,
            shared_bytes_per_sm=self.shared_bytes_per_sm,
            shared_bytes_per_block=self.shared_bytes_per_block,
            reserved_shared_bytes=self.reserved_shared_bytes,
            registers_per_sm=self.registers_per_sm,
            clock_khz=self.clock_khz,
            memory_clock_khz=self.memory_clock_khz,
            memory_bus_bits=self.memory_bus_bits,
            l2_bytes=self.l2_bytes,
        )


class StoredArray(Stored):
    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    address: int

    @classmethod
    def of(cls, array: ArrayLabel) -> Self:
        return cls(
            name=array.name,
            shape=array.shape,
            strides=array.strides,
            itemsize=array.itemsize,
            address=array.address,
        )

    def record(self) -> ArrayLabel:
        return ArrayLabel(self.name, self.shape, self.strides, self.itemsize, self.address)


class StoredAccess(Stored):
    where: StoredLine
    array: StoredArray
    space: Literal["global", "shared", "local", "constant"]
    operation: Literal["load", "store", "atomic"]
    width: int
    requests: int
    sparse_requests: int
    lanes: int
    cost: int
    needed: int
    worst: tuple[int | None, ...]

    @classmethod
    def of(cls, access: Access) -> Self:
        return cls(
            where=StoredLine.of(access.where),
            array=StoredArray.of(access.array),
            space=access.space,
            operation=access.operation,
            width=access.width,
            requests=access.requests,
            sparse_requests=access.sparse_requests,
            lanes=access.lanes,
            cost=access.cost,
            needed=access.needed,
            worst=access.worst,
        )

    def record(self) -> Access:
        return Access(
            where=self.where.record(),
            array=self.array.record(),
            space=self.space,
            operation=self.operation,
            width=self.width,
            requests=self.requests,
            sparse_requests=self.sparse_requests,
            lanes=self.lanes,
            cost=self.cost,
            needed=self.needed,
            worst=self.worst,
        )


class StoredLaunch(Stored):
    kernel: str
    where: StoredLine
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    registers_per_thread: int
    static_shared_bytes: int
    dynamic_shared_bytes: int
    instructions: int
    sm_sectors: tuple[int, ...]
    stream: int
    accesses: tuple[StoredAccess, ...]

    @classmethod
    def of(cls, launch: Launch) -> Self:
        return cls(
            where=StoredLine.of(launch.where),
            kernel=launch.kernel,
            grid=launch.grid,
            block=launch.block,
            registers_per_thread=launch.registers_per_thread,
            static_shared_bytes=launch.static_shared_bytes,
            dynamic_shared_bytes=launch.dynamic_shared_bytes,
            instructions=launch.instructions,
            sm_sectors=launch.sm_sectors,
            stream=launch.stream,
            accesses=tuple(map(StoredAccess.of, launch.accesses)),
        )

    def record(self) -> Launch:
        return Launch(
            where=self.where.record(),
            kernel=self.kernel,
            grid=self.grid,
            block=self.block,
            registers_per_thread=self.registers_per_thread,
            static_shared_bytes=self.static_shared_bytes,
            dynamic_shared_bytes=self.dynamic_shared_bytes,
            instructions=self.instructions,
            sm_sectors=self.sm_sectors,
            stream=self.stream,
            accesses=tuple(access.record() for access in self.accesses),
        )


class StoredMap(Stored):
    check_id: str
    shape: tuple[int, ...]
    cell: tuple[int, int]
    rows: tuple[str, ...]

    @classmethod
    def of(cls, wrong: WrongMap) -> Self:
        return cls(check_id=wrong.check_id, shape=wrong.shape, cell=wrong.cell, rows=wrong.rows)

    def record(self) -> WrongMap:
        return WrongMap(self.check_id, self.shape, self.cell, self.rows)


class StoredEvidence(Stored):
    gpu: StoredGpu
    # A file that names none is from a release that had only this one.
    language: str = "numba_cuda"
    sources: dict[str, str]
    launches: tuple[StoredLaunch, ...]
    cases: tuple[str, ...]
    maps: tuple[StoredMap, ...]
    totals: dict[str, int] = Field(default_factory=dict)
    times: tuple[StoredBottleneck, ...] = ()

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        return cls(
            gpu=StoredGpu.of(evidence.gpu),
            language=evidence.language,
            sources=evidence.sources,
            launches=tuple(map(StoredLaunch.of, evidence.launches)),
            cases=evidence.cases,
            maps=tuple(map(StoredMap.of, evidence.maps)),
            totals=evidence.totals,
            times=tuple(map(StoredBottleneck.of, evidence.times)),
        )

    def record(self) -> Evidence:
        return Evidence(
            gpu=self.gpu.record(),
            language=self.language,
            sources=self.sources,
            launches=tuple(launch.record() for launch in self.launches),
            cases=self.cases,
            maps=tuple(wrong.record() for wrong in self.maps),
            totals=self.totals,
            times=tuple(own.record() for own in self.times),
        )
