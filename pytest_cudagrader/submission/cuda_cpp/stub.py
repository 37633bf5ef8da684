"""The Python half of native/stub.c, whose structs these mirror."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_long
from enum import IntEnum
from pathlib import Path

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.system.errors import GraderError

DEPTH, REGISTERS, MOST_GUARDS, WORDS = 64, 16, 256, 10
HANDLER = ctypes.CFUNCTYPE(c_long, c_char_p, POINTER(c_long), POINTER(c_long), c_long)
# Given a call's name, its arguments as words, and the return addresses that led to it.
Handler = Callable[[str, list[int], tuple[int, ...]], int]


class Stop(Exception):
    """The program cannot go on. Its `finding` is None if the device has reported the reason."""

    def __init__(self, finding: Finding | None = None) -> None:
        super().__init__(str(finding))
        self.finding = finding


class How(IntEnum):
    """How a function ended. We STOPPED it, and the grader INTERRUPTED it."""

    RETURNED = 0
    EXITED = 1
    STOPPED = 2
    SIGNALLED = 3
    INTERRUPTED = 4


def longs(names: str) -> list[tuple[str, type[c_long]]]:
    return [(name, c_long) for name in names.split()]


class ThreadState(ctypes.Structure):
    _fields_ = (
        *longs("how status address is_exact overflowed instruction depth"),
        ("frames", c_long * DEPTH),
        ("registers", c_long * REGISTERS),
    )

    @property
    def stack(self) -> tuple[int, ...]:
        return tuple(self.frames[: self.depth])


class Guard(ctypes.Structure):
    _fields_ = longs("start stop low high writes origin")


class _Field(ctypes.Structure):
    _fields_ = (("name", c_char_p), *longs("offset size"))


class Stub:
    """The loaded stub. `fields` has the offset and size of those in two of CUDA's structs."""

    def __init__(self, path: Path, handler: Handler) -> None:
        self._library = library = ctypes.CDLL(str(path))
        self._handler = HANDLER(
            lambda name, words, frames, depth: handler(
                name.decode(), words[:WORDS], tuple(frames[:depth])
            )
        )
        pointer = ctypes.cast(self._handler, ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(library, "cudagrader_handler").value = pointer
        self.ending = ThreadState.in_dll(library, "cudagrader_ending")
        self.guard_hit = ThreadState.in_dll(library, "cudagrader_guard_hit")
        self.guards = (Guard * MOST_GUARDS).in_dll(library, "cudagrader_guards")
        self.guard_count = self.variable("guard_count")
        self.stopping = self.variable("stopping")
        self.fields: dict[str, tuple[int, int]] = {}
        table = ctypes.cast(self.address_of("fields"), POINTER(_Field))
        while (entry := table[len(self.fields)]).name:
            self.fields[entry.name.decode()] = entry.offset, entry.size

    def variable(self, name: str) -> c_long:
        return c_long.in_dll(self._library, f"cudagrader_{name}")

    def address_of(self, name: str) -> int:
        return ctypes.cast(self._library[f"cudagrader_{name}"], ctypes.c_void_p).value or 0

    def call(self, name: str, *arguments: int | bytes) -> int:
        """Calls one of the stub's own functions, on this thread."""
        function = getattr(self._library, f"cudagrader_{name}")
        function.restype = c_long
        return int(function(*(a if isinstance(a, bytes) else c_long(a) for a in arguments)))

    def run(self, function: int, first: int = 0, second: int = 0, third: int = 0) -> ThreadState:
        """Runs the program's code on a thread of its own, and says how it ended."""
        if error := self.call("run", function, first, second, third):
            raise GraderError(f"no thread could be started for the program (error {error})")
        return ThreadState.from_buffer_copy(self.ending)
