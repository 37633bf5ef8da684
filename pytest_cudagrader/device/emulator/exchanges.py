"""Records the bytes that pass between host and device in grading, and alters them on request.

`grader/auditing` examines the record, and chooses what to alter.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pytest_cudagrader.device.emulator.loading import WORD, Loaded
from pytest_cudagrader.device.emulator.memory import DeviceMemory
from pytest_cudagrader.device.emulator.ptx.syntax import Module
from pytest_cudagrader.records.exchanges import SPOILT, Way
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.pipes.device_protocol import Event, Tampering, digest
from pytest_cudagrader.records.trace import Exchange
from pytest_cudagrader.system import limits

NO_WORD = bytes(WORD)


class Recorder:
    """Emits each exchange as an event. Its methods return the data that is to be delivered."""

    def __init__(
        self,
        tampering: Tampering | protocol.Allowance,
        memory: DeviceMemory,
        emit: Callable[[Event], None],
    ) -> None:
        tampering = tampering.tampering if isinstance(tampering, protocol.Allowance) else tampering
        self._tampering, self._memory, self._emit = tampering, memory, emit
        self._bytes = 0
        # The patches' numbers, by way and size, then by mask, then by the digest to look for.
        self._patches: dict[tuple[Way, int], dict[bytes, dict[bytes, int]]] = defaultdict(dict)
        for number, patch in enumerate(tampering.patches):
            self._patches[patch.way, patch.size].setdefault(patch.mask, {})[patch.old] = number

    def _altered(self, way: Way, data: bytes) -> tuple[bytes, int | None]:
        """The data as it is to arrive, and the number of the patch that changed it."""
        tampering = self._tampering
        if way == "download" and tampering.garble and digest(data) not in tampering.spared:
            return bytes([SPOILT]) * len(data), None
        for packed, numbers in self._patches.get((way, len(data)), {}).items():
            mask = np.unpackbits(np.frombuffer(packed, np.uint8), count=len(data)).view(bool)
            values = np.frombuffer(data, np.uint8).copy()
            if (number := numbers.get(digest(values[mask].tobytes()))) is not None:
                values[mask] = np.frombuffer(tampering.patches[number].new, np.uint8)
                return values.tobytes(), number
        return data, None

    def _note(self, way: Way, data: bytes, *setting: object) -> bytes:
        delivered, patch = self._altered(way, data)
        room, self._bytes = limits.RECORDED_BYTES - self._bytes, self._bytes + len(data)
        if room >= len(data):
            self._emit(Event(exchange=Exchange(way, data, repr(setting), patch)))
        elif room >= 0:
            self._emit(Event(exchange=Exchange("unrecorded", b"")))
        return delivered

    def _offset(self, address: int) -> int:
        """An address's place in its allocation, which unlike the address is the same in each run."""
        region = self._memory.find(address)
        return address - region.base if region else 0

    def _note_copy(self, way: Way, data: bytes, address: int) -> bytes:
        """Record a copy. Addresses in it differ from run to run, so they are recorded as zeros."""
        if not (places := self._memory.addresses_in(data)).size:
            return self._note(way, data, self._offset(address))
        plain, count = bytearray(data), len(data) // WORD
        np.frombuffer(plain, np.int64, count)[places] = 0
        passed = bytearray(self._note(way, bytes(plain), self._offset(address)))
        addresses = np.frombuffer(data, np.int64, count)[places]
        np.frombuffer(passed, np.int64, count)[places] = addresses
        return bytes(passed)

    def before(self, request: protocol.AnyRequest, payload: bytes, module: Loaded | None) -> bytes:
        """The payload to carry a request out with. `module` is the one that a launch runs."""
        if isinstance(request, protocol.Upload):
            return self.upload(request, payload)
        if module and isinstance(request, protocol.Launch):
            return self.arguments(request, payload, module)
        if isinstance(request, protocol.Fill | protocol.CopyWithin):
            self.command(request)
        return payload

    def after(self, request: protocol.AnyRequest, reply: protocol.Reply, payload: bytes) -> bytes:
        """The payload to reply with."""
        return (
            self.download(request, payload) if isinstance(request, protocol.Download) else payload
        )

    def finish(self, allowance: object = None) -> None:
        """End the record of the run."""

    def upload(self, request: protocol.Upload, data: bytes) -> bytes:
        return self._note_copy("upload", data, request.address)

    def download(self, request: protocol.Download, payload: bytes) -> bytes:
        data, flags = payload[: request.size], payload[request.size :]
        return self._note_copy("download", data, request.address) + flags

    def command(self, request: protocol.Fill | protocol.CopyWithin) -> None:
        if isinstance(request, protocol.Fill):
            self._note("command", b"", request.size, self._offset(request.address), request.value)
        else:
            offsets = map(self._offset, (request.source, request.target))
            self._note("command", b"", request.size, *offsets)

    def constants(self, module: Module) -> None:
        """Record the data that is compiled into a module, and alter it in place."""
        for name, variable in module.variables.items():
            if variable.initial:
                initial = self._note("constants", variable.initial)
                module.variables[name] = replace(variable, initial=initial)

    def arguments(self, request: protocol.Launch, payload: bytes, module: Loaded) -> bytes:
        """Record a launch, with a word for each argument, or for each field that is read of a struct.

        Addresses differ from run to run and carry no data, so they are recorded as zeros.
        """
        places, is_address = module.read_parts(request.argument_sizes), self._memory.is_address
        values = [payload[place] for place in places]
        kept = [is_address(int.from_bytes(value, "little")) for value in values]
        words = [
            NO_WORD if keep else value.ljust(WORD, b"\0")
            for value, keep in zip(values, kept, strict=True)
        ]
        setting = module.digest.hex(), request.grid, request.block, request.dynamic_shared_bytes
        passed = self._note("arguments", recorded := b"".join(words), *setting)
        if passed is recorded:
            return payload
        delivered = bytearray(payload)
        for k, (place, value, keep) in enumerate(zip(places, values, kept, strict=True)):
            if not keep:
                delivered[place] = passed[WORD * k : WORD * k + len(value)]
        return bytes(delivered)
