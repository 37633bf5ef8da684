# expect: clean
"""Where lanes come together again after break, continue, return, nested loops and elif chains."""

import numpy as np
from numba import cuda


@cuda.jit
def first_match(a, b, out):
    i = cuda.grid(1)
    found = -1
    for k in range(a.size // 64):
        if a[(i + 64 * k) % a.size] % 7 == 0:
            found = k
            break
    out[i] = found + b[i]


@cuda.jit
def store_then_break(a, b, out):
    i = cuda.grid(1)
    for k in range(a.size // 64):
        if a[(i + 64 * k) % a.size] % 7 == 0:
            out[i] = b[k]
            break
    out[i + 256] = b[i]


@cuda.jit
def store_then_return(a, b, out):
    i = cuda.grid(1)
    for k in range(a.size // 64):
        if a[(i + 64 * k) % a.size] % 7 == 0:
            out[i] = b[k]
            return
    out[i + 256] = b[i]


@cuda.jit
def skipping(a, b, out):
    i = cuda.grid(1)
    total = 0
    for k in range(a.size // 256):
        if a[i + 256 * k] % 3 == 0:
            continue
        total += b[i + 256 * k]
    out[i] = total


@cuda.jit
def triangle(a, b, out):
    i = cuda.grid(1)
    total = 0
    for j in range(i % 5):
        for k in range(a[j + i] % 6):
            total += b[i + 32 * k]
        total += a[j]
    out[i] = total


@cuda.jit
def collatz(a, b, out):
    i = cuda.grid(1)
    n, steps = a[i] + 1, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    out[i] = steps + b[i]


@cuda.jit
def binary_search(a, b, out):
    i = cuda.grid(1)
    low, high = 0, b.size
    while low < high:
        middle = (low + high) // 2
        if b[middle] < a[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@cuda.jit
def chain(a, b, out):
    i = cuda.grid(1)
    kind = a[i] % 5
    if kind == 0:
        value = b[i]
    elif kind == 1:
        value = b[2 * i] + b[0]
    elif kind == 2:
        value = a[i + 1] * 2
        out[i + 256] = 1
    elif kind == 3:
        value = 9
    else:
        value = b[3 * i] - a[4 * i]
    out[i] = value + a[i + 64]


@cuda.jit
def short_circuit(a, b, out):
    i = cuda.grid(1)
    if (a[i] % 2 == 0 and b[i] % 3 == 0) or a[i + 300] % 5 == 0:
        out[i] = b[i + 1]
    out[i + 256] = b[i + 2]


@cuda.jit
def insertion_sort(a, b, out):
    i = cuda.grid(1)
    for k in range(4):
        out[4 * i + k] = a[4 * i + k]
    for k in range(1, 4):
        j = 4 * i + k
        while j > 4 * i and out[j - 1] > out[j]:
            out[j - 1], out[j] = out[j], out[j - 1]
            j -= 1


@cuda.jit
def compact(a, b, out):
    i = cuda.grid(1)
    if a[i] % 4 == 0:
        cuda.atomic.add(out, 0, 1)
        cuda.atomic.max(out, 1 + a[i] % 16, b[i])
    cuda.atomic.add(out, 64 + i // 8, a[i])


a = cuda.to_device((np.arange(2048) ** 2 * 7 % 1013).astype(np.int32))
b = cuda.to_device(np.arange(2048, dtype=np.int32))
sums = []
for kernel in (first_match, store_then_break, store_then_return, skipping, triangle, collatz,
               binary_search, chain, short_circuit, insertion_sort, compact):
    out = cuda.to_device(np.zeros(1024, np.int32))
    kernel[2, 128](a, b, out)
    sums.append(int(out.copy_to_host().astype(np.int64).sum()))
print("RESULT", sums)
