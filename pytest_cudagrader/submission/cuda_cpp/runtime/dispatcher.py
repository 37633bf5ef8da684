"""Answers each call that a program makes, and turns a failure into its error code."""

import inspect
import re
import threading
from collections.abc import Callable
from functools import cache

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.submission.cuda_cpp.features import feature_of
from pytest_cudagrader.submission.cuda_cpp.runtime import (  # noqa: F401
    copying,
    ordering,
    properties,
    tuning,
)
from pytest_cudagrader.submission.cuda_cpp.runtime.errors import Code, CudaError, Stop
from pytest_cudagrader.submission.cuda_cpp.runtime.state import HANDLERS, Int, Runtime
from pytest_cudagrader.system.errors import Unsupported

# What nvcc's headers and generated code add to a function's name.
SUFFIX = re.compile(r"(_v\d|_ptsz|_ptds)+$|(?<=^__cudaRegisterLinkedBinary).*")
WORD, SIGN = 1 << 64, 1 << 31


@cache
def _narrowness(function: Callable[..., object]) -> list[bool]:
    """For each parameter after the runtime, whether it has 32 bits."""
    return [p.annotation == Int for p in inspect.signature(function).parameters.values()][1:]


class Dispatcher:
    """The stub's handler. If it stops the program, `failure` is the exception that did."""

    def __init__(self, runtime: Runtime) -> None:
        self._rt, self._turn = runtime, threading.RLock()
        self.failure: BaseException | None = None

    def note_trespass(self) -> None:
        """Reports the host's use of memory that queued work had not finished with."""
        rt = self._rt
        if work := rt.client.trespass(rt.stub):
            event = rt.stub.trespass
            where, event.depth = rt.lines.caller(event.stack, event.instruction), 0
            finding = Finding.of(
                "race",
                "host-uses-queued-memory",
                "synchronise-first",
                use="uses" if work.writes else "changes",
                other_use="writing" if work.writes else "reading",
                other_place=work.where,
            )
            rt.findings.append(finding.at(where if where.file else work.where, work.where))

    def _answer(self, words: list[int]) -> int:
        rt = self._rt
        if not (handler := HANDLERS.get(rt.name)):
            feature = feature_of(rt.name)
            raise Unsupported(f"{feature} ({rt.name})" if feature else f"the call {rt.name}")
        if rt.client.is_forked:
            raise Unsupported("CUDA in a process that was forked after its first use")
        pairs = zip(words, _narrowness(handler.function), strict=False)
        arguments = [
            (word + SIGN) % (2 * SIGN) - SIGN if narrow else word % WORD for word, narrow in pairs
        ]
        try:
            if rt.sticky and not handler.infallible:
                raise CudaError(rt.sticky)
            return handler.function(rt, *arguments) or Code.SUCCESS
        except CudaError as error:
            rt.thread.last_error, rt.has_failed = error.code, True
            if error.finding:
                rt.findings.append(error.finding.at(rt.caller))
            return error.code

    def __call__(self, name: str, words: list[int], frames: tuple[int, ...]) -> int:
        rt = self._rt
        with self._turn:
            try:
                with rt.client.unguarded(rt.stub):
                    self.note_trespass()
                    rt.name, rt.frames, rt.place = SUFFIX.sub("", name), frames, None
                    return self._answer(words)
            except BaseException as failure:  # It cannot unwind through the program's frames.
                if isinstance(failure, Stop) and failure.finding and not failure.finding.file:
                    failure.finding = failure.finding.at(rt.caller)
                self.failure, rt.stub.stopping.value = failure, 1
                return Code.LAUNCH_FAILURE
