"""Takes a class through a runner: what is unchanged is kept, and what is doubtful tried again."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from pytest_cudagrader.batch.folder import BatchFolder, Entry, Result, stem
from pytest_cudagrader.batch.protocol import Answer, Job, code_hash
from pytest_cudagrader.batch.runners.base import Runner
from pytest_cudagrader.collecting.locating import Wanted
from pytest_cudagrader.collecting.members import NotCollected
from pytest_cudagrader.collecting.students import Student
from pytest_cudagrader.course.assignment import Assignment
from pytest_cudagrader.course.packing import course_files
from pytest_cudagrader.course.reading import FILE_NAME
from pytest_cudagrader.course.seeds import seed_id
from pytest_cudagrader.errors import GraderError, UsageError
from pytest_cudagrader.running.session import DEVICE_SECONDS, START_SECONDS, WALL_CLOCK_FACTOR
from pytest_cudagrader.running.snapshot import (
    SOURCE_SUFFIXES,
    Files,
    hash_of,
    take_snapshot,
    write_files,
)

# A case is run, audited twice, perhaps spoilt, and perhaps run on a GPU.
RUNS_PER_CASE = 5
MOST_JOBS = 512


@dataclass
class Tally:
    graded: int = 0
    kept: int = 0
    retried: int = 0
    entries: list[Entry] = field(default_factory=list)


class Coordinator:
    """`worker` says what the runner's workers are like."""

    def __init__(
        self,
        assignment: Assignment,
        folder: BatchFolder,
        runner: Runner,
        backend: str,
        seed: str,
        hidden: Sequence[str],
    ) -> None:
        self._folder, self._runner, self._wanted = folder, runner, Wanted.of(assignment)
        course, self._stopping = course_files(assignment), False
        self._job = Job(
            code=code_hash(),
            assignment=assignment.name,
            backend=backend,
            seed=seed,
            course=course,
            hidden=tuple(hidden),
        )
        # The worker keeps the real limits. This one only ends a worker that has itself hung.
        bounds, cases = (
            assignment.course.limits,
            sum(len(e.task.cases) for e in assignment.exercises),
        )
        longest = WALL_CLOCK_FACTOR * max(
            bounds.seconds, bounds.simulator_seconds * (backend == "simulator")
        )
        self._seconds = START_SECONDS + cases * (RUNS_PER_CASE * longest + DEVICE_SECONDS)
        self.worker = self._meet()
        # Handouts, solutions and the other assignments' rules change no grade.
        idle = (FILE_NAME, ".md", f"/{assignment.config.file}")
        data = hash_of({name: text for name, text in course.items() if not name.endswith(idle)})
        terms = [assignment.rubric_hash, data, assignment.course.compiler, backend, seed_id(seed)]
        self._terms = json.dumps([*terms, code_hash(), self.worker.versions]).encode()
        start = f"assignments/{assignment.name}/"
        base = {
            n.removeprefix(start): d
            for n, d in course.items()
            if n.startswith(start) and n.endswith(SOURCE_SUFFIXES)
        }
        self._base = base

    def _ask(self, job: Job) -> Answer:
        answer = self._runner.answer(job, self._seconds)
        if answer.fault:
            raise UsageError(answer.fault)
        return answer

    def _meet(self) -> Answer:
        for _ in range(2):
            if not (answer := self._ask(self._job)).failure:
                return answer
        raise GraderError(f"no worker can be started: {answer.failure}")

    @staticmethod
    def _replace_sources(place: Path, files: Files) -> None:
        shutil.rmtree(place, ignore_errors=True)
        write_files(files, place)

    def _grade(self, label: str, key: str, files: Files, last_try: bool) -> bool:
        """Returns whether that has settled it. An error never does, so the next run tries again."""
        started, answer = (
            time.monotonic(),
            self._ask(self._job.model_copy(update={"submission": dict(files)})),
        )
        grade = answer.grade
        settled = (
            grade is not None and grade.score is not None and (last_try or not grade.timed_out)
        )
        if not self._stopping:
            self._folder.write_result(
                label,
                Result(key, grade, answer.failure, settled, round(time.monotonic() - started, 2)),
            )
        return settled

    def _to_grade(
        self, students: Sequence[Student], tally: Tally, tell: Callable[[str], None]
    ) -> Iterator[tuple[Student, str, Files]]:
        folder = self._folder
        stored = (
            (path, folder.read_result(path)) for path in sorted(folder.path.glob("results/*.json"))
        )
        settled = {result.key: path for path, result in stored if result and result.settled}
        for student in students:
            label = student.person.label
            try:
                work = student.work(self._wanted)
            except NotCollected as trouble:
                tally.entries.append(
                    Entry(student.person, "", trouble.status, (str(trouble), *student.notes))
                )
                tell(label)
                continue
            key = hash_of({"terms": self._terms, "work": hash_of(work.files).encode()})
            tally.entries.append(Entry(student.person, key, None, tuple(work.notes)))
            self._replace_sources(folder.source_folder(label), work.files)
            own = folder.read_result(folder.result_file(label))
            # The same work may be stored under another label, from before there was a roster.
            known = (
                own
                if own and own.key == key and own.settled
                else key in settled and folder.read_result(settled[key])
            )
            if known and known.key == key and known.settled:
                if known is not own:
                    folder.write_result(label, known)
                tally.kept += 1
                tell(label)
            else:
                yield student, key, work.files

    def run(
        self, students: Sequence[Student], jobs: int | None, tell: Callable[[str], None]
    ) -> Tally:
        """`tell` hears each student's label, once there is nothing more to do for them."""
        tally, doubtful = Tally(), []
        self._replace_sources(self._folder.path / "similarity/base", self._base)
        running: dict[Future[bool], tuple[Student, str]] = {}

        def await_fewer_than(most: int) -> None:
            while len(running) >= most:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    student, key = running.pop(future)
                    tally.graded += 1
                    tell(student.person.label) if future.result() else doubtful.append(
                        (student, key)
                    )

        pool = ThreadPoolExecutor(jobs or MOST_JOBS)
        try:
            for student, key, files in self._to_grade(students, tally, tell):
                await_fewer_than(jobs or min(self._runner.capacity, MOST_JOBS))
                running[pool.submit(self._grade, student.person.label, key, files, False)] = (
                    student,
                    key,
                )
            await_fewer_than(1)
        finally:
            self._stopping = bool(running)
            pool.shutdown(wait=False)
        # One at a time, with nothing else running, so that no other job's load costs marks.
        for student, key in doubtful:
            label = student.person.label
            self._grade(
                label,
                key,
                take_snapshot(self._folder.source_folder(label), self._wanted.file),
                True,
            )
            tally.retried += 1
            tell(label)
        collected = {stem(entry.person.label) for entry in tally.entries if entry.key}
        self._folder.keep_only("similarity/submissions", collected)
        return tally
