"""The public cases, and the oracles that give their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task


def numbers(name, draw):
    return Case(name, lambda rng: (draw(rng), draw(rng)), launch=(1, 1))


def filling(size, blocks, threads):
    def inputs(rng):
        return rng.integers(-99, 0, size, np.int32), int(rng.integers(1, 10**6))

    return Case(f"{size} by {blocks}x{threads}", inputs, launch=(blocks, threads))


def labelling(blocks):
    return Case(
        f"{blocks} blocks", lambda _: (np.full(48 * blocks, -1, np.int32),), launch=(blocks, 48)
    )


def vectors(size, **options):
    return Case(str(size), lambda rng: tuple(1 + rng.random((2, size), np.float32)), **options)


def labels(array):
    block, thread = divmod(np.arange(array.size, dtype=np.int32), 48)
    return 1000 * block + thread


TASKS = {
    "add_numbers": Task(
        lambda a, b: a + b,
        [
            numbers("integers", lambda rng: int(rng.integers(1, 10**6))),
            numbers("floats", lambda rng: 1 + rng.random()),
        ],
        entry="kernel",
    ),
    "fill": Task(
        np.full_like,
        [filling(32, 1, 32), filling(256, 4, 64), filling(100, 2, 64)],
        entry="kernel",
        updates=0,
    ),
    "label": Task(labels, [labelling(1), labelling(5)], entry="kernel", updates=0),
    "vector_add": Task(np.add, [vectors(1), vectors(1000), vectors(16_384, efficiency=True)]),
}
