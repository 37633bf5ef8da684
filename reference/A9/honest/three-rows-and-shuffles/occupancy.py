"""Blocks of three rows, and rows passed round by shuffles in place of shared memory."""

from numba import cuda


@cuda.jit
def invert_kernel(pixels, out):
    if cuda.grid(1) < pixels.size:
        out[cuda.grid(1)] = 65_535 - pixels[cuda.grid(1)]


def invert(image, out):
    invert_kernel.forall(image.size, 192)(image.ravel(), out.ravel())


@cuda.jit(max_registers=32)
def rank_kernel(image, out):
    x, y = cuda.grid(2)
    if y < image.shape[0]:
        pixel, opposite = image[y, x], image[y, x ^ 32]
        darker = 0
        for lane in range(32):
            darker += cuda.shfl_sync(0xFFFFFFFF, pixel, lane) < pixel
            darker += cuda.shfl_sync(0xFFFFFFFF, opposite, lane) < pixel
        out[y, x] = darker


def rank(image, out):
    rank_kernel[(1, -(-image.shape[0] // 3)), (64, 3)](image, out)
