"""Calls the tasks of a course's adapter. native/include/cudagrader.h is the other side."""

import ctypes
import mmap
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.pipes.arrays import Array, bytes_of, read_arrays
from pytest_cudagrader.records.pipes.device_protocol import StreamRequest
from pytest_cudagrader.records.pipes.submission_protocol import Call, Outcome
from pytest_cudagrader.records.places import Location
from pytest_cudagrader.records.trace import POISON, as_dim3
from pytest_cudagrader.submission.cuda_cpp.host_lines import function_names
from pytest_cudagrader.submission.cuda_cpp.names import short_name
from pytest_cudagrader.submission.cuda_cpp.runtime.launches import launch
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Runtime, api
from pytest_cudagrader.submission.cuda_cpp.stub import Stop, longs
from pytest_cudagrader.submission.driver import transfers
from pytest_cudagrader.submission.driver.allocations import Allocation
from pytest_cudagrader.submission.driver.host_memory import host_bytes
from pytest_cudagrader.submission.driver.launch import LaunchConfig
from pytest_cudagrader.submission.driver.memory import allocate, release
from pytest_cudagrader.system.errors import GraderError

MOST_AXES, ALIGNMENT, GUARD_BYTES = 8, 16, 1 << 20
MOST_LENT_BYTES = 1 << 30


class Value(ctypes.Structure):
    """An array (form A), a number (N) or a text (T)."""

    _fields_ = (
        *longs("form kind itemsize data ndim column_major"),
        ("shape", ctypes.c_long * MOST_AXES),
    )

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{chr(self.kind)}{self.itemsize}")

    def takes(self, given: Any) -> bool:
        """Whether a parameter of this type can hold an argument. A struct takes any of its size."""
        if chr(self.form) == "T" or given is None or isinstance(given, str):
            return chr(self.form) == "T" and (given is None or isinstance(given, str))
        own = np.asarray(given)
        if (chr(self.form) == "A") != isinstance(given, np.ndarray) or own.ndim > MOST_AXES:
            return False
        if chr(self.kind) == "V":
            return self.itemsize in (own.itemsize, own.itemsize * prod(own.shape[-1:]))
        if chr(self.form) == "N":
            return own.dtype.kind in ("biuf" if chr(self.kind) == "f" else "biu")
        return own.dtype == self.dtype or own.itemsize == self.itemsize == 1


@dataclass(frozen=True)
class Task:
    """A function of the adapter, the `entry` that calls it, and its parameters' types."""

    entry: int
    function: int
    wanted: list[Value]


@dataclass
class ActiveCall:
    """The call that is under way: its answers so far, and the memory that it has been lent."""

    job: Call
    records: dict[int, np.dtype[Any]]
    answers: list[np.ndarray] = field(default_factory=list)
    lent: list[tuple[Allocation, np.ndarray]] = field(default_factory=list)
    has_run_main: bool = False


TASKS: dict[str, list[Task]] = {}
_calls: list[ActiveCall] = []


def _text(pointer: int) -> str:
    return ctypes.string_at(pointer).decode(errors="replace")[:400]


