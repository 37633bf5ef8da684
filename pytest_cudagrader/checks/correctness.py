"""Whether each run is right, and what the sanitizer saw on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pytest_cudagrader.checks.outputs import describe_difference, unwritten_elements, wrong_elements
from pytest_cudagrader.course.config import AssignmentConfig, Scored
from pytest_cudagrader.grade import Check
from pytest_cudagrader.records import Finding, Trace, distinct
from pytest_cudagrader.running.cases import Run

SHOWN_FINDINGS = 8
NOT_YOURS = "This is the grader's failure or limit, not yours: tell your instructor."


@dataclass(frozen=True)
class Verdict:
    """`complaint` is empty if the answer is right. `defects` are the sanitizer's findings."""

    run: Run
    complaint: str
    defects: tuple[Finding, ...]
    cause: Finding | None = None

    @property
    def right(self) -> bool:
        return not self.complaint

    @property
    def check_id(self) -> str:
        return case_id(self.run.problem.name)


def case_id(name: str) -> str:
    return f"correctness[{name}]"


def _device_gave_something(trace: Trace) -> bool:
    """A real GPU counts nothing, so there any launch will do."""
    accesses = (access for launch in trace.launches for access in launch.select("global"))
    wrote = trace.timings or any(access.operation != "load" for access in accesses)
    return bool(wrote) and any(copy.direction == "download" for copy in trace.copies)


def judge(run: Run, config: AssignmentConfig) -> Verdict:
    cause = run.error or run.failure
    defects = tuple(finding for finding in run.trace.findings if finding != cause)
    function, expected = config.function, run.problem.expected
    if cause:
        return Verdict(run, str(cause), defects, cause)
    if run.result is None:
        wanted = f"a NumPy array of {expected.dtype} with shape {expected.shape}"
        complaint = f"{function} returns {run.returned}, where {wanted if expected.ndim else 'a number'} is expected."
        return Verdict(run, complaint, defects)
    if difference := describe_difference(
        run.result, expected, config.checks.correctness, not defects
    ):
        if run.result.shape == expected.shape and not defects:
            wrong = wrong_elements(run.result, expected, config.checks.correctness)
            if (wrong & unwritten_elements(run.result)).any():
                defects = tuple(c.unwritten for c in run.trace.copies if c.unwritten)[-1:]
        return Verdict(run, f"{function} {difference}", defects)
    if run.changed:
        complaint = (
            f"{function} changes its input {' and '.join(run.changed)}. Work on a copy: a host "
            "array that is passed to a kernel is overwritten with what the kernel left in it."
        )
        return Verdict(run, complaint, defects)
    if expected.size and not _device_gave_something(run.trace):
        message = "returns an answer that no kernel wrote. The work must be done on the GPU."
        cause = Finding("host-computed", config.file, (), message)
        return Verdict(run, str(cause), defects, cause)
    return Verdict(run, "", defects)


def correctness_checks(verdicts: Sequence[Verdict], points: float) -> Iterator[Check]:
    """The cases share the points equally. A cause that several share is spelt out once."""
    bounds = [round(points * k / len(verdicts), 2) for k in range(len(verdicts) + 1)]
    explained: dict[object, str] = {}
    for verdict, (low, high) in zip(verdicts, pairwise(bounds), strict=True):
        run, share, name = verdict.run, round(high - low, 2), verdict.check_id
        first = explained.setdefault(verdict.cause.identity if verdict.cause else name, name)
        if run.error:
            message = (
                f"{verdict.complaint} {NOT_YOURS}"
                if first == name
                else f"Not graded, as for {first}."
            )
            yield Check(name, "error", 0, share, message)
        elif verdict.right:
            yield Check(name, "passed", share, share, "The answer is right.")
        elif first != name:
            yield Check(name, "blocked", 0, share, f"Stopped by the same problem as {first}.")
        else:
            see = " See the sanitizer check for a likely cause." * bool(
                verdict.defects and not verdict.cause
            )
            yield Check(name, "failed", 0, share, verdict.complaint + see)


def sanitizer_check(verdicts: Sequence[Verdict], rules: Scored) -> Check:
    defects = distinct(defect for verdict in verdicts for defect in verdict.defects)
    if defects:
        lines = [
            f"{defect} (Case {next(v for v in verdicts if defect in v.defects).run.problem.name}.)"
            for defect in defects[:SHOWN_FINDINGS]
        ]
        lines += [f"And {len(defects) - SHOWN_FINDINGS} more."] * (len(defects) > SHOWN_FINDINGS)
        return Check("sanitizer", "failed", 0, rules.points, "\n".join(lines))
    if broken := next((verdict for verdict in verdicts if verdict.run.error), None):
        return Check(
            "sanitizer", "error", 0, rules.points, f"Not graded, as for {broken.check_id}."
        )
    if not any(verdict.right for verdict in verdicts):
        return Check("sanitizer", "blocked", 0, rules.points, "Needs a right answer in some case.")
    message = "The sanitizer found nothing."
    return Check("sanitizer", "passed", rules.points, rules.points, message)
