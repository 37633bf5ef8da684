"""The submission's end of the device's pipe: requests, and host memory that the device can see."""

import gc
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.records.pipes.device_protocol import CopyMode, Reply
from pytest_cudagrader.records.pipes.wire import INLINE_BYTES, KEPT_HEADERS, Channel, header_of
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.link.host_memory import Queued, Unwritten, host_bytes
from pytest_cudagrader.submission.link.withholding import Withheld
from pytest_cudagrader.system import limits
from pytest_cudagrader.system.processes import interrupts_put_off

CHUNK = limits.PAYLOAD_BYTES // 2
# A launch's reply lists the allocations that it used, which with a kernel's `new` may be all of them.
REPLY_BYTES = 4 * limits.PAYLOAD_BYTES
NO_REPLY = Reply.model_construct(done={})


@dataclass
class Mapping:
    """Mapped or managed memory, of which the host and the device each keep a copy.

    The copies are made equal around device work. `levelled` is their last common content.
    """

    host: np.ndarray
    address: int
    levelled: np.ndarray | None = None


@lru_cache(KEPT_HEADERS)
def _launch_request(**fields: Any) -> tuple[protocol.Launch, bytes, Hashable]:
    """A request with its header and its kind. Programs make the same few launches over and over."""
    own = protocol.Launch(**fields)
    kind = own.module, own.grid, own.block, own.dynamic_shared_bytes, own.cooperative
    return own, header_of(own), kind


