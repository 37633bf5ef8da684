"""What all of a batch's jobs have in common."""

import json
from collections.abc import Sequence

from pytest_cudagrader.batch.protocol import Job, code_hash
from pytest_cudagrader.grader.course.assignment import Assignment
from pytest_cudagrader.grader.course.config_file import FILE_NAME
from pytest_cudagrader.grader.course.layout import MODEL_RESULTS
from pytest_cudagrader.grader.course.seeds import seed_id
from pytest_cudagrader.grader.course.serialization import course_files
from pytest_cudagrader.grader.sources.candidates import MOST_CANDIDATES
from pytest_cudagrader.grader.sources.snapshot import Files, hash_of
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.grader.supervisor.session import (
    DEVICE_SECONDS,
    START_SECONDS,
    WAITING_FACTOR,
)
from pytest_cudagrader.system import nvcc
from pytest_cudagrader.system.front_ends import SOURCE_SUFFIXES, front_end_for

# A case runs once, up to four more times in the audit for host work, and perhaps on a GPU.
RUNS_PER_CASE = 6


class JobSettings:
    """The course, back end and seed that a batch is graded with.

    `job` is the template for every job, and has no submission.
    """

    def __init__(
        self,
        assignment: Assignment,
        backend: str,
        seed: str,
        hidden: Sequence[str],
        needs_sandbox: bool = True,
    ) -> None:
        self._assignment, self.wanted = assignment, Wanted.of(assignment)
        self.job = Job(
            code=code_hash(),
            assignment=assignment.name,
            backend=backend,
            seed=seed,
            course=course_files(assignment),
            hidden=tuple(hidden),
            needs_sandbox=needs_sandbox,
        )

    def job_with(self, model_results: bytes) -> Job:
        """The template, with the results of the model solution if a worker has given any."""
        stored = {f"assignments/{self._assignment.name}/{MODEL_RESULTS}": model_results}
        course = self.job.course | stored if model_results else self.job.course
        return self.job.model_copy(update={"course": course})

    @property
    def seconds(self) -> float:
        """A job's deadline. It only catches a hung worker: workers enforce the real limits."""
        front_end = front_end_for(self.job.backend, self._assignment.layout.file)
        limits = self._assignment.limits
        run = (1 + WAITING_FACTOR) * limits.seconds_for(front_end) + limits.compile_seconds
        cases = sum(len(exercise.task.cases) for exercise in self._assignment.exercises)
        return MOST_CANDIDATES * (START_SECONDS + cases * (RUNS_PER_CASE * run + DEVICE_SECONDS))

    @property
    def starter(self) -> Files:
        """The source files in the assignment's own folder, by their paths within it."""
        start = f"assignments/{self._assignment.name}/"
        return {
            name.removeprefix(start): data
            for name, data in self.job.course.items()
            if name.startswith(start) and name.endswith(SOURCE_SUFFIXES)
        }

    def fingerprint(self, versions: dict[str, str] | None, file: str) -> bytes:
        """Everything that a grade depends on except the submission, whose main file is `file`."""
        # A class's first C++ submission adds nvcc to the image. That must not regrade Python ones.
        layout = next(own for own in self._assignment.layouts if own.file == file)
        versions = {
            k: v for k, v in (versions or {}).items() if k != nvcc.PACKAGE or layout.has_cpp
        }
        # Handouts and the other assignments' rules change no grade. Nor do solutions, unless the
        # course's commands are judged against the model's.
        solutions = () if layout.has_commands else self.wanted.files
        unused = FILE_NAME, ".md", *(f"/{name}" for name in solutions)
        data = {name: text for name, text in self.job.course.items() if not name.endswith(unused)}
        course = self._assignment.rubric_hash, hash_of(data), self._assignment.course.compiler
        tools = self.job.backend, self.job.code, versions
        return json.dumps([*course, seed_id(self.job.seed), *tools]).encode()
