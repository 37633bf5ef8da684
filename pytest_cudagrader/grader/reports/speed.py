"""GPU times as text."""

from collections.abc import Sequence

from pytest_cudagrader.records.speed import Speed
from pytest_cudagrader.system.text import harmless, table

SHOWN_KERNELS = 20
HEADINGS = ("case", "kernel", "launches", "median ms", "spread", "GB/s", "of peak")


def speed_table(speeds: Sequence[Speed]) -> list[str]:
    rows: list[Sequence[str]] = [HEADINGS]
    for speed in speeds:
        rows += [
            (
                speed.case,
                kernel.kernel,
                f"{kernel.launches:,}",
                f"{kernel.median_ms:.3f}",
                f"{kernel.fastest_ms:.3f}-{kernel.slowest_ms:.3f}",
                f"{kernel.gb_per_second:,.1f}",
                f"{kernel.gb_per_second / (speed.peak_gb_per_second or float('nan')):.1%}",
            )
            for kernel in speed.kernels[:SHOWN_KERNELS]
        ]
        copies = f"(copies, {speed.copied_bytes:,} bytes)"
        rows.append((speed.case, copies, "", f"{speed.copy_ms:.3f}", "", "", ""))
    title = (
        f"Times on {speeds[0].card}, whose memory can move {speeds[0].peak_gb_per_second:,.0f} GB/s"
    )
    problems = [harmless(f"{speed.case}: {speed.problem}") for speed in speeds if speed.problem]
    if any(speed.case for speed in speeds):
        return [harmless(f"{title} (they earn no marks):"), *table(rows, 2), *problems]
    return [harmless(title), *table([row[1:] for row in rows], 1), *problems]
