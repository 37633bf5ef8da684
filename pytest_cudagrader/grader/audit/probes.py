"""Further runs of a case, in which the device alters the data that passes."""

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
    """The numbers of the patches that found their bytes in a run."""
    return {e.patch for e in run.trace.exchanges if e.patch is not None}


def _came_to_nothing(spoilt: Run, like: Run) -> bool:
    """Whether spoiling missed, or changed nothing that came back, as with an `np.empty` output."""
    is_same = download_hashes(spoilt) == download_hashes(like) and not spoilt.trace.findings
    return is_same or not applied_patches(spoilt)


class Prober:
    """Repeats a run, `like`, with altered data. The bytes of `ignored` hashes are left out of its runs."""

    def __init__(self, runner: Runner, ignored: Container[bytes] = ()) -> None:
        self._runner, self._ignored = runner, ignored

    def run(
        self, like: Run, fault_injection: FaultInjection, problem: Problem | None = None
    ) -> Run:
        launches = 10 * len(like.trace.launches) + 100
        run = self._runner.probe(problem or like.problem, fault_injection, launches)
        if like.trace.launches and not run.trace.launches:  # It has remembered these inputs.
            self._runner.restart()
            run = self._runner.probe(problem or like.problem, fault_injection, launches)
        if run.failure:
            self._runner.restart()
        if run.error:
            raise ProbeFailed
        return without_bytes(run, self._ignored)

    def _damage(self, like: Run, fault_injection: FaultInjection) -> Run:
        """A probe that makes nonsense of the data, which must not linger in the program's state."""
        is_harmed = True
        try:
            run = self.run(like, fault_injection)
            is_harmed = fault_injection.garble or not _came_to_nothing(run, like)
            return run
        finally:
            if is_harmed:
                self._runner.restart()

    def spoil(self, like: Run, patches: Sequence[Patch]) -> Run | None:
        """The run with some bytes overwritten, or None if no patch found its bytes."""
        run = self._damage(like, FaultInjection(patches=tuple(patches)))
        return run if applied_patches(run) else None

    def ignores_downloads(self, like: Run, spared: Sequence[bytes] = ()) -> bool:
        """Whether the answer stays right when all downloads but those `spared` are overwritten."""
        fault_injection = FaultInjection(garble=True, spared=frozenset(map(digest, spared)))
        return has_right_values(like.problem, self._damage(like, fault_injection).result)
