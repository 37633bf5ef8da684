"""The public cases, and the oracles that give their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task

GRIDS = [(5, 1, 1), (3, 2, 1), (2, 3, 4)]
BLOCKS = [(7, 1, 1), (4, 5, 1), (3, 2, 5)]


def pairing(grid, block):
    """Each element starts as a negative code, from which the oracle can tell the launch."""
    shape = np.multiply(grid, block)[::-1]
    code = -(block[0] + 2000 * (block[1] + 2000 * block[2]))
    name = " of ".join("x".join(map(str, sides)) for sides in (grid, block))
    return Case(name, lambda _: (np.full(shape, code, np.int64),), launch=(grid, block))


def thread_ids(ids):
    depth, height, width = np.unravel_index(-ids.flat[0], (100, 2000, 2000))
    layers, rows, columns = np.divide(ids.shape, (depth, height, width)).astype(int)
    by_block = np.arange(ids.size).reshape(layers, rows, columns, depth, height, width)
    return by_block.transpose(0, 3, 1, 4, 2, 5).reshape(ids.shape)


def matrix(rows, columns, **options):
    return Case(
        f"{rows}x{columns}",
        lambda rng: (rng.integers(0, 10**6, (rows, columns), np.int32),),
        **options,
    )


TASKS = {
    "thread_id": Task(
        thread_ids, [pairing(g, b) for g in GRIDS for b in BLOCKS], entry="kernel", updates=0
    ),
    "increment": Task(
        lambda values: values + 1,
        [matrix(1, 1), matrix(5, 70), matrix(67, 3), matrix(128, 256, efficiency=True)],
        entry="launcher",
        updates=0,
    ),
}
