"""Distinguishes a library's own kernels from those that contain the student's code.

The source files of a kernel's instructions decide, since anyone can give a kernel a library's name.
"""

import os
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec

from pytest_cudagrader.records.places import Location

# Thrust and CUB are among the headers in NVIDIA's wheels.
PACKAGES = "nvidia", "numba", "numba_cuda"
SYSTEM_HEADERS = "/usr/include/", "/usr/lib/gcc/"


@cache
def _library_folders() -> tuple[str, ...]:
    specs = filter(None, map(find_spec, PACKAGES))
    folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    forms = (form(folder) for folder in folders for form in (os.path.normpath, os.path.realpath))
    return *(folder + os.sep for folder in forms), *SYSTEM_HEADERS


def is_library_code(lines: Iterable[Location]) -> bool:
    """Whether all of a kernel's lines are in installed libraries. A student's functor is not."""
    files = {os.path.normpath(where.file) for where in lines if where.file}
    return bool(files) and all(file.startswith(_library_folders()) for file in files)
