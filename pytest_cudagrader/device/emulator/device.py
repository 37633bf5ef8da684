"""The emulator as a device: answers the submission's requests, and tells the grader what it did."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

from pytest_cudagrader.device.base import Answer, Device
from pytest_cudagrader.device.emulator import footprints
from pytest_cudagrader.device.emulator.costs.predicting import cache_lines, predict
from pytest_cudagrader.device.emulator.exchanges import Recorder
from pytest_cudagrader.device.emulator.execution import FOREVER, Configuration, Execution
from pytest_cudagrader.device.emulator.findings.examining import findings
from pytest_cudagrader.device.emulator.findings.subscripts import Checked
from pytest_cudagrader.device.emulator.loading import Loaded, load
from pytest_cudagrader.device.emulator.memory import DeviceMemory, region_number
from pytest_cudagrader.device.emulator.ptx.lines import VENDORS, is_library
from pytest_cudagrader.device.emulator.runtime.layout import Action, Memory, Status
from pytest_cudagrader.device.emulator.runtime.library import Runtime
from pytest_cudagrader.device.emulator.schedule import Job
from pytest_cudagrader.device.emulator.streams import Streams
from pytest_cudagrader.device.emulator.tallies import accesses
from pytest_cudagrader.device.emulator.transfers import Transfers
from pytest_cudagrader.records import trace
from pytest_cudagrader.records.findings import NOTE, Finding, Refused
from pytest_cudagrader.records.gpus import launch_limits
from pytest_cudagrader.records.gpus.occupancy import calculate
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.pipes.device_protocol import (
    Allowance,
    Event,
    Reply,
    Resources,
)
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.work import LineWork, Prediction, merge_lines
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.errors import MalformedPtx, ProtocolError, Unsupported

# The symptoms of the faults that stop a kernel on a real GPU. A small overrun does not.
FATAL = ("stray-access", "host-pointer", "null-pointer", "misaligned-access")
WORKSPACE_BYTES = 256


class EmulatedDevice(Device):
    """A device that runs kernels on the CPU, checking and counting their accesses."""

    def __init__(
        self, runtime: Runtime, allowance: Allowance, emit: Callable[[Event], None]
    ) -> None:
        super().__init__(allowance, emit)
        self._runtime = runtime
        self._memory = DeviceMemory(allowance.memory_bytes)
        self._streams = Streams()
        self._transfers = Transfers(self._memory, self._streams, emit, allowance)
        self._modules: list[Loaded] = []
        self._handlers: dict[str, Callable[[Any, bytes], Answer]] = {
            "allocate": self._transfers.allocate,
            "free": self._transfers.free,
            "upload": self._transfers.upload,
            "download": self._transfers.download,
            "copy": self._transfers.copy,
            "fill": self._transfers.fill,
            "load": self._load,
            "checks": self._add_checks,
            "symbol": self._find_symbol,
            "launch": self._launch,
            "order": self._order,
        }
        self.allow(allowance)

    def allow(self, allowance: Allowance) -> None:
        super().allow(allowance)
        self._streams.start_afresh()
        self._transfers.blamed.clear()
        self._print_room = limits.PRINTED_BYTES
        recorder = Recorder(allowance.tampering, self._memory, self.emit)
        self._recorder = recorder if allowance.grading else None

    def carry_out(self, request: protocol.AnyRequest, payload: bytes) -> Answer:
        recorder = self._recorder
        if recorder and isinstance(request, protocol.Upload):
            payload = recorder.upload(request, payload)
        elif recorder and isinstance(request, protocol.Launch):
            module = self.numbered(self._modules, request.module)
            payload = recorder.arguments(request, payload, module)
        elif recorder and isinstance(request, protocol.Fill | protocol.CopyWithin):
            recorder.command(request)
        reply, data = self._handlers[request.op](request, payload)
        if recorder and isinstance(request, protocol.Download):
            data = recorder.download(request, data)
        return reply.model_copy(update={"done": dict(self._streams.host)}), data

    def _order(self, request: protocol.Order, _: bytes) -> Answer:
        self._streams.order(request)
        if request.action == "record":
            self.emit(Event(event_recorded=True))
            return Reply(gpu_milliseconds=self._streams.nanoseconds_at(request.event) / 1e6), b""
        return Reply(), b""

    def _load(self, request: protocol.Load, ptx: bytes) -> Answer:
        if len(self._modules) >= limits.MODULES:
            raise Unsupported(f"more than {limits.MODULES:,} compiled kernels")
        home = None if request.unit is None else self.numbered(self._modules, request.unit)
        note = self._recorder.constants if self._recorder else lambda _: None
        self._modules.append(load(request, ptx, home, self._memory, self.allowance.profile, note))
        return Reply(module=len(self._modules) - 1, resources=self._modules[-1].resources), b""

    def _add_checks(self, request: protocol.AddChecks, ptx: bytes) -> Answer:
        module = self.numbered(self._modules, request.module)
        with self._doing_without_checks(module, request.where):
            module.add_checks(request.checks, ptx, self._memory)
        return Reply(), b""

    @contextmanager
    def _doing_without_checks(self, module: Loaded, where: Location) -> Iterator[None]:
        """A checked build that the emulator cannot run must not cost the kernel its marks."""
        try:
            yield
        except (Unsupported, MalformedPtx, Refused) as error:
            module.checker = None
            note = Finding.of(NOTE, "axes-unchecked", detail=str(error)[:200])
            self.emit(Event(findings=(note.at(where),)))

    def _checked(self, module: Loaded, config: Configuration, where: Location) -> Checked:
        """What the module's checked build finds. Data that is tampered with would mislead it."""
        tampering = self.allowance.tampering
        if module.checker and not tampering.patches and not tampering.garble:
            ordinary = module.kernel
            with self._doing_without_checks(module, where):
                return module.checker.check(self._runtime, self._memory, config, ordinary)
        return Checked()

    def _find_symbol(self, request: protocol.FindSymbol, _: bytes) -> Answer:
        variables = self.numbered(self._modules, request.module).variables
        name = variables.find(request.name)
        if not name or not (
            variables.is_unit or variables.module.variables[name].space == "global"
        ):
            return Reply(), b""
        region = variables.region(name)
        return Reply(address=region.base, size=region.size), b""

    def addresses_in(self, data: bytes) -> Any:
        return self._memory.addresses_in(data)

    @cached_property
    def _workspace(self) -> int:
        """The address of the memory that cooperative launches count their barriers in."""
        region = self._memory.allocate(WORKSPACE_BYTES, Location())
        region.written, region.label = None, trace.ArrayLabel("<grid barrier>")
        self._memory.install(region)
        return region.base

    def _check_launch(self, request: protocol.Launch, needs: Resources) -> int:
        """Refuse a launch that the course's GPU would refuse, or that exceeds the allowance.

        Returns how many of its blocks an SM holds at once.
        """
        gpu, name, threads = self.allowance.profile, request.name, prod(request.block)
        launch_limits.check_shape(name, request.grid, request.block)
        launch_limits.check_shared_memory(
            name,
            gpu,
            needs.shared_bytes,
            request.dynamic_shared_bytes,
            request.allowed_shared_bytes,
        )
        if threads > needs.max_threads:
            raise Refused(
                "invalid-launch",
                "past-launch-bounds" if needs.is_bounded else "too-many-registers",
                "" if needs.is_bounded else "limit-registers",
                kernel=name,
                threads=threads,
                registers=needs.registers,
                most=needs.max_threads,
            )
        shared = needs.shared_bytes + request.dynamic_shared_bytes
        blocks_per_sm = calculate(gpu, threads, needs.registers, shared).blocks_per_sm
        resident = blocks_per_sm * gpu.sms
        # A cooperative grid must be resident at once (CUDA Driver API, cuLaunchCooperativeKernel).
        if request.cooperative and prod(request.grid) > resident:
            raise Refused(
                "invalid-launch",
                "grid-not-resident",
                "grid-stride-loop",
                kernel=name,
                blocks=prod(request.grid),
                most=resident,
            )
        self.count_launch()
        return max(blocks_per_sm, 1)

    def _launch(self, request: protocol.Launch, arguments: bytes) -> Answer:
        module, allowance = self.numbered(self._modules, request.module), self.allowance
        if not module.resources:
            raise ProtocolError("launching a unit")
        blocks_per_sm = self._check_launch(request, module.resources)
        shared = module.resources.shared_bytes + request.dynamic_shared_bytes
        can_race = self._streams.can_race(request.stream)
        wants_workspace = request.cooperative and module.kernel.has_grid_barrier
        config = Configuration(
            request.grid,
            request.block,
            request.split(arguments),
            request.dynamic_shared_bytes,
            request.cooperative,
            request.arrays,
            sms=allowance.profile.sms,
            budget=(allowance.instructions or FOREVER) - self.instructions,
            block_budget=allowance.block_instructions or FOREVER,
            check_locals=module.request.is_optimised,
            print_bytes=self._print_room,
            track_all_reads=can_race or bool(request.watched),
            workspace=self._workspace if wants_workspace else 0,
            warp_synchronous=allowance.warp_synchronous,
            cache_lines=cache_lines(allowance.profile, prod(request.grid), blocks_per_sm, shared),
        )
        for label in request.arrays:
            if region := self._memory.find(label.address):
                region.label, region.last_launch = label, request.where
                region.launch_shape = request.grid, request.block
        checked = self._checked(module, config, request.where)
        ticket, turn = self._streams.enqueue(request.stream), self._streams.turn(request.stream)
        with Execution(self._runtime, self._memory, module.kernel, config) as execution:
            found = [
                _placed(f, request, module) for f in findings(execution, request.name, checked)
            ]
            found = [f for f in found if self._transfers.is_news(f, request.arrays)]
            uses = list(footprints.uses(execution)) if config.track_all_reads else []
            if can_race:
                found[:0] = self._streams.conflicts(request.stream, uses, request.where)
            prediction = predict(execution, allowance.profile, blocks_per_sm)
            share = min(prod(request.grid) / allowance.profile.sms, 1)
            self._streams.spend(request.stream, Job("sms", prediction.nanoseconds, share))
            launch = _record(request, module.resources, execution, turn, prediction)
            self.instructions += launch.instructions
            if allowance.grading:  # All of a case's launches then share the room.
                self._print_room = execution.print_room
            self.emit(Event(launch=launch, findings=tuple(found)))
            seen = {
                region.base: int(self._memory.table[region.number]["seen"])
                for region in execution.touched.values()
                if region.memory == Memory.GLOBAL
            }
        stopped = found[-1] if execution.status != Status.RUNNING else None
        watched = set(map(region_number, request.watched))
        reply = Reply(
            spans=tuple(
                (u.start, u.stop, u.operation != "load") for u in uses if u.allocation in watched
            ),
            fault=next((finding.symptom for finding in found if finding.symptom in FATAL), ""),
            ticket=ticket,
            read=tuple(seen),
            written=tuple(base for base, actions in seen.items() if actions != Action.LOAD),
            refusal=stopped,
        )
        return reply, bytes(execution.printed)


