"""What the runtime's functions share, and the table by which they are found."""

import ctypes
import itertools
import struct
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Annotated, Any, TypeVar

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.device_protocol import DEFAULT_STREAM, DeviceConfig, Order
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.submission.cuda_cpp.declarations import Declarations
from pytest_cudagrader.submission.cuda_cpp.host_lines import HostLines
from pytest_cudagrader.submission.cuda_cpp.runtime.addresses import Allocations
from pytest_cudagrader.submission.cuda_cpp.runtime.client import Client
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import Code, CudaError, invalid
from pytest_cudagrader.submission.cuda_cpp.runtime.modules import Modules
from pytest_cudagrader.submission.cuda_cpp.sources import Sources
from pytest_cudagrader.submission.cuda_cpp.stub import Stub
from pytest_cudagrader.submission.link.events import Moment

# A parameter of 32 bits, whose word has garbage above them. Any other is taken as unsigned.
Int = Annotated[int, 32]
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
F = TypeVar("F", bound=Callable[..., int | None])


@dataclass(frozen=True)
class Handler:
    """One function of the API. An `infallible` one still works after a kernel's fault."""

    function: Callable[..., int | None]
    infallible: bool


HANDLERS: dict[str, Handler] = {}


def api(*aliases: str, infallible: bool = False) -> Callable[[F], F]:
    """Registers a function under its own name, and any others. None stands for cudaSuccess."""

    def register(function: F) -> F:
        HANDLERS.update(dict.fromkeys((function.__name__, *aliases), Handler(function, infallible)))
        return function

    return register


@dataclass
class HostThread:
    """A thread's last error, and the launches that it has configured but not yet made."""

    last_error: Code = Code.SUCCESS
    configured: list[Any] = field(default_factory=list)


class Runtime:
    """One program's runtime. `name` and `frames` are those of the call that is being answered.

    `findings` are bugs, and `hints` could explain a wrong answer. `unchecked` has the failed
    launches whose errors nothing has asked for.
    """

    stub: Stub

    def __init__(
        self,
        device_config: DeviceConfig,
        to_device: Connection,
        sources: Sources,
        lines: HostLines,
        names: Declarations,
    ) -> None:
        self.device_config, self.sources, self.lines = device_config, sources, lines
        self.name, self.frames = "", tuple[int, ...]()
        self.place: Location | None = None
        self.allocations = Allocations()
        self.client = Client(to_device, lambda: self.caller, self.allocations)
        self.modules = Modules(self.client, self.allocations, sources, names)
        self._threads: dict[int, HostThread] = defaultdict(HostThread)
        self.handles = itertools.count(16)
        self.streams: set[int] = set()
        self.events: dict[int, Moment | None] = {}
        self.untimed: set[int] = set()
        self.pending = self.sticky = Code.SUCCESS
        self.findings: list[Finding] = []
        self.hints: list[Finding] = []
        self.unchecked: list[Location] = []
        self.has_failed = False

    @property
    def caller(self) -> Location:
        return self.place or self.lines.caller(self.frames)

    @property
    def thread(self) -> HostThread:
        return self._threads[threading.get_ident()]

    def start_afresh(self) -> None:
        """Forgets the errors of one case, before the next."""
        self.pending = self.sticky = Code.SUCCESS
        self._threads.clear()
        self.hints, self.unchecked, self.has_failed = [], [], False

    def require_host(self, pointer: int, size: int, writing: bool) -> None:
        if not self.stub.call("can_use", pointer, size, writing):
            raise invalid("unusable-argument", "pass-address", call=self.name)

    def read(self, pointer: int, form: str) -> tuple[Any, ...]:
        """The values at a pointer of the program's, in a format of `struct`."""
        self.require_host(pointer, size := struct.calcsize(form), False)
        return struct.unpack(form, ctypes.string_at(pointer, size))

    def write(self, pointer: int, form: str, *values: object) -> None:
        data = struct.pack(form, *values)
        self.require_host(pointer, len(data), True)
        ctypes.memmove(pointer, data, len(data))

    def stream(self, handle: int) -> int:
        """Our number for a stream's handle."""
        if handle <= PER_THREAD_STREAM:
            return handle if handle == PER_THREAD_STREAM else DEFAULT_STREAM
        if handle not in self.streams:
            raise invalid(
                "unknown-handle",
                "create-first",
                Code.INVALID_HANDLE,
                call=self.name,
                thing="stream",
            )
        return handle

    def show_printed(self) -> None:
        if printed := bytes(self.client.printed):
            self.client.printed.clear()
            self.stub.call("print", printed, len(printed))

    def catch_up(self) -> None:
        """Does what any wait does: shows the kernels' output, and reports a kernel's fault."""
        self.show_printed()
        if self.pending:
            self.sticky = self.pending
            raise CudaError(self.sticky)

    def wait(self, order: Order) -> None:
        self.client.ask(order)
        self.catch_up()
