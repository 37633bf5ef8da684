"""Advice is given only where it helps, and a wrong answer's cause only where the evidence shows it."""

import re
from collections import Counter

import numpy as np
import pytest

from pytest_cudagrader.device.emulator.runtime.layout import Action, Memory
from pytest_cudagrader.device.emulator.runtime.library import load_runtime
from pytest_cudagrader.grader.checks import advice, what_if
from pytest_cudagrader.grader.checks.outputs import Tolerance
from pytest_cudagrader.grader.checks.wrong_answers import Clues, describe_difference
from tests.support.programs import LANGUAGE

TILE = """
@cuda.jit
def k(out):
    tile = cuda.shared.array(({rows}, {width}), np.{dtype})
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    if x < {rows} and y < {rows}:
        tile[y, x] = x
    cuda.syncthreads()
    if x < {rows} and y < {rows}:
        out[y, x] = tile[x, y]
k[1, ({side}, {side})](empty((32, 32)))
"""


def random_offsets(random, width):
    """One request's byte offsets: strided, tiled or scattered, with shared and idle lanes."""
    lanes, stride, row = np.arange(32), random.integers(-40, 41), random.choice([2, 8, 16])
    elements = random.choice(
        [
            lanes * stride,
            lanes // row * stride + lanes % row,
            lanes % row * stride + lanes // row,
            random.integers(0, random.choice([3, 40, 900]), 32),
        ]
    )
    # Clearing a bit of the lane number makes pairs of lanes share an address.
    elements = elements[lanes & ~random.choice([0, 0, 1, 2, 3, 4])]
    count = random.choice([32, 32, random.integers(1, 32)])
    is_active = random.random(count) < random.choice([1, 0.9, 0.3])
    is_active[random.integers(count)] = True
    return [int(elements[k]) * width if is_active[k] else None for k in range(count)]


def plain_wavefronts(addresses, width, is_load):
    """The bank model written with sets, as a reference for the one that allocates nothing."""
    word, group = max(width, 4), min(128 // width, 32)

    def deepest_bank(lanes):
        words = {address // word for address in lanes if address is not None}
        return max(Counter(own % (128 // word) for own in words).values(), default=0)

    lanes, total = [*addresses, *[None] * (32 - len(addresses))], 0
    pairings = ([(own, lanes[k ^ apart]) for k, own in enumerate(lanes)] for apart in (1, 2))
    is_paired = any(all(None in (a, b) or a == b for a, b in pairs) for pairs in pairings)
    for first in range(0, 32, 2 * group):
        both = lanes[first : first + 2 * group]
        apart = deepest_bank(both[:group]) + deepest_bank(both[group:])
        total += deepest_bank(both) if apart == 2 and is_paired and is_load else apart
    return total


def test_the_advice_counts_sectors_and_wavefronts_as_the_emulator_does():
    random, runtime = np.random.default_rng(5), load_runtime()
    for _ in range(3000):
        width = int(random.choice([1, 2, 4, 8, 16]))
        action = (Action.LOAD, Action.LOAD, Action.STORE, Action.ATOMIC)[random.integers(4)]
        offsets = random_offsets(random, width)
        start = (1 << 16) + width * int(random.integers(128))
        addresses = [None if offset is None else start + offset for offset in offsets]
        for memory, advised in (
            (Memory.SHARED, what_if.wavefronts(offsets, width, action == Action.LOAD, start)),
            (Memory.SHARED, plain_wavefronts(addresses, width, action == Action.LOAD)),
            (Memory.GLOBAL, what_if.sectors(offsets, start)),
        ):
            emulated, _ = runtime.request_cost(addresses, width, memory, action)
            assert advised == emulated, (memory, action, width, addresses)


@pytest.mark.parametrize(
    ("rows", "side", "dtype"),
    [(32, 32, "int32"), (16, 16, "int32"), (16, 16, "int64"), (8, 8, "int64")],
)
def test_padding_that_is_advised_lessens_the_conflicts(programs, rows, side, dtype):
    def conflicts(width):
        source = TILE.format(rows=rows, width=width, side=side, dtype=dtype)
        (launch,) = programs.run(source).trace.launches
        return sum(access.excess for access in launch.select("shared")), launch

    before, launch = conflicts(rows)
    (load,) = launch.select("shared", operation="load")
    advised = re.search(
        r"Pad the rows to (\d+) .* then take", advice.explain_conflicts(load, launch)
    )
    assert conflicts(int(advised[1]))[0] <= before / 2


@pytest.mark.parametrize(
    ("body", "block", "says", "never"),
    [
        (
            "out[x, y] = 1",
            (32, 2),
            "along the last index. Its worst request would then take 4, not 32",
            "tile",
        ),
        ("out[x, y] = a[y, x]", (32, 2), "only move the waste", "last index"),
        ("out[y, x] = 1", (3, 3), "covers 3 rows", "11 rows"),
        ("out[y, x] = a[y, x] + a[y, x + 1]", (32, 1), "do not start at a multiple", "Pad|Shift"),
    ],
)
def test_waste_gets_the_remedy_that_fits(programs, body, block, says, never):
    source = f"@cuda.jit\ndef k(a, out):\n    x, y = cuda.grid(2)\n    {body}\n"
    (launch,) = programs.run(
        f"{source}k[1, {block}](ramp(4096).reshape(64, 64), empty((64, 64)))"
    ).trace.launches
    text = advice.explain_waste(max(launch.accesses, key=lambda access: access.excess), launch)
    assert says in text
    assert not re.search(never, text)


RIGHT = np.random.default_rng(1).integers(10**5, 10**6, (6, 6))


@pytest.mark.parametrize(
    ("result", "expected", "words"),
    [
        (RIGHT + 1, RIGHT, "Each is 1 more than the right value."),
        (RIGHT * 2, RIGHT, "Each is 2 times the right value."),
        (RIGHT.T, RIGHT, "row and column are swapped."),
        (RIGHT[:4].T.reshape(4, 6), RIGHT[:4], "row and column are swapped."),
        (np.roll(RIGHT, 1, 1), RIGHT, "one column before it: an index is off by one."),
        (RIGHT[::-1], RIGHT, "each row counts from the other end."),
        ((RIGHT**2).astype("i4").astype("i8"), RIGHT**2, "a 32-bit integer overflows."),
        (np.trunc(RIGHT / 10**5), RIGHT / 10**5, "or an integer variable."),
        (RIGHT + RIGHT % 7 + 1, RIGHT, "All of them are wrong. All are too large."),
        (
            RIGHT * (np.arange(6) < 4),
            RIGHT,
            "8 x 4 of the 6 x 6 elements. Round the grid up: (n + threads - 1) // threads.",
        ),
        (RIGHT[::-1, ::-1], RIGHT, "All of them are wrong."),
    ],
)
def test_a_wrong_answer_is_diagnosed_from_evidence(result, expected, words):
    clues = Clues(launches=[((1, 2, 1), (4, 4, 1))])
    assert describe_difference(result, expected, Tolerance(), LANGUAGE, clues).endswith(words)
