"""The public cases, and the oracles that give their right answers."""

import numpy as np

from pytest_cudagrader import Case, Task

MOST_CHUNKS = 1024
ITEM_BYTES = 4


def numbers(size, **options):
    return Case(str(size), lambda rng: (rng.integers(1, 10**6, size, np.int32),), **options)


def stretch(values):
    return 3 * values + 1


def two_steps(values):
    return stretch(values)[1:] - stretch(values)[:-1] // 2


def overlapping_bytes(run):
    """How many bytes the launches can process while as many are being copied.

    Only data on its way from an upload to a download counts, and each copied byte counts once. So
    work on scratch memory adds nothing, and a small copy beside a large launch adds little.
    """
    unused, total = [copy.payload_bytes for copy in run.transfers], 0
    for launch in run.launches:
        left = launch.payload_bytes
        for k, copy in enumerate(run.transfers):
            if left and unused[k] and not run.ordered(launch, copy):
                shared = min(left, unused[k])
                left, unused[k], total = left - shared, unused[k] - shared, total + shared
    return total


def overlap(run):
    if any(transfer.memory != "pinned" or not transfer.stream for transfer in run.transfers):
        if run.language == "cpp":
            return (
                "A copy makes the host wait. Use cudaMallocHost, and cudaMemcpyAsync on a stream."
            )
        return "A copy makes the host wait. Use cuda.pinned_array, and pass stream= to every copy."
    if len(run.launches) > MOST_CHUNKS:
        return (
            f"{len(run.launches):,} launches, where {MOST_CHUNKS:,} is the most. Use larger chunks."
        )
    real = (launch for launch in run.launches if launch.payload_bytes)
    if any(launch.global_stores > 0.9 * run.result.size for launch in real):
        return (
            "One launch handles nearly all the values. Split them into chunks of about equal size."
        )
    if overlapping_bytes(run) < ITEM_BYTES * run.result.size / 2:
        return (
            "The copies cannot overlap the kernels. Spread the chunks over two or more streams of "
            "your own, and queue them all before you wait for any."
        )
    return None


def events(run):
    """An event must follow a fair part of the real work, while that may still be under way."""
    if not run.events:
        return "No event is recorded. Record one after each chunk's last copy."
    marked = sum(work.payload_bytes for work in (*run.launches, *run.transfers) if work.has_event)
    if marked < ITEM_BYTES * run.result.size / 4:
        return (
            "No event tells when chunks are done. Record one on each chunk's stream, after its last "
            "copy and before you wait for it."
        )
    return None


def mapped(run):
    copied = any(copy.kind == "copy" for copy in run.device_copies)
    if copied or any(transfer.memory != "mapped" for transfer in run.transfers):
        mapping = "memory from cudaHostAlloc" if run.language == "cpp" else "a cuda.mapped_array"
        return f"The data is copied. Give the kernel {mapping} instead."
    return None


CASES = [numbers(2), numbers(1003), numbers(16_384, efficiency=True)]
TASKS = {
    "two_steps": Task(two_steps, CASES),
    "streamed": Task(stretch, CASES, checks={"overlap": overlap, "events": events}),
    "in_place": Task(stretch, CASES, checks={"mapped": mapped}),
}
