"""A batch folder whose grades are scripted, to try a term's events in no time."""

import csv
import re
import threading
import zipfile
from dataclasses import replace

from typer.testing import CliRunner

from pytest_cudagrader.batch.protocol import JobReply
from pytest_cudagrader.batch.runners.runner_settings import RunnerSettings
from pytest_cudagrader.cli.app import create_app
from pytest_cudagrader.grader.course.seeds import seed_id
from pytest_cudagrader.grader.sources.snapshot import hash_of
from pytest_cudagrader.records.grade import AWAITS_REVIEW
from pytest_cudagrader.system.errors import UsageError
from tests.support.archives import zipped

# A submission's first word names the sample grade that it gets.
FULL, PART, NONE, ERROR = b"perfect", b"partial", b"crashed", b"error"
# This gets the partial grade, with its correctness under review on this evidence.
REVIEW, EVIDENCE = b"review", "rmm, case one: the answer <b>changed</b> with an unread upload"


def under_review(grade):
    checks = (
        replace(check, status="review", message=check.message + AWAITS_REVIEW)
        if check.family == "correctness"
        else check
        for check in grade.checks
    )
    return replace(grade, checks=tuple(checks), instructor_notes=(EVIDENCE,))


class Term:
    """Runs the commands on a course's `out` folder. `graded` has what was sent to be graded."""

    capacity = 2

    def __init__(self, course, grades, monkeypatch):
        self.course, self.out, self._grades = course, course.folder / "out", grades
        self.graded, self._downloads = [], 0
        self._turn = threading.Lock()
        monkeypatch.chdir(course.folder)
        monkeypatch.setattr(RunnerSettings, "open", lambda _: self)
        monkeypatch.setattr("pytest_cudagrader.cli.batch.interrupt_on_termination", lambda: None)

    def answer(self, job, seconds):
        if job.submission is None:
            return JobReply(versions={})
        self.graded.append(text := job.submission["rmm.py"])
        word = text.split()[0]
        with self._turn:  # A sample grade is made on first use.
            grade = self._grades((PART if word == REVIEW else word).decode())
        grade = replace(grade, seed_id=seed_id(job.seed), submission_hash=hash_of(job.submission))
        return JobReply(grade=under_review(grade) if word == REVIEW else grade)

    def close(self):
        pass

    def command(self, *arguments):
        """What a command prints, or its error's message."""
        self.graded.clear()
        done = CliRunner().invoke(create_app(), [*map(str, arguments)])
        if isinstance(done.exception, UsageError):
            return f"error: {done.exception}"
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        return done.output

    def batch(self, files, *options):
        self._downloads += 1
        (source := self.course.folder / f"{self._downloads}.zip").write_bytes(zipped(files))
        return self.command("batch", "A3", source, "--out=out", "--runner=local", *options)

    def override(self, student, points, reason="Appeal"):
        return self.command("override", "out", student, f"--points={points}", f"--reason={reason}")

    def table(self, kind, *lines):
        """Saves a table, and returns the option that gives it."""
        (self.course.folder / f"{kind}.csv").write_text("\n".join(lines), "utf-8")
        return f"--{kind}={kind}.csv"

    def rows(self, name="grades.csv"):
        with open(self.out / name, encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    @property
    def scores(self):
        return {row["student"]: row["score"] or row["status"] for row in self.rows()}

    def feedback(self, system):
        """The score on each page of a feedback zip, by its name, and all their text."""
        with zipfile.ZipFile(self.out / f"{system}-feedback.zip") as archive:
            pages = {name: archive.read(name).decode() for name in archive.namelist()}
        scores = {name: re.search(r"Score: ([\d.]+)", page)[1] for name, page in pages.items()}
        return scores, "".join(pages.values())
