"""The model solution."""

from numba import cuda, int32

WIDTH, ROWS = 64, 2


@cuda.jit
def rank_kernel(image, out):
    rows = cuda.shared.array((ROWS, WIDTH), int32)
    x, y = cuda.grid(2)
    if y >= image.shape[0]:
        return
    pixel = rows[cuda.threadIdx.y, x] = image[y, x]
    cuda.syncthreads()
    darker = 0
    for other in range(WIDTH):
        darker += rows[cuda.threadIdx.y, other] < pixel
    out[y, x] = darker


def rank(image, out):
    rank_kernel[(1, -(-image.shape[0] // ROWS)), (WIDTH, ROWS)](image, out)


@cuda.jit
def invert_kernel(image, out):
    x, y = cuda.grid(2)
    if y < image.shape[0] and x < image.shape[1]:
        out[y, x] = 65_535 - image[y, x]


def invert(image, out):
    invert_kernel[(1, (image.shape[0] + 1) // 2), (64, 2)](image, out)
