"""The part of a front end that is the same for numba.cuda and for its simulator."""

import sys

import numpy as np
from numba.core.dispatcher import Dispatcher

from pytest_cudagrader.records.pipes.device_protocol import TraceRecord
from pytest_cudagrader.records.pipes.submission_protocol import Outcome, RunScript
from pytest_cudagrader.submission.python import self_test, settings
from pytest_cudagrader.submission.python.diagnosis import diagnose
from pytest_cudagrader.submission.python.script import run_script
from pytest_cudagrader.submission.python.task_calls import Submission
from pytest_cudagrader.submission.python.watched_arrays import WATCH


def set_up_python() -> None:
    """Ready this process for a program. It gets its own random numbers, unlike other forks."""
    if "numpy.random" in sys.modules:
        np.random.seed()
    settings.report_compiling()
    settings.pin_simulator_switch()
    settings.keep_cells_uncached(Dispatcher)


class PythonFrontEnd(Submission):
    """The methods of `FrontEnd` that any Python submission needs."""

    def run_program(self, job: RunScript) -> Outcome:
        return run_script(job)

    def test_itself(self) -> Outcome:
        return Outcome(failed=not self_test.doubles_rightly())

    def explain(self, error: BaseException) -> Outcome:
        passed_over = self.importer.passed_over if self.importer else ()
        return diagnose(error).model_copy(update={"passed_over": passed_over})

    def drain(self) -> tuple[TraceRecord, ...]:
        return (TraceRecord(findings=WATCH.drain()),)
