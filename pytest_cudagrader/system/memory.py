"""Reserves memory lazily, and limits how much a process may allocate."""

import contextlib
import mmap
import sys

import psutil

MAP_NORESERVE = 0x4000


def limit_allocations(memory_bytes: int) -> None:
    """Make this process's allocations fail past `memory_bytes` more, and leave no core file.

    Linux only. RLIMIT_DATA covers mmap as well since Linux 4.7 (getrlimit(2)).
    """
    if sys.platform == "linux":
        import resource

        # A lower limit may be in force already, and a sandbox may have no /proc.
        with contextlib.suppress(ValueError, OSError, psutil.Error):
            limit = psutil.Process().memory_info().data + memory_bytes
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def reserve(size: int) -> mmap.mmap | bytearray:
    """A buffer of zeros. A large one counts against the machine's memory only where it is written.

    See MAP_NORESERVE in mmap(2).
    """
    if size < 1 << 18:
        return bytearray(size)
    if sys.platform == "linux":
        return mmap.mmap(-1, size, mmap.MAP_PRIVATE | MAP_NORESERVE)
    return mmap.mmap(-1, size)
