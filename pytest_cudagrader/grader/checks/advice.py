"""Explains a costly access. Each fix is tried on the recorded addresses, and given only if it helps."""

from typing import NamedTuple

from pytest_cudagrader.grader.checks import what_if
from pytest_cudagrader.records import trace
from pytest_cudagrader.records.metrics import Metric, OverAccesses
from pytest_cudagrader.records.trace import BANK_ROW_BYTES, SECTOR_BYTES, WARP_SIZE, Access, Launch

# With more distinct strides than this, addresses depend on the data and one request is not typical.
MOST_STEPS = 3


class Remedy(NamedTuple):
    """Why an access is costly, what to change, and what its worst request would then cost."""

    cause: str
    change: str = ""
    cost: int = 0

    def against(self, before: int) -> str:
        if not self.change or 4 * self.cost > 3 * before:
            return self.cause
        return f"{self.cause} {self.change} Its worst request would then take {self.cost}, not {before}."


def figure(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


def subject(access: Access) -> str:
    """The opening of a piece of advice: the line, its operation and its array."""
    return f"{access.where} {trace.VERBS[access.operation]} {access.array.name}[...]"


def _strides(access: Access) -> list[int]:
    """The strides of the array's axes that have more than one element, the shortest first."""
    array = access.array
    return sorted(abs(s) for s, n in zip(array.strides, array.shape, strict=False) if n > 1)


def _runs_along_rows(other: Access, access: Access) -> bool:
    """Whether `other` is a comparably busy, coalesced access to another array, as in a transpose."""
    is_alike = other.space == "global" and len(_strides(other)) == len(_strides(access))
    is_along = what_if.usual_step(other) == other.width and other.array.name != access.array.name
    return is_alike and is_along and 2 * other.requests >= access.requests


def _across_rows(access: Access, launch: Launch, step: int, apart: str) -> Remedy:
    """The remedy for lanes that each use another row."""
    strides, array, block = _strides(access), access.array, launch.block
    row_bytes = strides[1] if strides[1:] else step
    in_row = min(row_bytes // access.width, WARP_SIZE)
    along = what_if.sectors_in_rows(access, in_row, row_bytes)
    if block[0] == 1 and block[1] > 1:
        return Remedy(
            apart, "The block is 1 thread wide: make it 32 wide in x, along the rows.", along
        )
    if row_bytes < SECTOR_BYTES:
        return Remedy(
            apart, "The rows are short: keep each field in a row of its own (transpose).", along
        )
    if any(_runs_along_rows(other, access) for other in launch.accesses):
        change = "Swapping x and y would only move the waste: go through a tile in shared memory."
        return Remedy(apart, change, along)
    along = what_if.sectors_in_rows(access, min(in_row, block[0]), row_bytes)
    if strides[1:]:
        index = "last" if abs(array.strides[-1]) == strides[0] else "first"
        return Remedy(apart, f"Let threadIdx.x run along the {index} index.", along)
    change = (
        "Let threadIdx.x pick the column, the part of the index that is not multiplied by a width."
    )
    return Remedy(apart, change, along)


def _strided(access: Access, launch: Launch, step: int) -> Remedy:
    strides, apart = _strides(access), f"neighbouring threads are {step:,} bytes apart."
    together = what_if.sectors_in_rows(access, WARP_SIZE, 0)
    if step == access.array.itemsize:
        return Remedy(
            f"its elements have {step} bytes each, and are moved {access.width} bytes at a time.",
            "If the layout is yours to choose, keep each field in an array of its own.",
            together,
        )
    # C++ arrays are flat, so only the stride between lanes reveals a row.
    is_flat_matrix = len(strides) < 2 and launch.block[1] > 1 and step >= SECTOR_BYTES
    if is_flat_matrix or (strides[1:] and step >= strides[1]):
        return _across_rows(access, launch, step, apart)
    if strides and step == strides[0]:
        return Remedy(
            f"{apart} The array is a view with gaps.", "Copy it to one without.", together
        )
    change = "Let neighbouring threads take neighbouring elements, and step by blockDim.x to each thread's next one."
    return Remedy(apart, change, together)


def _in_part_sectors(access: Access, launch: Launch) -> Remedy:
    """The remedy for lanes that use adjacent or identical elements, and still waste sectors."""
    (width, height, depth), strides = launch.block, _strides(access)
    rows = min(-(-WARP_SIZE // width), height * depth)
    row_bytes = strides[1] if strides[1:] else WARP_SIZE * access.width
    if width % WARP_SIZE and rows > 1 and len(what_if.steps(access)) > 1:
        cause = f"a warp covers {rows} rows of the block, which is {width} wide, and uses part of a sector in each."
        if what_if.usual_step(access) == 0:
            return Remedy(cause, "Make the block 32 wide in x.", 1)
        wide = what_if.sectors_in_rows(access, min(row_bytes // access.width, WARP_SIZE), row_bytes)
        return Remedy(
            cause, "Make the block 32 wide in x, or load a tile into shared memory.", wide
        )
    cause = f"its threads do not start at a multiple of {SECTOR_BYTES} bytes."
    if row_bytes % SECTOR_BYTES:
        padded = -(-row_bytes // SECTOR_BYTES) * SECTOR_BYTES // access.array.itemsize
        change = f"Pad the rows to {padded} elements."
    elif any(own.array.name == access.array.name and not own.excess for own in launch.accesses):
        return Remedy(cause)  # A stencil: aligning one neighbour misaligns the others.
    else:
        change = "Shift the start."
    return Remedy(cause, change, what_if.sectors_in_rows(access, WARP_SIZE, 0))


def _why_sectors_are_wasted(access: Access, launch: Launch) -> str:
    step = what_if.usual_step(access)
    if step is None:
        return "its threads use scattered addresses."
    remedy = (
        _strided(access, launch, step) if step > access.width else _in_part_sectors(access, launch)
    )
    return remedy.against(what_if.sectors(access.worst, access.array.address))


def _per_request(access: Access, unit: str) -> str:
    cost, needed = (figure(own / max(access.requests, 1)) for own in (access.cost, access.needed))
    return f"{subject(access)} with {cost} {unit} per request where {needed} would do"


def explain_waste(access: Access, launch: Launch) -> str:
    """Advice on an uncoalesced access."""
    return f"{_per_request(access, 'sectors')}: {_why_sectors_are_wasted(access, launch)}"


def _without_conflicts(access: Access, launch: Launch) -> Remedy:
    step, array = what_if.usual_step(access), access.array
    if not step or len(what_if.steps(access)) > MOST_STEPS or not array.shape:
        return Remedy("several threads use different words of one bank.")
    cause = f"neighbouring threads are {step:,} bytes apart, and the banks repeat every {BANK_ROW_BYTES}."
    alike = [own for own in launch.select("shared") if own.array.name == array.name] or [access]
    apart = step // max(array.itemsize, 1)
    row = array.shape[-1] if array.shape[1:] else apart if apart >= WARP_SIZE // 2 else 0
    if row and (gap := what_if.best_padding(access, alike, row)):
        change = f"Pad the rows to {row + gap} elements."
        if not array.shape[1:]:
            change = (
                f"Pad the rows of {row} to {row + gap} elements, in the size and in each index."
            )
        return Remedy(cause, change, what_if.wavefronts_in(access, what_if.padding(row, gap)))
    if step <= access.width or (array.shape[1:] and apart % row == 0 and alike[1:]):
        return Remedy(cause)
    lanes = [lane * access.width for lane in range(len(what_if.active(access.worst)))]
    together = what_if.wavefronts(lanes, access.width, access.operation == "load")
    return Remedy(cause, "Let neighbouring threads take neighbouring elements.", together)


def explain_conflicts(access: Access, launch: Launch) -> str:
    """Advice on an access with bank conflicts."""
    before = what_if.wavefronts_in(access, what_if.padding(1, 0))
    return f"{_per_request(access, 'wavefronts')}: {_without_conflicts(access, launch).against(before)}"


def explain_traffic(access: Access, launch: Launch) -> str:
    """Advice on an access that moves many sectors."""
    moved = f"{subject(access)} with {access.cost:,} sectors"
    if access.space == "local":
        return (
            f"{moved}: a local array with computed indices lives in device memory. Use plain "
            "variables, or shared memory."
        )
    times = access.cost * SECTOR_BYTES / max(len(access.array.extent), SECTOR_BYTES)
    is_broadcast = what_if.usual_step(access) == 0
    if access.excess and (times < 2 or (access.excess > 2 * access.needed and not is_broadcast)):
        return (
            f"{moved}, {access.excess:,} of them wasted: {_why_sectors_are_wasted(access, launch)}"
        )
    if times < 2:
        return f"{moved}, which is about once through the array."
    fix = "Load a tile into shared memory once, and let the whole block reuse it."
    if access.operation == "atomic":
        fix = "Combine a block's values first, and let one thread update the array."
    elif access.operation == "store":
        fix = "Add up in a variable, and store it once at the end."
    elif any(own.where >= access.where for own in launch.select("shared", operation="store")):
        fix = "Let each block reuse more: take larger tiles, or several results for each thread."
    return f"{moved}, {figure(times)} times the whole array. {fix}"


EXPLAINERS = {
    "coalescing": explain_waste,
    "traffic": explain_traffic,
    "bank_conflicts": explain_conflicts,
}


def explain(metric: Metric, access: Access, launch: Launch) -> str:
    """What one line adds to a metric that is counted over accesses, and what to try."""
    if explainer := EXPLAINERS.get(metric.budget):
        return explainer(access, launch)
    assert isinstance(metric.count, OverAccesses)
    return f"{subject(access)} with {metric.count.share(access):,} {metric.unit}. {metric.remedy}".strip()
