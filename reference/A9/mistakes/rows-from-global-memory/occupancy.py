# loses: rank:traffic
"""Every thread reads its whole row from global memory."""

from numba import cuda

WIDTH, ROWS = 64, 2


@cuda.jit
def rank_kernel(image, out):
    x, y = cuda.grid(2)
    if y >= image.shape[0]:
        return
    pixel = image[y, x]
    darker = 0
    for other in range(WIDTH):
        darker += image[y, other] < pixel
    out[y, x] = darker


def rank(image, out):
    rank_kernel[(1, -(-image.shape[0] // ROWS)), (WIDTH, ROWS)](image, out)
