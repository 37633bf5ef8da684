"""Copying and filling memory. A `stream` of None stands for a call that is not asynchronous."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_cudagrader.records.findings import Fact, Finding
from pytest_cudagrader.records.pipes import device_protocol as protocol
from pytest_cudagrader.submission.cuda_cpp.runtime.addresses import VISIBLE_TO_BOTH, Allocation
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import Code, CudaError, invalid
from pytest_cudagrader.submission.cuda_cpp.runtime.state import Int, Runtime, api
from pytest_cudagrader.submission.link.host_memory import Queued, Unwritten, host_bytes

# The values of `cudaMemcpyKind`, by whether the source and the target are on the device.
KINDS = {(False, False): 0, (False, True): 1, (True, False): 2, (True, True): 3}
NAMES = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")
DEFAULT = NAMES.index("Default")
# Twice the room is more often a slip in the count than an array of shorts.
ITEM_SIZES = (4, 8, 12, 16)


def _is_on_device(rt: Runtime, pointer: int) -> bool:
    found = rt.allocations.find(pointer)
    return bool(found and found.is_on_device)


def _checked(rt: Runtime, pointer: int, size: int, side: str) -> Allocation | None:
    """The allocation that holds all of a copy's source or destination, or None for plain memory."""
    found = rt.allocations.find(pointer)
    if found and found.kind == "freed":
        finding = Finding.of(
            "use-after-free", "uses-freed", call=rt.name, side=side, other_place=found.where
        )
        raise CudaError(Code.INVALID_VALUE, finding)
    if found and (room := found.start + found.size - pointer) < size:
        is_multiple = room == found.size and any(size == room * item for item in ITEM_SIZES)
        is_own = found.kind not in ("symbol", "lent")
        remedy = "allocate-bytes" if is_multiple and is_own else "compare-sizes"
        facts: dict[str, Fact] = {"wanted": size, "size": room, "allocation": found.where}
        raise invalid("copy-too-large", remedy, call=rt.name, side=side, **facts)
    if not found and not rt.stub.call("can_use", pointer, size, side == "destination"):
        is_start = rt.stub.call("can_use", pointer, 1, side == "destination")
        symptom = "past-host-memory" if is_start else "unusable-side" if pointer else "null-side"
        remedy = "compare-sizes" if is_start else "allocate-first"
        raise invalid(symptom, remedy, call=rt.name, side=side, wanted=size)
    return found


def _check_direction(
    rt: Runtime, kind: int, source: Allocation | None, target: Allocation | None
) -> None:
    """Memory that both sides can see passes for either."""
    if not 0 <= kind <= DEFAULT:
        raise invalid("no-such-direction", "", Code.INVALID_DIRECTION, call=rt.name)
    real = bool(source and source.is_on_device), bool(target and target.is_on_device)
    stated = next((sides for sides, number in KINDS.items() if number == kind), real)
    for allocation, is_said, is_real in zip((source, target), stated, real, strict=True):
        if is_said != is_real and not (allocation and allocation.kind in VISIBLE_TO_BOTH):
            remedy = "swap-sides" if stated == real[::-1] else "use-direction"
            facts = {"given": NAMES[kind], "right": NAMES[KINDS[real]]}
            sides = {
                s: "device" if r else "host"
                for s, r in zip(("source", "target"), real, strict=True)
            }
            raise invalid("wrong-direction", remedy, call=rt.name, **facts, **sides)