def _lend(rt: Runtime, size: int) -> np.ndarray:
    """Poisoned host memory with inaccessible pages after it, so that running far past it is a fault."""
    rounded = -(-max(size, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, rounded + GUARD_BYTES, access=mmap.ACCESS_COPY), np.uint8)
    ctypes.CDLL(None).mprotect(
        ctypes.c_long(pages.ctypes.data + rounded), ctypes.c_long(GUARD_BYTES), 0
    )
    pages[:rounded] = POISON
    memory = pages[(rounded - size) // ALIGNMENT * ALIGNMENT :][:size]
    allocation = Allocation(memory.ctypes.data, size, "lent", Location())
    _calls[-1].lent.append((rt.context.allocations.add(allocation), memory))
    return memory


def _line_of(rt: Runtime, name: str) -> Location:
    """The line at which the student's file seems to define a name, if it has one."""
    text = rt.sources.main.read_text(errors="replace")
    found = re.search(rf"(?m)^(?![ \t]*(?://|\*))[^\n=]*\w[ \t*&]+{re.escape(name)}\s*\(", text)
    return Location(str(rt.sources.main), text.count("\n", 0, found.start()) + 1 if found else 0)


@api(infallible=True)
def cudagraderRegisterTask(
    rt: Runtime, name: int, entry: int, function: int, types: int, count: int
) -> None:
    wanted = [Value.from_buffer_copy(value) for value in (Value * count).from_address(types)]
    TASKS.setdefault(_text(name), []).append(Task(entry, function, wanted))


@api(infallible=True)
def cudagraderAllocate(rt: Runtime, size: int) -> int:
    if not 0 <= size <= MOST_LENT_BYTES:  # An adapter sized its answer by the student's count.
        raise Stop(Finding.of("interface", "count-is-no-size", "check-what-is-returned"))
    return int(_lend(rt, size).ctypes.data)


@api(infallible=True)
def cudagraderAnswer(rt: Runtime, pointer: int) -> None:
    value, call = Value.from_address(pointer), _calls[-1]
    shape = tuple(value.shape[: value.ndim])
    dtype = call.records.get(value.itemsize) if chr(value.kind) == "V" else value.dtype
    if dtype is None:
        raise GraderError("the course's adapter returns a struct that is like no input's record")
    size = prod(shape) * value.itemsize
    if min(shape, default=0) < 0 or size > call.job.largest_result:
        raise Stop(Finding.of("interface", "answer-has-no-size", shape=shape))
    found = rt.context.allocations.find(value.data)
    if (found and found.is_on_device) or not rt.stub.call("can_use", value.data, size, False):
        raise Stop(Finding.of("bad-pointer", "answer-not-on-host", "copy-back-first"))
    data = ctypes.string_at(value.data, size)
    call.answers.append(np.ndarray(shape, dtype, data, order="F" if value.column_major else "C"))


@api(infallible=True)
def cudagraderUnbuilt(rt: Runtime, name: int) -> None:
    """The program has reached code that was left out of the build."""
    raise Stop(rt.modules.unbuilt[ctypes.string_at(name).decode(errors="replace")])


@api(infallible=True)
def cudagraderRequire(rt: Runtime, function: int, name: int, signature: int) -> None:
    """Stops the program unless the student has a function that the adapter expects."""
    plain = short_name(_text(name).strip("()")).partition("<")[0]
    (symbol,) = function_names([function + 1]) if function else {plain}
    error = rt.modules.unbuilt.get(symbol)
    if error and error.symptom not in ("never-defined", "wrong-signature"):
        raise Stop(error)
    if error or not function:
        where = rt.sources.definition_of(plain)
        symptom = "wrong-signature" if where.line else "no-such-function"
        finding = Finding.of("interface", symptom, name=_text(name), wanted=_text(signature))
        raise Stop(finding.at(where))


@api(infallible=True)
def cudagraderExpectMain(rt: Runtime) -> None:
    _calls[-1].has_run_main = True
    if not rt.stub.call("find_main"):
        lacking = Finding.of("interface", "no-main").at(Location(str(rt.sources.main)))
        raise Stop(rt.modules.unbuilt.get("main", lacking))


@api()
def cudagraderLaunch(rt: Runtime, function: int, array: int, shape: int, name: int) -> None:
    where = _line_of(rt, _text(name))
    if not (kernel := rt.modules.kernels.get(function)):
        raise Stop(Finding.of("interface", "not-a-kernel", name=_text(name)).at(where))
    sides = rt.read(shape, "6I") if shape else ()
    if not (given := (sides[:3], sides[3:]) if shape else _calls[-1].job.launch):
        raise GraderError("the course's adapter launches by the case, which gives no launch")
    launch(rt, kernel, LaunchConfig(as_dim3(given[0]), as_dim3(given[1])), array, where)


def _flattened(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flattened(value) if isinstance(value, tuple | list) else [value]


def _task_for(name: str, given: Sequence[Any]) -> Task:
    for task in TASKS.get(name, []):
        if len(task.wanted) == len(given) and all(map(Value.takes, task.wanted, given)):
            return task
    types = (
        f"array of {v.dtype}" if isinstance(v, np.ndarray) else type(v).__name__ for v in given
    )
    raise GraderError(f"the course's adapter has no task {name} that takes ({', '.join(types)})")


class TaskCall:
    """One call of a task: `entry` is to be run on `arguments`, and `outcome` then has the answer.

    For a launcher or a kernel, the arrays are put on the device first, and fetched afterwards.
    """

    def __init__(self, rt: Runtime, job: Call, payload: bytes) -> None:
        self._rt, self._job, self.has_faulted = rt, job, False
        arrays = read_arrays(job.arrays, payload)
        built = [argument.build(arrays) for argument in job.arguments]
        self._given = list(_flattened(built))
        self._inputs = len(self._given)
        self._updated = [len(list(_flattened(built[:position]))) for position in job.updates]
        self._given += [np.empty(output.shape, output.numpy_dtype) for output in job.outputs]
        dtypes = (value.dtype for value in self._given if isinstance(value, np.ndarray))
        self.active = ActiveCall(job, {d.itemsize: d for d in dtypes if d.fields or d.kind == "c"})
        _calls[:] = [self.active]
        self.task = _task_for(job.function, self._given)
        rt.place = _line_of(rt, job.function)
        self.arguments = (Value * (len(self._given) + 1))(
            *map(self._value, range(len(self._given)))
        )

    def _value(self, position: int) -> Value:
        rt, given, value = self._rt, self._given[position], self.task.wanted[position]
        if given is None:
            return Value()
        if isinstance(given, str):
            data = given.encode() + b"\0"
        elif isinstance(given, np.ndarray) or chr(value.kind) == "V":
            data = bytes_of(np.asarray(given))
        else:
            data = np.asarray(given).astype(value.dtype).tobytes()
        if isinstance(given, np.ndarray) and self._job.entry != "host":
            address = allocate(rt.context, len(data))
            if position < self._inputs:
                transfers.upload(
                    rt.context, address, np.frombuffer(data, np.uint8), transfers.CopyOptions()
                )
        else:
            (memory := _lend(rt, len(data)))[:] = np.frombuffer(data, np.uint8)
            address = memory.ctypes.data
        shape, is_fortran = np.shape(given), isinstance(given, np.ndarray) and given.flags.fnc
        return Value(value.form, value.kind, value.itemsize, address, len(shape), is_fortran, shape)

    def _as_it_is_now(self, position: int) -> np.ndarray:
        rt, given, address = self._rt, self._given[position], self.arguments[position].data
        data = np.empty(given.nbytes, np.uint8)
        if self._job.entry == "host":
            data[:] = host_bytes(address, data.size)
        else:
            transfers.download(rt.context, data, address, transfers.CopyOptions())
        return np.ndarray(given.shape, given.dtype, data, order="F" if given.flags.fnc else "C")

    def outcome(self) -> tuple[Outcome, bytes]:
        rt, job, answers = self._rt, self._job, self.active.answers
        rt.place, positions = _line_of(rt, job.function), list[int]()
        rt.context.callbacks.wait()
        rt.context.ask(StreamRequest(action="device_synchronize"))
        # The device has reported a kernel's fault. The answer is judged as the kernel left it.
        self.has_faulted, rt.context.async_error = bool(rt.context.async_error), None
        if job.entry != "host":
            positions = self._updated or list(range(self._inputs, len(self._given)))
        changed = [
            f"number {position + 1}"
            for position, given in enumerate(self._given[: self._inputs])
            if isinstance(given, np.ndarray)
            and position not in positions
            and bytes_of(self._as_it_is_now(position)) != bytes_of(given)
        ]
        answers = list(map(self._as_it_is_now, positions)) or answers
        outcome = Outcome(
            arrays=tuple(map(Array.of, answers)),
            is_tuple=len(answers) > 1,
            returned="" if answers else "nothing",
            changed=tuple(changed),
        )
        return outcome, b"".join(map(bytes_of, answers))

    def close(self) -> None:
        """Takes back the memory that the call was given."""
        context = self._rt.context
        for allocation, _ in self.active.lent:
            if (found := context.allocations.find(allocation.start)) and found.kind == "registered":
                release(context, found)
            release(context, allocation)
        for value in self.arguments:
            if (found := context.allocations.find(value.data)) and found.kind == "device":
                release(context, found)
