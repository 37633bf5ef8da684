"""Imports the submission, and calls its function on the grader's inputs."""

import difflib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pytest_cudagrader.host.origins import location
from pytest_cudagrader.host.protocol import NUMERIC, Array, Call, Import, Outcome
from pytest_cudagrader.host.watching import used
from pytest_cudagrader.records import Finding, Location
from pytest_cudagrader.wire import as_text


def _failure(message: str, where: Location) -> Outcome:
    return Outcome(failed=True, findings=(Finding.at("interface", as_text(message, 400), where),))


class Submission:
    _function: Callable[..., Any]

    def load(self, job: Import) -> Outcome:
        path = Path(job.path)
        sys.path.insert(0, str(path.parent))
        sys.argv = [job.path]
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self._name, self._where = job.function, location(job.path, 0)
        function = vars(module).get(job.function)
        if not callable(function):
            names = {
                name.lower(): name
                for name, value in vars(module).items()
                if inspect.isfunction(value)
            }
            close = difflib.get_close_matches(job.function.lower(), names, 1, 0.5)
            hint = f" Rename {names[close[0]]} to {job.function}." if close else ""
            return _failure(f"defines no function {job.function}.{hint}", self._where)
        if hasattr(function, "forall"):
            message = (
                f"makes {job.function} a kernel, but it must be an ordinary function that launches "
                "one. Give the kernel another name."
            )
            return _failure(message, self._where)
        if inspect.isfunction(function):
            self._where = location(function.__code__.co_filename, function.__code__.co_firstlineno)
        self._function = function
        return Outcome()

    def call(self, job: Call, payload: bytes) -> tuple[Outcome, bytes]:
        originals, offset = [], 0
        for description in job.arguments:
            originals.append(description.read(payload, offset))
            offset += originals[-1].nbytes
        arguments = [a.item() if k in job.scalars else a.copy() for k, a in enumerate(originals)]
        try:
            signature = inspect.signature(self._function)
            signature.bind(*arguments)
        except TypeError as error:
            message = (
                f"defines {self._name} so that it cannot take {len(arguments)} arguments: {error}."
            )
            return _failure(message, self._where), b""

        result = used(self._function(*arguments))

        names = [*signature.parameters, *(f"argument {k + 1}" for k in range(len(arguments)))]
        changed = tuple(
            name[:100]
            for name, given, original in zip(names, arguments, originals, strict=False)
            if isinstance(given, np.ndarray)
            and (given.shape, given.dtype, given.tobytes())
            != (original.shape, original.dtype, original.tobytes())
        )
        if not isinstance(result, np.ndarray | np.number | int | float):
            return Outcome(returned=_describe(result), changed=changed), b""
        array = np.asarray(result)
        if not re.match(NUMERIC, array.dtype.str) or array.ndim > 32:
            return Outcome(
                returned=as_text(f"an array of {array.dtype}", 100), changed=changed
            ), b""
        data = array.tobytes() if array.nbytes <= job.largest_result else b""
        return Outcome(array=Array.of(array), changed=changed), data


def _describe(value: object) -> str:
    if value is None:
        return "None (is a return statement missing?)"
    if hasattr(type(value), "copy_to_host"):
        return "a device array (call .copy_to_host() on it)"
    return as_text(f"a {type(value).__name__}", 100)