class Client(ABC):
    """Sends requests to the device, and keeps track of pinned and mapped host memory.

    If it `runs_ahead`, it does not wait for a launch like one that the device called routine. It reads
    that reply before it sends the next request, so the device never works past a refusal.
    """

    runs_ahead = False

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._channel: Channel[Reply] | None = None
        self._owner = 0
        # Whether a reply is still to be read: we ran ahead, or Ctrl-C cut the wait for it short.
        self._is_reply_due = False
        # The kinds of launch that were routine last time, and the one that we have run ahead of.
        self._routine: set[Hashable] = set()
        self._ahead_of: Hashable = None
        self.silent, self.withheld = False, Withheld()
        self._turn = threading.Lock()
        # Addresses to free before the next request. Frees come from finalisers, which can run in
        # the middle of a request.
        self.freed: list[int] = []
        self.pinned: dict[int, np.ndarray] = {}
        self.mapped: dict[int, Mapping] = {}
        # Those of the pinned allocations that are managed memory.
        self.managed: set[int] = set()

    @abstractmethod
    def caller(self) -> Location:
        """The student's line that is making the present request."""

    @abstractmethod
    def refusal(self, finding: Finding | None) -> Exception:
        """The exception for a request that the device turned down, or with None for its loss."""

    @abstractmethod
    def note_queued(self, work: Queued) -> None:
        """Hear of work that uses host memory, and that the host has not yet waited for."""

    @abstractmethod
    def note_done(self, done: dict[int, int]) -> None:
        """Hear of each stream's last ticket that the host has waited for."""

    @abstractmethod
    def show(self, printed: bytes) -> None:
        """Pass on what a kernel printed."""

    def for_device(self, data: np.ndarray) -> np.ndarray:
        """The bytes to upload for these, which differ if the two sides' pointers do."""
        return data

    def for_host(self, data: np.ndarray) -> np.ndarray:
        return data

    @property
    def is_forked(self) -> bool:
        return self._channel is not None and os.getpid() != self._owner

    def _own_turn(self) -> AbstractContextManager[Any]:
        """The lock that a thread holds for a request and its reply."""
        return self._turn

    def ask(
        self, request: protocol.Request, payload: bytes | memoryview = b""
    ) -> tuple[Reply, bytes]:
        """Send a request and return the reply with its payload, or raise the `refusal`."""
        header = header_of(request.model_copy(update={"where": self.caller()}))
        size = request.size if isinstance(request, protocol.Download) else len(payload)
        with self._own_turn():
            self._clear_backlog()
            # A notebook carries on after Ctrl-C, and half a message would spoil the pipe for good.
            with interrupts_put_off() if size > INLINE_BYTES else nullcontext():
                self._send(header, payload)
                reply, data = self._receive()
        self._heed(reply)
        return reply, data

    def launch(
        self, arguments: bytes, needs_reply: bool = True, **fields: Any
    ) -> tuple[protocol.Launch, Reply]:
        """Ask for the launch with these fields, and keep mapped memory in step."""
        request, header, kind = _launch_request(where=self.caller(), **fields)
        is_visible = self.pinned or self.mapped
        with self.device_work() if is_visible else nullcontext():
            with self._own_turn():
                self._clear_backlog()
                self._send(header, arguments)
                if self.runs_ahead and kind in self._routine and not (needs_reply or is_visible):
                    self._ahead_of = kind
                    return request, NO_REPLY
                reply, printed = self._receive()
                if reply.is_routine and len(self._routine) < KEPT_HEADERS:
                    self._routine.add(kind)
            if printed:
                self.show(printed)
            self._heed(reply)
            self.pull_mapped(
                *reply.written, stream=request.stream, sequence_number=reply.sequence_number
            )
        return request, reply

    def catch_up(self) -> None:
        """Wait for a launch that we have run ahead of, and raise its `refusal` if it has one."""
        if self._ahead_of and not self.is_forked:
            with self._turn:
                self._read_last_reply()

    def _read_last_reply(self) -> None:
        """Read any reply that is due. That of an interrupted request is dropped."""
        reply = self._receive()[0] if self._is_reply_due else None
        kind, self._ahead_of = self._ahead_of, None
        if reply and kind and not reply.is_routine:
            self._routine.discard(kind)
            self._heed(reply)

    def _heed(self, reply: Reply) -> None:
        if reply.refusal:
            raise self.refusal(reply.refusal)
        self.note_done(reply.done)
        self.withheld.settle(reply.done)

    def _clear_backlog(self) -> None:
        self._read_last_reply()
        while self.freed:
            batch, self.freed[:1000] = tuple(self.freed[:1000]), []
            self._send(header_of(protocol.Free(addresses=batch)), b"")
            self._receive()

    def _send(self, header: bytes, payload: bytes | memoryview) -> None:
        if self._channel is None:
            self._channel, self._owner = Channel(self._connect(), Reply, REPLY_BYTES), os.getpid()
        try:
            self._channel.send_header(header, payload)
        except OSError:
            raise self.refusal(None) from None
        self._is_reply_due = True

    def _receive(self) -> tuple[Reply, bytes]:
        assert self._channel
        try:
            received = self._channel.receive()
        except (EOFError, OSError):
            self._is_reply_due, self._ahead_of = False, None
            raise self.refusal(None) from None
        self._is_reply_due = False
        return received

    def mode(self, pointer: int, stream: int | None, is_upload: bool) -> CopyMode:
        """How a copy with this host address waits (CUDA Driver API, "API synchronization behavior")."""
        if stream is None:
            return "blocking"
        return "queued" if self._is_pinned(pointer) else "staged" if is_upload else "blocking"

    def _is_pinned(self, pointer: int) -> bool:
        return any(
            0 <= pointer - start < memory.size for start, memory in list(self.pinned.items())
        )

    def _is_managed(self, pointer: int) -> bool:
        return any(0 <= pointer - start < self.pinned[start].size for start in list(self.managed))

    def upload(self, address: int, data: np.ndarray, stream: int, mode: CopyMode) -> None:
        for start in range(0, data.size, CHUNK):
            request = protocol.Upload(
                address=address + start,
                stream=stream,
                mode=mode,
                is_pinned=self._is_pinned(data.ctypes.data),
                is_managed=mode == "mirror" and self._is_managed(data.ctypes.data),
            )
            part = data[start : start + CHUNK]
            reply, _ = self.ask(request, self.for_device(part).data)
            if mode == "queued" and reply.sequence_number:
                self.note_queued(Queued(part, False, stream, reply.sequence_number, self.caller()))

    def download(
        self,
        target: np.ndarray,
        address: int,
        stream: int,
        mode: CopyMode,
        sequence_number: int = 0,
    ) -> Unwritten | None:
        """Fill `target` from the device, and return which bytes nothing had written, if any.

        For mapped memory, `sequence_number` is that of the work on `stream` that wrote it.
        """
        unwritten = None
        for start in range(0, target.size, CHUNK):
            part = target[start : start + CHUNK]
            request = protocol.Download(
                address=address + start,
                size=part.size,
                stream=stream,
                mode=mode,
                is_pinned=self._is_pinned(target.ctypes.data),
                is_managed=mode == "mirror" and self._is_managed(target.ctypes.data),
            )
            reply, data = self.ask(request)
            due = reply.sequence_number if mode == "queued" else sequence_number
            arrived = self.for_host(np.frombuffer(data, np.uint8, part.size))
            self.withheld.write(part, arrived, stream, due)
            if reply.unwritten:
                unwritten = unwritten or Unwritten(
                    target.ctypes.data, np.zeros(target.size, bool), reply.unwritten
                )
                unwritten.flags[start : start + part.size] = np.frombuffer(
                    data, bool, offset=part.size
                )
            if mode == "queued" and reply.sequence_number:
                self.note_queued(Queued(part, True, stream, reply.sequence_number, self.caller()))
        return unwritten

    def allocate(self, size: int) -> int:
        """Allocate device memory, if need be after freeing the arrays that only a cycle holds."""
        size = min(size, (1 << 64) - 1)
        if address := self.ask(protocol.Allocate(size=size, tentative=True))[0].address:
            return address
        gc.collect()
        return self.ask(protocol.Allocate(size=size))[0].address

    def map(self, pointer: int, size: int) -> int:
        """Give host memory a twin on the device, and return the twin's address."""
        address = self.allocate(size)
        self.mapped[pointer] = Mapping(host_bytes(pointer, size), address)
        return address

    def release(self, pointer: int) -> None:
        """Unpin host memory, which counts as waiting for the queued work that uses it."""
        self.managed.discard(pointer)
        memory = self.pinned.pop(pointer)
        self.withheld.release(memory)
        if mapping := self.mapped.pop(pointer, None):
            self.freed.append(mapping.address)

    @contextmanager
    def device_work(self) -> Iterator[None]:
        """Ready host memory for the device to use, by uploading each mapping that has changed."""
        with self.withheld.shown():
            for mapping in list(self.mapped.values()):
                if mapping.levelled is None or not np.array_equal(mapping.host, mapping.levelled):
                    self.upload(mapping.address, mapping.host, 0, "mirror")
                    mapping.levelled = mapping.host.copy()
            yield

    def pull_range(self, address: int, size: int) -> None:
        """Download the part of a mapping that a copy or a fill wrote, within `device_work`."""
        for mapping in list(self.mapped.values()):
            if (
                mapping.levelled is not None
                and 0 <= (start := address - mapping.address) < mapping.host.size
            ):
                part = slice(start, start + size)
                self.download(mapping.host[part], address, 0, "mirror")
                mapping.levelled[part] = mapping.host[part]

    def pull_mapped(self, *addresses: int, stream: int = 0, sequence_number: int = 0) -> None:
        """Download each mapping that holds one of these device addresses."""
        for mapping in list(self.mapped.values()):
            if any(0 <= address - mapping.address < mapping.host.size for address in addresses):
                self.download(mapping.host, mapping.address, stream, "mirror", sequence_number)
                mapping.levelled = mapping.host.copy()
