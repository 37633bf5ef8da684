# loses: rank:occupancy
"""Each block reserves room for all 48 rows."""

from numba import cuda, int32

WIDTH, ROWS = 64, 2


@cuda.jit
def rank_kernel(image, out):
    rows = cuda.shared.array((48, WIDTH), int32)
    x, y = cuda.grid(2)
    if y >= image.shape[0]:
        return
    pixel = rows[y, x] = image[y, x]
    cuda.syncthreads()
    darker = 0
    for other in range(WIDTH):
        darker += rows[y, other] < pixel
    out[y, x] = darker


def rank(image, out):
    rank_kernel[(1, -(-image.shape[0] // ROWS)), (WIDTH, ROWS)](image, out)
