"""The CUDA driver: CUDA's host-side rules, written once for every front end.

A process has one `Context`. The other modules hold the operations on it, grouped as in CUDA's
manuals. They take Python values, and fail with `CudaError`. The C++ runtime, numba's shim and the
simulator translate their calls into these, while they hold `Context.lock`.
"""
