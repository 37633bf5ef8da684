"""`cudagrader profile`: runs a script, and reports its memory traffic and its bugs."""

import re
import shlex
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from pytest_cudagrader.cli.arguments import OUR_FAILURE
from pytest_cudagrader.grader.backends import choose_backend
from pytest_cudagrader.grader.course.devices import DEFAULT_DEVICE, DEVICES, choose_device_spec
from pytest_cudagrader.grader.reports import profile as report
from pytest_cudagrader.grader.supervisor.notebook_programs import profile_notebook
from pytest_cudagrader.grader.supervisor.scripts import BLOCK_INSTRUCTIONS, Profiled, profile_script
from pytest_cudagrader.records.pipes.submission_protocol import RunScript
from pytest_cudagrader.system import files
from pytest_cudagrader.system.errors import UsageError
from pytest_cudagrader.system.notebooks import NOTEBOOK
from pytest_cudagrader.system.nvcc import COMPILED
from pytest_cudagrader.system.status import STATUS
from pytest_cudagrader.system.text import harmless, width_of

STANDARDS = ("c++11", "c++14", "c++17", "c++20", "c++23")
FLAG = re.compile(
    r"-I.+|-D[A-Z_]\w*(=.*)?|-D\w+=.*|--?std=c\+\+\d+|-O[0-3]|--use_fast_math|--extended-lambda"
)


def _can_import(name: str) -> bool:
    return bool(name and (PathFinder.find_spec(name, ["."]) or find_spec(name)))


def _cpp_job(target: str, arguments: list[str], flags: list[str]) -> RunScript:
    """The job for a C++ program. More sources and flags may follow `target`, up to any `--`."""
    sources = []
    while arguments:
        if arguments[0] in ("-I", "-D") and arguments[1:]:
            flags.append(arguments.pop(0) + arguments.pop(0))
        elif FLAG.fullmatch(arguments[0]):
            flags.append(arguments.pop(0))
        elif arguments[0].endswith(COMPILED):
            sources.append(arguments.pop(0))
        else:
            break
    for missing in (name for name in sources if not Path(name).is_file()):
        raise UsageError(f"no such source: {missing}; put -- before the program's own arguments")
    rest = arguments[1:] if arguments[:1] == ["--"] else arguments
    # The report is about the file with kernels, whichever is named first.
    first, *others = sorted([target, *sources], key=lambda name: not name.endswith(".cu"))
    return RunScript(
        target=first,
        is_module=False,
        arguments=tuple(rest),
        sources=tuple(others),
        flags=tuple(flags),
    )


def _job(command: list[str], is_module: bool, flags: list[str]) -> RunScript:
    if not command:
        raise UsageError("give a script to run, or -m and a module")
    target, *arguments = command
    if not is_module and not Path(target).is_file():
        raise UsageError(f"no such script: {target}")
    if not is_module and target.endswith(COMPILED):
        return _cpp_job(target, arguments, flags)
    if flags:
        raise UsageError(f"{flags[0]} is for CUDA C++, which {target} is not")
    if is_module and not _can_import(target.partition(".")[0]):
        raise UsageError(f"no such module: {target}")
    return RunScript(target=target, is_module=is_module, arguments=tuple(arguments))


def _merged_profile(results: list[Profiled]) -> dict[str, object]:
    """One profile file for all of a notebook's programs."""
    whole, *others = (report.profile_file(result).model_dump() for result in results)
    for other in others:
        for key in ("findings", "launches", "timings", "notes"):
            whole[key] = (*whole[key], *other[key])
    return whole


def profile(
    command: Annotated[list[str] | None, typer.Argument(metavar="SCRIPT [ARGS]...")] = None,
    module: Annotated[bool, typer.Option("-m", help="Run a module in place of a script.")] = False,
    backend: Annotated[str, typer.Option(help="auto, gpu, emulator or simulator.")] = "auto",
    device: Annotated[str, typer.Option(help=DEVICES)] = DEFAULT_DEVICE,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report here.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page with pictures here.")
    ] = None,
    instructions: Annotated[
        int,
        typer.Option(
            min=1, max=1 << 60, help="Warp instructions after which a block counts as endless."
        ),
    ] = BLOCK_INSTRUCTIONS,
    include: Annotated[
        list[str] | None, typer.Option("-I", metavar="DIR", help="C++: a folder of headers.")
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="C++: a macro.")
    ] = None,
    standard: Annotated[
        str | None, typer.Option("-std", "--std", metavar="c++NN", help="C++: the standard.")
    ] = None,
    warp_synchronous: Annotated[
        bool, typer.Option("--warp-synchronous", help="Allow a warp's races on volatile memory.")
    ] = False,
) -> None:
    """Run a numba.cuda or CUDA C++ program, and report its memory traffic and its bugs line by line."""
    flags = [*(f"-I{name}" for name in include or ()), *(f"-D{name}" for name in define or ())]
    if standard and standard not in STANDARDS:
        raise UsageError(f"unknown -std {standard}; choose from {', '.join(STANDARDS)}")
    flags += [f"-std={standard}"] if standard else []
    job, gpu = _job(command or [], module, flags), choose_device_spec(device)
    chosen = choose_backend(backend)
    for path in filter(None, [json, html]):
        files.prepare(path)

    def run(own: RunScript) -> Profiled:
        with STATUS.shown_on(sys.stderr):
            return profile_script(own, gpu, chosen, instructions, bool(html), warp_synchronous)

    is_notebook = not job.is_module and NOTEBOOK.search(job.target)
    parts = (
        profile_notebook(job, run, not chosen.is_estimate)
        if is_notebook
        else [(job.target, run(job))]
    )
    results = []
    for name, result in parts:
        heading = [] if name == job.target else ["", harmless(f"== {name} ==")]
        print(*heading, *report.render(result, width_of(sys.stderr)), sep="\n", file=sys.stderr)
        results.append(result)
        if html:
            from pytest_cudagrader.grader.reports.html.pages import profile_page

            command_line = shlex.join(["cudagrader", *sys.argv[1:]])
            page = html.with_stem(f"{html.stem}-{len(results)}") if results[1:] else html
            files.write_text(page, profile_page(result, f"Profile of {name}", command_line))
    if json:
        files.write_json(json, _merged_profile(results))
    statuses = (own.status or int(own.failed or bool(own.findings)) for own in results)
    raise typer.Exit(
        OUR_FAILURE if any(own.errors for own in results) else next(filter(None, statuses), 0)
    )
