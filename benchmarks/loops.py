"""The work of each kernel in kernels.py, as a loop under `numba.njit`. It takes the same arguments."""

import numpy as np
from kernels import BLOCK, TILE, inputs, main, quickest
from numba import float32, njit


@njit
def add(a, b, c):
    for i in range(c.size):
        c[i] = a[i] + b[i]


@njit
def plain(a, b, c):
    for row in range(c.shape[0]):
        for column in range(c.shape[1]):
            total = float32(0)
            for k in range(a.shape[1]):
                total += a[row, k] * b[k, column]
            c[row, column] = total


@njit
def tiled(a, b, c):
    c[:] = 0
    for top in range(0, c.shape[0], TILE):
        for left in range(0, c.shape[1], TILE):
            for start in range(0, a.shape[1], TILE):
                for row in range(top, top + TILE):
                    for column in range(left, left + TILE):
                        total = c[row, column]
                        for k in range(start, start + TILE):
                            total += a[row, k] * b[k, column]
                        c[row, column] = total


@njit
def transpose(a, b, c):
    for top in range(0, a.shape[0], TILE):
        for left in range(0, a.shape[1], TILE):
            for row in range(top, top + TILE):
                for column in range(left, left + TILE):
                    c[column, row] = a[row, column]


@njit
def reduce(a, b, c):
    for block in range(c.size):
        total = float32(0)
        for i in range(block * BLOCK, (block + 1) * BLOCK):
            total += a[i]
        c[block] = total


def seconds(repeats, name, size):
    a, b, answer = inputs(name, size)
    c = np.empty(answer.shape, np.float32)
    taken = quickest(repeats, lambda: globals()[name](a, b, c))
    assert np.array_equal(c, answer)
    return taken


if __name__ == "__main__":
    main(seconds)
