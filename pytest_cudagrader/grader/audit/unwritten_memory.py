"""Decides whether a run's answer depends on device memory that nothing wrote.

The device tracks undefined values as far as a download, but cannot see what the host does with
them: they may be padding that is cropped away. So the case is run again with other contents in
unwritten memory, and the read is a finding only if the answer changes.
"""

import sys
from dataclasses import replace

from pytest_cudagrader.grader.checks import answer_comparison
from pytest_cudagrader.grader.course.answers import parts_of
from pytest_cudagrader.grader.supervisor.runner import Runner
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.findings import distinct
from pytest_cudagrader.records.pipes.fault_injection import FaultInjection

# As integers and as floats, these bytes make large positive numbers, large negative ones, and then
# -1 or NaN. A minimum, a maximum or a product with zero hides some of them, but never all three.
FILLS = 0x60, 0xE0, 0xFF


def _outcome(run: Run) -> object:
    """A value that is equal for two runs with right answers, or with the same wrong one."""
    if run.result is None or run.failure:
        return None
    if answer_comparison.has_right_values(run.problem, run.result):
        return True
    return [part.tobytes() for part in parts_of(run.result)]


def with_unwritten_reads(runner: Runner, run: Run) -> Run:
    """The run, with a finding for each read of unwritten memory that its answer depends on."""
    suspects = [copy.undefined for copy in run.trace.copies if copy.undefined]
    if not suspects or run.error or (usual := _outcome(run)) is None:
        return run
    others = (
        runner.probe(run.problem, FaultInjection(unwritten_fill=f), sys.maxsize) for f in FILLS
    )
    if all(other.error or _outcome(other) == usual for other in others):
        return run
    # The program may have kept the altered data, or may be nondeterministic: check a plain rerun.
    runner.restart()
    if _outcome(runner.probe(run.problem, FaultInjection(), sys.maxsize)) != usual:
        return run
    findings = distinct((*run.trace.findings, *suspects))
    return replace(run, trace=replace(run.trace, findings=findings))
