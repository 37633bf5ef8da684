# expect: clean
"""Course staples: scans, a bitonic sort, a stencil with a halo, records, complex numbers, n-body."""

import math

import numpy as np
from numba import cuda, float32, float64, int32


@cuda.jit
def blelloch(a, out):
    work = cuda.shared.array(256, int32)
    t = cuda.threadIdx.x
    work[2 * t], work[2 * t + 1] = a[2 * t], a[2 * t + 1]
    offset, active = 1, 128
    while active > 0:
        cuda.syncthreads()
        if t < active:
            work[offset * (2 * t + 2) - 1] += work[offset * (2 * t + 1) - 1]
        offset *= 2
        active //= 2
    if t == 0:
        work[255] = 0
    active = 1
    while active < 256:
        offset //= 2
        cuda.syncthreads()
        if t < active:
            left, right = offset * (2 * t + 1) - 1, offset * (2 * t + 2) - 1
            work[left], work[right] = work[right], work[left] + work[right]
        active *= 2
    cuda.syncthreads()
    out[2 * t], out[2 * t + 1] = work[2 * t], work[2 * t + 1]


@cuda.jit
def bitonic(a, out):
    work = cuda.shared.array(0, int32)
    t = cuda.threadIdx.x
    work[t] = a[t]
    cuda.syncthreads()
    size = 2
    while size <= cuda.blockDim.x:
        step = size // 2
        while step > 0:
            other = t ^ step
            if other > t and (work[t] > work[other]) == (t & size == 0):
                work[t], work[other] = work[other], work[t]
            cuda.syncthreads()
            step //= 2
        size *= 2
    out[t] = work[t] * t


@cuda.jit
def tree_of_doubles(a, out):
    work = cuda.shared.array(128, float64)
    t = cuda.threadIdx.x
    work[t] = a[t]
    step = cuda.blockDim.x // 2
    while step > 0:
        cuda.syncthreads()
        if t < step:
            work[t] += work[t + step]
        step //= 2
    if t == 0:
        out[0] = work[0]


@cuda.jit
def blur(image, out):
    tile = cuda.shared.array((18, 18), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    x0, y0 = cuda.blockIdx.x * 16, cuda.blockIdx.y * 16
    for k in range(ty * 16 + tx, 18 * 18, 256):
        y = min(max(y0 + k // 18 - 1, 0), image.shape[0] - 1)
        x = min(max(x0 + k % 18 - 1, 0), image.shape[1] - 1)
        tile[k // 18, k % 18] = image[y, x]
    cuda.syncthreads()
    total = float32(0)
    for dy in range(3):
        for dx in range(3):
            total += tile[ty + dy, tx + dx]
    out[y0 + ty, x0 + tx] = total


@cuda.jit
def move(particles):
    i = cuda.grid(1)
    particles[i].x += particles[i].v * particles[i].m


@cuda.jit
def square(z, out):
    i = cuda.grid(1)
    out[i] = z[i] * z[i]


@cuda.jit
def pull(bodies, out):
    tile = cuda.shared.array((64, 3), float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    total = 0.0
    for start in range(0, bodies.shape[0], 64):
        for axis in range(3):
            tile[t, axis] = bodies[start + t, axis]
        cuda.syncthreads()
        for j in range(64):
            dx, dy = tile[j, 0] - bodies[i, 0], tile[j, 1] - bodies[i, 1]
            total += tile[j, 2] / math.sqrt(dx * dx + dy * dy + 1)
        cuda.syncthreads()
    out[i] = total


@cuda.jit
def waves(x, out):
    i = cuda.grid(1)
    out[i] = math.sin(x[i]) + math.pow(abs(x[i]), 0.3) + math.erf(x[i]) + math.lgamma(abs(x[i]) + 1)


sums = []
a = cuda.to_device((np.arange(256) ** 2 * 7 % 1013).astype(np.int32))
for kernel in (blelloch[1, 128], bitonic[1, 128, 0, 512], tree_of_doubles[1, 128]):
    out = cuda.to_device(np.zeros(256, np.int32))
    kernel(a, out)
    sums.append(int(out.copy_to_host().astype(np.int64).sum()))
out = cuda.device_array((32, 48), np.float32)
blur[(3, 2), (16, 16)](cuda.to_device((np.arange(32 * 48) % 9).astype(np.float32).reshape(32, 48)), out)
sums.append(int(out.copy_to_host().sum()))
particles = np.ones(128, np.dtype([("x", "f4"), ("v", "f4"), ("m", "f8")], align=True))
move[2, 64](particles)
sums.append(int(particles["x"].sum()))
for dtype in (np.complex64, np.complex128):
    out = cuda.device_array(128, dtype)
    square[2, 64](cuda.to_device((np.arange(128) + 1j).astype(dtype)), out)
    sums.append(int(out.copy_to_host().real.sum()))
out = cuda.device_array(128, np.float64)
pull[2, 64](cuda.to_device((np.arange(384) % 23).astype(np.float32).reshape(128, 3)), out)
sums.append(round(float(out.copy_to_host().sum()), 2))
waves[2, 64](cuda.to_device(np.linspace(-3, 3, 128) ** 15), out)
sums.append(round(float(out.copy_to_host().sum()), 2))
print("RESULT", sums)
