"""Infers why launches missed part of an array, from their grids and the shape of that part."""

from collections.abc import Iterable, Sequence
from itertools import permutations
from math import prod

import numpy as np

from pytest_cudagrader.records.findings import Fact
from pytest_cudagrader.records.trace import Dim3

Shape = tuple[int, ...]
# A remedy's key, with its facts.
Reason = tuple[str, dict[str, Fact]]


def finished_box(missed: np.ndarray) -> Shape | None:
    """The shape of the elements that were not missed, if they form one box starting at index 0."""
    done, axes = ~missed, range(missed.ndim)
    if done.all() or not done.any():
        return None
    lines = (done.any(tuple(other for other in axes if other != axis)) for axis in axes)
    box = tuple(int(np.flatnonzero(line)[-1]) + 1 for line in lines)
    return box if prod(box) == done.sum() else None


def _too_few_threads(
    done: Shape, shape: Shape, grid: Sequence[int], block: Sequence[int]
) -> Reason | None:
    """The reason, if the finished part of the array ends exactly where the grid's threads do."""
    threads = [blocks * side for blocks, side in zip(grid, block, strict=True)]
    for axes in permutations(range(len(threads)), len(shape)):
        reach = tuple(threads[axis] for axis in axes)
        if max(axes) >= len(shape) or tuple(map(min, reach, shape)) != done:
            continue
        short = [
            (axis, side) for axis, side in zip(axes, shape, strict=True) if threads[axis] < side
        ]
        facts: dict[str, Fact] = {"reach": reach, "shape": shape}
        if all(axis and threads[axis] == 1 for axis, _ in short):
            return "too-few-dimensions", {"axis": "xyz"[short[0][0]]}
        swapped = [grid[len(shape) - 1 - axis] * block[axis] for axis in axes]
        if all(own >= side for own, side in zip(swapped, shape, strict=True)):
            return "grid-swapped", facts
        if all(side - threads[axis] < block[axis] for axis, side in short):
            return "grid-rounded-down", facts
        return "grid-too-small", facts
    return None


def why_missed(missed: np.ndarray, launches: Iterable[tuple[Dim3, Dim3]]) -> Reason | None:
    """Why launches with these grids and blocks missed these elements, or None if no pattern fits."""
    box, flat = finished_box(missed), finished_box(missed.ravel())
    for grid, block in dict.fromkeys(launches):
        if box and (reason := _too_few_threads(box, missed.shape, grid, block)):
            return reason
        if flat and (reason := _too_few_threads(flat, (missed.size,), [prod(grid)], [prod(block)])):
            return reason
        if flat and grid[0] > 1 and flat[0] in (block[0], (grid[0] - 1) * grid[0] + block[0]):
            return "blocks-overlap", {}
    if box and all(
        side - done <= 1 < done
        for side, done in zip(missed.shape, box, strict=True)
        if side != done
    ):
        return "stops-one-short", {}
    return None
