"""Times measured on a real GPU. They are shown, and earn no marks."""

import statistics
from dataclasses import dataclass

from pytest_cudagrader.records.grouping import grouped
from pytest_cudagrader.records.trace import Timing, Trace
from pytest_cudagrader.system.libcuda import Card


@dataclass(frozen=True)
class KernelSpeed:
    """One kernel's times and bandwidth, per launch.

    The bandwidth counts each array argument once, which is the least that the kernel must move.
    """

    kernel: str
    launches: int
    median_ms: float
    fastest_ms: float
    slowest_ms: float
    gb_per_second: float


@dataclass(frozen=True)
class Speed:
    """The times of one case's kernels and copies on a GPU.

    `problem` says what went wrong in a case that ran only on the GPU.
    """

    case: str
    card: str
    peak_gb_per_second: float
    kernels: tuple[KernelSpeed, ...]
    kernel_ms: float
    copy_ms: float
    copied_bytes: int
    problem: str = ""


def _kernel_speed(timings: list[Timing]) -> KernelSpeed:
    times = [milliseconds for timing in timings for milliseconds in timing.milliseconds]
    median, first = statistics.median(times), timings[0]
    bandwidth = first.array_bytes / median / 1e6 if median else 0.0
    return KernelSpeed(first.kernel, len(timings), median, min(times), max(times), bandwidth)


def summarise(case: str, trace: Trace, card: Card, problem: str = "") -> Speed:
    """Summarise a trace's times, grouping launches by kernel, line, shape and argument size."""
    alike = grouped(trace.timings, lambda t: (t.kernel, t.where, t.grid, t.block, t.array_bytes))
    return Speed(
        case,
        card.name,
        card.peak_gb_per_second,
        tuple(map(_kernel_speed, alike)),
        sum(timing.median for timing in trace.timings),
        sum(copy.milliseconds for copy in trace.copies),
        sum(copy.size for copy in trace.copies),
        problem,
    )
