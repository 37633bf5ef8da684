"""Delivers a grade to report files and, under GitHub Actions, to the running job."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_cudagrader.grader.reports import github
from pytest_cudagrader.records.formats.grade_file import GradeFile
from pytest_cudagrader.records.grade import Grade
from pytest_cudagrader.system import files
from pytest_cudagrader.system.errors import UsageError


@dataclass(frozen=True)
class ReportFiles:
    """The report files that were asked for, by format."""

    json: Path | None = None
    html: Path | None = None
    junit: Path | None = None

    def prepare(self) -> None:
        for path in filter(None, vars(self).values()):
            files.prepare(path)

    def write(self, grade: Grade, title: str, command: str) -> None:
        """Write each requested report, importing a format's library only if it is needed."""
        if self.json:
            files.write_json(self.json, GradeFile.of(grade).model_dump())
        if self.html:
            from pytest_cudagrader.grader.reports.html.pages import grade_page

            files.write_text(self.html, grade_page(grade, title, command))
        if self.junit:
            from pytest_cudagrader.grader.reports import junit

            with files.writing(self.junit) as file:
                file.writelines(junit.document([junit.suite(grade, grade.assignment)]))


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        try:
            with open(path, "a", encoding="utf-8", newline="\n") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(f"cannot write {variable} ({path}): {error.strerror}") from None


def tell_github(grade: Grade, submission: Path, with_summary: bool = True) -> list[str]:
    """Under GitHub Actions, write the job's summary and outputs. Returns the commands to print."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    if with_summary:
        _append("GITHUB_STEP_SUMMARY", github.summary(grade))
    _append("GITHUB_OUTPUT", github.outputs(grade))
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    folder = submission.resolve()
    inside = folder.is_relative_to(workspace)
    place = PurePosixPath(folder.relative_to(workspace).as_posix()) if inside else None
    return github.annotations(grade, place)
