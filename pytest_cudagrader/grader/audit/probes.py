"""Probes: reruns of a case with fault injection, in which the device alters copied data."""

from collections.abc import Container, Sequence

from pytest_cudagrader.grader.audit.trace_alignment import download_hashes, without_bytes
from pytest_cudagrader.grader.checks.answer_comparison import has_right_values
from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.grader.supervisor.runner import Runner
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.exchanges import digest
from pytest_cudagrader.records.pipes.fault_injection import FaultInjection, Patch


class ProbeFailed(Exception):
    """A probe was needed, and ended in an error or a limit of ours."""


def applied_patches(run: Run) -> set[int]:
    """The indices of the patches that were applied in a run."""
    return {e.patch for e in run.trace.exchanges if e.patch is not None}


def _had_no_effect(corrupted: Run, baseline: Run) -> bool:
    """Whether no patch applied, or no download changed, as when an `np.empty` array is corrupted."""
    is_same = download_hashes(corrupted) == download_hashes(baseline)
    return (is_same and not corrupted.trace.findings) or not applied_patches(corrupted)


class Prober:
    """Repeats a `baseline` run with altered data. Copies with `ignored` digests lose their bytes."""

    def __init__(self, runner: Runner, ignored: Container[bytes] = ()) -> None:
        self._runner, self._ignored = runner, ignored

    def run(
        self, baseline: Run, fault_injection: FaultInjection, problem: Problem | None = None
    ) -> Run:
        launches = 10 * len(baseline.trace.launches) + 100
        run = self._runner.probe(problem or baseline.problem, fault_injection, launches)
        if baseline.trace.launches and not run.trace.launches:  # It cached the answer.
            self._runner.restart()
            run = self._runner.probe(problem or baseline.problem, fault_injection, launches)
        if run.failure:
            self._runner.restart()
        if run.error:
            raise ProbeFailed
        return without_bytes(run, self._ignored)

    def _run_corrupted(self, baseline: Run, fault_injection: FaultInjection) -> Run:
        """A probe that corrupts data. The process then restarts, so that none of that data survives."""
        needs_restart = True
        try:
            run = self.run(baseline, fault_injection)
            needs_restart = fault_injection.corrupt_downloads or not _had_no_effect(run, baseline)
            return run
        finally:
            if needs_restart:
                self._runner.restart()

    def corrupt(self, baseline: Run, patches: Sequence[Patch]) -> Run | None:
        """The rerun with some bytes overwritten, or None if it never sent those bytes."""
        run = self._run_corrupted(baseline, FaultInjection(patches=tuple(patches)))
        return run if applied_patches(run) else None

    def ignores_downloads(self, baseline: Run, exempt: Sequence[bytes] = ()) -> bool:
        """Whether the answer stays right when every download but the `exempt` ones is corrupted."""
        fault_injection = FaultInjection(
            corrupt_downloads=True, exempt_digests=frozenset(map(digest, exempt))
        )
        corrupted = self._run_corrupted(baseline, fault_injection)
        return has_right_values(baseline.problem, corrupted.result)
