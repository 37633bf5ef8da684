"""How a front end reports a failure that may be the course's fault and not the student's.

The front end only says where the failure arose. `grader/supervisor/control.py` assigns the blame.
"""

from dataclasses import replace
from typing import Literal

from pytest_cudagrader.records.findings import Finding
from pytest_cudagrader.records.places import Location

# What the student's file might have to do with the failure:
# - "undefined": a name is not defined, and it could be one that students are to write.
# - "result": the course's code was running, and may have failed on what a student's function gave it.
Doubt = Literal["", "undefined", "result"]


def in_course_files(finding: Finding, where: Location, error: str, doubt: Doubt = "") -> Finding:
    """Add to a student's finding that the failure itself arose at `where`, in the course's files.

    `error` is the compiler's or the interpreter's own text. Two failures are the same if they have
    the same `where` and `error`, so it must name no line of the student's and no temporary file.
    """
    facts = finding.facts | {"course_place": where, "course_error": error, "doubt": doubt}
    return replace(finding, facts=facts)


def course_failure_in(finding: Finding | None) -> tuple[Location, str] | None:
    """The place and the error that `in_course_files` added to a finding, if it did."""
    if finding and isinstance(where := finding.facts.get("course_place"), Location):
        return where, str(finding.facts.get("course_error"))
    return None


def course_error(where: Location, error: str) -> Finding:
    """The finding for a failure that is known to be the course's. It leaves the score open."""
    return Finding.of("grader-error", "course-fails", detail=error.rstrip(".")).at(where)
