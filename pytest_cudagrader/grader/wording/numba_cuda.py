"""The words for students who write Python with numba.cuda."""

_NO = "does not compile: "
_READ_THEN_WRITE = "Read into a variable, call cuda.syncthreads(), and only then write."
_BARRIER_BETWEEN = "Put cuda.syncthreads() between the two, also from one loop round to the next."
_IN_A_WARP = " Threads of one warp need it too, or cuda.syncwarp()."

SYMPTOMS = {
    "exception": "raises {summary}.",
    "syntax-error": "is not valid Python: {detail}.",
    "needs-real-driver": "needs NVIDIA's driver itself; only numba.cuda is emulated.",
    "other-library": "uses {library}, which needs a real GPU. Only numba.cuda and CUDA C++ can be "
    "graded or profiled.",
    "broken-toolchain": "could not be run, since numba.cuda fails here even on a right kernel "
    "({detail}). Run cudagrader doctor.",
    "no-function": "defines no function {name}.",
    "not-a-kernel": "must make {name} a kernel: decorate it with @cuda.jit.",
    "must-not-be-kernel": "makes {name} a kernel, but it must be an ordinary function that "
    "launches one.",
    "wrong-parameters": "defines {name} so that it cannot take {count} arguments: {detail}.",
    "does-not-compile": _NO + "{detail}",
    "kernel-returns": _NO + "a kernel cannot return a value. Store the result in an array that is "
    "passed in.",
    "kernel-allocates": _NO + "a kernel cannot create NumPy arrays or lists. Use cuda.local.array "
    "or cuda.shared.array, or pass an array in.",
    "undefined-name": _NO + "the name {name} is not defined.",
    "plain-function": _NO + "{name} is an ordinary Python function. Decorate it with "
    "@cuda.jit(device=True).",
    "float-index": _NO + "an index is a float. Divide with // in place of /.",
    "wrong-indices": _NO + "these indices, or this value, do not fit a {axes}-dimensional array.",
    "variable-shape": _NO + "the shape of cuda.{memory}.array must be a constant, such as a global "
    "int, and its dtype a type.",
    "two-types": _NO + "{name} is given both {one} and {other}. A variable keeps one type in a "
    "kernel.",
    "no-implementation": _NO + "numba cannot do {operation} in a kernel.",
}

REMEDIES = {
    "keep-owner": "Keep a reference to the array that owns the memory for as long as kernels use it.",
    "pass-dynamic-bytes": "Pass enough bytes as the fourth launch parameter, or guard the index.",
    "align-data": "Start views and record fields at a multiple of {width} bytes (align=True).",
    "use-atomic": "Use cuda.atomic.add or another atomic, or give each thread an element of its own.",
    "separate-blocks": "Blocks run in any order, and cuda.syncthreads() does not reach across "
    "them: write to a separate array, use an atomic, or split the work into two launches.",
    "read-then-write": _READ_THEN_WRITE,
    "read-then-write-in-warp": _READ_THEN_WRITE + _IN_A_WARP,
    "volatile-orders-nothing": _BARRIER_BETWEEN + _IN_A_WARP,
    "barrier-between": _BARRIER_BETWEEN,
    "barrier-between-in-warp": _BARRIER_BETWEEN + _IN_A_WARP,
    "fill-global": "cuda.device_array does not clear memory: write it first, or copy zeros to the "
    "device.",
    "fill-shared": "Shared memory starts out as garbage: fill every slot that is read (with 0 past "
    "the edge of the data), then call cuda.syncthreads().",
    "fill-local": "cuda.local.array does not clear memory: set each element before reading it.",
    "pass-to-kernel": "Pass it to the kernel that should fill it: cuda.device_array does not clear "
    "memory.",
    "same-barrier": "Every thread of a block must reach the same cuda.syncthreads(): move it out "
    "of the if, or give all threads the same number of loop rounds.",
    "right-mask": "The mask must name exactly the lanes that make the call: move the call out of "
    "the if, or take the mask from cuda.ballot_sync before branching.",
    "no-waiting-for-blocks": "If it waits for another block: blocks run in any order, and that one "
    "may not start before this one ends. Use two launches, or cuda.cg.this_grid().sync(). If it "
    "waits for a lock: release it on every path.",
    "round-grid-up": "Round the grid up: (n + threads - 1) // threads.",
    "grid-rounded-down": "The launch has threads for only {reach:sides} of the {shape:sides} "
    "elements. Round the grid up: (n + threads - 1) // threads.",
    "too-few-dimensions": "The launch has one thread along {axis}, so that index is always 0. Give the "
    "grid and the block a side for each axis, as in kernel[(4, 4), (16, 16)].",
    "swap-grid-and-block": "Use smaller blocks, and more of them. Are the two swapped? The order "
    "is kernel[blocks, threads].",
    "limit-registers": "Use smaller blocks, or pass max_registers to cuda.jit.",
    "opt-in": "Use smaller tiles.",
    "smaller-arrays": "Use smaller tiles or a narrower dtype.",
    "synchronise-first": "Call synchronize() on the stream, or cuda.synchronize(), first.",
    "no-input": "There is no keyboard during grading: take out input(), and use the arguments.",
    "less-memory": "The program asked for more memory than it may have: check the array's shape.",
    "still-to-write": "This part is still to be written.",
    "no-exit": 'Return the result instead, and keep test code under if __name__ == "__main__".',
    "no-process-exit": "Return the result: do not call os._exit.",
    "look-for-bad-pointer": "Look for ctypes, raw pointers or runaway recursion in the host code.",
    "print-less": "Take print out of loops.",
    # For the checks' own messages.
    "limited by registers": "Keep fewer values per thread, use smaller blocks, or pass "
    "max_registers to cuda.jit.",
    "stay-in-float32": "A Python float, an int64 times a float32 and / of two ints are all float64: "
    "write float32(0.5), and start sums at float32(0).",
    "copy-once": "Copy each input once with cuda.to_device, and keep partial results on the device.",
    "allocate-as": "Pass dtype=np.{dtype} when allocating the result.",
    "expected-array": "a NumPy array of {dtype} with shape {shape}",
}