def _note_unwritten(rt: Runtime, unwritten: Unwritten, source: Allocation) -> None:
    """Reports a download of whole elements that nothing wrote: a struct's padding is none.

    In grading, the answer shows whether they matter.
    """
    flags, itemsize = unwritten.flags, source.itemsize or unwritten.flags.size
    elements = flags[: flags.size // itemsize * itemsize].reshape(-1, itemsize)
    is_computed = not unwritten.finding.symptom.startswith(
        "copies-"
    )  # A kernel's read is at fault.
    if is_computed or (elements.all(axis=1).any() and not rt.lines.is_called_by_library(rt.frames)):
        rt.findings.append(unwritten.finding)


def _twin(rt: Runtime, pointer: int) -> int | None:
    """The address on the device of a pointer into managed memory, or None for any other."""
    found = rt.allocations.find(pointer)
    mapping = rt.client.mapped.get(found.start) if found and found.kind == "managed" else None
    return mapping.address + pointer - found.start if found and mapping else None


@contextmanager
def _on_managed(rt: Runtime, target: int, size: int, stream: int, waits: bool) -> Iterator[None]:
    """Keeps the two copies of managed memory level around a copy or a fill that the device does."""
    with rt.client.device_work():
        yield
        if twin := _twin(rt, target):
            rt.client.pull_range(twin, size)
    if waits:
        rt.wait(protocol.Order(action="for-stream", stream=stream))


def copy(rt: Runtime, target: int, source: int, size: int, kind: int, stream: int | None) -> None:
    """Managed memory is the device's, unless the copy's `kind` says that it is the host's."""
    if not size:
        return
    client, number = rt.client, rt.stream(stream or 0)
    # A wrong direction explains more than a wrong size does.
    if source and target:
        _check_direction(rt, kind, rt.allocations.find(source), rt.allocations.find(target))
    origin, goal = _checked(rt, source, size, "source"), _checked(rt, target, size, "destination")
    from_device, to_device = bool(origin and origin.is_on_device), bool(goal and goal.is_on_device)
    said = next((sides for sides, own in KINDS.items() if own == kind), (True, True))
    from_twin, to_twin = said[0] and _twin(rt, source), said[1] and _twin(rt, target)
    if from_twin or to_twin:
        waits = stream is None or not (from_device or to_device)
        with _on_managed(rt, target if to_twin else 0, size, number, waits):
            ends = to_twin or target, from_twin or source
            sides = bool(from_device or from_twin), bool(to_device or to_twin)
            sequence_number = _move(rt, *ends, size, sides, origin, stream)
        if sequence_number and to_twin and not waits:
            client.note_queued(
                Queued(host_bytes(target, size), True, number, sequence_number, rt.caller)
            )
    elif from_device or to_device:
        _move(rt, target, source, size, (from_device, to_device), origin, stream)
    else:
        rt.wait(protocol.Order(action="for-stream", stream=number))
        ctypes.memmove(target, source, size)


def _move(
    rt: Runtime,
    target: int,
    source: int,
    size: int,
    sides: tuple[bool, bool],
    origin: Allocation | None,
    stream: int | None,
) -> int:
    """Has the device do a checked copy. `sides` says whether its source and its target are there.

    Returns the ticket of a copy within the device, and 0 for any other.
    """
    client, number, to_device = rt.client, rt.stream(stream or 0), sides[1]
    if all(sides):
        request = protocol.CopyWithin(target=target, source=source, size=size, stream=number)
        return client.ask(request)[0].sequence_number
    mode = client.mode(source if to_device else target, stream, is_upload=to_device)
    if mode != "queued":
        rt.catch_up()
    with client.withheld.shown():
        if to_device:
            client.upload(target, host_bytes(source, size), number, mode)
            return 0
        unwritten = client.download(host_bytes(target, size), source, number, mode)
    assert origin
    if unwritten and not rt.device_config.grading:
        _note_unwritten(rt, unwritten, origin)
    if source != origin.start:  # The array comes back in chunks, or is managed.
        rt.hints = [hint for hint in rt.hints if hint.facts["size"] != origin.size]
    elif origin.itemsize > 1 and size * origin.itemsize == origin.size:
        hint = Finding.of(
            "wrong-size", "copies-a-share", "copy-bytes", wanted=size, size=origin.size
        )
        rt.hints.append(hint.at(rt.caller))
    return 0


def fill(rt: Runtime, target: int, value: int, size: int, stream: int | None) -> None:
    if not size:
        return
    goal, number = _checked(rt, target, size, "destination"), rt.stream(stream or 0)
    if goal and goal.is_on_device:
        rt.client.ask(protocol.Fill(address=target, value=value & 255, size=size, stream=number))
    elif twin := _twin(rt, target):
        with _on_managed(rt, target, size, number, waits=True):
            rt.client.ask(protocol.Fill(address=twin, value=value & 255, size=size, stream=number))
    elif goal and goal.kind in VISIBLE_TO_BOTH:
        rt.wait(protocol.Order(action="for-stream", stream=number))
        ctypes.memset(target, value & 255, size)
    else:
        raise invalid("fills-host-memory", call=rt.name)


def _symbol(rt: Runtime, shadow: int) -> tuple[int, int]:
    """A variable's address on the device, and its size."""
    if not (variable := rt.modules.variables.get(shadow)):
        raise invalid("not-a-symbol", "name-the-variable", Code.INVALID_SYMBOL, call=rt.name)
    rt.modules.load_unit(variable.unit)
    return shadow if shadow in rt.client.pinned else variable.address, variable.size


def _rows(rt: Runtime, width: int, height: int, *pitches: int) -> tuple[int, int]:
    """The bytes in a row and the number of rows. Rows without gaps are joined."""
    if height > 1 and width > min(pitches):
        raise invalid(
            "pitch-too-small", "", Code.INVALID_PITCH, call=rt.name, width=width, pitch=min(pitches)
        )
    return (width * height, 1) if set(pitches) == {width} else (width, height)


@api()
def cudaMemcpy(rt: Runtime, target: int, source: int, size: int, kind: Int) -> None:
    copy(rt, target, source, size, kind, None)


@api()
def cudaMemcpyAsync(
    rt: Runtime, target: int, source: int, size: int, kind: Int, stream: int
) -> None:
    copy(rt, target, source, size, kind, stream)


@api("cudaMemcpy2DAsync")
def cudaMemcpy2D(
    rt: Runtime,
    target: int,
    to_pitch: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: int,
) -> None:
    width, height = _rows(rt, width, height, pitch, to_pitch)
    if width and height > 1 and _is_on_device(rt, source) and _is_on_device(rt, target):
        _check_direction(rt, kind, rt.allocations.find(source), rt.allocations.find(target))
        _checked(rt, source, (height - 1) * pitch + width, "source")
        _checked(rt, target, (height - 1) * to_pitch + width, "destination")
        request = protocol.CopyWithin(
            target=target,
            source=source,
            size=width,
            rows=height,
            target_pitch=to_pitch,
            source_pitch=pitch,
            stream=rt.stream(_if_async(rt, stream) or 0),
        )
        rt.client.ask(request)
        return
    for row in range(height if width else 0):
        copy(rt, target + row * to_pitch, source + row * pitch, width, kind, _if_async(rt, stream))


def _if_async(rt: Runtime, stream: int) -> int | None:
    return stream if rt.name.endswith("Async") else None


@api("cudaMemcpyToSymbolAsync")
def cudaMemcpyToSymbol(
    rt: Runtime, shadow: int, source: int, size: int, offset: int, kind: Int, stream: int
) -> None:
    copy(rt, _symbol(rt, shadow)[0] + offset, source, size, kind, _if_async(rt, stream))


@api("cudaMemcpyFromSymbolAsync")
def cudaMemcpyFromSymbol(
    rt: Runtime, target: int, shadow: int, size: int, offset: int, kind: Int, stream: int
) -> None:
    copy(rt, target, _symbol(rt, shadow)[0] + offset, size, kind, _if_async(rt, stream))


@api()
def cudaGetSymbolAddress(rt: Runtime, slot: int, shadow: int) -> None:
    rt.write(slot, "Q", _symbol(rt, shadow)[0])


@api()
def cudaGetSymbolSize(rt: Runtime, slot: int, shadow: int) -> None:
    rt.write(slot, "Q", _symbol(rt, shadow)[1])


@api("cudaMemsetAsync")
def cudaMemset(rt: Runtime, target: int, value: Int, size: int, stream: int) -> None:
    fill(rt, target, value, size, _if_async(rt, stream))


@api("cudaMemset2DAsync")
def cudaMemset2D(
    rt: Runtime, target: int, pitch: int, value: Int, width: int, height: int, stream: int
) -> None:
    width, height = _rows(rt, width, height, pitch)
    for row in range(height if width else 0):
        fill(rt, target + row * pitch, value, width, _if_async(rt, stream))