def _placed(finding: Finding, request: protocol.Launch, module: Loaded) -> Finding:
    """A finding in a kernel that is not the student's goes to the line of theirs that launched it."""
    libraries = module.request.libraries
    moves = is_library(finding.file, libraries) and not is_library(request.where.file, libraries)
    if moves:
        return finding.at(request.where)
    # A bad pointer is used in the kernel, but given at the launch.
    return finding.at(finding.where, request.where) if finding.kind == "bad-pointer" else finding


def _accesses(execution: Execution, launched_at: Location) -> tuple[trace.Access, ...]:
    """A launch's accesses. Those of a library's own kernel go to the line that called for it."""
    found = accesses(execution)
    if not any(VENDORS.search(access.where.file) for access in found):
        return found
    return trace.merge_accesses(
        replace(a, where=launched_at) if VENDORS.search(a.where.file) else a for a in found
    )


def _with_callers_lines(prediction: Prediction, launched_at: Location) -> Prediction:
    """Likewise for the work of each line."""
    if not any(VENDORS.search(line.where.file) for line in prediction.lines):
        return prediction
    lines = merge_lines(
        LineWork(launched_at, line.work) if VENDORS.search(line.where.file) else line
        for line in prediction.lines
    )
    return replace(prediction, lines=lines)


def _record(
    request: protocol.Launch,
    needs: Resources,
    execution: Execution,
    turn: trace.Turn,
    prediction: Prediction,
) -> trace.Launch:
    return trace.Launch(
        request.name,
        request.where,
        request.grid,
        request.block,
        needs.registers,
        needs.shared_bytes,
        request.dynamic_shared_bytes,
        int(execution.state["executed"]),
        _accesses(execution, request.where),
        tuple(filter(None, execution.state["sm_sectors"].tolist())),
        request.stream,
        turn,
        _with_callers_lines(prediction, request.where),
    )
