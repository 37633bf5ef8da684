"""What came of running a submission on one problem."""

from dataclasses import dataclass, field

from pytest_cudagrader.grader.backends import Backend
from pytest_cudagrader.grader.course.answers import Answer
from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.trace import Trace


@dataclass(frozen=True)
class Run:
    """The result, trace and output of one call of a submission.

    `failure` is why there is no result, and `error` is a fault of our own. `returned` describes a
    result that has the wrong form. `changed` names inputs that were written to. `hints` could
    explain a wrong answer, but are not bugs by themselves.
    """

    problem: Problem
    backend: Backend
    trace: Trace = field(default_factory=Trace)
    result: Answer | None = None
    returned: str = ""
    changed: tuple[str, ...] = ()
    hints: tuple[Finding, ...] = ()
    # Reported only if the answer is wrong: a skipped top-level statement that the function needs,
    # or a limit of ours that the program ran into.
    likely_cause: Finding | None = None
    failure: Finding | None = None
    error: Finding | None = None
    output: str = ""
