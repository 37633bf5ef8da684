"""The installed compiler: its packages, their versions, and what keeps it from working."""

import contextlib
import shlex
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from pytest_cudagrader.system.errors import UsageError

COMPILER = ("numba", "numba-cuda", "nvidia-nvvm", "nvidia-nvjitlink")
NOT_INSTALLED = "not installed"
# Double quotes, unlike single ones, also work in Windows's cmd.
INSTALL_COMPILER = 'pip install "numba-cuda[cu13]>=0.30.4,<0.31" "numpy<2.5"'

# The environment marker under which pyproject.toml asks for NVIDIA's packages.
WHERE_NVIDIA = (
    "sys_platform != 'darwin' and (platform_machine != 'ARM64' or python_version < '3.14')"
)
# With the compose.yaml of a released starter, this grades on Linux.
IN_DOCKER = "docker compose run --rm grade"


@dataclass(frozen=True)
class Obstacle:
    """A reason why the compiler cannot be used, and what to do about it."""

    problem: str
    remedy: str


def installed_version(package: str) -> str:
    """A package's version, or NOT_INSTALLED. The name of its CUDA 12 wheel is tried too."""
    older = "nvidia-cuda-nvcc-cu12" if package == "nvidia-nvvm" else f"{package}-cu12"
    for name in (package, older):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return NOT_INSTALLED


def package_folders() -> list[Path]:
    """The folders on sys.path that hold installed packages, however those were installed."""
    folders = (Path(entry).absolute() for entry in sys.path if entry)
    return [f for f in folders if f.name.endswith("-packages") or any(f.glob("*.dist-info"))]


def _is_installed(package: str, versions: str) -> bool:
    return SpecifierSet(versions).contains(installed_version(package), prereleases=True)


def platform_obstacle() -> Obstacle | None:
    """Why the compiler cannot be installed on this platform at all, or None if it can."""
    remedy = f"use Linux, as `{IN_DOCKER}` does in a released starter"
    if sys.platform == "darwin":
        return Obstacle("NVIDIA has no compiler for macOS", remedy)
    if sysconfig.get_platform() == "win-arm64":
        return Obstacle("numba-cuda has no build for Windows on ARM", remedy)
    return None


def compiler_obstacle() -> Obstacle | None:
    """What keeps numba-cuda from compiling on this machine, if anything."""
    if obstacle := platform_obstacle():
        return obstacle
    for package in ("numba-cuda", "nvidia-nvjitlink"):
        if installed_version(package) == NOT_INSTALLED:
            return Obstacle(f"{package} is not installed", INSTALL_COMPILER)
    if not _is_installed("numba-cuda", "==0.30.*"):
        return Obstacle(
            f"numba-cuda {installed_version('numba-cuda')} is not supported", INSTALL_COMPILER
        )
    if not _is_installed("numpy", "<2.5"):
        return Obstacle(
            "numba-cuda cannot compile with NumPy 2.5 or newer", 'pip install "numpy<2.5"'
        )
    return None


def versions_of(requirements: Iterable[str]) -> dict[str, str]:
    """The installed versions of a course's own packages. A missing one is a usage error."""
    versions = {}
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate():
            name, version = requirement.name, installed_version(requirement.name)
            if version == NOT_INSTALLED or not _is_installed(name, str(requirement.specifier)):
                raise UsageError(
                    f"the course needs {requirement}, and here {name} is {version}; "
                    f"run: pip install {shlex.quote(str(requirement))}"
                )
            versions[name] = version
    return versions
