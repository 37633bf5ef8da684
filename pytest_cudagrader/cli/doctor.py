"""`cudagrader doctor`."""

import platform
from typing import Annotated

import typer

from pytest_cudagrader.backends import (
    COMPILER,
    NAMES,
    choose_backend,
    find_card,
    installed_version,
    obstacle_to,
)
from pytest_cudagrader.errors import GraderError, UsageError
from pytest_cudagrader.hardware.libcuda import Card
from pytest_cudagrader.hardware.profiles import PROFILES
from pytest_cudagrader.host.protocol import RunScript
from pytest_cudagrader.reports.text import harmless, table
from pytest_cudagrader.running.scripts import profile_script

PACKAGES = ("pytest-cudagrader", "pytest", "numpy", *COMPILER)
SELF_TEST = RunScript(target="pytest_cudagrader.host.self_test", is_module=True, arguments=())


def _try(name: str) -> str:
    """Run a small kernel. Returns what went wrong, if anything."""
    try:
        result = profile_script(SELF_TEST, PROFILES["T4"], choose_backend(name))
    except GraderError as error:
        return str(error)
    problems = [finding.message for finding in (*result.errors, *result.findings)]
    return problems[0] if problems else "a test kernel gave no result" * result.failed


def doctor(
    backend: Annotated[
        str | None, typer.Option(help="Try only this one, and fail without it.")
    ] = None,
) -> None:
    """Say which back ends work on this machine, and what to install for the rest."""
    if backend not in (None, *NAMES):
        raise UsageError(f"unknown --backend {backend!r}; choose from {', '.join(NAMES)}")
    rows = [("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")]
    rows += [(package, installed_version(package)) for package in PACKAGES]
    if isinstance(card := find_card(), Card):
        versions = "compute {}.{}, driver for CUDA {}.{}".format(
            *card.compute_capability, *card.driver_version
        )
        rows.append(("GPU", f"{card.name}, {card.sms} SMs, {versions}"))
    print(*table(rows, 2), "", sep="\n")
    working = []
    for name in (name for name in NAMES if backend in (None, name)):
        if obstacle := obstacle_to(name):
            verdict = f"cannot run: {obstacle.problem}. To get it: {obstacle.remedy}"
        elif problem := _try(name):
            verdict = f"is installed, but failed: {problem}"
        else:
            verdict = "works"
            working.append(name)
        print(harmless(f"{name} {verdict}"))
    if not working:
        raise typer.Exit(1)
    print(f"\n--backend auto takes the {choose_backend('auto').name}.")
