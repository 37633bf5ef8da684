# loses: increment:correctness increment:sanitizer
"""Spare columns spill into the next row."""

from numba import cuda


@cuda.jit
def increment_kernel(matrix):
    column, row = cuda.grid(2)
    if row < matrix.shape[0]:
        matrix[row, column] += 1


def increment(matrix):
    rows, columns = matrix.shape
    increment_kernel[((columns + 31) // 32, (rows + 7) // 8), (32, 8)](matrix)
