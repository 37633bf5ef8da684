"""Work is graded in the language that it is written in."""

import pytest

from pytest_cudagrader.grader.course.assignment import load_assignment
from pytest_cudagrader.grader.course.config_file import read_config
from pytest_cudagrader.grader.sources.members import folder_members
from pytest_cudagrader.grader.sources.snapshot import write_files
from pytest_cudagrader.grader.sources.starters import starter_hashes
from pytest_cudagrader.grader.sources.submission_files import locate
from pytest_cudagrader.grader.sources.submission_reader import snapshots_of
from pytest_cudagrader.grader.sources.wanted import Wanted
from pytest_cudagrader.hosted.bundles.starter_repository import write_release
from tests.support.programs import ROOT

A3 = load_assignment(ROOT, "A3")
PY, CU = ((A3.folder / name).read_bytes() for name in ("rmm.py", "rmm.cu"))
WORK = b"work"
CHOICES = [
    ({"rmm.cu": WORK}, "rmm.cu"),
    ({"rmm.cu": CU}, "rmm.cu"),
    ({"rmm.py": PY, "rmm.cu": WORK}, "rmm.cu"),
    ({"rmm.py": PY.replace(b"\n", b"\r\n"), "rmm.cu": WORK}, "rmm.cu"),
    ({"rmm.py": PY.decode().encode("utf-16"), "rmm.cu": WORK}, "rmm.cu"),
    ({"rmm.py": b"\n", "rmm.cu": WORK}, "rmm.cu"),
    ({"rmm.py": WORK, "rmm.cu": CU}, "rmm.py"),
    ({"rmm.py": PY, "rmm.cu": CU}, "rmm.py"),
    ({"rmm.py": b'@cuda.jit(link=["rmm.cu"])', "rmm.cu": WORK}, "rmm.py"),
]


def choose_layout(assignment, folder):
    (snapshot,) = snapshots_of(assignment, folder)
    return snapshot.layout, snapshot.failure


@pytest.mark.parametrize(("files", "graded"), CHOICES)
def test_an_untouched_starter_gives_way(tmp_path, files, graded):
    write_files(files, tmp_path)
    layout, refusal = choose_layout(A3, tmp_path)
    assert (layout.file, refusal) == (graded, None)
    # A batch collects the work first, and then chooses again.
    write_files(locate(folder_members(tmp_path), Wanted.of(A3)).files, tmp_path / "collected")
    assert choose_layout(A3, tmp_path / "collected") == (layout, None)


def test_a_release_records_the_starters_as_they_then_are(course, tmp_path):
    for name in ("rmm.py", "rmm.cu"):
        course.edit("README", "HANDOUT", f"assignments/A3/{name}")
    write_release(load_assignment(course.folder, "A3"), tmp_path / "out")
    released = load_assignment(tmp_path / "out", "A3")
    assert released.rubric_hash == A3.rubric_hash
    (released.folder / "rmm.cu").write_bytes(WORK)
    assert choose_layout(released, released.folder) == (released.layouts[1], None)
    assert "nvidia-cuda-nvcc==13." in (tmp_path / "out/requirements.txt").read_text()


@pytest.mark.parametrize("name", read_config(ROOT).assignments)
def test_the_stock_course_has_its_starters_on_record(name):
    assignment = load_assignment(ROOT, name)
    assert len(assignment.starters) >= 2
    assert starter_hashes(assignment) == assignment.starters
