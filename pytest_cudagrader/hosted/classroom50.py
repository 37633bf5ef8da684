"""The Classroom 50 autograder: grades a student's checkout and writes result.json.

It runs in the checkout. Its arguments are the bundle's folder and the assignment's name.
"""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from pytest_cudagrader.grader.course.assignment import load_assignment
from pytest_cudagrader.grader.reports import classroom50, github, terminal
from pytest_cudagrader.grader.reports.delivery import ReportFiles, tell_github
from pytest_cudagrader.hosted.uploads import grade_upload
from pytest_cudagrader.system import files
from pytest_cudagrader.system.spawners.warm import LAYERS, WarmSpawner
from pytest_cudagrader.system.text import width_of

RESULT, BODY, PAGE = map(Path, ("result.json", "release-body.md", "report.html"))


def main(bundle: str, name: str) -> None:
    if unset := [v for v in classroom50.FROM_ENVIRONMENT.values() if not os.environ.get(v)]:
        sys.exit(f"Classroom 50's runner sets {', '.join(unset)}; set them to run this by hand.")
    for path in (RESULT, BODY, PAGE):  # The student may have committed one, or a link.
        path.unlink(missing_ok=True)
    with WarmSpawner(confine=LAYERS, precompile=False) as spawner:
        assignment = load_assignment(Path(bundle), name)
        grade = grade_upload(assignment, Path.cwd(), spawner, with_evidence=True)
    files.write_json(RESULT, classroom50.result(grade, os.environ, datetime.now(UTC)))
    files.write_text(BODY, github.summary(grade))
    ReportFiles(html=PAGE).write(grade, assignment.heading, f"pytest --assignment {name}")
    print(*(line for line, _ in terminal.render(grade, width_of(sys.stdout))), sep="\n")
    folder = Path("assignments", name)
    # The runner copies BODY into the job's summary itself.
    commands = tell_github(grade, folder if folder.is_dir() else Path.cwd(), with_summary=False)
    print(*commands, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
