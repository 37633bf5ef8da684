"""`cudagrader run`: gives any command an emulated GPU and a CUDA toolkit."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pytest_cudagrader.cli.arguments import OUR_FAILURE
from pytest_cudagrader.grader.backends import choose_backend
from pytest_cudagrader.grader.course.devices import DEFAULT_DEVICE, DEVICES, choose_device_spec
from pytest_cudagrader.grader.reports import command_summary, profile
from pytest_cudagrader.grader.supervisor.commands import profile_of, run_command
from pytest_cudagrader.grader.supervisor.device_pool import DevicePool
from pytest_cudagrader.grader.supervisor.scripts import BLOCK_INSTRUCTIONS, profiling_config
from pytest_cudagrader.system import files
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.processes import interrupt_on_termination
from pytest_cudagrader.system.text import width_of


def run(
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    device: Annotated[str, typer.Option(help=DEVICES)] = DEFAULT_DEVICE,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the profile file here.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page with the details here.")
    ] = None,
    instructions: Annotated[
        int,
        typer.Option(
            min=1, max=1 << 60, help="Warp instructions after which a block counts as endless."
        ),
    ] = BLOCK_INSTRUCTIONS,
    warp_synchronous: Annotated[
        bool, typer.Option("--warp-synchronous", help="Allow a warp's races on volatile memory.")
    ] = False,
    real_clocks: Annotated[
        bool, typer.Option("--real-clocks", help="Let the program's timers time the emulator.")
    ] = False,
) -> None:
    """Run any command, such as make or ctest, with nvcc and an emulated GPU."""
    if not command:
        raise UsageError("give a command, as in: cudagrader run -- make test")
    gpu, backend = choose_device_spec(device), choose_backend("emulator")
    for path in filter(None, [json, html]):
        files.prepare(path)
    config = profiling_config(gpu, backend, instructions, warp_synchronous)
    interrupt_on_termination()
    with DevicePool(config, "real" if real_clocks else "predicted") as pool:
        pool.add_toolkit()
        status, remarks = run_command(command, pool)
        result = replace(profile_of(pool.collect(), gpu, bool(html)), remarks=tuple(remarks))
    if pool.is_used or result.findings or remarks:
        details = (
            f"{html} has each line's figures." if html else "--html FILE gives each line's figures."
        )
        print(
            *command_summary.render(result, width_of(sys.stderr), details),
            sep="\n",
            file=sys.stderr,
        )
    if html:
        from pytest_cudagrader.grader.reports.html.pages import profile_page

        again = shlex.join(["cudagrader", *sys.argv[1:]])
        files.write_text(html, profile_page(result, f"Profile of {shlex.join(command)}", again))
    if json:
        files.write_json(json, profile.profile_file(result).model_dump())
    raise typer.Exit(OUR_FAILURE if result.errors else status or int(bool(result.findings)))
