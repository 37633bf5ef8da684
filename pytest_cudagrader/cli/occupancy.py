"""`cudagrader occupancy`: an occupancy calculator."""

from typing import Annotated

import typer

from pytest_cudagrader.grader.course.devices import DEVICES, choose_device_spec
from pytest_cudagrader.records.gpus.device_specs import (
    MAX_REGISTERS_PER_THREAD,
    MAX_THREADS_PER_BLOCK,
)
from pytest_cudagrader.records.gpus.occupancy import block_limits, calculate
from pytest_cudagrader.records.trace import WARP_SIZE
from pytest_cudagrader.system.text import table

OTHER_SIZES = (32, 64, 128, 256, 512, 1024)


def occupancy(
    threads: Annotated[
        int, typer.Option(min=1, max=MAX_THREADS_PER_BLOCK, help="Threads per block.")
    ],
    registers: Annotated[
        int, typer.Option(min=1, max=MAX_REGISTERS_PER_THREAD, help="Registers per thread.")
    ] = 32,
    shared_bytes: Annotated[int, typer.Option(min=0, help="Shared memory per block.")] = 0,
    blocks: Annotated[int | None, typer.Option(min=1, help="Blocks in the grid.")] = None,
    device: Annotated[str | None, typer.Option(help=f"{DEVICES} [default: the course's]")] = None,
) -> None:
    """Say how a launch would fill the GPU, and what limits it."""
    gpu = choose_device_spec(device)
    result = calculate(gpu, threads, registers, shared_bytes)
    print(
        f"{gpu.name}: {result.blocks_per_sm} blocks per SM, {result.warps_per_sm} of "
        f"{gpu.threads_per_sm // WARP_SIZE} warps ({result.blocks_per_sm * threads:,} threads), "
        f"{result.fraction:.0%} occupancy, limited by {result.limiter}."
    )
    if not result.blocks_per_sm:
        print("Not even one block fits, so the launch would be refused.")
    elif blocks and blocks < gpu.sms:
        print(f"{blocks} blocks use {blocks} of the {gpu.sms} SMs.")
    elif blocks:
        least, extra = divmod(blocks, gpu.sms)
        share = f"{least:,} or {least + 1:,}" if extra else f"{least:,}"
        print(f"{blocks:,} blocks put {share} on each of the {gpu.sms} SMs.")
    limits = block_limits(gpu, threads, registers, shared_bytes)
    by_limit = [(name, str(most)) for name, most in limits.items()]
    print("", *table([("limit on", "blocks per SM"), *by_limit], 1), sep="\n")
    by_size = []
    for size in sorted({threads, *OTHER_SIZES}):
        other = calculate(gpu, size, registers, shared_bytes)
        label = f"{size} (yours)" if size == threads else str(size)
        by_size.append((label, other.limiter, f"{other.fraction:.0%}"))
    print("", *table([("threads", "limited by", "occupancy"), *by_size], 2), sep="\n")
